//! The manual's YAML, commands and links.

use std::{fs, path::PathBuf};

use crate::{commands::Folder, support::*};

fn pages() -> Vec<(PathBuf, String)> {
    let under = |directory: &str| fs::read_dir(repository(directory)).unwrap().map(|entry| entry.unwrap().path());
    let paths = under("docs").chain(under("")).chain(under("examples").map(|example| example.join("README.md")));
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

#[tokio::test]
async fn every_yaml_block_parses_and_every_definition_in_one_passes_check() {
    for (path, page) in pages() {
        for (_, yaml) in blocks(&page).filter(|(language, _)| *language == "yaml") {
            let folder =
                Folder::new().with("block.yaml", yaml).with("other.yaml", read("examples/reloader/reconciler.yaml"));
            let output = folder.run("check .").await;
            assert!(output.stdout.ends_with("0 errors, 0 warnings\n"), "{}:\n{}", path.display(), output.stdout);
        }
    }
    assert!(run(&["check", "examples"]).await.exits(0).stdout.ends_with("0 errors, 0 warnings\n"));
}

#[test]
fn every_link_leads_somewhere_and_every_named_test_exists() {
    let tests: String = ["tests/it", "src/plan/tests"]
        .into_iter()
        .flat_map(|directory| walkdir::WalkDir::new(repository(directory)))
        .filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok())
        .collect();
    for (path, page) in pages() {
        for link in page
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.starts_with("https:"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| {
                    line.starts_with('#')
                        && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-").replace(['\'', ','], "")
                            == anchor
                })
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading(fs::read_to_string(&target).unwrap())),
                "{}: {link}",
                path.display()
            );
        }
    }
    let is_test_name = |word: &&str| word.matches('_').count() > 3 && !word.contains(' ');
    for name in read("docs/guarantees.md").split('`').skip(1).step_by(2).filter(is_test_name) {
        assert!(tests.contains(&format!("fn {name}(")), "{name}");
    }
}

/// Its shell blocks are one script. A YAML block whose first line names a file is written to that file.
#[tokio::test]
async fn the_tutorial_works_as_written() {
    let mut script = "set -eu\n".to_owned();
    for (language, text) in blocks(&read("docs/tutorial.md")) {
        match (language, text.lines().next().and_then(|line| line.strip_prefix("# "))) {
            ("sh", _) => script += text,
            ("yaml", Some(file)) => script += &format!("cat > {file} <<'END'\n{text}END\n"),
            _ => {}
        }
    }
    let (folder, mut command) = (Folder::new(), std::process::Command::new("bash"));
    let directory = std::path::Path::new(env!("CARGO_BIN_EXE_evenkeel")).parent().unwrap().display();
    command
        .current_dir(folder.path())
        .env("PATH", format!("{directory}:{}", std::env::var("PATH").unwrap()))
        .env("KUBECONFIG", "/nonexistent");
    // A failing script must not leave its engine running.
    command
        .env("KUBECACHEDIR", folder.path().join(".kube"))
        .args(["-c", &format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}")]);
    let output = execute(command).await.exits(0).stdout;
    for shown in
        blocks(&read("docs/tutorial.md")).filter(|(language, _)| *language == "text").flat_map(|(_, text)| text.lines())
    {
        assert!(output.contains(shown), "`{shown}` is not in\n{output}");
    }
}
