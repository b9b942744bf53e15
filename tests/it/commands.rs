//! The commands that need no cluster.

use std::fs;

use crate::support::*;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &std::path::Path {
        self.0.path()
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path().join(name), content).unwrap();
        self
    }

    pub async fn run(&self, arguments: &str) -> Output {
        let mut command = binary();
        command.current_dir(self.path()).args(arguments.split(' '));
        execute(command).await
    }
}

fn webapp() -> String {
    read("examples/webapp/reconciler.yaml")
}

#[tokio::test]
async fn check_reports_like_a_compiler_and_run_refuses_the_same() {
    let folder = Folder::new().with("a,b.yaml", webapp().replace("parent.spec.image", "parent.spec.image | uper"));
    let report = "\
error: unknown filter `uper`
  --> ./a,b.yaml:54:50
   |
54 |                   image: ${{ parent.spec.image | uper }}
   |                                                  ^^^^
   |
   = help: did you mean `upper`?

";
    assert_eq!(
        folder.run("check .").await.exits(1).stdout,
        format!("{report}1 definition checked: 1 error, 0 warnings\n")
    );
    assert_eq!(folder.run("run .").await.exits(1).stderr, format!("{report}error: found 1 error\n"));
    let github = folder.run("check . --format github").await.exits(1).stdout;
    assert_eq!(github, "::error file=./a%2Cb.yaml,line=54,col=50::unknown filter `uper`%0Adid you mean `upper`?\n");
    let found = parse(&folder.run("check . --format json").await.exits(1).stdout);
    assert_eq!(
        found,
        json!([{"severity": "error", "file": "./a,b.yaml", "line": 54, "column": 50, "message": "unknown filter `uper`", "hint": "did you mean `upper`?"}])
    );
    assert!(Folder::new().with("x.yaml", "a: b").run("check .").await.exits(1).stdout.contains("no definition found"));
    assert!(folder.run("check nowhere").await.exits(1).stdout.contains("cannot read it"));
    folder.run("check").await.exits(2);
}

#[tokio::test]
async fn check_warns_where_data_can_go_without_a_brake_and_still_passes() {
    let with = |spec: &str| Folder::new().with("rules.yaml", things("a", spec).replace("$ID", "a"));
    let entry = |keys: &str, api_version: &str, kind: &str| {
        format!("[{{id: a, {keys} object: {{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a}}}}}}]")
    };
    let claim = |keys| format!("children: {}", entry(keys, "v1", "PersistentVolumeClaim"));
    for (spec, warns) in [
        (claim(""), true),
        (claim("onDelete: Orphan, onImmutable: Recreate,"), true),
        (format!("children: {}", entry("", "v1", "Namespace")), true),
        (format!("children: {}", entry("", "apps/v1", "StatefulSet")), true),
        (format!("children: {}", entry("", "apiextensions.k8s.io/v1", "CustomResourceDefinition")), true),
        (claim("") + "\nbrake: {maxDeletes: 5}", false),
        (claim("onDelete: Orphan,"), false),
        (claim("ownership: Patch,"), false),
        (claim("").replace("children", "beforeDelete"), false),
        (format!("children: {}", entry("", "v1", "ConfigMap")), false),
    ] {
        assert_eq!(with(&spec).run("check .").await.exits(0).stdout.contains("there is no brake"), warns, "{spec}");
    }
    let folder = with(&claim(""));
    assert_eq!(parse(&folder.run("check . --format json").await.exits(0).stdout)[0]["severity"], "warning");
    assert!(
        folder.run("check . --format github").await.exits(0).stdout.starts_with("::warning file=./rules.yaml,line=6")
    );
    assert!(folder.run("check . --default-brake 30%").await.exits(0).stdout.ends_with("0 warnings\n"));
    assert!(folder.run("run . --default-brake 130%").await.exits(2).stderr.contains("from 0% to 100%"));
    let expiring = things("a", "")
        .replace("tests.io/v1, kind: Thing, namespaces: [$ID]", "v1, kind: Namespace, deleteWhen: 'true'");
    assert!(folder.with("rules.yaml", expiring).run("check .").await.exits(0).stdout.contains("every Namespace"));
}

#[tokio::test]
async fn a_supplied_crd_checks_fields_and_a_test_is_checked_too() {
    let folder = Folder::new()
        .with("crds.yaml", read("examples/wait-for-crds/crds.yaml"))
        .with(
            "rules.yaml",
            read("examples/wait-for-crds/reconciler.yaml")
                .replace("host: ${{ parent.spec.host", "hots: ${{ parent.spec.hst"),
        )
        .with("test.yaml", read("examples/wait-for-crds/test.yaml").replacen("expect:", "expcet:", 1));
    let report = folder.run("check .").await.exits(1).stdout;
    assert_eq!(
        (report.matches("did you mean `host`?").count(), report.matches("did you mean `expect`?").count()),
        (2, 1),
        "{report}"
    );
}

#[tokio::test]
async fn files_as_people_save_them_read_like_clean_ones() {
    const RENDER: &str = "render rules -f objects --now 2030-01-01T00:00:00Z";
    let sample = read("examples/webapp/sample.yaml").replace("hello", "héllo");
    let clean = Folder::new().with("rules", webapp()).with("objects", &sample).run(RENDER).await.exits(0).stdout;
    let savings: [fn(&str) -> Vec<u8>; 7] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| format!("---\n# nothing\n---\n{text}...\n---\n").into(),
        |text| format!("{:#}", parse(text)).replace("  ", "\t").into(),
        |text| json!({"apiVersion": "v1", "kind": "List", "items": [parse(text)]}).to_string().into(),
    ];
    for (number, save) in savings.iter().enumerate() {
        let folder = Folder::new().with("rules", save(&webapp())).with("objects", save(&sample));
        assert_eq!(folder.run(RENDER).await.exits(0).stdout, clean, "{number}");
    }
    let from_kubectl = webapp().replace(
        "  name: webapp\n",
        "  name: webapp\n  uid: u\n  generation: 2\n  creationTimestamp: '2030-01-01T00:00:00Z'\n",
    ) + "status: {observedGeneration: 2}\n";
    let with_anchors = sample.replace("  replicas: 2\n", "  <<: [&two {replicas: 2, image: other}, *two]\n");
    assert_eq!(
        Folder::new().with("rules", from_kubectl).with("objects", with_anchors).run(RENDER).await.exits(0).stdout,
        clean
    );
    let latin =
        Folder::new().with("rules", webapp()).with("objects", b"a: b\nc: h\xe9llo\n").run(RENDER).await.exits(1);
    assert!(latin.stderr.contains("line 2 is not valid UTF-8"));
    let unmarked: Vec<_> = sample.replace('é', "e").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let unmarked = Folder::new().with("rules", webapp()).with("objects", unmarked).run(RENDER).await.exits(1);
    assert!(unmarked.stderr.contains("line 1 is not valid UTF-8 text; save the file as UTF-8"));
}

#[tokio::test]
async fn render_lets_the_other_objects_stand_for_the_cluster() {
    let live = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 9}, status: {readyReplicas: 9}}";
    let objects = format!("{}  autoscale: true\n---\n{live}", read("examples/webapp/sample.yaml"));
    let folder = Folder::new().with("rules", webapp()).with("objects", objects);
    let list = parse(&folder.run("render rules -f objects -o json").await.exits(0).stdout);
    let kinds: Vec<_> = list["items"].as_array().unwrap().iter().map(|item| item["kind"].as_str().unwrap()).collect();
    assert_eq!((&list["kind"], kinds), (&json!("List"), vec!["ConfigMap", "Deployment", "Service", "WebApp"]));
    assert_eq!([&list["items"][1]["spec"]["replicas"], &list["items"][3]["status"]["readyReplicas"]], [9, 9]);

    let folder = folder.with(
        "objects",
        "{apiVersion: example.com/v1, kind: WebApp, metadata: {name: typed}, spec: {image: x, replicas: '2'}}",
    );
    assert!(
        folder.run("render rules -f objects").await.exits(1).stderr.contains("expected an integer, found a string")
    );
    let folder = folder
        .with("rules", webapp().replace(" | required=true", ""))
        .with("objects", "{apiVersion: example.com/v1, kind: WebApp, metadata: {name: bare}}");
    assert!(folder.run("render rules -f objects").await.exits(1).stderr.contains("parent.spec.image is missing"));
    assert!(folder.run("render rules").await.exits(1).stderr.contains("no parent among the objects"));
}

#[tokio::test]
async fn rbac_grants_no_more_than_is_used_and_names_what_it_cannot_cover() {
    let role = parse(&run(&["rbac", "examples/reloader"]).await.exits(0).stdout);
    let verbs = |resource: &str| -> Vec<_> {
        let rules = role["rules"].as_array().unwrap().iter().filter(|rule| rule["resourceNames"].is_null());
        rules
            .filter(|rule| rule["resources"].as_array().unwrap().contains(&json!(resource)))
            .map(|rule| rule["verbs"].to_string())
            .collect()
    };
    assert_eq!(
        [verbs("deployments"), verbs("configmaps")],
        [[r#"["get","list","patch","watch"]"#], [r#"["get","list","watch"]"#]]
    );
    assert!(
        run(&["rbac", "examples/resource-group"])
            .await
            .exits(0)
            .stderr
            .contains("the kind of the input `members` is a template")
    );
}

#[tokio::test]
async fn init_overwrites_nothing() {
    let folder = Folder::new().with("test.yaml", "mine");
    assert!(folder.run("init").await.exits(1).stderr.contains("test.yaml exists"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn generated_files_are_current() {
    for (command, file) in [
        ("schema", "schemas/reconciler.json"),
        ("schema library", "schemas/library.json"),
        ("schema test", "schemas/test.json"),
        ("schema kustomize", "schemas/kustomize.json"),
        ("crd", "charts/evenkeel/files/crd.yaml"),
    ] {
        assert!(Folder::new().run(command).await.exits(0).stdout == read(file), "run `evenkeel {command} > {file}`");
    }
    assert!(run(&["completions", "zsh"]).await.exits(0).stdout.contains("--crd-timeout"));
}

#[test]
fn every_key_of_the_schemas_has_a_description() {
    fn undescribed(schema: &Value) -> Vec<String> {
        let keys =
            schema["properties"].as_object().into_iter().flatten().filter(|(_, key)| key["description"].is_null());
        let below =
            schema.as_object().into_iter().flat_map(|map| map.values()).chain(schema.as_array().into_iter().flatten());
        keys.map(|(name, _)| name.clone()).chain(below.flat_map(undescribed)).collect()
    }
    for file in ["schemas/reconciler.json", "schemas/test.json"] {
        assert_eq!(undescribed(&serde_json::from_str(&read(file)).unwrap()), [""; 0]);
    }
}
