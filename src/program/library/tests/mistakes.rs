//! Where mistakes are pointed at.

use super::*;
use crate::definition::{Diagnostic, Level, Role};

/// What the caret is under, what it is under at each call, and a piece of the message or the hint.
fn assert_mistake(text: &str, caret: &str, calls: &[&str], says: &str) {
    let (rules, text) = (load(text), written(text));
    let found: Vec<_> = rules
        .diagnostics
        .iter()
        .map(|one| {
            let calls: Vec<_> = one.calls.iter().map(|call| &text[call.span.clone()]).collect();
            (&text[one.span.clone().unwrap()], calls, one.to_string())
        })
        .collect();
    assert!(
        rules.has(Level::Suspect)
            && matches!(&found[..], [(under, way, message)] if *under == caret && way == calls && message.contains(says)),
        "{text}{found:#?}"
    );
}

#[test]
fn a_mistake_in_a_template_shows_its_place_and_each_call() {
    let with = |params: &str, template: &str| {
        library(&format!(
            "
  templates:
    inner: {{params: {{{params}}}, template: {template}}}
    outer: {{template: {{$use: lib.inner}}}}"
        )) + &definition(
            "
  vars: {v: 1}
  children:
  - {id: a, forEach: [1], object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {$use: lib.outer}}}",
        )
    };
    for (params, template, caret, says) in [
        ("", "<<parent.spec>>", "parent", "sees only `params`"),
        ("", "<<item>>", "item", "sees only `params`"),
        ("", "<<vars.v>>", "vars", "sees only `params`"),
        ("", "<<children.a>>", "children", "sees only `params`"),
        ("app: string", "<<app>>", "app", "did you mean `params.app`?"),
        ("app: string", "<<params.ap>>", "ap", "did you mean `app`?"),
        ("app: strin", "{}", "strin", "string"),
        ("", "<<1 | uper>>", "uper", "unknown filter"),
        ("", "{hostnam: a}", "hostnam", "did you mean `hostname`?"),
        ("", "{hostname: <<random_string(3)>>}", "random_string", "CreateOnly"),
        ("", "{$use: lib.nothing}", "lib.nothing", "has no template `nothing`"),
        ("", "{$use: other.t}", "other.t", "`libraries` does not list `other`"),
    ] {
        assert_mistake(&with(params, template), caret, &["lib.inner", "lib.outer"], says);
    }
    // What only looks wrong does not keep the piece from being used, so no call is to blame.
    assert_mistake(
        &with("size: {cpu: integer}", "{priority: <<params.size.cpus>>}"),
        "cpus",
        &[],
        "did you mean `cpu`?",
    );
    let is_cycle =
        |one: &Diagnostic| one.message == "a cycle: lib.outer -> lib.inner -> lib.outer" && one.calls.len() == 2;
    assert!(load(&with("", "{$use: lib.outer}")).diagnostics.iter().any(is_cycle));
}

#[test]
fn a_mistake_in_a_call_is_shown_there() {
    let pieces = library(&format!(
        "
  templates:
    t: {{params: {{app: string | required=true, size: {{cpu: integer}}}}, template: {{name: <<params.app>>}}}}
  groups:
    g: {{params: {{name: string}}, children: [{}]}}",
        entry("a", "forEach: [1],", "<<params.name>>", "{}")
    ));
    let var = |call: &str| format!("\n  vars: {{v: {call}}}\n  status: {{fields: {{a: <<vars.v>>}}}}");
    let child = |call: &str| format!("\n  children: [{call}]");
    let named = "{id: a, ownership: Once, object: {apiVersion: v1, kind: Secret, metadata: CALL}}";
    for (spec, caret, says) in [
        (var("{$use: lib.t}"), "lib.t", "needs the param `app`"),
        (var("{$use: lib.t, $with: {app: 1}}"), "1", "app: expected a string, found a number"),
        (var("{$use: lib.t, $with: {app: a, size: {cpu: x}}}"), "x", "size.cpu: expected an integer"),
        (var("{$use: lib.t, $with: {app: a, sise: {}}}"), "sise", "did you mean `size`?"),
        (var("{$use: lib.t, $with: {app: <<parnt.x>>}}"), "parnt", "did you mean `parent`?"),
        (var("{$use: lib.t, $with: {app: a, size: <<1 | uper>>}}"), "uper", "unknown filter"),
        (var("{$use: lib.t, $with: text}"), "text", "expected a map"),
        (var("{$use: t}"), "t", "LIBRARY.NAME"),
        (var("{$use: lib.g}"), "lib.g", "it is a group"),
        (var("{$uses: lib.t, $with: {app: a}}"), "$with", "needs `$use`"),
        (var("<<params.app>>"), "params", "only in a library"),
        (var("<<files.b>>") + "\n  files: {a: {text: a}}", "b", "`files` has no `b`"),
        ("\n  files: {a: {}}".into(), "a", "either `path` or `text`"),
        ("\n  files: {a: {path: a.txt}}".into(), "a.txt", "give the `text` instead"),
        (child("{$use: lib.t}"), "lib.t", "it is a template"),
        (child("{$use: lib.g, forEach: [1]}"), "forEach", "unknown key"),
        (child("{$use: lib.g, dependsOn: [b]}"), "b", "no child `b`"),
        (child("{$use: lib.g, when: parnt.x}"), "parnt", "did you mean `parent`?"),
        (child("{$use: lib.g, $with: {name: <<item>>}}"), "item", "unknown name `item`"),
        (child("{$use: lib.g, $with: {name: <<random_string(3)>>}}"), "random_string", "CreateOnly"),
        (
            child(&named.replace("CALL", "{$use: lib.t, $with: {app: <<random_string(3)>>}}")),
            "random_string",
            "CreateOnly",
        ),
        (child(&entry("b", "when: {$use: lib.t},", "b", "{}")), "when", "put it in a var"),
    ] {
        assert_mistake(&(pieces.clone() + &definition(&spec)), caret, &[], says);
    }
    let twice = pieces.clone() + &definition(&child("{$use: lib.g}, {$use: lib.g}"));
    assert_mistake(&twice, "a", &["lib.g"], "becomes a prefix");
    assert_mistake(&(pieces + &plain_definition("\n  libraries: [lid]")), "lid", &[], "did you mean `lib`?");
}

#[test]
fn a_mistake_in_a_group_shows_its_place_and_the_call() {
    for (keys, caret, says) in [
        ("dependsOn: [own],", "own", "this group has no child `own`"),
        ("when: children.own is defined,", "own", "this group has no child `own`"),
        ("when: children | length > 0,", "children", "only its own children"),
        ("readyWhen: parent.spec.ready,", "parent", "sees only `params`"),
        ("ignore: [{path: spec.a, when: inputs.a}],", "inputs", "sees only `params`"),
        ("when: self.spec.ready,", "self", "only in `readyWhen`"),
        ("ownership: Onec,", "Onec", "did you mean `Once`?"),
        ("ownership: Patch, adopt: true,", "adopt", "has no meaning"),
    ] {
        let pieces = library(&format!("\n  groups: {{g: {{children: [{}]}}}}", entry("a", keys, "a", "{}")));
        let children = format!("\n  children: [{}, {{$use: lib.g}}]", entry("own", "", "own", "{}"));
        assert_mistake(&(pieces + &definition(&children)), caret, &["lib.g"], says);
    }
    // The entries after a group have moved, and are still found.
    let pair = format!("{}, {}", entry("a", "", "a", "{}"), entry("b", "", "b", "{}"));
    let children = format!("\n  children: [{{$use: lib.g}}, {}]", entry("c", "when: parnt.x,", "c", "{}"));
    let text = library(&format!("\n  groups: {{g: {{children: [{pair}]}}}}")) + &definition(&children);
    assert_mistake(&text, "parnt", &[], "did you mean `parent`?");
}

#[test]
fn a_library_is_checked_without_a_definition() {
    assert_mistake(&library(" {templates: {t: {template: <<parent>>}}}"), "parent", &[], "sees only");
    assert_mistake(&library(" {templates: {t: {template: {$use: lib.t}}}}"), "lib.t", &[], "a cycle: lib.t -> lib.t");
    assert_mistake(&library(" {templates: {t: {params: {}}}}"), "t", &[], "`template` is missing");
    assert_mistake(&library(" {templates: {a.b: {template: 1}}}"), "a.b", &[], "cannot be named");
    assert_mistake(&library(" {groups: {g: {children: []}}}"), "children", &[], "at least one entry");
    assert_mistake(&library(" {libraries: [other]}"), "other", &[], "there is no library");
    assert_mistake(&(library(" {}") + &library(" {}")), "lib", &[], "also defines the library `lib`");
    let circle = load(&(library(" {libraries: [other]}") + &named_library("other", " {libraries: [lib]}")));
    assert!(circle.diagnostics.iter().any(|one| one.message == "a cycle: lib -> other -> lib"));
    let base = named_library("base.example.com", " {templates: {t: {template: 1}}}");
    sound(
        &(base + &library(" {libraries: [base.example.com], templates: {t: {template: {$use: base.example.com.t}}}}")),
    );
}

#[test]
fn a_near_miss_of_a_library_is_an_error_and_another_kind_of_that_name_is_not() {
    let text = library(" {templates: {}}");
    for (old, new) in
        [("Library", "library"), ("Library", "Libary"), ("Library", "Templates"), ("evenkeel.dev/v1alpha1", "v1")]
    {
        let rules = load(&text.replace(old, new));
        assert!(rules.files.documents[0].role == Role::Library && rules.has(Level::Error), "{new}");
    }
    assert_eq!(sound(&text.replace("evenkeel.dev", "books.example.com")).files.documents[0].role, Role::Object);
}
