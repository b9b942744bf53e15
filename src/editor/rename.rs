//! Renames a symbol everywhere, or not at all.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use gen_lsp_types as lsp;

use super::{
    buffer::Buffer,
    navigation::{self, Symbol, Uses},
    workspace::{Workspace, documents_of},
};
use crate::{
    definition::{Diagnostic, Files, Location, Role, Source, Written},
    program::Part,
    typing::{self, Project},
};

/// Why nothing is renamed.
type Refusal = String;

fn renamable(project: &Project<'_>, buffer: &Buffer, offset: usize) -> Result<Symbol, Refusal> {
    let mut symbols = navigation::symbols_at(project, buffer, offset);
    match symbols.pop().filter(|symbol| symbol.is_renamable) {
        Some(symbol) if symbols.is_empty() => Ok(symbol),
        Some(symbol) => {
            Err(format!("`{}` stands for several things here; rename one where it is declared", symbol.name))
        }
        None => Err("only a var, an entry's or an input's id, a field of `parent.crd`, or a library's piece or param can be renamed".into()),
    }
}

pub fn prepare(workspace: &Workspace, buffer: &Buffer, offset: usize) -> Result<lsp::Range, Refusal> {
    let files = workspace.files();
    renamable(&workspace.project(&files), buffer, offset).map(|symbol| buffer.range(&symbol.at_cursor.span))
}

pub fn rename(workspace: &Workspace, buffer: &Buffer, offset: usize, new: &str) -> Result<lsp::WorkspaceEdit, Refusal> {
    let files = workspace.files();
    let project = workspace.project(&files);
    let symbol = renamable(&project, buffer, offset)?;
    let (old, uses) = (&symbol.name, navigation::uses(&project, &symbol));
    if new.is_empty() || !new.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
        return Err(format!("`{new}` is not a name; use letters, digits and `_`"));
    }
    if let Some(why) = obstacle(workspace, &project, &symbol, &uses) {
        return Err(format!("`{old}` cannot be renamed safely: {why}"));
    }
    let mut by_file = BTreeMap::<&str, Vec<&Location>>::new();
    uses.mentions.iter().for_each(|at| by_file.entry(&at.source.name).or_default().push(at));
    let renamed = workspace.files_with(|buffer| {
        let mut text = buffer.text().to_owned();
        by_file.get(buffer.name())?.iter().rev().for_each(|at| text.replace_range(at.span.clone(), new));
        Some(Files::of(&Arc::new(Source::new(buffer.name().to_owned(), text)), None))
    });
    if let Some(mistake) = new_finding(workspace, [files.clone(), renamed], old) {
        return Err(format!("that would cause a mistake: {mistake}"));
    }
    let mut changes = HashMap::<_, Vec<_>>::new();
    for lsp::Location { uri, range } in uses.mentions.iter().filter_map(|at| workspace.location(at)) {
        changes.entry(uri).or_default().push(lsp::TextEdit { range, new_text: new.to_owned() });
    }
    Ok(lsp::WorkspaceEdit { changes: Some(changes), ..Default::default() })
}

/// What may depend on the name in a way that no edit of its mentions would keep.
fn obstacle(workspace: &Workspace, project: &Project<'_>, symbol: &Symbol, uses: &Uses) -> Option<String> {
    if let Some((at, how)) = uses.hazards.first() {
        return Some(format!("{at} {how}"));
    }
    if let Some(at) = rule_with(project.files, symbol, &uses.mentions) {
        return Some(format!("the CEL rule at {at} may read it"));
    }
    for buffer in workspace.buffers().filter(|buffer| buffer.text().contains(&symbol.name)) {
        let own: Vec<_> = documents_of(project.files, buffer).collect();
        if buffer.is_broken() && (buffer.names_our_format || own.iter().any(|it| project.is_ours(it))) {
            return Some(format!("{} is not valid YAML, and may name it", buffer.name()));
        }
        let may_patch = ["Reconciler", "Library", "/spec/"].iter().any(|word| buffer.text().contains(word));
        let patches = own.iter().filter(|it| may_patch && it.role == Role::Other).map(|it| it.written());
        let steps = own.iter().filter(|it| it.role == Role::Test).flat_map(|it| it.written().at(&["spec", "steps"]));
        let edits = steps.flat_map(Written::items).flat_map(|step| step.items_of("edit"));
        let parts = edits.flat_map(|edit| ["patch", "replace"].map(|key| edit.get(key))).flatten().chain(patches);
        if let Some(at) =
            parts.flat_map(|part| words(&part.extent(), &symbol.name)).find(|at| !uses.mentions.contains(at))
        {
            return Some(format!("the patch at {at} may name it"));
        }
        let is_shared = |at: &&Location| {
            let visits = uses.visits.get(&(at.source.name.clone(), at.span.start)).map_or(1, |visits| *visits);
            at.source.name == buffer.name() && own.iter().map(|it| copies(it.written(), at)).sum::<usize>() > visits
        };
        if let Some(at) = uses.mentions.iter().find(is_shared) {
            return Some(format!("an alias repeats {at} in another place"));
        }
    }
    None
}

/// How many keys and scalars of a document are written at this place.
fn copies(node: Written<'_>, at: &Location) -> usize {
    let key = node.key_string().map(|key| key.location.span);
    let value = node.scalar().map(|_| node.location().span).filter(|value| Some(value) != key.as_ref());
    let own = key.into_iter().chain(value).filter(|span| span.contains(&at.span.start)).count();
    own + node.entries().chain(node.items()).map(|inner| copies(inner, at)).sum::<usize>()
}

/// CEL is not parsed, so any `.name` in the `crd` that declares a field may be a read of it.
fn rule_with(files: &Files, symbol: &Symbol, known: &[Location]) -> Option<Location> {
    let all = files.documents.iter().filter_map(|it| it.written().at(&["spec", "parent", "crd"])).map(|it| it.extent());
    let crd = all
        .into_iter()
        .find(|it| it.source == symbol.declared.source && it.span.contains(&symbol.declared.span.start))?;
    words(&crd, &symbol.name)
        .into_iter()
        .find(|at| crd.source.text[..at.span.start].ends_with('.') && !known.contains(at))
}

/// The places within some text where a word stands by itself.
fn words(within: &Location, word: &str) -> Vec<Location> {
    let (text, is_letter) = (&within.source.text, |c: char| c.is_alphanumeric() || c == '_');
    let spans =
        within.text().match_indices(word).map(|(start, _)| within.span.start + start).map(|at| at..at + word.len());
    let whole =
        spans.filter(|span| !text[..span.start].ends_with(is_letter) && !text[span.end..].starts_with(is_letter));
    whole.map(|span| Location { span, ..within.clone() }).collect()
}

/// A finding on a line that had fewer before. No line moves, since no name has a line break.
fn new_finding(workspace: &Workspace, versions: [Files; 2], old: &str) -> Option<Diagnostic> {
    let [before, after] = versions.map(|files| {
        let ours = workspace.buffers().filter(|it| it.names_our_format || it.text().contains(old));
        let chosen: Vec<_> = ours.map(|buffer| buffer.source().clone()).collect();
        typing::check(files, Part::Only(&chosen), &workspace.schemas, workspace.brake).diagnostics
    });
    let place = |it: &Diagnostic| (it.source.name.clone(), it.position().map(|(line, _)| line), it.level);
    let mut known = HashMap::<_, isize>::new();
    before.iter().for_each(|it| *known.entry(place(it)).or_default() += 1);
    after.into_iter().find(|it| *known.entry(place(it)).and_modify(|left| *left -= 1).or_insert(-1) < 0)
}
