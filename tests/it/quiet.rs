//! Guarantees 1 to 5: it converges, then goes silent.

use std::time::Duration;

use crate::support::*;

#[tokio::test]
async fn twenty_parents_cost_sixty_writes_then_none_even_after_a_restart() {
    let world = World::with(&format!(
        "{ONE_CHILD}
      - id: account
        object: {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: $NAME}}}}"
    ))
    .await;
    let engine = world.start().await;
    world.take_requests();
    for number in 0..20 {
        world.thing(&format!("p{number}"), "{value: 1}").await;
    }
    engine.metric("evenkeel_parents ready", |count| count == 20.0).await;
    world.quiet().await;
    let requests = world.take_requests();
    assert_eq!((requests.len(), requests.iter().filter(|request| request.is_write()).count()), (60, 60));
    world.assert_silent().await;
    assert!(world.list("Event", "").await.is_empty());
    assert_eq!(world.get("Thing/p0").await["metadata"]["finalizers"], Value::Null);
    world.restart_quietly(engine, 20).await;
}

#[tokio::test]
async fn a_finalizer_costs_one_more_write_and_once_costs_two() {
    let world = World::with(
        "
        children:
          - id: role
            when: parent.spec.role
            object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID}}
          - id: seed
            when: not parent.spec.role
            ownership: Once
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}}",
    )
    .await;
    let _engine = world.start().await;
    world.thing("a", "{role: true}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(
        world.take_writes().await,
        ["PATCH things/a", &format!("PATCH clusterroles/{}", world.id), "PATCH things/a/status"]
    );
    world.thing("b", "{role: false}").await;
    world.is("Thing/b", "Ready").await;
    assert_eq!(
        world.take_writes().await,
        ["PATCH configmaps/b", "PATCH things/b", "PATCH configmaps/b", "PATCH things/b/status"]
    );
}

#[tokio::test]
async fn status_is_written_only_when_it_differs_and_foreign_parts_survive() {
    for kind in ["Thing", "Gadget"] {
        let world = World::new().await;
        let spec = "
            status:
              fields: {echo: '${{ parent.spec.value }}'}
              conditions:
                - type: Big
                  cases: [{status: '${{ parent.spec.value > 10 }}', message: 'it is ${{ parent.spec.value }}'}]";
        world.write("rules.yaml", &things("$ID", spec).replace("Thing", kind));
        let (target, old) = (format!("{kind}/a"), "2001-01-01T00:00:00Z");
        world
            .apply(&format!("{{apiVersion: tests.io/v1, kind: {kind}, metadata: {{name: a}}, spec: {{value: 1}}}}"))
            .await;
        let conditions =
            format!("[{{type: Theirs, status: 'True'}}, {{type: Big, status: 'False', lastTransitionTime: '{old}'}}]");
        world.patch(&target, &format!("{{status: {{theirs: 1, conditions: {conditions}}}}}")).await;
        let _engine = world.start().await;
        world.is(&target, "Ready").await;
        world.patch(&target, "{spec: {value: 2}}").await;
        let object = world.field(&target, "/status/echo", 2).await;
        assert_eq!(condition(&object, "Big")["lastTransitionTime"], old);
        assert!(has_condition(&object, "Theirs") && object["status"]["theirs"] == 1);
        assert_eq!(world.take_writes().await.len(), 2);

        world.patch(&target, "{metadata: {labels: {unrelated: change}}}").await;
        world.assert_silent().await;
        world.patch(&target, "{spec: {value: 11}}").await;
        world.is(&target, "Big").await;
        assert_ne!(condition(&world.get(&target).await, "Big")["lastTransitionTime"], old);
    }
}

#[tokio::test]
async fn a_status_field_that_the_server_prunes_is_reported_once() {
    let world = World::new().await;
    world.install_crd(&crd("example.com", "Narrow", "{type: object, properties: {kept: {type: integer}}}")).await;
    let spec = "\nstatus: {builtin: [], fields: {kept: 1, lost: 2}}";
    world.write("rules.yaml", &things("$ID", spec).replace("tests.io/v1, kind: Thing", "example.com/v1, kind: Narrow"));
    world.apply("{apiVersion: example.com/v1, kind: Narrow, metadata: {name: a}}").await;
    let engine = world.start().await;
    engine.logs("status.lost is not in the schema").await;
    world.requests_until(|requests| requests.iter().any(|request| describe(request) == "POST events")).await;
    assert_eq!(world.take_writes().await, ["PATCH narrows/a/status", "POST events"]);
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_lagging_watch_causes_no_write() {
    let world = World::with(ONE_CHILD).await;
    let engine = world.start().await;
    world.proxy.set_lag("configmaps", Duration::from_secs(4));
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Ready").await;
    // Each of these brings a pass while the watch still shows no child, or an old one.
    for value in 2..4 {
        world.patch("Thing/a", &format!("{{spec: {{value: {value}}}}}")).await;
        world.is("Thing/a", "Ready").await;
    }
    // The watch keeps its order, so once this arrives, all the stale events have.
    world.patch("ConfigMap/a", "{data: {value: edited}}").await;
    world.field("ConfigMap/a", "/data/value", "3").await;
    let each = ["PATCH configmaps/a", "PATCH things/a/status"];
    assert_eq!(world.take_writes().await, [&each[..], &each, &each, &each[..1]].concat());
    assert_eq!(engine.metric("evenkeel_conflicts", |_| true).await, 0.0);
}

#[tokio::test]
async fn an_event_that_overtakes_its_answer_costs_no_pass_and_hides_no_edit() {
    let world = World::with(ONE_CHILD).await;
    // Other tests' Things would cost passes too.
    let engine = world.start_with(&["--watch-namespace", &world.id]).await;
    world.proxy.set_rule(|request| request.is_write().then_some(Fault::DelayAfter(Duration::from_secs(1))));
    world.thing("a", "{value: 1}").await;
    engine.metric("evenkeel_reconciles_total done", |passes| passes > 0.0).await;
    world.quiet().await;
    assert_eq!(engine.metric("evenkeel_reconciles_total", |_| true).await, 1.0);

    // Each edit is made while the answer to the engine's write of that object is still on its way.
    world.thing("b", "{value: 1}").await;
    world.exists("ConfigMap/b").await;
    world.patch("ConfigMap/b", "{data: {value: edited}}").await;
    world.field("ConfigMap/b", "/data/value", "1").await;
    world.thing("c", "{value: 1}").await;
    world.is("Thing/c", "Ready").await;
    world.patch("Thing/c", "{spec: {value: 2}}").await;
    world.field("ConfigMap/c", "/data/value", "2").await;
}

#[tokio::test]
async fn of_hundreds_of_children_only_the_changed_one_is_written() {
    let world = World::with(
        "
    children:
      - id: config
        forEach: range(400)
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: 'c${{ item }}'}, data: {value: '${{ item == parent.spec.value }}'}}",
    )
    .await;
    let _engine = world.start().await;
    world.thing("a", "{value: -1}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.take_writes().await.len(), 401);
    world.patch("Thing/a", "{spec: {value: 7}}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(world.take_writes().await, ["PATCH configmaps/c7", "PATCH things/a/status"]);
}

#[tokio::test]
async fn a_fight_slows_only_its_child_and_clears_when_it_ends() {
    let world = World::with(&format!(
        "{ONE_CHILD}
      - id: other
        object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: other}}, data: {{value: ours}}}}"
    ))
    .await;
    let engine = world.start().await;
    world.thing("a", "{value: ours}").await;
    world.is("Thing/a", "Ready").await;
    for _ in 0..6 {
        world.field("ConfigMap/a", "/data/value", "ours").await;
        world.patch("ConfigMap/a", "{data: {value: theirs}}").await;
    }
    let message = world.is("Thing/a", "Contested").await;
    assert!(
        message.contains("the manager rival keeps changing data.value of ConfigMap")
            && message.contains(r#"ignore: ["$.data.value"]"#),
        "{message}"
    );
    engine.metric("evenkeel_contested_children", |count| count == 1.0).await;
    assert_eq!(world.get("ConfigMap/a").await["data"]["value"], "theirs");

    world.patch("ConfigMap/other", "{data: {value: theirs}}").await;
    world.field("ConfigMap/other", "/data/value", "ours").await;
    world.take_writes().await;
    world.patch("Thing/a", "{spec: {value: new}}").await;
    world.requests_until(|requests| requests.iter().any(|request| request.is_write())).await;
    assert_eq!(describe(&world.take_requests()[0]), "PATCH configmaps/a", "the parent's own change is not delayed");
    world.wait("Thing/a", |thing| has_condition(thing, "Ready") && condition(thing, "Contested").is_null()).await;
}

#[tokio::test]
async fn a_definition_that_feeds_on_its_own_output_is_slowed() {
    let world = World::with(
        "
        children:
          - id: counter
            when: parent.spec.child
            object:
              apiVersion: v1
              kind: ConfigMap
              metadata: {name: $NAME}
              data: {count: '${{ children.counter.data.count | default(0) | int + 1 }}'}
        status:
          fields: {count: '${{ 0 if parent.spec.child else parent.status.count | default(0) + 1 }}'}",
    )
    .await;
    let _engine = world.start().await;
    for (name, child, path) in [("a", true, "data.count"), ("b", false, "status.count")] {
        world.thing(name, &format!("{{child: {child}}}")).await;
        let message = world.is(&format!("Thing/{name}"), "Contested").await;
        assert!(message.contains("feeds on its own output") && message.contains(path), "{message}");
        assert_eq!(world.take_writes().await.len(), 6);
    }
    assert_eq!(world.get("ConfigMap/a").await["data"]["count"], "5");
}

#[tokio::test]
async fn a_child_that_is_unwanted_by_existing_is_slowed() {
    let world = World::with(&format!("{ONE_CHILD}\n        when: children.config is not defined")).await;
    let _engine = world.start().await;
    world.thing("a", "{value: 1}").await;
    assert!(world.is("Thing/a", "Contested").await.contains("whether it is wanted"));
    assert_eq!(world.take_writes().await.len(), 11);
}

#[tokio::test]
async fn a_loop_of_new_names_or_of_replacements_is_slowed() {
    let count = "'${{ children.counter.data.count | default(0) | int + 1 }}'";
    let replaced = format!("metadata: {{name: counter}}, immutable: true, data: {{count: {count}}}");
    let renamed = format!("metadata: {{name: {}}}, data: {{count: {count}}}", count.replace("'$", "'name$"));
    let uids = "'${{ inputs.all | map(attribute=\"metadata.uid\") | join }}'";
    let listed = format!("metadata: {{name: counter, labels: {{a: b}}}}, immutable: true, data: {{uids: {uids}}}");
    let inputs = "inputs: [{id: all, apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {a: b}}}]";
    // A renamed object is made before the old one goes, so a round of it takes two deletes, and at times more.
    for (body, most) in [(replaced, 22), (listed, 22), (renamed, 100)] {
        let object = format!("{{apiVersion: v1, kind: ConfigMap, {body}}}");
        let world =
            World::with(&format!("\n{inputs}\nchildren: [{{id: counter, onImmutable: Recreate, object: {object}}}]"))
                .await;
        let _engine = world.start().await;
        world.thing("a", "{}").await;
        assert!(world.is("Thing/a", "Contested").await.contains("feeds on its own output"));
        let deletes = world.take_writes().await.iter().filter(|write| write.starts_with("DELETE")).count();
        assert!((1..=most).contains(&deletes), "{deletes}");
        assert_eq!(world.list("ConfigMap", "evenkeel.dev/parent").await.len(), 1);
    }
}
