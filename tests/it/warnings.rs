//! What the server warns of is shown, and costs nothing.

use crate::support::*;

#[tokio::test]
async fn the_servers_warnings_are_shown_once_and_without_a_secrets_value() {
    let world = World::with(
        "
        inputs: [{id: old, apiVersion: example.com/v1, kind: Relic, selector: {}}]
        children:
          - id: pods
            readyWhen: true
            object:
              apiVersion: apps/v1
              kind: Deployment
              metadata: {name: $NAME}
              spec:
                replicas: ${{ inputs.old | length }}
                selector: {matchLabels: {app: a}}
                template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: app}]}}
          - {id: key, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}, stringData: {key: hunter2}}}",
    )
    .await;
    let deprecated = "served: true, deprecated: true, deprecationWarning: relics retire soon,";
    world.install_crd(&crd("example.com", "Relic", ANYTHING).replace("served: true,", deprecated)).await;
    world.patch("Namespace/$ID", "{metadata: {labels: {pod-security.kubernetes.io/warn: restricted}}}").await;
    let mut quoting = world.policy("quoting", "CREATE", "secrets", "false", "weak");
    quoting[0]["spec"]["validations"][0]["messageExpression"] = json!("'weak: ' + string(object.data.key)");
    quoting[1]["spec"]["validationActions"] = json!(["Warn"]);
    for object in quoting {
        world.apply(&object.to_string()).await;
    }
    for name in ["a", "b", "c"] {
        world.thing(name, "{}").await;
    }
    let (security, old) = (r#"would violate PodSecurity "restricted:latest""#, "relics retire soon");
    let leaks = |text: &str| text.contains("hunter2") || text.contains("aHVudGVyMg");

    let warnings = eventually("the policy is in force", async || {
        let output = world.command(&["diff", world.rules(), "-o", "json"]).await.exits(1);
        let warnings = serde_json::from_str::<Value>(&output.stdout).unwrap()["warnings"].take();
        (warnings.as_array().unwrap().len() == 3).then_some(warnings)
    })
    .await;
    assert!(!leaks(&warnings.to_string()) && !warnings.to_string().contains("weak"), "{warnings}");
    assert_eq!(warnings[2], json!({"definition": null, "message": old, "objects": []}));
    let grouped = format!("Deployment {}/a and 2 more: {security}", world.id);
    for (arguments, code, expected) in [
        (&["diff", world.rules()][..], 1, &*grouped),
        (&["diff", world.rules(), "-o", "markdown"], 1, &grouped),
        (&["explain", "thing/a", world.rules()], 0, security),
    ] {
        let shown = world.command(arguments).await.exits(code).stdout;
        assert!(shown.contains(expected) && shown.contains(old) && !leaks(&shown), "{shown}");
    }
    assert!(world.list("Secret", "").await.is_empty());

    world.take_requests();
    let engine = world.start().await;
    for name in ["a", "b", "c"] {
        world.is(&format!("Thing/{name}"), "Ready").await;
    }
    assert_eq!(world.take_writes().await.len(), 9);
    engine.metric(&format!("evenkeel_api_warnings_total {}", world.id), |count| count == 6.0).await;
    let lines = engine.lines_with("the server warns");
    assert!(lines.len() == 3 && !leaks(&lines.concat()), "{lines:#?}");
    assert_eq!(engine.lines_with(old).len(), 1);
    let line: Value = serde_json::from_str(&engine.logs("PodSecurity").await).unwrap();
    assert_eq!(line["definition"], *world.id);
    assert_eq!(line["object"], format!("Deployment {}", line["parent"].as_str().unwrap()));
}
