//! What commands print.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::Error;
pub use crate::definition::yaml::object_to_string as object_yaml;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

/// Styles text from a cluster or a file, whose control characters must not reach the terminal as commands.
pub fn paint(style: Style, text: impl std::fmt::Display) -> String {
    let is_command = |c: char| c.is_control() && c != '\t';
    let text: String = text
        .to_string()
        .chars()
        .map(|c| if is_command(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect();
    format!("{style}{text}{style:#}")
}

pub fn plain(text: impl std::fmt::Display) -> String {
    paint(Style::new(), text)
}

/// A reader such as `head` may stop early, which is no failure.
fn write(mut stream: impl Write, text: &str) -> Result<(), Error> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// To stdout, byte for byte.
pub fn data(text: &str) -> Result<(), Error> {
    write(io::stdout(), text)
}

/// To stdout, with colours only on a terminal.
pub fn styled(text: &str) -> Result<(), Error> {
    write(anstream::stdout(), text)
}

/// To stderr.
pub fn aside(text: &str) {
    write(anstream::stderr(), text).ok();
}

pub fn note(text: &str) {
    aside(&format!("{} {}\n", paint(YELLOW.bold(), "note:"), plain(text)));
}

pub fn error(text: &str) {
    aside(&format!("{} {}\n", paint(RED.bold(), "error:"), text.lines().map(plain).collect::<Vec<_>>().join("\n")));
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A unified diff with three lines of context.
pub fn unified_diff(before: &str, after: &str) -> String {
    let (diff, mut text) = (similar::TextDiff::from_lines(before, after), String::new());
    for hunk in diff.unified_diff().iter_hunks() {
        text += &(paint(DIM, hunk.header()) + "\n");
        for change in hunk.iter_changes() {
            let style = match change.tag() {
                similar::ChangeTag::Delete => RED,
                similar::ChangeTag::Insert => GREEN,
                similar::ChangeTag::Equal => Style::new(),
            };
            text += &(paint(style, format!("{}{}", change.tag(), change.value().trim_end_matches('\n'))) + "\n");
        }
    }
    text
}
