//! The short notation, and `scale`, `categories` and `validations`.

use kube::api::PatchParams;

use super::{CRD, errors_of_check, site, sites};
use crate::support::*;

/// `check` and the server each judge the CRD that `evenkeel crd` prints.
#[tokio::test]
async fn check_and_the_server_agree_on_the_short_notation_and_on_rules_for_the_whole_object() {
    let (world, table) = (World::new().await, parse(include_str!("short.yaml")));
    let mut wrong = vec![];
    for (part, is_refused) in [("accepted", false), ("refused", true)] {
        let crds = table[part].as_array().unwrap();
        let parents = crds
            .iter()
            .enumerate()
            .map(|(index, crd)| json!({"apiVersion": "example.com/v1", "kind": format!("Site{index}"), "crd": crd}));
        let errors = errors_of_check(&world, parents).await;
        let printed = run(&["crd", &format!("{}/.checked.yaml", world.rules())]).await.exits(0).stdout;
        let generated: Vec<_> = printed.split("\n---\n").map(parse).collect();
        assert_eq!(generated.len(), crds.len());
        for ((written, errors), crd) in crds.iter().zip(errors).zip(generated) {
            let refusal = world.apply_value(&PatchParams::apply("user").dry_run(), &crd).await.err();
            if (!errors.is_empty(), refusal.is_some()) != (is_refused, is_refused) {
                wrong.push(format!("{written}: {errors:?}, {refusal:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

const FULL: &str = "{categories: [$ID], scale: {labelSelectorPath: .status.selector}, \
    validations: [{rule: self.spec.replicas <= self.spec.most, message: too many}], \
    fields: {value: string | default=a, replicas: integer | default=1, most: integer | default=5, \
    cache: {disk: {size: k8s.Quantity | default=1Gi}, class: string | immutable=true}, pod: k8s.PodTemplateSpec}}";

#[tokio::test]
async fn a_short_schema_fills_in_scales_lists_and_refuses_through_kubectl() {
    let world = World::new().await;
    let status = "\nstatus: {fields: {replicas: '${{ parent.spec.replicas }}', selector: app=a, \
        disk: '${{ parent.spec.cache.disk.size }}'}}";
    world.write("rules.yaml", &sites("v1", FULL, status));
    let engine = world.start().await;
    engine.logs("reconciling").await;
    let bare = "{apiVersion: example.com/v1, kind: Site, metadata: {name: a, namespace: $ID}}";
    world.apply(bare).await;
    world.field("Site/a", "/status/disk", "1Gi").await;
    world.write(".site.yaml", bare);
    let rendered = run(&["render", world.rules(), "-f", &format!("{}/.site.yaml", world.rules())]).await.exits(0);
    assert!(rendered.stdout.contains("disk: 1Gi"), "{rendered:?}");

    world.kubectl("scale sites.example.com/a --replicas=3").await.exits(0);
    world.field("Site/a", "/status/replicas", 3).await;
    let scale = world.kubectl("get sites.example.com/a --subresource=scale -o json").await.exits(0).stdout;
    assert_eq!(parse(&scale)["status"], json!({"replicas": 3, "selector": "app=a"}));
    assert!(world.kubectl("scale sites.example.com/a --replicas=6").await.exits(1).stderr.contains("too many"));
    assert_eq!(world.kubectl("get $ID -o name").await.exits(0).stdout.trim(), world.localise("site.example.com/a"));

    let pod = "{metadata: {labels: {app: a}}, spec: {tolerations: [{operator: Exists}], containers: [{name: a, \
        env: [{name: A}, {name: A}], resources: {limits: {cpu: 1, memory: 1.5Gi}}, readinessProbe: {tcpSocket: {port: web}}}]}}";
    let stored = world.patch("Site/a", &format!("{{spec: {{cache: {{class: fast}}, pod: {pod}}}}}")).await;
    assert_eq!(stored["spec"]["pod"], parse(pod));
    for (spec, refusal) in [
        ("{cache: {class: slow}}", "field is immutable"),
        ("{cache: null}", "cache.class is immutable and cannot be removed"),
        ("null", "cache.class is immutable and cannot be removed"),
        ("{cache: {disk: {size: 1GB}}}", "should match"),
    ] {
        let error = world.try_patch("Site/a", &format!("{{spec: {spec}}}")).await.unwrap_err().to_string();
        assert!(error.contains(refusal), "{spec}: {error}");
    }
    let _engine = world.restart_quietly(engine, 1).await;

    let plain = FULL.replace("categories: [$ID], scale: {labelSelectorPath: .status.selector}, ", "");
    world.write("rules.yaml", &sites("v1", &plain, status));
    let crd = world.wait(CRD, |crd| crd["spec"]["names"]["categories"].is_null()).await;
    assert_eq!(crd["spec"]["versions"][0]["subresources"], json!({"status": {}}));
}

#[tokio::test]
async fn the_guard_lets_a_switch_of_notation_pass_and_holds_a_lost_field_or_a_broken_rule() {
    let world = World::new().await;
    let edition = |number: u8, crd: &str| {
        let children = ONE_CHILD.replace("{value:", &format!("{{edition: '{number}', value:"));
        world.write("rules.yaml", &sites("v1", crd, &children));
    };
    edition(1, "{spec: {properties: {value: {type: string}, size: {type: integer, default: 1}}}}");
    let engine = world.start().await;
    engine.logs("reconciling").await;
    site(&world, "a", "{value: x, size: 3}").await;
    site(&world, "long-name", "{value: x}").await;
    world.field("ConfigMap/a", "/data/edition", "1").await;

    let fields = "fields: {value: string, size: integer | default=1}";
    edition(2, &format!("{{{fields}}}"));
    world.field("ConfigMap/a", "/data/edition", "2").await;
    assert_eq!(world.get(CRD).await["metadata"]["generation"], 1);

    edition(3, "{fields: {value: string}}");
    engine.logs(&world.localise("spec.size would be erased from 1 parent ($ID/a)")).await;
    edition(4, &format!("{{{fields}, validations: [{{rule: self.metadata.name.size() < 5}}]}}"));
    let held = "the object would break `rule: self.metadata.name.size() < 5` in at least 1 parent ($ID/long-name)";
    engine.logs(&world.localise(held)).await;
    world.delete("Site/long-name").await;
    world.field("ConfigMap/a", "/data/edition", "4").await;
    assert_eq!(world.get("Site/a").await["spec"], json!({"value": "x", "size": 3}));
}
