//! Seeded properties of writes and status.

use serde_json::{Value, json};

use super::scene::{clock, program};
use crate::{
    model::{FieldPath, GroupKind, Object, ObjectRef, names},
    plan::{
        Backoff, Budget, Next, Pass, Recall, Subject,
        offline::{Cluster, Offline, SETUP},
    },
    program::{Catalog, Program},
};

const SEEDS: u64 = 150;

/// How many requests it takes to converge.
fn writes(world: &mut Offline, program: &Program, parent: &ObjectRef, seconds: i64) -> usize {
    let mut count = 0;
    world.converge(program, parent, clock(seconds), |_| count += 1);
    count
}

fn tree(random: &mut fastrand::Rng, depth: usize) -> Value {
    match random.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => random.u8(..3).into(),
        1 => random.bool().into(),
        2 | 3 => ["", "a", "b"][random.usize(..3)].into(),
        4 => (0..random.usize(..3))
            .map(|index| json!({"name": format!("n{index}"), "value": tree(random, depth - 1)}))
            .collect(),
        _ => {
            ["a", "b", "c.d/e"].into_iter().take(random.usize(..4)).map(|key| (key, tree(random, depth - 1))).collect()
        }
    }
}

fn part(name: &str, spec: &str) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Part", "metadata": {"name": name}, "spec": format!("${{{{ {spec} }}}}")})
}

fn reference(kind: &str, name: &str) -> ObjectRef {
    ObjectRef { kind: GroupKind::new("example.com", kind), namespace: Some("n".into()), name: name.into() }
}

fn edit(world: &mut Offline, object: &ObjectRef, change: impl FnOnce(&mut Value)) {
    let blank = json!({"apiVersion": "example.com/v1", "kind": object.kind.kind, "metadata": {"name": object.name, "uid": "u", "generation": 1}});
    let mut value = world.object(object).map_or(blank, Object::to_value);
    change(&mut value);
    world.insert(value, "n", clock(0).now);
}

#[test]
fn planning_again_after_acting_yields_nothing() {
    for seed in 0..SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let children = (0..random.usize(1..5)).map(|index| {
            let ownership = ["Full", "Full", "CreateOnly", "Once"][random.usize(..4)];
            json!({
                "id": format!("c{index}"),
                "forEach": "range(parent.spec.count)",
                "when": format!("parent.spec.wanted[{index}]"),
                "ownership": ownership,
                "dependsOn": Vec::from_iter((0..index).filter(|_| random.bool()).map(|earlier| format!("c{earlier}"))),
                "object": part(&format!("c{index}-${{{{ item }}}}"), "{'tree': parent.spec.tree}"),
            })
        });
        let program = program(
            json!({"children": children.collect::<Vec<_>>(), "status": {"fields": {"parts": "${{ children.c0 | length }}"}}}),
        );
        let (mut world, parent) = (Offline::new(Catalog::default()), reference("Parent", "p"));
        for _ in 0..3 {
            let spec = json!({"count": random.u8(..3), "wanted": Vec::from_iter((0..4).map(|_| random.bool())), "tree": tree(&mut random, 3)});
            edit(&mut world, &parent, |object| object["spec"] = spec);
            assert!(world.converge(&program, &parent, clock(0), |_| {}).is_ready(), "seed {seed}");
            assert_eq!(writes(&mut world, &program, &parent, 3600), 0, "seed {seed}");
        }
    }
}

#[test]
fn ignored_paths_never_differ_and_all_others_do() {
    let ignore = ["$.spec.ignored", "$.spec.items[*].value"];
    let program = program(json!({"children": [{"id": "c", "ignore": ignore, "object": part("c", "parent.spec")}]}));
    for seed in 0..SEEDS {
        let (mut random, mut world) = (fastrand::Rng::with_seed(seed), Offline::new(Catalog::default()));
        let (parent, child) = (reference("Parent", "p"), reference("Part", "c"));
        let mut scramble = |object: &mut Value| {
            object["spec"]["ignored"] = tree(&mut random, 2);
            object["spec"]["items"] =
                ["x", "y"].map(|name| json!({"name": name, "value": tree(&mut random, 2)})).into();
        };
        edit(&mut world, &parent, &mut scramble);
        world.converge(&program, &parent, clock(0), |_| {});
        edit(&mut world, &parent, &mut scramble);
        // Someone else's edit also takes the fields.
        edit(&mut world, &child, |object| {
            scramble(object);
            let taken = object["metadata"]["managedFields"][0]["fieldsV1"]["f:spec"].take();
            FieldPath::keys(&["metadata", "managedFields"]).join(0).join("fieldsV1").join("f:spec").remove(object);
            let fields = json!({"f:spec": {"f:items": taken["f:items"], "f:ignored": {}}});
            FieldPath::keys(&["metadata", "managedFields"])
                .join(1)
                .set(object, json!({"manager": "rival", "fieldsV1": fields}));
        });
        assert_eq!(writes(&mut world, &program, &parent, 0), 0, "seed {seed}");

        let theirs = world.object(&child).unwrap()["spec"].clone();
        edit(&mut world, &parent, |object| {
            object["spec"]["owned"] = json!("new");
            object["spec"]["items"].as_array_mut().unwrap().reverse();
        });
        world.converge(&program, &parent, clock(0), |_| {});
        let expected =
            json!({"owned": "new", "ignored": theirs["ignored"], "items": [theirs["items"][1], theirs["items"][0]]});
        assert_eq!(world.object(&child).unwrap()["spec"], expected, "seed {seed}");
    }
}

#[test]
fn status_equality_ignores_only_the_timestamp() {
    let program = program(json!({"status": {"fields": {"echo": "${{ [parent.spec] }}"}}}));
    for seed in 0..SEEDS {
        let (mut random, mut world) = (fastrand::Rng::with_seed(seed), Offline::new(Catalog::default()));
        let parent = reference("Parent", "p");
        edit(&mut world, &parent, |object| object["spec"] = tree(&mut random, 3));
        world.converge(&program, &parent, clock(0), |_| {});
        let condition = FieldPath::keys(&["status", "conditions"]).join(random.usize(..2));
        let paths = ["status", "reason", "message", "observedGeneration"].map(|key| condition.join(key)).into_iter();
        let paths = paths.chain(["echo", "observedGeneration"].map(|key| FieldPath::keys(&["status", key])));
        for (path, expected) in
            [(condition.join("lastTransitionTime"), 0)].into_iter().chain(paths.map(|path| (path, 1)))
        {
            edit(&mut world, &parent, |object| path.set(object, json!("2001-01-01T00:00:00Z")));
            assert_eq!(
                writes(&mut world, &program, &parent, random.i64(..1000).max(1)),
                expected,
                "seed {seed}: {path}"
            );
        }
    }
}

/// An upgrade must rewrite no child, so these values may never change. A new method needs a new version prefix.
#[test]
fn what_is_stored_on_children_and_parents_never_changes() {
    let children = json!([
        {"id": "c", "ignore": [{"path": "spec.z", "when": false}], "object": part("c", "{'z': 1, 'a': [true]}")},
        {"id": "once", "ownership": "Once", "onDelete": "Orphan", "object": part("once", "{}")},
    ]);
    let (program, mut world, parent) =
        (program(json!({"children": children})), Offline::new(Catalog::default()), reference("Parent", "p"));
    edit(&mut world, &parent, |_| {});
    world.converge(&program, &parent, clock(0), |_| {});
    let annotation = |kind: &str, name: &str, key: &str| {
        world.object(&reference(kind, name)).unwrap().annotation(key).unwrap().to_owned()
    };
    assert_eq!(annotation("Part", "c", names::HASH), "1.9609b2b48e2b76855b23ecf00d7b6a0e.080a9ed4");
    assert_eq!(
        annotation("Part", "once", names::OWNER),
        r#"{"definition":"d","parent":{"group":"example.com","kind":"Parent","namespace":"n","name":"p"},"child":"once","object":"n/once","orphan":true}"#
    );
    assert_eq!(
        annotation("Parent", "p", "evenkeel.dev/memory.d"),
        r#"{"once":[{"group":"example.com","kind":"Part","namespace":"n","name":"once","ready":true}]}"#
    );
}

#[test]
fn a_plan_that_is_not_short_is_given_up_whole() {
    let children =
        json!([{"id": "c", "forEach": "range(parent.spec.count)", "object": part("c${{ item }}", "{'a': 1}")}]);
    let (program, parent) = (program(json!({"children": children})), reference("Parent", "p"));
    let (mut world, kind) = (Offline::new(Catalog::default()), Catalog::default().find_or_guess(&program.parent.kind));
    for (count, writes) in [(20, Some(20)), (500, None)] {
        edit(&mut world, &parent, |object| object["spec"] = json!({"count": count}));
        let (id, mut recall) = (program.slug.parent_id(&parent).to_string(), Recall::default());
        let mut pass = Pass::new(Subject::new(&program, &kind, &parent, SETUP), &mut recall, Backoff::None);
        let mut next = |budget| match pass.next(&world.world(&id), clock(0), budget) {
            Next::Send(actions) => Some(actions.len()),
            _ => None,
        };
        assert_eq!([next(Budget::Short), next(Budget::Full)], [writes, Some(count)]);
    }
}

/// A random string shows whether an entry was rendered again.
#[test]
fn an_entry_is_rendered_again_in_a_pass_only_if_what_it_read_has_changed() {
    let entry = |id: &str, read: &str| {
        let data = json!({"random": "${{ random_string(20) }}", "read": format!("${{{{ {read} }}}}")});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": id}, "data": data});
        json!({"id": id, "ownership": "CreateOnly", "object": object})
    };
    let children = [entry("first", "1"), entry("reader", "children.first is defined"), entry("bystander", "1")];
    let (program, parent) = (program(json!({"children": children})), reference("Parent", "p"));
    let (mut world, kind) = (Offline::new(Catalog::default()), Catalog::default().find_or_guess(&program.parent.kind));
    edit(&mut world, &parent, |_| {});
    let (id, mut recall) = (program.slug.parent_id(&parent).to_string(), Recall::default());
    let mut pass = Pass::new(Subject::new(&program, &kind, &parent, SETUP), &mut recall, Backoff::None);
    let rendered = [(); 2].map(|()| {
        let Next::Send(actions) = pass.next(&world.world(&id), clock(0), Budget::Full) else {
            panic!("nothing is sent")
        };
        let strings: Vec<_> = pass
            .plan()
            .unwrap()
            .children
            .iter()
            .map(|child| child.desired.as_ref().unwrap()["data"]["random"].clone())
            .collect();
        pass.sent(&actions[0], world.perform(&actions[0]).as_ref().cloned(), Default::default());
        strings
    });
    assert_eq!([1, 2].map(|index| rendered[0][index] == rendered[1][index]), [false, true]);
}
