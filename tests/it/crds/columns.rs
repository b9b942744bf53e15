//! A column that `check` accepts shows its value.

use super::{CRD, errors_of_check, sites};
use crate::support::*;

/// Each leads to the value `found`, and to no other first.
const SHOWN: [&str; 27] = [
    ".spec.size",
    "{.spec.size}",
    " { spec.size } ",
    r#"$["spec"]["size"]"#,
    "$['spec']['size']",
    "$.spec[ 'size' ]",
    r"$.spec['si\u007ae']",
    "$.spec['a b']",
    "$.spec['*']",
    r#"$.spec["none","size"]"#,
    "$.metadata.labels['tests.io/size']",
    r".metadata.labels.tests\.io/size",
    "$.spec.sizes[*]",
    "{.spec.sizes[*]}",
    "$..deep",
    "{.spec..deep}",
    "{.spec.parts[-1].size}",
    "{.spec.parts[1::2].size}",
    "$.spec.parts[?@.name=='main'].size",
    ".spec.parts[?(@.name=='main')].size",
    "$.spec.parts[?(@['a.b'] == true)].size",
    "$.spec.parts[?1 < @.port].size",
    "$.spec.parts[?((@.port >= 2))].size",
    "$.spec.parts[?@.deep].size",
    r#"$.spec.parts[?@.odd=='a="b)\\'].size"#,
    r#"$.spec.parts[?'a="b)\\'==@.odd].size"#,
    "$.spec.parts[?@.name!='other'].size",
];

const REFUSED: [&str; 11] = [
    "$",
    "/spec/size",
    "$.spec.parts[?@.name=='main' && @.port==2].size",
    ".spec.parts[?(@.name=='main' || @.port==2)].size",
    "$.spec.parts[?!@.none].size",
    "$.spec.parts[?match(@.name, 'm.*')].size",
    ".spec.parts[?(@.size==$.spec.size)].size",
    ".spec.parts[?(@.none==null)].size",
    ".spec.parts[::-1].size",
    ".spec.sizes[?(@=='found')]",
    "$..[1].size",
];

fn crd_with(paths: &[&str]) -> Value {
    let columns = paths.iter().enumerate().map(|(index, path)| json!({"name": format!("C{index}"), "jsonPath": path}));
    let mut spec = parse(ANYTHING);
    spec["properties"] = parse("{sizes: {type: object, additionalProperties: {type: string}}}");
    json!({"spec": spec, "columns": columns.collect::<Value>()})
}

#[tokio::test]
async fn every_spelling_of_a_path_is_shown_by_the_server_or_refused_by_check() {
    let world = World::new().await;
    let paths = SHOWN.into_iter().chain(REFUSED);
    let parent = |path| json!({"apiVersion": "example.com/v1", "kind": "Site", "crd": crd_with(&[path])});
    let errors = errors_of_check(&world, paths.clone().map(parent)).await;
    let refused: Vec<_> = paths.zip(errors).filter(|(_, errors)| !errors.is_empty()).map(|(path, _)| path).collect();
    assert_eq!(refused, REFUSED);

    world.write("rules.yaml", &sites("v1", &crd_with(&SHOWN).to_string(), ONE_CHILD));
    let _engine = world.start().await;
    world.is(CRD, "Established").await;
    let main = r#"{name: main, port: 2, a.b: true, deep: found, odd: 'a="b)\', size: found}"#;
    let parts = format!("[{{name: other, port: 1, a.b: false, odd: x, size: other}}, {main}]");
    let spec = format!("{{size: found, a b: found, '*': found, sizes: {{only: found}}, parts: {parts}}}");
    let metadata = "{name: a, labels: {tests.io/size: found}}";
    world.apply(&format!("{{apiVersion: example.com/v1, kind: Site, metadata: {metadata}, spec: {spec}}}")).await;

    let request = http::Request::get(world.localise("/apis/example.com/v1/namespaces/$ID/sites"))
        .header("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io");
    let table: Value = world.kube.request(request.body(vec![]).unwrap()).await.unwrap();
    // The name, Ready and Reason come first.
    let blank = SHOWN.iter().enumerate().filter(|(index, _)| table["rows"][0]["cells"][3 + index] != "found");
    assert_eq!(blank.map(|(_, path)| *path).collect::<Vec<_>>(), [""; 0], "{table}");
}
