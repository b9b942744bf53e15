use serde_json::{Value, json};

use super::{impact::Impact, versions, widening::only_widens};
use crate::model::{Object, constraints::Checker};

fn parse(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap_or_else(|error| panic!("{yaml}: {error}"))
}

fn with_a(schema: Value) -> Value {
    json!({"type": "object", "properties": {"a": schema}})
}

/// Each harm and question, for an object whose field `a` has this value and these schemas.
fn impact(old: &Value, new: &Value, object: Value) -> Vec<String> {
    let (old, new) = (with_a(old.clone()), with_a(new.clone()));
    let impact = Impact::of(&mut Checker::default(), &old, &new, &object.into());
    let harms = impact.harms.iter().map(|harm| (harm, "")).chain(impact.questions.iter().map(|one| (&one.harm, "?")));
    harms.map(|(harm, mark)| format!("{} {}{mark}", harm.field, harm.breaks.as_deref().unwrap_or("erased"))).collect()
}

/// The old schema, the new one, the value, and what becomes of it.
const CASES: &str = r#"
- [{type: object, properties: {b: {}, c: {}}}, {type: object, properties: {b: {}}}, {b: 1, c: 1}, [a.c erased]]
- [{type: object, properties: {b: {}, c: {}}}, {type: object, properties: {b: {}}}, {b: 1}, []]
- [{ANY: true}, {type: object}, {b.c: 1}, ['a["b.c"] erased']]
- [{ANY: true}, {ANY: true, properties: {b: {type: object}}}, {b: {c: 1}, d: {e: 1}}, [a.b.c erased]]
- [{ANY: true}, {type: array, ANY: true, items: {type: object}}, [{b: 1}], []]
- [{ANY: true}, {type: array, items: {type: object}}, [{b: 1}], ['a[*].b erased']]
- [{ANY: true}, {type: object, additionalProperties: true}, {b: 1, c: {d: 1}}, [a.c.d erased]]
- [{ANY: true}, {type: object, additionalProperties: false}, {b: 1}, ['a additionalProperties: false']]
- [{ANY: true}, {type: object, additionalProperties: {type: string}}, {b: x, c: 1}, ['a[*] type: string']]
- - {ANY: true}
  - {ANY: true, RESOURCE: true}
  - {apiVersion: v1, kind: 1, b: 1, metadata: {name: x, creationTimestamp: null, foo: x, labels: {b: 1}, annotations: {b: x}}}
  - [a.kind erased, a.metadata.foo erased, a.metadata.labels erased, 'a RESOURCE: true?']
- [{ANY: true}, {ANY: true, RESOURCE: true}, {metadata: x}, [a.metadata erased, 'a RESOURCE: true?']]
- [{RESOURCE: true}, {RESOURCE: true, minProperties: 1}, {kind: K, metadata: {name: x}}, []]
- [{type: string, nullable: true}, {type: string}, null, [a erased]]
- [{type: string, nullable: true}, {type: string, nullable: true, minLength: 1}, null, []]
- [{ANY: true}, {type: array, items: {type: string}}, [null], ['a[*] type: string']]
- [{type: object, ANY: true}, {type: string, minLength: 9}, {b: 1}, ['a type: string']]
- [{type: number}, {type: integer}, 1, []]
- [{type: number}, {type: integer}, 1.5, ['a type: integer']]
- [{type: integer}, {x-kubernetes-int-or-string: true}, 1, []]
- [{ANY: true}, {ANY: true, required: [b, c]}, {b: 1}, [a.c required]]
- [{ANY: true}, {type: object, required: [c], properties: {c: {type: integer, default: 1}}}, {}, []]
- [{ANY: true, required: [c]}, {ANY: true, required: [c, b]}, {b: 1}, []]
- [{enum: [1, 2]}, {enum: [1.0]}, 1, []]
- [{enum: [1, 2]}, {enum: [1]}, 2, ['a enum: [1]']]
- [{}, {maximum: 5}, 5, []]
- [{maximum: 5}, {maximum: 5, exclusiveMaximum: true}, 5, ['a maximum: 5, exclusiveMaximum: true']]
- [{maximum: 5}, {maximum: 7}, 9, []]
- [{}, {minimum: 0, multipleOf: 2}, -1, ['a minimum: 0', 'a multipleOf: 2']]
- [{}, {multipleOf: 0.1}, 0.3, ['a multipleOf: 0.1?']]
- [{}, {maxLength: 2, minLength: 2}, éé, []]
- [{}, {pattern: ^b}, ab, ['a pattern: ^b']]
- [{}, {pattern: '^\w$'}, é, ['a pattern: ^\w$?']]
- [{}, {format: date}, x, ['a format: date?']]
- [{format: date}, {format: date, minLength: 1}, x, []]
- [{}, {minItems: 3, x-kubernetes-list-type: set}, [1, 1], ['a minItems: 3', 'a x-kubernetes-list-type: set']]
- [{ANY: true}, {ANY: true, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [b, c]}, [{b: 1, c: 1}, {b: 1, c: 2}], []]
- - {ANY: true}
  - {ANY: true, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [b]}
  - [{b: 1, c: 1}, {b: 1, c: 2}]
  - ['a x-kubernetes-list-type: map, x-kubernetes-list-map-keys: ["b"]']
- [{ANY: true}, {ANY: true, oneOf: [{required: [b]}, {required: [c]}]}, {b: 1}, []]
- [{ANY: true}, {ANY: true, not: {properties: {b: {minimum: 1}}}}, {b: 1}, ['a not: {"properties":{"b":{"minimum":1}}}']]
- [{}, {RULES: [{rule: self > 1}]}, 1, ['a rule: self > 1?']]
- [{RULES: [{rule: self > 1}]}, {RULES: [{rule: self > 1, message: more}]}, 2, []]
- [{RULES: [{rule: r}]}, {RULES: [{rule: r}], properties: {b: {default: 1}}}, {}, ['a rule: r?']]
"#;

fn cases() -> Vec<(Value, Value, Value, Vec<String>)> {
    let text =
        CASES.replace("ANY", "x-kubernetes-preserve-unknown-fields").replace("RULES", "x-kubernetes-validations");
    serde_json::from_value(parse(&text.replace("RESOURCE", "x-kubernetes-embedded-resource"))).unwrap()
}

#[test]
fn a_schema_is_blamed_for_what_it_erases_or_newly_forbids() {
    for (old, new, value, expected) in cases() {
        assert_eq!(impact(&old, &new, json!({"a": value})), expected, "{old} to {new} on {value}");
    }
}

#[test]
fn no_change_that_harms_an_object_counts_as_widening() {
    for (old, new, _, expected) in cases() {
        assert!(expected.is_empty() || !only_widens(&old, &new), "{old} to {new}");
        assert!(only_widens(&new, &new));
    }
    let old = parse("{type: object, required: [b], properties: {b: {type: integer, maximum: 1, minimum: 1}}}");
    let new = "{type: object, required: [], nullable: false, description: d, \
        properties: {b: {type: integer, minimum: 1.0}, c: {type: string, maxLength: 1}}}";
    assert!(only_widens(&old, &parse(new)));
}

#[test]
fn a_default_is_in_use_only_if_someone_has_set_it() {
    let (map, bare) = (parse("{type: object, properties: {b: {default: 1}, k: {}}}"), parse("{properties: {k: {}}}"));
    let is_erased = |old: &Value, new: &Value, value: Value, manager: &str, fields: Value, applied: Option<Value>| {
        let mut metadata = json!({"managedFields": [{"manager": manager, "fieldsV1": {"f:a": fields}}]});
        if let Some(applied) = applied {
            metadata["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] =
                json!({"a": applied}).to_string().into();
        }
        !impact(old, new, json!({"metadata": metadata, "a": value})).is_empty()
    };
    let (owned, kubectl) = (json!({"f:b": {}}), "kubectl-client-side-apply");
    assert!(!is_erased(&map, &bare, json!({"b": 1}), "m", json!({}), None));
    assert!(is_erased(&map, &bare, json!({"b": 2}), "m", json!({}), None));
    assert!(is_erased(&map, &bare, json!({"b": 1}), "m", owned.clone(), None));
    assert!(!is_erased(&map, &bare, json!({"b": 1}), kubectl, owned.clone(), Some(json!({}))));
    assert!(is_erased(&map, &bare, json!({"b": 1}), kubectl, owned.clone(), Some(json!({"b": 1}))));

    let (list, bare, value) = (json!({"items": map}), json!({"items": bare}), json!([{"k": 1, "b": 1}]));
    assert!(!is_erased(&list, &bare, value.clone(), "m", json!({r#"k:{"k":1}"#: {}, r#"k:{"k":2}"#: owned}), None));
    assert!(is_erased(&list, &bare, value.clone(), "m", json!({r#"k:{"k":1}"#: owned}), None));
    assert!(is_erased(&list, &bare, value, "m", json!({}), None), "in an atomic list, anything may have been meant");
}

#[test]
fn a_retiring_version_is_deprecated_then_unserved_then_dropped() {
    let desired = parse("{spec: {versions: [{name: v1, served: true, storage: true, schema: new}]}}");
    let live = "{spec: {versions: [{name: v0, served: true, storage: true, schema: old, deprecationWarning: w}]}}";
    let first = Object::from(versions::for_now(&desired, Some(&parse(live).into())));
    let kept = "{name: v0, served: true, storage: false, schema: new, deprecated: true, deprecationWarning: w}";
    assert_eq!(first["spec"]["versions"][1], parse(kept));
    let second = Object::from(versions::next(&desired, &first));
    assert_eq!(second["spec"]["versions"][1]["served"], false);
    for stage in [&first, &second] {
        assert_eq!(versions::for_now(&desired, Some(stage)), **stage);
    }
    assert_eq!(versions::next(&desired, &second), desired);
}
