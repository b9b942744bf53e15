//! The commands that start a control plane themselves.

use std::{fs, path::PathBuf};

use crate::support::*;

/// The processes whose working directory is, or was, this one.
fn processes_in(directory: &str) -> Vec<PathBuf> {
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    processes
        .filter(|process| {
            fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.to_string_lossy().starts_with(directory))
        })
        .collect()
}

/// The binary, under a proxy at which nothing answers.
fn behind_a_dead_proxy(address: std::net::SocketAddr) -> std::process::Command {
    // Downloads would need it.
    for program in ["etcd", "kube-apiserver"] {
        evenkeel::sandbox::locate(program).unwrap();
    }
    let mut command = binary();
    command.envs(["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"].map(|name| (name, format!("http://{address}"))));
    command.env("NO_PROXY", ", ,");
    command
}

#[tokio::test]
async fn the_readmes_first_command_ends_ready_and_nothing_outlives_a_kill() {
    let readme = read("README.md");
    let arguments = readme.lines().find_map(|line| line.strip_prefix("cargo run -- ")).unwrap();
    let (_socket, dead) = tunnel::closed_port();
    let mut command = behind_a_dead_proxy(dead);
    command.args(arguments.split_whitespace().take_while(|word| *word != "#"));
    let engine = Engine::of(command);
    engine.logs("parent is ready").await;
    engine.logs("pods are marked ready without running").await;
    for kind in ["Deployment", "Service", "ConfigMap"] {
        assert!(engine.logs(&format!("object={kind} default/shop")).await.contains("created"));
    }
    let line = engine.logs("export KUBECONFIG=").await;
    let directory = line.split('\'').nth(1).unwrap().trim_end_matches("/kubeconfig");
    assert!(processes_in(directory).len() >= 3);
    drop(engine);
    eventually("the sandbox is gone", async || {
        (processes_in(directory).is_empty() && !fs::exists(directory).unwrap()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_download_goes_through_the_proxy_and_with_the_wrong_hash_is_not_cached() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let (mirror, cache) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), tempfile::tempdir().unwrap());
    let address = mirror.local_addr().unwrap();
    let (mut command, proxy) = (binary(), tunnel::Tunnel::to(address).await);
    command
        .arg("sandbox")
        .env_clear()
        .env("XDG_CACHE_HOME", cache.path())
        .env("http_proxy", format!("me:p%40ss@{}", proxy.address))
        // In capitals, it is not exempt from the proxy.
        .env("EVENKEEL_CONDA_CHANNEL", format!("http://LOCALHOST:{}", address.port()));
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = mirror.accept().await {
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nwrong").await.unwrap();
        }
    });
    assert!(execute(command).await.exits(1).stderr.contains("its SHA-256 is 8810ad58"));
    assert_eq!(proxy.take_login().unwrap(), "me:p@ss");
    assert!(!cache.path().join("evenkeel/etcd-3.4.16-ha8f183a_0").exists());
}

#[tokio::test]
async fn a_failing_test_shows_a_diff_and_a_restless_operator_names_its_field() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name).to_str().unwrap().to_owned();
    for name in ["wrong", "restless"] {
        run(&["init", &path(name)]).await.exits(0);
    }
    let edit = |file: &str, from: &str, to: &str| {
        fs::write(path(file), fs::read_to_string(path(file)).unwrap().replace(from, to)).unwrap()
    };
    edit("wrong/test.yaml", "spec:\n  steps", "spec:\n  timeout: 8s\n  steps");
    edit("wrong/test.yaml", "Hello, world", "Hello, <moon>");
    edit("restless/reconciler.yaml", "name: greeting", "name: restless");
    edit(
        "restless/reconciler.yaml",
        "configMap: ${{ children.config.metadata.name }}",
        "turns: ${{ parent.status.turns | default(0) + 1 }}",
    );
    let (_socket, dead) = tunnel::closed_port();
    let mut command = behind_a_dead_proxy(dead);
    command.args(["test", &path(""), "--junit", &path("report.xml")]);
    let output = execute(command).await.exits(1).stdout;
    for piece in [
        "wrong/test.yaml:9:7: step 1, a Greeting gets its ConfigMap",
        "-  message: Hello, <moon>!",
        "+  message: Hello, world!",
        "does not go quiet",
        "status.turns",
        "0 passed, 2 failed",
    ] {
        assert!(output.replace('"', "").contains(piece), "{piece} is not in\n{output}");
    }
    let report = fs::read_to_string(path("report.xml")).unwrap();
    for piece in [r#"tests="2""#, r#"failures="2""#, "Hello, &lt;moon&gt;"] {
        assert!(report.contains(piece), "{piece} is not in\n{report}");
    }
}
