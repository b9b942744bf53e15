//! No child outlasts its parent by accident.

use serde_json::{Value, json};

use super::{
    fixtures::expand,
    scene::{Scene, program, reference},
};
use crate::{model::names, plan::Recall};

/// The finalizers, and the names of the owners, of a child with this template.
fn ties_of(mut object: Value, vars: Value) -> (Vec<String>, Vec<String>) {
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "theirs", "uid": "theirs"}]);
    let held = json!({"labels": {"team": "a"}, "finalizers": ["a.io/theirs"], "ownerReferences": owners});
    let (mut scene, parent) = (Scene::new(), reference("Parent/p"));
    scene.edit(&parent, &json!({"metadata": held, "spec": {"extra": {"finalizers": ["a.io/asked"]}}}));
    scene.edit(&reference("Source/p"), &json!({"metadata": held}));
    json_patch::merge(&mut object, &json!({"apiVersion": "example.com/v1", "kind": "Part"}));
    // The far child gives the parent the engine's finalizer.
    let children = json!([{"id": "copy", "object": object}, {"id": "far", "object": "Other/far", "namespace": "far"}]);
    let inputs = json!([{"id": "source", "kind": "Source", "name": "p"}]);
    let program = program(expand(json!({"inputs": inputs, "vars": vars, "children": children})));
    let (plan, _) = scene.converge(&program, &parent, &mut Recall::default());
    assert!(plan.is_ready(), "{plan:?}");
    let child = scene.server.object(&reference("Part/p")).unwrap();
    assert_eq!(child.label("team"), Some("a"));
    let owners = child.owners().iter().map(|owner| owner["name"].as_str().unwrap().to_owned());
    (child.finalizers().map(str::to_owned).collect(), owners.collect())
}

#[test]
fn copied_metadata_brings_only_the_finalizers_and_owners_that_are_written_out() {
    let ours = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "ours", "uid": "ours"}]);
    let merged = |mut more: Value| {
        more["$merge"] = "parent.metadata".into();
        json!({"metadata": more})
    };
    let written =
        |finalizers: Value| json!({"metadata": {"name": "p", "labels": {"team": "a"}, "finalizers": finalizers}});
    let cases: [(Value, &[&str], &[&str]); _] = [
        (merged(json!({})), &[], &["p"]),
        (json!({"metadata": {"$merge": "inputs.source.metadata"}}), &[], &["p"]),
        (json!({"$merge": "inputs.source", "metadata": {"name": "p"}}), &[], &["p"]),
        (merged(json!({"$if": "false", "$then": {"finalizers": ["a.io/ours"]}})), &[], &["p"]),
        (merged(json!({"$if": "true", "$then": {"finalizers": ["a.io/ours"]}})), &["a.io/ours"], &["p"]),
        (merged(json!({"finalizers": ["a.io/ours"]})), &["a.io/ours"], &["p"]),
        (merged(json!({"ownerReferences": ours})), &[], &["ours", "p"]),
        (
            json!({"metadata": {"$merge": "parent.spec.extra", "name": "p", "labels": {"team": "a"}}}),
            &["a.io/asked"],
            &["p"],
        ),
        (written("${{ parent.metadata.finalizers }}".into()), &["a.io/theirs"], &["p"]),
        (written(json!([names::ONCE_FINALIZER])), &[], &["p"]),
    ];
    for (object, finalizers, owners) in cases {
        let found = ties_of(object.clone(), json!({}));
        assert!(found.0 == finalizers && found.1 == owners, "{object}: {found:?}");
    }
    let vars = json!({"common": {"$merge": "parent.metadata", "finalizers": ["a.io/ours"]}});
    let found = ties_of(json!({"metadata": {"$merge": "vars.common"}}), vars);
    assert!(found.0 == ["a.io/ours"] && found.1 == ["p"], "{found:?}");
}

#[test]
fn the_child_of_an_earlier_parent_is_no_sign_that_this_one_orphans_its_own() {
    let children =
        json!([{"id": "near", "object": "Part/near"}, {"id": "far", "object": "Other/far", "namespace": "far"}]);
    let (program, parent, far) =
        (program(expand(json!({"children": children}))), reference("Parent/p"), reference("Other/far/far"));
    let (mut scene, deleted) = (Scene::new(), json!({"metadata": {"deletionTimestamp": "2030-01-02T00:00:00Z"}}));
    for _ in ["first", "second"] {
        scene.edit(&parent, &json!({"spec": {}}));
        scene.converge(&program, &parent, &mut Recall::default());
        assert!(scene.server.object(&far).is_some());
        scene.edit(&parent, &deleted);
        scene.converge(&program, &parent, &mut Recall::default());
        assert_eq!((scene.server.object(&parent), scene.server.object(&far)), (None, None));
    }
}
