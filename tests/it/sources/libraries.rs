//! `Library` objects in the cluster.

use super::{alone, start_on_reconcilers};
use crate::support::*;

const DEFINITION: &str = "Reconciler/$ID";
const EXTRA: &str = "{id: extra, object: {apiVersion: v1, kind: Secret, metadata: {name: extra}}}";

fn library(version: &str, more: &str) -> String {
    let data = format!("{{version: {version}, value: '${{{{ params.value }}}}'}}");
    format!(
        "apiVersion: evenkeel.dev/v1alpha1\nkind: Library\nmetadata: {{name: $ID}}\nspec:
  groups:
    base:
      params: {{value: string}}
      children: [{{id: a, object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {data}}}}}, {more}]"
    )
}

fn definition(more: &str) -> String {
    let call = "{$use: $ID.base, $with: {value: '${{ parent.spec.value }}'}}";
    things("$ID", &format!("\nlibraries: [$ID]\nbrake: {{maxDeletes: 0}}\nchildren: [{call}, {more}]"))
}

#[tokio::test]
async fn a_librarys_edit_is_the_definitions_and_its_loss_deletes_nothing() {
    let (world, _turn) = alone().await;
    world.apply(&definition("")).await;
    world.thing("a", "{value: x}").await;
    let engine = start_on_reconcilers(&world).await;
    assert!(world.is(DEFINITION, "Stalled=True/InvalidDefinition").await.contains("there is no library"));
    world.apply(&library("one", EXTRA)).await;
    world.field(DEFINITION, "/status/parents/ready", 1).await;
    let uids = world.uids(&["ConfigMap/a", "Secret/extra"]).await;
    assert!(world.command(&["explain", "thing/a"]).await.exits(0).stdout.contains("Secret"));
    world.quiet().await;
    drop(engine);
    world.take_writes().await;
    let engine = start_on_reconcilers(&world).await;
    assert_eq!(world.take_writes().await, [""; 0]);

    // The entry moves to the definition by two writes. Between them nothing names it.
    world.apply(&library("two", "")).await;
    world.apply(&definition(EXTRA)).await;
    world.field("ConfigMap/a", "/data/version", "two").await;
    assert_eq!(engine.lines_with("the brake holds back"), [""; 0]);

    world.delete("Library/$ID").await;
    world.is(DEFINITION, "Stalled=True/InvalidDefinition").await;
    drop(engine);
    let engine = start_on_reconcilers(&world).await;
    world.thing("a", "{value: z}").await;
    assert_eq!(world.field("ConfigMap/a", "/data/value", "z").await["data"]["version"], "two");

    world.apply(&library("three", "").replace("{name: a}", "{name: b}")).await;
    world.is(DEFINITION, "Stalled=True/BrakeTripped").await;
    engine.logs("the brake holds back").await;
    world.assert_kept(&uids).await;
    world.delete("Library/$ID").await;
}
