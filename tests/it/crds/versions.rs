//! The version of the parents moves on.

use super::{CRD, limit_rights, site, sites};
use crate::support::*;

const CHILDREN: &str = "
    children:
      - {id: config, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {a: '${{ parent.spec.a }}'}}}
      - {id: seed, ownership: CreateOnly, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}
      - {id: once, ownership: Once, object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: $NAME}}}";
const HOOK: &str = "
    beforeDelete: [{id: last, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: last}}}]";
const KEPT: [&str; 5] = ["ConfigMap/a", "Secret/a", "ConfigMap/b", "Secret/b", "ServiceAccount/b"];

/// Runs `v1alpha1`, with the parents `a` and `b`. The `Once` child of `a` has run and is gone.
async fn start_on_alpha(world: &World, spec: &str) -> Engine {
    world.write("rules.yaml", &sites("v1", "{versions: [{name: v1alpha1}]}", spec));
    limit_rights(world, |_| {}).await;
    world.write("rules.yaml", &sites("v1alpha1", "{}", spec));
    let engine = world.start().await;
    engine.logs("reconciling").await;
    for name in ["a", "b"] {
        let site =
            format!("{{apiVersion: example.com/v1alpha1, kind: Site, metadata: {{name: {name}}}, spec: {{a: x}}}}");
        world.write(".site", &parse(&site).to_string());
        world.kubectl(&format!("apply --server-side -f {}/.site", world.rules())).await.exits(0);
    }
    world.kubectl("wait --for=condition=Ready --timeout=120s sites.example.com/a sites.example.com/b").await.exits(0);
    world.delete("ServiceAccount/a").await;
    world.gone("ServiceAccount/a").await;
    world.quiet().await;
    engine
}

fn versions(crd: &Value) -> Vec<String> {
    let listed = crd["spec"]["versions"].as_array().unwrap().iter();
    listed
        .map(|one| format!("{}{}", one["name"].as_str().unwrap(), if one["served"] == true { "" } else { "?" }))
        .collect()
}

async fn assert_moved(world: &World, uids: &[(&str, Value)]) {
    let crd = world.wait(CRD, |crd| versions(crd) == ["v1"]).await;
    assert_eq!(crd["status"]["storedVersions"], json!(["v1"]));
    world.assert_kept(uids).await;
    assert!(world.get("ServiceAccount/a").await.is_null(), "what ran once does not run again");
    for kind in ["Site", "ConfigMap", "Secret", "ServiceAccount", "Lease"] {
        for object in world.list(kind, "").await {
            assert!(!object["metadata"].to_string().contains("v1alpha1"), "{object:#}");
        }
    }
    // An object that was still stored in the old version could not be read, and one that named it not be applied.
    site(world, "a", "{a: moved}").await;
    world.field("ConfigMap/a", "/data/a", "moved").await;
    world.is("Site/a", "Ready").await;
    assert!(world.get("Site/b").await["metadata"]["managedFields"].to_string().contains("kubectl"));
}

#[tokio::test]
async fn two_versions_are_served_and_the_old_one_goes_only_when_nothing_names_it() {
    let world = World::new().await;
    let engine = start_on_alpha(&world, CHILDREN).await;
    let uids = world.uids(&KEPT).await;
    // From now on `b` is no parent, so no pass writes its children.
    let define = |crd: &str, spec: &str| {
        let definition =
            sites("v1", crd, spec).replace("kind: Site,", "kind: Site, when: parent.metadata.name == 'a',");
        world.write("rules.yaml", &definition);
    };
    let both = "{versions: [{name: v1alpha1, deprecationWarning: move to v1}]}";
    define(both, CHILDREN);
    world.field("ConfigMap/a", "/metadata/ownerReferences/0/apiVersion", world.localise("example.com/v1")).await;
    let path = "/apis/example.com/v1alpha1/namespaces/$ID/sites/a";
    assert!(world.kubectl(&format!("get --raw {path}")).await.exits(0).stderr.contains("move to v1"));
    let engine = world.restart_quietly(engine, 1).await;
    assert_eq!(world.get(CRD).await["status"]["storedVersions"], json!(["v1alpha1", "v1"]));

    let reader = "\ninputs: [{id: old, apiVersion: example.com/v1alpha1, kind: Site, name: a}]\n\
        status: {fields: {a: '${{ inputs.old.spec.a }}'}}";
    world.write("reader.yaml", &things("$ID-reader", reader));
    limit_rights(&world, |role| {
        let rules = role["rules"].as_array_mut().unwrap();
        rules
            .iter_mut()
            .filter(|rule| rule["resources"] == json!(["customresourcedefinitions/status"]))
            .for_each(|rule| rule["verbs"] = json!(["get"]));
    })
    .await;
    world.thing("reader", "{}").await;
    world.field("Thing/reader", "/status/a", "x").await;
    define("{}", CHILDREN);
    engine.logs("the CRD keeps the version v1alpha1: a running definition or revision still names it").await;
    std::fs::remove_file(world.directory.path().join("reader.yaml")).unwrap();
    let line = engine.logs("the CRD keeps the version v1alpha1: cannot update the status of").await;
    assert!(line.contains("`evenkeel rbac` prints the role to grant"), "{line}");
    assert_eq!(versions(&world.get(CRD).await), ["v1", "v1alpha1"]);
    // A client that is still on the old version leaves its mark again.
    world.patch_through("example.com/v1alpha1/Site/b", "late", &json!({"spec": {"b": 1}})).await;

    limit_rights(&world, |_| {}).await;
    assert_moved(&world, &uids).await;
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn a_crash_after_any_write_of_a_migration_loses_nothing() {
    let (world, spec) = (World::new().await, format!("{CHILDREN}{HOOK}"));
    drop(start_on_alpha(&world, &spec).await);
    let uids = world.uids(&KEPT).await;
    assert_eq!(world.list("Lease", "evenkeel.dev/definition").await.len(), 2, "each parent has a witness");

    // The parents are planned though the new version is not served yet.
    world.write("rules.yaml", &sites("v1", "{}", &spec.replace("id: config,", "id: config, when: false,")));
    let told = world.command(&["diff", "--read-only", "--fail-on-delete", world.rules()]).await.exits(1).stdout;
    assert!(told.contains("2 to delete"), "{told}");

    world.write("rules.yaml", &sites("v1", "{}", &spec));
    let mut crashes = 0;
    while versions(&world.get(CRD).await) != ["v1"] {
        // Each engine lives until one write has been stored, and never hears the answer. Writes of parents go on in
        // all but one life, since each life must go through all of them.
        let (mut has_written, counts_parents) = (false, crashes == 3);
        world.proxy.set_rule(move |request| {
            let is_fatal = request.is_write()
                && ["customresourcedefinitions/", "leases/evenkeel.", "sites/"][..2 + usize::from(counts_parents)]
                    .iter()
                    .any(|path| request.path.contains(path));
            is_fatal.then(|| if std::mem::replace(&mut has_written, true) { Fault::Hang } else { Fault::HangAfter })
        });
        world.take_requests();
        let _engine = world.spawn(&[]);
        let is_stored = |code| code == Some(200);
        world
            .requests_until(|all| all.iter().any(|one| one.fault == Some(Fault::HangAfter) && is_stored(one.code)))
            .await;
        crashes += 1;
        assert!(crashes < 12, "it makes no progress");
    }
    assert!(crashes >= 7, "only {crashes} writes");
    world.proxy.heal();
    let _engine = world.start().await;
    assert_moved(&world, &uids).await;
}

#[tokio::test]
async fn parents_that_wait_for_a_rollout_are_served_after_their_revisions_version_has_gone() {
    let (world, spec) =
        (World::new().await, format!("{CHILDREN}\n    rollout: {{steps: [{{approve: true}}], soak: 0s}}"));
    let _engine = start_on_alpha(&world, &spec).await;
    let uids = world.uids(&KEPT).await;
    world.write("rules.yaml", &sites("v1", "{}", &spec.replace("data: {", "data: {new: x, ")));
    assert_moved(&world, &uids).await;
    assert_eq!(world.get("ConfigMap/a").await["data"]["new"], Value::Null);
}

#[tokio::test]
async fn check_finds_the_mistakes_in_versions() {
    let world = World::new().await;
    let list = "[{name: a.io/v1}, {name: v2}, {name: v2, deprecated: false, deprecationWarning: w}, \
        {name: v3, deprecationWarning: ''}]";
    world.write("rules.yaml", &sites("v1", &format!("{{versions: {list}}}"), ONE_CHILD));
    let told = run(&["check", world.rules()]).await.exits(1).stdout;
    for words in ["is not the name of a version", "`v2` is listed twice", "only a deprecated version", "one line of"] {
        assert!(told.contains(words), "{told}");
    }
}
