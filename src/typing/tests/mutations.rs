//! Misspells each key, field and enum value of the examples in turn.
//!
//! What a schema decides is told by the lists below, which know nothing of the analysis.

use std::{collections::BTreeSet, ops::Range, path::PathBuf, sync::LazyLock};

use regex::Regex;

use super::diagnostics;
use crate::{
    definition::{Files, Reading, Role, Snapshot, Written},
    model::builtin,
    typing::{Schemas, kind_named},
};

/// The keys of these maps are the author's own.
const FREE: &str = "annotations data env fields files groups hard labels limits matchLabels params properties requests \
                    result statusFields stringData templates types vars";
/// The values of these keys come from an enum.
const ENUMS: &str = "accessModes addressType imagePullPolicy onDelete onError onFailure onImmutable onUnselect operator \
                     ownership pathType policyTypes protocol restartPolicy rollout scope type";

static FIELD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b([A-Za-z]\w*)((?:\.[A-Za-z]\w*)+)(\(?)").unwrap());

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|one| one == word)
}

struct Mutants<'a> {
    files: &'a Files,
    words: Vec<Range<usize>>,
}

impl Mutants<'_> {
    fn has_schema(&self, object: Written<'_>) -> bool {
        let Some(name) = kind_named(object) else { return true };
        let declares = |spec: &serde_json::Value| {
            spec["parent"]["kind"] == *name.id.kind && spec["parent"]["crd"].is_object()
                || spec["names"]["kind"] == *name.id.kind
        };
        name.id.group == "evenkeel.dev"
            || builtin::find(&name).is_some()
            || self.files.documents.iter().any(|it| declares(&it.value["spec"]))
    }

    fn visit(&mut self, node: Written<'_>, above: &str, is_decided: bool) {
        let key = if node.key().is_empty() { above } else { node.key() };
        if let Some(text) = node.text() {
            let at = node.location();
            if is_decided && is_in(ENUMS, key) && text.chars().all(char::is_alphanumeric) && above != "conditions" {
                self.words.extend(at.find(text).map(|it| it.span));
            }
            return self.fields(at.text(), at.span.start, key);
        }
        let is_decided = is_decided && (node.get("metadata").is_none() || self.has_schema(node));
        let is_free =
            is_in(FREE, key) && !node.key().is_empty() || key == "selector" && node.get("matchLabels").is_none();
        for entry in node.entries() {
            if is_decided && !is_free && entry.key().chars().all(|c| c.is_ascii_alphabetic() || c == '$') {
                self.words.extend(entry.key_location().find(entry.key()).map(|it| it.span));
            }
            // A schema in the short notation is nothing but the author's names, and an edit has them too.
            let is_own = is_in("fields statusFields types params patch", key) && !node.key().is_empty();
            self.visit(entry, key, is_decided && !is_own);
        }
        node.items().for_each(|item| self.visit(item, key, is_decided));
    }

    fn fields(&mut self, written: &str, start: usize, key: &str) {
        let is_bare = is_in("when deleteWhen readyWhen removeWhen require forEach $if $for $merge $assert", key);
        for read in FIELD.captures_iter(written) {
            let (before, steps) = (&written[..read.get(0).unwrap().start()], read.get(2).unwrap());
            let in_code = is_bare || before.rfind("${") > before.rfind("}}").max(before.rfind("%}"));
            if !in_code || !before[before.rfind("${").unwrap_or(0)..].matches('\'').count().is_multiple_of(2) {
                continue;
            }
            let names: Vec<_> = steps.as_str()[1..].split('.').collect();
            let mut at = start + steps.start() + 1;
            for name in &names[..names.len() - read[3].len()] {
                self.words.push(at..at + name.len());
                at += name.len() + 1;
                if is_in(FREE, name) {
                    break;
                }
            }
        }
    }
}

#[test]
#[ignore = "it takes a minute, so CI runs it by itself"]
fn nearly_every_misspelling_in_the_examples_is_reported_on_its_line() {
    let (mut total, mut missed, schemas) = (0, vec![], Schemas::default());
    let examples = std::fs::read_dir(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("examples")).unwrap();
    for example in examples.map(|entry| [entry.unwrap().path()]) {
        let snapshot = Snapshot::read(&example);
        let files = snapshot.parse();
        assert!(diagnostics(files.clone(), None, &schemas).is_empty());
        for document in files.documents.iter().filter(|it| it.role != Role::Crd) {
            let project = crate::typing::Project::new(&files, &schemas);
            let (mut mutants, source) = (Mutants { files: &files, words: vec![] }, &document.source);
            mutants.visit(document.written(), "", project.is_ours(document));
            for (start, end) in mutants.words.iter().map(|it| (it.start, it.end)).collect::<BTreeSet<_>>() {
                let text = [&source.text[..end], &source.text[end - 1..]].concat();
                let mutant = Reading::of(source.name.clone(), Ok(text.as_bytes()));
                let of = |it: &Reading| if it.source.name == source.name { mutant.parse() } else { it.parse() };
                let line = source.position(start).unwrap().0;
                let is_there = |only| {
                    let found = diagnostics(snapshot.parse_with(of), only, &schemas);
                    found.iter().any(|it| it.source.name == source.name && it.position().is_some_and(|at| at.0 == line))
                };
                total += 1;
                if !is_there(Some(std::slice::from_ref(&mutant.source))) && !is_there(None) {
                    missed.push(format!("{}:{line}: {}", source.name, &source.text[start..end]));
                }
            }
        }
    }
    println!("{} of {total} are reported. These are not:\n{}", total - missed.len(), missed.join("\n"));
    assert!(total > 3000 && missed.len() * 20 <= total);
}
