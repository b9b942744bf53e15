//! The engine's own text holds no value of a Secret, however others spell it and whenever it was current.

use crate::support::*;

#[tokio::test]
async fn a_secrets_value_never_shows_in_the_engines_own_text() {
    let world = World::with("
        inputs: [{id: secret, apiVersion: v1, kind: Secret, name: source}]
        vars: {password: '${{ inputs.secret.data.password | b64decode }}'}
        children:
          - id: echoed
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME, labels: {bad: '${{ vars.password }}'}}}
          - id: mistyped
            object: {apiVersion: v1, kind: Secret, metadata: {name: mistyped}, immutable: '${{ vars.password }}'}
          - id: indexed
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: indexed}, data: {a: '${{ parent.spec[vars.password] }}'}}
          - id: copy
            object: {apiVersion: v1, kind: Secret, metadata: {name: copy}, data: '${{ inputs.secret.data }}'}").await;
    world
        .apply("{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {password: \"hunter2\\u200b\\e\\u00a0is \\\"it\\\"\"}}")
        .await;
    world.thing("a", "{}").await;
    let diff = world.command(&["diff", world.rules()]).await.exits(2);
    let engine = world.start_with(&["--log-level=debug"]).await;
    let message = world.is("Thing/a", "Stalled").await;
    for kept in ["metadata.labels: invalid value (the rest", ".immutable: expected boolean (the rest", "spec['***']"] {
        assert!(message.contains(kept), "{message}");
    }
    engine.logs("not reconciled").await;
    let explained = world.command(&["explain", "thing/a", world.rules()]).await.exits(0);
    let everything = [
        diff.stdout,
        diff.stderr,
        explained.stdout,
        engine.lines_with("").concat(),
        engine.http("/metrics").await.1,
        world.get("Thing/a").await.to_string(),
    ]
    .concat();
    assert!(!everything.contains("hunter2") && !everything.contains("aHVudGVyMi"), "{everything}");
}

#[tokio::test]
async fn what_others_say_near_a_secret_is_left_out_so_a_rotation_leaks_nothing() {
    let world = World::with("
        inputs: [{id: login, apiVersion: v1, kind: Secret, name: login}]
        children:
          - id: user
            object: {apiVersion: tests.io/v1, kind: Gadget, metadata: {name: user}, spec: {secret: '${{ inputs.login.metadata.name }}'}}
          - id: holder
            object: {apiVersion: v1, kind: ConfigMap, metadata: {name: holder}, data: {key: '${{ inputs.login.data.key | b64decode }}'}}
          - id: reader
            object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: reader, annotations: {key: '${{ children.holder.data.key }}'}}}").await;
    let login = async |key: &str| {
        world
            .apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{key: {key}}}}}"))
            .await;
    };
    login("tangerine").await;
    let engine = world.start_with_thing("{}").await;
    world
        .patch(
            "Gadget/user",
            "{status: {conditions: [{type: Ready, status: 'False', reason: Refused, message: bad tangerine}]}}",
        )
        .await;
    assert!(
        world.is("Thing/a", "Ready=False").await.contains("user is not ready: Refused (the rest may quote a Secret")
    );

    let mut policy = world.policy("frozen", "UPDATE", "serviceaccounts", "false", "no");
    policy[0]["spec"]["validations"][0]["messageExpression"] =
        "request.operation == 'UPDATE' ? 'it was ' + oldObject.metadata.annotations.key : 'no'".into();
    world.enforce(policy).await;
    let refusal = world.try_patch("ServiceAccount/reader", "{metadata: {labels: {a: b}}}").await.unwrap_err();
    assert!(refusal.to_string().contains("it was tangerine"), "{refusal}");
    login("pomegranate").await;
    assert!(world.is("Thing/a", "Stalled").await.contains("-frozen' denied request (the rest"));
    engine.logs("not reconciled").await;
    let mut said = vec![engine.lines_with("").concat(), world.get("Thing/a").await.to_string()];
    for arguments in [&["explain", "thing/a", world.rules()][..], &["explain", "thing/a"]] {
        said.push(world.command(arguments).await.exits(0).stdout);
    }
    assert!(said[2].contains("Refused") && !said.concat().contains("tangerine"), "{said:?}");

    // The Gadget holds only the Secret's name, so what the server says of it is safe.
    world.enforce(world.policy("closed", "CREATE", "gadgets", "false", "ask the platform team")).await;
    world.delete("Gadget/user").await;
    world.wait("Thing/a", |parent| parent["status"].to_string().contains("ask the platform team")).await;
}
