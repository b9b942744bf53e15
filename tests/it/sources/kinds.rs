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

/// Has two parents, each with a `Part`.
async fn with_parts() -> (World, Engine) {
    let world = World::with(&format!("{ONE_CHILD}{PART}").replace("id: part,", "id: part, dependsOn: [config],")).await;
    world.install_crd(&crd("example.com", "Part", ANYTHING)).await;
    let engine = world.start().await;
    for name in ["a", "b"] {
        world.thing(name, "{value: 1}").await;
        world.is(&format!("Thing/{name}"), "Ready").await;
    }
    (world, engine)
}

fn refuse_parts(world: &World, code: u16) {
    let group = format!("/apis/{}", world.group);
    world.proxy.set_rule(move |request| request.path.starts_with(&group).then_some(Fault::Refuse(code)));
}

#[tokio::test]
async fn a_dropped_kind_that_cannot_be_read_blocks_no_start_and_is_pruned_later() {
    // Where one namespace is watched, kinds come from discovery.
    let run = async |code: u16, is_narrow: bool| {
        let (world, engine) = with_parts().await;
        drop(engine);
        refuse_parts(&world, code);
        world.define(ONE_CHILD);
        let flags = ["--watch-namespace", &world.id];
        let engine = world.start_with(if is_narrow { &flags } else { &[] }).await;
        world.thing("a", "{value: 2}").await;
        world.field("ConfigMap/a", "/data/value", "2").await;
        world.is("Thing/a", "Ready").await;
        engine.logs("which it has dropped").await;
        assert!(world.get("Part/a").await.is_object());
        // A server that is down usually comes back, and a right that has gone does not.
        world.delete("Thing/b").await;
        if code == 503 {
            assert!(world.is("Thing/b", "Ready=False/ReadFailed").await.contains("cannot be read yet"));
        } else {
            world.gone("Thing/b").await;
        }
        world.proxy.heal();
        world.gone("Thing/b").await;
        world.gone("Part/a").await;
    };
    tokio::join!(run(503, false), run(503, true), run(403, false), run(403, true));
}

#[tokio::test]
async fn a_dropped_kind_that_loses_its_rights_later_holds_back_no_removal() {
    let (world, engine) = with_parts().await;
    world.define(&ONE_CHILD.replace("id: config", "id: config\n        when: parent.spec.value == 1"));
    world.gone("Part/a").await;
    world.gone("Part/b").await;
    refuse_parts(&world, 403);
    world.proxy.drop_watches();
    engine.logs("which it has dropped").await;
    world.thing("a", "{value: 2}").await;
    world.gone("ConfigMap/a").await;
    world.delete("Thing/b").await;
    world.gone("Thing/b").await;
}
