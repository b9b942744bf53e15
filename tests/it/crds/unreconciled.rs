//! A parent that nobody has reconciled does not look ready to other tools.

use super::{CRD, site, sites};
use crate::support::*;

const GENERATION: &str = "/status/observedGeneration";

async fn helm_installs(world: &World, name: &str, seconds: u64) -> Output {
    let site = "{apiVersion: example.com/v1, kind: Site, metadata: {name: '{{ .Release.Name }}'}, spec: {value: x}}";
    std::fs::create_dir_all(world.directory.path().join(".chart/templates")).unwrap();
    world.write(".chart/Chart.yaml", "{apiVersion: v2, name: site, version: 1.0.0}");
    world.write(".chart/templates/site.yaml", &format!("# A site.\n{site}"));
    let mut command = std::process::Command::new(evenkeel::sandbox::locate("helm").unwrap());
    command.current_dir(world.rules()).env("KUBECONFIG", world.sandbox.kubeconfig());
    command.env("HOME", world.directory.path().join(".home"));
    command.args(["install", name, ".chart", "--wait", "--disable-openapi-validation", "--namespace", &world.id]);
    command.arg(format!("--timeout={seconds}s"));
    execute(command).await
}

#[tokio::test]
async fn helm_waits_for_a_new_parent_until_it_is_reconciled() {
    let world = World::new().await;
    // The default status is no status to a template.
    let fields = "status: {fields: {first: '${{ parent.status.first | default(parent.status is undefined) }}'}}";
    world.write("rules.yaml", &sites("v1", "{}", &format!("{ONE_CHILD}\n    {fields}")));
    let engine = world.start().await;
    world.is(CRD, "Established").await;
    drop(engine);
    let is_discovered = async || (world.kubectl("get sites.example.com").await.code == Some(0)).then_some(());
    eventually("Helm can discover the kind", is_discovered).await;
    let stderr = helm_installs(&world, "a", 2).await.exits(1).stderr;
    assert!(stderr.contains("deadline exceeded"), "{stderr}");
    assert_eq!(world.get("Site/a").await["status"], json!({"observedGeneration": -1}));

    let _engine = world.start().await;
    assert_eq!(world.field("Site/a", GENERATION, 1).await["status"]["first"], true);
    world.take_writes().await;
    helm_installs(&world, "b", PATIENCE.as_secs()).await.exits(0);
    assert!(has_condition(&world.get("Site/b").await, "Ready"));
    assert_eq!(world.take_writes().await, ["PATCH configmaps/b", "PATCH sites/b/status"]);
}

#[tokio::test]
async fn the_default_comes_without_the_guard_and_never_outstays_a_definition_that_writes_no_generation() {
    let world = World::new().await;
    let without = sites("v1", "{}", &format!("{ONE_CHILD}\n    status: {{builtin: [Ready]}}"));
    world.write("rules.yaml", &without);
    let engine = world.start().await;
    world.is(CRD, "Established").await;
    site(&world, "a, annotations: {evenkeel.dev/paused: 'true'}", "{value: x}").await;
    assert_eq!(world.get("Site/a").await["status"], Value::Null);

    // This is also the change that a CRD of an earlier release goes through.
    world.take_writes().await;
    world.write("rules.yaml", &sites("v1", "{}", ONE_CHILD));
    let is_behind = async || (world.get("Site/a").await["status"]["observedGeneration"] == -1).then_some(());
    eventually("the default applies", is_behind).await;
    world.quiet().await;
    let requests = world.take_requests();
    let writes = requests.iter().filter(|request| request.is_write() && !request.path.contains("configmaps/evenkeel"));
    let expected = world.localise("PATCH customresourcedefinitions/sites.example.com");
    assert_eq!(writes.map(describe).collect::<Vec<_>>(), [expected]);
    assert!(requests.iter().all(|request| !super::guard::is_the_guards_list(request)));

    // Any write stores the default, and then it no longer goes with the schema's.
    drop(engine);
    world.patch("Site/a", "{metadata: {annotations: null}}").await;
    world.write("rules.yaml", &without);
    let engine = world.start().await;
    world.is("Site/a", "Ready").await;
    world.field("Site/a", GENERATION, Value::Null).await;
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn no_template_of_any_definition_takes_the_default_for_a_status() {
    let world = World::new().await;
    let maker = sites("v1", "{}", ONE_CHILD);
    world.write("rules.yaml", &maker);
    let engine = world.start().await;
    world.is(CRD, "Established").await;
    site(&world, "a, annotations: {evenkeel.dev/paused: 'true'}", "{value: x}").await;
    assert_eq!(world.get("Site/a").await["status"], json!({"observedGeneration": -1}));

    let of_site = "apiVersion: example.com/v1, kind: Site";
    let reader = things("$ID-reader", &format!("
        inputs: [{{id: site, {of_site}, name: a}}]
        children: [{{id: site, ownership: Patch, readyWhen: self.status is defined, object: {{{of_site}, metadata: {{name: a}}}}}}]
        status: {{fields: {{seen: '${{{{ [inputs.site.status is defined, children.site.status is defined] }}}}'}}}}"));
    world.write("reader.yaml", &reader);
    // Narrowed, it knows the kind only from the server's OpenAPI documents.
    drop(engine);
    let _engine = world.start_with(&["--watch-namespace", &world.id]).await;
    world.thing("a", "{}").await;
    assert!(has_condition(&world.field("Thing/a", "/status/seen", json!([false, false])).await, "Ready=False"));
    world.patch("Site/a", "{metadata: {annotations: null}}").await;
    world.field("Thing/a", "/status/seen", json!([true, true])).await;
    world.is("Thing/a", "Ready").await;
}
