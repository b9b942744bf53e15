//! Makes half-typed YAML parse, by blanking what is in the way. Every byte that stays keeps its offset.

use std::{
    ops::Range,
    sync::{Arc, LazyLock},
};

use regex::Regex;

use crate::definition::{Files, Source};

const ATTEMPTS: usize = 12;
/// How many lines after a mistake the parser may notice it. An open quote reaches much further.
const NEAR: usize = 3;
const FAR: usize = 500;

/// The start of a key, with nothing else on its line.
pub static LONE_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ *(- +)*[$\w][\w./-]* *$").expect("the pattern is valid"));

pub fn line_at(text: &str, offset: usize) -> Range<usize> {
    let offset = text.floor_char_boundary(offset);
    text[..offset].rfind('\n').map_or(0, |end| end + 1)
        ..text[offset..].find('\n').map_or(text.len(), |end| offset + end)
}

/// What closes the quotes and brackets that are open at the end of a line.
pub fn closers(line: &str) -> String {
    let (mut open, mut starts_node, mut rest) = (vec![], true, line.chars().peekable());
    while let Some(c) = rest.next() {
        let (inner, before_space) = (open.last().copied(), rest.peek().is_none_or(|next| *next == ' '));
        match (inner, c) {
            (Some('"'), '\\') => _ = rest.next(),
            (Some('\''), '\'') if rest.next_if_eq(&'\'').is_some() => {}
            (Some(closer), _) if c == closer => _ = open.pop(),
            (Some('"' | '\''), _) => {}
            (_, ' ') => continue,
            (_, '#') if starts_node => break,
            (_, '"' | '\'') if starts_node => open.push(c),
            (_, '[') if starts_node => open.push(']'),
            (_, '{') if starts_node => open.push('}'),
            _ => {}
        }
        starts_node = match c {
            ':' => before_space,
            '-' => before_space && starts_node,
            _ => matches!(c, '[' | '{' | ',') && !open.is_empty(),
        };
    }
    open.into_iter().rev().collect()
}

/// The documents of a file, as far as they can be made out. `None` if the line at `kept` itself is the mistake.
pub fn parse(name: &str, mut text: String, kept: Option<usize>) -> Option<Files> {
    for attempt in 0..=ATTEMPTS {
        let source = Arc::new(Source::new(name.to_owned(), text.clone()));
        let files = Files::of(&source, None);
        let Some(mistake) = files.diagnostics.first() else { return Some(files) };
        let line = culprit(&text, mistake.span.as_ref()?.start)?;
        if kept.is_some_and(|offset| (line.start..=line.end).contains(&offset)) {
            return None;
        }
        match attempt + 1 {
            ATTEMPTS => text.truncate(line.start),
            _ => text.replace_range(line.clone(), &blanked(&text[line])),
        }
    }
    None
}

/// The line that most likely caused the error at this offset.
fn culprit(text: &str, offset: usize) -> Option<Range<usize>> {
    let above = |line: &Range<usize>| Some(line_at(text, line.start.checked_sub(1)?));
    let lines = std::iter::successors(Some(line_at(text, offset)), above);
    let lines: Vec<_> = lines.filter(|line| !text[line.clone()].trim().is_empty()).take(FAR).collect();
    let is_suspect = |(distance, line): &(usize, &Range<usize>)| {
        let (line, is_near) = (&text[(*line).clone()], *distance < NEAR);
        let open = closers(line);
        is_near && (LONE_WORD.is_match(line) && !line.contains("- ") || !open.is_empty()) || open.contains(['"', '\''])
    };
    lines.iter().enumerate().find(is_suspect).map(|(_, line)| line).or(lines.first()).cloned()
}

/// A key stays if it can, so that what stands below it keeps its place.
fn blanked(line: &str) -> String {
    let kept = match line.split_once(": ") {
        Some((key, value)) if !value.trim().is_empty() && closers(key).is_empty() => format!("{key}:"),
        None if LONE_WORD.is_match(line) && line.trim().chars().count() > 1 => {
            let word = line.trim_end();
            format!("{}:", &word[..word.floor_char_boundary(word.len() - 1)])
        }
        _ => String::new(),
    };
    let padding = " ".repeat(line.len() - kept.len());
    kept + &padding
}
