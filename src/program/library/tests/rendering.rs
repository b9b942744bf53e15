//! What calls give, and what they may delete.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::*;
use crate::{
    model::{GroupKind, KindName, ObjectRef},
    plan::{Clock, Request, offline::Offline},
    program::{Catalog, Program},
};

/// One parent, and the children that it has so far.
struct World {
    program: Arc<Program>,
    cluster: Offline,
}

#[derive(Debug, Default)]
struct Outcome {
    /// By name.
    objects: BTreeMap<String, Value>,
    deleted: Vec<String>,
    problems: String,
    status: Value,
}

impl World {
    fn new(text: &str) -> Self {
        Self { program: sound(text).programs().next().unwrap().clone(), cluster: Offline::new(Catalog::default()) }
    }

    fn add(&mut self, object: Value) -> ObjectRef {
        self.cluster.insert(object, "n", jiff::Timestamp::UNIX_EPOCH)
    }

    fn run(&mut self, spec: Value) -> Outcome {
        let metadata = json!({"name": "p", "uid": "u", "labels": {"pod-template-hash": "h"}});
        let parent =
            self.add(json!({"apiVersion": "example.com/v1", "kind": "App", "metadata": metadata, "spec": spec}));
        let (clock, mut outcome) =
            (Clock { now: jiff::Timestamp::UNIX_EPOCH, uptime: Default::default() }, Outcome::default());
        let plan = self.cluster.converge(&self.program, &parent, clock, |action| {
            if let Request::Delete(_) = action.request() {
                outcome.deleted.push(action.target().object.name.to_string());
            }
        });
        let desired = plan.children.into_iter().filter_map(|child| Some(child.desired?.to_value()));
        outcome.objects = desired.map(|it| (it["metadata"]["name"].as_str().unwrap().to_owned(), it)).collect();
        outcome.problems = plan.problems.iter().map(|problem| format!("{}\n", problem.message)).collect();
        outcome.status = self.cluster.object(&parent).unwrap()["status"].clone();
        outcome.deleted.sort();
        outcome
    }
}

/// A definition whose one child `a` has this `spec`.
fn one_child(templates: &str, spec: &str) -> World {
    let children = format!("\n  children: [{}]", entry("a", "", "a", spec));
    World::new(&(library(&format!("\n  templates: {templates}")) + &definition(&children)))
}

#[test]
fn a_call_acts_as_its_template_would_in_its_place() {
    let templates = "
    text: {params: {a: 'string | default=\"$x\"'}, template: <<params.a ~ '!'>>}
    map: {params: {a: any}, template: {a: <<params.a | default(none)>>, deep: {b: 1, c: 2}}}
    list: {template: [1, 2]}
    rounds: {params: {all: '[]integer'}, template: {$for: item in params.all, $do: <<item * 2>>}}
    key: {params: {k: string}, template: {<<params.k>>: 1}}
    nothing: {template: {$if: false, $then: 1}}
    hiding: {params: {a: any}, template: {$for: 'parent in [7]', $do: [<<parent>>, <<params.a>>]}}
    nested: {params: {a: string}, template: {$use: lib.text, $with: {a: <<params.a ~ '?'>>}}}
    filled: {params: {size: {cpu: integer | default=1, memory: string}, more: string}, template: <<params>>}
    removing: {params: {a: object}, template: {$merge: params.a, b: <<none>>}}";
    for (call, expected) in [
        ("{$use: lib.text}", json!("$x!")),
        ("{$use: lib.text, $with: {a: <<none>>}}", json!("$x!")),
        ("{$use: lib.text, $with: {a: <<parent.spec.text>>}}", json!("${{ 1 }}!")),
        ("{$use: lib.text, $with: {a: {$use: lib.text}}}", json!("$x!!")),
        ("{$use: lib.nested, $with: {a: b}}", json!("b?!")),
        ("{$use: lib.map, $with: {a: 1}, deep: {c: 3}}", json!({"a": 1, "deep": {"b": 1, "c": 3}})),
        ("{$merge: {$use: lib.map}, d: 1}", json!({"d": 1, "deep": {"b": 1, "c": 2}})),
        ("[0, {$use: lib.list}, {$use: lib.nothing}]", json!([0, [1, 2]])),
        ("[0, {$use: lib.rounds, $with: {all: [1, 2]}}]", json!([0, 2, 4])),
        ("{$for: 'x in [1]', $do: {$use: lib.list}}", json!([1, 2])),
        ("{$for: \"x in ['a', 'b']\", $do: {$use: lib.key, $with: {k: <<x>>}}}", json!({"a": 1, "b": 1})),
        ("{$use: lib.hiding, $with: {a: <<parent.metadata.name>>}}", json!([7, "p"])),
        (
            "{$for: \"params in ['q']\", $do: [{$use: lib.text, $with: {a: <<params>>}}, <<params>>]}",
            json!(["q!", "q"]),
        ),
        ("{$use: lib.filled}", json!({"size": {"cpu": 1}})),
        ("{$use: lib.filled, $with: {size: {memory: m}}}", json!({"size": {"cpu": 1, "memory": "m"}})),
        ("{$use: lib.removing, $with: {a: {b: 1, c: 2}}}", json!({"c": 2})),
        ("{<<'$use'>>: lib.text}", json!({"$use": "lib.text"})),
    ] {
        let outcome = one_child(templates, &format!("{{it: {call}}}")).run(json!({"text": "${{ 1 }}"}));
        assert_eq!(outcome.objects.get("a").map(|it| &it["spec"]["it"]), Some(&expected), "{call}: {outcome:?}");
    }
}

#[test]
fn an_argument_that_reads_something_missing_is_never_taken_as_not_given() {
    let argument = "$with: {names: <<parent.spec.names>>}";
    for list in [
        "params.names",
        "params.names | default([])",
        "params.names if params.names is defined else []",
        "params.get('names', [])",
        "params['na' ~ 'mes'] | default([])",
        "params.names if 'names' in params else []",
    ] {
        let params = "{names: '[]string | default=[]'}";
        let pieces = library(&format!(
            "
  templates:
    names: {{params: {params}, template: {{$for: \"name in {list}\", $do: <<name>>}}}}
  groups:
    parts: {{params: {params}, children: [{}]}}
    outer: {{params: {params}, children: [{{$use: lib.parts, $with: {{names: <<{list}>>}}}}]}}",
            entry("a", &format!("forEach: \"{list}\","), "<<item>>", "{}")
        ));
        for child in [
            format!("{{$use: lib.parts, {argument}}}"),
            format!("{{$use: lib.outer, {argument}}}"),
            entry("a", &format!("forEach: [{{$use: lib.names, {argument}}}],"), "<<item>>", "{}"),
        ] {
            let mut world = World::new(&(pieces.clone() + &definition(&format!("\n  children: [{child}]"))));
            assert_eq!(world.run(json!({"names": ["x", "y"]})).objects.len(), 2, "{list} in {child}");
            let outcome = world.run(json!({}));
            assert!(outcome.problems.contains("parent.spec.names is missing"), "{list} in {child}: {outcome:?}");
            assert_eq!(outcome.deleted, [""; 0], "{list} in {child}");
            let outcome = world.run(json!({"names": "x"}));
            assert!(outcome.problems.contains("names: expected a list, found a string"), "{outcome:?}");
            assert_eq!(outcome.deleted, [""; 0], "{list} in {child}");
            assert_eq!(world.run(json!({"names": ["y"]})).deleted, ["x"], "{list} in {child}");
        }
    }
}

#[test]
fn a_loop_that_skips_bad_items_does_not_skip_one_for_a_bad_argument() {
    let templates = "
    all:
      params: {extra: string}
      template: {$for: 'i in [1, 2]', $onError: Skip, $do: {$if: i == 1, $then: <<params.extra>>, $else: b}}";
    let mut world = one_child(templates, "{it: {$use: lib.all, $with: {extra: <<parent.spec.extra>>}}}");
    assert_eq!(world.run(json!({"extra": "a"})).objects["a"]["spec"]["it"], json!(["a", "b"]));
    let outcome = world.run(json!({}));
    assert!(outcome.objects.is_empty() && outcome.problems.contains("parent.spec.extra is missing"), "{outcome:?}");
}

#[test]
fn a_message_names_the_place_in_the_library_and_the_call() {
    let templates = "
    t: {params: {a: integer | minimum=1, b: string}, template: {sum: <<params.a + params.b>>}}";
    let mut world = one_child(templates, "{$use: lib.t, $with: {a: <<parent.spec.a>>, b: <<parent.spec.b or none>>}}");
    for (spec, says) in [
        (json!({"a": 1, "b": "x"}), "lib.t.sum, used at spec.children[0].object.spec: "),
        (json!({"a": 1, "b": ""}), "params.b is missing (in lib.t.sum, used at spec.children[0].object.spec)"),
        (json!({"a": 0, "b": "x"}), "['$with'].a: this does not fit lib.t: a: it breaks `minimum: 1`"),
    ] {
        let problems = world.run(spec).problems;
        assert!(problems.contains(says), "{problems}");
    }
}

#[test]
fn two_calls_of_a_group_keep_their_entries_and_arguments_apart() {
    let pieces = library(&format!(
        "
  groups:
    pair: {{params: {{name: string, host: string | default=h}}, children: [{}, {}]}}
    twice:
      params: {{name: string}}
      children:
      - {{id: l, $use: lib.pair, $with: {{name: <<params.name ~ 'l'>>}}}}
      - {{id: r, $use: lib.pair, dependsOn: [l], $with: {{name: <<params.name ~ 'r'>>, host: <<children.l_db.spec.host>>}}}}",
        entry("app", "dependsOn: [db],", "<<params.name ~ '-app'>>", "{db: <<children.db.metadata.name>>}"),
        entry("db", "", "<<params.name ~ '-db'>>", "{host: <<params.host ~ '!'>>}"),
    ));
    let mut world = World::new(&format!(
        "{pieces}{}",
        definition(&format!(
            "
  vars: {{own: 1}}
  children:
  - {}
  - {{$use: lib.pair, $with: {{name: a, host: <<parent.spec.host>>}}}}
  - {{id: b, $use: lib.twice, when: parent.spec.b, $with: {{name: b}}}}",
            entry("last", "dependsOn: [b, app],", "last", "{vars: <<vars>>}")
        ))
    ));
    let depends_on = |id: &str| world.program.child(id).unwrap().depends_on.join(" ");
    assert_eq!(depends_on("last"), "b_l_app app b_l_db b_r_app b_r_db");
    assert_eq!(depends_on("b_r_app"), "b_r_db b_l_app b_l_db");
    assert_eq!(world.program.child("b_r_db").unwrap().reads, ["b_l_db"]);
    assert_eq!(world.program.child("b_r_app").unwrap().reads, ["b_r_db"]);

    // Only the entry that reads a missing argument waits for it.
    let outcome = world.run(json!({"b": true}));
    assert_eq!(outcome.objects["br-db"]["spec"]["host"], "h!!");
    assert!(!outcome.objects.contains_key("a-db"));
    let objects = world.run(json!({"b": true, "host": "x"})).objects;
    let databases = ["a", "bl", "br"].map(|name| objects[&format!("{name}-app")]["spec"]["db"].clone());
    assert_eq!(databases, ["a-db", "bl-db", "br-db"]);
    assert_eq!(objects["last"]["spec"]["vars"], json!({"own": 1}));
    assert_eq!(world.run(json!({"host": "x"})).deleted, [""; 0]);
    assert_eq!(world.run(json!({"b": false, "host": "x"})).deleted, ["bl-app", "bl-db", "br-app", "br-db"]);
}

#[test]
fn a_group_that_is_off_needs_no_arguments() {
    let part = entry("a", "forEach: params.names,", "<<item>>", "{}");
    let pieces = library(&format!("\n  groups: {{g: {{params: {{names: '[]string'}}, children: [{part}]}}}}"));
    let call =
        "\n  children: [{$use: lib.g, when: parent.spec.names is defined, $with: {names: <<parent.spec.names>>}}]";
    let mut world = World::new(&(pieces + &definition(call)));
    assert_eq!(world.run(json!({"names": ["x"]})).objects.len(), 1);
    let outcome = world.run(json!({}));
    assert_eq!((outcome.deleted, outcome.problems), (vec!["x".to_owned()], String::new()));
}

#[test]
fn a_random_argument_has_one_value() {
    let pieces = library("\n  templates: {t: {params: {a: string}, template: {one: <<params.a>>, two: <<params.a>>}}}");
    let child = entry("a", "ownership: CreateOnly,", "a", "{$use: lib.t, $with: {a: <<random_string(20)>>}}");
    let mut world = World::new(&(pieces + &definition(&format!("\n  children: [{child}]"))));
    world.run(json!({}));
    let part = Catalog::default().find_or_guess(&KindName::new("example.com/v1", "Part")).object(Some("n"), "a");
    let spec = &world.cluster.object(&part).unwrap()["spec"];
    assert!(spec["one"].as_str().unwrap().len() == 20 && spec["one"] == spec["two"], "{spec}");
}

#[test]
fn the_engine_sees_through_a_call_that_is_a_whole_object() {
    let pieces = library(
        "
  templates:
    part:
      params: {name: string, host: string}
      template: {apiVersion: example.com/v1, kind: Part, metadata: {name: <<params.name>>, namespace: far}, spec: <<params.host>>}
    status: {params: {a: any, b: any}, template: {a: <<params.a>>, b: <<params.b>>}}",
    );
    let mut world = World::new(&format!(
        "{pieces}{}",
        definition(&format!(
            "
  inputs: [{{id: secret, apiVersion: v1, kind: Secret, name: s}}]
  children:
  - {{id: a, object: {{$use: lib.part, $with: {{name: a, host: <<inputs.secret.data.host>>}}}}}}
  - {}
  status:
    fields: {{$use: lib.status, $with: {{a: 1, b: <<parent.spec.absent>>}}}}",
            entry("b", "when: parent.spec.b,", "b", "{}")
        ))
    ));
    assert!(world.program.may_write_in("far", Some("n")));
    assert!(world.program.secrecy.covers(&GroupKind::new("example.com", "Part")));
    assert_eq!(world.program.child("a").unwrap().inputs, ["secret"]);
    assert_eq!(world.run(json!({"b": true})).status["a"], 1);
    // `a` waits for its input, but its name is known, so it cannot be the one that wants `b`.
    assert_eq!(world.run(json!({"b": false})).deleted, ["b"]);
}

#[test]
fn a_key_of_a_copy_counts_as_written_out_in_a_library_or_an_argument() {
    let pieces = library(
        "
  templates:
    copy:
      params: {from: object, more: 'object | default={}'}
      template: {$merge: params.from, name: a, annotations: {$merge: params.more, meta.helm.sh/release-name: r}}
    selecting: {params: {from: object}, template: {$merge: params.from, name: a, annotations: <<params.from.labels>>}}",
    );
    let metadata = |call: &str| {
        let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{$use: {call}}}}}");
        let text = pieces.clone() + &definition(&format!("\n  children: [{{id: a, object: {object}}}]"));
        World::new(&text).run(json!({})).objects["a"]["metadata"].clone()
    };
    let copy = metadata("lib.copy, $with: {from: <<parent.metadata>>, more: {meta.helm.sh/release-namespace: m}}");
    assert_eq!(copy["annotations"]["meta.helm.sh/release-name"], "r");
    assert_eq!(copy["annotations"]["meta.helm.sh/release-namespace"], "m");
    assert_eq!(copy["labels"]["pod-template-hash"], Value::Null);
    assert_eq!(metadata("lib.selecting, $with: {from: <<parent.metadata>>}")["labels"]["pod-template-hash"], "h");
}

#[test]
fn what_was_ordinary_stays_so() {
    let spec = "{a: {$use: lib.t, $with: {b: 1}, $call: c, $params: d}, \
                b: {$for: 'params in [1]', $do: {$for: 'files in [2]', $do: <<params + vars.twice>>}}}";
    let text =
        plain_definition(&format!("\n  vars: {{twice: <<files * 2>>}}\n  children: [{}]", entry("a", "", "a", spec)));
    let expected = json!({"a": {"$use": "lib.t", "$with": {"b": 1}, "$call": "c", "$params": "d"}, "b": [5]});
    assert_eq!(World::new(&text).run(json!({})).objects["a"]["spec"], expected);
}

#[test]
fn a_file_is_text_under_its_name_unless_a_loop_has_taken_that() {
    let spec = "{one: <<files.a>>, all: <<files>>, own: {$for: 'files in [1]', $do: <<files>>}}";
    let text =
        plain_definition(&format!("\n  files: {{a: {{text: <<x>>}}}}\n  children: [{}]", entry("a", "", "a", spec)));
    let expected = json!({"one": "${{ x }}", "all": {"a": "${{ x }}"}, "own": [1]});
    assert_eq!(World::new(&text).run(json!({})).objects["a"]["spec"], expected);
}

#[test]
fn a_key_that_may_come_from_a_secret_is_not_quoted() {
    let problems = |other: &str| {
        let pieces = library("\n  templates: {t: {params: {a: {size: integer}}, template: <<params.a>>}}");
        let child = entry("a", "", "a", "{$use: lib.t, $with: {a: <<parent.spec>>}}");
        let text = pieces + &definition(&format!("\n  children: [{child}, {other}]"));
        World::new(&text).run(json!({"hunter2": 1})).problems
    };
    assert!(problems("").contains("unknown key `hunter2`"));
    let near = problems("{id: s, object: {apiVersion: v1, kind: Secret, metadata: {name: s}}}");
    assert!(near.contains("not quoted near a Secret") && !near.contains("hunter2"), "{near}");
}
