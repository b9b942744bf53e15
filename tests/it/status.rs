//! A status says nothing that is no longer so, and is `Stalled` only for what does not pass by itself.

use futures::StreamExt;

use crate::support::*;

/// Makes the server merge the engine's entry in `managedFields` with the oldest others.
async fn crowd_out(world: &World, kind: &str, name: &str) {
    // Entries are sorted by whole seconds and then by name, so the engine's is the oldest.
    for number in 0..12 {
        let patch = json!({"metadata": {"labels": {format!("tool-{number}"): fastrand::u32(..).to_string()}}});
        world.patch_through(&format!("tests.io/v1/{kind}/{name}"), &format!("tool-{number}"), &patch).await;
    }
    let parent = world.get(&format!("{kind}/{name}")).await;
    assert!(parent["metadata"]["managedFields"].to_string().contains("ancient-changes"));
}

fn types(parent: &Value) -> Vec<&str> {
    let conditions = parent["status"]["conditions"].as_array().into_iter().flatten();
    conditions.filter_map(|condition| condition["type"].as_str()).collect()
}

/// Waits until the parent is ready, and asserts that it is never `Stalled` on the way.
async fn settles(mut states: impl futures::Stream<Item = Value> + Unpin) {
    loop {
        let state = tokio::time::timeout(PATIENCE, states.next()).await.expect("it never became ready").unwrap();
        assert!(condition(&state, "Stalled").is_null(), "{state}");
        if has_condition(&state, "Ready") {
            return;
        }
    }
}

/// A definition over the objects of this test that have the label `by` with this value.
fn selecting(api_version: &str, kind: &str, by: &str, status: &str) -> String {
    let parent = format!("apiVersion: {api_version}, kind: {kind}, selector: {{matchLabels: {{by: {by}}}}},");
    things(&format!("$ID-{by}"), &format!("\nstatus: {status}"))
        .replace("apiVersion: tests.io/v1, kind: Thing,", &parent)
}

#[tokio::test]
async fn stalled_and_a_field_go_even_if_the_server_has_forgotten_who_wrote_them() {
    let world =
        World::with(&format!("{ONE_CHILD}\n    status: {{fields: {{a: {{note: '${{{{ parent.spec.note }}}}'}}}}}}"))
            .await;
    let engine = world.start().await;
    world.thing("a", "{note: x}").await;
    world.is("Thing/a", "Stalled").await;
    drop(engine);
    crowd_out(&world, "Thing", "a").await;
    world.thing("a", "{value: 1}").await;
    let engine = world.start().await;
    world.is("Thing/a", "Ready").await;
    let parent = world.get("Thing/a").await;
    assert_eq!((types(&parent), &parent["status"]["a"]), (vec!["Reconciled", "Ready"], &Value::Null));
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_forgotten_status_is_claimed_so_that_it_goes_when_the_definition_drops_it() {
    let status = "\nstatus: {fields: {old: 1, moving: '${{ parent.spec.a }}'}, conditions: [{type: Old, cases: []}]}";
    let world = World::with(status).await;
    let _engine = world.start_with_thing("{a: 1}").await;
    world.patch("Thing/a", "{status: {theirs: 1}}").await;
    for round in [2, 3] {
        crowd_out(&world, "Thing", "a").await;
        world.quiet().await;
        world.thing("a", &format!("{{a: {round}}}")).await;
        assert_eq!(world.field("Thing/a", "/status/moving", round).await["status"]["old"], 1);
    }
    world.define("\nstatus: {builtin: [Ready]}");
    let parent = world.field("Thing/a", "/status/old", Value::Null).await;
    let status = &parent["status"];
    assert_eq!((types(&parent), &status["moving"], &status["theirs"]), (vec!["Ready"], &Value::Null, &json!(1)));
}

#[tokio::test]
async fn a_rule_of_the_definition_does_not_keep_ready_true_beside_stalled() {
    let rule = "status: {conditions: [{type: Ready, cases: [{status: true, reason: Always}]}]}";
    let world = World::with(&format!("{ONE_CHILD}\n    {rule}")).await;
    let _engine = world.start_with_thing("{value: 1}").await;
    world.thing("a", "{other: 1}").await;
    world.is("Thing/a", "Stalled").await;
    world.is("Thing/a", "Ready=False/RenderError").await;
}

#[tokio::test]
async fn a_parent_that_passes_to_another_definition_gets_that_ones_status_without_a_fight() {
    let world = World::new().await;
    for by in ["one", "two"] {
        let status = format!("{{fields: {{by: {by}, echo: '${{{{ parent.spec.a }}}}'}}}}");
        world.write(&format!("{by}.yaml"), &selecting("tests.io/v1", "Thing", by, &status));
    }
    let engine = world.start().await;
    world.thing("a", "{a: 0}").await;
    for (round, by) in [(1, "one"), (2, "two"), (3, "one")] {
        world.patch("Thing/a", &format!("{{metadata: {{labels: {{by: {by}}}}}}}")).await;
        world.field("Thing/a", "/status/by", by).await;
        world.thing("a", &format!("{{a: {round}}}")).await;
        world.field("Thing/a", "/status/echo", round).await;
        world.is("Thing/a", "Ready").await;
    }
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn two_engines_with_one_definition_name_and_different_selectors_do_not_fight() {
    let world = World::new().await;
    let mut engines = vec![];
    for by in ["one", "two"] {
        let file = format!("{by}.yaml");
        world.write(&file, &selecting("tests.io/v1", "Thing", by, "{}").replace(&format!("$ID-{by}"), "$ID"));
        let engine = Engine::spawn(&world.proxy.kubeconfig, &world.id, &[&format!("{}/{file}", world.rules())]);
        engine.ready().await;
        engines.push(engine);
    }
    world.take_requests();
    world.apply("{apiVersion: tests.io/v1, kind: Thing, metadata: {name: a, labels: {by: one}}}").await;
    world
        .requests_until(|requests| requests.iter().filter(|one| one.is_write() && one.code == Some(200)).count() >= 3)
        .await;
    world.quiet().await;
    assert!(has_condition(&world.get("Thing/a").await, "Ready"));
}

#[tokio::test]
async fn a_parent_that_stops_matching_is_no_longer_ready_and_its_next_operator_is_not_contradicted() {
    for kind in ["Thing", "Gadget"] {
        let (world, parent) = (World::new().await, format!("{kind}/a"));
        world.write("rules.yaml", &selecting("tests.io/v1", kind, "us", "{fields: {kept: 1}}"));
        let _engine = world.start().await;
        world
            .apply(&format!("{{apiVersion: tests.io/v1, kind: {kind}, metadata: {{name: a, labels: {{by: us}}}}}}"))
            .await;
        world.is(&parent, "Ready").await;
        world.patch(&parent, "{metadata: {labels: null}}").await;
        world.is(&parent, "Ready=Unknown/Released").await;
        world.is(&parent, "Reconciled=Unknown/Released").await;
        assert_eq!(world.get(&parent).await["status"]["kept"], 1);

        // Any change wakes a parent of another definition too, once that has a finalizer on it.
        world.take_writes().await;
        world.patch(&parent, "{status: {conditions: [{type: Ready, status: 'True', reason: Ready}]}}").await;
        world.patch(&parent, "{metadata: {finalizers: [evenkeel.dev/other]}}").await;
        world.assert_silent().await;
    }
}

#[tokio::test]
async fn a_parent_without_a_finalizer_that_stops_matching_while_the_engine_is_down_is_no_longer_ready() {
    let world = World::new().await;
    world.write("services.yaml", &selecting("v1", "Service", "one", "{}"));
    world.write("gadgets.yaml", &selecting("tests.io/v1", "Gadget", "two", "{}"));
    let service = "{apiVersion: v1, kind: Service, metadata: {name: a, labels: {by: one}}, spec: {ports: [{port: 1}]}}";
    world.apply(service).await;
    world.apply(&service.replace("name: a, labels: {by: one}", "name: stranger")).await;
    world.apply("{apiVersion: tests.io/v1, kind: Gadget, metadata: {name: a, labels: {by: two}}}").await;
    let ready = "{type: Ready, status: 'True', reason: Ready, message: every child is ready, lastTransitionTime: '2026-01-01T00:00:00Z'}";
    let stranger = world.patch("Service/stranger", &format!("{{status: {{conditions: [{ready}]}}}}")).await;
    let (engine, parents) = (world.start().await, ["Service/a", "Gadget/a"]);
    for parent in parents {
        world.is(parent, "Ready").await;
    }
    drop(engine);
    for parent in parents {
        world.patch(parent, "{metadata: {labels: null}}").await;
    }
    let engine = world.start().await;
    for parent in parents {
        world.is(parent, "Ready=Unknown/Released").await;
    }
    world.restart_quietly(engine, 0).await;
    assert_eq!(world.get("Service/stranger").await, stranger);
}

#[tokio::test]
async fn the_parents_of_a_removed_or_released_definition_are_no_longer_ready() {
    let world = World::new().await;
    let finalized = "{}\nchildren: [{id: far, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $ID, namespace: default}}}]";
    let definitions = [("removed", "Thing", finalized), ("released", "Gadget", "{}"), ("kept", "Thing", "{}")];
    for (name, kind, rest) in definitions {
        world.write(&format!("{name}.yaml"), &selecting("tests.io/v1", kind, name, rest));
        let metadata = format!("{{name: {name}, labels: {{by: {name}}}}}");
        world.apply(&format!("{{apiVersion: tests.io/v1, kind: {kind}, metadata: {metadata}}}")).await;
    }
    let engine = world.start().await;
    for (name, kind, _) in definitions {
        world.is(&format!("{kind}/{name}"), "Ready").await;
    }
    let kept = world.get("Thing/kept").await;
    std::fs::remove_file(world.directory.path().join("removed.yaml")).unwrap();
    world.is("Thing/removed", "Ready=Unknown/Released").await;
    assert_eq!(world.get("Thing/removed").await["metadata"]["finalizers"], Value::Null);
    drop(engine);
    world.command(&["release", &world.localise("$ID-released")]).await.exits(0);
    assert!(has_condition(&world.get("Gadget/released").await, "Ready=Unknown/Released"));
    assert_eq!(world.get("Thing/kept").await, kept);
}

#[tokio::test]
async fn a_parent_whose_when_can_no_longer_be_told_is_no_longer_ready() {
    let world = World::new().await;
    world.write(
        "rules.yaml",
        &things("$ID", ONE_CHILD).replace("kind: Thing,", "kind: Thing, when: parent.spec.managed,"),
    );
    let _engine = world.start_with_thing("{managed: true, value: 1}").await;
    let child = world.uids(&["ConfigMap/a"]).await;
    world.thing("a", "{value: 2}").await;
    world.is("Thing/a", "Ready=Unknown/Released").await;
    world.assert_kept(&child).await;
    world.thing("a", "{managed: true, value: 2}").await;
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn a_right_or_room_in_a_quota_that_comes_late_is_never_stalled() {
    let world =
        World::with("\nchildren: [{id: s, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}]").await;
    world.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {secrets: 0}}}").await;
    world.field("ResourceQuota/q", "/status/used/secrets", "0").await;
    world.proxy.set_rule(|request| request.path.contains("/secrets").then_some(Fault::Refuse(403)));
    let _engine = world.start().await;
    let causes = async {
        world.thing("a", "{}").await;
        let says = async |words: &str| {
            world.wait("Thing/a", |thing| condition(thing, "Ready")["message"].to_string().contains(words)).await
        };
        says("cannot read").await;
        world.fail("PATCH secrets", Fault::Refuse(403), usize::MAX);
        says("cannot create").await;
        world.proxy.heal();
        says("exceeded quota: q").await;
        world.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {secrets: 1}}}").await;
    };
    tokio::join!(settles(world.states("Thing/a")), causes);
}

#[tokio::test]
async fn a_policy_that_waits_for_its_parameters_is_never_stalled() {
    let world =
        World::with("\nchildren: [{id: s, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}]").await;
    let [mut policy, mut binding] = world.policy("late", "CREATE", "secrets", "true", "unused");
    policy["spec"]["paramKind"] = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    binding["spec"]["paramRef"] = json!({"name": "parameters", "parameterNotFoundAction": "Deny"});
    world.enforce([policy, binding]).await;
    let _engine = world.start().await;
    let causes = async {
        world.thing("a", "{}").await;
        assert!(world.is("Thing/a", "Ready=False/Forbidden").await.contains("failed to configure"));
        world.config_map("parameters", "{}").await;
    };
    tokio::join!(settles(world.states("Thing/a")), causes);
}

#[tokio::test]
async fn an_object_that_is_about_to_make_way_is_never_stalled() {
    let world = World::with(
        "
        children:
          - {id: own, when: parent.spec.own, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: going}}}
          - {id: shared, when: parent.spec.shared, adopt: true, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: shared}}}",
    )
    .await;
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: going, finalizers: [tests.io/hold]}}").await;
    world.delete("ConfigMap/going").await;
    let _engine = world.start_with_thing("{own: false, shared: true}").await;
    let causes = async {
        world.thing("b", "{own: true, shared: true}").await;
        assert_eq!(world.is("Thing/b", "Ready=False/NotOwned").await.matches("is left alone").count(), 2);
        world.patch("ConfigMap/going", "{metadata: {finalizers: null}}").await;
        world.thing("a", "{own: false, shared: false}").await;
    };
    tokio::join!(settles(world.states("Thing/b")), causes);
}
