//! How a definition is doing: a Reconciler's status, the metrics, and `status`, `approve` and `rollback`.

use crate::support::*;

/// A parent is ready once its spec says so, and does not render without a value.
const GATED: &str = "
    children:
      - id: config
        readyWhen: parent.spec.ready | default(false)
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {value: '${{ parent.spec.value }}'}}";

async fn status(world: &World, arguments: &[&str]) -> Value {
    let output = world.command(&[&["status", "-o", "json"], arguments].concat()).await.exits(0);
    serde_json::from_str(&output.stdout).unwrap()
}

/// `evenkeel status --watch`, with its lines as those of an engine.
fn watch(world: &World, arguments: &[&str]) -> Engine {
    let mut command = binary();
    command.args(["status", "--watch", "-n", &world.id, "--kubeconfig"]).arg(&world.proxy.kubeconfig).args(arguments);
    Engine::of(command)
}

fn rows(table: &str) -> Vec<String> {
    table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[tokio::test]
async fn a_definition_from_a_file_without_a_state_is_shown_by_its_ledger_and_its_parents() {
    let world = World::with(GATED).await;
    let id = world.id.clone();
    let unknown = world.command(&["status", &id]).await.exits(1).stderr;
    assert!(unknown.contains(&format!("no record of such a definition in the namespace {id}")), "{unknown}");
    assert!(world.command(&["status"]).await.exits(0).stdout.contains("There is no Reconciler"));
    let _engine = world.start().await;
    for (name, spec, state) in
        [("a", "{value: 1, ready: true}", "Ready"), ("b", "{value: 1}", "Ready=False"), ("c", "{}", "Stalled")]
    {
        world.thing(name, spec).await;
        world.is(&format!("Thing/{name}"), state).await;
    }
    let table = rows(&world.command(&["status"]).await.exits(0).stdout);
    assert_eq!(table[1..], [format!("{id} File Thing Unknown 1/3 1 1 -")]);
    let shown = status(&world, &[&id, "--watch-namespace", &id]).await;
    assert_eq!(shown["ready"], Value::Null);
    assert_eq!(
        shown["parents"]["reasons"][1],
        json!({"reason": "RenderError", "count": 1, "names": [format!("{id}/c")]})
    );
    assert!(world.command(&["approve", &id, "0123456789ab"]).await.exits(1).stderr.contains("nothing of"));
    assert!(world.command(&["approve", &id, "yes"]).await.exits(2).stderr.contains("12 hexadecimal digits"));
    assert!(world.command(&["rollback", &id]).await.exits(1).stderr.contains("has no open rollout"));

    world.fail("GET things", Fault::Refuse(403), 1);
    let blind = status(&world, &[]).await;
    assert_eq!(blind["definitions"][0]["parents"], Value::Null);
    assert!(blind["gaps"][0].as_str().unwrap().starts_with("cannot count the parents of the kind Thing"), "{blind}");

    let mut watching = watch(&world, &[]);
    watching.logs("Unknown; 1 of 3 ready, 1 progressing, 1 failing").await;
    world.take_requests();
    world.thing("c", "{value: 1, ready: true}").await;
    watching.logs("2 of 3 ready, 1 progressing").await;
    assert!(world.take_requests().iter().all(|request| describe(request) != "GET things"), "it lists only once");
    std::fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    watching.logs(&format!("{id}: removed")).await;
    watching.signal("INT");
    assert_eq!(watching.exit_code().await, Some(0));
}
