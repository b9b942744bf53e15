//! Takes over objects that are set up as kro leaves them: with its labels, annotations, finalizer and field managers.

use kube::api::PatchParams;

use super::{import, kro::graph, managers};
use crate::{crds::limit_rights, support::*};

const CRD: &str = "CustomResourceDefinition/shops.example.com";

const GRAPH: &str = "
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: $ID}
spec:
  schema:
    group: example.com
    apiVersion: v1
    kind: Shop
    spec: {image: string | default=shop, extra: boolean | default=true}
    status: {extra: '${extra.metadata.name}'}
  resources:
    - id: web
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: '${schema.metadata.name}', annotations: {team: red}}
        spec:
          selector: {matchLabels: {app: shop}}
          template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: shop, image: '${schema.spec.image}'}]}}
    - id: extra
      includeWhen: ['${schema.spec.extra}']
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${web.metadata.name}'}, data: {a: b}}
";

const KROS_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shops.example.com
  labels: {kro.run/owned: 'true', kro.run/kro-version: v0, kro.run/resource-graph-definition-name: $ID, team: red}
spec:
  group: example.com
  names: {kind: Shop, plural: shops, singular: shop}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              default: {}
              properties: {image: {type: string, default: shop}, extra: {type: boolean, default: true}}
            status:
              type: object
              properties:
                state: {type: string}
                extra: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string}
                      observedGeneration: {type: integer}
";

async fn installation() -> World {
    let world = World::new().await;
    world.apply_as("kro", KROS_CRD).await;
    world.is(CRD, "Established").await;
    let definition = import(&world.localise(&format!("{GRAPH}---{KROS_CRD}"))).await.exits(0).stdout;
    world.write("rules.yaml", &definition.replace(&world.group, "example.com"));
    world
}

async fn mark_instance(world: &World, name: &str) {
    let labels = "{kro.run/owned: 'true', kro.run/resource-graph-definition-name: $ID, applyset.kubernetes.io/id: set}";
    let annotations = "{applyset.kubernetes.io/tooling: kro/v0, internal.kro.run/applyset-inventory-hash: h}";
    let metadata =
        format!("{{name: {name}, labels: {labels}, annotations: {annotations}, finalizers: [kro.run/finalizer]}}");
    world
        .apply_as("kro.run/labeller", &format!("{{apiVersion: example.com/v1, kind: Shop, metadata: {metadata}}}"))
        .await;
}

/// An instance, and the objects that kro has made for the instance `owner`.
async fn instance(world: &World, name: &str, owner: &str) {
    world
        .apply(&format!("{{apiVersion: example.com/v1, kind: Shop, metadata: {{name: {name}, labels: {{mine: x}}}}}}"))
        .await;
    mark_instance(world, name).await;
    let conditions = ["InstanceManaged", "GraphResolved", "ResourcesReady", "Ready"].map(|name| {
        json!({"type": name, "status": "True", "reason": name, "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1})
    });
    let status = json!({"status": {"state": "ACTIVE", "extra": name, "conditions": conditions}}).to_string();
    world
        .kubectl(&format!(
            "patch shops.example.com {name} -n $ID --subresource=status --type=merge --field-manager=kro -p {status}"
        ))
        .await
        .exits(0);

    apply_children(world, name, owner).await;
}

async fn apply_children(world: &World, name: &str, owner: &str) {
    let labels = json!({
        "kro.run/instance-id": world.get(&format!("Shop/{owner}")).await["metadata"]["uid"], "kro.run/instance-name": owner,
        "kro.run/instance-namespace": world.id, "kro.run/instance-kind": "Shop", "kro.run/instance-group": world.group,
        "kro.run/owned": "true", "kro.run/node-id": "x", "app.kubernetes.io/managed-by": "kro", "applyset.kubernetes.io/part-of": "set",
    });
    let graph = parse(&GRAPH.replace("${schema.spec.image}", "shop"));
    for resource in graph["spec"]["resources"].as_array().unwrap() {
        let mut child = resource["template"].clone();
        (child["metadata"]["name"], child["metadata"]["labels"]) = (name.into(), labels.clone());
        child["metadata"]["annotations"]["internal.kro.run/apply-order"] = "1".into();
        world.apply_value(&PatchParams::apply("kro.run/applyset").force(), &child).await.unwrap();
    }
}

fn assert_free_of_kro(object: &Value) {
    let metadata = &object["metadata"];
    let marks = json!([metadata["labels"], metadata["annotations"], metadata["finalizers"]]).to_string();
    assert!(!marks.contains("kro") && !marks.contains("applyset"), "{marks}");
}

#[tokio::test]
async fn an_installation_is_taken_over_as_diff_shows_and_nothing_is_deleted_or_restarted() {
    let world = installation().await;
    instance(&world, "a", "a").await;
    let uids = world.uids(&[CRD, "Shop/a", "Deployment/a", "ConfigMap/a"]).await;
    world.kubectl("set env deployment/a -n $ID BY_HAND=1").await.exits(0);
    let before = world.get("Deployment/a").await;

    let diff = world.command(&["diff", world.rules()]).await.exits(1).stdout;
    for line in [
        "-  - kro.run/finalizer",
        "-    kro.run/instance-name: a",
        "-    internal.kro.run/apply-order",
        "-    kro.run/kro-version",
    ] {
        assert!(diff.contains(line), "{line}\n{diff}");
    }
    assert!(!diff.contains("+  generation") && diff.contains("0 to create") && diff.contains("0 to delete"), "{diff}");

    limit_rights(&world, |_| {}).await;
    let engine = world.start().await;
    world.wait("Shop/a", |shop| has_condition(shop, "Reconciled") && has_condition(shop, "Ready")).await;
    world.assert_kept(&uids).await;
    let (shop, after) = (world.get("Shop/a").await, world.get("Deployment/a").await);
    assert_eq!(
        (&after["metadata"]["generation"], &after["spec"]),
        (&before["metadata"]["generation"], &before["spec"])
    );
    for object in [&shop, &after, &world.get("ConfigMap/a").await] {
        assert_free_of_kro(object);
        assert!(managers(object).iter().all(|name| !name.contains("kro") && !name.contains("repair")), "{object:#}");
    }
    let crd = world.get(CRD).await;
    assert_free_of_kro(&crd);
    assert_eq!(
        [&crd["metadata"]["labels"]["team"], &shop["metadata"]["labels"]["mine"], &shop["status"]["state"]],
        ["red", "x", "ACTIVE"]
    );
    assert_eq!(shop["status"]["conditions"].as_array().unwrap().len(), 2, "{shop:#}");
    let engine = world.restart_quietly(engine, 1).await;

    // Without the key, nothing is written either. What kro made is then the definition's in every way.
    drop(engine);
    let rules = std::fs::read_to_string(format!("{}/rules.yaml", world.rules())).unwrap();
    world.write("rules.yaml", &rules.replace("  takeOverFrom: kro\n", "").replace(&world.group, "example.com"));
    world.take_requests();
    let _engine = world.start().await;
    assert_eq!(world.take_writes().await, [""; 0]);
    world.patch("Shop/a", "{spec: {extra: false}}").await;
    world.gone("ConfigMap/a").await;
    world.field("Shop/a", "/status/extra", Value::Null).await;
    world.delete("Shop/a").await;
    world.gone("Shop/a").await;
    assert_eq!(after["metadata"]["ownerReferences"][0]["uid"], shop["metadata"]["uid"]);
}

#[tokio::test]
async fn a_last_write_of_kro_after_the_adoption_is_taken_over_too() {
    let world = installation().await;
    instance(&world, "a", "a").await;
    let engine = world.start().await;
    world.wait("Shop/a", |shop| has_condition(shop, "Reconciled")).await;
    world.quiet().await;
    drop(engine);
    apply_children(&world, "a", "a").await;
    let before = world.get("Deployment/a").await;
    let _engine = world.start().await;
    let after = world.wait("Deployment/a", |web| web["metadata"]["labels"]["kro.run/owned"].is_null()).await;
    assert_free_of_kro(&after);
    assert_eq!(after["metadata"]["generation"], before["metadata"]["generation"]);
    assert!(!managers(&after).contains(&"kro.run/applyset"), "{after:#}");
}

/// For a graph of Shops with these resources.
async fn write_imported(world: &World, resources: &str) {
    let source = graph("{}", resources);
    let source = source.replace("kind: App", "kind: Shop, group: example.com").replace("name: app", "name: $ID");
    let definition = import(&world.localise(&source)).await.exits(0).stdout;
    world.write("rules.yaml", &definition.replace(&world.group, "example.com"));
}

#[tokio::test]
async fn nothing_is_deleted_while_that_which_chooses_an_external_reference_is_missing() {
    let world = World::new().await;
    let resources = r#"
    - {id: cfg, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: cfg}}}
    - id: named
      externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${cfg.data.?profile.orValue('basic')}"}}
    - id: lenient
      externalRef:
        apiVersion: v1
        kind: ConfigMap
        metadata: {namespace: $ID, selector: {matchLabels: {tier: "${cfg.data.?profile.orValue('basic')}"}}}
    - id: strict
      externalRef:
        apiVersion: v1
        kind: ConfigMap
        metadata: {namespace: $ID, selector: {matchLabels: {tier: "${cfg.data.tier}"}}}
    - id: a
      includeWhen: ["${named.data.feature == 'yes'}"]
      template: {apiVersion: v1, kind: Secret, metadata: {name: a}}
    - id: b
      forEach: [{map: "${lenient}"}]
      template: {apiVersion: v1, kind: Secret, metadata: {name: "${map.metadata.name}"}}
    - id: c
      includeWhen: ["${strict[?0].hasValue()}"]
      template: {apiVersion: v1, kind: Secret, metadata: {name: c}}"#;
    write_imported(&world, resources).await;
    for map in [
        "metadata: {name: cfg}, data: {profile: gold, tier: gold}",
        "metadata: {name: gold, labels: {tier: gold}}, data: {feature: 'yes'}",
        "metadata: {name: basic}, data: {feature: 'no'}",
    ] {
        world.apply(&format!("{{apiVersion: v1, kind: ConfigMap, {map}}}")).await;
    }
    let _engine = world.start().await;
    world.apply("{apiVersion: example.com/v1, kind: Shop, metadata: {name: a}}").await;
    world.is("Shop/a", "Ready=True").await;
    let uids = world.uids(&["Secret/a", "Secret/gold", "Secret/c"]).await;
    world.patch("ConfigMap/cfg", "{data: {tier: null}}").await;
    world.is("Shop/a", "Ready=False").await;
    world.assert_kept(&uids).await;
    world.delete("ConfigMap/cfg").await;
    world.assert_kept(&uids).await;

    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: cfg}, data: {tier: none}}").await;
    for secret in ["Secret/a", "Secret/gold", "Secret/c"] {
        world.gone(secret).await;
    }
}

#[tokio::test]
async fn a_condition_that_reads_an_unready_child_deletes_nothing() {
    let world = World::new().await;
    let map = |name| format!("template: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    let first = format!("{{id: first, readyWhen: [\"${{first.data.ready == 'yes'}}\"], {}}}", map("first"));
    let wanted = "includeWhen: [\"${first.data.more == 'yes'}\"]";
    let each = "forEach: [{name: \"${first.data.more == 'yes' ? ['many'] : []}\"}]";
    let many = format!("{{id: many, {each}, {}}}", map("'${name}'"));
    write_imported(&world, &format!("[{first}, {{id: one, {wanted}, {}}}, {many}]", map("one"))).await;
    let _engine = world.start().await;
    world.apply("{apiVersion: example.com/v1, kind: Shop, metadata: {name: a}}").await;
    world.exists("ConfigMap/first").await;
    world.patch("ConfigMap/first", "{data: {ready: 'yes', more: 'yes'}}").await;
    let uids = world.uids(&["ConfigMap/one", "ConfigMap/many"]).await;
    world.patch("ConfigMap/first", "{data: {ready: 'no', more: 'no'}}").await;
    world.is("Shop/a", "Ready=False").await;
    world.assert_kept(&uids).await;
    world.patch("ConfigMap/first", "{data: {ready: 'yes'}}").await;
    world.gone("ConfigMap/one").await;
    world.gone("ConfigMap/many").await;
}

#[tokio::test]
async fn a_lost_answer_to_any_write_costs_no_generation() {
    let world = installation().await;
    instance(&world, "a", "a").await;
    let (before, mut turn) = (world.get("Deployment/a").await, 0);
    world.proxy.set_rule(move |request| {
        let is_ours = request.is_write() && ["/deployments/", "/shops/"].iter().any(|path| request.path.contains(path));
        turn += usize::from(is_ours);
        (is_ours && turn % 2 == 1).then_some(Fault::FailAfter(500))
    });
    let _engine = world.start().await;
    world.wait("Shop/a", |shop| has_condition(shop, "Reconciled")).await;
    let after = world.get("Deployment/a").await;
    assert_eq!(after["metadata"]["generation"], before["metadata"]["generation"]);
    assert_free_of_kro(&after);
}

#[tokio::test]
async fn what_kro_made_for_another_instance_or_still_attends_to_is_left_alone() {
    let world = installation().await;
    for (name, owner) in [("a", "a"), ("stranger", "a"), ("dying", "dying"), ("suspended", "suspended")] {
        instance(&world, name, owner).await;
    }
    world.delete("Shop/dying").await;
    world.patch("Shop/suspended", "{metadata: {annotations: {kro.run/reconcile: Suspended}}}").await;
    let engine = world.start().await;
    world.is("Shop/stranger", "Stalled=True/NotOwned").await;
    engine.logs("the deletion is left to kro").await;
    world.quiet().await;
    for name in ["stranger", "dying", "suspended"] {
        assert!(managers(&world.get(&format!("Deployment/{name}")).await).contains(&"kro.run/applyset"), "{name}");
    }
    for name in ["Shop/dying", "Shop/suspended"] {
        assert_eq!(world.get(name).await["metadata"]["finalizers"], json!(["kro.run/finalizer"]));
    }
}

#[tokio::test]
async fn a_kro_that_still_runs_is_reported_and_not_fought_at_full_speed() {
    let world = installation().await;
    instance(&world, "a", "a").await;
    let _engine = world.start().await;
    let mut rounds = 0;
    loop {
        let shop = world
            .wait("Shop/a", |shop| {
                shop["metadata"]["labels"]["kro.run/owned"].is_null() || has_condition(shop, "Contested")
            })
            .await;
        if has_condition(&shop, "Contested") {
            break assert!(condition(&shop, "Contested")["message"].as_str().unwrap().contains("kro"), "{shop:#}");
        }
        rounds += 1;
        assert!(rounds < 20, "the engine never slows down");
        mark_instance(&world, "a").await;
    }
}
