//! `install`: against the chart, and on a control plane of its own.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use evenkeel::sandbox::{Sandbox, locate};

use crate::{chart::run_as_pod, commands::Folder, support::*};

static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| Sandbox::start(false).unwrap());

/// The chart's values that `install` has no flag for. The manual says to patch its output instead.
const ONLY_IN_THE_CHART: [&str; 8] = [
    "image.pullPolicy",
    "monitoring",
    "nodeSelector",
    "podAnnotations",
    "priorityClassName",
    "resources",
    "serviceAccount",
    "tolerations",
];

async fn evenkeel(arguments: &str) -> Output {
    run(&arguments.split_whitespace().collect::<Vec<_>>()).await
}

/// By kind, namespace and name, without Helm's own label, and with embedded definitions parsed.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let lines = yaml.lines().filter(|line| line.trim() != "app.kubernetes.io/managed-by: Helm");
    let documents: Vec<Value> = serde_saphyr::from_multiple(&lines.collect::<Vec<_>>().join("\n")).unwrap();
    let named = documents.into_iter().filter(Value::is_object).map(|mut object| {
        for text in object.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut()) {
            *text = serde_json::from_str(text.as_str().unwrap()).unwrap();
        }
        let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
        (parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("/"), object)
    });
    named.collect()
}

async fn chart(release: &str, values: &Value) -> String {
    let folder = Folder::new().with("values.json", values.to_string());
    let mut command = std::process::Command::new(locate("helm").unwrap());
    command.current_dir(folder.path()).env("KUBECONFIG", "/nonexistent").env("HOME", folder.path());
    command.arg("template").args(release.split(' ')).arg(repository("charts/evenkeel")).arg("--values=values.json");
    execute(command).await.exits(0).stdout
}

/// As in `replicas` and `image.tag`.
fn keys(values: &Value) -> BTreeSet<String> {
    let image = values["image"].as_object().into_iter().flatten().map(|(key, _)| format!("image.{key}"));
    values.as_object().unwrap().keys().filter(|key| *key != "image").cloned().chain(image).collect()
}

#[tokio::test]
async fn install_prints_the_objects_of_the_chart() {
    let rights = async |arguments: &str| parse(&evenkeel(arguments).await.exits(0).stdout)["rules"].take();
    let (everywhere, on_roles) = (rights("rbac examples/webapp").await, rights("rbac examples/webapp -n a").await);
    let built = objects(&evenkeel("build examples/platform").await.exits(0).stdout);
    let platform: Value =
        built.values().map(|one| (one["metadata"]["name"].as_str().unwrap(), one["spec"].clone())).collect();
    let webapp = json!({"webapp": parse(&read("examples/webapp/reconciler.yaml"))["spec"]});
    let long = "a-name-so-long-that-it-is-cut-just-after-one-dash-x";
    let cases = [
        ("", "evenkeel -n evenkeel", json!({})),
        ("examples/webapp", "evenkeel -n evenkeel", json!({"rbac": {"rules": everywhere}})),
        (
            "--name canary -n ops --class canary --no-crds --replicas 3 --image example.com/engine:7 --pull-secret a \
             --log-format text --require-service-account --default-brake atLeast=10,maxDeletes=30% -- --concurrency=4",
            "canary -n ops",
            json!({
                "class": "canary", "crd": {"install": false}, "replicas": 3, "logFormat": "text",
                "image": {"repository": "example.com/engine", "tag": "7", "pullSecrets": ["a"]},
                "requireServiceAccount": true, "defaultBrake": {"maxDeletes": "30%", "atLeast": 10},
                "extraArgs": ["--concurrency=4"],
            }),
        ),
        (&format!("--name {long} --shards 3"), &format!("{long} -n evenkeel"), json!({"shards": 3})),
        (
            "examples/platform --embed",
            "evenkeel -n evenkeel",
            json!({"definitions": platform, "rbac": {"rules": rights("rbac examples/platform").await}}),
        ),
        (
            "examples/webapp --embed --class team --watch-namespace a,b",
            "evenkeel -n evenkeel",
            json!({"definitions": webapp, "class": "team", "watchNamespaces": ["a", "b"], "rbac": {"rules": on_roles}}),
        ),
    ];
    for (flags, release, values) in &cases {
        let printed = objects(&evenkeel(&format!("install {flags}")).await.exits(0).stdout);
        let charted = objects(&chart(release, values).await);
        assert_eq!(printed.keys().collect::<Vec<_>>(), charted.keys().collect::<Vec<_>>(), "install {flags}");
        for (name, object) in &printed {
            assert_eq!(object, &charted[name], "{name} of install {flags}");
        }
    }

    let tried = cases.iter().flat_map(|(_, _, values)| keys(values));
    assert_eq!(
        tried.chain(ONLY_IN_THE_CHART.map(str::to_owned)).collect::<BTreeSet<_>>(),
        keys(&parse(&read("charts/evenkeel/values.yaml"))),
        "a value of the chart needs a flag and a case, or a place in ONLY_IN_THE_CHART"
    );
}

#[tokio::test]
async fn install_prints_nothing_for_an_engine_that_could_not_run() {
    for (flags, code, message) in [
        ("-- --concurrency=0", 1, "would refuse the flags"),
        ("-- --listen=:9090", 1, "cannot be used multiple times"),
        ("-- --sandbox", 1, "has no sandbox"),
        ("-- --shard=1/2", 1, "give --shards before"),
        ("-- rules", 1, "has no files"),
        ("examples/webapp --class other", 1, "no definition is of the class `other`"),
        ("examples/webapp --require-service-account", 1, "webapp has no `serviceAccount`"),
        ("examples/webapp/sample.yaml", 1, "no definition found"),
        ("examples/webapp --watch-namespace a", 2, "--embed"),
        ("--embed", 2, "RULES"),
        ("--shards 2 --replicas 2", 2, "cannot be used with"),
        ("--namespace a.b", 2, "lower-case letters"),
        ("--default-brake 130%", 2, "130%"),
    ] {
        let output = evenkeel(&format!("install {flags}")).await.exits(code);
        assert!(output.stdout.is_empty() && output.stderr.contains(message), "install {flags}: {}", output.stderr);
    }
}

#[tokio::test]
async fn the_role_of_a_definitions_own_account_is_printed_once_and_left_unbound() {
    let definition = read("examples/webapp/reconciler.yaml").replacen(
        "\nspec:\n",
        "\nspec:\n  serviceAccount: {namespace: apps, name: deployer}\n",
        1,
    );
    let folder = Folder::new().with("rules.yaml", definition);
    for (flags, kind) in [("", "ClusterRole"), (" --embed --watch-namespace a,a", "Role/a")] {
        let printed = folder.run(&format!("install . --require-service-account{flags}")).await.exits(0).stdout;
        let (all, name) = (objects(&printed), "evenkeel:evenkeel-as-apps-deployer");
        assert_eq!(printed.matches(name).count(), 1, "{printed}");
        assert!(all[&format!("{kind}/{name}")].to_string().contains("deployments"));
        let engine = all[&format!("{kind}/evenkeel:evenkeel")].to_string();
        assert!(engine.contains("impersonate") && !engine.contains("deployments"), "{engine}");
    }
}

async fn apply(world: &World, arguments: &str) {
    let printed = evenkeel(&world.localise(arguments)).await.exits(0).stdout;
    std::fs::write(world.directory.path().join(".manifests"), printed).unwrap();
    world.kubectl(&format!("apply --server-side --validate=strict -f {}/.manifests", world.rules())).await.exits(0);
}

#[tokio::test]
async fn the_server_accepts_what_install_prints_and_the_engine_runs_under_it() {
    let world = World::on(&SANDBOX).await;
    SANDBOX.start_controllers().unwrap();
    world.patch("Namespace/$ID", "{metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}").await;
    apply(&world, "install examples/webapp -n $ID --create-namespace").await;
    // Pods exist only if the restricted profile admits them.
    world.field("Deployment/evenkeel", "/status/readyReplicas", 2).await;
    world.kubectl("apply -f examples/webapp/reconciler.yaml").await.exits(0);
    let engine = run_as_pod(&world, "Deployment/evenkeel").await;
    world.is("Reconciler/webapp", "Ready").await;
    world.kubectl("apply -n default -f examples/webapp/sample.yaml").await.exits(0);
    world.kubectl("wait -n default --for=condition=Ready --timeout=120s webapp/shop").await.exits(0);
    assert_eq!(engine.lines_with("forbidden"), [""; 0]);
    drop(engine);

    // A second engine has only Roles, and its definitions in a ConfigMap. It finds the parents' CRD there.
    let narrow = World::on(&SANDBOX).await;
    apply(&narrow, "install examples/webapp -n $ID --embed --watch-namespace $ID").await;
    let _engine = run_as_pod(&narrow, "Deployment/evenkeel").await;
    narrow.kubectl("apply -f examples/webapp/sample.yaml").await.exits(0);
    narrow.kubectl("wait --for=condition=Ready --timeout=120s webapp/shop").await.exits(0);
}
