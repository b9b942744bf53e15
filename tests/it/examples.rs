//! Failures of real operators, provoked against the examples that stand for them.

use std::time::Duration;

use futures::StreamExt;

use crate::support::*;

async fn example(name: &str, files: &[&str], with_crds: bool) -> World {
    let world = World::new().await;
    files.iter().for_each(|file| world.write(file, &read(&format!("examples/{name}/{file}"))));
    if with_crds {
        world.install_crd(&read(&format!("examples/{name}/crds.yaml"))).await;
    }
    world
}

#[tokio::test]
async fn webapp_is_ready_for_kubectl() {
    let world = example("webapp", &["reconciler.yaml"], false).await;
    let _engine = world.start().await;
    world.apply(&read("examples/webapp/sample.yaml")).await;
    world.kubectl("wait --for=condition=Ready --timeout=120s webapps.example.com/shop").await.exits(0);
    let table = world.kubectl("get webapps.example.com").await.exits(0).stdout;
    let cells: Vec<_> = table.split_whitespace().take(9).collect();
    assert_eq!(cells, ["NAME", "READY", "REASON", "REPLICAS", "AGE", "shop", "True", "Ready", "2"]);
}

fn endpoint(name: &str) -> String {
    format!("{{apiVersion: example.com/v1, kind: Endpoint, metadata: {{name: {name}}}, spec: {{address: 192.0.2.1}}}}")
}

#[tokio::test]
async fn endpoint_slices_converge_past_a_stale_slice_and_a_lying_500() {
    let world = example("endpoint-slices", &["reconciler.yaml"], true).await;
    world.patch("Namespace/$ID", "{metadata: {labels: {example.com/slices: enabled}}}").await;
    let _engine = world.start().await;
    world.proxy.set_lag("slices", PATIENCE * 2);
    world.fail("PATCH slices", Fault::FailAfter(500), 1);
    world.apply(&endpoint("a")).await;
    world
        .requests_until(|requests| {
            requests
                .iter()
                .skip_while(|request| request.fault.is_none())
                .any(|request| describe(request).starts_with("GET slices/"))
        })
        .await;
    assert_eq!(world.take_writes().await.len(), 1, "the create is not repeated");

    world.patch("Slice/$ID-p", "{spec: {note: theirs, endpoints: []}}").await;
    world.apply(&endpoint("b")).await;
    let slice = world.field("Slice/$ID-p", "/spec/endpoints/1/name", "b").await;
    assert_eq!(slice["spec"]["note"], "theirs");
    world.quiet().await;
    let codes: Vec<_> =
        world.take_requests().iter().filter(|request| request.is_write()).map(|request| request.code).collect();
    assert_eq!(codes, [Some(409), Some(200)]);
}

#[tokio::test]
async fn one_more_endpoint_among_five_thousand_rewrites_one_slice() {
    let world = example("endpoint-slices", &["reconciler.yaml"], true).await;
    futures::stream::iter(0..5000)
        .for_each_concurrent(4, async |number| world.apply(&endpoint(&format!("e{number}"))).await)
        .await;
    world.patch("Namespace/$ID", "{metadata: {labels: {example.com/slices: enabled}}}").await;
    let engine = world.start().await;
    engine.metric("evenkeel_parents ready", |count| count == 1.0).await;
    let sizes = async || -> Vec<_> {
        world.list("Slice", "").await.iter().map(|slice| slice["spec"]["endpoints"].as_array().unwrap().len()).collect()
    };
    assert_eq!(sizes().await.iter().sum::<usize>(), 5000);
    assert!(sizes().await.iter().all(|size| *size <= 100));
    world.take_writes().await;
    let passes = engine.metric("evenkeel_reconciles done", |_| true).await;
    world.apply(&endpoint("a-new-one")).await;
    eventually("the new endpoint", async || (sizes().await.iter().sum::<usize>() == 5001).then_some(())).await;
    engine.metric("evenkeel_reconciles done", |count| count > passes).await;
    assert_eq!(world.take_writes().await.len(), 1);
}

#[tokio::test]
async fn resource_group_writes_exactly_once_for_each_real_change() {
    const GROUP: &str = "ResourceGroup/g";
    let world = example("resource-group", &["reconciler.yaml"], true).await;
    let engine = world.start_with(&["--reconcile-timeout=5s"]).await;
    world.apply("{apiVersion: example.com/v1, kind: ResourceGroup, metadata: {name: g}, spec: {resources: [{group: tests.io, kind: Gadget, name: x}]}}").await;
    engine.logs("WaitingForApplier").await;
    assert_eq!(world.take_writes().await, [""; 0]);

    let one_write = async |state: Value| {
        let group = world.field(GROUP, "/status/resourceStatuses/0/status", state).await;
        assert_eq!(
            (&group["status"]["observedGeneration"], &group["status"]["resourceStatuses"][0]["actuation"]),
            (&json!(1), &json!("Succeeded"))
        );
        assert!(has_condition(&group, "Reconciling=False/FinishReconciling"));
        assert_eq!(world.take_writes().await, ["PATCH resourcegroups/g/status"]);
    };
    world.patch(GROUP, "{status: {observedGeneration: 1, resourceStatuses: [{group: tests.io, kind: Gadget, name: x, actuation: Succeeded}]}}").await;
    one_write(json!("NotFound")).await;
    world.apply("{apiVersion: tests.io/v1, kind: Gadget, metadata: {name: x}}").await;
    one_write(json!("Current")).await;
    world.patch("Gadget/x", "{spec: {irrelevant: change}}").await;
    world.patch("Gadget/x", "{status: {conditions: [{type: Stalled, status: 'True'}]}}").await;
    one_write(json!("Failed")).await;
    world.patch(GROUP, "{metadata: {annotations: {example.com/status: disabled}}}").await;
    one_write(Value::Null).await;
    world.patch(GROUP, "{metadata: {annotations: null}}").await;
    one_write(json!("Failed")).await;

    world.fail("GET secrets", Fault::Delay(Duration::from_secs(12)), 1);
    world.patch(GROUP, "{spec: {resources: [{kind: Secret, name: x}]}}").await;
    world.patch(GROUP, "{status: {observedGeneration: 2}}").await;
    world.is(GROUP, "Reconciling=False/ExceedTimeout").await;
    world.is(GROUP, "Reconciling=False/FinishReconciling").await;
}

#[tokio::test]
async fn wait_for_crds_waits_quietly_honours_its_timeout_and_starts_when_they_arrive() {
    let world = example("wait-for-crds", &["reconciler.yaml"], false).await;
    let exited = world.command(&["run", world.rules(), "--crd-timeout=1s", "--exit-on-crd-timeout"]).await.exits(1);
    assert!(
        exited
            .stderr
            .contains(&world.localise("still no established CRD for Backend.example.com (v1), Route.example.com (v1)"))
    );

    // A CRD whose short name is taken exists, but is not established.
    let (backends, routes) = read("examples/wait-for-crds/crds.yaml")
        .split_once("\n---\n")
        .map(|(a, b)| (a.to_owned(), b.to_owned()))
        .unwrap();
    world
        .install_crd(
            &crd("example.com", "Squatter", ANYTHING)
                .replace("plural: squatters", "plural: squatters, shortNames: [rt]"),
        )
        .await;
    world.apply(&routes.replace("plural: routes", "plural: routes, shortNames: [rt]")).await;
    let engine = world.start_with(&["--crd-timeout=4s"]).await;
    world.quiet().await;
    world.take_requests();
    engine.logs("still no established CRD").await;
    world.assert_silent().await;
    assert_eq!(engine.lines_with("waiting for the CRDs of Backend").len(), 1);

    world.install_crd(&backends).await;
    world.apply(&read("examples/wait-for-crds/sample.yaml")).await;
    engine.logs("still no established CRD for Route").await;
    assert_eq!(world.take_writes().await, [""; 0]);
    world.delete("CustomResourceDefinition/squatters.example.com").await;
    world.is("Backend/shop", "Ready").await;
    world.install_crd(&crd("example.com", "Monitor", ANYTHING)).await;
    world.exists("Monitor/shop").await;
}

const WEBHOOK: &str = "ValidatingWebhookConfiguration/$ID.main";

async fn mesh(edit: impl Fn(String) -> String) -> (World, Engine) {
    let world = World::new().await;
    world.write("reconciler.yaml", &edit(read("examples/mesh-control-plane/reconciler.yaml")));
    let engine = world.start().await;
    world.apply(&read("examples/mesh-control-plane/sample.yaml")).await;
    world.is("Mesh/main", "Ready").await;
    world.take_writes().await;
    (world, engine)
}

async fn flip_policy(world: &World, times: usize) {
    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    for _ in 0..times {
        ticks.tick().await;
        let flip = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $ID.main}, \
            webhooks: [{name: validation.example.com, failurePolicy: Fail}]}";
        world.apply_as("control-plane", flip).await;
    }
}

#[tokio::test]
async fn mesh_with_ignore_never_writes_for_the_policy_and_stops_reconciling() {
    let (world, engine) = mesh(|definition| definition).await;
    flip_policy(&world, 10).await;
    world.assert_silent().await;
    world.patch("Mesh/main", "{spec: {timeoutSeconds: 5}}").await;
    assert_eq!(world.field(WEBHOOK, "/webhooks/0/timeoutSeconds", 5).await["webhooks"][0]["failurePolicy"], "Fail");
    world.is("Mesh/main", "Ready").await;
    world.take_writes().await;
    let passes = engine.metric("evenkeel_reconciles", |_| true).await;
    world.assert_silent().await;
    assert_eq!(engine.metric("evenkeel_reconciles", |_| true).await, passes);
}

#[tokio::test]
async fn mesh_without_ignore_draws_at_most_ten_writes_from_a_rival_and_names_the_fix() {
    let (world, _engine) = mesh(|definition| definition.replace("ignore:", "# ignore:")).await;
    flip_policy(&world, 150).await;
    let message = world.is("Mesh/main", "Contested").await;
    assert!(
        message.contains("manager control-plane") && message.contains(r#"ignore: ["$.webhooks[*].failurePolicy"]"#),
        "{message}"
    );
    let writes = world.take_writes().await;
    assert!(writes.len() <= 10, "{writes:?}");
    world.write("reconciler.yaml", &read("examples/mesh-control-plane/reconciler.yaml"));
    world.wait("Mesh/main", |mesh| has_condition(mesh, "Ready") && condition(mesh, "Contested").is_null()).await;
    assert_eq!(world.take_writes().await, ["PATCH meshes/main/status"]);
}

#[tokio::test]
async fn mesh_transition_times_never_go_back_under_a_lagging_watch() {
    let (world, _engine) = mesh(|definition| definition).await;
    world.proxy.set_lag("meshes", Duration::from_secs(3));
    let (mut states, mut times) = (world.states("Mesh/main"), vec![]);
    let toggle = async {
        for (version, wanted) in
            [("pending", "Ready=False"), ("2", "Ready"), ("pending", "Ready=False"), ("3", "Ready")]
        {
            world.patch("Mesh/main", &format!("{{spec: {{version: '{version}'}}}}")).await;
            world.is("Mesh/main", wanted).await;
        }
        world.quiet().await;
    };
    let record = async {
        while let Some(state) = states.next().await {
            times.push(condition(&state, "Ready")["lastTransitionTime"].as_str().unwrap().to_owned());
        }
    };
    tokio::select! { () = toggle => {}, () = record => {} }
    times.dedup();
    assert!(times.is_sorted() && times.len() >= 4, "{times:?}");
}

#[tokio::test]
async fn optional_workload_retires_with_one_delete_and_tells_failures_apart() {
    const RETIRE: &str = "{spec: {retired: true}}";
    let world = example("optional-workload", &["stay-available.yaml", "remove-conditions.yaml"], true).await;
    let engine = world.start().await;
    world.apply(&read("examples/optional-workload/sample.yaml")).await;
    for workload in ["Workload/login", "Workload/tokens"] {
        world.is(workload, "Ready").await;
    }
    world.patch("Deployment/tokens", "{metadata: {finalizers: [tests.io/hold]}}").await;
    world.take_writes().await;
    world.patch("Feature/legacy-login", RETIRE).await;
    world.gone("Deployment/login").await;
    for wanted in
        ["ApiDeploymentAvailable=True/Retired", "ApiDeploymentDegraded=False", "ApiWorkloadDegraded=False", "Ready"]
    {
        world.is("Workload/login", wanted).await;
        world.is("Workload/tokens", wanted).await;
    }
    world.delete("Feature/legacy-login").await;
    world.is("Workload/tokens", "Reconciled=False/FeatureMissing").await;
    world.wait("Deployment/tokens", |app| app["metadata"]["finalizers"] == json!(["tests.io/hold"])).await;
    world.patch("Deployment/tokens", "{metadata: {finalizers: null}}").await;
    world.gone("Deployment/tokens").await;
    world.quiet().await;
    let prefixed = |workload: &Value| workload["status"]["conditions"].to_string().matches("\"Api").count();
    assert_eq!(prefixed(&world.get("Workload/tokens").await), 4, "the precondition does not hold");
    world
        .apply("{apiVersion: example.com/v1, kind: Feature, metadata: {name: legacy-login}, spec: {retired: true}}")
        .await;
    world.wait("Workload/tokens", |workload| prefixed(workload) == 0).await;
    let mut deletes: Vec<_> =
        world.take_writes().await.into_iter().filter(|write| !write.ends_with("status")).collect();
    deletes.sort();
    assert_eq!(deletes, ["DELETE deployments/login", "DELETE deployments/tokens"]);

    world.patch("Feature/legacy-login", "{spec: {retired: false}}").await;
    world.is("Workload/tokens", "ApiDeploymentAvailable=True/AsExpected").await;
    world.is("Workload/login", "ApiDeploymentAvailable=True/AsExpected").await;
    world.fail("DELETE", Fault::Refuse(500), usize::MAX);
    world.patch("Feature/legacy-login", RETIRE).await;
    world.is("Workload/login", "ApiWorkloadDegraded=True/DeleteFailed").await;
    engine.logs("cannot delete Deployment").await;
    world.fail("deployments/", Fault::Refuse(500), usize::MAX);
    assert!(world.is("Workload/login", "ApiWorkloadDegraded=True/ReadFailed").await.contains("cannot read"));
    world.proxy.heal();
    world.is("Workload/login", "Ready").await;
}
