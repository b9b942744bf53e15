//! Runs a kubeconfig's `exec` plugin. What it prints is never quoted, since that may be a token.

use std::{
    io::{IsTerminal, Read},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use super::credential::{self, Credential};

/// Long enough for a login in a browser. Without it, a plugin that hangs once would never be run again.
const DEADLINE: Duration = Duration::from_secs(300);
/// Shorter than a leader can wait, so that the log names the cause before the Lease is lost.
const SLOW: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

/// It blocks until the plugin ends.
pub fn run(plugin: &ExecConfig) -> Result<Credential, String> {
    let program = plugin.command.as_deref().ok_or("the kubeconfig's `exec` has no `command`")?;
    output(program, plugin).and_then(|output| parse(&output)).map_err(|why| format!("the plugin {program} {why}"))
}

fn output(program: &str, plugin: &ExecConfig) -> Result<Vec<u8>, String> {
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut request =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let mut command = Command::new(program);
    command
        .args(plugin.args.iter().flatten())
        .envs(plugin.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped());
    let child = command.spawn().map_err(|error| {
        let hint = plugin.install_hint.iter().flat_map(|hint| hint.split_whitespace()).collect::<Vec<_>>().join(" ");
        format!("does not start: {error}{}{hint}", if hint.is_empty() { "" } else { ". " })
    })?;
    finish(program, child, DEADLINE)
}

/// Waits for the end of the process and of its output, either of which can come long before the other.
fn finish(program: &str, mut child: Child, deadline: Duration) -> Result<Vec<u8>, String> {
    let (stdout, start, mut is_named) = (child.stdout.take(), Instant::now(), false);
    let reader = std::thread::spawn(move || {
        let mut bytes = vec![];
        stdout.map(|mut stdout| stdout.read_to_end(&mut bytes));
        bytes
    });
    while start.elapsed() < deadline {
        match child.try_wait().map_err(|error| format!("is lost: {error}"))? {
            Some(status) if !status.success() => return Err(format!("failed with {status}")),
            Some(_) if reader.is_finished() => return reader.join().map_err(|_| "cannot be read".into()),
            _ => std::thread::sleep(POLL),
        }
        if start.elapsed() >= SLOW && !std::mem::replace(&mut is_named, true) {
            tracing::warn!(plugin = program, "still waiting for credentials from the kubeconfig's plugin");
        }
    }
    child.kill().and_then(|()| child.wait()).ok();
    Err(format!("did not end within {} s", deadline.as_secs()))
}

/// Go's first and last moments both stand for "never", and the last is beyond what a `Timestamp` holds.
fn parse_expiry(text: &str) -> Result<Option<Timestamp>, jiff::Error> {
    match text.split_once('-') {
        Some(("0001" | "9999", rest)) => format!("2000-{rest}").parse::<Timestamp>().map(|_| None),
        _ => text.parse().map(Some),
    }
}

fn parse(output: &[u8]) -> Result<Credential, String> {
    let answer = serde_json::from_slice(output).ok().or_else(|| serde_saphyr::from_slice(output).ok());
    let ExecCredential { status } = answer.ok_or("printed no ExecCredential with a status")?;
    let [token, chain, key, expiry] =
        [status.token, status.client_certificate_data, status.client_key_data, status.expiration_timestamp]
            .map(|field| field.filter(|text| !text.is_empty()));
    if token.is_none() && chain.is_none() {
        return Err("printed neither a token nor a client certificate".into());
    }
    let unusable = |why| format!("printed what cannot be used: {why}");
    let certificate = credential::certificate(chain.as_deref().map(str::as_bytes), key.as_deref().map(str::as_bytes));
    let expiry = expiry.as_deref().map_or(Ok(None), parse_expiry);
    let credential = Credential {
        authorization: token.as_deref().map(credential::bearer).transpose().map_err(unusable)?,
        certificate: certificate.map_err(unusable)?,
        ..Credential::default()
    };
    Ok(credential.expiring(expiry.map_err(|_| "printed an expirationTimestamp that is not RFC 3339")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deadline_holds_whether_or_not_the_output_has_ended() {
        for script in ["exec sleep 60", "exec sleep 60 >&-"] {
            let child = Command::new("sh").args(["-c", script]).stdout(Stdio::piped()).spawn().unwrap();
            assert!(finish("sh", child, Duration::from_millis(200)).unwrap_err().starts_with("did not end"));
        }
    }
}
