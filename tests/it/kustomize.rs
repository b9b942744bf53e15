//! Patches of definitions, with the real kustomize that kubectl holds.

use crate::{commands::Folder, support::*};

async fn kustomize(folder: &Folder) -> String {
    let mut command = std::process::Command::new(evenkeel::sandbox::locate("kubectl").unwrap());
    command.env("KUBECONFIG", "/nonexistent").arg("kustomize").arg(folder.path());
    execute(command).await.exits(0).stdout
}

fn folder(base: &str, patch: &str, more: &str) -> Folder {
    Folder::new()
        .with("base.yaml", base)
        .with("patch.yaml", patch)
        .with("evenkeel.json", read("schemas/kustomize.json"))
        .with("kustomization.yaml", format!("resources: [base.yaml]\npatches: [{{path: ./patch.yaml}}]\n{more}"))
}

const OPENAPI: &str = "openapi: {path: evenkeel.json}\nnamespace: shop\n";

fn definition(spec: &str) -> String {
    format!("{{apiVersion: evenkeel.dev/v1alpha1, kind: Reconciler, metadata: {{name: app}}, spec: {spec}}}")
}

fn entry(id: &str, data: &str) -> String {
    format!("{{id: {id}, object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: {id}}}, data: {data}}}}}")
}

#[tokio::test]
async fn a_patch_changes_one_entry_by_its_id_and_check_knows_it_for_a_patch() {
    let [a, b, c] = ["a", "b", "c"].map(|id| entry(id, "{kept: '${{ parent.metadata.name }}', size: small}"));
    let base = definition(&format!(
        "{{parent: {{apiVersion: v1, kind: Service}}, children: [{a}, {b}, {c}], beforeDelete: [{}, {}], \
         inputs: [{{id: one, apiVersion: v1, kind: Secret, name: one}}, {{id: two, apiVersion: v1, kind: Secret, name: two}}], \
         status: {{conditions: [{{type: Up, cases: [{{status: true}}]}}, {{type: Open, cases: [{{status: true}}]}}]}}}}",
        entry("d", "{}"),
        entry("e", "{}"),
    ));
    let patch = definition(
        "{children: [{id: b, object: {data: {size: large}}}, {id: c, $patch: delete}], beforeDelete: [{id: d, onDelete: Orphan}], \
         inputs: [{id: one, name: other}], status: {conditions: [{type: Up, cases: [{status: false}]}]}}",
    );
    let files = folder(&base, &patch, OPENAPI);
    let (built, mut expected) = (kustomize(&files).await, parse(&base));
    let spec = &mut expected["spec"];
    spec["children"] = json!([parse(&b.replace("small", "large")), parse(&a)]);
    spec["beforeDelete"][0]["onDelete"] = "Orphan".into();
    spec["inputs"][0]["name"] = "other".into();
    spec["status"]["conditions"][0]["cases"][0]["status"] = false.into();
    assert_eq!(parse(&built), expected);
    assert_eq!(parse(&kustomize(&folder(&base, &patch, "")).await)["spec"]["inputs"].as_array().unwrap().len(), 1);

    Folder::new().with("built.yaml", built).run("check .").await.exits(0);
    let report = files.run("check .").await.exits(0).stdout;
    assert!(
        report.contains("patch.yaml") && report.ends_with("1 definition checked: 0 errors, 1 warning\n"),
        "{report}"
    );
}

#[tokio::test]
async fn a_call_without_an_id_costs_no_child_and_is_warned_of() {
    let base =
        definition(&format!("{{children: [{}, {{$use: platform.baseline}}, {}]}}", entry("a", "{}"), entry("b", "{}")));
    let files = folder(&base, &definition("{suspend: true}"), OPENAPI);
    let built = parse(&kustomize(&files).await);
    let children = built["spec"]["children"].as_array().unwrap();
    assert!(["a", "b"].iter().all(|id| children.iter().any(|child| child["id"] == *id)), "{built}");
    assert!(files.run("check .").await.stdout.contains("one has no `id`"));
}

#[tokio::test]
async fn built_in_kinds_are_patched_as_without_the_file() {
    let objects = |name: &str, number: u16| {
        let container = format!(
            "{{name: main, env: [{{name: {name}}}], ports: [{{containerPort: {number}}}], volumeMounts: [{{mountPath: /{name}}}]}}"
        );
        let pod = format!("{{spec: {{containers: [{container}, {{name: {name}}}], volumes: [{{name: {name}}}]}}}}");
        let objects = [
            ("apps/v1", "Deployment", format!("spec: {{template: {pod}}}")),
            ("batch/v1", "CronJob", format!("spec: {{jobTemplate: {{spec: {{template: {pod}}}}}}}")),
            ("v1", "Service", format!("spec: {{ports: [{{port: {number}}}]}}")),
            (
                "admissionregistration.k8s.io/v1",
                "MutatingWebhookConfiguration",
                format!("webhooks: [{{name: {name}}}]"),
            ),
            ("rbac.authorization.k8s.io/v1", "ClusterRole", format!("rules: [{{verbs: [{name}]}}]")),
        ];
        let metadata = format!("metadata: {{name: x, finalizers: [{name}]}}");
        objects
            .map(|(version, kind, rest)| format!("apiVersion: {version}\nkind: {kind}\n{metadata}\n{rest}\n"))
            .join("---\n")
    };
    let (base, patch) = (objects("old", 80), objects("new", 81));
    let usual = kustomize(&folder(&base, &patch, "namespace: shop")).await;
    assert!(usual.contains("mountPath: /old") && usual.contains("mountPath: /new"), "{usual}");
    assert_eq!(kustomize(&folder(&base, &patch, OPENAPI)).await, usual);
}
