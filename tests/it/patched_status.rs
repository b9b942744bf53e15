//! A `Patch` manages parts of its target's status.

use kube::api::{Api, Patch, PatchParams};

use crate::support::*;

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// A `Patch` with a status, which is on while the parent is `active`.
fn patching(id: &str, identity: &str, status: &str) -> String {
    format!(
        "\n  - {{id: {id}, ownership: Patch, readyWhen: true, when: parent.spec.active, \
         object: {{{identity}, metadata: {{name: theirs}}, status: {status}}}}}"
    )
}

const GADGET: &str = "apiVersion: tests.io/v1, kind: Gadget";
const GATE: &str = "{type: Gate, status: '${{ parent.spec.open }}', reason: '${{ parent.spec.why }}'}";

/// The status, the annotations, and whether the engine still owns anything.
async fn content(world: &World, target: &str) -> Value {
    let object = world.get(target).await;
    let is_ours = object["metadata"]["managedFields"].to_string().contains("evenkeel");
    json!([object["status"], object["metadata"]["annotations"], is_ours])
}

#[tokio::test]
async fn a_gate_an_address_and_a_condition_in_an_atomic_list_are_kept_and_given_back() {
    let entries = [
        patching("pod", "apiVersion: v1, kind: Pod", &format!("{{conditions: [{GATE}]}}")),
        patching("service", "apiVersion: v1, kind: Service", "{loadBalancer: {ingress: [{ip: 192.0.2.7}]}}"),
        patching("gadget", GADGET, &format!("{{phase: Ours, load: {{busy: false}}, conditions: [{GATE}]}}")),
    ];
    let world = World::with(&format!("\nchildren:{}", entries.concat())).await;
    let theirs = format!("conditions: [{{type: Theirs, status: 'True', lastTransitionTime: '{LONG_AGO}'}}]");
    let ingress = "{loadBalancer: {ingress: [{hostname: old.test}]}}";
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}").await;
    for (identity, spec) in [
        (
            "apiVersion: v1, kind: Pod",
            "{readinessGates: [{conditionType: Gate}], containers: [{name: a, image: 'a:pending'}]}",
        ),
        (
            "apiVersion: v1, kind: Service",
            "{type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}",
        ),
        (GADGET, "{}"),
    ] {
        world.apply(&format!("{{{identity}, metadata: {{name: theirs}}, spec: {spec}}}")).await;
    }
    world.patch("Pod/theirs", &format!("{{status: {{{theirs}}}}}")).await;
    world.patch("Gadget/theirs", &format!("{{status: {{phase: Theirs, {theirs}}}}}")).await;
    let services = Api::<k8s_openapi::api::core::v1::Service>::namespaced(world.kube.clone(), &world.id);
    let balance = async |status: &str| {
        let body = parse(&format!("{{apiVersion: v1, kind: Service, status: {status}}}"));
        services.patch_status("theirs", &PatchParams::apply("balancer"), &Patch::Apply(body)).await
    };
    balance(ingress).await.unwrap();
    let targets = ["Pod/theirs", "Service/theirs", "Gadget/theirs"];
    let contents = async || futures::future::join_all(targets.map(|target| content(&world, target))).await;
    let before = contents().await;

    world.thing("a", "{active: true, open: false, why: Starting}").await;
    assert!(run(&["check", world.rules()]).await.exits(0).stdout.ends_with("0 errors, 0 warnings\n"));
    let diff = world.command(&["diff", world.rules()]).await.stdout;
    assert!(diff.contains("-  phase: Theirs") && diff.contains("192.0.2.7"), "{diff}");
    let explained = world.command(&["explain", "thing/a", world.rules()]).await.stdout;
    assert!(explained.contains("status.loadBalancer.ingress") || explained.contains("to be written"), "{explained}");
    assert_eq!(contents().await, before);

    let engine = world.start().await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.get("Service/theirs").await["status"]["loadBalancer"]["ingress"][0]["ip"], "192.0.2.7");
    assert_eq!(world.get("Gadget/theirs").await["status"]["load"], json!({"busy": false}));
    let engine = world.restart_quietly(engine, 1).await;

    // A time that someone has moved shows whether the engine sets it again.
    for target in ["Pod/theirs", "Gadget/theirs"] {
        let mut conditions = world.get(target).await["status"]["conditions"].take();
        assert_eq!((&conditions[0]["type"], &conditions[1]["status"]), (&json!("Theirs"), &json!("False")));
        conditions[1]["lastTransitionTime"] = LONG_AGO.into();
        world.patch(target, &json!({"status": {"conditions": conditions}}).to_string()).await;
    }
    for (spec, state, keeps_time) in [("open: false", "Gate=False/Warm", true), ("open: true", "Gate=True/Warm", false)]
    {
        world.thing("a", &format!("{{active: true, {spec}, why: Warm}}")).await;
        for target in ["Pod/theirs", "Gadget/theirs"] {
            let object = world.wait(target, |object| has_condition(object, state)).await;
            assert_eq!(condition(&object, "Gate")["lastTransitionTime"] == LONG_AGO, keeps_time, "{target}");
        }
    }
    for target in ["Pod/theirs", "Gadget/theirs"] {
        world.patch(target, &format!("{{status: {{{theirs}}}}}")).await;
        world.is(target, "Gate").await;
    }

    world.quiet().await;
    drop(engine);
    world.thing("a", "{active: false}").await;
    let diff = world.command(&["diff", world.rules()]).await.stdout;
    assert!(diff.contains("+  phase: Theirs") && diff.contains("hostname: old.test"), "{diff}");
    world.patch("Gadget/theirs", "{status: {phase: Later}}").await;
    let _engine = world.start().await;
    for target in targets {
        world.wait(target, |object| object["metadata"]["annotations"].is_null()).await;
    }
    let mut expected = before;
    expected[2][0]["phase"] = "Later".into();
    assert_eq!(contents().await, expected);
    balance(&ingress.replace("old", "new")).await.expect("its owner's unforced apply works again");
}

#[tokio::test]
async fn a_status_survives_lost_answers_spares_a_new_object_and_shows_a_fight() {
    let entry = patching("gadget", GADGET, &format!("{{conditions: [{GATE}]}}"));
    let world = World::with(&format!("\nchildren:{entry}")).await;
    let gadget = format!("{{{GADGET}, metadata: {{name: theirs}}}}");
    world.apply(&gadget).await;
    let role = run(&["rbac", world.rules()]).await.exits(0).stdout;
    assert!(role.contains("gadgets/status"), "{role}");
    let is_status = |request: &evenkeel::sandbox::faults::Request| describe(request) == "PATCH gadgets/theirs/status";

    // The engine dies when the server has the new value, and the record does not say so yet.
    let engine = world.start_with_thing("{active: true, open: false, why: A}").await;
    world.fail("PATCH gadgets/theirs/status", Fault::HangAfter, 1);
    world.thing("a", "{active: true, open: true, why: A}").await;
    world.is("Gadget/theirs", "Gate").await;
    drop(engine);
    world.thing("a", "{active: false}").await;
    let _engine = world.start().await;
    let object = world.wait("Gadget/theirs", |object| object["metadata"]["annotations"].is_null()).await;
    assert_eq!(object["status"], json!({}));

    // The write is on its way while the target is replaced.
    world.quiet().await;
    world.take_requests();
    world.fail("PATCH gadgets/theirs/status", Fault::Delay(std::time::Duration::from_secs(1)), 1);
    world.thing("a", "{active: true, open: true, why: B}").await;
    world.requests_until(|requests| requests.iter().any(is_status)).await;
    world.delete("Gadget/theirs").await;
    world.apply(&gadget).await;
    let object = world.wait("Gadget/theirs", |object| has_condition(object, "Gate")).await;
    assert!(object["metadata"]["annotations"].to_string().contains("type=Gate"), "the record comes first: {object}");

    let fight = async {
        loop {
            world.patch("Gadget/theirs", "{status: {conditions: [{type: Gate, status: 'False'}]}}").await;
            world.is("Gadget/theirs", "Gate").await;
        }
    };
    let message = tokio::select! {
        message = world.is("Thing/a", "Contested") => message,
        () = fight => unreachable!(),
    };
    assert!(message.contains("rival keeps changing status.conditions.Gate"), "{message}");
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
    let object = world.get("Gadget/theirs").await;
    assert!(has_condition(&object, "Gate=False") && object["metadata"]["annotations"].is_null(), "{object}");
}
