//! `--watch-namespace`, on Roles alone: it does what a cluster-wide engine does, and deletes nothing for not seeing it.

use crate::support::*;

/// From now on the binary has only the Role that `rbac` prints.
async fn on_a_role(world: &World) {
    let role = run(&["rbac", world.rules(), "--namespace", &world.id, "--name", "engine"]).await.exits(0).stdout;
    // `apply` puts the test's group in again.
    world.apply(&role.replace(&world.group, "example.com")).await;
    world.kubectl("create rolebinding engine --role=engine --serviceaccount=$ID:engine").await.exits(0);
    world.act_as("engine").await;
    let question = "auth can-i create events --as=system:serviceaccount:$ID:engine";
    eventually("the Role is in force", async || (world.kubectl(question).await.code == Some(0)).then_some(())).await;
}

#[tokio::test]
async fn an_input_over_all_namespaces_that_is_seen_in_part_causes_no_delete() {
    let world = World::with(
        "
    inputs: [{id: sources, apiVersion: v1, kind: Secret, namespace: '*', selector: {matchLabels: {for: $ID}}}]
    children:
      - id: note
        forEach: inputs.sources
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ item.metadata.name }}'}}",
    )
    .await;
    let source = async |namespace: &str, name: &str| {
        let metadata = format!("{{namespace: {namespace}, name: {name}, labels: {{for: $ID}}}}");
        world.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {metadata}}}")).await;
    };
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-far}}").await;
    source("$ID-far", "far").await;
    drop(world.start_with_thing("{}").await);
    let uids = world.uids(&["ConfigMap/far"]).await;

    on_a_role(&world).await;
    source("$ID", "near").await;
    let diff = world.command(&["diff", world.rules(), "--watch-namespace", &world.id, "--fail-on-delete"]).await;
    assert!(diff.stdout.contains("/near") && diff.stderr.contains("only some namespaces are watched"), "{diff:?}");
    let warning = "in inputs.sources lists only the watched namespaces";
    assert!(diff.stderr.contains(warning), "{diff:?}");
    let engine = world.start_with(&["--watch-namespace", &world.id]).await;
    world.exists("ConfigMap/near").await;
    assert!(world.is("Thing/a", "Ready=False/Forbidden").await.contains("only some namespaces are watched"));
    world.assert_kept(&uids).await;
    world.command(&["explain", "thing/a", world.rules(), "--watch-namespace", &world.id]).await.exits(0);
    world.delete("Thing/a").await;
    world.gone("ConfigMap/far").await;
    assert_eq!(engine.lines_with(warning).len(), 1);
}

#[tokio::test]
async fn before_delete_is_not_done_by_a_list_that_is_seen_in_part() {
    let spec = "
    inputs: [{id: users, apiVersion: v1, kind: Secret, namespace: '*', selector: {matchLabels: {for: $ID}}}]
    children:
      - id: data
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {users: '${{ inputs.users | length }}'}}
    beforeDelete:
      - id: backup
        when: inputs.users | length > 0
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: backup}}";
    let world = World::with(spec).await;
    let engine = world.start_with(&["--watch-namespace", &world.id]).await;
    for name in ["a", "b"] {
        let thing = format!("Thing/{name}");
        world.thing(name, "{}").await;
        world.is(&thing, "Ready").await;
        world.delete(&thing).await;
        assert!(world.is(&thing, "Ready=False/Forbidden").await.contains("evenkeel.dev/skip-before-delete=true"));
    }
    world.assert_kept(&world.uids(&["ConfigMap/a", "ConfigMap/b"]).await).await;
    world.kubectl("annotate things.tests.io a evenkeel.dev/skip-before-delete=true").await.exits(0);
    world.gone("Thing/a").await;

    // What only the children read holds nothing up.
    drop(engine);
    world.write("rules.yaml", &things("$ID", &spec.replace("when: inputs.users | length > 0", "when: 1 > 0")));
    let _engine = world.start_with(&["--watch-namespace", &world.id]).await;
    world.gone("Thing/b").await;
}

#[tokio::test]
async fn a_namespace_or_crd_keeps_its_orphan_mark_for_the_unseen_child_of_a_former_entry() {
    let holders = "
    children:
      - id: space
        object: {apiVersion: v1, kind: Namespace, metadata: {name: $ID-space}}
      - id: kind
        object:
          apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: parts.example.com}
          spec:
            group: example.com
            scope: Namespaced
            names: {kind: Part, plural: parts}
            versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";
    let orphan = "
      - id: part
        dependsOn: [space, kind]
        onDelete: Orphan
        object: {apiVersion: example.com/v1, kind: Part, metadata: {name: data, namespace: $ID-space}}";
    let world = World::with(&format!("{holders}{orphan}")).await;
    drop(world.start_with_thing("{}").await);
    let all = ["Namespace/$ID-space", "CustomResourceDefinition/parts.example.com", "Part/$ID-space/data"];
    let uids = world.uids(&all).await;
    world.write("rules.yaml", &things("$ID", holders));
    world.thing("a", "{edited: true}").await;
    let _engine = world.start_with(&["--watch-namespace", &world.id]).await;
    world.is("Thing/a", "Ready").await;
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
    world.assert_kept(&uids).await;
}

#[tokio::test]
async fn a_namespace_that_may_hold_unseen_orphans_is_not_deleted() {
    let space = "
    allowNamespaces: [$ID-*]
    children:
      - id: space
        when: parent.spec.space
        object: {apiVersion: v1, kind: Namespace, metadata: {name: $ID-space}}
      - id: data
        when: parent.spec.data
        onDelete: Orphan
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: data, namespace: '${{ parent.metadata.namespace }}-space'}}";
    let world = World::with(space).await;
    drop(world.start_with_thing("{space: true, data: true}").await);
    let uids = world.uids(&["Namespace/$ID-space", "ConfigMap/$ID-space/data"]).await;
    world.thing("a", "{space: true, data: false}").await;
    let _engine = world.start_with(&["--watch-namespace", &world.id]).await;
    world.is("Thing/a", "Ready").await;
    world.thing("a", "{space: false, data: false}").await;
    world.is("Thing/a", "Ready").await;
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
    world.assert_kept(&uids).await;
}

#[tokio::test]
async fn the_facts_of_a_kind_follow_its_crd_without_a_right_to_read_that() {
    let world = World::new().await;
    let spec = "
    children:
      - id: part
        object: {apiVersion: example.com/v1, kind: Part, metadata: {name: $NAME}, spec: {text: '${{ parent.spec.value }}'}}";
    let definition = things("$ID", spec).replace("tests.io/v1, kind: Thing", "example.com/v1, kind: Whole");
    let wholes = crd("example.com", "Whole", ANYTHING);
    let parts = crd("example.com", "Part", ANYTHING).replacen(
        ANYTHING,
        "{type: object, properties: {text: {type: string}}}",
        1,
    );
    world.write("rules.yaml", &definition);
    on_a_role(&world).await;
    let rules = "[{apiGroups: [example.com], resources: [wholes], verbs: [patch]}]";
    world
        .apply(&format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: more}}, rules: {rules}}}"
        ))
        .await;
    world.kubectl("create rolebinding more --role=more --serviceaccount=$ID:engine").await.exits(0);
    let engine = world.start_with(&["--watch-namespace", &world.id]).await;
    engine.logs("waiting for the CRDs").await;
    world.install_crd(&[wholes.replace("subresources: {status: {}}, ", ""), parts.clone()].join("\n---\n")).await;
    let whole = async |value: u8| {
        world
            .apply(&format!(
                "{{apiVersion: example.com/v1, kind: Whole, metadata: {{name: a}}, spec: {{value: {value}}}}}"
            ))
            .await;
        // Only the schema tells that the number must become text.
        world.field("Part/a", "/spec/text", value.to_string()).await;
        world.is("Whole/a", "Ready").await;
    };
    whole(1).await;

    // From now on, the server drops a status that is written with the object.
    world.install_crd(&wholes).await;
    whole(2).await;
    world.requests_until(|all| all.iter().any(|one| one.path.ends_with("/wholes/a/status"))).await;

    world.delete("CustomResourceDefinition/parts.example.com").await;
    world.gone("CustomResourceDefinition/parts.example.com").await;
    world.install_crd(&parts).await;
    whole(3).await;
}

#[tokio::test]
async fn what_a_role_cannot_grant_is_named_and_a_crd_that_someone_else_applies_is_used() {
    let world = World::new().await;
    let define = |spec: &str| {
        let parent = "example.com/v1, kind: Whole, crd: {},";
        world.write("rules.yaml", &things("$ID", spec).replace("tests.io/v1, kind: Thing,", parent));
    };
    define("\ninputs: [{id: home, apiVersion: v1, kind: Namespace, name: $ID}]");
    let notes = run(&["rbac", world.rules(), "--namespace", &world.id]).await.exits(0).stderr;
    assert!(notes.contains("a Role cannot grant namespaces") && notes.contains("`evenkeel crd RULES`"), "{notes}");

    define(ONE_CHILD);
    on_a_role(&world).await;
    let engine = world.start_with(&["--watch-namespace", &world.id]).await;
    engine.logs("cannot read CustomResourceDefinition").await;
    let printed = run(&["crd", world.rules()]).await.exits(0).stdout;
    world.install_crd(&printed.replace(&world.group, "example.com")).await;
    world.apply("{apiVersion: example.com/v1, kind: Whole, metadata: {name: a}, spec: {value: 1}}").await;
    world.is("Whole/a", "Ready").await;
    world.command(&["diff", world.rules(), "--watch-namespace", &world.id]).await.exits(0);
}
