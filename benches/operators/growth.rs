//! evenkeel alone: each kind of load at one size and at ten times that, and a long churn.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Result,
    rig::{Requests, Rig, parent},
};

struct Load {
    rules: String,
    objects: Vec<Value>,
    writes: usize,
    /// One edit afterwards.
    change: Value,
}

/// A definition whose parents get ConfigMaps. `spec` and `child` are laid over the usual keys.
fn definition(name: &str, mut spec: Value, mut child: Value, value: &str) -> String {
    spec["parent"]["apiVersion"] = json!("bench.example.com/v1");
    spec["parent"]["kind"] = json!("App");
    child["id"] = json!("config");
    let metadata =
        json!({"name": if child["forEach"].is_null() { "${{ parent.metadata.name }}" } else { "c${{ item }}" }});
    child["object"] = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": format!("${{{{ {value} }}}}")}});
    spec["children"] = json!([child]);
    spec["status"] = json!({});
    format!(
        "---\n{}\n",
        json!({"apiVersion": "evenkeel.dev/v1alpha1", "kind": "Reconciler", "metadata": {"name": name}, "spec": spec})
    )
}

fn source(kind: &str, name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": {"value": value}})
}

fn reading(kind: &str, parents: usize, others: usize) -> Load {
    let inputs = json!({"inputs": [{"id": "source", "apiVersion": "v1", "kind": kind, "name": "source"}]});
    let parents = (0..parents).map(|number| parent(&format!("p{number}"), json!({})));
    let others = (0..others).map(|number| source(kind, &format!("other{number}"), &"eHh4".repeat(256)));
    Load {
        rules: definition("reader", inputs, json!({}), "inputs.source.data.value"),
        writes: 2 * parents.len(),
        objects: parents.chain(others).chain([source(kind, "source", "b25l")]).collect(),
        change: source(kind, "source", "dHdv"),
    }
}

fn definitions(count: usize) -> Load {
    let selecting = |number: usize| json!({"parent": {"selector": {"matchLabels": {"for": format!("d{number}")}}}});
    let labelled = |number: usize, value: u8| {
        let mut object = parent(&format!("p{number}"), json!({"value": value}));
        object["metadata"]["labels"] = selecting(number / 10)["parent"]["selector"]["matchLabels"].take();
        object
    };
    Load {
        rules: (0..count)
            .map(|number| definition(&format!("d{number}"), selecting(number), json!({}), "parent.spec.value"))
            .collect(),
        objects: (0..10 * count).map(|number| labelled(number, 1)).collect(),
        writes: 20 * count,
        change: labelled(0, 2),
    }
}

fn children(count: usize) -> Load {
    Load {
        rules: definition(
            "many",
            json!({}),
            json!({"forEach": format!("range({count})")}),
            "item == parent.spec.chosen",
        ),
        objects: vec![parent("p", json!({"chosen": -1}))],
        writes: count + 1,
        change: parent("p", json!({"chosen": 7})),
    }
}

pub async fn run() -> Result {
    println!(
        "| Load | Time to quiet | CPU | Peak RSS | Watches | Writes | One edit: time | One edit: writes |\n|{}",
        "---|".repeat(8)
    );
    for (title, load) in [
        ("10 definitions, 10 parents each", definitions(10)),
        ("100 definitions, 10 parents each", definitions(100)),
        ("1 parent, 500 children", children(500)),
        ("1 parent, 5,000 children", children(5000)),
        ("1 input, 500 parents", reading("ConfigMap", 500, 0)),
        ("1 input, 5,000 parents", reading("ConfigMap", 5000, 0)),
        ("1 Secret input, no other Secret", reading("Secret", 10, 0)),
        ("1 Secret input, 20,000 other Secrets", reading("Secret", 10, 20_000)),
    ] {
        let mut rig = Rig::start().await?;
        rig.apply_all(load.objects.into_iter()).await?;
        let operator = rig.spawn(&mut rig.evenkeel(&load.rules)?)?;
        let (first, cpu, edited) = (rig.settle(load.writes).await?, operator.cpu_seconds()?, Timestamp::now());
        rig.apply(&load.change).await?;
        let second = rig.settle(1).await?;
        let (time, memory, again) =
            (first.seconds_since(operator.started), operator.mebibytes("VmHWM")?, second.seconds_since(edited));
        println!(
            "| {title} | {time:.1} s | {cpu:.2} s | {memory:.0} MiB | {} | {} | {again:.2} s | {} |",
            first.watches, first.writes, second.writes
        );
    }
    Ok(())
}

/// 200 parents at a time, each under a name that is never used again: five times a second one comes, one is edited and
/// one goes with its children.
pub async fn churn(minutes: u64) -> Result {
    const ALIVE: usize = 200;
    let mut rig = Rig::start().await?;
    let operator = rig.spawn(&mut rig.evenkeel(include_str!("app.yaml"))?)?;
    let (started, mut ticks, mut sizes, mut requests) =
        (Instant::now(), tokio::time::interval(Duration::from_millis(200)), vec![], Requests::default());
    for number in 0.. {
        ticks.tick().await;
        for (number, message) in [(number, "new"), (number - number.min(ALIVE / 2), "edited")] {
            rig.apply(&parent(&format!("p{number}"), json!({"image": "app:1", "message": message}))).await?;
        }
        // There is no garbage collector here.
        for (api_version, kind) in
            [("bench.example.com/v1", "App"), ("v1", "ConfigMap"), ("v1", "ServiceAccount"), ("apps/v1", "Deployment")]
        {
            if number >= ALIVE {
                rig.api(api_version, kind).delete(&format!("p{}", number - ALIVE), &Default::default()).await?;
            }
        }
        if started.elapsed().as_secs() / 60 > sizes.len() as u64 {
            sizes.push(format!("{:.1}", operator.mebibytes("VmRSS")?));
            rig.count(&mut requests)?;
        }
        if sizes.len() as u64 >= minutes {
            println!(
                "{number} parents and {} writes; RSS in MiB after each minute: {}",
                requests.writes,
                sizes.join(", ")
            );
            break;
        }
    }
    Ok(())
}
