//! `check` and the API server refuse the same CRDs.

use fastrand::Rng;
use futures::{StreamExt, stream};
use kube::api::PatchParams;

use super::errors_of_check;
use crate::support::*;

fn parse_short(text: &str) -> Value {
    let keywords = [
        ("KEEP", "preserve-unknown-fields"),
        ("EMBED", "embedded-resource"),
        ("EITHER", "int-or-string"),
        ("LIST", "list-type"),
        ("KEYS", "list-map-keys"),
        ("MAP", "map-type"),
        ("RULES", "validations"),
    ];
    parse(
        &keywords
            .iter()
            .fold(text.to_owned(), |text, (short, long)| text.replace(short, &format!("x-kubernetes-{long}"))),
    )
}

/// For each schema of a field, the errors of `check` and the refusal of the server.
async fn verdicts(world: &World, fields: &[Value]) -> Vec<(Vec<String>, Option<String>)> {
    let spec = |field: &Value| json!({"type": "object", "properties": {"field": field}});
    let parents = fields.iter().enumerate().map(|(index, field)| {
        json!({"apiVersion": "example.com/v1", "kind": format!("Site{index}"), "crd": {"spec": spec(field)}})
    });
    let ours = errors_of_check(world, parents).await;
    let ask = async |field| {
        let mut crd = parse(&world.localise(&crd("example.com", "Site", ANYTHING)));
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = spec(field);
        world.apply_value(&PatchParams::apply("user").dry_run(), &crd).await.err().map(|error| match error {
            kube::Error::Api(status) if status.code != 429 => status.message,
            other => panic!("{other}"),
        })
    };
    ours.into_iter().zip(stream::iter(fields).map(ask).buffered(4).collect::<Vec<_>>().await).collect()
}

#[tokio::test]
async fn check_and_the_server_agree_on_each_rule_for_schemas() {
    let (world, table) = (World::new().await, parse_short(include_str!("schemas.yaml")));
    let mut wrong = vec![];
    for (part, refusals) in
        [("accepted", (false, false)), ("refused", (true, true)), ("left to the server", (false, true))]
    {
        let fields = table[part].as_array().unwrap();
        for (field, (ours, theirs)) in fields.iter().zip(verdicts(&world, fields).await) {
            wrong.extend(
                ((!ours.is_empty(), theirs.is_some()) != refusals).then(|| format!("{field}: {ours:?}, {theirs:?}")),
            );
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Mostly sound, so that one odd keyword decides the verdict.
fn random_schema(random: &mut Rng, extras: &[Value], depth: usize) -> Value {
    let mut schema = match random.usize(..if depth == 0 { 4 } else { 9 }) {
        0 => json!({"type": "string"}),
        1 => json!({"type": "integer"}),
        2 => parse_short("{EITHER: true}"),
        3 => parse_short("{KEEP: true}"),
        4 => json!({"type": "object", "additionalProperties": random_schema(random, extras, depth - 1)}),
        5 | 6 => json!({"type": "array", "items": random_schema(random, extras, depth - 1)}),
        _ => json!({"type": "object", "properties": {"a": random_schema(random, extras, depth - 1)}}),
    };
    for _ in 0..random.usize(..=depth.max(1)) {
        json_patch::merge(&mut schema, &extras[random.usize(..extras.len())]);
    }
    schema
}

const EXTRAS: &str = "[{default: a}, {default: 2}, {default: true}, {default: {}}, {default: {a: a}}, {default: {b: {a: 2}}},
    {default: []}, {default: [a, a]}, {default: [{a: 2}]}, {enum: [a, 2]}, {minimum: 3}, {maximum: 2, exclusiveMaximum: true},
    {multipleOf: 2}, {minLength: 2}, {pattern: ^a}, {maxItems: 1}, {minProperties: 1}, {required: [a]}, {nullable: true},
    {description: a}, {KEEP: true}, {EMBED: true}, {EITHER: true}, {LIST: set}, {LIST: atomic}, {LIST: map, KEYS: [a]},
    {MAP: atomic}, {additionalProperties: true}, {additionalProperties: false}, {not: {enum: [a]}},
    {oneOf: [{minimum: 1}, {minLength: 1}]}, {anyOf: [{type: integer}, {type: string}]}, {allOf: [{required: [a]}]},
    {anyOf: [{items: {maxLength: 0}}, {properties: {a: {enum: [2]}}}]}]";

#[tokio::test]
async fn check_and_the_server_agree_on_random_schemas_and_patterns() {
    let (world, mut random, extras) = (World::new().await, Rng::with_seed(1), parse_short(&EXTRAS.replace('\n', "")));
    let pieces: Vec<_> =
        r"a z ( ) (?: (?i) (?P<n> (? [ [^ ] - | * + ? { } {2} {40} {3,2} {1,} \ \d \b \1 \0 \x4 \Q \E ^ [:word:]"
            .split(' ')
            .collect();
    let mut fields: Vec<_> = (0..300).map(|_| random_schema(&mut random, extras.as_array().unwrap(), 2)).collect();
    fields.extend((0..200).map(|_| {
        let pattern: String = (0..random.usize(1..6)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        json!({"type": "string", "pattern": pattern})
    }));
    let verdicts = verdicts(&world, &fields).await;
    let wrong = fields.iter().zip(&verdicts).filter(|(_, (ours, theirs))| ours.is_empty() != theirs.is_none());
    let wrong: Vec<_> = wrong.map(|(field, verdicts)| format!("{field}: {verdicts:?}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let refused = verdicts.iter().filter(|(_, theirs)| theirs.is_some()).count();
    assert!((fields.len() / 4..fields.len() * 3 / 4).contains(&refused), "{refused} are refused, so little was tried");
}

/// `diff` sends the CRD as the engine generates it.
#[tokio::test]
async fn check_and_the_server_agree_on_names_columns_and_what_the_engine_adds() {
    let world = World::new().await;
    let long_kind = format!("{{kind: S{}}}", "i".repeat(59));
    let cases = [
        ("{crd: {spec: {oneOf: [{required: [a]}, {required: [b]}], KEEP: true}}}", true),
        ("{crd: {spec: {minProperties: 1, additionalProperties: {type: string}}}}", true),
        ("{crd: {status: {required: [a], properties: {a: {type: string}}}}}", true),
        ("{crd: {status: {required: [a], properties: {a: {type: string, default: x}}}}}", true),
        ("{crd: {status: {RULES: [{rule: self.observedGeneration > 0}]}}}", true),
        ("{crd: {status: {properties: {conditions: {type: array, uniqueItems: true}}}}}", true),
        ("{crd: {plural: site-s, shortNames: [s1], columns: [{name: A, jsonPath: spec.a, format: byte}]}}", true),
        ("{crd: {status: {additionalProperties: {type: string}}}}", false),
        ("{crd: {plural: 1sites}}", false),
        ("{crd: {shortNames: [S]}}", false),
        ("{crd: {columns: [{name: '', jsonPath: .spec.a}]}}", false),
        ("{crd: {columns: [{name: A, jsonPath: .spec.a, format: uri}]}}", false),
        ("{apiVersion: example.com/v1Beta}", false),
        ("{apiVersion: example.com.k8s.io/v1}", false),
        ("{kind: 1Site}", false),
        (&long_kind, false),
    ];
    for (edit, is_accepted) in cases {
        let mut parent = json!({"apiVersion": "example.com/v1", "kind": "Site", "crd": {}});
        json_patch::merge(&mut parent, &parse_short(edit));
        let errors = errors_of_check(&world, [parent].into_iter()).await.remove(0);
        assert_eq!(errors.is_empty(), is_accepted, "{edit}: {errors:?}");
        world.take_requests();
        let output = world.command(&["diff", &format!("{}/.checked.yaml", world.rules())]).await;
        assert!(world.take_requests().iter().any(|request| request.query.contains("dryRun")), "{edit}: {output:?}");
        assert_eq!(output.code, Some(if is_accepted { 1 } else { 2 }), "{edit}: {output:?}");
    }
}
