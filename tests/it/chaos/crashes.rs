use super::state::{converge_on, snapshot};
use crate::support::*;

const LIFE: &str = "
    children:
      - {id: role, object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID}}}
      - {id: seed, ownership: Once, object: {apiVersion: v1, kind: Secret, metadata: {name: 'seed-${{ parent.spec.version }}'}}}
      - id: config
        dependsOn: [role, seed]
        onImmutable: Recreate
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: config}, immutable: true, data: {version: '${{ parent.spec.version }}'}}
      - {id: adopted, adopt: true, dependsOn: [config], object: {apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {a: ours}}}
      - {id: note, ownership: Patch, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: 'target-${{ parent.spec.version }}'}, data: {a: ours}}}
    beforeDelete:
      - {id: backup, onDelete: Orphan, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: backup}, data: '${{ children.config.data }}'}}";

#[tokio::test]
async fn a_crash_after_every_write_of_a_parents_life_changes_nothing() {
    const KINDS: [&str; 4] = ["Thing", "ConfigMap", "Secret", "ClusterRole"];
    let (steady, crashing) = (World::with(LIFE).await, World::with(LIFE).await);
    let _engine = steady.start().await;
    let mut crashes = 0;
    for version in [Some(1), Some(2), None] {
        for world in [&steady, &crashing] {
            if version == Some(1) {
                world
                    .apply_as(
                        "helm",
                        "{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {old: field}}",
                    )
                    .await;
            }
            match version {
                Some(version) => {
                    world
                        .apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: target-{version}}}}}"))
                        .await;
                    world.thing("a", &format!("{{version: {version}}}")).await;
                }
                None => world.delete("Thing/a").await,
            }
        }
        let has_arrived =
            |thing: &Value| if version.is_some() { has_condition(thing, "Ready") } else { thing.is_null() };
        steady.wait("Thing/a", has_arrived).await;
        // Each engine lives until one write has been stored, and never hears the answer.
        while !has_arrived(&crashing.get("Thing/a").await) {
            let config = crashing.get("ConfigMap/config").await;
            let (mut has_written, is_stale) = (false, version == Some(2) && config["data"]["version"] == "1");
            let has_witness = !crashing.list("Lease", "").await.is_empty();
            crashing.proxy.set_rule(move |request| {
                // A replacement needs the answers to its update and its dry run, which are both refused.
                let is_refused_anyway = request.query.contains("dryRun")
                    || is_stale && describe(request) == "PATCH configmaps/config"
                    || has_witness && describe(request) == "POST leases";
                let is_fatal = request.is_write() && !is_refused_anyway;
                is_fatal.then(|| if std::mem::replace(&mut has_written, true) { Fault::Hang } else { Fault::HangAfter })
            });
            crashing.take_requests();
            let _engine = crashing.spawn(&[]);
            crashing
                .requests_until(|requests| {
                    requests.iter().any(|request| request.is_write() && request.code.is_some_and(|code| code < 300))
                })
                .await;
            crashes += 1;
            assert!(crashes < 60, "it makes no progress");
        }
        if version.is_none() {
            steady.gone("ConfigMap/config").await;
            steady.gone("Secret/seed-2").await;
        }
        converge_on(&crashing, &KINDS, &snapshot(&steady, &KINDS).await, &format!("version {version:?}")).await;
    }
    assert!(crashes >= 25, "only {crashes} writes");
    assert_eq!(crashing.get("ConfigMap/backup").await["data"]["version"], "2");
}
