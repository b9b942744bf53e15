//! Translates kro's ResourceGraphDefinitions and Kyverno's generate rules into definitions.
//!
//! A document is imported whole or not at all, since a definition with a gap would make other objects than the tool did.

mod cel;
mod draft;
mod expr;
mod jinja;
mod kro;
mod kyverno;
mod limits;
mod logic;
mod loops;
mod marks;
mod report;
mod template;
mod verify;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use expr::Expr;
use report::Report;

use crate::{
    definition::{Diagnostic, Document, Files, Level, Role, yaml},
    program::Catalog,
};

#[derive(Default)]
pub struct Imported {
    /// The YAML of each.
    pub definitions: Vec<String>,
    /// An error is something without an equivalent, and a warning something that behaves differently.
    pub diagnostics: Vec<Diagnostic>,
    /// How many documents were of a kind that can be imported.
    pub recognised: usize,
}

/// CRDs among the files tell what is not known of custom kinds.
pub fn import(files: &Files) -> Imported {
    let mut imported = Imported { diagnostics: files.diagnostics.clone(), ..Imported::default() };
    let (crds, mut catalog): (Vec<_>, _) = (files.with_role(Role::Crd).cloned().collect(), Catalog::default());
    for crd in &crds {
        if let Err(error) = catalog.add(&crd.value) {
            let message = format!("this CRD cannot be read: {error}");
            imported.diagnostics.push(Diagnostic::at(&crd.written().location(), Level::Error, message));
        }
    }
    let mut names = BTreeMap::new();
    for document in &files.documents {
        let (report, rest) = (Report::default(), Report::default());
        let Some(definitions) = translate(document, &crds, &catalog, &report, &rest) else { continue };
        let mut texts = vec![];
        for definition in definitions.iter().filter(|_| !report.has_refused()) {
            let text = yaml::to_string(definition);
            report.diagnostics.borrow_mut().extend(verify::verify(definition, &text, &crds));
            let name = definition.path(&["metadata", "name"]).to_string();
            if let Some(first) = names.insert(name.clone(), document.written().location()) {
                report.refuse(document.written(), format!("{first} also gives a definition named {name}"));
            }
            texts.push(text);
        }
        imported.recognised += 1;
        let mut diagnostics = report.diagnostics.take();
        if diagnostics.iter().all(|it| it.level == Level::Warning) {
            imported.definitions.extend(texts);
        } else {
            // How a definition would behave is of no interest while there is none.
            diagnostics.retain(|it| it.level != Level::Warning);
        }
        imported.diagnostics.extend(diagnostics.into_iter().chain(rest.diagnostics.take()));
    }
    Diagnostic::put_in_order(&mut imported.diagnostics);
    imported
}

/// `None` if the document is neither tool's. `rest` hears of the parts that the definitions do not depend on.
fn translate(
    document: &Document,
    crds: &[Document],
    catalog: &Catalog,
    report: &Report,
    rest: &Report,
) -> Option<Vec<Expr>> {
    let written = document.written();
    let (group, _) = written.text_of("apiVersion")?.split_once('/')?;
    let policy = kyverno::Policy::new(report, catalog, crds, written);
    Some(match (group, written.text_of("kind")?) {
        ("kro.run", "ResourceGraphDefinition") => kro::import(report, catalog, written).into_iter().collect(),
        ("kyverno.io", "ClusterPolicy" | "Policy") => kyverno::import_rules(&policy, rest),
        ("policies.kyverno.io", "GeneratingPolicy" | "NamespacedGeneratingPolicy") => {
            kyverno::import_generating(&policy)
        }
        ("kro.run", kind @ ("Graph" | "ResourceGroup"))
        | ("kyverno.io" | "policies.kyverno.io", kind @ "PolicyException") => {
            report.refuse(written, format!("a {kind} has no equivalent"));
            vec![]
        }
        _ => return None,
    })
}
