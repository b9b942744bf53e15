//! No finalizer outlasts its definition.

use std::collections::BTreeSet;

use kube::api::DeleteParams;

use super::{FAR_CHILD, alone, start_on_reconcilers};
use crate::support::*;

/// It puts a finalizer on the parent, and one on a child that never becomes ready.
const HOLDS: &str = "
    children:
      - id: once
        ownership: Once
        readyWhen: self.data.done is defined
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {a: b}}
      - {id: later, dependsOn: [once], object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}}}";

async fn is_held(world: &World, target: &str) {
    world.wait(target, |object| object["metadata"]["finalizers"].is_array()).await;
}

async fn is_free(world: &World, target: &str) {
    world.wait(target, |object| object["metadata"]["finalizers"].is_null()).await;
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Definition,
    Rights,
    Ledger,
    Parent,
    Crd,
}

/// Every order of the first four parts, with the CRD at each place in turn.
fn orders() -> Vec<Vec<Part>> {
    let order = |number: usize| {
        let (mut left, mut rest) = (vec![Part::Definition, Part::Rights, Part::Ledger, Part::Parent], number);
        let mut order = vec![];
        for count in (1..=4).rev() {
            order.push(left.remove(rest % count));
            rest /= count;
        }
        order.insert(number % 5, Part::Crd);
        order
    };
    (0..24).map(order).collect()
}

/// Each order has a definition and a kind of its own, and all go through their steps together.
#[tokio::test]
async fn no_order_of_removals_strands_a_finalizer() {
    let ((world, _turn), orders) = (alone().await, orders());
    let crd_of = |number: usize| format!("CustomResourceDefinition/n{number}ts.example.com");
    let crds: Vec<_> = (0..orders.len()).map(|number| crd("example.com", &format!("N{number}t"), ANYTHING)).collect();
    world.install_crd(&crds.join("\n---\n")).await;
    for number in 0..orders.len() {
        let definition = things(&format!("d{number}"), HOLDS);
        world
            .apply(&definition.replace("tests.io/v1, kind: Thing", &format!("example.com/v1, kind: N{number}t")))
            .await;
        world.apply(&format!("{{apiVersion: example.com/v1, kind: N{number}t, metadata: {{name: p{number}}}}}")).await;
    }
    let mut engine = Some(start_on_reconcilers(&world).await);
    for number in 0..orders.len() {
        is_held(&world, &format!("N{number}t/p{number}")).await;
        is_held(&world, &format!("ConfigMap/p{number}")).await;
    }
    let mut refused = BTreeSet::new();
    for (step, is_up) in (0..5).flat_map(|step| [(step, true), (step, false)]) {
        // A third of the orders happen behind the engine's back, a third before its eyes, and the rest by turns.
        let is_now = |number: usize| is_up == [false, true, step % 2 == 0][number % 3];
        for (number, order) in orders.iter().enumerate().filter(|(number, _)| is_now(*number)) {
            let target = match order[step] {
                Part::Definition => format!("Reconciler/d{number}"),
                Part::Ledger => format!("ConfigMap/evenkeel.d{number}"),
                Part::Parent => format!("N{number}t/p{number}"),
                Part::Crd => crd_of(number),
                Part::Rights => {
                    refused.insert(format!("n{number}ts"));
                    let refused = refused.clone();
                    let is_refused = move |path: &str| path.split('/').any(|part| refused.contains(part));
                    world.proxy.set_rule(move |request| is_refused(&request.path).then_some(Fault::Refuse(403)));
                    continue;
                }
            };
            // The parent may have gone with its CRD, and a definition that cannot start has no ledger.
            world.try_delete(&target, &DeleteParams::background()).await.ok();
            if let Some(engine) = engine.as_ref().filter(|_| order[step] == Part::Definition) {
                let lines = || engine.lines_with(&format!("\"d{number}\""));
                let has_noticed = async || lines().iter().any(|line| line.contains("removed")).then_some(());
                eventually("the engine notices the removal", has_noticed).await;
            }
        }
        engine = if is_up { None } else { Some(start_on_reconcilers(&world).await) };
    }
    engine.as_ref().unwrap().logs("cannot free the parents of a removed definition yet").await;
    world.proxy.heal();
    for number in 0..orders.len() {
        world.gone(&crd_of(number)).await;
        is_free(&world, &format!("ConfigMap/p{number}")).await;
    }
    world.field("Lease/evenkeel.reconcilers.register", "/metadata/annotations", Value::Null).await;
}

#[tokio::test]
async fn parents_are_freed_when_the_reconciler_crd_went_while_the_engine_was_down() {
    let (world, _turn) = alone().await;
    world.apply(&things("$ID", HOLDS)).await;
    world.thing("a", "{}").await;
    let engine = start_on_reconcilers(&world).await;
    is_held(&world, "ConfigMap/a").await;
    drop(engine);
    world.delete("CustomResourceDefinition/reconcilers.evenkeel.dev").await;
    world.gone("CustomResourceDefinition/reconcilers.evenkeel.dev").await;
    let _engine = start_on_reconcilers(&world).await;
    for target in ["Thing/a", "ConfigMap/a"] {
        world.field(target, "/metadata/finalizers", Value::Null).await;
    }
}

#[tokio::test]
async fn a_start_releases_the_files_that_its_own_lease_ran_and_no_others() {
    let world = World::with(&format!("{ONE_CHILD}{FAR_CHILD}")).await;
    let elected = |lease| ["--leader-elect", "--lease-name", lease];
    let mut engine = world.start_with(&elected("ours")).await;
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Ready").await;
    engine.signal("TERM");
    engine.exit_code().await;
    world.write("rules.yaml", &things("$ID-other", ONE_CHILD).replace("Thing", "Gadget"));

    let stranger = world.start_with(&elected("theirs")).await;
    world.exists("Lease/theirs.register").await;
    world.quiet().await;
    assert!(world.get("Thing/a").await["metadata"]["finalizers"].is_array());
    drop(stranger);
    let _engine = world.start_with(&elected("ours")).await;
    world.field("Thing/a", "/metadata/finalizers", Value::Null).await;
    assert!(world.get("ClusterRole/$ID").await.is_object());
}

#[tokio::test]
async fn a_standby_finishes_a_removal_only_if_its_leader_has_not() {
    for is_done in [true, false] {
        let world = World::with(HOLDS).await;
        let mut leader = world.start_with(&["--leader-elect"]).await;
        world.thing("a", "{}").await;
        is_held(&world, "Thing/a").await;
        let standby = world.start_with(&["--leader-elect"]).await;
        world.fail("things", Fault::Refuse(403), if is_done { 0 } else { usize::MAX });
        std::fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
        leader.logs(if is_done { "the definition is removed" } else { "cannot free the parents" }).await;
        standby.logs("the files changed").await;
        // As another engine does, to which the definition has moved.
        world.patch("Thing/a", "{metadata: {finalizers: [evenkeel.dev/$ID]}}").await;
        leader.signal("TERM");
        leader.exit_code().await;
        world.proxy.heal();
        standby.logs("the definition is removed").await;
        assert_eq!(world.get("Thing/a").await["metadata"]["finalizers"].is_array(), is_done);
    }
}

#[tokio::test]
async fn what_parents_of_a_lost_or_former_kind_hold_is_freed() {
    let world = World::new().await;
    let over =
        |kind: &str| things("$ID", HOLDS).replace("tests.io/v1, kind: Thing", &format!("example.com/v1, kind: {kind}"));
    for (kind, name) in [("Old", "old"), ("New", "new")] {
        world.install_crd(&crd("example.com", kind, ANYTHING)).await;
        world.apply(&format!("{{apiVersion: example.com/v1, kind: {kind}, metadata: {{name: {name}}}}}")).await;
    }
    world.write("rules.yaml", &over("Old"));
    let engine = world.start().await;
    is_held(&world, "ConfigMap/old").await;
    drop(engine);
    world.write("rules.yaml", &over("New"));
    world.fail("GET olds", Fault::Refuse(503), usize::MAX);
    let engine = world.start().await;
    is_held(&world, "ConfigMap/new").await;
    world.proxy.heal();
    is_free(&world, "Old/old").await;
    is_free(&world, "ConfigMap/old").await;
    assert!(world.get("ConfigMap/new").await["metadata"]["finalizers"].is_array());

    drop(engine);
    world.patch("New/new", "{metadata: {finalizers: null}}").await;
    world.delete("CustomResourceDefinition/news.example.com").await;
    world.gone("CustomResourceDefinition/news.example.com").await;
    let _engine = world.start().await;
    is_free(&world, "ConfigMap/new").await;
}

#[tokio::test]
async fn release_works_without_the_ledger_and_says_where_it_could_not_look() {
    let (world, _turn) = alone().await;
    world.define(HOLDS);
    world.thing("a", "{}").await;
    let engine = world.start().await;
    is_held(&world, "ConfigMap/a").await;
    drop(engine);
    world.delete("ConfigMap/evenkeel.$ID").await;
    assert!(world.command(&["release", "typo"]).await.exits(1).stderr.contains("no record of a definition `typo`"));

    world.fail("GET things", Fault::Refuse(403), usize::MAX);
    assert!(world.command(&["release", &world.id]).await.exits(1).stdout.contains("ConfigMap"));
    world.fail("GET secrets", Fault::Refuse(403), usize::MAX);
    let partial = world.command(&["release", &world.id]).await.exits(1);
    assert!(partial.stdout.contains("Thing") && partial.stderr.contains("search failed: secrets"), "{partial:?}");
    world.proxy.heal();
    world.command(&["release", &world.id]).await.exits(0);
    for target in ["Thing/a", "ConfigMap/a"] {
        world.field(target, "/metadata/finalizers", Value::Null).await;
    }
    assert!(world.get("ConfigMap/evenkeel.$ID").await["data"]["ledger"].as_str().unwrap().contains("released"));
}

#[tokio::test]
async fn the_role_for_a_release_is_enough_to_free_what_a_removed_definition_holds() {
    let (world, _turn) = alone().await;
    world.define(HOLDS);
    for (name, flags) in [("all", &[][..]), ("release", &["--for-release"])] {
        let role =
            run(&[&["rbac", world.rules(), "-n", &world.id, "--name", name], flags].concat()).await.exits(0).stdout;
        assert_eq!(role.contains("kustomize.toolkit.fluxcd.io/prune: disabled"), name == "release");
        let binding = format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: {name}}}, \
             roleRef: {{kind: Role, name: {name}}}, subjects: [{{kind: ServiceAccount, namespace: $ID, name: engine}}]}}"
        );
        world.apply(&format!("{role}\n---\n{binding}")).await;
    }
    world.act_as("engine").await;
    world.thing("a", "{}").await;
    let _engine = world.start_with(&["--watch-namespace", &world.id]).await;
    is_held(&world, "ConfigMap/a").await;
    world.delete("Role/all").await;
    let can_watch =
        async || world.kubectl("auth can-i watch configmaps --as=system:serviceaccount:$ID:engine").await.code;
    eventually("the Role is gone", async || (can_watch().await == Some(1)).then_some(())).await;
    std::fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    world.is("Thing/a", "Ready=Unknown/Released").await;
    for target in ["Thing/a", "ConfigMap/a"] {
        world.field(target, "/metadata/finalizers", Value::Null).await;
    }
    world.is("Thing/a", "Ready=Unknown/Released").await;
}

#[tokio::test]
async fn a_release_by_hand_ends_the_tries_of_an_engine_without_rights() {
    let (world, _turn) = alone().await;
    world.apply(&things("$ID", HOLDS)).await;
    world.thing("a", "{}").await;
    let engine = start_on_reconcilers(&world).await;
    is_held(&world, "ConfigMap/a").await;
    world.fail("things", Fault::Refuse(403), usize::MAX);
    world.delete("Reconciler/$ID").await;
    engine.logs("cannot free the parents of a removed definition yet").await;
    let kubeconfig = world.sandbox.kubeconfig();
    run(&["release", &world.id, "-n", &world.id, "--kubeconfig", kubeconfig.to_str().unwrap()]).await.exits(0);
    world.field("Thing/a", "/metadata/finalizers", Value::Null).await;
    engine.logs("the definition is removed").await;
    world.field("Lease/evenkeel.reconcilers.register", "/metadata/annotations", Value::Null).await;
}

#[tokio::test]
async fn a_renamed_reconciler_keeps_the_finalizers_even_while_it_is_invalid() {
    let (world, _turn) = alone().await;
    world.apply(&things("before", HOLDS)).await;
    world.thing("a", "{}").await;
    let engine = start_on_reconcilers(&world).await;
    is_held(&world, "ConfigMap/a").await;
    let renamed = things("after", &format!("{HOLDS}\n    previousNames: [before]"));
    world.apply(&renamed).await;
    assert!(world.is("Reconciler/after", "Ready=False/Waiting").await.contains("before to be removed"));

    world.apply(&renamed.replace("[once]", "[typo]")).await;
    world.is("Reconciler/after", "Stalled=True/InvalidDefinition").await;
    world.delete("Reconciler/before").await;
    engine.logs("its finalizers stay").await;
    assert_eq!(world.get("Thing/a").await["metadata"]["finalizers"], json!(["evenkeel.dev/before"]));
    world.apply(&renamed).await;
    world.field("Thing/a", "/metadata/finalizers", json!(["evenkeel.dev/after"])).await;
    world.is("Reconciler/after", "Ready").await;
    let register = "Lease/evenkeel.reconcilers.register";
    world.wait(register, |register| !register["metadata"]["annotations"].to_string().contains("before")).await;
}
