//! A `Patch` that is withdrawn gives back what was there before.

use kube::api::PatchParams;

use crate::support::*;

/// A spec with a `Patch` that is on while the parent is `active`.
fn patching(object: &str) -> String {
    format!(
        "\nchildren:\n  - {{id: patch, ownership: Patch, readyWhen: true, when: parent.spec.active, object: {object}}}"
    )
}

/// All that a user would notice of the object.
async fn content(world: &World, target: &str) -> Value {
    let mut object = world.get(target).await;
    let mut metadata = object["metadata"].take();
    if let Some(annotations) = metadata["annotations"].as_object_mut() {
        annotations.remove("deployment.kubernetes.io/revision");
    }
    let annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
    json!([metadata["labels"], annotations, object["spec"], object["data"], object["imagePullSecrets"]])
}

const SHOP: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {paused: true, replicas: 3, \
    selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: shop}]}}}}";

#[tokio::test]
async fn values_lists_and_labels_come_back_even_after_a_restart() {
    let patches = [
        ("Deployment/shop", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 0}}"),
        (
            "ServiceAccount/shop",
            "{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop}, imagePullSecrets: [{name: ours}]}",
        ),
        (
            "Namespace/$ID",
            "{apiVersion: v1, kind: Namespace, metadata: {name: $ID, labels: {level: low, added: 'yes'}}}",
        ),
    ];
    let entries = patches.iter().enumerate().map(|(index, (_, object))| {
        patching(object).replace("\nchildren:", "").replace("id: patch", &format!("id: patch{index}"))
    });
    let world = World::with(&format!("\nchildren:{}", entries.collect::<String>())).await;
    world.apply(SHOP).await;
    world
        .apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: shop}, imagePullSecrets: [{name: theirs}]}")
        .await;
    world.patch("Namespace/$ID", "{metadata: {labels: {level: high}}}").await;
    let contents = async || futures::future::join_all(patches.map(|(target, _)| content(&world, target))).await;
    let before = contents().await;
    let engine = world.start_with_thing("{active: true}").await;
    assert!(contents().await.iter().zip(&before).all(|(patched, before)| patched != before));
    let engine = world.restart_quietly(engine, 1).await;
    world.thing("a", "{active: false}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(contents().await, before);
    assert!(engine.logs("spec.replicas").await.contains("`when` of the child patch0 is false"));
    let scaled = parse(&SHOP.replace("replicas: 3", "replicas: 4"));
    world.apply_value(&PatchParams::apply("user"), &scaled).await.expect("its owner's unforced apply works again");
}

#[tokio::test]
async fn a_required_field_comes_back_when_the_parent_goes() {
    let world = World::with(&patching(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, \
         spec: {template: {spec: {containers: [{name: app, image: debug}, {name: shell, image: shell}]}}}}",
    ))
    .await;
    world.apply(SHOP).await;
    let before = content(&world, "Deployment/shop").await;
    let _engine = world.start_with_thing("{active: true}").await;
    world.field("Deployment/shop", "/spec/template/spec/containers/0/image", "debug").await;
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
    assert_eq!(content(&world, "Deployment/shop").await, before);
}

#[tokio::test]
async fn a_dropped_field_comes_back_by_itself_and_one_that_someone_changed_stays_theirs() {
    let spec = patching("{apiVersion: v1, kind: ConfigMap, metadata: {name: target}, data: '${{ parent.spec.data }}'}");
    let world = World::with(&spec).await;
    world.config_map("target", "{dropped: before, changed: before, plain: before}").await;
    let engine = world.start_with_thing("{active: true, data: {dropped: ours, changed: ours, plain: ours}}").await;
    world.thing("a", "{active: true, data: {changed: ours, plain: ours}}").await;
    world.field("ConfigMap/target", "/data/dropped", "before").await;
    drop(world.restart_quietly(engine, 1).await);
    world.patch("ConfigMap/target", "{data: {changed: theirs}}").await;
    world.thing("a", "{active: false}").await;
    let _engine = world.start().await;
    world.is("Thing/a", "Ready").await;
    let expected = json!({"dropped": "before", "changed": "theirs", "plain": "before"});
    assert_eq!(world.get("ConfigMap/target").await["data"], expected);
}

#[tokio::test]
async fn a_secrets_earlier_value_never_leaves_its_data() {
    let world =
        World::with(&patching("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: ours}}")).await;
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: earlier value}}").await;
    let before = content(&world, "Secret/key").await;
    let engine = world.start_with_thing("{active: true}").await;
    let (patched, parent) = (world.get("Secret/key").await, world.get("Thing/a").await);
    let undo = patched["data"].as_object().unwrap().values().find(|value| *value != &patched["data"]["a"]).unwrap();
    world.define(
        &patching("{apiVersion: v1, kind: Secret, metadata: {name: key}}").replace("parent.spec.active", "false"),
    );
    world.field("Secret/key", "/data", before[3].clone()).await;
    let shown = format!("{}{parent}{}", patched["metadata"], engine.lines_with("").concat());
    for secret in ["earlier value", before[3]["a"].as_str().unwrap(), undo.as_str().unwrap()] {
        assert!(!shown.contains(secret), "{secret} is in {shown}");
    }
    world.quiet().await;
    assert_eq!(content(&world, "Secret/key").await, before);
}

#[tokio::test]
async fn what_comes_back_has_its_earlier_owner_and_so_outlasts_the_next_patch() {
    let spec = patching("{apiVersion: v1, kind: ConfigMap, metadata: {name: target}, data: '${{ parent.spec.data }}'}");
    let world = World::with(&spec).await;
    world.config_map("target", "{first: before}").await;
    let _engine = world.start_with_thing("{active: false}").await;
    for spec in ["{active: true, data: {first: ours}}", "{active: true, data: {second: ours}}"] {
        for spec in [spec, "{active: false}"] {
            world.thing("a", spec).await;
            world.is("Thing/a", "Ready").await;
        }
        assert_eq!(world.get("ConfigMap/target").await["data"], json!({"first": "before"}));
    }
    world.config_map("target", "{other: value}").await;
    assert_eq!(world.get("ConfigMap/target").await["data"], json!({"other": "value"}));
}

#[tokio::test]
async fn two_definitions_that_set_one_value_give_back_the_first_in_either_order() {
    let spec = patching("{apiVersion: v1, kind: ConfigMap, metadata: {name: target}, data: {level: low}}");
    let world = World::with(&spec).await;
    let second = things("$ID-second", &spec.replace("spec.active", "spec.second")).replace("  status: {}\n", "");
    world.write("second.yaml", &second);
    world.config_map("target", "{level: high}").await;
    let _engine = world.start_with_thing("{active: false, second: false}").await;
    for last in [[false, true], [true, false]] {
        for [first, second] in [[true, false], [true, true], last, [false, false]] {
            world.thing("a", &format!("{{active: {first}, second: {second}}}")).await;
            let patches = |target: &Value| target["metadata"]["annotations"].to_string().matches("/patch.").count();
            let target = world.wait("ConfigMap/target", |target| patches(target) == first as usize + second as usize);
            assert_eq!(target.await["data"]["level"], if first || second { "low" } else { "high" });
        }
    }
}

#[tokio::test]
async fn what_the_server_derived_from_a_patch_goes_with_it() {
    let world = World::with(&patching(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, \
         spec: {strategy: {type: RollingUpdate}, template: {spec: {serviceAccountName: admin}}}}",
    ))
    .await;
    world.apply(&SHOP.replace("paused: true", "paused: true, strategy: {type: Recreate}")).await;
    let before = content(&world, "Deployment/shop").await;
    let _engine = world.start_with_thing("{active: true}").await;
    world.field("Deployment/shop", "/spec/template/spec/serviceAccount", "admin").await;
    world.thing("a", "{active: false}").await;
    world.is("Thing/a", "Ready").await;
    assert_eq!(content(&world, "Deployment/shop").await, before);
}

#[tokio::test]
async fn a_copy_of_a_patched_secret_does_not_get_its_earlier_values() {
    let spec = patching("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: ours}}");
    let copy = "{apiVersion: v1, kind: Secret, metadata: {name: copy}, data: '${{ children.patch.data }}'}";
    let world = World::with(&format!("{spec}\n  - {{id: copy, dependsOn: [patch], object: {copy}}}")).await;
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: earlier value}}").await;
    let _engine = world.start_with_thing("{active: true}").await;
    assert_eq!(world.get("Secret/key").await["data"].as_object().unwrap().len(), 2);
    assert_eq!(world.get("Secret/copy").await["data"], json!({"a": "b3Vycw=="}));
}

const QUOTA_SPEC: &str = "spec: {type: object, properties: {size: {type: integer}, \
    limits: {type: object, additionalProperties: {type: integer}}, \
    tls: {type: object, properties: {mode: {type: string, default: strict}}}, \
    tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}, \
    teams: {type: object, additionalProperties: {type: object, additionalProperties: {type: integer}}}}}";

async fn patching_quotas() -> World {
    let world = World::with(&patching(
        "{apiVersion: example.com/v1, kind: Quota, metadata: {name: q}, spec: '${{ parent.spec.fields }}'}",
    ))
    .await;
    world.install_crd(&crd("example.com", "Quota", ANYTHING).replace(&format!("spec: {ANYTHING}"), QUOTA_SPEC)).await;
    world
}

#[tokio::test]
async fn a_custom_resource_gets_its_empty_maps_back_and_keeps_what_others_put_in_ours() {
    let world = patching_quotas().await;
    let engine = world.start_with_thing("{active: false}").await;
    let red = "{teams: {red: {cpu: 1}}}";
    let theirs = "{teams: {red: {memory: 2}}}";
    // The spec before, the patch, someone's edit meanwhile, and the spec after.
    let cases = [
        ("{}", "{limits: {a: 1}, tags: [a]}", "{}", "{}"),
        ("{limits: {}}", "{limits: {a: 1}}", "{}", "{limits: {}}"),
        ("{}", red, theirs, theirs),
        ("{teams: {blue: {cpu: 3}}}", red, theirs, "{teams: {blue: {cpu: 3}, red: {memory: 2}}}"),
    ];
    for (before, fields, edit, after) in cases {
        // The patch is withdrawn, or it stays and its template drops the fields.
        for (end, size) in [("{active: false}", None), ("{active: true, fields: {size: 1}}", Some(1))] {
            world
                .apply(&format!("{{apiVersion: example.com/v1, kind: Quota, metadata: {{name: q}}, spec: {before}}}"))
                .await;
            world.thing("a", &format!("{{active: true, fields: {fields}}}")).await;
            world.is("Thing/a", "Ready").await;
            world.patch("Quota/q", &format!("{{spec: {edit}}}")).await;
            world.thing("a", end).await;
            world.is("Thing/a", "Ready").await;
            let mut expected = parse(after);
            size.inspect(|size| expected["size"] = json!(size));
            assert_eq!(world.get("Quota/q").await["spec"], expected, "{before} {fields} {end}");
            world.thing("a", "{active: false}").await;
            world.is("Thing/a", "Ready").await;
            let quota = world.get("Quota/q").await;
            assert_eq!(quota["spec"], parse(after), "{before} {fields} {end}");
            assert!(!quota["metadata"].to_string().contains("evenkeel"), "{quota}");
            world.delete("Quota/q").await;
        }
    }
    // An empty set has no owner, so it lasts only if no field beside it is applied.
    world.apply("{apiVersion: example.com/v1, kind: Quota, metadata: {name: q}, spec: {tags: []}}").await;
    for (thing, tags) in [("{active: true, fields: {tags: [a]}}", json!(["a"])), ("{active: false}", json!([]))] {
        world.thing("a", thing).await;
        world.is("Thing/a", "Ready").await;
        assert_eq!(world.get("Quota/q").await["spec"]["tags"], tags);
    }
    drop(world.restart_quietly(engine, 1).await);
}

#[tokio::test]
async fn a_patch_is_withdrawn_when_its_records_are_the_last_annotations() {
    let world = patching_quotas().await;
    let quota = "{apiVersion: example.com/v1, kind: Quota, metadata: {name: q}, spec: {size: 1}}";
    world.apply(quota).await;
    world.patch("Quota/q", "{metadata: {annotations: {note: first}}}").await;
    let _engine = world.start_with_thing("{active: true, fields: {limits: {a: 1}}}").await;
    world.patch("Quota/q", "{metadata: {annotations: {note: null}}}").await;
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
    assert_eq!(world.get("Quota/q").await["spec"], json!({"size": 1}));
}

#[tokio::test]
async fn a_withdrawal_that_a_default_defeats_does_not_count_as_done() {
    let world = patching_quotas().await;
    let quota =
        |tls| format!("{{apiVersion: example.com/v1, kind: Quota, metadata: {{name: q}}, spec: {{tls: {tls}}}}}");
    world.apply(&quota("{mode: strict}")).await;
    let _engine = world.start_with_thing("{active: true, fields: {size: 9, tls: {mode: strict}}}").await;
    world.apply(&quota("{}")).await;
    for end in ["{active: true, fields: {size: 5}}", "{active: false}"] {
        world.thing("a", end).await;
        assert!(world.is("Thing/a", "Reconciled=False/Invalid").await.contains("spec.tls"));
    }
    world.apply(&quota("{mode: strict}")).await;
    world.field("Quota/q", "/spec", json!({"tls": {"mode": "strict"}})).await;
}

#[tokio::test]
async fn a_secret_whose_owner_rewrites_its_data_gets_those_values_back() {
    let patch = "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: ours, added: ours}}";
    let world = World::with(&patching(patch)).await;
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: first}}").await;
    let _engine = world.start_with_thing("{active: true}").await;
    let patched = world.get("Secret/key").await["data"].take();
    let mut rewrite: Value = patched.as_object().unwrap().keys().map(|key| (key.clone(), Value::Null)).collect();
    rewrite["a"] = json!("bmV4dA==");
    world.patch("Secret/key", &json!({"data": rewrite}).to_string()).await;
    world.field("Secret/key", "/data/a", patched["a"].clone()).await;
    world.thing("a", "{active: false}").await;
    world.field("Secret/key", "/data", json!({"a": "bmV4dA=="})).await;
}
