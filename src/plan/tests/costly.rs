//! What cannot be worked out within the limits changes nothing.

use serde_json::json;

use super::{
    fixtures::expand,
    scene::{Scene, program, reference},
};
use crate::plan::Recall;

#[test]
fn a_child_whose_ignored_fields_cost_too_much_to_find_is_left_alone() {
    let object = json!({"apiVersion": "example.com/v1", "kind": "Part", "metadata": {"name": "p"}, "spec": {"a": "${{ parent.spec.a }}"}});
    let ignore = ["$.spec.list[?count($.spec.list[*]) > 0]"];
    let program = program(expand(json!({"children": [{"id": "part", "object": object, "ignore": ignore}]})));
    let (mut scene, parent, part) = (Scene::new(), reference("Parent/p"), reference("Part/p"));
    scene.edit(&parent, &json!({"spec": {"a": "old"}}));
    assert!(scene.converge(&program, &parent, &mut Recall::default()).0.is_ready());

    scene.edit(&part, &json!({"spec": {"list": vec![0; 5000]}}));
    scene.edit(&parent, &json!({"spec": {"a": "new"}}));
    let (plan, _) = scene.converge(&program, &parent, &mut Recall::default());
    assert!(plan.problems.iter().any(|problem| problem.message.contains("exceeds the limit")), "{:?}", plan.problems);
    assert_eq!(scene.server.object(&part).unwrap()["spec"]["a"], "old");
}
