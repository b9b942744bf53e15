//! A client of a language server over its standard input and output.

use std::{
    io::{BufReader, Write},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc,
    time::Duration,
};

use lsp_server::{Message, Notification, Request, Response};
use serde_json::{Value, json};

pub struct Editor {
    pub server: Child,
    answers: mpsc::Receiver<Message>,
    /// The answer to `workspace/configuration`, by section.
    pub settings: Value,
}

pub fn uri(path: &Path) -> String {
    format!("file://{}", path.display())
}

impl Editor {
    pub fn start(command: &mut Command, root: Option<&Path>) -> Self {
        let server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut server = server.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let ((sender, answers), mut output) = (mpsc::channel(), BufReader::new(server.stdout.take().unwrap()));
        std::thread::spawn(move || {
            std::iter::from_fn(|| Message::read(&mut output).ok()?).try_for_each(|it| sender.send(it))
        });
        let mut editor = Self { answers, server, settings: json!({}) };
        let capabilities = json!({"workspace": {"configuration": true}});
        editor
            .ask("initialize", json!({"processId": null, "rootUri": root.map(uri), "capabilities": capabilities}))
            .unwrap();
        editor.tell("initialized", json!({}));
        editor
    }

    pub fn send_bytes(&mut self, body: &[u8]) {
        let head = format!("Content-Length: {}\r\n\r\n", body.len());
        self.server.stdin.as_ref().unwrap().write_all(&[head.as_bytes(), body].concat()).unwrap();
    }

    fn send(&mut self, message: impl Into<Message>) {
        message.into().write(&mut self.server.stdin.as_ref().unwrap()).unwrap();
    }

    pub fn tell(&mut self, method: &str, params: Value) {
        self.send(Notification::new(method.into(), params));
    }

    fn receive<T>(&mut self, wanted: impl Fn(Message) -> Option<T>) -> T {
        loop {
            match self.answers.recv_timeout(Duration::from_secs(120)).expect("the server says nothing") {
                Message::Request(request) => {
                    let sections = request.params["items"].as_array().into_iter().flatten();
                    let of = |item: &Value| item["section"].as_str().and_then(|it| self.settings.get(it)).cloned();
                    let result: Value = sections.map(|item| of(item).unwrap_or(json!({}))).collect();
                    self.send(Response::new_ok(request.id, result));
                }
                other if let Some(found) = wanted(other.clone()) => return found,
                _ => {}
            }
        }
    }

    /// The result, or the code of the error.
    pub fn ask(&mut self, method: &str, params: Value) -> Result<Value, i32> {
        self.send(Request::new(1.into(), method.into(), params));
        let answer = self.receive(|message| if let Message::Response(it) = message { Some(it) } else { None });
        answer.response_result.map_err(|error| error.code)
    }

    pub fn open(&mut self, path: &Path, text: &str) {
        let item = json!({"uri": uri(path), "languageId": "yaml", "version": 1, "text": text});
        self.tell("textDocument/didOpen", json!({"textDocument": item}));
    }

    pub fn change(&mut self, path: &Path, version: usize, text: &str) {
        let document = json!({"uri": uri(path), "version": version});
        self.tell("textDocument/didChange", json!({"textDocument": document, "contentChanges": [{"text": text}]}));
    }

    /// Waits for the next diagnostics of a file.
    pub fn diagnostics(&mut self, path: &Path) -> Vec<Value> {
        self.receive(|message| match message {
            Message::Notification(it) if it.params["uri"] == uri(path) => it.params["diagnostics"].as_array().cloned(),
            _ => None,
        })
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}
