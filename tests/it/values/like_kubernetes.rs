//! Helpers against the API server, and files against kubectl.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use kube::api::PatchParams;

use super::{assert_agree, evaluate, pick};
use crate::support::*;

/// What the server would store, or null if it refuses the object.
async fn stored(world: &World, object: Value) -> Value {
    world.apply_value(&PatchParams::apply("user").dry_run(), &object).await.map_or(Value::Null, |stored| stored.data)
}

#[tokio::test]
async fn quantity_reads_and_rounds_as_the_server_does() {
    let (world, mut random) = (World::new().await, fastrand::Rng::with_seed(1));
    let written = "8Ei|9007199254740993|4.1M| 1 |Ki|.|+|e3|1e|1K|1ki|1e1.5|1 Gi|1.2.3|0x10|1_000|--1|NaN";
    let mut texts: Vec<_> = written.split('|').map(Value::from).collect();
    texts.extend((0..150).map(|_| {
        let number =
            pick(&mut random, "0|1|+7|012|1.|.5|8.2|1.005|999.9999999999|0.0000000001|1.0000000001|123.456789");
        Value::from(format!("{number}{}", pick(&mut random, "|n|u|m|k|M|G|T|P|Ki|Mi|Gi|Ti|Pi|Ei|e3|E+6|e-4|e-20")))
    }));
    let mut canonical = vec![];
    for text in &texts {
        // Most other quantities are rounded once more, to thousandths.
        let volumes = json!([{"name": "a", "emptyDir": {"sizeLimit": text}}]);
        let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": {"labels": {"a": "b"}},
            "spec": {"containers": [{"name": "a", "image": "a"}], "volumes": volumes}}});
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec});
        canonical.push(
            stored(&world, object).await["spec"]["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"].clone(),
        );
    }
    // The server's own form is an integer and a unit, which takes no rounding to read.
    let exact = |text: &str| {
        let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let digits = digits.trim_end_matches('.');
        let position = |units: &str| units.split(' ').position(|one| one == unit).map(|index| index as i32);
        if let Some(index) = position("Ki Mi Gi Ti Pi Ei") {
            return json!(digits.parse::<u64>().unwrap() << (10 * (index + 1)));
        }
        let power = position("n u m  k M G T P E").map_or_else(|| unit[1..].parse().unwrap(), |index| 3 * index - 9);
        // It repeats a short decimal as it was written.
        let (whole, decimals) = digits.split_once('.').unwrap_or((digits, ""));
        let (digits, power) = (format!("{whole}{decimals}").parse::<u128>().unwrap(), power - decimals.len() as i32);
        match u32::try_from(power) {
            Ok(power) => json!(digits * 10_u128.pow(power)),
            Err(_) => match format!("{digits}e{power}").parse::<f64>().unwrap() {
                nearest if nearest.fract() == 0.0 => json!(nearest as u64),
                nearest => json!(nearest),
            },
        }
    };
    let theirs: Vec<_> = canonical.iter().map(|text| text.as_str().map_or(Value::Null, exact)).collect();
    assert_eq!(theirs.iter().filter(|answer| answer.is_null()).count(), 10);
    assert_agree(&texts, &evaluate("quantity(item)", &texts).await, &theirs);
}

#[tokio::test]
async fn b64decode_reads_what_the_server_reads() {
    let (world, mut theirs) = (World::new().await, vec![]);
    let texts =
        ["YQ==", "YR==", "YWJ=", "YW\nJj\r\n", "YQ=\n=\n", "\n", "YQ", "YQ=", "YQ==YQ==", "Y-_="].map(Value::from);
    for text in &texts {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"a": text}});
        let decode = |text| String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap();
        theirs.push(stored(&world, secret).await["data"]["a"].as_str().map(decode).into());
    }
    assert_agree(&texts, &evaluate("b64decode(item)", &texts).await, &theirs);
}

#[tokio::test]
async fn check_warns_exactly_where_kubectl_apply_makes_a_file_mean_something_else() {
    let world = World::new().await;
    // The value of a var, and the data of a child that may print it.
    let printed = "{text: '${{ vars.x | tojson }}'}";
    let cases = [
        ("{a: written, <<: {a: merged}}", printed, true),
        ("{<<: {a: first}, <<: {a: second}}", printed, true),
        ("{<<: {a: {b: 1}, <<: {a: {b: 2}}}}", printed, true),
        ("{a: one, <<: {a: one, <<: {a: two}}}", printed, true),
        ("{<<: {a: merged}, a: written}", printed, false),
        ("{<<: [{a: first}, {a: second}]}", printed, false),
        ("{a: [same], <<: {a: [same], b: other}}", printed, false),
        ("{a: one, <<: {a: two}, <<: {a: one}}", printed, false),
        ("{<<: {a: one, <<: {a: two}}, a: three}", printed, false),
        ("{a: 1, b: null}", printed, true),
        ("[{a: {b: }}]", printed, true),
        ("[1, null]", printed, false),
        ("{a: 1, b: '${{ none }}'}", printed, false),
        ("{a: one, b: two}", "{$merge: vars.x, b: null}", true),
        ("{a: one, b: two}", "{$merge: vars.x, b: '${{ none }}'}", false),
        ("one", "{a: '${{ vars.x }}', b: null, c: {$if: false, $then: x, $else: null}}", false),
    ];
    let spec = |(var, data, _): &(&str, &str, bool)| {
        let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {data}}}");
        format!(
            "{{parent: {{apiVersion: tests.io/v1, kind: Thing}}, vars: {{x: {var}}}, children: [{{id: a, object: {object}}}]}}"
        )
    };
    // A Gadget keeps any spec, and no other test's engine takes it for a definition.
    let gadget = |(index, case)| {
        format!("apiVersion: tests.io/v1\nkind: Gadget\nmetadata: {{name: g{index}}}\nspec: {}\n", spec(case))
    };
    world.write("gadgets.yaml", &cases.iter().enumerate().map(gadget).collect::<Vec<_>>().join("---\n"));
    world.kubectl(&format!("apply -f {}/gadgets.yaml", world.rules())).await.exits(0);

    let rules = format!("{}/rules.yaml", world.rules());
    let data = async |spec: &str| {
        let head = "apiVersion: evenkeel.dev/v1alpha1\nkind: Reconciler\nmetadata: {name: a}";
        world.write(
            "rules.yaml",
            &format!("{head}\nspec: {spec}\n---\n{{apiVersion: tests.io/v1, kind: Thing, metadata: {{name: a}}}}"),
        );
        parse(&run(&["render", &rules, "-o", "json"]).await.exits(0).stdout)["items"][0]["data"].take()
    };
    for (index, case) in cases.iter().enumerate() {
        let applied = data(&world.get(&format!("Gadget/g{index}")).await["spec"].to_string()).await;
        let differs = data(&spec(case)).await != applied;
        let warns = run(&["check", &rules]).await.exits(0).stdout.contains("kubectl");
        assert_eq!((differs, warns), (case.2, case.2), "{case:?}");
    }
}
