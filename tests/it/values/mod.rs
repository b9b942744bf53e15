//! Values arrive as they were sent, and mean what they mean to Kubernetes and its tools.

mod children;
mod like_helm;
mod like_kubernetes;

use crate::support::*;

/// What an expression over `item` gives for each of these, or null where it fails.
async fn evaluate(expression: &str, items: &[Value]) -> Vec<Value> {
    let object = json!({"apiVersion": "tests.io/v1", "kind": "Gadget", "metadata": {"name": "${{ loop.index0 }}"},
        "spec": {"answer": format!("${{{{ {expression} }}}}")}});
    let rules = json!({"apiVersion": "evenkeel.dev/v1alpha1", "kind": "Reconciler", "metadata": {"name": "answers"}, "spec": {
        "parent": {"apiVersion": "tests.io/v1", "kind": "Thing"},
        "children": [{"id": "answer", "forEach": "parent.spec.questions", "object": object}],
    }});
    let parent =
        json!({"apiVersion": "tests.io/v1", "kind": "Thing", "metadata": {"name": "a"}, "spec": {"questions": items}});
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("all.json"), json!([rules, parent]).to_string()).unwrap();
    let output = run(&["render", directory.path().to_str().unwrap(), "-o", "json"]).await;
    let rendered: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
    let mut answers = vec![Value::Null; items.len()];
    for child in rendered["items"].as_array().unwrap().iter().filter(|object| object["kind"] == "Gadget") {
        answers[child["metadata"]["name"].as_str().unwrap().parse::<usize>().unwrap()] =
            child["spec"]["answer"].clone();
    }
    answers
}

/// Compares answers, and names each question on which they differ.
#[track_caller]
fn assert_agree(questions: &[Value], ours: &[Value], theirs: &[Value]) {
    assert_eq!((ours.len(), theirs.len()), (questions.len(), questions.len()));
    let differing = questions.iter().zip(ours.iter().zip(theirs)).filter(|(_, (ours, theirs))| ours != theirs);
    let lines: Vec<_> =
        differing.map(|(question, (ours, theirs))| format!("{question}: {ours}, not {theirs}")).collect();
    assert!(lines.is_empty(), "{} differ:\n{}", lines.len(), lines.join("\n"));
}

/// One of the choices between bars.
fn pick(random: &mut fastrand::Rng, choices: &'static str) -> &'static str {
    random.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
}
