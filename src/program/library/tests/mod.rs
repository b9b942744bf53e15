mod linking;
mod mistakes;
mod rendering;

use crate::{definition::Snapshot, program::Rules};

/// The library `lib` with this spec, which is indented by two.
fn library(spec: &str) -> String {
    named_library("lib", spec)
}

fn named_library(name: &str, spec: &str) -> String {
    format!("---\napiVersion: evenkeel.dev/v1alpha1\nkind: Library\nmetadata: {{name: {name}}}\nspec:{spec}\n")
}

fn plain_definition(spec: &str) -> String {
    let head = "---\napiVersion: evenkeel.dev/v1alpha1\nkind: Reconciler\nmetadata: {name: d}\nspec:";
    format!("{head}\n  parent: {{apiVersion: example.com/v1, kind: App}}{spec}\n")
}

fn definition(spec: &str) -> String {
    plain_definition(&format!("\n  libraries: [lib]{spec}"))
}

/// `<<x>>` stands for `${{ x }}`, which would need quotes and doubled braces nearly everywhere.
fn written(text: &str) -> String {
    text.replace("<<", "\"${{ ").replace(">>", " }}\"")
}

fn load(text: &str) -> Rules {
    Rules::load(&Snapshot::of_text("f", &written(text)))
}

/// Fails unless there is nothing to report.
fn sound(text: &str) -> Rules {
    let rules = load(text);
    assert_eq!(Vec::from_iter(rules.diagnostics.iter().map(ToString::to_string)), [""; 0]);
    rules
}

/// An entry whose object is of a kind that takes any `spec`.
fn entry(id: &str, keys: &str, name: &str, spec: &str) -> String {
    let object = format!("{{apiVersion: example.com/v1, kind: Part, metadata: {{name: {name}}}, spec: {spec}}}");
    format!("{{id: {id}, {keys} object: {object}}}")
}
