//! `beforeDelete` runs before any child goes, however the parent is deleted.

use kube::api::DeleteParams;

use crate::support::*;

const BACKED_UP: &str = "
    children:
      - {id: data, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: data}}}
    beforeDelete:
      - id: backup
        onDelete: Orphan
        readyWhen: self.status.done
        object: {apiVersion: tests.io/v1, kind: Gadget, metadata: {name: backup}}";

async fn finish_backup(world: &World) {
    world.exists("Gadget/backup").await;
    world.patch("Gadget/backup", "{status: {done: true}}").await;
    world.gone("Thing/a").await;
}

/// Deletes the parent while no engine runs, and waits until the garbage collector has done its part.
async fn delete_unwatched(world: &World, engine: Engine, how: &DeleteParams) -> Engine {
    drop(engine);
    world.try_delete("Thing/a", how).await.unwrap();
    world.field("Thing/a", "/metadata/finalizers/1", Value::Null).await;
    world.start().await
}

#[tokio::test]
async fn children_outlast_before_delete_under_foreground_deletion() {
    let world = World::with(BACKED_UP).await;
    let engine = world.start_with_thing("{}").await;
    let data = world.uids(&["ConfigMap/data"]).await;
    let _engine = delete_unwatched(&world, engine, &DeleteParams::foreground()).await;
    world.is("Thing/a", "Ready=False/Terminating").await;
    world.assert_kept(&data).await;
    finish_backup(&world).await;
    assert!(world.get("ConfigMap/data").await.is_null() && world.list("Lease", "").await.is_empty());
}

#[tokio::test]
async fn orphaning_keeps_those_children_even_if_no_engine_saw_it() {
    let world = World::with(BACKED_UP).await;
    let engine = world.start_with_thing("{}").await;
    let data = world.uids(&["ConfigMap/data"]).await;
    let _engine = delete_unwatched(&world, engine, &DeleteParams::orphan()).await;
    finish_backup(&world).await;
    world.assert_kept(&data).await;
}

#[tokio::test]
async fn a_witness_that_someone_deleted_is_made_again_at_a_restart() {
    let world = World::with(BACKED_UP).await;
    let engine = world.start_with_thing("{}").await;
    let witness = format!("Lease/{}", world.list("Lease", "").await[0]["metadata"]["name"].as_str().unwrap());
    let engine = world.restart_quietly(engine, 1).await;
    world.delete(&witness).await;
    drop(engine);
    let _engine = world.start().await;
    world.field(&witness, "/metadata/ownerReferences/0/name", "a").await;
}

#[tokio::test]
async fn an_earlier_parents_backup_does_not_count() {
    let world = World::with(BACKED_UP).await;
    let _engine = world.start_with_thing("{}").await;
    world.delete("Thing/a").await;
    finish_backup(&world).await;
    world.thing("a", "{}").await;
    let data = world.uids(&["ConfigMap/data"]).await;
    world.delete("Thing/a").await;
    assert!(world.is("Thing/a", "Stalled").await.contains("was not made for this deletion"));
    world.assert_kept(&data).await;
    world.delete("Gadget/backup").await;
    finish_backup(&world).await;
}

#[tokio::test]
async fn a_role_without_leases_gets_a_warning_and_children_that_are_still_collected() {
    let world = World::with(BACKED_UP).await;
    world.fail("leases", Fault::Refuse(403), usize::MAX);
    let engine = world.start_with_thing("{}").await;
    engine.logs("foreground deletion does not wait for beforeDelete").await;
    assert_eq!(world.get("ConfigMap/data").await["metadata"]["ownerReferences"][0]["name"], "a");
    world.delete("Thing/a").await;
    finish_backup(&world).await;
    world.gone("ConfigMap/data").await;
}
