//! Checks with programs that `cargo test` cannot fetch: yaml-language-server and promtool. `.ci/run` installs both.

#[expect(dead_code, unused_imports, reason = "the cluster tests use the rest")]
#[path = "it/support/mod.rs"]
mod support;

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use support::*;

struct Editor {
    server: Child,
    answers: BufReader<ChildStdout>,
}

impl Editor {
    fn start() -> Self {
        let server =
            Command::new("yaml-language-server").arg("--stdio").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut server = server.expect("yaml-language-server is not on PATH");
        let mut editor = Self { answers: BufReader::new(server.stdout.take().unwrap()), server };
        editor.ask(
            "initialize",
            json!({"processId": null, "rootUri": null, "capabilities": {"workspace": {"configuration": true}}}),
        );
        editor.send(json!({"method": "initialized", "params": {}}));
        editor
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        write!(self.server.stdin.as_ref().unwrap(), "Content-Length: {}\r\n\r\n{message}", message.to_string().len())
            .unwrap();
    }

    fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let headers: Vec<_> =
                self.answers.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let mut body =
                vec![
                    0;
                    headers.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap().parse().unwrap()
                ];
            self.answers.read_exact(&mut body).unwrap();
            let message: Value = serde_json::from_slice(&body).unwrap();
            if message["method"].is_string() && !message["id"].is_null() {
                // The stores of schemas are on the network.
                let yaml = json!({"validate": true, "hover": true, "completion": true, "schemaStore": {"enable": false}, "kubernetesCRDStore": {"enable": false}});
                let sections = message["params"]["items"].as_array().into_iter().flatten();
                let result: Value =
                    sections.map(|item| if item["section"] == "yaml" { yaml.clone() } else { json!({}) }).collect();
                self.send(json!({"id": message["id"], "result": result}));
            } else if wanted(&message) {
                return message;
            }
        }
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": "asked", "method": method, "params": params}));
        self.receive(|message| message["id"] == "asked")["result"].take()
    }

    /// The file's address, and the messages of its diagnostics.
    fn open(&mut self, path: &std::path::Path, text: &str) -> (String, Vec<String>) {
        let uri = format!("file://{}", path.display());
        self.send(json!({"method": "textDocument/didOpen", "params": {"textDocument": {"uri": uri, "languageId": "yaml", "version": 1, "text": text}}}));
        let published = self.receive(|message| {
            message["method"] == "textDocument/publishDiagnostics" && message["params"]["uri"] == uri
        });
        (
            uri,
            published["params"]["diagnostics"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| one["message"].to_string())
                .collect(),
        )
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}

#[test]
fn an_editor_completes_explains_and_checks_definitions() {
    let (mut editor, webapp) = (Editor::start(), read("examples/webapp/reconciler.yaml"));
    let (uri, errors) =
        editor.open(&repository("examples/webapp/unsaved.yaml"), &webapp.replace("deleteWhen:", "delete:"));
    assert!(matches!(&errors[..], [error] if error.contains("delete is not allowed")), "{errors:?}");
    let at = |key: &str, character: usize| json!({"textDocument": {"uri": uri}, "position": {"line": webapp.lines().position(|line| line.contains(key)), "character": character}});
    assert!(editor.ask("textDocument/completion", at("deleteWhen:", 12)).to_string().contains("deleteWhen"));
    assert!(editor.ask("textDocument/hover", at("ignore:", 8)).to_string().contains("JSONPaths of fields"));

    let files = std::fs::read_dir(repository("examples"))
        .unwrap()
        .filter_map(|example| std::fs::read_dir(example.unwrap().path()).ok())
        .flatten();
    let mut opened = 0;
    for path in files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
    {
        let text = std::fs::read_to_string(&path).unwrap();
        if text.contains("apiVersion: evenkeel.dev/") {
            assert!(text.starts_with("# yaml-language-server: $schema="), "{} has no modeline", path.display());
            assert_eq!(editor.open(&path, &text).1, [""; 0], "{}", path.display());
            opened += 1;
        }
    }
    assert!(opened >= 26);
}

async fn promtool(world: &World, arguments: &str, input: &str) {
    let mut command = Command::new("promtool");
    world.write(".input", input);
    command
        .current_dir(repository(""))
        .args(arguments.split(' '))
        .stdin(std::fs::File::open(world.directory.path().join(".input")).unwrap());
    execute(command).await.exits(0);
}

#[tokio::test]
async fn promtool_accepts_the_metrics_and_the_alerts_use_only_those() {
    let world = World::with(ONE_CHILD).await;
    let engine = world.start().await;
    world.fail("PATCH configmaps/a", Fault::Refuse(409), 1);
    world.thing("a", "{value: 1}").await;
    engine.metric("evenkeel_parents ready", |count| count == 1.0).await;
    assert_eq!([engine.http("/healthz").await.0, engine.http("/other").await.0], [200, 404]);
    let metrics = engine.http("/metrics").await.1;
    promtool(&world, "check metrics", &metrics).await;
    promtool(&world, "check rules charts/evenkeel/files/alerts.yaml", "").await;
    assert!(metrics.contains(r#"evenkeel_api_requests_total{verb="patch",code="409"} 1"#), "{metrics}");

    let names = |text: &str| -> std::collections::BTreeSet<_> {
        text.split(|c: char| !c.is_ascii_lowercase() && c != '_')
            .filter(|word| word.starts_with("evenkeel_"))
            .map(str::to_owned)
            .collect()
    };
    let declared = names(&metrics.lines().filter(|line| line.starts_with("# TYPE")).collect::<Vec<_>>().join("\n"));
    assert!(names(&read("charts/evenkeel/files/alerts.yaml")).is_subset(&declared));
    assert_eq!(names(&read("docs/operations.md")), declared);
}
