//! The commands that an author waits for.

use std::time::Instant;

use crate::{Result, median};

/// Up to the first line of a ConfigMap's data.
const HEAD: &str = "apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata: {name: large}
spec:
  parent: {apiVersion: bench.example.com/v1, kind: App}
  children:
    - id: config
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: config}
        data:
";

fn milliseconds(arguments: &[&str]) -> Result<f64> {
    let mut samples = vec![];
    for _ in 0..31 {
        let started = Instant::now();
        if !crate::evenkeel().args(arguments).output()?.status.success() {
            return Err(format!("evenkeel {} failed", arguments.join(" ")).into());
        }
        samples.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(median(samples))
}

pub fn run() -> Result {
    for arguments in ["check examples", "render examples/webapp/reconciler.yaml -f examples/webapp/sample.yaml"] {
        println!("evenkeel {arguments}: {:.1} ms", milliseconds(&Vec::from_iter(arguments.split(' ')))?);
    }
    let file = tempfile::Builder::new().suffix(".yaml").tempfile()?;
    for (what, count, first, line) in [
        ("lines of text", 3700, "text: |", "  {{ $labels.instance }}"),
        ("expressions", 1600, "text: |", "  ${{ parent.spec.name }}"),
        ("warnings", 800, "first: line", "keyNUMBER: yes"),
    ] {
        for count in [count, 10 * count] {
            let lines = (0..count).map(|number| line.replace("NUMBER", &number.to_string()));
            let data: String =
                [first.to_owned()].into_iter().chain(lines).map(|line| format!("          {line}\n")).collect();
            std::fs::write(&file, format!("{HEAD}{data}"))?;
            println!("check of {count} {what}: {:.1} ms", milliseconds(&["check", &file.path().to_string_lossy()])?);
        }
    }
    Ok(())
}
