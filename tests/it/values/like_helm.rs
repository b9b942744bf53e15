//! Helpers against the real Helm, which also stands for Go's own parsers.

use fastrand::Rng;

use super::{assert_agree, evaluate, pick};
use crate::support::*;

/// What a pipeline over `.` gives for each of these, in one call.
async fn helm(pipeline: &str, items: &[Value]) -> Vec<Value> {
    let chart = tempfile::tempdir().unwrap();
    let template =
        format!("answers:\n{{{{- range .Values.questions }}}}\n- {{{{ {pipeline} | toJson }}}}\n{{{{- end }}}}\n");
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    for (file, text) in [
        ("Chart.yaml", "{apiVersion: v2, name: questions, version: 1.0.0}".to_owned()),
        ("values.yaml", json!({"questions": items}).to_string()),
        ("templates/answers.yaml", template),
    ] {
        std::fs::write(chart.path().join(file), text).unwrap();
    }
    let mut command = std::process::Command::new(evenkeel::sandbox::locate("helm").unwrap());
    command.env("HOME", chart.path().join(".home")).env("KUBECONFIG", "/nonexistent").arg("template").arg(chart.path());
    parse(&execute(command).await.exits(0).stdout)["answers"].as_array().unwrap().clone()
}

/// Few numbers, so that versions often meet the edges of constraints.
fn version(random: &mut Rng, numbers: &'static str, suffixes: &'static str) -> String {
    let parts: Vec<_> = (0..random.usize(1..6).min(3)).map(|_| pick(random, numbers)).collect();
    format!("{}{}{}{}", pick(random, "||v"), parts.join("."), pick(random, suffixes), pick(random, "|||||+k3s1"))
}

fn constraint(random: &mut Rng, suffixes: &'static str) -> String {
    let bound = |random: &mut Rng| version(random, "0|0|0|1|1|1|1|2|2|10|x|*", suffixes);
    let term = |random: &mut Rng| match random.u8(..10) {
        0 => format!("{} - {}", bound(random), bound(random)),
        _ => format!("{}{}{}", pick(random, "|=|!=|>|<|>=|=>|<=|=<|~|~>|^|^"), pick(random, "|| "), bound(random)),
    };
    let first = term(random);
    match random.u8(..6) {
        0 => {
            let second = term(random);
            // Helm wants a comma before a range.
            format!("{first}{}{second}", pick(random, if second.contains(" - ") { ", " } else { " |, |," }))
        }
        1 => format!("{first} || {}", term(random)),
        _ => first,
    }
}

#[tokio::test]
async fn semver_compare_gives_helms_answers() {
    const VENDORS: &str = "|-0|-2|-10|-rc.1|-rc.10|-gke.1014001|-eks-7f9249a";
    let mut random = Rng::with_seed(1);
    let mut pairs =
        vec![json!(["v1.31.2-eks-7f9249a", ">=1.31.0-0"]), json!(["v1.30.5-gke.1014001", ">=1.29-0, <1.32-0"])];
    while pairs.len() < 3000 {
        let has_suffixes = random.bool();
        let constraint = constraint(&mut random, if has_suffixes { "|-0|-0|-rc.2" } else { "" });
        // The manual names both exceptions: a suffix that the constraint does not ask for, and `~0.0.0`.
        let asks_for_one = constraint.contains("-0") || constraint.contains("-rc");
        let version = version(&mut random, "0|0|1|1|2|10", if asks_for_one { VENDORS } else { "" });
        if !constraint.replace(['>', ' ', 'v'], "").contains("~0.0.0") {
            pairs.push(json!([version, constraint]));
        }
    }
    let theirs = helm("semverCompare (last .) (first .)", &pairs).await;
    assert!((750..2250).contains(&theirs.iter().filter(|answer| **answer == true).count()), "both answers are common");
    assert_agree(&pairs, &evaluate("semver_compare(item[0], item[1])", &pairs).await, &theirs);
}

#[tokio::test]
async fn timeadd_reads_durations_as_go_does() {
    let mut random = Rng::with_seed(2);
    let mut durations: Vec<_> =
        ["0", "+0", "-0", "2562047h47m16.854775807s", "0.3333333333333333333333h"].map(Value::from).into();
    durations.extend((0..300).map(|_| {
        let mut text = pick(&mut random, "||+|-").to_owned();
        for _ in 0..random.usize(1..4) {
            text += pick(&mut random, "0|1|007|1.|.5|1.5|0.001|90|3000|500000.25");
            text += pick(&mut random, "ns|us|\u{b5}s|\u{3bc}s|ms|s|m|h");
        }
        Value::from(text)
    }));
    let start = r#"mustToDate "2006-01-02T15:04:05Z07:00" "2030-01-01T00:00:00Z""#;
    let theirs =
        helm(&format!(r#"dateInZone "2006-01-02T15:04:05Z" ({start} | mustDateModify .) "UTC""#), &durations).await;
    assert_agree(&durations, &evaluate("timeadd('2030-01-01T00:00:00Z', item)", &durations).await, &theirs);
    let malformed =
        ["", "-", "1", "h", ".s", "1.2.3s", "1h-1m", "--1h", "1x", "99999999999999999999h"].map(Value::from);
    assert!(evaluate("timeadd('2030-01-01T00:00:00Z', item)", &malformed).await.iter().all(Value::is_null));
}
