//! Seeded templates over every operation in the table, on values that are made to be costly.
//!
//! Whatever a template does, it may allocate only in proportion to the steps that it is charged. Work that allocates
//! nothing is caught by a list whose shared parts no walk could finish.

use fastrand::Rng;
use minijinja::Value;
use serde_json::json;

use super::{
    Compiler, Fault, NoMembers, Run, Scope, Template, from_json,
    operations::{OPERATIONS, Operation, Role},
};
use crate::model::FieldPath;

const STEPS: u64 = 6000;
/// Of all the memory that is allocated, and of the most that is in use at once.
const BYTES_PER_STEP: u64 = 700;
const PEAK_BYTES_PER_STEP: u64 = 100;
const SPARE_BYTES: u64 = 64 << 10;

const NAMED: [&str; 11] =
    ["attribute", "default", "start", "width", "count", "indent", "precision", "by", "reverse", "first", "blank"];
const OTHER_SYNTAX: [&str; 19] = [
    "_0 ~ _1",
    "_0 == _1",
    "_0 != _1",
    "_0 < _1",
    "_0 >= _1",
    "_0 not in _1",
    "_0 - _1",
    "_0 ** _1",
    "_0 // _1",
    "_0 % _1",
    "-_0",
    "not _0",
    "_0 or _1",
    "_0 if _1 else _2",
    "_0[_1]",
    "_0[_1:]",
    "_0[::_1]",
    "[_0, _1]",
    "{_0: _1, _2: _3}",
];

/// Each kind in three sizes: small, nearly too large for the budget, and far too large.
fn values() -> Vec<Value> {
    let doubled = |levels| (0..levels).fold(Value::from(vec![1]), |half, _| Value::from(vec![half.clone(), half]));
    let mut values: Vec<Value> = vec![doubled(8), doubled(60), doubled(60), ().into(), true.into(), 1.5.into()];
    values.extend([0, 1, -1, 3, 900, 30_000_000, i64::MAX, -i64::MAX].map(Value::from));
    for size in [2, 300, 100_000] {
        let texts = [",", "a\n", "é <", "%9999s", "%(a)s", "a.", "\u{1}"].map(|piece| piece.repeat(8 * size));
        values.extend(texts.map(Value::from));
        values.push(format!("[{}0]", r#"{"a":1},"#.repeat(size)).into());
        values.push((0..size).collect());
        values.push(vec![Value::from("x".repeat(size)); size].into());
        values.push(vec![Value::from_iter(0..size); size].into());
        values.push(vec![from_json(&json!({"a": "x".repeat(size), "b": [1]})); size].into());
        values.push(Value::from_pairs((0..size).map(|key| (key.to_string(), key))));
        values.push(Value::from_pairs([("a", "x".repeat(20 * size))]));
    }
    let aliases: String =
        (1..9).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))).collect();
    values.push(format!("a0: &a0 x\n{aliases}").into());
    let tables = |size: usize| (0..size).map(|key| format!("[t{key}.a.b]\nc=[1,{{d=2}}]\n")).collect::<String>();
    values.extend([1, 6, 10_000].map(tables).map(Value::from));
    let under_long_key = |size| json!({"k".repeat(size): vec![json!({"a": {"b": 1.5e300}}); size / 10]});
    values.extend([20, 300, 3000].map(|size| from_json(&under_long_key(size))));
    values.extend(["10.0.0.0/8", "fd00::/8"].repeat(4).into_iter().map(Value::from));
    let words =
        ["", "a", "0", "a,b", "value", "$0$0$0", "%99999999s", "$..*", "$[?count($[*]) > 0]", "$[?match(@, @)]"];
    values.extend(words.into_iter().chain([r"(?i)[\s\S]", r"\w{200}", "(a?){900}", ".*x|a"]).map(Value::from));
    values
}

struct Grammar {
    random: Rng,
    values: Vec<Value>,
}

impl Grammar {
    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.random.usize(..choices.len())]
    }

    /// Over `_0` to `_3`.
    fn call(&mut self, operation: &Operation) -> String {
        let mut arguments: Vec<_> = (1..=self.random.usize(..6) * 3 / 5).map(|index| format!("_{index}")).collect();
        match self.random.u8(..10) {
            0 => arguments.push("*_3".into()),
            1 => arguments.push("**_3".into()),
            2 | 3 => arguments.push(format!("{}=_3", self.pick(&NAMED))),
            _ => {}
        }
        let (name, arguments) = (operation.name, arguments.join(", "));
        // Through `map` and `select`, an operation is found by its name at run time.
        match (operation.role, self.random.u8(..4) == 0) {
            _ if name == "fail" => "fail(_0 ~ _1)".to_owned(),
            (Role::Filter | Role::Helper, true) => format!("_0 | map('{name}', {arguments})"),
            (Role::Filter, false) => format!("_0 | {name}({arguments})"),
            (Role::Function | Role::Helper, _) => format!("{name}(_0, {arguments})"),
            (Role::Test, false) if name.starts_with(char::is_alphabetic) => format!("_0 is {name}({arguments})"),
            (Role::Test, _) => format!("_0 | select('{name}', {arguments})"),
            (Role::Method, _) => format!("_0.{name}({arguments})"),
            (Role::Operator, _) => name.to_owned(),
        }
    }

    fn expression(&mut self, depth: usize) -> String {
        if depth == 0 {
            return format!("_{}", self.random.u8(..4));
        }
        let operation = self.pick(&OPERATIONS);
        let outer = if self.random.u8(..4) == 0 { self.pick(&OTHER_SYNTAX).to_string() } else { self.call(operation) };
        outer.replace("_0", &format!("({})", self.expression(depth - 1)))
    }

    fn template(&mut self) -> serde_json::Value {
        let (depth, list) = (self.random.usize(1..4), self.random.usize(..2));
        let (one, list) = (self.expression(depth), self.expression(list));
        let (value, list) = (format!("${{{{ {one} }}}}"), format!("({list})"));
        match self.random.u8(..6) {
            0 => format!("${{% for _1 in {list} %}}{value}${{% endfor %}}").into(),
            1 => format!("${{% set _0 = {list} %}}{value}.").into(),
            2 => json!([{"$for": format!("_1 in {list}"), "$do": {"key": value}}]),
            3 => json!({"$for": format!("_1 in {list}"), "$do": {"${{ _2 }}": value}}),
            4 => json!({"$merge": one, "key": "${{ _1 }}"}),
            _ => value.into(),
        }
    }

    /// Runs a template on random values, and tells how often it gave a value or met a limit.
    fn exercise(&mut self, written: &serde_json::Value, rounds: usize) -> usize {
        let mut compiler = Compiler::default();
        let template = compiler.template(written, &FieldPath::keys(&["t"])).value;
        assert_eq!(compiler.findings, [], "{written}");
        let ran = |outcome: &Result<(), Fault>| {
            outcome.as_ref().err().is_none_or(|fault| fault.to_string().contains("limit"))
        };
        (0..rounds).map(|_| self.attempt(&template, written)).filter(ran).count()
    }

    fn attempt(&mut self, template: &Template, written: &serde_json::Value) -> Result<(), Fault> {
        let chosen = [(); 4].map(|()| self.random.usize(..self.values.len()));
        let run = Run::with_limit(jiff::Timestamp::UNIX_EPOCH, STEPS);
        let mut scope = Scope::new(&NoMembers, &run);
        for (name, index) in ["_0", "_1", "_2", "_3"].into_iter().zip(chosen) {
            scope.bind(name, self.values[index].clone());
        }
        let mut outcome = Ok(());
        let allocated = allocation_counter::measure(|| outcome = template.render(&scope).map(drop));
        let steps = run.work().min(STEPS);
        let is_paid = allocated.bytes_total <= SPARE_BYTES + BYTES_PER_STEP * steps
            && allocated.bytes_max <= SPARE_BYTES + PEAK_BYTES_PER_STEP * steps;
        assert!(is_paid, "{written} on the values {chosen:?}: {allocated:?} in {steps} steps");
        outcome
    }
}

fn grammar(seed: u64) -> Grammar {
    // What is set up on first use belongs to no template.
    super::tests::expression("semver_compare('1', '1') and regex_match('a', 'a')").unwrap();
    Grammar { random: Rng::with_seed(seed), values: values() }
}

#[test]
fn no_operation_does_more_than_it_is_charged_for() {
    let mut grammar = grammar(1);
    let calls = OPERATIONS.iter().map(|operation| (operation.name, Some(operation)));
    for (name, operation) in calls.chain(OTHER_SYNTAX.map(|syntax| (syntax, None))) {
        let (mut ran, mut tries) = (0, 0);
        // Most arguments do not fit, so it goes on until enough have.
        while tries < 10 || ran < 20 && tries < 100 {
            let call = operation.map_or_else(|| name.to_owned(), |operation| grammar.call(operation));
            (ran, tries) = (ran + grammar.exercise(&format!("${{{{ ({call}) is none }}}}").into(), 20), tries + 1);
        }
        // It never gives a value.
        assert!(ran > 0 || name == "fail", "no use of `{name}` had fitting arguments");
    }
}

#[test]
fn no_template_does_more_than_it_is_charged_for() {
    let (mut grammar, mut ran) = (grammar(2), 0);
    for _ in 0..1000 {
        let written = grammar.template();
        ran += grammar.exercise(&written, 8);
    }
    assert!(ran > 1000, "only {ran} ran, so little was tried");
}
