//! Kinds that a definition ships, drops, or finds claimed twice.

use crate::support::*;

const PART: &str = "
      - {id: part, object: {apiVersion: example.com/v1, kind: Part, metadata: {name: $NAME}, spec: '${{ parent.spec }}'}}";

#[tokio::test]
async fn an_edit_may_add_a_crd_together_with_an_object_of_it() {
    let world = World::with(ONE_CHILD).await;
    let engine = world.start_with_thing("{value: 1, plural: parts}").await;
    let crd =
        crd("example.com", "Part", ANYTHING).replace("parts.example.com", "'${{ parent.spec.plural }}.example.com'");
    let spec = format!("{ONE_CHILD}\n      - {{id: crd, object: {crd}}}{PART}");
    world.define(&spec.replace("id: part,", "id: part, dependsOn: [crd],"));
    world.exists("CustomResourceDefinition/parts.example.com").await;
    world.field("Part/a", "/spec/value", 1).await;
    world.is("Thing/a", "Ready").await;

    drop(engine);
    world.delete("CustomResourceDefinition/parts.example.com").await;
    world.gone("CustomResourceDefinition/parts.example.com").await;
    world.thing("a", "{value: 2, plural: parts}").await;
    let _engine = world.start().await;
    world.field("Part/a", "/spec/value", 2).await;
    world.is("Thing/a", "Ready").await;
    world.delete("Thing/a").await;
    world.gone("Thing/a").await;
    world.gone("CustomResourceDefinition/parts.example.com").await;
}

#[tokio::test]
async fn a_second_crd_of_a_kind_does_not_disable_the_first_nor_does_its_deletion() {
    let world = World::with(&format!("\n    children:{PART}")).await;
    let first = crd("example.com", "Part", ANYTHING);
    world.install_crd(&first).await;
    let mut engine = world.start_with_thing("{value: 0}").await;
    let is_served = async |value: u8| {
        world.quiet().await;
        world.thing("a", &format!("{{value: {value}}}")).await;
        world.field("Part/a", "/spec/value", value).await;
    };
    // One is listed before the first, and one after it.
    for plural in ["bits", "pieces"] {
        world.apply(&first.replace("parts", plural)).await;
        let name = format!("CustomResourceDefinition/{plural}.example.com");
        world.wait(&name, |crd| has_condition(crd, "NamesAccepted=False")).await;
    }
    is_served(1).await;
    engine = world.restart_quietly(engine, 1).await;
    world.delete("CustomResourceDefinition/pieces.example.com").await;
    world.gone("CustomResourceDefinition/pieces.example.com").await;
    is_served(2).await;
    assert_eq!(engine.lines_with("waiting for the CRDs"), [""; 0]);
}
