//! The old name may go before the new one comes, with it or after it, and behind the engine's back.

use std::fs;

use kube::api::{DeleteParams, PropagationPolicy};

use super::{ALL, Scene, belongs_to, new, old};
use crate::support::*;

const RELEASED: &str = "the definition is removed";

#[tokio::test]
async fn a_rename_takes_everything_over_goes_silent_and_outlasts_previous_names() {
    let (scene, engine) = Scene::new(&[]).await;
    let world = &scene.world;
    let mut states = world.states("Thing/a");
    futures::StreamExt::next(&mut states).await;
    world.write("rules.yaml", &new(ALL));
    scene.assert_taken_over().await;
    engine.logs(RELEASED).await;
    let writes = world.take_writes().await;
    assert!(writes.iter().all(|write| !write.contains("leases") && !write.contains("jobs")), "{writes:?}");
    world.assert_silent().await;

    // The parent was never without a finalizer, and never anything but ready.
    world.patch("Thing/a", "{metadata: {annotations: {end: here}}}").await;
    while let Some(parent) = futures::StreamExt::next(&mut states).await {
        assert!(parent["metadata"]["finalizers"].is_array() && has_condition(&parent, "Ready"), "{parent}");
        if parent["metadata"]["annotations"]["end"] == "here" {
            break;
        }
    }
    let engine = world.restart_quietly(engine, 1).await;
    world.write("rules.yaml", &things("$ID-new", ALL));
    engine.logs_times("reconciling", 2).await;
    assert_eq!(world.take_writes().await, [""; 0]);
    world.delete("Thing/a").await;
    scene.assert_cleaned_up().await;
}

#[tokio::test]
async fn the_inherited_witness_still_shows_a_deletion_that_orphans() {
    let (scene, engine) = Scene::new(&[]).await;
    let world = &scene.world;
    world.write("rules.yaml", &new(ALL));
    scene.assert_taken_over().await;
    drop(engine);
    world.write("rules.yaml", &things("$ID-new", ALL));
    let orphan = DeleteParams { propagation_policy: Some(PropagationPolicy::Orphan), ..DeleteParams::default() };
    world.try_delete("Thing/a", &orphan).await.unwrap();
    world.field("Thing/a", "/metadata/finalizers", json!([world.localise("evenkeel.dev/$ID-new")])).await;
    let _engine = world.start().await;
    world.exists("ConfigMap/bye").await;
    world.patch("ConfigMap/bye", "{data: {done: 'true'}}").await;
    world.gone("Thing/a").await;
    world.assert_kept(&scene.uids).await;
}

#[tokio::test]
async fn a_name_that_was_released_first_is_taken_over_and_can_take_it_all_back() {
    let (scene, engine) = Scene::new(&[]).await;
    let world = &scene.world;
    fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    engine.logs(RELEASED).await;
    world.is("Thing/a", "Ready=Unknown/Released").await;
    world.write("rules.yaml", &new(ALL));
    scene.assert_taken_over().await;

    world.write("rules.yaml", &old(&format!("{ALL}\n    previousNames: [$ID-new]")));
    belongs_to(world, "Secret/a", "old").await;
    world.delete("Thing/a").await;
    scene.assert_cleaned_up().await;
    assert!(world.get("Job/a").await.is_null());
}

#[tokio::test]
async fn the_new_name_waits_for_the_old_one_and_finishes_its_before_delete() {
    let (scene, engine) = Scene::new(&[]).await;
    let world = &scene.world;
    world.write("new.yaml", &new(ALL));
    engine.logs("-old to be removed").await;
    assert_eq!(world.take_writes().await, [""; 0]);
    world.delete("Thing/a").await;
    let hook = world.uids(&["ConfigMap/bye"]).await;
    belongs_to(world, "ConfigMap/bye", "old").await;

    fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    belongs_to(world, "ConfigMap/bye", "new").await;
    scene.assert_cleaned_up().await;
    world.assert_kept(&hook).await;
}

#[tokio::test]
async fn nothing_is_taken_from_another_engine_until_it_has_released_the_name() {
    let (scene, first) = Scene::new(&[]).await;
    let (world, other) = (&scene.world, tempfile::tempdir().unwrap());
    fs::write(other.path().join("rules.yaml"), world.localise(&new(ALL))).unwrap();
    let second = Engine::spawn(&world.proxy.kubeconfig, &world.id, &[other.path().to_str().unwrap()]);
    second.logs("-old --for RULES").await;
    // Without the ledger it starts, and then leaves each parent alone that shows the old name.
    world.delete("ConfigMap/evenkeel.$ID-old").await;
    second.metric("evenkeel_parents progressing", |count| count == 1.0).await;
    assert!(world.take_writes().await.iter().all(|write| write.contains("events")));
    drop(first);
    world
        .command(&[
            "release",
            &world.localise("$ID-old"),
            "--for",
            other.path().to_str().unwrap(),
            "--watch-namespace",
            &world.id,
        ])
        .await
        .exits(0);
    scene.assert_taken_over().await;
}

#[tokio::test]
async fn a_parent_that_is_deleted_while_the_engine_is_down_is_cleaned_up_by_the_shard_that_has_it() {
    let flags = |shard| ["--leader-elect", "--shard", shard];
    let (scene, mut engine) = Scene::new(&flags("0/1")).await;
    let world = &scene.world;
    engine.signal("TERM");
    engine.exit_code().await;
    world.write("rules.yaml", &new(ALL));
    world.delete("Thing/a").await;
    let shards = [world.spawn(&flags("0/2")), world.spawn(&flags("1/2"))];
    scene.assert_cleaned_up().await;
    for shard in &shards {
        shard.logs(RELEASED).await;
    }
}

#[tokio::test]
async fn a_crash_after_every_write_of_a_takeover_changes_nothing() {
    let (scene, engine) = Scene::new(&[]).await;
    let (world, mut crashes) = (&scene.world, 0);
    drop(engine);
    world.write("rules.yaml", &new(ALL));
    scene.release_for_the_rules().await;
    // Each engine lives until one write has been stored, and never hears the answer.
    while !scene.traces().await.is_empty() {
        let mut has_written = false;
        world.proxy.set_rule(move |request| {
            let fault = |has_written: &mut bool| {
                if std::mem::replace(has_written, true) { Fault::Hang } else { Fault::HangAfter }
            };
            request.is_write().then(|| fault(&mut has_written))
        });
        world.take_requests();
        let _engine = world.spawn(&[]);
        world
            .requests_until(|all| all.iter().any(|one| one.is_write() && one.code.is_some_and(|code| code < 300)))
            .await;
        crashes += 1;
        assert!(crashes < 40, "it makes no progress");
    }
    assert!(crashes >= 14, "only {crashes} writes");
    world.proxy.heal();
    let _engine = world.start().await;
    scene.assert_taken_over().await;
    world.delete("Thing/a").await;
    scene.assert_cleaned_up().await;
}

#[tokio::test]
async fn what_the_new_name_does_not_want_goes_as_after_an_edit() {
    let before = "
    children:
      - {id: base, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {old: field, a: b}}}
      - {id: dropped, dependsOn: [base], object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}
      - {id: note, ownership: Patch, when: parent.spec.patches, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: target}, data: {a: ours}}}
    status: {fields: {old: field}}";
    let after = "
    children:
      - {id: base, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {a: b}}}";
    let world = World::new().await;
    world.write("rules.yaml", &old(before));
    world.config_map("target", "{a: theirs}").await;
    let engine = world.start_with_thing("{patches: true}").await;
    world.thing("b", "{patches: false}").await;
    world.is("Thing/b", "Ready").await;
    let kept = world.uids(&["ConfigMap/a", "ConfigMap/b", "Secret/b"]).await;

    world.write("rules.yaml", &new(after).replace("kind: Thing,", "kind: Thing, when: parent.spec.patches,"));
    world.gone("Secret/a").await;
    world.field("ConfigMap/a", "/data", json!({"a": "b"})).await;
    world.field("ConfigMap/target", "/data/a", "theirs").await;
    world.field("Thing/a", "/status/old", Value::Null).await;
    world.is("Thing/b", "Ready=Unknown/Released").await;
    engine.logs(RELEASED).await;
    assert_eq!(world.get("Thing/b").await["metadata"]["finalizers"], Value::Null);
    world.assert_kept(&kept).await;
}

#[tokio::test]
async fn a_once_child_that_is_still_running_keeps_its_finalizer_or_gets_it_back() {
    let spec = "
    children:
      - {id: once, ownership: Once, readyWhen: self.data.done is defined, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}}}";
    let (world, held) = (World::new().await, json!(["once.evenkeel.dev/unrecorded"]));
    world.write("rules.yaml", &old(spec));
    let engine = world.start().await;
    world.thing("a", "{}").await;
    let child = world.uids(&["ConfigMap/a"]).await;

    // It ends, and is deleted, while its heir is suspended.
    world.write("rules.yaml", &new(&format!("{spec}\n    suspend: true")));
    engine.logs("its finalizers stay").await;
    assert_eq!(world.get("ConfigMap/a").await["metadata"]["finalizers"], held);
    fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    world.field("ConfigMap/a", "/metadata/finalizers", Value::Null).await;
    world.write("rules.yaml", &new(spec));
    world.field("ConfigMap/a", "/metadata/finalizers", held).await;
    world.assert_kept(&child).await;
    world.patch("ConfigMap/a", "{data: {done: 'true'}}").await;
    world.delete("ConfigMap/a").await;
    world.gone("ConfigMap/a").await;
    world.is("Thing/a", "Ready").await;
    world.quiet().await;
    assert!(world.get("ConfigMap/a").await.is_null());
}

#[tokio::test]
async fn the_crd_passes_to_the_new_name() {
    let with_crd = |definition: String, crd: &str| {
        definition.replace("tests.io/v1, kind: Thing,", &format!("example.com/v1, kind: Widget, crd: {crd},"))
    };
    let (world, crd) = (World::new().await, "CustomResourceDefinition/widgets.example.com");
    world.write("rules.yaml", &with_crd(old(ONE_CHILD), "{shortNames: [wd]}"));
    let engine = world.start().await;
    let uids = world.uids(&[crd]).await;
    world.write("rules.yaml", &with_crd(new(ONE_CHILD), "{shortNames: [wd]}"));
    world.wait(crd, |crd| !crd["metadata"].to_string().contains("-old")).await;
    engine.logs_times("reconciling", 2).await;
    world.write("rules.yaml", &with_crd(new(ONE_CHILD), "{}"));
    world.field(crd, "/spec/names/shortNames", Value::Null).await;
    world.assert_kept(&uids).await;
}

#[tokio::test]
async fn an_account_takes_over_only_from_a_definition_that_had_the_same_account() {
    let account = |name: &str| format!("{ALL}\n    serviceAccount: {{namespace: $ID, name: {name}}}");
    let (scene, engine) = Scene::new(&[]).await;
    let world = &scene.world;
    world.kubectl("create rolebinding tenant --clusterrole=cluster-admin --serviceaccount=$ID:tenant").await.exits(0);
    world.write("rules.yaml", &new(&account("tenant")));
    engine.logs("does not show the same serviceAccount").await;
    engine.logs(RELEASED).await;
    world.quiet().await;
    assert_eq!(scene.traces().await, super::MARKED);
    assert_eq!(world.get("Thing/a").await["metadata"]["finalizers"], Value::Null);

    world.write("rules.yaml", &old(&account("tenant")));
    world.is("Thing/a", "Ready").await;
    world.write("rules.yaml", &new(&account("tenant")));
    scene.assert_taken_over().await;
}

#[tokio::test]
async fn of_two_heirs_neither_takes_anything() {
    let world = World::new().await;
    world.write("rules.yaml", &old(ONE_CHILD));
    let engine = world.start_with_thing("{value: 1}").await;
    let child = world.uids(&["ConfigMap/a"]).await;
    let rival = things("$ID-rival", "\npreviousNames: [$ID-old]");
    world.write("rules.yaml", &format!("{}---\n{rival}", new(ONE_CHILD)));
    engine.logs_times("only one can take over", 2).await;
    world.write("rules.yaml", &new(ONE_CHILD));
    belongs_to(&world, "ConfigMap/a", "new").await;
    world.assert_kept(&child).await;
}

#[tokio::test]
async fn claims_and_patches_that_are_too_many_to_name_are_taken_over() {
    let spec = "
    children:
      - {id: wanted, adopt: true, object: {apiVersion: v1, kind: Secret, metadata: {name: shared}}}
      - id: notes
        ownership: Patch
        forEach: parent.spec.targets
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ item }}'}, data: {a: ours}}";
    let (world, targets) = (World::new().await, ["one", "two", "three"].map(|name| name.repeat(40)));
    world.write("rules.yaml", &old(spec));
    let _engine = world.start_with_thing("{targets: []}").await;
    for target in &targets {
        world.config_map(target, "{a: theirs}").await;
    }
    // Its other annotations leave so little room that three names are too many.
    world.thing("b", "{targets: []}").await;
    world
        .patch("Thing/b", &format!("{{metadata: {{annotations: {{filler: {}}}}}}}", "x".repeat((256 << 10) - 2000)))
        .await;
    world.thing("b", &json!({"targets": targets}).to_string()).await;
    world.wait("Thing/b", |parent| parent["metadata"]["annotations"].to_string().contains("patchedIn")).await;
    world.is("Thing/b", "Reconciled=False/NotOwned").await;

    world.write(
        "rules.yaml",
        &new(&spec.replace("parent.spec.targets", "[]").replace("adopt: true", "when: parent.metadata.name == 'a'")),
    );
    for target in &targets {
        world.field(&format!("ConfigMap/{target}"), "/data/a", "theirs").await;
    }
    belongs_to(&world, "Secret/shared", "new").await;
    world.wait("Secret/shared", |secret| !secret["metadata"].to_string().contains("wanted-by")).await;
}

#[tokio::test]
async fn a_wrong_edit_that_comes_with_a_rename_is_judged_as_a_whole_by_the_brake() {
    let spec = fleet::app("one", "brake: {maxDeletes: 3}\n    rollout: {steps: [{percent: 25}], soak: 1s}");
    let world = World::new().await;
    world.write("rules.yaml", &old(&spec));
    world.add_fleet(4).await;
    let _engine = world.start().await;
    world.until_data_left(4).await;
    let data = world.data_uids().await;
    world.write("rules.yaml", &things("$ID", &format!("{}\n    previousNames: [$ID-old]", fleet::misspelt(&spec))));
    assert_eq!(world.stands("BrakeTripped").await["brake"]["waiting"], 4);
    assert_eq!(world.data_uids().await, data);
}
