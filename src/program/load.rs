//! From documents to programs.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    Catalog, Program,
    build::build,
    crd,
    library::{self, Libraries, Library, Origins, Traced},
    renames, written_nulls,
};
use crate::{
    definition::{self, Diagnostic, Document, Files, Finding, Level, Reconciler, Role, Snapshot, Texts, schema},
    model::{FieldPath, KindName},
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
    origins: Origins,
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
        let mut files = snapshot.parse();
        let mut diagnostics = files.diagnostics.clone();
        diagnostics.extend(definition::kustomize::review(&mut files));
        let catalog = catalog(&files, &mut diagnostics);
        let read: Vec<_> = files.with_role(Role::Library).map(|it| (it, Arc::new(Library::read(&it.value)))).collect();
        let libraries = Arc::new(read.iter().map(|(_, library)| library.clone()).collect());
        let (mut definitions, mut first_named) = (Vec::<Loaded>::new(), HashMap::new());
        let all: Vec<_> = files.with_role(Role::Reconciler).map(|document| &document.value).collect();
        for document in files.with_role(Role::Reconciler) {
            let Built { document: linked, mut program, findings: traced, origins } =
                Program::build(&document.value, &libraries, &files.texts_of(document), &catalog);
            diagnostics.extend(locate(&files, document, traced));
            let mut findings = vec![];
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
            definitions.push(Loaded { document: document.clone(), linked, program, origins });
        }
        for (document, library) in &read {
            diagnostics.extend(check_library(&files, document, library, &libraries));
        }
        diagnostics.sort_by_key(|diagnostic| {
            (diagnostic.source.name.clone(), diagnostic.span.as_ref().map(|span| span.start))
        });
        // Of a mistake in a library, the first report stays, which has a call if any definition makes one.
        let mut told = HashSet::new();
        diagnostics.retain(|it| told.insert((it.source.name.clone(), it.span.clone(), it.message.clone())));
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
