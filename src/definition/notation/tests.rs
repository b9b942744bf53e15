use std::sync::Arc;

use serde_json::{Value, json};

use super::{Field, Purpose, Reader, borrowed};
use crate::{
    definition::{Finding, Source, yaml},
    model::{FieldPath, Shape},
};

fn parse(text: &str) -> Value {
    yaml::parse(&Arc::new(Source::new(String::new(), text.to_owned()))).unwrap()[0].to_json()
}

fn read(purpose: Purpose, field: &Value, types: &Value) -> (Field, Vec<Finding>) {
    let mut reader = Reader::new(purpose).with_types(types.as_object().unwrap(), &FieldPath::keys(&["types"]));
    (reader.field(field, &FieldPath::default()), reader.findings)
}

fn sound(purpose: Purpose, field: &Value, types: &str) -> Field {
    let (field, findings) = read(purpose, field, &parse(types));
    assert_eq!(findings, []);
    field
}

#[test]
fn each_type_and_marker_has_its_openapi() {
    let types = "{Port: integer | default=80 minimum=1 maximum=65535, Pair: {key: string | required=true}}";
    let pair = "type: object, required: [key], properties: {key: {type: string}}";
    for (text, expected) in [
        ("float | default=0.5 minimum=-1 maximum=1e3", "{type: number, default: 0.5, minimum: -1, maximum: 1000}"),
        (" boolean|default=True ", "{type: boolean, default: true}"),
        (
            "object | default={\"a\": [1, \"} ]\"]}",
            "{type: object, x-kubernetes-preserve-unknown-fields: true, default: {a: [1, '} ]']}}",
        ),
        ("any | default=3", "{x-kubernetes-preserve-unknown-fields: true, default: 3}"),
        ("[][]number", "{type: array, items: {type: array, items: {type: number}}}"),
        ("map[string] []string", "{type: object, additionalProperties: {type: array, items: {type: string}}}"),
        ("string | default=nginx:1.25 | minLength=1", "{type: string, default: 'nginx:1.25', minLength: 1}"),
        ("string | default= maxLength=0", "{type: string, default: '', maxLength: 0}"),
        ("string | default=null", "{type: string, default: 'null'}"),
        (
            r#"string | default="a=\"b\"\n\\n" description="x | y""#,
            r#"{type: string, default: "a=\"b\"\n\\n", description: x | y}"#,
        ),
        (r#"string | pattern="^\\w+\.\n$""#, r"{type: string, pattern: '^\w+\.\n$'}"),
        ("string | pattern=^[a z]{2}|b$ format=uri", "{type: string, pattern: '^[a z]{2}|b$', format: uri}"),
        ("string | enum=\"a, b c\" default=a", "{type: string, enum: [a, b c], default: a}"),
        ("string | enum=[\"a,b\", \"\"]", "{type: string, enum: ['a,b', '']}"),
        ("integer | enum=1,2 default=\"2\"", "{type: integer, enum: [1, 2], default: 2}"),
        ("Port | default=443 minimum=100", "{type: integer, default: 443, minimum: 100, maximum: 65535}"),
        ("Port | default=null", "{type: integer, minimum: 1, maximum: 65535}"),
        (
            "[]Pair | listType=map listMapKey=key minItems=1",
            &format!(
                "{{type: array, items: {{{pair}}}, minItems: 1, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [key]}}"
            ),
        ),
        (
            "[]Pair | uniqueItems=true",
            &format!("{{type: array, x-kubernetes-list-type: set, items: {{{pair}, x-kubernetes-map-type: atomic}}}}"),
        ),
        (
            "integer | validation=\"self > 1\" message=\"too few\" validation=self<9 default=2 immutable=true",
            "{type: integer, default: 2, x-kubernetes-validations: [{rule: self > 1, message: too few}, {rule: self<9}, {rule: self == oldSelf, message: field is immutable}]}",
        ),
        ("k8s.IntOrString | default=25%", "{x-kubernetes-int-or-string: true, default: 25%}"),
        ("k8s.IntOrString | default=25", "{x-kubernetes-int-or-string: true, default: 25}"),
        ("k8s.Pod.spec.containers.ports.containerPort | minimum=1", "{type: integer, format: int32, minimum: 1}"),
    ] {
        assert_eq!(sound(Purpose::Crd, &json!(text), types).to_openapi(), parse(expected), "{text}");
    }
}

#[test]
fn a_map_that_is_left_out_gets_the_defaults_in_it_unless_something_must_be_given() {
    for (block, default) in [
        ("{a: integer | default=1, b: string}", json!({})),
        ("{deep: {a: integer | default=1}}", json!({})),
        ("{a: integer}", Value::Null),
        ("{a: integer | default=1, b: string | required=true}", Value::Null),
        ("{a: integer | default=1, b: string | required=true default=x}", json!({"b": "x"})),
        ("{a: integer | default=1, $markers: required=true}", Value::Null),
        ("{a: integer | default=1, $markers: default=null}", Value::Null),
        ("{a: integer, $markers: 'default={\"a\": 2}'}", json!({"a": 2})),
        ("{deep: {a: integer | default=1}, $markers: validation=self.deep.a>0}", json!({"deep": {"a": 1}})),
    ] {
        let schema = sound(Purpose::Crd, &json!({"block": parse(block)}), "{}").to_openapi();
        assert_eq!(schema["properties"]["block"]["default"], default, "{block}");
    }
}

#[test]
fn an_immutable_field_that_could_be_removed_gets_a_rule_against_that() {
    let fields = "{given: string | immutable=true required=true, filled: string | immutable=true default=a, \
        in: {a-b: string | immutable=true required=true}}";
    let schema = sound(Purpose::Crd, &parse(fields), "{}").to_openapi();
    let rule =
        "!(has(oldSelf.__in__) && has(oldSelf.__in__.a__dash__b)) || has(self.__in__) && has(self.__in__.a__dash__b)";
    assert_eq!(
        schema["x-kubernetes-validations"],
        json!([{"rule": rule, "message": "in.a-b is immutable and cannot be removed"}])
    );
}

#[test]
fn a_mistake_is_one_finding_that_points_into_the_text() {
    for (text, caret, words) in [
        ("int | default=3", "int", "did you mean `integer`"),
        ("[]strng", "strng", "did you mean `string`"),
        ("map[int]string", "map[int]string", "keys of a map"),
        ("string default=a", "string default=a", "after a `|`"),
        ("Toleration", "Toleration", "`k8s.Toleration`"),
        ("k8s.Tolleration", "k8s.Tolleration", "did you mean `Toleration`"),
        ("k8s.Container.resource", "k8s.Container.resource", "did you mean `resources`"),
        ("string | required", "required", "required=true"),
        ("string | default = a", "default", "no space"),
        ("string | default=two words", "words", "double quotes"),
        ("string | description=\"é", "\"", "not closed"),
        ("string | default=\"a\"required=true", "\"", "more follows"),
        ("[]string | default=[\"a\"", "[", "not closed"),
        ("[]string | default=[a]", "[a]", "not JSON"),
        ("[]string | enum=a,b", "enum", "under `types`"),
        ("string | default='a'", "'a'", "part of the value"),
        ("integer | min=1", "min", "did you mean `minimum`"),
        ("integer | minimum=NaN", "NaN", "takes a number"),
        ("integer | default=1.5", "1.5", "not an integer"),
        ("integer | default=0 minimum=1", "0", "minimum: 1"),
        ("integer | minimum=5 maximum=2", "2", "no value fits"),
        ("integer | enum=1,b", "1,b", "`b` is not an integer"),
        ("string | enum=a,,b", "a,,b", "empty"),
        ("string | minimum=1", "minimum", "does not apply to a string"),
        ("string | minLength=-1", "-1", "0 or more"),
        ("string | required=yes", "yes", "`true` or `false`"),
        ("string | default=a default=b", "default", "twice"),
        ("string | message=a", "message", "right after"),
        ("any | immutable=true", "immutable", "does not apply"),
        ("[]string | uniqueItems=true listType=atomic", "listType", "contradict"),
        ("[]object | listMapKey=a", "a", "listType=map"),
        ("k8s.Quantity | default=1GB", "1GB", "pattern"),
        ("k8s.Toleration | default={\"kye\":\"a\"}", "{\"kye\":\"a\"}", "did you mean `key`"),
    ] {
        let findings = read(Purpose::Crd, &json!(text), &json!({})).1;
        let [finding] = findings.as_slice() else { panic!("{text}: {findings:?}") };
        assert_eq!(&text[finding.place.within.clone().unwrap()], caret, "{text}");
        assert!(finding.to_string().contains(words), "{text}: {finding}");
    }
}

#[test]
fn types_that_hold_themselves_or_grow_without_end_are_refused() {
    let chain = |length: usize, holder: &dyn Fn(String) -> Value| -> Value {
        let links = (0..length).map(|index| (format!("T{index}"), holder(format!("T{}", index + 1))));
        links.chain([(format!("T{length}"), json!("string"))]).collect()
    };
    for (types, words) in [
        (parse("{T0: {b: '[]B'}, B: {a: 'map[string]T0'}}"), "B → T0 → B"),
        (chain(30, &|next| json!({"a": next, "b": next})), "more than 1 MiB"),
        (chain(400, &|next| json!({"a": next})), "32 levels"),
        (json!({"T0": "[]".repeat(10_000) + "string"}), "32 levels"),
        (json!({"T0": "string", "string": "integer"}), "taken"),
    ] {
        let findings = read(Purpose::Crd, &json!("T0"), &types).1;
        assert!(!findings.is_empty() && findings.iter().all(|one| one.message.contains(words)), "{findings:?}");
    }
}

#[test]
fn a_value_is_completed_or_refused_without_being_quoted() {
    let params = "{app: 'string | required=true pattern=^[a-z]+$', size: {cpu: integer | default=1 maximum=4}, \
        ports: '[]k8s.ContainerPort | listType=map listMapKey=containerPort', rest: any}";
    let params = sound(Purpose::Params, &parse(params), "{}");
    let conform =
        |mut value: Value| params.conform(&mut value).map(|()| value).map_err(|mismatch| mismatch.to_string());
    assert_eq!(
        conform(parse("{app: a, size: null, rest: [null]}")),
        Ok(parse("{app: a, size: {cpu: 1}, rest: [null]}"))
    );
    assert_eq!(conform(json!({"app": "a", "size": {"cpu": 2.0}})), Ok(parse("{app: a, size: {cpu: 2}}")));
    for (value, message) in [
        ("{app: null}", "`app` is required"),
        ("{app: 1}", "app: expected a string, found a number"),
        ("{app: sécret}", "app: it breaks `pattern: ^[a-z]+$`"),
        ("{app: a, sise: {}}", "unknown key `sise`; did you mean `size`?"),
        ("{app: a, size: {cpu: 5}}", "size.cpu: it breaks `maximum: 4`"),
        ("{app: a, ports: [{name: web}]}", "ports[0]: `containerPort` is required"),
        ("{app: a, ports: [{containerPort: 1}, {containerPort: 1, name: b}]}", "ports: an item is there twice"),
    ] {
        assert_eq!(conform(parse(value)), Err(message.to_owned()));
    }
    for text in ["string | immutable=true", "string | validation=true", "string | pattern=("] {
        assert_eq!(read(Purpose::Params, &json!(text), &json!({})).1.len(), 1, "{text}");
    }
}

#[test]
fn every_borrowed_type_is_within_the_limits_and_keeps_what_a_template_needs() {
    assert!(borrowed::names().count() > 300);
    borrowed::names().for_each(|name| _ = sound(Purpose::Crd, &json!(format!("k8s.{name}")), "{}"));
    let shape = |name: &str| Shape::from_schema(&sound(Purpose::Crd, &json!(name), "{}").to_openapi());
    assert!(shape("k8s.PodTemplateSpec.metadata").field_names().contains(&"labels"));
    assert!(shape("k8s.Subject").field_names().contains(&"apiGroup"), "that of RBAC comes first");
    assert!(shape("k8s.HorizontalPodAutoscalerSpec").field_names().contains(&"metrics"), "that of v2 is preferred");
}

#[test]
fn no_text_makes_the_reader_panic_or_point_between_characters() {
    let pieces: Vec<_> =
        r#"string integer [] map[string] k8s. . | = default enum pattern minimum validation " \ [ ] { } , é 1 '"#
            .split(' ')
            .chain([" ", "\u{a0}", "string | ", "default="])
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let (field, findings) = read(Purpose::Crd, &json!(text), &json!({}));
        field.to_openapi();
        assert!(
            findings.iter().flat_map(|one| one.place.within.clone()).all(|range| text.get(range).is_some()),
            "{text}"
        );
    }
}
