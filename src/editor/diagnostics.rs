//! Keeps what `check` says of each file, and checks again what an edit may have changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gen_lsp_types::{self as lsp, Uri};
use serde_json::json;

use super::{
    buffer::Buffer,
    workspace::{Workspace, documents_of},
};
use crate::{
    definition::{Diagnostic, Level, Location, Role},
    program::{Part, scenario},
    typing,
};

#[derive(Default)]
pub struct Board {
    /// By the file whose check has found them, and then by the file that they are in, which may be a library.
    found: BTreeMap<String, BTreeMap<String, Vec<lsp::Diagnostic>>>,
    shown: HashMap<String, (Uri, Vec<lsp::Diagnostic>)>,
    /// The files that were edited, and those that may be affected.
    pub edited: BTreeSet<String>,
    pub affected: BTreeSet<String>,
}

impl Board {
    pub fn affect_all(&mut self, workspace: &Workspace) {
        self.affected.extend(workspace.buffers().map(|it| it.name().to_owned()).chain(self.found.keys().cloned()));
    }

    /// Notes the files that may depend on what a buffer holds. It is called before an edit and after it.
    pub fn affect_users_of(&mut self, workspace: &Workspace, name: &str) {
        let Some(buffer) = workspace.get(name).filter(|buffer| !buffer.is_broken()) else { return };
        for document in &buffer.parsed().documents {
            let kind = document.value["spec"]["parent"]["kind"].as_str().unwrap_or(document.name());
            let is_user = |other: &&Buffer| match document.role {
                Role::Reconciler => {
                    let has = |role| other.mended().with_role(role).next().is_some();
                    has(Role::Object)
                        || has(Role::Test)
                        || [kind, document.name()].iter().any(|it| other.text().contains(it))
                }
                Role::Library | Role::Crd => true,
                Role::Other => name.contains("kustomization"),
                Role::Test | Role::Object => false,
            };
            self.affected.extend(workspace.buffers().filter(is_user).map(|other| other.name().to_owned()));
        }
    }

    /// Checks one file that is due, and gives what the editor has to be told.
    pub fn check_next(&mut self, workspace: &Workspace) -> Vec<lsp::PublishDiagnosticsParams> {
        let is_open = |name: &&String| workspace.get(name).is_some_and(|buffer| buffer.version.is_some());
        let edited = self.edited.pop_first();
        let next = edited.clone().or_else(|| self.affected.iter().find(is_open).or(self.affected.first()).cloned());
        let Some(name) = next else { return vec![] };
        if edited.is_some() {
            self.affect_users_of(workspace, &name);
        }
        self.affected.remove(&name);
        let mut targets: BTreeSet<_> = self.found.remove(&name).unwrap_or_default().into_keys().collect();
        let found = workspace.get(&name).and_then(|buffer| check(workspace, buffer));
        // An editor waits for an answer to each edit of a file that is ours.
        let is_awaited = edited.is_some() && found.is_some();
        targets.extend(found.iter().flat_map(|found| found.keys().cloned()).chain([name.clone()]));
        self.found.extend(found.map(|found| (name.clone(), found)));
        targets.into_iter().flat_map(|target| self.show(workspace, is_awaited && target == name, target)).collect()
    }

    fn show(&mut self, workspace: &Workspace, is_awaited: bool, name: String) -> Vec<lsp::PublishDiagnosticsParams> {
        let buffer = workspace.get(&name);
        // What others find in a broken library rests on a guess at its text.
        let counts = |finder: &String| *finder == name || buffer.is_some_and(|buffer| !buffer.is_broken());
        let found = self.found.iter().filter(|(finder, _)| counts(finder)).filter_map(|(_, found)| found.get(&name));
        let mut diagnostics: Vec<_> = found.flatten().cloned().collect();
        diagnostics.sort_by_key(|it| (it.range.start.line, it.range.start.character, it.related_information.is_none()));
        diagnostics.dedup_by(|one, other| one.range == other.range && one.message == other.message);
        let mut news = vec![];
        let before = match self.shown.remove(&name) {
            Some((uri, before)) if buffer.is_none_or(|buffer| buffer.uri != uri) => {
                let cleared = lsp::PublishDiagnosticsParams { uri, version: None, diagnostics: vec![] };
                news.extend((!before.is_empty()).then_some(cleared));
                vec![]
            }
            before => before.map(|(_, before)| before).unwrap_or_default(),
        };
        let Some(Buffer { uri, version, .. }) = buffer else { return news };
        self.shown.insert(name, (uri.clone(), diagnostics.clone()));
        if is_awaited || before != diagnostics {
            news.push(lsp::PublishDiagnosticsParams { uri: uri.clone(), version: *version, diagnostics });
        }
        news
    }

    /// What is shown on these lines, unless that is out of date.
    pub fn shown_at(&self, buffer: &Buffer, range: lsp::Range) -> Vec<&lsp::Diagnostic> {
        let shown = self.shown.get(buffer.name()).filter(|_| !self.edited.contains(buffer.name()));
        let is_near =
            |it: &&lsp::Diagnostic| it.range.start.line <= range.end.line && range.start.line <= it.range.end.line;
        shown.into_iter().flat_map(|(_, all)| all).filter(is_near).collect()
    }
}

/// `None` if the file is not ours.
fn check(workspace: &Workspace, buffer: &Buffer) -> Option<BTreeMap<String, Vec<lsp::Diagnostic>>> {
    let mut files = workspace.files();
    let own: Vec<_> = documents_of(&files, buffer).collect();
    let is_ours = own.iter().any(|it| typing::has_our_format(it)) || buffer.names_our_format || {
        let project = workspace.project(&files);
        own.iter().any(|it| project.is_sample(it))
    };
    if !is_ours {
        return None;
    }
    let homes: Vec<_> = own.iter().filter(|it| it.role == Role::Test).map(|it| scenario::home(it, &files)).collect();
    let tested = files.with_role(Role::Reconciler).filter(|it| homes.iter().any(|home| scenario::is_under(it, home)));
    let chosen: Vec<_> = tested.map(|it| it.source.clone()).chain([buffer.source().clone()]).collect();
    if buffer.is_broken() {
        files = buffer.parsed().clone();
    }
    let is_own = |name: &str| name == buffer.name();
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for mut diagnostic in typing::check(files, Part::Only(&chosen), &workspace.schemas, workspace.brake).diagnostics {
        if workspace.get(&diagnostic.source.name).is_none() {
            // A file of pulled schemas is open in no editor.
            diagnostic = Diagnostic {
                level: Level::Suspect,
                ..Diagnostic::error(buffer.source(), None, diagnostic.to_string())
            };
        }
        if is_own(&diagnostic.source.name) || diagnostic.calls.iter().any(|call| is_own(&call.source.name)) {
            by_file.entry(diagnostic.source.name.clone()).or_default().extend(convert(workspace, &diagnostic));
        }
    }
    Some(by_file)
}

fn convert(workspace: &Workspace, diagnostic: &Diagnostic) -> Option<lsp::Diagnostic> {
    let at = Location { source: diagnostic.source.clone(), span: diagnostic.span.clone().unwrap_or_default() };
    let calls = diagnostic.calls.iter().filter_map(|call| workspace.location(call));
    let calls: Vec<_> =
        calls.map(|location| lsp::DiagnosticRelatedInformation { location, message: "used here".into() }).collect();
    let lines: Vec<_> = [diagnostic.message.as_str()].into_iter().chain(diagnostic.hint.as_deref()).collect();
    Some(lsp::Diagnostic {
        range: workspace.location(&at)?.range,
        severity: Some(match diagnostic.level {
            Level::Warning => lsp::DiagnosticSeverity::Warning,
            Level::Suspect | Level::Error => lsp::DiagnosticSeverity::Error,
        }),
        code: None,
        code_description: None,
        source: Some("evenkeel".into()),
        message: lsp::Message::String(lines.join("\n")),
        tags: None,
        related_information: Some(calls).filter(|calls| !calls.is_empty()),
        data: diagnostic.fix.as_ref().map(|fix| json!([fix.written, fix.meant])),
    })
}
