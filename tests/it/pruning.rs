//! A child is pruned only for a reason that the server confirms.

use std::{path::Path, process::Command, sync::LazyLock, time::Duration};

use evenkeel::sandbox::Sandbox;

use crate::support::*;

#[tokio::test]
async fn copies_stay_until_their_successors_exist_and_the_log_says_why() {
    let world = World::with(
        "
        inputs: [{id: source, apiVersion: v1, kind: ConfigMap, name: '${{ parent.spec.source }}'}]
        children:
          - id: copies
            forEach: [x, z]
            object:
              apiVersion: v1
              kind: Secret
              metadata: {name: '${{ parent.spec.source }}-${{ item }}'}
              stringData: ${{ inputs.source.data }}",
    )
    .await;
    world.config_map("old", "{a: b}").await;
    world.config_map("new", "{a: c}").await;
    let engine = world.start_with_thing("{source: old}").await;
    let copies = world.uids(&["Secret/old-x", "Secret/old-z"]).await;
    world.thing("a", "{source: typo}").await;
    world.is("Thing/a", "Reconciled=False/Waiting").await;
    world.assert_kept(&copies).await;
    assert!(engine.logs(r#""kept""#).await.contains("/typo-x does not exist yet"));

    world.thing("a", "{source: new}").await;
    world.gone("Secret/old-x").await;
    world.gone("Secret/old-z").await;
    assert!(engine.logs(r#""deleted""#).await.contains("no item of the child copies names it any more"));
}

#[tokio::test]
async fn an_item_that_has_been_failing_does_not_keep_one_that_leaves() {
    let world = World::with(
        "
        children:
          - id: each
            forEach: parent.spec.names
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ item }}'}}",
    )
    .await;
    world.config_map("taken", "{}").await;
    let _engine = world.start_with_thing("{names: [one, two]}").await;
    world.thing("a", "{names: [one, two, taken]}").await;
    world.is("Thing/a", "Reconciled=False/NotOwned").await;
    world.thing("a", "{names: [one, taken]}").await;
    world.gone("ConfigMap/two").await;
}

#[tokio::test]
async fn a_refused_rename_keeps_the_child_and_what_hangs_on_it() {
    let world = World::with(
        "
        children:
          - {id: config, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ parent.spec.name }}'}}}
          - {id: reader, when: children.config is defined, object: {apiVersion: v1, kind: Secret, metadata: {name: reader}}}",
    )
    .await;
    world.config_map("taken", "{}").await;
    let _engine = world.start_with_thing("{name: first}").await;
    let children = world.uids(&["ConfigMap/first", "Secret/reader"]).await;
    world.thing("a", "{name: taken}").await;
    world.is("Thing/a", "Reconciled=False/NotOwned").await;
    world.assert_kept(&children).await;
}

const PER_SOURCE: &str = "
    inputs: [{id: sources, apiVersion: example.com/v1, kind: Source, selector: {}}]
    children:
      - id: each
        forEach: inputs.sources
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ item.metadata.name }}'}}";

async fn with_two_sources() -> (World, Engine) {
    let world = World::with(PER_SOURCE).await;
    world.install_crd(&crd("example.com", "Source", ANYTHING)).await;
    for name in ["one", "two"] {
        world.apply(&format!("{{apiVersion: example.com/v1, kind: Source, metadata: {{name: {name}}}}}")).await;
    }
    let engine = world.start_with_thing("{}").await;
    (world, engine)
}

#[tokio::test]
async fn inputs_that_go_with_their_crd_prune_nothing_even_if_the_news_of_the_crd_is_late() {
    let (world, _engine) = with_two_sources().await;
    let children = world.uids(&["ConfigMap/one", "ConfigMap/two"]).await;
    world.patch("Source/two", "{metadata: {finalizers: [tests.io/hold]}}").await;
    world.proxy.set_lag("customresourcedefinitions", Duration::from_secs(3));
    world.delete("CustomResourceDefinition/sources.example.com").await;
    world.gone("Source/one").await;
    world.wait("Thing/a", |thing| condition(thing, "Reconciled").to_string().contains("is being deleted")).await;
    world.assert_kept(&children).await;
    world.patch("Source/two", "{metadata: {finalizers: null}}").await;
    world.wait("Thing/a", |thing| condition(thing, "Reconciled").to_string().contains("is not served")).await;
    world.assert_kept(&children).await;
}

#[tokio::test]
async fn an_input_that_cannot_be_parsed_is_unknown_and_not_absent() {
    let (world, _engine) = with_two_sources().await;
    let children = world.uids(&["ConfigMap/one", "ConfigMap/two"]).await;
    let deep = format!(r#"{{"spec":{}1{}}}"#, r#"{"a":"#.repeat(200), "}".repeat(200));
    world.kubectl(&format!("patch sources.example.com one --type=merge -p {deep}")).await.exits(0);
    assert!(world.is("Thing/a", "Reconciled=False").await.contains("cannot read sources."));
    world.assert_kept(&children).await;
    world.kubectl(r#"patch sources.example.com one --type=merge -p {"spec":null}"#).await.exits(0);
    world.is("Thing/a", "Ready").await;
}

const BY_TIER: &str = "
    inputs: [{id: tiers, apiVersion: v1, kind: ConfigMap, name: tiers}]
    children:
      - id: account
        when: parent.spec.tier in inputs.tiers.data
        object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: $NAME}}";

#[tokio::test]
async fn a_stale_input_deletes_nothing_whether_or_not_the_server_can_be_asked() {
    let world = World::with(BY_TIER).await;
    world.config_map("tiers", "{gold: ''}").await;
    let _engine = world.start_with_thing("{tier: gold}").await;
    let child = world.uids(&["ServiceAccount/a"]).await;
    world.proxy.set_lag("configmaps", PATIENCE * 2);
    world.fail("GET configmaps/tiers", Fault::Refuse(500), usize::MAX);
    world.config_map("tiers", "{silver: ''}").await;
    world.thing("a", "{tier: silver}").await;
    assert!(world.is("Thing/a", "Reconciled=False/ReadFailed").await.contains("/tiers"));
    world.proxy.set_rule(|_| None);
    world.is("Thing/a", "Ready").await;
    world.assert_kept(&child).await;
}

#[tokio::test]
async fn a_slow_confirmation_is_made_again_and_then_counts() {
    let world = World::with(BY_TIER).await;
    world.config_map("tiers", "{gold: ''}").await;
    let _engine = world.start_with_thing("{tier: gold}").await;
    world.take_writes().await;
    world.fail("GET configmaps/tiers", Fault::Delay(Duration::from_millis(2500)), usize::MAX);
    world.thing("a", "{tier: silver}").await;
    world.gone("ServiceAccount/a").await;
    let reads = world.take_requests().iter().filter(|request| describe(request) == "GET configmaps/tiers").count();
    assert!(reads >= 2, "{reads}");
}

#[tokio::test]
async fn parents_that_remove_for_one_reason_share_its_confirmation() {
    const PARENTS: usize = 24;
    let world = World::with(BY_TIER).await;
    world.config_map("tiers", "{gold: ''}").await;
    let engine = world.start().await;
    for number in 0..PARENTS {
        world.thing(&format!("p{number}"), "{tier: gold}").await;
    }
    engine.metric("evenkeel_parents ready", |count| count == PARENTS as f64).await;
    world.take_writes().await;
    world.fail("GET configmaps/tiers", Fault::Delay(Duration::from_millis(300)), usize::MAX);
    world.config_map("tiers", "{silver: ''}").await;
    engine.logs_times(r#""deleted""#, PARENTS).await;
    let reads = world.take_requests().iter().filter(|request| describe(request) == "GET configmaps/tiers").count();
    assert!((1..=PARENTS / 2).contains(&reads), "{reads}");
}

#[tokio::test]
async fn after_a_restore_of_etcd_it_works_from_the_restored_state() {
    static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::start(false).unwrap());
    let world = World::on(&SANDBOX).await;
    world.install_crd(&crd("tests.io", "Thing", ANYTHING)).await;
    world.define(BY_TIER);
    world.config_map("tiers", "{gold: ''}").await;
    let engine = world.start_with_thing("{tier: gold}").await;
    let child = world.uids(&["ServiceAccount/a"]).await;
    // The engine sleeps through each outage, so that it resumes its watches rather than give them up.
    let restart = async |meanwhile: fn(&Path, &Path)| {
        engine.signal("STOP");
        let restart = move || SANDBOX.restart_etcd(|data| meanwhile(data, &data.with_file_name("backup")));
        tokio::task::spawn_blocking(restart).await.unwrap().unwrap();
        engine.signal("CONT");
    };
    restart(|data, backup| assert!(Command::new("cp").arg("-R").args([data, backup]).status().unwrap().success()))
        .await;
    for number in 0..100 {
        world.config_map("filler", &format!("{{a: '{number}'}}")).await;
    }
    world.config_map("tiers", "{silver: ''}").await;
    world.gone("ServiceAccount/a").await;

    restart(|data, backup| std::fs::remove_dir_all(data).and_then(|()| std::fs::rename(backup, data)).unwrap()).await;
    world.thing("late", "{tier: gold}").await;
    world.exists("ServiceAccount/late").await;
    world.thing("a", "{tier: gold, edited: true}").await;
    world.is("Thing/a", "Ready").await;
    world.assert_kept(&child).await;
}
