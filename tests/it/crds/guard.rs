//! An edit that would cost stored objects a value or their validity waits for a person.

use evenkeel::sandbox::faults::Request;

use super::{CRD, limit_rights, site, sites};
use crate::{
    sources::{alone, start_on_reconcilers},
    support::*,
};

const HELD: &str = "is not changed";
const SIZE: &str = "size: {type: integer}";

/// The child shows which edition of the definition has written it.
fn edition(number: u8, fields: &str) -> String {
    let crd = format!("{{spec: {{properties: {{value: {{type: string}}, {fields}}}}}}}");
    sites("v1", &crd, &ONE_CHILD.replace("{value:", &format!("{{edition: '{number}', value:")))
}

fn approved(definition: &str, hash: &str) -> String {
    definition.replace("{name: $ID}", &format!("{{name: $ID, annotations: {{evenkeel.dev/approve: '{hash}'}}}}"))
}

fn hash_in(message: &str) -> String {
    let command = message.split_once("evenkeel approve ").unwrap().1;
    command.split([' ', '`']).nth(1).unwrap().to_owned()
}

async fn start(world: &World, definition: &str, flags: &[&str]) -> Engine {
    world.write("rules.yaml", definition);
    let engine = world.start_with(flags).await;
    engine.logs("reconciling").await;
    engine
}

/// The caches ask for larger pages.
pub fn is_the_guards_list(request: &Request) -> bool {
    request.path.ends_with("/sites") && request.query.contains("limit=250")
}

async fn generation(world: &World) -> Value {
    world.get(CRD).await["metadata"]["generation"].take()
}

#[tokio::test]
async fn dropping_a_field_from_the_crd_erases_nothing_until_it_is_approved() {
    let (world, _turn) = alone().await;
    world.apply(&edition(1, SIZE)).await;
    let engine = start_on_reconcilers(&world).await;
    world.is("Reconciler/$ID", "Ready").await;
    site(&world, "a", "{value: first, size: 3}").await;
    world.is("Site/a", "Ready").await;
    let table = world.kubectl("get sites.example.com").await.exits(0).stdout;
    let cells: Vec<_> = table.split_whitespace().take(7).collect();
    assert_eq!(cells, ["NAME", "READY", "REASON", "AGE", "a", "True", "Ready"]);

    world.apply(&edition(2, "")).await;
    let message = world.is("Reconciler/$ID", "Stalled=True/UnsafeCrdChange").await;
    assert!(message.contains(&world.localise("spec.size would be erased from 1 parent ($ID/a)")), "{message}");
    drop(engine);
    let _engine = start_on_reconcilers(&world).await;
    world.patch("Site/a", "{spec: {value: second}}").await;
    assert_eq!(world.field("ConfigMap/a", "/data/value", "second").await["data"]["edition"], "1");
    world.quiet().await;
    assert_eq!(world.is("Reconciler/$ID", "Stalled=True/UnsafeCrdChange").await, message, "after a restart");
    assert_eq!(world.get("Site/a").await["spec"]["size"], 3);

    let hash = hash_in(&message);
    world.field("Reconciler/$ID", "/status/pendingApproval", hash.as_str()).await;
    world.apply(&approved(&edition(2, ""), &hash)).await;
    world.field("ConfigMap/a", "/data/edition", "2").await;
    world.is("Reconciler/$ID", "Ready").await;
    eventually("it is erased", async || world.get("Site/a").await["spec"]["size"].is_null().then_some(())).await;

    // The annotation stays, and the very same edit comes again.
    world.apply(&approved(&edition(1, SIZE), &hash)).await;
    world.field("ConfigMap/a", "/data/edition", "1").await;
    let set = async || world.patch("Site/a", "{spec: {size: 4}}").await["spec"]["size"].as_i64();
    eventually("the field is back", set).await;
    world.apply(&approved(&edition(2, ""), &hash)).await;
    assert_ne!(hash_in(&world.is("Reconciler/$ID", "Stalled=True/UnsafeCrdChange").await), hash);
}

#[tokio::test]
async fn a_field_goes_by_itself_once_nobody_uses_it_and_the_wait_is_silent() {
    let world = World::new().await;
    let with_status = |definition: String, fields: &str| {
        definition.replace("crd: {", &format!("crd: {{status: {{properties: {{{fields}}}}}, "))
    };
    let fields = format!("{SIZE}, unused: {{type: string}}, defaulted: {{type: string, default: x}}");
    let engine = start(&world, &with_status(edition(1, &fields), "note: {type: string}"), &[]).await;
    site(&world, "a", "{value: x}").await;
    world.is("Site/a", "Ready").await;
    world.patch("Site/a", "{status: {note: kept}}").await;
    // The definition does not select this one.
    world.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $ID-far}}").await;
    site(&world, "far, namespace: $ID-far", "{size: 1}").await;

    world.write("rules.yaml", &with_status(edition(2, ""), ""));
    let findings =
        "spec.size would be erased from 1 parent ($ID-far/far); status.note would be erased from 1 parent ($ID/a); `";
    let line = engine.logs(HELD).await;
    assert!(line.contains(&world.localise(&format!("{HELD}: {findings}"))), "{line}");
    // One list is the guard's, and one is that of its watch.
    world.requests_until(|all| all.iter().filter(|request| is_the_guards_list(request)).count() >= 2).await;
    world.take_writes().await;
    // A change that does not matter to the verdict costs no list.
    world.patch("Site/$ID-far/far", "{spec: {value: other}}").await;
    world.quiet().await;
    let mut requests: Vec<_> = world.take_requests().iter().map(describe).collect();
    requests.retain(|request| !request.contains("configmaps/evenkeel-state"));
    assert_eq!(requests, [""; 0]);

    world.delete("Site/$ID-far/far").await;
    let later = engine.logs_times(HELD, 2).await;
    assert!(!later.contains("spec.size") && hash_in(&later) != hash_in(&line), "{later}");
    world.patch("Site/a", "{status: {note: null}}").await;
    world.field("ConfigMap/a", "/data/edition", "2").await;
    assert!(!world.get(CRD).await["spec"].to_string().contains("unused"));
    world.restart_quietly(engine, 1).await;
}

#[tokio::test]
async fn what_would_make_a_parent_invalid_is_held_back_and_diff_says_so_too() {
    let world = World::new().await;
    let fields = |size: &str, text: &str, ports: &str| {
        let port = "{type: object, required: [id], properties: {id: {type: integer}, name: {type: string}}}";
        format!("size: {{{size}}}, text: {{type: string, {text}}}, ports: {{type: array, items: {port}, {ports}}}")
    };
    let integer = |more: &str| fields(&format!("type: integer, {more}"), "", "");
    let rule = |text: &str| integer(&format!("x-kubernetes-validations: [{{rule: '{text}'}}]"));
    let engine = start(&world, &edition(0, &integer("")), &[]).await;
    for number in 1..=6 {
        site(&world, &format!("p{number}"), &format!("{{value: x, size: {number}, text: '2030-01-0{number}'}}")).await;
    }
    site(&world, "odd", "{value: x, text: tøp-secret, ports: [{id: 1, name: a}, {id: 1}]}").await;
    world.is("Site/odd", "Ready").await;
    let keyed = "x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id]";
    let edits = [
        (
            fields("type: string", "", ""),
            "spec.size would break `type: string` in 6 parents ($ID/p1, $ID/p2, $ID/p3, …)",
        ),
        (integer("maximum: 5"), "spec.size would break `maximum: 5` in 1 parent ($ID/p6)"),
        (integer("").replace("[id]", "[id, name]"), "spec.ports[*].name would break `required` in 1 parent ($ID/odd)"),
        (fields("type: integer", "", keyed), "spec.ports would break `x-kubernetes-list-type: map"),
        (
            fields("type: integer", "format: date", ""),
            "spec.text would break `format: date` in at least 1 parent ($ID/odd)",
        ),
        (fields("type: integer", r"pattern: '^[\w-]+$'", ""), "+$` in at least 1 parent ($ID/odd)"),
        (rule("self % 3 != 0"), "spec.size would break `rule: self % 3 != 0` in at least 2 parents ($ID/p3, $ID/p6)"),
    ];
    let (before, mut line) = (generation(&world).await, String::new());
    for (number, (fields, finding)) in edits.iter().enumerate() {
        world.write("rules.yaml", &edition(1, fields));
        line = engine.logs_times(HELD, number + 1).await;
        assert!(line.contains(&world.localise(finding)) && !line.contains("secret"), "{line}");
    }
    assert_eq!(generation(&world).await, before);

    let told = world.command(&["diff", world.rules()]).await.exits(1).stdout;
    assert!(told.contains("would stop this") && told.contains(&world.localise(edits[6].1)), "{told}");
    assert!(told.contains(&hash_in(&line)), "{told}");
    world.take_writes().await;
    let told = world.command(&["diff", "--read-only", world.rules()]).await.exits(1).stdout;
    assert!(told.contains("may stop this") && told.contains("spec.size cannot be checked against"), "{told}");
    assert_eq!(world.take_writes().await, [""; 0]);

    // No approval would help a rule that does not compile.
    world.write("rules.yaml", &edition(1, &rule("self.nothing")));
    assert!(!engine.logs("compilation failed").await.contains("approve"));
    world.write("rules.yaml", &edition(2, &rule("self < 7 && self == oldSelf")));
    world.field("ConfigMap/odd", "/data/edition", "2").await;
}

#[tokio::test]
async fn without_a_last_good_version_no_shard_or_standby_runs_the_edit() {
    let world = World::new().await;
    let engine = start(&world, &edition(1, SIZE), &[]).await;
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for name in names {
        site(&world, name, "{value: x, size: 1}").await;
        world.is(&format!("Site/{name}"), "Ready").await;
    }
    drop(engine);
    world.write("rules.yaml", &edition(2, ""));
    world.take_writes().await;
    let (leader, before) = (world.start_with(&["--shard=0/2"]).await, generation(&world).await);
    let line = leader.logs(HELD).await;
    assert!(line.contains("from 8 parents"), "{line}");
    let (standby, later) = tokio::join!(world.start_with(&["--shard=0/2"]), world.start_with(&["--shard=1/2"]));
    for engine in [&standby, &later] {
        engine.logs("waiting for the leader to write the CRD").await;
    }
    let mut leader = leader;
    leader.signal("TERM");
    leader.exit_code().await;
    assert_eq!(hash_in(&standby.logs(HELD).await), hash_in(&line));
    let writes = world.take_writes().await;
    assert!(writes.iter().all(|write| write.contains("leases")), "{writes:?}");
    assert_eq!(generation(&world).await, before);

    world.wait("ConfigMap/evenkeel-state.$ID", |state| state["data"].to_string().contains(&hash_in(&line))).await;
    world.command(&["approve", &world.id, &hash_in(&line)]).await.exits(0);
    for name in names {
        world.field(&format!("ConfigMap/{name}"), "/data/edition", "2").await;
    }
}

#[tokio::test]
async fn objects_that_cannot_be_listed_are_not_taken_to_be_absent() {
    let world = World::new().await;
    let engine = start(&world, &edition(1, SIZE), &[]).await;
    site(&world, "a", "{value: x}").await;
    world.is("Site/a", "Ready").await;
    let before = generation(&world).await;
    for (number, code, words) in [(2, 503, "cannot judge the change"), (3, 403, "the stored objects cannot be listed")]
    {
        world.fail("GET sites", Fault::Refuse(code), usize::MAX);
        world.write("rules.yaml", &edition(number, ""));
        engine.logs(words).await;
        assert_eq!(generation(&world).await, before);
    }
    world.proxy.heal();
    world.field("ConfigMap/a", "/data/edition", "3").await;
}

#[tokio::test]
async fn a_crd_from_before_the_reason_column_gets_it_without_a_look_at_the_parents() {
    let world = World::new().await;
    let fields = "size: {type: integer, x-kubernetes-validations: [{rule: self > 0}], minimum: 0.0, nullable: false}";
    world.write("rules.yaml", &edition(1, fields));
    limit_rights(&world, |_| {}).await;
    let engine = start(&world, &edition(1, fields), &[]).await;
    site(&world, "a", "{value: x, size: 1}").await;
    world.is("Site/a", "Ready").await;
    drop(engine);
    let mut crd = world.get(CRD).await;
    crd["spec"]["versions"][0]["additionalPrinterColumns"].as_array_mut().unwrap().remove(1);
    crd["metadata"]["managedFields"].take();
    crd["metadata"]["annotations"]["evenkeel.dev/hash"] = "1.0".into();
    let manager = kube::api::PatchParams::apply(&world.localise("evenkeel/$ID"));
    world.apply_value(&manager, &crd).await.unwrap();
    world.take_writes().await;

    world.proxy.set_rule(|request| is_the_guards_list(request).then_some(Fault::Refuse(403)));
    let engine = world.start().await;
    engine.logs("reconciling").await;
    assert_eq!(world.take_writes().await, [world.localise("PATCH customresourcedefinitions/sites.example.com")]);
    world.field(CRD, "/spec/versions/0/additionalPrinterColumns/1/name", "Reason").await;
}

#[tokio::test]
async fn a_new_plural_holds_the_edit_back_and_makes_no_second_crd() {
    const WHY: &str = "its plural cannot change to `places`";
    let world = World::new().await;
    let renamed = edition(2, SIZE).replace("crd: {", "crd: {plural: places, ");
    let engine = start(&world, &edition(1, ""), &[]).await;
    site(&world, "a", "{value: first}").await;
    world.is("Site/a", "Ready").await;
    for (index, edit) in [renamed.clone(), renamed.replace("example.com/v1", "example.com/v2")].iter().enumerate() {
        world.write("rules.yaml", edit);
        engine.logs_times(WHY, index + 1).await;
        let told = world.command(&["diff", world.rules()]).await.exits(2).stderr;
        assert!(told.contains(WHY), "{told}");
        world.patch("Site/a", &format!("{{spec: {{value: v{index}}}}}")).await;
        assert_eq!(world.field("ConfigMap/a", "/data/value", format!("v{index}")).await["data"]["edition"], "1");
    }
    assert_eq!(world.get("CustomResourceDefinition/places.example.com").await, Value::Null);

    // Where the CRD is someone else's, its plural is no obstacle.
    world.patch(CRD, "{metadata: {labels: {evenkeel.dev/definition: null}}}").await;
    world.write("rules.yaml", &renamed);
    world.field("ConfigMap/a", "/data/edition", "2").await;
    world.command(&["diff", world.rules()]).await.exits(0);
}
