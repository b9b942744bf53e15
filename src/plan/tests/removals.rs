//! Seeded properties of removals, over generated definitions and worlds.

use std::{collections::BTreeSet, sync::Arc};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{
    fixtures::{REASONS, expand, name_of},
    scene::{Scene, program, reference},
};
use crate::{
    model::{Cause, Detail, Failure, FieldError, Flaw, ObjectRef},
    plan::{Action, Recall},
    program::Program,
};

const SEEDS: u64 = 200;

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

/// The names overlap on purpose, so that objects move between entries and meet inputs and strangers.
fn entry(random: &mut Rng, id: &str, earlier: &[String]) -> Value {
    let other = earlier.last().map_or("parent.spec".to_owned(), |id| format!("children.{id}"));
    let conditions = [
        "parent.spec.flag",
        "inputs.one.spec.flag",
        "inputs.one.spec.flag | default(false)",
        "inputs.many | length > 1",
        &format!("{other} is defined"),
    ];
    let lists =
        ["parent.spec.names", "inputs.one.spec.names | default([])", "inputs.many | map(attribute='metadata.name')"];
    let (kind, ownership) =
        (pick(random, &["Part", "Other"]), pick(random, &["Full", "Full", "Full", "CreateOnly", "Once", "Patch"]));
    let for_each = random.bool().then(|| pick(random, &lists));
    let name = match for_each {
        Some(_) => pick(random, &["${{ item }}", "${{ item }}-${{ parent.spec.name }}"]),
        None => pick(random, &[id, "${{ parent.spec.name }}", "${{ inputs.one.spec.name }}"]),
    };
    let mut entry = json!({"id": id});
    let keys = json!({
        "object": format!("{kind}/{name}"),
        "namespace": (random.u8(..4) == 0 && ownership != "Patch").then_some("far"),
        "spec": {"fixed": pick(random, &["1", "${{ parent.spec.name }}", "${{ inputs.one.spec.name }}"])},
        "ownership": ownership,
        "forEach": for_each,
        "when": random.bool().then(|| pick(random, &conditions)),
        "deleteWhen": (random.u8(..4) == 0).then(|| pick(random, &conditions)),
        "dependsOn": earlier.last().filter(|_| random.u8(..3) == 0).map(|id| [id]),
        "adopt": ownership != "Patch" && random.bool(),
        "onDelete": pick(random, &["Delete", "Delete", "Delete", "Orphan"]),
        "onImmutable": (ownership == "Full" && random.bool()).then_some("Recreate"),
    });
    json_patch::merge(&mut entry, &keys);
    entry
}

fn definition(random: &mut Rng, children: &[Value]) -> Option<Arc<Program>> {
    let inputs = json!([
        {"id": "one", "kind": "Source", "name": "one"},
        {"id": "many", "kind": "Source", "selector": {"matchLabels": {"listed": "yes"}}},
        {"id": "part", "kind": "Part", "name": "${{ parent.spec.input }}"},
    ]);
    let hooks = Vec::from_iter(
        (random.u8(..4) == 0).then(|| json!({"id": "hook", "when": "inputs.one.spec.flag", "object": "Other/hook"})),
    );
    let mut parent =
        json!({"deleteWhen": (random.u8(..8) == 0).then_some("inputs.one.spec.name == 'c' and parent.spec.flag")});
    if hooks.is_empty() && random.u8(..4) == 0 {
        json_patch::merge(&mut parent, &json!({"when": "parent.spec.name != 'b'", "onUnselect": "Delete"}));
    }
    let spec = json!({"parent": parent, "inputs": inputs, "children": children, "beforeDelete": hooks, "status": {}});
    // Two entries may plainly name one object, which is a mistake in the definition.
    let objects: BTreeSet<_> = children.iter().map(|child| child["object"].to_string()).collect();
    (objects.len() == children.len()).then(|| program(expand(spec)))
}

type Edits = Vec<(ObjectRef, Value)>;

/// The parent's spec and its inputs, with the parent first.
fn edits(random: &mut Rng) -> Edits {
    let mut spec = || {
        let names: Vec<_> = ["a", "b", "c"].into_iter().filter(|_| random.bool()).collect();
        json!({"spec": {"flag": random.bool(), "name": pick(random, &["a", "b", "c"]), "names": names, "input": pick(random, &["a", "z", "z"])}})
    };
    let mut edits = vec![(reference("Parent/p"), spec()), (reference("Source/one"), spec())];
    edits[1].1 = if random.u8(..6) == 0 { Value::Null } else { edits[1].1.take() };
    for name in ["Source/a", "Source/b", "Source/c"] {
        edits.push((
            reference(name),
            if random.bool() { json!({"metadata": {"labels": {"listed": "yes"}}}) } else { Value::Null },
        ));
    }
    edits
}

/// A world that has converged once, a revision that may differ from the one it did so under, and the next edits.
fn generate(seed: u64) -> Option<(Scene, Arc<Program>, Edits)> {
    let (mut random, mut scene) = (Rng::with_seed(seed), Scene::new());
    let ids: Vec<_> = (0..random.usize(1..5)).map(|index| format!("c{index}")).collect();
    let mut children: Vec<_> = (0..ids.len()).map(|index| entry(&mut random, &ids[index], &ids[..index])).collect();
    let mut options = random.fork();
    let first = definition(&mut options.clone(), &children)?;
    for stranger in ["Part/a", "Other/a", "Other/b"].into_iter().filter(|_| random.bool()) {
        scene.edit(&reference(stranger), &json!({"spec": {"fixed": "theirs"}}));
    }
    edits(&mut random).iter().for_each(|(object, patch)| scene.edit(object, patch));
    scene.converge(&first, &reference("Parent/p"), &mut Recall::default());
    scene.server.object(&reference("Parent/p"))?;
    scene.former_kinds = first.owned_kinds().into_iter().cloned().collect();

    let last = ids.len() - 1;
    match random.u8(..4) {
        0 => drop(children.pop()),
        1 => {
            let id = pick(&mut random, &[ids[last].as_str(), "renamed"]);
            children[last] = entry(&mut random, id, &ids[..last]);
        }
        _ => {}
    }
    let mut next = edits(&mut random);
    if random.u8(..5) == 0 && scene.server.object(&next[0].0)?.finalizers().next().is_some() {
        next[0].1["metadata"] = json!({"deletionTimestamp": "2030-01-02T00:00:00Z"});
    }
    let fixed = Detail::Fields(vec![FieldError { keys: vec!["spec".into(), "fixed".into()], flaw: Flaw::Immutable }]);
    for object in
        scene.server.references().into_iter().filter(|one| one.kind.kind == "Part" && one.name.starts_with('c'))
    {
        let failure = Failure { detail: fixed.clone(), ..Failure::new(Cause::Immutable, "immutable") };
        scene.refusals.insert((object, "update".into()), failure);
    }
    Some((scene, definition(&mut options, &children)?, next))
}

/// The objects that existed beforehand and lost something.
fn removed(scene: &Scene, program: &Program) -> (BTreeSet<ObjectRef>, Vec<Action>, Scene) {
    let mut after = scene.clone();
    let (_, sent) = after.converge(program, &reference("Parent/p"), &mut Recall::default());
    let removals = sent.iter().filter(|action| action.removal().is_some()).map(|action| action.target().object.clone());
    (removals.filter(|object| scene.server.object(object).is_some()).collect(), sent, after)
}

#[test]
fn making_any_observation_unknown_never_adds_a_removal() {
    let (mut reasons, mut comparisons) = (BTreeSet::new(), 0);
    for (seed, (mut scene, program, edits)) in (0..SEEDS).filter_map(|seed| Some((seed, generate(seed)?))) {
        edits.iter().for_each(|(object, patch)| scene.edit(object, patch));
        scene.looked_at.take();
        let (allowed, sent, after) = removed(&scene, &program);
        reasons.extend(sent.iter().filter_map(|action| Some(name_of(action.removal()?.reason()))));
        for sight in after.looked_at.take() {
            scene.unknown = [sight.clone()].into();
            let (found, ..) = removed(&scene, &program);
            assert!(
                found.is_subset(&allowed),
                "seed {seed}: without {sight:?}, {found:?} go, and not only {allowed:?}"
            );
            comparisons += 1;
        }
    }
    assert_eq!(reasons, REASONS.into(), "the generator must reach every reason");
    assert!(comparisons > 1000, "{comparisons}");
}

#[test]
fn a_cache_that_lags_never_adds_a_removal() {
    let mut prevented = 0;
    for (seed, (scene, program, edits)) in (0..SEEDS).filter_map(|seed| Some((seed, generate(seed)?))) {
        let with_unseen = |unseen: Option<usize>, is_lost: bool| {
            let mut scene = scene.clone();
            for (index, (object, patch)) in edits.iter().enumerate() {
                match (Some(index) == unseen, is_lost) {
                    (false, _) => scene.edit(object, patch),
                    (true, false) => scene.edit_unseen(object, patch),
                    (true, true) => {}
                }
            }
            removed(&scene, &program).0
        };
        let allowed = with_unseen(None, false);
        for (index, (stale, _)) in edits.iter().enumerate() {
            let found = with_unseen(Some(index), false);
            assert!(
                found.is_subset(&allowed),
                "seed {seed}: with {stale} stale, {found:?} go, and not only {allowed:?}"
            );
            prevented += usize::from(!with_unseen(Some(index), true).is_subset(&allowed));
        }
    }
    assert!(prevented >= 5, "the caches alone would have called for a wrong removal only {prevented} times");
}

#[test]
fn a_second_plan_on_the_result_is_empty() {
    for (seed, (mut scene, program, edits)) in (0..SEEDS).filter_map(|seed| Some((seed, generate(seed)?))) {
        // A write that is refused is tried again, by design.
        scene.refusals.clear();
        edits.iter().for_each(|(object, patch)| scene.edit(object, patch));
        let (.., after) = removed(&scene, &program);
        let (_, again, _) = removed(&after, &program);
        assert!(again.is_empty(), "seed {seed}: {again:#?}");
    }
}
