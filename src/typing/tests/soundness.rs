//! Holds the analysis against the real evaluation: an error means that it fails, and a value has its inferred type.

use serde_json::{Value, json};

use super::{diagnostics, files};
use crate::{
    definition::{Diagnostic, Files, Level},
    model::FieldPath,
    template::{
        Compiler, NoMembers, Run, Scope, from_json,
        syntax::{self, Role},
    },
    typing::{self, Meaning, Project, Schemas, Signature, Sort, Type},
};

const CRD: &str =
    "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: sites.example.com},
  spec: {group: example.com, scope: Namespaced, names: {kind: Site, plural: sites}, versions: [{name: v1, served: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {flag: {type: boolean},
  whole: {type: integer}, text: {type: string}, texts: {type: array, items: {type: string}},
  hosts: {type: array, items: {type: object, properties: {a: {type: integer}}}},
  map: {type: object, additionalProperties: {type: integer}}}}}}}}]}}";

const ATOMS: [&str; 12] = [
    "parent.spec.flag",
    "parent.spec.whole",
    "parent.spec.text",
    "parent.spec.texts",
    "parent.spec.hosts",
    "parent.spec.map",
    "'a'",
    "1.5",
    "none",
    "[[1], [2]]",
    "{'a': {'b': 1}}",
    "'1'",
];

fn evaluate(expression: &str) -> Option<Value> {
    let spec =
        json!({"flag": true, "whole": 2, "text": "12", "texts": ["a", "b"], "hosts": [{"a": 1}], "map": {"a": 1}});
    let (mut compiler, run) = (Compiler::default(), Run::new(jiff::Timestamp::UNIX_EPOCH));
    let template = compiler.template(&format!("${{{{ {expression} }}}}").into(), &FieldPath::default()).value;
    if !compiler.findings.is_empty() {
        return None;
    }
    template.render_with_nulls(&Scope::new(&NoMembers, &run).with("parent", from_json(&json!({"spec": spec})))).ok()
}

fn admits(of: &Type, value: &Value) -> bool {
    of.alternatives().iter().any(|one| match (one, value) {
        (Type::Unknown, _) => true,
        (Type::Integer, _) => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        (Type::Map(map), Value::Object(entries)) => {
            entries.iter().all(|(key, inner)| map.get(key).is_some_and(|of| admits(of, inner)))
        }
        (_, Value::Array(items)) => one.may_be(Sort::List) && items.iter().all(|item| admits(&one.item(), item)),
        _ => one.may_be(Sort::of(value)),
    })
}

/// Gives what is wrong with the analysis of an expression, and whether that has found an error.
fn judge(expression: &str, value: Option<Value>, crd: &Files, schemas: &Schemas) -> (Option<String>, bool) {
    let definition = json!({"apiVersion": "evenkeel.dev/v1alpha1", "kind": "Reconciler", "metadata": {"name": "a"}, "spec": {
        "parent": {"apiVersion": "example.com/v1", "kind": "Site"},
        "vars": {"it": format!("${{{{ {expression} }}}}")},
        "preconditions": [{"require": "[vars.it] != []"}],
    }});
    let mut all = files(&[("a.yaml", &definition.to_string())]);
    all.documents.extend(crd.documents.clone());
    let Some(value) = value else {
        return (
            None,
            expression.len().is_multiple_of(20)
                && diagnostics(all, None, schemas).iter().any(|it| it.level == Level::Suspect),
        );
    };
    let project = Project::new(&all, schemas);
    let of = typing::facts(&project, &all.documents[0]).into_iter().find_map(|fact| match fact.meaning {
        Meaning::Name(mention) if mention.name == "it" && mention.read.is_some() => Some(mention.of),
        _ => None,
    });
    // The compiler refuses a path that a kind cannot have, even under a guard.
    let is_of_types = |it: &Diagnostic| it.level == Level::Suspect && !it.message.starts_with("Site has a");
    let errors = diagnostics(all.clone(), None, schemas).into_iter().filter(is_of_types);
    let wrong_type = Some(of.unwrap()).filter(|of| !admits(of, &value)).map(|of| format!("is no {}", of.notation(3)));
    let mistake = errors.map(|error| format!("is refused: {}", error.message)).next().or(wrong_type);
    (mistake.map(|why| format!("{expression} = {value} {why}")), false)
}

fn call(role: Role, name: &str, subject: &str, arguments: &[&str]) -> String {
    let rest = arguments.join(", ");
    match role {
        Role::Filter => format!("({subject}) | {name}({rest})"),
        Role::Test => format!("({subject}) is {name}({rest})"),
        Role::Method => format!("({subject}).{name}({rest})"),
        _ => format!("{name}({})", [&[subject], arguments].concat().join(", ")),
    }
}

fn operations() -> Vec<(Role, &'static str)> {
    let roles = [Role::Filter, Role::Function, Role::Test, Role::Method];
    let all = roles.into_iter().flat_map(|role| syntax::operations(role).map(move |name| (role, name)));
    all.filter(|(_, name)| name.starts_with(char::is_alphabetic)).collect()
}

fn assert_sound(expressions: impl Iterator<Item = String>) {
    let (crd, schemas) = (files(&[("crd.yaml", CRD)]), Schemas::default());
    let (mistakes, refused): (Vec<_>, Vec<_>) = expressions.map(|it| judge(&it, evaluate(&it), &crd, &schemas)).unzip();
    let mistakes: Vec<_> = mistakes.into_iter().flatten().collect();
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
    assert!(refused.contains(&true), "the analysis has refused nothing");
}

#[test]
fn every_operation_has_a_signature_that_it_keeps() {
    let (mut random, mut expressions) = (fastrand::Rng::with_seed(1), vec![]);
    for (role, name) in operations() {
        assert!(Signature::find(role, name).is_some(), "{name}");
        // A helper is the same as a filter and as a function, and a hash takes long.
        let is_repeat = role == Role::Function && syntax::operations(Role::Filter).any(|other| other == name);
        for (subject, count) in ATOMS.iter().flat_map(|it| [0, 1, 1, 2].map(|count| (it, count))) {
            let arguments: Vec<_> = (0..count).map(|_| random.choice(ATOMS).unwrap()).collect();
            expressions.extend((!is_repeat && name != "bcrypt").then(|| call(role, name, subject, &arguments)));
        }
    }
    assert_sound(expressions.into_iter());
}

#[test]
fn operators_and_chains_of_filters_give_what_is_inferred() {
    fn expression(random: &mut fastrand::Rng, filters: &[&str], depth: usize) -> String {
        if depth == 0 {
            return random.choice(ATOMS).unwrap().to_owned();
        }
        let (left, right) = (expression(random, filters, depth - 1), expression(random, filters, 0));
        match random.u8(..4) {
            0 => format!("({left}){}", random.choice([".a", "[0]", "[1:]", "[-1]", "['a']"]).unwrap()),
            1 => format!(
                "({left}) {} {right}",
                random.choice(["+", "-", "*", "/", "~", "<", "==", "in", "and", "or"]).unwrap()
            ),
            2 => format!("merge({right}, {left})"),
            _ => format!("({left}) | {}", random.choice(filters).unwrap()),
        }
    }
    let filters =
        "first last list sort reverse items flatten batch(1) map(attribute='a') select default(1) pick('a') zip([1])";
    let (mut random, filters) = (fastrand::Rng::with_seed(2), Vec::from_iter(filters.split(' ')));
    assert_sound((0..4000).map(|round| expression(&mut random, &filters, 1 + round % 3)));
}
