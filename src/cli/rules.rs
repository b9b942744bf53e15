//! Loads RULES for a command.

use std::{path::PathBuf, sync::Arc};

use super::{Error, output};
use crate::{
    definition::{self, Diagnostic, Format, Level, Snapshot, Source},
    program::Rules,
};

/// With every mistake among the diagnostics, finding no definition included.
pub fn inspect(paths: &[PathBuf], snapshot: &Snapshot) -> Rules {
    let mut rules = Rules::load(snapshot);
    require_definition(paths, &mut rules);
    rules
}

pub fn require_definition(paths: &[PathBuf], rules: &mut Rules) {
    if rules.definitions.is_empty() && !rules.has(Level::Error) {
        let name = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        let diagnostic = Diagnostic::error(&Arc::new(Source::new(name, String::new())), None, "no definition found");
        let hint = "a definition has `apiVersion: evenkeel.dev/v1alpha1` and `kind: Reconciler`, in a .yaml, .yml or .json file; `evenkeel init` writes one";
        rules.diagnostics.push(diagnostic.hint(hint));
    }
}

/// Prints the diagnostics, and fails if one is an error.
pub fn accept(diagnostics: &[Diagnostic]) -> Result<(), Error> {
    let lenient = |diagnostic: &Diagnostic| Diagnostic {
        level: if diagnostic.level == Level::Error { Level::Error } else { Level::Warning },
        ..diagnostic.clone()
    };
    output::aside(&definition::report(&diagnostics.iter().map(lenient).collect::<Vec<_>>(), Format::Text));
    match diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Error).count() {
        0 => Ok(()),
        errors => Err(format!("found {}", output::count(errors, "error")).into()),
    }
}

pub fn load(paths: &[PathBuf]) -> Result<Rules, Error> {
    let rules = inspect(paths, &Snapshot::read(paths));
    accept(&rules.diagnostics).map(|()| rules)
}
