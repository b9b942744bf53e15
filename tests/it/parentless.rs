//! Definitions that run once for the cluster.

use crate::{
    commands::Folder,
    support::{fleet::*, *},
};

const ANCHOR: &str = "ConfigMap/evenkeel-anchor.$ID";

/// A Secret for each labelled ConfigMap, and a count of them.
const COPIES: &str = "
  allowNamespaces: [$ID]
  inputs: [{id: sources, apiVersion: v1, kind: ConfigMap, namespace: '*', selector: {matchLabels: {for: $ID}}}]
  status: {fields: {count: '${{ inputs.sources | length }}'}}
  children:
    - id: copies
      forEach: inputs.sources
      object: {apiVersion: v1, kind: Secret, metadata: {name: '${{ item.metadata.name }}', namespace: $ID}}
";

const SEED_AND_MARK: &str = "
    - {id: seed, ownership: Once, object: {apiVersion: v1, kind: Secret, metadata: {name: seed, namespace: $ID}}}
    - id: mark
      ownership: Patch
      dependsOn: [seed]
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: $ID}, data: {mark: ours}}
";

fn definition(name: &str, spec: &str) -> String {
    format!("apiVersion: evenkeel.dev/v1alpha1\nkind: Reconciler\nmetadata: {{name: {name}}}\nspec:{spec}")
}

async fn add_source(world: &World, name: &str) {
    world
        .apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{for: $ID}}}}}}"))
        .await;
}

#[tokio::test]
async fn a_definition_that_has_lost_its_parent_does_not_pass_for_one_without() {
    let child = |metadata: &str| {
        format!("\n  children: [{{id: a, object: {{apiVersion: v1, kind: Secret, metadata: {{{metadata}}}}}}}]")
    };
    let fixed = child("name: a, namespace: a");
    for (spec, says) in [
        (child("name: '${{ parent.metadata.name }}', namespace: a"), "has no `parent` to read"),
        (format!("{fixed}\n  vars: {{a: '${{{{ parent }}}}'}}"), "has no `parent` to read"),
        (child("name: a"), "has no `parent`, so this needs a `namespace`"),
        (format!("{fixed}\n  inputs: [{{id: b, apiVersion: v1, kind: Pod, selector: {{}}}}]"), "needs a `namespace`"),
        (format!("{fixed}\n  parent:"), "`parent` is empty"),
        (format!("{fixed}\n  parnet: {{apiVersion: v1, kind: Pod}}"), "did you mean `parent`"),
        (format!("{fixed}\nparent: {{apiVersion: v1, kind: Pod}}"), "unknown key `parent`"),
        (format!("{fixed}\n  parent: {{apiVersion: evenkeel.dev/v1alpha1, kind: WholeCluster}}"), "leave `parent` out"),
        (fixed.replace("children", "beforeDelete") + "\n  status: {fields: {a: 1}}", "this definition has none"),
        ("\n  suspend: true".to_owned(), "the key `parent` is missing"),
        ("\n  status: {}\n  children: []".to_owned(), "the key `parent` is missing"),
    ] {
        let folder = Folder::new().with("rules.yaml", definition("a", &spec));
        let report = folder.run("check .").await.exits(1).stdout;
        assert!(report.contains(says), "{spec}\n{report}");
        folder.run("rbac .").await.exits(1);
    }
}

#[tokio::test]
async fn render_and_test_need_no_parent_and_the_printed_role_is_enough() {
    let source = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {for: default}}}";
    let test = format!(
        "apiVersion: evenkeel.dev/v1alpha1\nkind: Test\nmetadata: {{name: counts}}\nspec:
  steps:
    - apply: [{source}]
      expect: [{{apiVersion: v1, kind: Secret, metadata: {{name: a}}}}]
      expectDefinition: [{{ready: true, result: {{count: 1, conditions: [{{type: Ready, status: 'True'}}]}}}}]
    - edit: [{{patch: {{status: null, preconditions: [{{require: 'false', reason: Frozen}}]}}}}]
      expectDefinition: [{{ready: false, reason: Frozen, result: {{count: null}}}}]"
    );
    let rules = definition("copies", &COPIES.replace("$ID", "default"));
    let folder = Folder::new().with("rules.yaml", rules).with("source.yaml", source).with("test.yaml", test);
    let rendered = folder.run("render . -o json").await.exits(0);
    let objects = parse(&rendered.stdout)["items"].clone();
    assert_eq!([&objects[0]["kind"], &objects[1]], [&json!("Secret"), &Value::Null]);
    assert!(rendered.stderr.contains("count: 1"), "{rendered:?}");
    folder.run("test . --rbac").await.exits(0);
}

#[tokio::test]
async fn nothing_is_lost_with_the_anchor_a_rename_or_a_change_of_parent() {
    let (world, whole) = (World::new().await, format!("{COPIES}{SEED_AND_MARK}"));
    world.write("rules.yaml", &definition("$ID", &whole));
    add_source(&world, "a").await;
    world.config_map("theirs", "{mark: theirs}").await;
    let engine = world.start().await;
    world.standing(|status| status["ready"] == true && status["result"]["count"] == 1).await;
    assert_eq!(world.get("Secret/a").await["metadata"]["ownerReferences"], Value::Null);
    let uids = world.uids(&["Secret/a"]).await;
    world.delete("Secret/seed").await;
    world.gone("Secret/seed").await;

    // The anchor comes back with its memory, so the seed does not.
    let first = world.get(ANCHOR).await["metadata"].clone();
    world.delete(ANCHOR).await;
    let again = world.wait(ANCHOR, |anchor| anchor["metadata"]["uid"].as_str().is_some_and(|uid| first["uid"] != uid));
    assert_eq!(again.await["metadata"]["annotations"], first["annotations"]);
    assert_eq!(first["finalizers"], Value::Null);
    let engine = world.restart_quietly(engine, 1).await;

    assert!(world.command(&["status", &world.id]).await.exits(0).stdout.contains("count: 1"));
    let explained = world.command(&["explain", &world.id, world.rules()]).await.exits(0).stdout;
    assert!(explained.contains("is Ready") && explained.contains("it ran once"), "{explained}");
    world.command(&["diff", world.rules()]).await.exits(0);
    // From another namespace the memory is unknown, but the children are not.
    let kubeconfig = world.proxy.kubeconfig.to_str().unwrap();
    let afar = run(&["diff", world.rules(), "--kubeconfig", kubeconfig, "-n", "default", "-o", "json"]).await;
    assert!(afar.stdout.contains("seed") && !format!("{afar:?}").contains("NotOwned"), "{afar:?}");

    let renamed = |spec: &str| definition("$ID-new", &format!("\n  previousNames: [$ID]{spec}"));
    world.write("rules.yaml", &renamed(&whole));
    world.field("Secret/a", "/metadata/labels/evenkeel.dev~1definition", format!("{}-new", world.id)).await;
    world.wait("ConfigMap/evenkeel-state.$ID-new", |state| status_in(state)["ready"] == true).await;
    assert_eq!(world.get("Secret/seed").await, Value::Null);
    world.write("rules.yaml", &renamed(COPIES));
    world.field("ConfigMap/theirs", "/data/mark", "theirs").await;

    world.thing("p", "{}").await;
    world.write("rules.yaml", &things("$ID-new", &ONE_CHILD.replace("parent.spec.value", "1")));
    world.is("Thing/p", "Ready").await;
    let uids = [uids, world.uids(&["ConfigMap/p"]).await].concat();
    world.write("rules.yaml", &renamed(COPIES));
    engine.logs("spec.parent is gone").await;
    world.is("Thing/p", "Ready").await;
    world.assert_kept(&uids).await;

    drop(engine);
    world.command(&["release", &format!("{}-new", world.id)]).await.exits(0);
    world.assert_kept(&uids).await;
}

#[tokio::test]
async fn one_shard_runs_it_and_a_rollout_and_the_brake_hold_its_deletes() {
    let guards = "\n  rollout: {steps: [{percent: 100}], soak: 1h}\n  brake: {maxDeletes: 1}";
    let (world, rules) = (World::new().await, definition("$ID", &format!("{guards}{COPIES}")));
    world.write("rules.yaml", &rules);
    add_source(&world, "a").await;
    add_source(&world, "b").await;
    let start = async |shard: &str| world.start_with(&["--shard", shard]).await;
    let (second, _first) = (start("1/2").await, start("0/2").await);
    world.standing(|status| status["ready"] == true && status["result"]["count"] == 2).await;
    let uids = world.uids(&["Secret/a", "Secret/b"]).await;

    let misspelt = rules.replace("{for: $ID}", "{fro: $ID}");
    world.write("rules.yaml", &misspelt.replace("maxDeletes: 1}", "maxDeletes: 2}"));
    let status = world.standing(|status| status["rollout"]["moved"] == 1 && status["brake"]["waiting"] == 2).await;
    world.approve(&status).await;
    world.stands("RollingOut").await;
    world.assert_kept(&uids).await;
    world.write("rules.yaml", &misspelt.replace("1h", "0s"));
    world.gone("Secret/a").await;
    world.gone("Secret/b").await;
    assert_eq!(second.lines_with("\"parent\":"), [""; 0]);
}
