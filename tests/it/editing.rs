//! The language server as a process, and the schemas that it and `check` get from a cluster.

use std::fs;

use crate::{
    commands::Folder,
    support::{
        editor::{Editor, uri},
        *,
    },
};

fn start(folder: &Folder) -> Editor {
    Editor::start(binary().arg("lsp"), Some(folder.path()))
}

#[tokio::test]
async fn the_server_says_what_check_says_also_of_files_that_are_not_open() {
    let folder = ["api", "library", "sample"].into_iter().fold(Folder::new(), |folder, name| {
        folder.with(&format!("{name}.yaml"), read(&format!("examples/platform/{name}.yaml")))
    });
    let (library, api, mut editor) =
        (folder.path().join("library.yaml"), folder.path().join("api.yaml"), start(&folder));
    let text = read("examples/platform/library.yaml");
    editor.open(&library, &text);
    assert_eq!(editor.diagnostics(&library), [json!(null); 0]);

    let renamed = text.replace("    workload:", "    workloads:");
    editor.change(&library, 2, &renamed);
    let shown = editor.diagnostics(&api);
    fs::write(&library, renamed).unwrap();
    let checked = parse(&folder.run("check . --format json").await.exits(1).stdout);
    let checked = checked.as_array().unwrap().iter().map(|it| {
        (it["line"].as_u64(), Vec::from_iter(["message", "hint"].iter().filter_map(|key| it[key].as_str())).join("\n"))
    });
    let shown = shown.iter().map(|it| {
        (it["range"]["start"]["line"].as_u64().map(|line| line + 1), it["message"].as_str().unwrap().to_owned())
    });
    assert_eq!(Vec::from_iter(shown), Vec::from_iter(checked));

    editor.change(&library, 3, &text);
    assert_eq!(editor.diagnostics(&api), [json!(null); 0]);
}

#[test]
fn a_file_under_another_path_or_from_outside_is_no_second_definition() {
    let text = read("examples/webapp/reconciler.yaml");
    let (folder, outside) = (Folder::new().with("a.yaml", &text), Folder::new().with("a.yaml", &text));
    std::os::unix::fs::symlink(folder.path(), outside.path().join(".link")).unwrap();
    let mut editor = start(&folder);
    for path in [outside.path().join("a.yaml"), outside.path().join(".link/a.yaml")] {
        editor.open(&path, &text);
        assert_eq!(editor.diagnostics(&path), [json!(null); 0]);
    }
}

#[test]
fn a_file_above_the_root_does_not_take_in_what_lies_below() {
    let (folder, text) = (Folder::new(), read("examples/webapp/reconciler.yaml"));
    let (inner, outer) = (folder.path().join("rules/a.yaml"), folder.path().join("z.yaml"));
    fs::create_dir(folder.path().join("rules")).unwrap();
    fs::write(&inner, &text).unwrap();
    let mut editor = Editor::start(binary().arg("lsp"), inner.parent());
    editor.open(&outer, &text);
    assert_eq!(editor.diagnostics(&outer), [json!(null); 0]);
}

#[test]
fn no_input_ends_the_server_before_it_is_told_to() {
    let folder = Folder::new();
    let (path, mut editor) = (folder.path().join("a.yaml"), start(&folder));
    for body in [&b"{"[..], b"\xff\xfe", b"[]", b"", br#"{"method": "textDocument/didOpen", "params": 1}"#] {
        editor.send_bytes(body);
    }
    assert_eq!(editor.ask("nothing/known", json!({})), Err(-32601));
    assert_eq!(editor.ask("textDocument/hover", json!({})), Err(-32602));
    let far = json!({"textDocument": {"uri": uri(&path)}, "position": {"line": u32::MAX, "character": u32::MAX}});
    assert_eq!(editor.ask("textDocument/hover", far.clone()), Ok(Value::Null));
    let head = "apiVersion: evenkeel.dev/v1alpha1\nkind: Reconciler\nspec:\n  vars:\n    a: ";
    for rest in [
        "\0".into(),
        "[".repeat(100_000),
        format!("${{{{ {}", "(".repeat(100_000)),
        format!("${{{{ a{} }}}}", ".b".repeat(490)),
    ] {
        editor.open(&path, &format!("{head}{rest}"));
        assert_ne!(editor.diagnostics(&path), [json!(null); 0]);
        assert!(editor.ask("textDocument/completion", far.clone()).is_ok());
    }
    editor.ask("shutdown", Value::Null).unwrap();
    editor.tell("exit", Value::Null);
    assert_eq!(editor.server.wait().unwrap().code(), Some(0));
}

const WITH_A_WIDGET: &str = "apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata: {name: a}
spec:
  parent: {apiVersion: v1, kind: ConfigMap}
  children:
    - id: widget
      readyWhen: self.status.redy
      object: {apiVersion: pulled.example.org/v1, kind: Widget, metadata: {name: a}}
    - id: pod
      object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, imagePullPolicy: ''}], later: true}}
";

#[tokio::test]
async fn pulled_schemas_serve_both_tools_without_the_cluster() {
    let (world, folder) = (World::new().await, Folder::new().with("rules.yaml", WITH_A_WIDGET));
    world
        .install_crd(&crd("pulled.example.org", "Widget", "{type: object, properties: {ready: {type: boolean}}}"))
        .await;
    let findings = async || {
        let all = parse(&folder.run("check . --format json").await.stdout);
        Vec::from_iter(all.as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap().to_owned()))
    };
    assert_eq!(findings().await, ["unknown field `later`"]);

    let (home, saved) = (folder.path().to_str().unwrap(), folder.path().join(".schemas/cluster"));
    // The server publishes a schema a moment after it serves the kind.
    let pull = async || world.command(&["schema", "pull", home, "--group", "pulled.*"]).await;
    eventually("the schema is published", async || pull().await.stdout.starts_with("1 kind saved").then_some(())).await;
    assert_eq!(findings().await, ["Widget has no field `redy` here", "unknown field `later`"]);
    let (path, mut editor) = (folder.path().join("rules.yaml"), start(&folder));
    let place = json!({"textDocument": {"uri": uri(&path)}, "position": {"line": 7, "character": 29}});
    assert_eq!(editor.ask("textDocument/completion", place).unwrap()[0]["label"], "ready");

    // This is what a newer cluster would have given.
    world.command(&["schema", "pull", home, "--group", "core"]).await.exits(0);
    let mut core: Value = serde_json::from_slice(&fs::read(saved.join("v1.json")).unwrap()).unwrap();
    core["components"]["schemas"]["io.k8s.api.core.v1.PodSpec"]["properties"]["later"] = json!({"type": "boolean"});
    fs::write(saved.join("v1.json"), core.to_string()).unwrap();
    assert_eq!(findings().await, ["Widget has no field `redy` here"]);

    fs::write(saved.join("pulled.example.org_v1.json"), "<<<<<<<").unwrap();
    assert!(findings().await[0].starts_with("cannot read it"));
}

#[tokio::test]
async fn the_built_in_enums_and_the_examples_agree_with_the_servers_schemas() {
    let (world, folder) = (World::new().await, Folder::new());
    let groups =
        ["core", "apps", "batch", "policy", "autoscaling", "*.k8s.io"].map(|group| ["--group", group]).concat();
    world.command(&[&["schema", "pull", folder.path().to_str().unwrap()], &groups[..]].concat()).await.exits(0);
    let (table, mut compared) = (read("src/typing/schema/enums.txt"), std::collections::BTreeSet::new());
    for file in fs::read_dir(folder.path().join(".schemas/cluster")).unwrap() {
        let document: Value = serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        for (name, schema) in document["components"]["schemas"].as_object().into_iter().flatten() {
            for (key, field) in schema["properties"].as_object().into_iter().flatten() {
                let start = format!("{}.{key}=", name.rsplit('.').next().unwrap());
                let ours = table.lines().find_map(|line| line.strip_prefix(&start));
                let Some((ours, theirs)) = ours.zip(field["enum"].as_array().or(field["items"]["enum"].as_array()))
                else {
                    continue;
                };
                assert!(
                    theirs.iter().all(|value| value == "" || ours.split(',').any(|one| value == one)),
                    "{start}{theirs:?}"
                );
                compared.insert(start);
            }
        }
    }
    assert!(compared.len() > 70, "{}", compared.len());
    std::process::Command::new("cp").arg("-r").arg(repository("examples")).arg(folder.path()).status().unwrap();
    assert!(folder.run("check examples").await.exits(0).stdout.ends_with("0 errors, 0 warnings\n"));
}
