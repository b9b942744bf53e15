//! `build`: prints definitions that need no library and no file.

use std::{path::PathBuf, sync::Arc};

use serde_json::{Value, json};

use super::{Outcome, exit_code, output, rules};
use crate::definition::{Source, yaml};

#[derive(clap::Args)]
pub struct Args {
    /// Definitions, with their libraries
    #[arg(required = true)]
    rules: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Outcome {
    let rules = rules::load(&args.rules)?;
    let objects = rules.definitions.iter().map(|loaded| {
        let [api_version, kind, metadata, spec] =
            ["apiVersion", "kind", "metadata", "spec"].map(|key| &loaded.linked[key]);
        printed(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
    });
    output::data(&objects.collect::<Vec<_>>().join("---\n")).and(exit_code(true))
}

/// A file may hold any text, and one that came back changed would be another revision. JSON keeps every text.
fn printed(object: &Value) -> String {
    let text = output::object_yaml(object);
    match yaml::parse(&Arc::new(Source::new(String::new(), text.clone()))).as_deref() {
        Ok([read]) if read.to_json() == *object => text,
        _ => escaped(&format!("{object:#}\n")),
    }
}

/// JSON lets these characters stand as they are, but YAML refuses them or takes them for line ends.
pub fn escaped(json: &str) -> String {
    let is_unsafe =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    json.chars().map(|c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}
