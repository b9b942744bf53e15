//! How long an editor waits while someone types in a large definition among many.

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/editor.rs"]
mod editor;

use std::{fs, time::Instant};

use serde_json::json;

use self::editor::{Editor, uri};
use crate::{Result, median};

const DEFINITIONS: usize = 100;
const LINES: usize = 2000;
const KEYSTROKES: usize = 200;

/// The `webapp` example with copies of its children, under other ids and names.
fn large(webapp: &str) -> Result<String> {
    let (head, rest) = webapp.split_once("  children:\n").ok_or("the example has no children")?;
    let (children, status) = rest.split_once("  status:\n").ok_or("the example has no status")?;
    let copies = (1..=LINES / children.lines().count()).map(|number| {
        children
            .replace("- id: ", &format!("- id: n{number}"))
            .replace("  name: ${{", &format!("  name: n{number}-${{{{"))
    });
    Ok(format!("{head}  children:\n{children}{}  status:\n{status}", copies.collect::<String>()))
}

pub fn run() -> Result {
    let (folder, webapp) = (tempfile::tempdir()?, fs::read_to_string("examples/webapp/reconciler.yaml")?);
    for number in 1..DEFINITIONS {
        let text =
            webapp.replace("WebApp", &format!("App{number}")).replace("name: webapp", &format!("name: app{number}"));
        fs::write(folder.path().join(format!("app{number}.yaml")), text)?;
    }
    fs::copy("examples/webapp/sample.yaml", folder.path().join("sample.yaml"))?;
    let (path, text) = (folder.path().join("large.yaml"), large(&webapp)?);
    let mut editor = Editor::start(crate::evenkeel().arg("lsp"), Some(folder.path()));
    editor.open(&path, &text);
    if let Some(finding) = editor.diagnostics(&path).first() {
        return Err(format!("the definition has a finding: {finding}").into());
    }
    println!("{} lines among {DEFINITIONS} definitions", text.lines().count());
    for (what, line, typed) in [
        ("an expression", "replicas: ${{ parent.spec.replicas }}", "replicas: ${{ parent.spec.replicas"),
        ("a key", "replicas: ${{ parent.spec.replicas }}", "strategy"),
        ("the schema", "port: integer | default=8080", "port: integer | default=8080 maximum"),
    ] {
        let start = text.rfind(line).ok_or("the example has changed")?;
        let (before, after) = (&text[..start], &text[start + line.len()..]);
        let (mut completions, mut diagnostics) = (vec![], vec![]);
        for stroke in 0..KEYSTROKES {
            let typed = &typed[..typed.len() - stroke % 7];
            let column = before.len() - before.rfind('\n').map_or(0, |end| end + 1) + typed.len();
            let position = json!({"line": before.matches('\n').count(), "character": column});
            let started = Instant::now();
            editor.change(&path, 2 * stroke, &format!("{before}{typed}{after}"));
            let offered = editor
                .ask("textDocument/completion", json!({"textDocument": {"uri": uri(&path)}, "position": position}));
            completions.push(started.elapsed().as_secs_f64() * 1000.0);
            if !offered.is_ok_and(|items| items.is_array()) {
                return Err(format!("nothing is offered after `{typed}`").into());
            }
            editor.diagnostics(&path);
            // Valid YAML takes longer to check than a key without its colon.
            let started = Instant::now();
            editor.change(&path, 2 * stroke + 1, &format!("{before}{line}{}{after}", " ".repeat(stroke % 7)));
            editor.diagnostics(&path);
            diagnostics.push(started.elapsed().as_secs_f64() * 1000.0);
        }
        for (answer, mut times) in [("completion", completions), ("diagnostics", diagnostics)] {
            times.sort_by(f64::total_cmp);
            let slow = times[KEYSTROKES * 95 / 100];
            println!("{answer} in {what}: median {:.1} ms, 95th percentile {slow:.1} ms", median(times));
        }
    }
    Ok(())
}
