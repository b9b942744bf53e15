//! N parents exist, and each needs a ConfigMap, a ServiceAccount, a Deployment and a status.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    CONCURRENCY, Result, median, plot,
    rig::{Requests, Rig, parent},
};

const CONTENDERS: [&str; 4] = ["floor", "evenkeel", "kube-rs", "kopf"];
const REPAIRS: usize = 41;

fn name(number: usize) -> String {
    format!("p{number:05}")
}

fn command(contender: &str, rig: &Rig) -> Result<Command> {
    let mut command = match contender {
        "evenkeel" => return rig.evenkeel(include_str!("app.yaml")),
        "kopf" => Command::new(kopf()?),
        _ => Command::new(std::env::current_exe()?),
    };
    match contender {
        "kopf" => command.args(["run", "--standalone", "--all-namespaces", "benches/operators/kopf_operator.py"]),
        _ => command.arg(format!("as-{contender}")),
    };
    command.env("CONCURRENCY", CONCURRENCY.to_string());
    Ok(command)
}

fn kopf() -> Result<std::path::PathBuf> {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kopf");
    let install = r#"python3 -m venv "$0" && "$0/bin/pip" install -q -r benches/requirements.txt"#;
    if !environment.join("bin/kopf").exists()
        && !Command::new("sh").args(["-c", install]).arg(&environment).status()?.success()
    {
        return Err("cannot install kopf".into());
    }
    Ok(environment.join("bin/kopf"))
}

/// Milliseconds from sending the edit until the parent's ConfigMap holds `wanted`.
async fn served(rig: &Rig, edit: &serde_json::Value, name: &str, wanted: &str) -> Result<f64> {
    use kube::runtime::wait::await_condition;
    let holds = |object: Option<&kube::api::DynamicObject>| {
        object.is_some_and(|object| object.data["data"]["message"] == wanted)
    };
    let started = Instant::now();
    rig.apply(edit).await?;
    let configs = rig.api("v1", "ConfigMap");
    // Asking again and again is exact for a short wait, and a watch does not disturb a long one.
    while started.elapsed() < Duration::from_millis(200) {
        if holds(configs.get_opt(name).await?.as_ref()) {
            return Ok(started.elapsed().as_secs_f64() * 1000.0);
        }
    }
    await_condition(configs, name, holds).await?;
    Ok(started.elapsed().as_secs_f64() * 1000.0)
}

pub async fn run(parents: usize, chosen: &[&str]) -> Result {
    println!(
        "| {parents} parents | Time to quiet | CPU per parent | Peak RSS | Writes per parent | Reads in all | Edit under load | Drift repair | Requests at rest | Writes on restart |"
    );
    println!("|{}", "---|".repeat(10));
    let mut bars = vec![];
    for contender in CONTENDERS.into_iter().filter(|contender| chosen.is_empty() || chosen.contains(contender)) {
        let mut rig = Rig::start().await?;
        rig.apply_all((0..parents).map(|number| parent(&name(number), json!({"image": "app:1", "message": "hello"}))))
            .await?;
        let (mut command, mut requests) = (command(contender, &rig)?, Requests::default());
        let (operator, repairs) = (rig.spawn(&mut command)?, matches!(contender, "evenkeel" | "kube-rs"));
        let (mut under_load, mut repair) = ("-".to_owned(), "-".to_owned());
        if repairs {
            rig.wait_for(&mut requests, parents, false).await?;
            let (early, spec) = (name(parents / 2), json!({"image": "app:1", "message": "edited"}));
            under_load = format!("{:.2} s", served(&rig, &parent(&early, spec), &early, "edited").await? / 1000.0);
        }
        rig.wait_for(&mut requests, 4 * parents, true).await?;
        let (time, cpu, memory) = (
            requests.seconds_since(operator.started),
            operator.cpu_seconds()? * 1000.0 / parents as f64,
            operator.mebibytes("VmHWM")?,
        );
        let at_rest = rig.settle(0).await?;
        if repairs {
            let mut samples = vec![];
            for name in (0..REPAIRS).map(name) {
                let edit = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"message": "drifted"}});
                samples.push(served(&rig, &edit, &name, "hello").await?);
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            repair = format!("{:.1} ms", median(samples));
            rig.settle(0).await?;
        }
        drop(operator);
        let restarted = (contender != "floor").then(|| rig.spawn(&mut command)).transpose()?;
        let on_restart = if restarted.is_some() { rig.settle(0).await?.writes.to_string() } else { "-".to_owned() };
        let (writes, reads, at_rest) =
            (requests.writes as f64 / parents as f64, requests.reads, at_rest.writes + at_rest.reads);
        println!(
            "| {contender} | {time:.1} s | {cpu:.2} ms | {memory:.0} MiB | {writes:.2} | {reads} | {under_load} | {repair} | {at_rest} | {on_restart} |"
        );
        bars.push((contender, [time, cpu, memory]));
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("compare-{parents}.svg"));
    std::fs::write(
        &path,
        plot::bars(
            &format!("{parents} parents; shorter is better"),
            ["Time to quiet (s)", "CPU per parent (ms)", "Peak RSS (MiB)"],
            &bars,
        ),
    )?;
    eprintln!("the plot is in {}", path.display());
    Ok(())
}
