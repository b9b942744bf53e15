//! `import`, and taking over what kro and Kyverno have made.

mod from_kro;
mod from_kyverno;
mod kro;
mod kyverno;

use crate::{commands::Folder, support::*};

async fn import(source: &str) -> Output {
    Folder::new().with("in.yaml", source).run("import in.yaml").await
}

/// The children that the imported definitions give, as `Kind/namespace/name`, without what the engine adds.
async fn rendered(source: &str, objects: &str) -> serde_json::Map<String, Value> {
    let folder = Folder::new().with("rules.yaml", import(source).await.exits(0).stdout).with("objects.yaml", objects);
    folder.run("check rules.yaml").await.exits(0);
    let mut list = parse(&folder.run("render rules.yaml -f objects.yaml -o json").await.exits(0).stdout);
    let children = list["items"].as_array_mut().unwrap().iter_mut();
    let children = children.filter(|object| object["metadata"]["annotations"]["evenkeel.dev/owner"].is_string());
    children
        .map(|object| {
            let metadata = object["metadata"].as_object_mut().unwrap();
            metadata.remove("ownerReferences");
            for map in ["labels", "annotations"] {
                metadata[map].as_object_mut().unwrap().retain(|key, _| !key.starts_with("evenkeel.dev/"));
            }
            let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
            (parts.map(|part| part.as_str().unwrap_or_default()).join("/"), object.take())
        })
        .collect()
}

async fn names(source: &str, objects: &str) -> Vec<String> {
    rendered(source, objects).await.into_iter().map(|(name, _)| name).collect()
}

/// Each error as `line: message`.
fn errors(output: &Output) -> Vec<String> {
    let lines: Vec<_> = output.stderr.lines().collect();
    let located = lines.windows(2).filter_map(|pair| {
        let line = pair[1].split("in.yaml:").nth(1)?.split(':').next()?;
        Some(format!("{line}: {}", pair[0].strip_prefix("error: ")?))
    });
    located.collect()
}

/// The import fails, prints nothing, and has errors that start with these.
async fn assert_refused(source: &str, expected: &[&str]) {
    let output = import(source).await.exits(1);
    let found = errors(&output);
    let fits = found.len() == expected.len() && found.iter().zip(expected).all(|(one, start)| one.starts_with(start));
    assert!(fits && output.stdout.is_empty(), "{found:#?}\n{output:?}");
}

fn managers(object: &Value) -> Vec<&str> {
    object["metadata"]["managedFields"].as_array().unwrap().iter().map(|it| it["manager"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn files_with_nothing_to_import_or_with_one_name_twice_are_an_error() {
    let other = import("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}").await.exits(1);
    assert!(other.stderr.starts_with("error: found no ResourceGraphDefinition"), "{other:?}");

    let one = kro::graph("{}", "[]");
    let twice = import(&format!("{one}---\n{one}")).await.exits(1);
    assert_eq!(twice.stdout.matches("kind: Reconciler").count(), 1);
    assert!(errors(&twice)[0].contains("also gives a definition named 'app'"), "{twice:?}");
}
