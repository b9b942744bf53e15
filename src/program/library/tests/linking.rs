//! What linking keeps, and what makes a revision.

use serde_json::Value;

use super::*;
use crate::{
    model::{Nulls, ShortDigest},
    program::{Catalog, Program},
};

const PIECES: &str = "
  templates:
    used: {params: {a: any}, template: {a: <<params.a>>, gone: null}}
    unused: {template: 1}
  groups:
    g:
      params: {name: string, other: string}
      children:
      - {id: a, when: null, object: {apiVersion: v1, kind: Secret, metadata: {name: <<params.name>>, labels: null}}}";
const CALLS: &str = "
  vars: {v: {$use: lib.used, $with: {a: {b: null}}}}
  children: [{id: x, $use: lib.g, $with: {name: x, other: null}}]";

fn revision(text: &str) -> Option<ShortDigest> {
    load(text).programs().next().map(|program| program.revision)
}

#[test]
fn a_definition_without_libraries_or_files_links_to_itself() {
    let rules = Rules::load(&Snapshot::read(&[concat!(env!("CARGO_MANIFEST_DIR"), "/examples").into()]));
    let is_plain = |spec: &Value| spec["libraries"].is_null() && spec["files"].is_null();
    let plain: Vec<_> = rules.definitions.iter().filter(|loaded| is_plain(&loaded.document.value["spec"])).collect();
    assert!(plain.len() > 10 && plain.len() < rules.definitions.len());
    plain.iter().for_each(|loaded| assert_eq!(loaded.linked, *loaded.document.value));
}

#[test]
fn a_linked_definition_needs_nothing_else_and_has_no_null_to_lose() {
    let rules = load(&(library(PIECES) + &definition(CALLS)));
    let (linked, program) = (&rules.definitions[0].linked, rules.programs().next().unwrap());
    assert!(!Nulls::are_in(linked) && !linked.to_string().contains("$use"), "{linked}");
    assert_eq!(&sound(&linked.to_string()).definitions[0].linked, linked);
    assert_eq!(Program::compile(linked, &Catalog::default()).0.unwrap().digest, program.digest);
}

#[test]
fn only_the_pieces_that_are_used_make_the_revision() {
    let with = |old: &str, new: &str| revision(&(library(&PIECES.replace(old, new)) + &definition(CALLS)));
    let first = with("template: 1", "template: 1").unwrap();
    assert_eq!(with("template: 1", "template: 2"), Some(first));
    assert_eq!(with("template: 1", "template: <<broken>>"), Some(first));
    for (old, new) in [("gone: null", "gone: 1"), ("kind: Secret", "kind: ConfigMap"), ("a: any", "a: object")] {
        assert!(with(old, new).is_some_and(|other| other != first), "{new}");
    }
    for (old, new) in [("gone: null", "gone: <<broken>>"), ("  groups:", "  grops: {}\n  groups:"), ("used:", "use:")] {
        assert_eq!(with(old, new), None, "{new}");
    }
    assert_eq!(revision(&(library(PIECES) + &library(PIECES) + &definition(CALLS))), None);
    assert_eq!(revision(&definition("")), None);
}

#[test]
fn a_definition_that_is_not_linked_does_not_compile() {
    let rules = load(&(library(PIECES) + &definition(CALLS)));
    let (program, findings) = Program::compile(&rules.definitions[0].document.value, &Catalog::default());
    assert!(program.is_none() && findings[0].to_string().starts_with("spec.libraries[0]: there is no library `lib`"));
}

#[test]
fn what_would_grow_without_bounds_is_refused() {
    let chain = |levels: usize, body: &dyn Fn(String) -> String| {
        let piece =
            |level: usize| format!("\n    t{level}: {{template: {}}}", body(format!("{{$use: lib.t{}}}", level + 1)));
        let pieces: String = (0..levels).map(piece).collect();
        library(&format!("\n  templates:{pieces}\n    t{levels}: {{template: 1}}"))
            + &definition("\n  vars: {v: {$use: lib.t0}}")
    };
    let group = |level: usize| {
        let calls: Vec<_> = (0..9).map(|id| format!("{{id: i{id}, $use: lib.g{}}}", level + 1)).collect();
        format!("\n    g{level}: {{children: [{}]}}", calls.join(", "))
    };
    let groups = format!(
        "\n  groups:{}\n    g9: {{children: [{}]}}",
        String::from_iter((0..9).map(group)),
        entry("a", "", "a", "{}")
    );
    let listing = |level: usize| named_library(&format!("l{level}"), &format!(" {{libraries: [l{}]}}", level + 1));
    let listings = String::from_iter((0..20).map(listing)) + &named_library("l20", " {}");
    for (text, says) in [
        (chain(9, &|call| format!("[{}]", vec![call; 9].join(", "))), "add more than the limit of 1 MiB"),
        (library(&groups) + &definition("\n  children: [{$use: lib.g0}]"), "add more than the limit of 1 MiB"),
        (chain(17, &|call| call), "calls are nested more than 16 levels"),
        (chain(3, &|call| format!("{}{call}{}", "[".repeat(30), "]".repeat(30))), "nested more than 60 levels"),
        (listings + &plain_definition("\n  libraries: [l0]"), "list each other more than 16 levels"),
    ] {
        let rules = load(&text);
        assert!(rules.programs().next().is_none() && rules.diagnostics.len() < 20, "{says}");
        assert!(rules.diagnostics.iter().all(|one| one.message.contains(says)), "{says}: {}", rules.diagnostics[0]);
    }
}

#[test]
fn a_definition_that_loses_its_libraries_does_not_pass_for_one_without() {
    let calls = "\n  vars: {v: {$use: lib.used}}";
    let before = load(&(library(PIECES) + &definition(calls)));
    assert_eq!(revision(&(library(PIECES) + &plain_definition(calls))), None);
    let alone = load(&plain_definition(calls));
    let [before, alone] = [&before, &alone].map(|rules| rules.programs().next().unwrap());
    assert!(alone.loss_since(|| Some(&**before)).unwrap().contains("$use: lib.used"));
    assert_eq!([alone, before].map(|newer| newer.loss_since(|| Some(&**alone))), [None, None]);
}

#[test]
fn one_that_does_not_link_still_shows_the_orphans_of_its_groups() {
    let orphan = entry("a", "onDelete: Orphan,", "a", "{$use: lib.misspelt}");
    let pieces = format!("\n  groups: {{g: {{children: [{orphan}]}}, outer: {{children: [{{id: z, $use: lib.g}}]}}}}");
    let rules = load(&(library(&pieces) + &definition("\n  children: [{id: x, $use: lib.outer}]")));
    let entry = &rules.definitions[0].linked["spec"]["children"][0];
    assert!(rules.definitions[0].program.is_none());
    assert_eq!([&entry["id"], &entry["onDelete"], &entry["object"]["kind"]], ["x_z_a", "Orphan", "Part"]);
}

#[test]
fn a_literal_namespace_stays_one_beside_other_keys() {
    let is_literal = |beside: &str| {
        let object = format!("{{apiVersion: v1, kind: Secret, metadata: {{$use: lib.meta, {beside}}}}}");
        let pieces = library("\n  templates: {meta: {template: {name: a, namespace: far}}}");
        let rules = load(&(pieces + &definition(&format!("\n  children: [{{id: a, object: {object}}}]"))));
        rules.programs().next().unwrap().may_write_in("far", None)
    };
    assert!(is_literal("labels: {a: b}"));
    assert!(!is_literal("namespace: <<parent.spec.a>>") && !is_literal("<<parent.spec.a>>: b"));
}
