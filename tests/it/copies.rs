//! An object that is made from another takes nothing of the source's life, or of the tool that applied it.

use crate::support::*;

const CLAIM: &str = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: taken";

/// An entry that copies the input of the same id.
fn copy(id: &str, api_version: &str, kind: &str, keys: &str) -> [String; 2] {
    let of_kind = format!("apiVersion: {api_version}, kind: {kind}");
    [
        format!("{{id: {id}, {of_kind}, name: source}}"),
        format!(
            "{{id: {id}, onImmutable: Recreate, object: {{$merge: inputs.{id}, {of_kind}, metadata: {{name: copy, {keys}}}}}}}"
        ),
    ]
}

fn definition(copies: &[[String; 2]]) -> String {
    let list = |side: usize| copies.iter().map(|copy| copy[side].as_str()).collect::<Vec<_>>().join(", ");
    format!("vars: {{unrelated: {{ports: [1], selector: a}}}}\ninputs: [{}]\nchildren: [{}]", list(0), list(1))
}

#[tokio::test]
async fn a_copy_inherits_no_owner_no_record_of_a_tool_and_nothing_that_the_cluster_assigned() {
    let world = World::with(&definition(&[
        copy("secret", "v1", "Secret", "annotations: {meta.helm.sh/release-namespace: written}"),
        copy("service", "v1", "Service", ""),
        copy("job", "batch/v1", "Job", ""),
        copy("claim", "v1", "PersistentVolumeClaim", ""),
    ]))
    .await;
    let owner = world.exists("ServiceAccount/default").await["metadata"]["uid"].take();
    let sources = format!(
        "{{apiVersion: v1, kind: Secret, stringData: {{key: value}}, metadata: {{name: source, \
           ownerReferences: [{{apiVersion: v1, kind: ServiceAccount, name: default, uid: {owner}, controller: true}}], \
           labels: {{team: a, app.kubernetes.io/managed-by: Helm, kustomize.toolkit.fluxcd.io/name: apps, generate.kyverno.io/rule-name: r}}, \
           annotations: {{note: a, meta.helm.sh/release-name: a, argocd.argoproj.io/tracking-id: a}}}}}}\n---\n\
         {{apiVersion: v1, kind: Service, metadata: {{name: source}}, spec: {{type: LoadBalancer, externalTrafficPolicy: Local, ports: [{{port: 80}}]}}}}\n---\n\
         {{apiVersion: batch/v1, kind: Job, metadata: {{name: source}}, spec: {{suspend: true, template: {{spec: \
           {{restartPolicy: Never, containers: [{{name: a, image: a}}]}}}}}}}}\n---\n\
         {{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: source, annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}, spec: {{{CLAIM}}}}}"
    );
    world.write(".sources", &format!("---\n{sources}"));
    world.kubectl(&format!("apply -f {}/.sources", world.rules())).await.exits(0);
    let engine = world.start().await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Reconciled").await;

    let inherited = |object: &Value, key: &str| {
        let mut map = object["metadata"][key].as_object().unwrap().clone();
        map.retain(|key, _| !key.starts_with("evenkeel.dev/"));
        Value::from(map)
    };
    let (secret, claim) = (world.get("Secret/copy").await, world.get("PersistentVolumeClaim/copy").await);
    assert_eq!(inherited(&secret, "labels"), json!({"team": "a"}));
    assert_eq!(inherited(&secret, "annotations"), json!({"note": "a", "meta.helm.sh/release-namespace": "written"}));
    assert_eq!(secret["metadata"]["ownerReferences"].as_array().unwrap().len(), 1);
    assert_eq!((inherited(&claim, "annotations"), &claim["spec"]["volumeName"]), (json!({}), &Value::Null));
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_copy_that_already_has_its_sources_volume_is_not_replaced() {
    let [input, entry] = copy("claim", "v1", "PersistentVolumeClaim", "");
    let written_out = entry.replace("$merge: inputs.claim", "$merge: inputs.claim, spec: {volumeName: taken}");
    let world = World::with(&definition(&[[input.clone(), written_out]])).await;
    world
        .apply(&format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: source}}, spec: {{{CLAIM}}}}}"
        ))
        .await;
    let engine = world.start().await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Reconciled").await;
    let uids = world.uids(&["PersistentVolumeClaim/copy"]).await;

    drop(engine);
    world.define(&definition(&[[input, entry.replace("name: copy,", "name: copy, labels: {edited: 'yes'}")]]));
    let engine = world.start().await;
    let claim = world.field("PersistentVolumeClaim/copy", "/metadata/labels/edited", "yes").await;
    assert_eq!(claim["spec"]["volumeName"], "taken");
    let _engine = world.restart_quietly(engine, 1).await;
    world.assert_kept(&uids).await;
}

#[tokio::test]
async fn a_copy_keeps_the_labels_that_are_immutable_or_that_a_selector_may_need() {
    let world = World::with("
        children:
          - {id: job, object: {$merge: parent.spec.job, apiVersion: batch/v1, kind: Job, metadata: {namespace: $ID}}}
          - {id: selected, object: {apiVersion: v1, kind: ConfigMap, metadata: {$merge: parent.metadata}}}
          - {id: service, object: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {selector: '${{ parent.metadata.labels }}'}}}").await;
    let source = "{apiVersion: batch/v1, kind: Job, metadata: {name: same, namespace: other, uid: u}, spec: {selector: {}, \
        template: {metadata: {labels: {job-name: same, controller-uid: u}}}}}";
    world.write(
        ".parent",
        &format!(
            "{{apiVersion: tests.io/v1, kind: Thing, metadata: {{name: a, namespace: $ID, uid: p, \
         labels: {{app.kubernetes.io/managed-by: Helm}}}}, spec: {{job: {source}}}}}"
        ),
    );
    let output =
        run(&["render", world.rules(), "-f", &format!("{}/.parent", world.rules()), "-o", "json"]).await.exits(0);
    let items = serde_json::from_str::<Value>(&output.stdout).unwrap()["items"].take();
    assert_eq!(items[0]["spec"], json!({"template": {"metadata": {"labels": {"job-name": "same"}}}}));
    assert_eq!(items[1]["metadata"]["labels"]["app.kubernetes.io/managed-by"], "Helm");
}
