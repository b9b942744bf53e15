//! Parents with more `Once` children or patches than an annotation can name, and with large children.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::{
    fixtures::expand,
    scene::{Scene, Sight, clock, program, reference},
};
use crate::{
    model::{Cause, Digest, Failure, Object, ObjectRef},
    plan::{Action, Op, Reason, Recall, Request, offline::Offline},
    program::{Catalog, Program},
    template::MAX_OBJECTS,
};

const MEMORY: &str = "evenkeel.dev/memory.d";
const DELETED: &str = "2030-01-02T00:00:00Z";

/// A `Part` for each of the parent's `names`.
fn parts(ownership: &str) -> Arc<Program> {
    let child = json!({"id": "parts", "forEach": "parent.spec.names", "object": "Part/${{ item }}", "ownership": ownership, "spec": {"a": "ours"}});
    program(expand(json!({"children": [child]})))
}

/// They have nothing in common that would compress.
fn names(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("{}{}", Digest::of(&index), Digest::of(&!index))).collect()
}

fn part(name: &str) -> ObjectRef {
    reference(&format!("Part/{name}"))
}

fn annotation_bytes(object: &Object) -> usize {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.map(|(key, text)| key.len() + text.as_str().unwrap().len()).sum()
}

/// Its own annotation leaves so many bytes for the memory.
fn crowded_parent(names: &[String], room: usize) -> Value {
    let filler = "x".repeat((256 << 10) - "filler".len() - MEMORY.len() - room);
    json!({"metadata": {"annotations": {"filler": filler}}, "spec": {"names": names}})
}

fn is_create(action: &Action) -> bool {
    matches!(action.request(), Request::Write(Op::Create(_)))
}

fn offline_with_parent(names: &[String]) -> (Offline, ObjectRef) {
    let mut cluster = Offline::new(Catalog::default());
    let parent =
        json!({"apiVersion": "example.com/v1", "kind": "Parent", "metadata": {"name": "p"}, "spec": {"names": names}});
    let parent = cluster.insert(parent, "n", clock(0).now);
    (cluster, parent)
}

#[test]
fn three_thousand_once_children_are_each_made_once() {
    make_once(3000);
}

#[test]
fn three_thousand_patches_are_all_withdrawn() {
    patch_and_withdraw(3000);
}

#[test]
#[ignore = "takes over a minute in a debug build, so only .ci/run runs it"]
fn once_and_patch_work_with_as_many_children_as_a_parent_may_have() {
    make_once(MAX_OBJECTS);
    patch_and_withdraw(MAX_OBJECTS);
}

fn make_once(count: usize) {
    let (program, names, mut made) = (parts("Once"), names(count), 0);
    let (mut cluster, parent) = offline_with_parent(&names);
    assert!(cluster.converge(&program, &parent, clock(0), |action| made += usize::from(is_create(action))).is_ready());
    assert_eq!(made, count);
    assert!(annotation_bytes(cluster.object(&parent).unwrap()) < 128 << 10);
    names.iter().for_each(|name| cluster.put(&part(name), None));
    assert!(cluster.converge(&program, &parent, clock(0), |action| panic!("{action:?}")).is_ready());
}

fn patch_and_withdraw(count: usize) {
    let (program, names) = (parts("Patch"), names(count));
    let (mut cluster, parent) = offline_with_parent(&names);
    for name in &names {
        cluster.insert(
            json!({"apiVersion": "example.com/v1", "kind": "Part", "metadata": {"name": name}}),
            "n",
            clock(0).now,
        );
    }
    let patched = |cluster: &Offline| {
        names.iter().filter(|name| cluster.object(&part(name)).unwrap()["spec"]["a"] == "ours").count()
    };
    assert!(cluster.converge(&program, &parent, clock(0), |_| {}).is_ready());
    assert_eq!(patched(&cluster), count);
    assert!(annotation_bytes(cluster.object(&parent).unwrap()) < 200);
    let mut deleted = cluster.object(&parent).unwrap().to_value();
    deleted["metadata"]["deletionTimestamp"] = DELETED.into();
    cluster.put(&parent, Some(deleted.into()));
    cluster.converge(&program, &parent, clock(0), |_| {});
    assert_eq!((cluster.object(&parent), patched(&cluster)), (None, 0));
}

#[test]
fn a_plan_for_large_children_holds_the_trees_of_only_a_few() {
    const FEW: usize = 10;
    let names = names(3 * FEW);
    let (mut cluster, parent) = offline_with_parent(&names);
    for letter in ["a", "b"] {
        let spec = json!({"bulk": format!("${{{{ '{letter}' * 100000 }}}}")});
        let child = json!({"id": "parts", "forEach": "parent.spec.names", "object": "Part/${{ item }}", "spec": spec});
        let (mut writes, mut trees) = (0, 0);
        let plan = cluster.converge(&program(expand(json!({"children": [child]}))), &parent, clock(0), |action| {
            let Request::Write(Op::Create(body) | Op::Apply(body)) = action.request() else { panic!("{action:?}") };
            writes += 1;
            trees += usize::from(body.has_tree() || action.target().live.as_ref().is_some_and(Object::has_tree));
        });
        assert!(plan.is_ready() && writes == names.len() && trees <= FEW, "{trees} of {writes}");
        assert!(plan.children.iter().filter(|child| child.desired.as_ref().unwrap().has_tree()).count() <= FEW);
        for object in names.iter().map(|name| part(name)) {
            let mut stored = cluster.object(&object).unwrap().clone();
            assert_eq!(stored["spec"]["bulk"], letter.repeat(100_000));
            // As a cache hands them out.
            stored.fold();
            cluster.put(&object, Some(stored));
        }
    }
}

/// The scene as it is after each number of the writes that the next convergence sends, as if the engine died there.
fn after_each_crash(scene: &Scene, program: &Program) -> Vec<Scene> {
    use crate::plan::offline::Cluster;
    let (_, sent) = scene.clone().converge(program, &reference("Parent/p"), &mut Recall::default());
    let mut states = vec![scene.clone()];
    for action in sent {
        let mut next = states.last().unwrap().clone();
        next.perform(&action).unwrap();
        assert!(next.server.object(&reference("Parent/p")).is_none_or(|parent| annotation_bytes(parent) <= 256 << 10));
        states.push(next);
    }
    states
}

fn memory(scene: &Scene) -> &str {
    scene.server.object(&reference("Parent/p")).unwrap().annotation(MEMORY).unwrap_or_default()
}

#[test]
fn no_crash_lets_a_fingerprinted_once_child_run_twice() {
    let (program, parent, names, mut scene) = (parts("Once"), reference("Parent/p"), names(5), Scene::new());
    scene.edit(&parent, &crowded_parent(&names, 100));
    for mut scene in after_each_crash(&scene, &program) {
        let (made, unmade): (Vec<_>, Vec<_>) =
            names.iter().map(|name| part(name)).partition(|one| scene.server.object(one).is_some());
        for one in made {
            let is_held = scene.server.object(&one).unwrap().finalizers().next().is_some();
            scene.edit(&one, &if is_held { json!({"metadata": {"deletionTimestamp": DELETED}}) } else { Value::Null });
        }
        let (plan, sent) = scene.converge(&program, &parent, &mut Recall::default());
        assert_eq!(
            Vec::from_iter(sent.iter().filter(|one| is_create(one)).map(|one| one.target().object.clone())),
            unmade
        );
        assert!(plan.is_ready() && memory(&scene).starts_with(r#"{"earlierOnce":"#), "{plan:?}");
    }
}

#[test]
fn no_once_child_is_made_unless_all_can_be_remembered() {
    let (program, parent, mut scene) = (parts("Once"), reference("Parent/p"), Scene::new());
    scene.edit(&parent, &crowded_parent(&names(20), 100));
    let (plan, sent) = scene.converge(&program, &parent, &mut Recall::default());
    let problem = plan.worst().unwrap();
    assert!(sent.is_empty() && problem.reason == Reason::Invalid && problem.message.contains("256 KiB"), "{problem:?}");
}

/// With the first four of six patched.
fn patched_scene(names: &[String]) -> Scene {
    let mut scene = Scene::new();
    names.iter().for_each(|name| scene.edit(&part(name), &json!({"spec": {"a": "theirs"}})));
    scene.edit(&reference("Parent/p"), &crowded_parent(&names[..4], 400));
    scene.converge(&parts("Patch"), &reference("Parent/p"), &mut Recall::default());
    assert!(memory(&scene).starts_with(r#"{"patchedIn":"#));
    scene
}

fn patched(scene: &Scene, names: &[String]) -> Vec<usize> {
    (0..names.len())
        .filter(|index| scene.server.object(&part(&names[*index])).unwrap()["spec"]["a"] == "ours")
        .collect()
}

#[test]
fn no_crash_loses_a_patch_that_the_parent_does_not_name() {
    let (program, parent, names) = (parts("Patch"), reference("Parent/p"), names(6));
    let mut scene = patched_scene(&names);
    scene.edit(&parent, &json!({"spec": {"names": names[2..]}}));
    let undone = (json!({"spec": {"names": names[..4]}}), vec![0, 1, 2, 3]);
    let sequels =
        [(json!({}), vec![2, 3, 4, 5]), undone, (json!({"metadata": {"deletionTimestamp": DELETED}}), vec![])];
    for crashed in after_each_crash(&scene, &program) {
        for (edit, expected) in &sequels {
            let mut scene = crashed.clone();
            scene.edit(&parent, edit);
            scene.converge(&program, &parent, &mut Recall::default());
            assert_eq!(patched(&scene, &names), *expected);
            assert_eq!(scene.server.object(&parent).is_none(), expected.is_empty());
        }
    }
}

#[test]
fn patches_are_searched_for_only_after_a_change_and_are_unknown_until_that_succeeds() {
    let (program, parent, names) = (parts("Patch"), reference("Parent/p"), names(6));
    let mut scene = patched_scene(&names);
    scene.unknown = BTreeSet::from([Sight::List(part("any").kind)]);
    let (plan, sent) = scene.converge(&program, &parent, &mut Recall::default());
    assert!(plan.is_ready() && sent.is_empty());
    for (wanted, expected) in [(2..6, 0..6), (0..4, 0..6)] {
        scene.edit(&parent, &json!({"spec": {"names": names[wanted]}}));
        let (plan, _) = scene.converge(&program, &parent, &mut Recall::default());
        assert_eq!((plan.worst().unwrap().reason, patched(&scene, &names)), (Reason::ReadFailed, expected.collect()));
    }
    scene.unknown.clear();
    // A withdrawal that is refused leaves its target among those to look for.
    scene.refusals.insert((part(&names[5]), "update".into()), Failure::new(Cause::Forbidden, "no"));
    scene.converge(&program, &parent, &mut Recall::default());
    assert_eq!(patched(&scene, &names), [0, 1, 2, 3, 5]);
    scene.refusals.clear();
    assert!(scene.converge(&program, &parent, &mut Recall::default()).0.is_ready());
    assert_eq!(patched(&scene, &names), [0, 1, 2, 3]);
}

#[test]
fn a_long_list_of_names_is_read_and_left_as_it_is_until_it_changes() {
    let (parent, names) = (reference("Parent/p"), names(400));
    let (first, objects) = (&names[..399], names[..399].iter().map(|name| json!(part(name))));
    let outcome = |mut object: Value| {
        object["ready"] = true.into();
        object
    };
    let lists = [
        ("Once", json!({"once": Vec::from_iter(objects.clone().map(outcome))})),
        ("Patch", json!({"patched": Vec::from_iter(objects)})),
    ];
    for (ownership, list) in lists {
        let (program, mut scene) = (parts(ownership), Scene::new());
        names.iter().filter(|_| ownership == "Patch").for_each(|name| scene.edit(&part(name), &json!({"spec": {}})));
        scene.edit(&parent, &json!({"spec": {"names": first}}));
        scene.converge(&program, &parent, &mut Recall::default());
        scene.edit(&parent, &json!({"metadata": {"annotations": {MEMORY: list.to_string()}}}));
        let (plan, sent) = scene.converge(&program, &parent, &mut Recall::default());
        assert!(plan.is_ready() && sent.is_empty(), "{ownership}");
        scene.edit(&parent, &json!({"spec": {"names": names}}));
        let (plan, sent) = scene.converge(&program, &parent, &mut Recall::default());
        let written = BTreeSet::from_iter(sent.iter().map(|action| action.target().object.clone()));
        assert_eq!(written, [parent.clone(), part(&names[399])].into(), "{ownership}");
        assert!(plan.is_ready() && memory(&scene).len() < 8 << 10, "{ownership}");
    }
}
