//! From documents to programs.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{Catalog, Program, build::build, crd, renames, written_nulls};
use crate::{
    definition::{self, Diagnostic, Document, Files, Finding, Level, Reconciler, Role, Snapshot, schema},
    model::{FieldPath, KindName},
};

impl Program {
    /// The program, unless one of the findings is an error.
    pub fn compile(document: &Value, catalog: &Catalog) -> (Option<Arc<Self>>, Vec<Finding>) {
        let mut typed = definition::typed::<Reconciler>(document, &schema::RECONCILER);
        let built = typed.value.as_ref().map(|definition| build(definition, &document["spec"], catalog));
        let (program, findings) = built.unzip();
        typed.extend(findings.unwrap_or_default());
        let is_sound = typed.findings.iter().all(|finding| finding.level < Level::Error);
        (program.filter(|_| is_sound).map(Arc::new), typed.findings)
    }
}

pub struct Loaded {
    pub document: Document,
    /// `None` if the definition has an error.
    pub program: Option<Arc<Program>>,
}

/// Everything among some files.
pub struct Rules {
    pub files: Files,
    pub definitions: Vec<Loaded>,
    pub catalog: Catalog,
    /// In the order of the files and their lines.
    pub diagnostics: Vec<Diagnostic>,
}

impl Rules {
    pub fn load(snapshot: &Snapshot) -> Self {
        let mut files = snapshot.parse();
        let mut diagnostics = files.diagnostics.clone();
        diagnostics.extend(definition::kustomize::review(&mut files));
        let catalog = catalog(&files, &mut diagnostics);
        let (mut definitions, mut first_named) = (Vec::<Loaded>::new(), HashMap::new());
        let all: Vec<_> = files.with_role(Role::Reconciler).map(|document| &document.value).collect();
        for document in files.with_role(Role::Reconciler) {
            let (mut program, mut findings) = Program::compile(&document.value, &catalog);
            let first = *first_named.entry(document.name()).or_insert(definitions.len());
            if let Some(twin) = definitions.get_mut(first).filter(|_| !document.name().is_empty()) {
                let message = format!("{} also defines `{}`", twin.document.source.name, document.name());
                findings.push(
                    Finding::error(&FieldPath::keys(&["metadata", "name"]), message).hint("rename or remove one"),
                );
                // Neither can be known to be the right one.
                (program, twin.program) = (None, None);
            }
            findings.extend(renames::clashes(&document.value, &all));
            findings.extend(written_nulls::warnings(&document.value));
            diagnostics.extend(document.locate_all(findings));
            diagnostics.extend(document.scalar_traps());
            definitions.push(Loaded { document: document.clone(), program });
        }
        diagnostics.sort_by_key(|diagnostic| {
            (diagnostic.source.name.clone(), diagnostic.span.as_ref().map(|span| span.start))
        });
        diagnostics.dedup_by(|one, other| {
            one.source == other.source && one.span == other.span && one.message == other.message
        });
        Self { files, definitions, catalog, diagnostics }
    }

    pub fn programs(&self) -> impl Iterator<Item = &Arc<Program>> {
        self.definitions.iter().filter_map(|loaded| loaded.program.as_ref())
    }

    pub fn has(&self, level: Level) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.level >= level)
    }
}

/// The CRDs among the files, and those that the definitions describe.
fn catalog(files: &Files, diagnostics: &mut Vec<Diagnostic>) -> Catalog {
    let mut catalog = Catalog::default();
    // A partial CRD is a kustomize patch.
    for document in files.with_role(Role::Crd).filter(|document| document.value["spec"]["names"].is_object()) {
        if let Err(error) = catalog.add(&document.value) {
            let finding = Finding::error(&FieldPath::keys(&["spec"]), format!("this CRD cannot be read: {error}"));
            diagnostics.push(document.locate(finding.level(Level::Suspect)));
        }
    }
    for crd in files.with_role(Role::Reconciler).filter_map(|document| generated_crd(&document.value)) {
        // A mistake in it is reported with its definition.
        catalog.add(&crd).ok();
    }
    catalog
}

/// The CRD of a definition's `parent.crd`, which the rest of the definition is checked against.
pub(super) fn generated_crd(document: &Value) -> Option<Value> {
    let parent = serde_json::from_value::<definition::Parent>(document["spec"]["parent"].clone()).ok()?;
    let status = serde_json::from_value::<definition::Status>(document["spec"]["status"].clone()).ok();
    Some(crd::generate(&KindName::new(&parent.api_version, &parent.kind), parent.crd.as_ref()?, status.as_ref()))
}
