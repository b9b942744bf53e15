//! Definitions that change while the engine runs, in files and in the cluster.

mod classes;
mod kinds;
mod last_good;
mod libraries;
mod removal;
mod standing;

use std::{fs, os::unix::fs::symlink, sync::LazyLock};

use evenkeel::sandbox::Sandbox;

use crate::support::*;

const FAR_CHILD: &str = "
      - {id: far, object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID}}}";

#[tokio::test]
async fn an_edit_writes_only_what_changed_and_an_invalid_one_keeps_the_last_good_version() {
    let world = World::with(&format!("{ONE_CHILD}{FAR_CHILD}")).await;
    let other =
        things("$ID-other", "\nchildren: [{id: x, object: {apiVersion: v1, kind: Secret, metadata: {name: x}}}]");
    world.write("other.yaml", &other.replace("Thing", "Gadget"));
    let engine = world.start().await;
    world.thing("a", "{value: 1}").await;
    world.apply("{apiVersion: tests.io/v1, kind: Gadget, metadata: {name: a}}").await;
    world.is("Thing/a", "Ready").await;
    world.is("Gadget/a", "Ready").await;
    world.take_writes().await;
    let watches = || world.proxy.requests().borrow().iter().filter(|request| request.is_watch()).count();
    let opened = watches();

    world.define(&format!("{ONE_CHILD}{FAR_CHILD}").replace("{value:", "{added: key, value:"));
    world.field("ConfigMap/a", "/data/added", "key").await;
    assert_eq!(world.take_writes().await, ["PATCH configmaps/a"]);
    assert_eq!(watches(), opened);

    // As an editor leaves it for a moment, and then with a mistake.
    fs::write(world.directory.path().join("rules.yaml"), "").unwrap();
    engine.logs_times("the files changed", 2).await;
    world.define(&ONE_CHILD.replace("object:", "objekt:"));
    assert!(
        engine.logs("invalid edit").await.contains("rules.yaml:9:7: unknown key `objekt` (did you mean `object`?)")
    );
    engine.metric("evenkeel_source_errors", |count| count == 1.0).await;
    world.thing("a", "{value: 2}").await;
    assert_eq!(world.field("ConfigMap/a", "/data/value", "2").await["data"]["added"], "key");
    world.is("Thing/a", "Ready").await;
    world.take_writes().await;

    fs::remove_file(world.directory.path().join("rules.yaml")).unwrap();
    world.field("Thing/a", "/metadata/finalizers", Value::Null).await;
    assert_eq!(world.take_writes().await, ["PATCH things/a", "PATCH things/a/status"]);
    engine.metric("evenkeel_watches", |count| count == 2.0).await;
}

#[tokio::test]
async fn a_symlink_swap_is_a_reload() {
    // As the kubelet mounts a ConfigMap, and as git-sync publishes a checkout.
    for (link, inner) in [("..data", Some("rules.yaml")), ("current", None)] {
        let world = World::new().await;
        let root = world.directory.path();
        let publish = |version: &str| {
            fs::create_dir(root.join(format!("..{version}"))).unwrap();
            world.write(
                &format!("..{version}/rules.yaml"),
                &things("$ID", &ONE_CHILD.replace("${{ parent.spec.value }}", version)),
            );
            symlink(format!("..{version}"), root.join("..next")).unwrap();
            fs::rename(root.join("..next"), root.join(link)).unwrap();
        };
        publish("one");
        inner.inspect(|file| symlink(format!("{link}/{file}"), root.join(file)).unwrap());
        let _engine = world.start().await;
        world.thing("a", "{}").await;
        world.field("ConfigMap/a", "/data/value", "one").await;
        publish("two");
        fs::remove_dir_all(root.join("..one")).unwrap();
        world.field("ConfigMap/a", "/data/value", "two").await;
    }
}

#[tokio::test]
async fn release_frees_the_parents_of_a_definition_that_went_while_the_engine_was_down() {
    let world = World::with(&format!("{ONE_CHILD}{FAR_CHILD}")).await;
    let engine = world.start().await;
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Ready").await;
    drop(engine);
    world.delete("Thing/a").await;
    assert!(world.command(&["release", &world.id]).await.exits(0).stdout.contains("/a freed"));
    world.gone("Thing/a").await;
    assert!(world.get("ClusterRole/$ID").await.is_object());
}

/// Its own, since an engine without RULES runs every Reconciler of its cluster.
static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::start(false).unwrap());

fn resources(engine: &Engine) -> [usize; 3] {
    let status = fs::read_to_string(format!("/proc/{}/status", engine.child.id())).unwrap();
    let figure = |name: &str| {
        status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok()).unwrap()
    };
    [figure("RssAnon:"), figure("Threads:"), fs::read_dir(format!("/proc/{}/fd", engine.child.id())).unwrap().count()]
}

#[tokio::test]
async fn reconciler_objects_run_like_files_and_tell_how_they_are_doing() {
    let world = World::on(&SANDBOX).await;
    let definition = read("examples/webapp/reconciler.yaml");
    let run_cluster = || Engine::spawn(&world.proxy.kubeconfig, &world.id, &[]);
    world.write("webapp.yaml", &definition);
    let from_files = world.start().await;
    world.apply(&read("examples/webapp/sample.yaml")).await;
    world.is("WebApp/shop", "Reconciled").await;
    drop(from_files);
    world.take_writes().await;

    let engine = run_cluster();
    engine.logs("waiting for the Reconciler CRD").await;
    world.install_crd(&run(&["crd"]).await.exits(0).stdout).await;
    world.apply(&definition).await;
    world.is("Reconciler/webapp", "Ready=True/Running").await;
    engine.metric("evenkeel_parents", |count| count == 1.0).await;
    // Counts that have changed are written up to five seconds later.
    let is_counted = async || {
        world.quiet().await;
        world.field("Reconciler/webapp", "/status/parents/reasons/0/reason", "Progressing").await
    };
    is_counted().await;
    let mut writes = world.take_writes().await;
    writes.dedup();
    assert_eq!(writes, ["POST leases", "PATCH reconcilers/webapp/status"], "the order of keys changes nothing");
    let table = world.kubectl("get reconcilers").await.exits(0).stdout;
    assert_eq!(
        table.lines().map(|line| line.split_whitespace().take(4).collect::<Vec<_>>()).collect::<Vec<_>>(),
        [["NAME", "PARENT", "READY", "REASON"], ["webapp", "WebApp", "True", "Running"]]
    );
    eventually("kubectl explain", async || {
        world.kubectl("explain reconciler.spec.children.adopt").await.stdout.contains("Takes over").then_some(())
    })
    .await;
    assert!(world.command(&["explain", "webapp/shop"]).await.exits(0).stdout.contains("definition webapp"));

    world.apply(&definition.replace("parent.spec.image", "parent.spec.image | uper")).await;
    let message = world.is("Reconciler/webapp", "Stalled=True/InvalidDefinition").await;
    assert_eq!(
        message,
        "spec.children[1].object.spec.template.spec.containers[0].image: unknown filter `uper` (did you mean `upper`?)"
    );
    world.patch("WebApp/shop", "{spec: {env: {STILL: running}}}").await;
    world.field("ConfigMap/shop", "/data/STILL", "running").await;
    world
        .apply(
            &definition
                .replace("apiVersion: v1\n        kind: Service", "apiVersion: example.com/v1\n        kind: Route"),
        )
        .await;
    assert!(world.is("Reconciler/webapp", "Ready=False/WaitingForCrds").await.contains("Route"));
    world.fail("serviceaccounts", Fault::Refuse(403), usize::MAX);
    world.apply(&definition.replace("kind: Service\n", "kind: ServiceAccount\n")).await;
    assert!(world.is("Reconciler/webapp", "Ready=False/Forbidden").await.contains("serviceaccounts"));
    world.apply(&definition).await;
    world.is("Reconciler/webapp", "Ready").await;
    world.is("WebApp/shop", "Reconciled").await;
    is_counted().await;
    world.take_writes().await;
    drop(engine);
    let engine = run_cluster();
    engine.metric("evenkeel_parents", |count| count == 1.0).await;
    assert_eq!(world.take_writes().await, [""; 0]);

    // Each version has a watch that no other has.
    let reload = async |number: usize| {
        let input = format!("[{{id: x, apiVersion: v1, kind: ConfigMap, name: input-{number}}}]");
        world.patch("Reconciler/webapp", &format!("{{spec: {{inputs: {input}, status: {{fields: {{seen: '${{{{ inputs.x | default({number}) }}}}'}}}}}}}}")).await;
        world.field("WebApp/shop", "/status/seen", number).await;
    };
    for number in 0..100 {
        reload(number).await;
    }
    let ([memory, threads, files], tasks) = (resources(&engine), engine.metric("evenkeel_tasks", |_| true).await);
    for number in 100..600 {
        reload(number).await;
    }
    engine.metric("evenkeel_watches", |count| count == 5.0).await;
    engine.metric("evenkeel_tasks", |count| count <= tasks + 10.0).await;
    let after = resources(&engine);
    eprintln!("memory in kB, threads and files: {:?} before 500 reloads, {after:?} after", [memory, threads, files]);
    assert!(after[0] < memory + 3000 && after[1] <= threads + 2 && after[2] <= files + 10);

    is_counted().await;
    world.take_writes().await;
    world.delete("Reconciler/webapp").await;
    engine.logs("the definition is removed").await;
    engine.metric("evenkeel_watches", |count| count == 0.0).await;
    assert_eq!(world.take_writes().await, ["PATCH webapps/shop/status", "PATCH leases/evenkeel.reconcilers.register"]);
}

/// A world in a cluster that has the Reconciler CRD and no objects of it, for one test at a time.
pub async fn alone() -> (World, tokio::sync::MutexGuard<'static, ()>) {
    static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::start(false).unwrap());
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let turn = TURN.lock().await;
    let world = World::on(&SANDBOX).await;
    world.install_crd(&run(&["crd"]).await.exits(0).stdout).await;
    world.install_crd(&crd("tests.io", "Thing", ANYTHING)).await;
    for left in world.list("Reconciler", "").await {
        world.delete(&format!("Reconciler/{}", left["metadata"]["name"].as_str().unwrap())).await;
    }
    (world, turn)
}

pub async fn start_on_reconcilers(world: &World) -> Engine {
    let engine = Engine::spawn(&world.proxy.kubeconfig, &world.id, &[]);
    engine.ready().await;
    engine
}
