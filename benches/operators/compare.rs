//! N parents exist, and each needs a ConfigMap, a ServiceAccount, a Deployment and a status.

use std::{
    num::NonZeroUsize,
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

/// What one contender did in one round. `None` is for what it does not attempt.
struct Figures {
    seconds: f64,
    /// The shortest and the longest of several rounds.
    spread: Option<(f64, f64)>,
    cpu_ms: f64,
    mebibytes: f64,
    writes: f64,
    reads: f64,
    edit_seconds: Option<f64>,
    repair_ms: Option<f64>,
    at_rest: f64,
    on_restart: Option<f64>,
}

impl Figures {
    /// The median of what is timed or weighed, and the worst of what is counted.
    fn over(rounds: &[Self]) -> Self {
        let all = |figure: fn(&Self) -> Option<f64>| rounds.iter().map(figure).collect::<Option<Vec<_>>>();
        let middle = |figure| all(figure).map(median);
        let worst = |figure| all(figure).map(|counts| counts.into_iter().fold(0.0, f64::max));
        let times = rounds.iter().map(|round| round.seconds);
        Self {
            seconds: middle(|round| Some(round.seconds)).unwrap_or_default(),
            spread: times.clone().reduce(f64::min).zip(times.reduce(f64::max)).filter(|_| rounds.len() > 1),
            cpu_ms: middle(|round| Some(round.cpu_ms)).unwrap_or_default(),
            mebibytes: middle(|round| Some(round.mebibytes)).unwrap_or_default(),
            writes: worst(|round| Some(round.writes)).unwrap_or_default(),
            reads: worst(|round| Some(round.reads)).unwrap_or_default(),
            edit_seconds: middle(|round| round.edit_seconds),
            repair_ms: middle(|round| round.repair_ms),
            at_rest: worst(|round| Some(round.at_rest)).unwrap_or_default(),
            on_restart: worst(|round| round.on_restart),
        }
    }

    fn row(&self, contender: &str) -> String {
        let Self { seconds, cpu_ms, mebibytes, writes, reads, at_rest, .. } = self;
        let [edit, repair, on_restart] = [
            self.edit_seconds.map(|seconds| format!("{seconds:.2} s")),
            self.repair_ms.map(|milliseconds| format!("{milliseconds:.1} ms")),
            self.on_restart.map(|writes| writes.to_string()),
        ]
        .map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
        let spread = self.spread.map(|(least, most)| format!(" ({least:.1} to {most:.1})")).unwrap_or_default();
        format!(
            "| {contender} | {seconds:.1} s{spread} | {cpu_ms:.2} ms | {mebibytes:.1} MiB | {writes:.2} | {reads} | {edit} | {repair} | {at_rest} | {on_restart} |"
        )
    }
}

async fn measure(contender: &str, parents: usize) -> Result<Figures> {
    let mut rig = Rig::start().await?;
    rig.apply_all((0..parents).map(|number| parent(&name(number), json!({"image": "app:1", "message": "hello"}))))
        .await?;
    let (mut command, mut requests) = (command(contender, &rig)?, Requests::default());
    let (operator, repairs) = (rig.spawn(&mut command)?, matches!(contender, "evenkeel" | "kube-rs"));
    let (mut edit_seconds, mut repair_ms) = (None, None);
    if repairs {
        rig.wait_for(&mut requests, parents, false).await?;
        let (early, spec) = (name(parents / 2), json!({"image": "app:1", "message": "edited"}));
        edit_seconds = Some(served(&rig, &parent(&early, spec), &early, "edited").await? / 1000.0);
    }
    rig.wait_for(&mut requests, 4 * parents, true).await?;
    let (seconds, cpu_seconds, mebibytes) =
        (requests.seconds_since(operator.started), operator.cpu_seconds()?, operator.mebibytes("VmHWM")?);
    let at_rest = rig.settle(0).await?;
    if repairs {
        let mut samples = vec![];
        for name in (0..REPAIRS).map(name) {
            let edit = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"message": "drifted"}});
            samples.push(served(&rig, &edit, &name, "hello").await?);
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        repair_ms = Some(median(samples));
        rig.settle(0).await?;
    }
    drop(operator);
    let restarted = (contender != "floor").then(|| rig.spawn(&mut command)).transpose()?;
    let on_restart = if restarted.is_some() { Some(rig.settle(0).await?.writes as f64) } else { None };
    Ok(Figures {
        seconds,
        spread: None,
        cpu_ms: cpu_seconds * 1000.0 / parents as f64,
        mebibytes,
        writes: requests.writes as f64 / parents as f64,
        reads: requests.reads as f64,
        edit_seconds,
        repair_ms,
        at_rest: (at_rest.writes + at_rest.reads) as f64,
        on_restart,
    })
}

pub async fn run(parents: usize, chosen: &[&str]) -> Result {
    if let Some(unknown) = chosen.iter().find(|name| !CONTENDERS.contains(name)) {
        return Err(format!("no contender is called {unknown}; there are {}", CONTENDERS.join(", ")).into());
    }
    if parents < 4 * REPAIRS {
        return Err(format!("the comparison needs at least {} parents", 4 * REPAIRS).into());
    }
    let rounds = std::env::var("ROUNDS").map_or(Ok(NonZeroUsize::MIN), |text| text.parse());
    let contenders = CONTENDERS.into_iter().filter(|contender| chosen.is_empty() || chosen.contains(contender));
    let mut results: Vec<_> = contenders.map(|contender| (contender, vec![])).collect();
    // In turns, so that a slow spell of the machine does not fall on one contender.
    for round in 1..=rounds.map_err(|error| format!("ROUNDS: {error}"))?.get() {
        for (contender, rounds) in &mut results {
            eprintln!("round {round}: {}", rounds.push_mut(measure(contender, parents).await?).row(contender));
        }
    }
    report(parents, &results.iter().map(|(contender, rounds)| (*contender, Figures::over(rounds))).collect::<Vec<_>>())
}

fn report(parents: usize, results: &[(&str, Figures)]) -> Result {
    println!(
        "| {parents} parents | Time to quiet | CPU per parent | Peak RSS | Writes per parent | Reads in all | Edit under load | Drift repair | Requests at rest | Writes on restart |"
    );
    println!("|{}", "---|".repeat(10));
    results.iter().for_each(|(contender, figures)| println!("{}", figures.row(contender)));
    let bars: Vec<_> = results.iter().map(|(name, of)| (*name, [of.seconds, of.cpu_ms, of.mebibytes])).collect();
    if let Some((_, ours)) = bars.iter().find(|(name, _)| *name == "evenkeel") {
        for (name, theirs) in bars.iter().filter(|(name, _)| *name != "evenkeel") {
            let [time, cpu, memory] = [0, 1, 2].map(|figure| ours[figure] / theirs[figure]);
            println!("evenkeel over {name}: time {time:.2}, CPU {cpu:.2}, peak RSS {memory:.2}");
        }
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("compare-{parents}.svg"));
    let measures = ["Time to quiet (s)", "CPU per parent (ms)", "Peak RSS (MiB)"];
    std::fs::write(&path, plot::bars(&format!("{parents} parents; shorter is better"), measures, &bars))?;
    eprintln!("the plot is in {}", path.display());
    Ok(())
}
