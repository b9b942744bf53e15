//! The Helm chart, with real Helm, on a control plane of its own.

use std::sync::LazyLock;

use evenkeel::sandbox::{Sandbox, locate};

use crate::support::*;

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::start(false).unwrap());

async fn helm(world: &World, arguments: &str) -> Output {
    let mut command = std::process::Command::new(locate("helm").unwrap());
    command
        .current_dir(repository(""))
        .env("KUBECONFIG", SANDBOX.kubeconfig())
        .env("HOME", world.directory.path().join(".home"));
    command.args(["--namespace", &world.id]).args(arguments.split(' '));
    execute(command).await
}

/// Runs the binary as the workload's pod would: its arguments, its account, and its ConfigMap as files.
pub async fn run_as_pod(world: &World, workload: &str) -> Engine {
    let pod = world.get(workload).await["spec"]["template"]["spec"].take();
    for (file, text) in world.get("ConfigMap/evenkeel").await["data"].as_object().into_iter().flatten() {
        std::fs::write(world.directory.path().join(file), text.as_str().unwrap()).unwrap();
    }
    world.act_as(pod["serviceAccountName"].as_str().unwrap()).await;
    let arguments = pod["containers"][0]["args"].as_array().unwrap().iter().map(|argument| {
        argument
            .as_str()
            .unwrap()
            .replace("--listen=:8080", "--listen=127.0.0.1:0")
            .replace("/etc/evenkeel", world.rules())
            .replace("$(POD_NAME)", "evenkeel-0")
    });
    let mut command = binary();
    command.args(arguments).env("KUBECONFIG", &world.proxy.kubeconfig);
    Engine::of(command)
}

#[tokio::test]
async fn the_chart_installs_runs_upgrades_and_uninstalls() {
    let world = World::on(&SANDBOX).await;
    SANDBOX.start_controllers().unwrap();
    world.patch("Namespace/$ID", "{metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}").await;
    helm(&world, "lint --strict charts/evenkeel --set monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.labels.a=b").await.exits(0);
    assert!(helm(&world, "template charts/evenkeel --set replicaz=3").await.exits(1).stderr.contains("replicaz"));
    for wrong in ["maxDeletes=130%", "window=1h", "maxDeletes=5,defaultBrake.atLeast=2"] {
        let output = helm(&world, &format!("template charts/evenkeel --set defaultBrake.{wrong}")).await;
        assert!(output.exits(1).stderr.contains("defaultBrake"));
    }
    world.write(".values", "defaultBrake: {maxDeletes: 30%, atLeast: 2000000, window: 1h}");
    helm(&world, &format!("install evenkeel charts/evenkeel --values {}/.values", world.rules())).await.exits(0);
    let brake = "--default-brake=atLeast=2000000,maxDeletes=30%,window=1h";
    assert!(world.get("Deployment/evenkeel").await["spec"].to_string().contains(brake));
    // Pods exist only if the restricted profile admits them.
    world.field("Deployment/evenkeel", "/status/readyReplicas", 2).await;

    let definition = read("examples/webapp/reconciler.yaml");
    let sample = read("examples/webapp/sample.yaml").replace("name: shop", "name: shop\n  namespace: default");
    let engine = run_as_pod(&world, "Deployment/evenkeel").await;
    world.wait("CustomResourceDefinition/reconcilers.evenkeel.dev", |crd| has_condition(crd, "Established")).await;
    world.apply(&definition).await;
    world.is("Reconciler/webapp", "Ready=False/Forbidden").await;
    world.apply(&run(&["rbac", "examples/webapp"]).await.exits(0).stdout).await;
    world.is("Reconciler/webapp", "Ready").await;
    world.apply(&sample).await;
    world.is("WebApp/default/shop", "Ready").await;
    drop(engine);

    let values = json!({"definitions": {"webapp": parse(&definition)["spec"]}});
    world.write(".values", &values.to_string());
    let upgrade = format!("upgrade evenkeel charts/evenkeel --values {}/.values", world.rules());
    helm(&world, &format!("{upgrade} --set extraArgs={{--lease-duration=6s}}")).await.exits(0);
    world.delete("Lease/evenkeel").await;
    world.take_writes().await;
    let engine = run_as_pod(&world, "Deployment/evenkeel").await;
    engine.metric("evenkeel_parents ready", |count| count == 1.0).await;
    assert!(world.take_writes().await.iter().all(|write| write.contains("leases")));
    engine.signal("TERM");
    engine.logs("stopped").await;

    assert!(world.get("ConfigMap/evenkeel-dashboard").await.is_null());
    helm(&world, &format!("{upgrade} --set shards=3,monitoring.dashboard=true,monitoring.labels.a=b")).await.exits(0);
    let dashboard = world.get("ConfigMap/evenkeel-dashboard").await;
    assert_eq!(dashboard["data"]["evenkeel.json"], read("charts/evenkeel/files/dashboard.json"));
    assert_eq!(["grafana_dashboard", "a"].map(|key| &dashboard["metadata"]["labels"][key]), ["1", "b"]);
    world.field("StatefulSet/evenkeel", "/status/readyReplicas", 3).await;
    assert!(run_as_pod(&world, "StatefulSet/evenkeel").await.logs("leading").await.contains("evenkeel-0-of-3"));
    let on_roles = helm(
        &world,
        &format!("template evenkeel charts/evenkeel --values {}/.values --set watchNamespaces={{a,b}}", world.rules()),
    )
    .await
    .exits(0);
    assert!(!on_roles.stdout.contains("ClusterRole") && on_roles.stdout.contains("--watch-namespace=b"));

    helm(&world, "uninstall evenkeel").await.exits(0);
    world.gone("StatefulSet/evenkeel").await;
    for kept in ["Reconciler/webapp", "WebApp/default/shop", "Deployment/default/shop"] {
        assert!(
            world.get(kept).await["metadata"]
                .as_object()
                .is_some_and(|metadata| !metadata.contains_key("deletionTimestamp")),
            "{kept}"
        );
    }
}
