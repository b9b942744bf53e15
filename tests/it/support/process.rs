//! The binary, as a command and as a running engine.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::watch,
};

use super::{PATIENCE, eventually};

/// It can reach no cluster but one that a test names.
pub fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
    command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST").current_dir(super::repository(""));
    command
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }
}

pub async fn execute(mut command: Command) -> Output {
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub async fn run(arguments: &[&str]) -> Output {
    let mut command = binary();
    command.args(arguments);
    execute(command).await
}

/// Dropping it is `kill -9`.
pub struct Engine {
    pub child: Child,
    lines: watch::Receiver<Vec<String>>,
}

impl Engine {
    pub fn spawn(kubeconfig: &Path, namespace: &str, arguments: &[&str]) -> Self {
        let mut command = binary();
        command
            .args(["run", "--log-format=json", "--listen=127.0.0.1:0", "--namespace", namespace, "--kubeconfig"])
            .arg(kubeconfig)
            .args(arguments);
        Self::of(command)
    }

    pub fn of(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = watch::channel(vec![]);
        let streams: [Box<dyn std::io::Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for (stream, sender) in streams.into_iter().zip([sender.clone(), sender]) {
            std::thread::spawn(move || {
                BufReader::new(stream)
                    .lines()
                    .map_while(Result::ok)
                    .for_each(|line| sender.send_modify(|lines| lines.push(line)))
            });
        }
        Self { child, lines }
    }

    pub fn lines_with(&self, text: &str) -> Vec<String> {
        self.lines.borrow().iter().filter(|line| line.contains(text)).cloned().collect()
    }

    /// Waits for a line with this text, and returns it.
    pub async fn logs(&self, text: &str) -> String {
        self.logs_times(text, 1).await
    }

    pub async fn logs_times(&self, text: &str, times: usize) -> String {
        let mut lines = self.lines.clone();
        tokio::time::timeout(
            PATIENCE,
            lines.wait_for(|lines| lines.iter().filter(|line| line.contains(text)).count() >= times),
        )
        .await
        .ok();
        self.lines_with(text).into_iter().nth(times - 1).unwrap_or_else(|| panic!("the engine never logged `{text}`"))
    }

    /// The status code and the body.
    pub async fn http(&self, path: &str) -> (u16, String) {
        let address = serde_json::from_str::<Value>(&self.logs("listening").await).unwrap()["address"]
            .as_str()
            .unwrap()
            .to_owned();
        let (mut stream, mut answer) = (tokio::net::TcpStream::connect(address).await.unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    pub async fn ready(&self) {
        eventually("the engine is ready", async || (self.http("/readyz").await.0 == 200).then_some(())).await;
    }

    /// Waits for the sum of the series that hold all the words of `series`, and returns it.
    pub async fn metric(&self, series: &str, holds: impl Fn(f64) -> bool) -> f64 {
        eventually(series, async || {
            let (_, text) = self.http("/metrics").await;
            let lines =
                text.lines().filter(|line| !line.starts_with('#') && series.split(' ').all(|word| line.contains(word)));
            Some(lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum())
                .filter(|sum| holds(*sum))
        })
        .await
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("/bin/sh")
                .args(["-c", &format!("kill -s {name} {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        eventually("the engine exits", async || self.child.try_wait().unwrap()).await.code()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let lines = self.lines.borrow();
            eprintln!("the end of the engine's log:\n{}", lines[lines.len().saturating_sub(12)..].join("\n"));
        }
    }
}
