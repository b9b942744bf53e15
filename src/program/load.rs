//! From documents to programs.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{
    Catalog, Program,
    build::build,
    crd::ParentSchema,
    library::{self, Libraries, Library, Origins, Traced},
    pulled::PulledSchemas,
    renames, written_nulls,
};
use crate::{
    definition::{
        self, Diagnostic, Document, Files, Finding, Level, Reconciler, Role, Snapshot, Source, Texts, schema,
    },
    model::FieldPath,
};

/// What has become of a definition.
pub struct Built {
    /// The linked document, whose spec is the one to store. It is only an outline if linking has failed.
    pub document: Value,
    /// `None` if one of the findings is an error.
    pub program: Option<Arc<Program>>,
    pub findings: Vec<Traced>,
    origins: Origins,
}

impl Built {
    /// With each finding at a place in the definition itself.
    pub fn plain_findings(&self) -> Vec<Finding> {
        self.findings.iter().cloned().map(Traced::into_finding).collect()
    }
}

impl Program {
    /// Links a definition with its libraries and the texts of its files, and compiles the result.
    pub fn build(document: &Value, libraries: &Libraries, texts: &Texts, catalog: &Catalog) -> Built {
        match library::link(document, libraries, texts) {
            Ok(library::Linked { document, origins }) => {
                let (program, findings) = Self::compile_linked(&document, catalog);
                let findings = findings.into_iter().map(|finding| origins.trace(finding)).collect();
                Built { document, program, findings, origins }
            }
            Err(findings) => Built {
                document: library::outline(document, libraries),
                program: None,
                findings,
                origins: Origins::default(),
            },
        }
    }

    /// For a definition that needs no library and no file. Gives the program, unless one of the findings is an error.
    #[cfg(test)]
    pub fn compile(document: &Value, catalog: &Catalog) -> (Option<Arc<Self>>, Vec<Finding>) {
        let built = Self::build(document, &Libraries::default(), &Texts::default(), catalog);
        let findings = built.plain_findings();
        (built.program, findings)
    }

    fn compile_linked(document: &Value, catalog: &Catalog) -> (Option<Arc<Self>>, Vec<Finding>) {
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
    /// As [`Built::document`].
    pub linked: Value,
    /// `None` if the definition has an error.
    pub program: Option<Arc<Program>>,
    /// What it was checked against.
    pub catalog: Catalog,
    origins: Origins,
}

/// How much of some files to compile. An editor waits for one file, not for all.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    All,
    Only(&'a [Arc<Source>]),
}

impl Part<'_> {
    pub fn has(self, source: &Source) -> bool {
        if let Self::Only(chosen) = self { chosen.iter().any(|one| one.name == source.name) } else { true }
    }

    fn mentions(self, word: &str) -> bool {
        if let Self::Only(chosen) = self { chosen.iter().any(|one| one.text.contains(word)) } else { true }
    }
}

/// Everything among some files.
pub struct Rules {
    pub files: Files,
    pub definitions: Vec<Loaded>,
    pub libraries: Arc<Libraries>,
    pub catalog: Catalog,
    /// In the order of the files and their lines.
    pub diagnostics: Vec<Diagnostic>,
}

impl Rules {
    pub fn load(snapshot: &Snapshot) -> Self {
        Self::load_part(snapshot.parse(), Part::All, None)
    }

    /// The definitions and the diagnostics of that part are the same as among all.
    pub fn load_part(mut files: Files, part: Part<'_>, pulled: Option<&PulledSchemas>) -> Self {
        let mut diagnostics = files.diagnostics.clone();
        diagnostics.extend(definition::kustomize::review(&mut files));
        diagnostics.retain(|diagnostic| part.has(&diagnostic.source));
        let may_call = part.mentions("$use") || part.mentions("libraries");
        let needed: Vec<_> = files.with_role(Role::Library).filter(|it| may_call || part.has(&it.source)).collect();
        let is_named = |kind: &str| part.mentions(kind) || needed.iter().any(|it| it.source.text.contains(kind));
        let catalog = catalog(&files, is_named, &mut diagnostics);
        let read: Vec<_> = needed.into_iter().map(|it| (it, Arc::new(Library::read(&it.value)))).collect();
        let libraries = Arc::new(read.iter().map(|(_, library)| library.clone()).collect());
        let (mut definitions, mut first_named) = (Vec::<Loaded>::new(), HashMap::new());
        let all: Vec<_> = files.with_role(Role::Reconciler).map(|document| &*document.value).collect();
        for (position, document) in files.with_role(Role::Reconciler).enumerate() {
            let (first, twin) = *first_named.entry(document.name()).or_insert((position, document));
            if !part.has(&document.source) {
                continue;
            }
            let catalog = catalog.with_pulled(pulled.and_then(|pulled| pulled.of(document)));
            let Built { document: linked, mut program, findings: traced, origins } =
                Program::build(&document.value, &libraries, &files.texts_of(document), &catalog);
            diagnostics.extend(locate(&files, document, traced));
            let mut findings = vec![];
            if first != position && !document.name().is_empty() {
                let message = format!("{} also defines `{}`", twin.source.name, document.name());
                findings.push(
                    Finding::error(&FieldPath::keys(&["metadata", "name"]), message).hint("rename or remove one"),
                );
                // Neither can be known to be the right one.
                program = None;
                let earlier = definitions.iter_mut().find(|loaded| loaded.document.name() == document.name());
                earlier.into_iter().for_each(|loaded| loaded.program = None);
            }
            findings.extend(renames::clashes(&document.value, &all));
            findings.extend(written_nulls::warnings(&document.value));
            diagnostics.extend(document.locate_all(findings));
            diagnostics.extend(document.scalar_traps());
            definitions.push(Loaded { document: document.clone(), linked, program, catalog, origins });
        }
        for (document, library) in read.iter().filter(|(document, _)| part.has(&document.source)) {
            diagnostics.extend(check_library(&files, document, library, &libraries));
        }
        Diagnostic::put_in_order(&mut diagnostics);
        Self { files, definitions, libraries, catalog, diagnostics }
    }

    /// For a finding about a definition's linked document.
    pub fn locate(&self, loaded: &Loaded, finding: Finding) -> Vec<Diagnostic> {
        locate(&self.files, &loaded.document, vec![loaded.origins.trace(finding)])
    }

    pub fn programs(&self) -> impl Iterator<Item = &Arc<Program>> {
        self.definitions.iter().filter_map(|loaded| loaded.program.as_ref())
    }

    pub fn has(&self, level: Level) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.level >= level)
    }
}

fn check_library(files: &Files, document: &Document, library: &Library, libraries: &Libraries) -> Vec<Diagnostic> {
    let mut findings = written_nulls::of_library(&document.value);
    let first = files.with_role(Role::Library).find(|other| other.name() == document.name());
    if let Some(twin) = first.filter(|first| !std::ptr::eq(*first, document) && !document.name().is_empty()) {
        let message = format!("{} also defines the library `{}`", twin.source.name, document.name());
        findings.push(Finding::error(&FieldPath::keys(&["metadata", "name"]), message).hint("rename or remove one"));
    }
    let traced = library::check(library, libraries);
    [locate(files, document, traced), document.locate_all(findings), document.scalar_traps()].concat()
}

/// Finds each place in the document that was linked, or in one of its libraries.
fn locate(files: &Files, own: &Document, findings: Vec<Traced>) -> Vec<Diagnostic> {
    let document = |library: &Option<String>| {
        let name = library.as_deref().filter(|name| own.role != Role::Library || *name != own.name());
        name.and_then(|name| files.with_role(Role::Library).find(|library| library.name() == name)).unwrap_or(own)
    };
    // Finding many places in one string at once is much faster.
    let (plain, called): (Vec<_>, Vec<_>) = findings.into_iter().partition(|traced| traced.calls.is_empty());
    let called = called.into_iter().map(|Traced { finding, library, calls }| Diagnostic {
        calls: calls.iter().rev().map(|call| document(&call.library).call_site(&call.path)).collect(),
        ..document(&library).locate(finding)
    });
    own.locate_all(plain.into_iter().map(|traced| traced.finding).collect()).into_iter().chain(called).collect()
}

/// The CRDs among the files, and those that the definitions describe, as far as their kinds are needed.
fn catalog(files: &Files, is_needed: impl Fn(&str) -> bool, diagnostics: &mut Vec<Diagnostic>) -> Catalog {
    let mut catalog = Catalog::default();
    // A partial CRD is a kustomize patch.
    let is_wanted = |names: &Value| names.is_object() && is_needed(names["kind"].as_str().unwrap_or_default());
    for document in files.with_role(Role::Crd).filter(|document| is_wanted(&document.value["spec"]["names"])) {
        if let Err(error) = catalog.add(&document.value) {
            let finding = Finding::error(&FieldPath::keys(&["spec"]), format!("this CRD cannot be read: {error}"));
            diagnostics.push(document.locate(finding.level(Level::Suspect)));
        }
    }
    let definitions = files.with_role(Role::Reconciler).filter(|document| is_wanted(&document.value["spec"]["parent"]));
    for schema in definitions.filter_map(|document| ParentSchema::of(&document.value)) {
        // A mistake in it is reported with its definition.
        catalog.add(&schema.crd).ok();
    }
    catalog
}
