//! `diff` and `explain`, against a live cluster.

use crate::support::*;

const BEFORE: &str = "
    children:
      - {id: changed, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: changed}, data: {a: one, dropped: x}}}
      - {id: same, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: same}}}
      - {id: secret, object: {apiVersion: v1, kind: Secret, metadata: {name: secret}, stringData: {key: first-value}}}
      - {id: fixed, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: fixed}, immutable: true, data: {a: one}}}
      - {id: pruned, object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: pruned}}}";

const AFTER: &str = "
    children:
      - {id: changed, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: changed}, data: {a: two}}}
      - {id: same, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: same}}}
      - {id: secret, object: {apiVersion: v1, kind: Secret, metadata: {name: secret}, stringData: {key: second-value}}}
      - {id: fixed, onImmutable: Recreate, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: fixed}, immutable: true, data: {a: two}}}
      - {id: added, dependsOn: [changed], object: {apiVersion: v1, kind: ConfigMap, metadata: {name: added}, data: '${{ children.changed.data }}'}}
      - {id: adopted, adopt: true, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}}}";

#[tokio::test]
async fn diff_stores_nothing_and_agrees_with_what_a_run_then_does() {
    let world = World::with(BEFORE).await;
    let engine = world.start().await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Ready").await;
    drop(engine);
    let diff = async || world.command(&["diff", world.rules()]).await;
    assert_eq!(diff().await.exits(0).stdout, "0 to create, 0 to change, 0 to delete, across 1 parent\n");

    world.apply_as("helm", "{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {helms: field}}").await;
    world.define(AFTER);
    world.take_requests();
    let text = diff().await.exits(1).stdout.replace(&world.id, "ns");
    assert!(
        world
            .take_requests()
            .iter()
            .all(|request| !request.is_write() || request.query.contains("dryRun=All") || request.method == "DELETE")
    );
    assert_eq!(world.get("ConfigMap/fixed").await["data"]["a"], "one");
    let headings: Vec<_> = text.split("\n\n").map(|part| part.lines().next().unwrap()).collect();
    assert_eq!(
        headings,
        [
            "1 to create, 4 to change, 1 to delete, 1 to replace, across 1 parent",
            "DELETE ServiceAccount ns/pruned",
            "DELETE AND CREATE ConfigMap ns/fixed",
            "change ConfigMap ns/adopted",
            "change ConfigMap ns/changed",
            "change Secret ns/secret",
            "change Thing ns/a",
            "create ConfigMap ns/added",
        ],
        "{text}"
    );
    for heading in [
        "pruned\nreason: the child pruned has left the definition\n",
        "fixed\nreason: the template changed data.a, which is immutable\n",
    ] {
        assert!(text.contains(heading), "{heading} is not in\n{text}");
    }
    for piece in
        ["-  a: one\n-  dropped: x\n+  a: two\n", "-  helms: field\n", "(before)", "(after)", "+data:\n+  a: two\n"]
    {
        assert!(text.contains(piece), "{piece} is not in\n{text}");
    }
    assert!(!text.contains("-value") && !text.contains("dmFsdWU") && !text.contains("ZhbHVl"));

    let _engine = world.start().await;
    world.exists("ConfigMap/added").await;
    world.gone("ServiceAccount/pruned").await;
    let written: std::collections::BTreeSet<_> =
        world.take_writes().await.iter().filter_map(|write| Some(write.split('/').nth(1)?.to_owned())).collect();
    assert_eq!(Vec::from_iter(written), ["a", "added", "adopted", "changed", "fixed", "pruned", "secret"]);
    diff().await.exits(0);
    run(&["diff", world.rules()]).await.exits(2);
}

#[tokio::test]
async fn explain_says_on_one_screen_why_a_parent_is_not_ready() {
    let world = World::with("
        inputs: [{id: settings, apiVersion: v1, kind: ConfigMap, name: settings}]
        children:
          - {id: base, readyWhen: self.status.up, object: {apiVersion: tests.io/v1, kind: Gadget, metadata: {name: base}}}
          - {id: app, dependsOn: [base], object: {apiVersion: v1, kind: ConfigMap, metadata: {name: app}}}
          - {id: copy, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: '${{ inputs.settings.data }}'}}
          - {id: many, forEach: range(8), object: {apiVersion: v1, kind: ConfigMap, metadata: {name: 'm${{ item }}'}, data: {a: b}}}").await;
    let engine = world.start().await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Ready=False").await;
    drop(engine);
    world.patch("ConfigMap/m7", "{data: {a: edited}}").await;
    let text = world.command(&["explain", "things/a", world.rules()]).await.exits(0).stdout.replace(&world.id, "ns");
    assert!(text.starts_with("Thing ns/a is not Ready\n"));
    assert_eq!(text.split_once("\n\n").unwrap().1, "\
definition ns
├─ base (Gadget ns/base) not ready: `readyWhen`: self.status.up is missing
├─ app (ConfigMap ns/app) held back: app waits for base to be ready
├─ copy (ConfigMap ns/copy) held back: child copy: inputs.settings.data is missing (ConfigMap ns/settings does not exist)
├─ many (ConfigMap ns/m7) differs: data.a, changed by rival
├─ many (ConfigMap ns/m0) ready
├─ many (ConfigMap ns/m1) ready
├─ many (ConfigMap ns/m2) ready
├─ many (ConfigMap ns/m3) ready
└─ many: 3 more, of which 0 not ready
");
    assert!(world.command(&["explain", "Thing/a"]).await.exits(0).stdout.contains("base (Gadget"));
    assert!(world.command(&["explain", "thing/typo"]).await.exits(1).stderr.contains("does not exist"));
}

#[tokio::test]
async fn explain_and_diff_say_why_a_child_goes_or_stays() {
    let world = World::with(
        "
        children:
          - {id: gone, when: parent.spec.name == 'old', object: {apiVersion: v1, kind: Secret, metadata: {name: gone}}}
          - {id: renamed, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ parent.spec.name }}'}}}",
    )
    .await;
    drop(world.start_with_thing("{name: old}").await);
    world.config_map("taken", "{}").await;
    world.thing("a", "{name: taken}").await;
    let text = world.command(&["explain", "things/a", world.rules()]).await.exits(0).stdout.replace(&world.id, "ns");
    let why = "kept: ConfigMap ns/taken does not exist yet";
    for line in ["Secret ns/gone to be deleted: `when` of the child gone is false", &format!("ConfigMap ns/old {why}")]
    {
        assert!(text.contains(line), "{line} is not in\n{text}");
    }
    assert!(world.command(&["diff", world.rules()]).await.exits(1).stderr.replace(&world.id, "ns").contains(why));
}
