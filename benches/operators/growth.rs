//! evenkeel alone: each kind of load at one size and at ten times that.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Result,
    rig::{Rig, parent},
};

struct Load {
    rules: String,
    objects: Vec<Value>,
    writes: usize,
    /// One edit afterwards.
    change: Value,
    /// The writes that it calls for at least.
    rewrites: usize,
}

/// A definition whose parents get ConfigMaps. `spec` and `child` are laid over the usual keys.
fn definition(name: &str, mut spec: Value, mut child: Value, value: &str) -> String {
    if spec["parent"]["kind"].is_null() {
        spec["parent"]["apiVersion"] = json!("bench.example.com/v1");
        spec["parent"]["kind"] = json!("App");
        spec["status"] = json!({});
    }
    child["id"] = json!("config");
    let metadata =
        json!({"name": if child["forEach"].is_null() { "${{ parent.metadata.name }}" } else { "c${{ item }}" }});
    child["object"] = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"value": format!("${{{{ {value} }}}}")}});
    spec["children"] = json!([child]);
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
        rewrites: 1,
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
        rewrites: 1,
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
        rewrites: 1,
    }
}

fn labelled(mut object: Value, role: &str) -> Value {
    object["metadata"]["labels"] = json!({"role": role});
    object
}

fn selecting(kind: &str, role: &str) -> Value {
    json!({"inputs": [{"id": "sources", "apiVersion": "v1", "kind": kind, "selector": {"matchLabels": {"role": role}}}]})
}

/// Text that is valid base64 and does not compress.
fn noise(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

/// The edit is to a field that no template reads.
fn shared_inputs(parents: usize) -> Load {
    let input = |number: usize| labelled(source("ConfigMap", &format!("s{number}"), "host"), "source");
    let (value, mut change) = ("inputs.sources | map(attribute='data.value') | join(',')", input(7));
    change["data"]["note"] = json!("unread");
    Load {
        rules: definition("reader", selecting("ConfigMap", "source"), json!({}), value),
        objects: (0..2000)
            .map(input)
            .chain((0..parents).map(|number| parent(&format!("p{number}"), json!({}))))
            .collect(),
        writes: 2 * parents,
        change,
        rewrites: 0,
    }
}

fn own_selectors(parents: usize) -> Load {
    let input =
        |number: usize, value| labelled(source("ConfigMap", &format!("s{number}"), value), &format!("p{number}"));
    let inputs = selecting("ConfigMap", "${{ parent.metadata.name }}");
    Load {
        rules: definition("reader", inputs, json!({}), "inputs.sources[0].data.value"),
        objects: (0..parents)
            .flat_map(|number| [input(number, "one"), parent(&format!("p{number}"), json!({}))])
            .collect(),
        writes: 2 * parents,
        change: input(7, "two"),
        rewrites: 1,
    }
}

/// The copies never become ready, so each has a message that must be masked.
fn secret_copies(count: usize) -> Load {
    let input = |number: usize, value: usize| {
        labelled(source("Secret", &format!("s{number}"), &format!("eHh4{value:08}")), "source")
    };
    let child = json!({"forEach": format!("range({count})"), "readyWhen": "self.data.synced is defined"});
    Load {
        rules: definition("copier", selecting("Secret", "source"), child, "inputs.sources[item].data.value")
            .replace("ConfigMap", "Secret"),
        objects: (0..count).map(|number| input(number, number)).chain([parent("p", json!({}))]).collect(),
        writes: count + 1,
        change: input(7, count),
        rewrites: 1,
    }
}

fn large_copies() -> Load {
    let inputs = json!({"inputs": [{"id": "source", "apiVersion": "v1", "kind": "ConfigMap", "name": "source"}]});
    Load {
        rules: definition("copier", inputs, json!({"forEach": "range(100)"}), "inputs.source.data.value"),
        objects: vec![source("ConfigMap", "source", &noise(900_000)), parent("p", json!({}))],
        writes: 101,
        change: source("ConfigMap", "source", &noise(900_004)),
        rewrites: 100,
    }
}

fn unselected_secrets() -> Load {
    let spec =
        json!({"parent": {"apiVersion": "v1", "kind": "Secret", "selector": {"matchLabels": {"role": "parent"}}}});
    let (bulk, selected) = (noise(1_200_000), |value| labelled(source("Secret", "p", value), "parent"));
    Load {
        rules: definition("secrets", spec, json!({}), "parent.data.value"),
        objects: (0..200)
            .map(|number| source("Secret", &format!("other{number}"), &bulk))
            .chain([selected("b25l")])
            .collect(),
        writes: 1,
        change: selected("dHdv"),
        rewrites: 1,
    }
}

/// Only the loads whose titles hold the text.
pub async fn run(chosen: &str) -> Result {
    println!(
        "| Load | Time to quiet | CPU | Peak RSS | Watches | Writes | One edit: time | One edit: CPU | One edit: writes |\n|{}",
        "---|".repeat(9)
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
        ("500 parents, each selects its own input", own_selectors(500)),
        ("5,000 parents, each selects its own input", own_selectors(5000)),
        ("2,000 inputs, 20 parents read all", shared_inputs(20)),
        ("2,000 inputs, 200 parents read all", shared_inputs(200)),
        ("1 parent copies 200 Secrets", secret_copies(200)),
        ("1 parent copies 2,000 Secrets", secret_copies(2000)),
        ("900 KB copied to 100 children", large_copies()),
        ("1 Secret as parent, 200 others of 900 KB", unselected_secrets()),
    ] {
        if !title.contains(chosen) {
            continue;
        }
        let mut rig = Rig::start().await?;
        rig.apply_all(load.objects.into_iter()).await?;
        let operator = rig.spawn(&mut rig.evenkeel(&load.rules)?)?;
        let (first, cpu, edited) = (rig.settle(load.writes).await?, operator.cpu_at_rest().await?, Timestamp::now());
        rig.apply(&load.change).await?;
        let second = rig.settle(load.rewrites).await?;
        let edit_cpu = operator.cpu_at_rest().await? - cpu;
        let (time, memory, again) =
            (first.seconds_since(operator.started), operator.mebibytes("VmHWM")?, second.seconds_since(edited));
        println!(
            "| {title} | {time:.1} s | {cpu:.2} s | {memory:.0} MiB | {} | {} | {again:.2} s | {edit_cpu:.2} s | {} |",
            first.watches, first.writes, second.writes
        );
    }
    Ok(())
}
