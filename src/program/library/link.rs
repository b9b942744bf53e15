//! The link step as a whole. It is pure: the same documents and texts always give the same definition.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    groups::Entries,
    libraries::Libraries,
    linker::{Context, Linker, MAX_ADDED_BYTES},
    origins::{Origins, Traced},
    parsed::{Library, Sort},
    pieces,
};
use crate::{
    definition::{Finding, Texts},
    model::{FieldPath, items},
};

pub struct Linked {
    /// It has no `libraries`, no `$use` and no `path` of a file. One that had none is exactly as it was.
    pub document: Value,
    pub origins: Origins,
}

/// Links a whole `Reconciler` document, or gives the errors that prevent it.
pub fn link(document: &Value, libraries: &Libraries, texts: &Texts) -> Result<Linked, Vec<Traced>> {
    // Anything but a list of names is left for the compiler to refuse.
    let listed = serde_json::from_value::<Vec<String>>(document["spec"]["libraries"].clone());
    let (mut linker, mut linked) = (Linker::new(libraries), document.clone());
    if let Ok(listed) = &listed {
        let context = Context::of_definition(listed);
        if linker.require_listed(&context) {
            linker.spec(&mut linked["spec"], &context);
        }
    } else {
        for (at, name) in
            pieces::values_of("$use", document).into_iter().filter(|(_, name)| libraries.has_template(name))
        {
            let finding = Finding::error(&at, format!("`{name}` is a library's template, and there is no `libraries`"));
            linker.report(finding.hint("list the library under `spec.libraries`"), &Context::default());
        }
    }
    let files = linked.pointer_mut("/spec/files").and_then(Value::as_object_mut);
    files.into_iter().flatten().for_each(|(name, file)| linker.file(name, file, texts));
    if linker.findings.is_empty() {
        Ok(Linked { document: linked, origins: linker.origins })
    } else {
        Err(linker.findings)
    }
}

/// The mistakes of a library that show without a definition, also in pieces that none uses.
pub fn check(library: &Library, libraries: &Libraries) -> Vec<Traced> {
    let (mut linker, context) = (Linker::new(libraries), Context::of_library(library));
    library.findings.iter().for_each(|finding| linker.report(finding.clone(), &context));
    if !linker.require_listed(&context) {
        return linker.findings;
    }
    let pieces =
        [Sort::Template, Sort::Group].map(|sort| library.pieces(sort).values().map(move |piece| (sort, piece)));
    let mut added = 0;
    for (sort, piece) in pieces.into_iter().flatten().filter(|(_, piece)| piece.errors.is_empty()) {
        (linker.allowance, linker.ids) = (MAX_ADDED_BYTES, BTreeSet::new());
        let (context, nowhere) = (context.within(piece), FieldPath::default());
        match sort {
            Sort::Template => drop(linker.node(&piece.body, &piece.at.join("template"), &nowhere, &context)),
            Sort::Group => drop(linker.group(piece, &mut Entries::new(nowhere), &context)),
        }
        added += MAX_ADDED_BYTES - linker.allowance;
        // The calls in the other pieces are then judged only where a definition uses them.
        if linker.allowance == 0 || added > 16 * MAX_ADDED_BYTES {
            break;
        }
    }
    linker.findings
}

impl<'a> Linker<'a> {
    fn spec(&mut self, spec: &mut Value, context: &Context<'a>) {
        let at = FieldPath::keys(&["spec"]);
        self.calls = items(&spec["calls"]).to_vec();
        let vars = spec["vars"].as_object().into_iter().flatten().map(|(name, _)| FieldPath::keys(&["vars", name]));
        let inputs = (0..items(&spec["inputs"]).len()).map(|index| FieldPath::keys(&["inputs"]).join(index));
        let inputs = inputs.flat_map(|input| [input.join("selector"), input.join("forEach")]);
        for path in vars.chain(inputs).chain([FieldPath::keys(&["status", "fields"])]).collect::<Vec<_>>() {
            let Some(template) = path.get(spec) else { continue };
            let at = FieldPath([&at.0[..], &path.0[..]].concat());
            let linked = self.node(template, &at, &at, context);
            path.set(spec, linked);
        }
        for list in ["children", "beforeDelete"] {
            if let Some(written) = spec[list].as_array() {
                let mut entries = Entries::new(at.join(list));
                self.entries(written, &at.join(list), &mut entries, context);
                spec[list] = entries.finish();
            }
        }
        if !self.calls.is_empty() {
            spec["calls"] = std::mem::take(&mut self.calls).into();
        }
        FieldPath::keys(&["libraries"]).remove(spec);
    }

    fn file(&mut self, name: &str, file: &mut Value, texts: &Texts) {
        let Some(path) = file["path"].as_str().filter(|_| file["text"].is_null()) else { return };
        let (at, context) = (FieldPath::keys(&["spec", "files", name, "path"]), Context::of_definition(&[]));
        match texts.get(path) {
            Some(Ok(text)) => {
                if self.spend(text.len(), &at, &context) {
                    file["text"] = json!(text);
                    FieldPath::keys(&["path"]).remove(file);
                }
            }
            Some(Err(why)) => self.report(Finding::error(&at, format!("cannot use `{path}`: {why}")), &context),
            None => {
                let finding = Finding::error(&at, "a `path` counts only where a definition's file names it");
                self.report(finding.hint("give the `text` instead, as `evenkeel build` does"), &context);
            }
        }
    }
}
