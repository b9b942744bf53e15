//! `fail`, and the helpers for labels, keys, URLs, networks, file formats and passwords.

use serde_json::{Value, json};

use super::{tests::expression, *};
use crate::model::FieldPath;

struct Near(Exposure);

impl Names for Near {
    fn ids(&self, _: Group) -> Vec<&str> {
        vec![]
    }

    fn member(&self, _: Group, _: &str, _: &Scope<'_>) -> Result<Dynamic, Fault> {
        Ok(from_json(&json!({"password": "hunter2"})))
    }

    fn exposure(&self) -> Exposure {
        self.0
    }
}

fn render(template: &Value, parent: &Value, exposure: Exposure, run: &std::sync::Arc<Run>) -> Result<Value, Fault> {
    let mut compiler = Compiler::default();
    let template = compiler.template(template, &FieldPath::keys(&["t"])).value;
    assert_eq!(compiler.findings, []);
    template.render_with_nulls(&Scope::new(&Near(exposure), run).with("parent", from_json(parent)))
}

fn with_parent(source: &str, parent: &Value) -> Result<Value, Fault> {
    render(&format!("${{{{ {source} }}}}").into(), parent, Exposure::Nowhere, &Run::new(jiff::Timestamp::UNIX_EPOCH))
}

fn assert_gives(cases: &[(&str, Value)]) {
    for (source, expected) in cases {
        assert_eq!(expression(source).as_ref(), Ok(expected), "{source}");
    }
}

/// No message may quote the word `hunter2`, which stands for a part of a Secret.
fn assert_refuses(cases: &[(&str, &str)]) {
    for (source, why) in cases {
        let Err(Fault::Invalid(message)) = expression(source) else { panic!("{source}: {:?}", expression(source)) };
        assert!(message.contains(why) && !message.contains("hunter2"), "{source}: {message}");
    }
}

#[test]
fn wait_for_is_true_or_missing_and_never_false() {
    assert_gives(&[("wait_for(1 < 2)", json!(true)), ("wait_for(1 > 2) | default('later')", json!("later"))]);
    assert!(with_parent("wait_for(parent.ready) and false", &json!({"ready": false})).unwrap_err().is_missing());
    let waiting = with_parent("'é' and wait_for(parent.size > 1) and true", &json!({"size": 0})).unwrap_err();
    assert_eq!(waiting.to_string(), "the result of wait_for(parent.size > 1) is missing");
    assert!(!with_parent("wait_for(parent.ready)", &json!({"ready": "no"})).unwrap_err().is_missing());
}

#[test]
fn nothing_catches_a_failure_and_only_a_call_that_is_reached_fails() {
    let parent = json!({"size": 9});
    assert_eq!(with_parent("parent.size if parent.size < 10 else fail('no')", &parent), Ok(json!(9)));
    for source in ["fail('size ' ~ parent.size)", "fail('size 9') | default(1)", "fail('size 9').x is defined"] {
        assert_eq!(with_parent(source, &parent), Err(Fault::Invalid("t: size 9".into())), "{source}");
    }
    let run = Run::new(jiff::Timestamp::UNIX_EPOCH);
    let attempt = |source: &str| render(&source.into(), &parent, Exposure::Nowhere, &run).unwrap_err();
    let expected = "t: `fail` was called, and in its message parent.why is missing";
    assert_eq!(attempt("${{ fail(parent.why) | default(1) }}"), Fault::Invalid(expected.into()));
    assert!(attempt("${{ parent.why }}").is_missing(), "the next expression is judged as ever");
    assert_refuses(&[("'a' | fail", "unknown filter"), ("fail()", "one message"), ("fail('a', 'b')", "one message")]);
}

#[test]
fn a_failure_near_a_secret_quotes_nothing_that_may_be_made_from_one() {
    let message = |template: Value, exposure| {
        let run = Run::new(jiff::Timestamp::UNIX_EPOCH);
        render(&template, &json!({"name": "ada"}), exposure, &run).unwrap_err().to_string()
    };
    let call = json!("${{ fail(parent.name | upper ~ ' has ' ~ inputs.db.password[:4]) }}");
    assert_eq!(message(call.clone(), Exposure::Nowhere), "t: ADA has hunt");
    assert_eq!(message(call.clone(), Exposure::BesideParent), "t: ADA has ***");
    assert_eq!(message(call, Exposure::Anywhere), "t: *** has ***");
    for template in [
        "${{ fail(parent.name | replace('a', inputs.db.password[:4])) }}",
        "${{ fail('%s' | format(*[inputs.db.password[:4]])) }}",
        "${% set part = inputs.db.password[:4] %}${{ fail(part) }}",
        "${% set parent = inputs.db.password[:4] %}${{ fail(parent) }}",
    ] {
        assert_eq!(message(template.into(), Exposure::BesideParent), "t: ***", "{template}");
    }
}

#[test]
fn a_helpers_name_is_still_free_for_a_variable() {
    for name in operations::names(operations::Role::Function) {
        let template = format!("${{% set {name} = 'a' %}}${{{{ {name} }}}}${{{{ {name} | urlencode }}}}");
        let run = Run::new(jiff::Timestamp::UNIX_EPOCH);
        assert_eq!(render(&template.into(), &json!({}), Exposure::Nowhere, &run), Ok(json!("aa")), "{name}");
    }
}

#[test]
fn labels_match_both_forms_of_a_selector() {
    let labels = json!({"app": "shop", "version": "1", "metadata": "x"});
    let term = |operator: &str, key: &str, values: Value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    for (selector, expected) in [
        (json!({"app": "shop", "version": 1}), true),
        (json!({"app": "shop", "tier": "web"}), false),
        (json!({"matchLabels": {"app": "shop"}, "matchExpressions": null}), true),
        (json!({"matchLabels": {"app": "blog"}}), false),
        (term("In", "app", json!(["blog", "shop"])), true),
        (term("NotIn", "app", json!(["shop"])), false),
        (term("NotIn", "tier", json!(["web"])), true),
        (term("Exists", "tier", Value::Null), false),
        (term("DoesNotExist", "tier", json!([])), true),
        (json!({}), true),
        (Value::Null, false),
    ] {
        let parent = json!({"labels": labels, "object": {"metadata": {"labels": labels}}, "selector": selector});
        let source = "[match_labels(parent.labels, parent.selector), parent.object is match_labels(parent.selector)]";
        assert_eq!(with_parent(source, &parent), Ok(json!([expected, expected])), "{selector}");
    }
    assert_gives(&[(
        "[{'metadata': {} }, {'a': 'b'}, none] | select('match_labels', {'a': 'b'})",
        json!([{"a": "b"}]),
    )]);
    assert_refuses(&[
        ("match_labels({}, {'matchlabels': {'a': 'hunter2'} })", "expected a selector"),
        ("match_labels({}, {'matchLabels': {}, 'hunter2': 'b'})", "expected a selector"),
        ("match_labels({}, {'matchExpressions': [{'key': 'a', 'operator': 'Exists', 'value': 1}] })", "a selector"),
        ("match_labels({}, {'matchExpressions': [{'key': 'a', 'operator': 'hunter2'}] })", "the operators"),
        ("match_labels({}, {'a': 'hunter2!'})", "valid label"),
        ("match_labels('hunter2', {})", "found string"),
    ]);
}

#[test]
fn pick_and_omit_keep_the_nulls_of_data() {
    let parent = json!({"a": 1, "b": null, "c": {"d": null}});
    assert_eq!(with_parent("parent | pick('b', ['c', 'none'])", &parent), Ok(json!({"b": null, "c": {"d": null}})));
    assert_eq!(with_parent("omit(parent, ['c'], 'none')", &parent), Ok(json!({"a": 1, "b": null})));
    assert_eq!(with_parent("{'a': none, 'b': 1} | omit('c')", &parent), Ok(json!({"b": 1})));
    assert_refuses(&[("[1] | pick('a')", "expected a map"), ("{} | omit(1)", "expected a key")]);
}

#[test]
fn urls_are_encoded_for_any_of_their_parts() {
    assert_gives(&[
        ("'p@ss/wö rd+~._-:%' | urlencode", json!("p%40ss%2Fw%C3%B6%20rd%2B~._-%3A%25")),
        ("urlencode({'b': [1, true], 'a b': 'x&y=z', 'c': none})", json!("a%20b=x%26y%3Dz&b=1&b=true")),
        ("urldecode('w%C3%b6+%20%zz')", json!("wö+ %zz")),
    ]);
    assert_refuses(&[("urlencode({'a': {'b': 1} })", "nested"), ("urldecode('hunter2%ff')", "not text")]);
}

#[test]
fn networks_are_divided_as_in_terraform() {
    assert_gives(&[
        ("cidrhost('10.12.112.0/20', 268)", json!("10.12.113.12")),
        ("'10.12.112.9/20' | cidrhost(-1)", json!("10.12.127.255")),
        ("cidrhost('10.0.0.0/30', -4)", json!("10.0.0.0")),
        ("cidrhost('fd00:fd12:3456:7890:00a2::/72', 34)", json!("fd00:fd12:3456:7890::22")),
        ("cidrhost('::/0', -1)", json!("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")),
        ("cidrsubnet('172.16.0.0/12', 4, 2)", json!("172.18.0.0/16")),
        ("cidrsubnet('fd00:fd12:3456:7890::/56', 16, 162)", json!("fd00:fd12:3456:7800:a200::/72")),
        ("[cidrsubnet('::/0', 0, 0), cidrsubnet('::/0', 128, 1)]", json!(["::/0", "::1/128"])),
        (
            "cidrsubnets('10.1.0.0/16', 4, 4, 8, 4)",
            json!(["10.1.0.0/20", "10.1.16.0/20", "10.1.32.0/24", "10.1.48.0/20"]),
        ),
        ("cidrsubnets('fd00::/56', *[16, 8, 32])", json!(["fd00::/72", "fd00:0:0:1::/64", "fd00:0:0:2::/88"])),
        ("cidrnetmask('172.16.0.0/12')", json!("255.240.0.0")),
        ("[cidrcontains('10.0.0.0/8', '10.1.2.3'), cidrcontains('10.0.0.0/8', '10.1.0.0/16')]", json!([true, true])),
        ("[cidrcontains('10.0.0.0/8', '10.0.0.0/7'), cidrcontains('0.0.0.0/0', '::1')]", json!([false, false])),
    ]);
    assert_refuses(&[
        ("cidrhost('10.0.0.0/30', 4)", "no host"),
        ("cidrhost('10.0.0.0/30', -5)", "no host"),
        ("cidrhost('10.0.0.0/8', 1.5)", "whole number"),
        ("cidrhost('010.0.0.0/8', 1)", "expected a network"),
        ("cidrhost('hunter2', 1)", "expected a network"),
        ("cidrsubnet('10.0.0.0/30', 3, 0)", "that many bits"),
        ("cidrsubnet('10.0.0.0/8', 2, 4)", "does not fit"),
        ("cidrsubnets('10.0.0.0/8', 2, 1, 2)", "subnet 3"),
        ("cidrsubnets('::/0', 1, 1, 1)", "subnet 3"),
        ("cidrnetmask('fd00::/8')", "IPv4"),
        ("cidrcontains('10.0.0.0/8', 'hunter2')", "an address"),
    ]);
}

/// Children's hashes are made from these texts. If a new version of a crate changes one, it would rewrite them all.
#[test]
fn toml_and_gzip_give_the_same_bytes_in_every_release() {
    let config = json!({
        "title": "a \"b\"\u{1b}", "lines": "one\ntwo\n", "ratio": 0.5, "ports": [1, 2], "unset": null, "empty": {},
        "plugins": {"io.cri": {"on": true}}, "inputs": [{"name": "a"}, {"name": "b", "tags": {"x": "C:\\"}}],
    });
    let toml = with_parent("parent | totoml", &config).unwrap();
    let text = r#"lines = """
one
two
"""
ports = [1, 2]
ratio = 0.5
title = "a \"b\"\u001B"

[empty]

[[inputs]]
name = "a"

[[inputs]]
name = "b"

[inputs.tags]
x = 'C:\'

[plugins."io.cri"]
on = true
"#;
    assert_eq!(toml, text);
    let mut expected = config;
    expected.as_object_mut().unwrap().remove("unset");
    assert_eq!(with_parent("parent | fromtoml", &toml), Ok(expected));

    let short = json!(["H4sIAAAAAAAA/wMAAAAAAAAAAAA=", "H4sIAAAAAAAA/8s4vDInJ18hA5kCAFdv3gAUAAAA"]);
    assert_eq!(expression("[gzip(''), 'héllo héllo héllo' | gzip]"), Ok(short));
    let long = "range(2000) | map('sha256') | map('replace', 'a', ' the same words ') | join(' ') | gzip | sha256";
    assert_eq!(expression(long), Ok(json!("83183ee9206cfa6b3883ddc867c1c3ae82e6c4483b71cd4578d844ea5b247c6d")));
}

#[test]
fn toml_refuses_what_has_no_form_on_the_other_side() {
    assert_gives(&[("fromtoml('at = 2030-01-01T00:00:00Z')", json!({"at": "2030-01-01T00:00:00Z"}))]);
    assert_refuses(&[
        ("[1] | totoml", "expected a map"),
        ("{'a': [none] } | totoml", "no null"),
        ("{'a': 2 ** 63} | totoml", "too large"),
        (r"fromtoml('a = 1\nb = hunter2')", "line 2"),
        ("fromtoml('a = nan')", "no JSON form"),
        ("fromtoml('a = ' ~ '[' * 5000)", "line 1"),
    ]);
}

#[test]
fn properties_are_what_java_reads() {
    let config = json!({"a b=c": " x\ny\\", "db": {"url": "jdbc:x?a=b#c", "size": 3, "unset": null}, "#": "é😀"});
    let expected = "\\#=\\u00E9\\uD83D\\uDE00\na\\ b\\=c=\\ x\\ny\\\\\ndb.size=3\ndb.url=jdbc:x?a=b#c\n";
    assert_eq!(with_parent("parent | toproperties", &config), Ok(expected.into()));
    let text = json!("# no \\\n ! no\r\na : 1\\\n   2 \rb\nc\\ d  = = \\u00e9\\q\na2 x\\\\\nlast=\\");
    let expected = json!({"a": "12 ", "b": "", "c d": "= éq", "a2": "x\\", "last": ""});
    assert_eq!(with_parent("parent | fromproperties", &text), Ok(expected));
    let (mut random, letters) = (fastrand::Rng::with_seed(1), Vec::from_iter(" \t\n\r\u{c}\\=:#!au0é😀\0".chars()));
    for _ in 0..300 {
        let mut text = || String::from_iter((0..random.usize(..6)).map(|_| letters[random.usize(..letters.len())]));
        let map: Value = (0..3).map(|_| (text(), text())).collect();
        assert_eq!(with_parent("parent | toproperties | fromproperties", &map), Ok(map));
    }
    assert_refuses(&[
        ("{'a': ['hunter2'] } | toproperties", "join"),
        ("{'hunter2.b': 1, 'hunter2': {'b': 2} } | toproperties", "the same property"),
        (r"fromproperties('\na=hunter2\\u12')", "line 2"),
    ]);
}

#[test]
fn a_password_is_hashed_only_on_demand_and_paid_for_first() {
    let (template, password) = (json!("${{ parent | bcrypt(cost=4) }}"), json!("é".repeat(36)));
    let run = Run::new(jiff::Timestamp::UNIX_EPOCH);
    let hash = || render(&template, &password, Exposure::Nowhere, &run).unwrap().as_str().unwrap().to_owned();
    let (blank, has_blank) = run.noting_blanks(hash);
    assert!(has_blank && run.work() < 100 && blank.len() == 60);
    let (real, has_blank) = run.noting_blanks(|| run.with_hashes(hash).unwrap());
    assert!(!has_blank && run.work() > 9000 && real.starts_with("$2a$04$"));
    assert!(bcrypt::verify(password.as_str().unwrap(), &real).unwrap());
    assert_ne!(run.with_hashes(hash), Some(real));

    let short = Run::with_limit(jiff::Timestamp::UNIX_EPOCH, 20_000);
    let outcome = short.with_hashes(|| render(&json!("${{ bcrypt('a', 12) }}"), &password, Exposure::Nowhere, &short));
    assert!(outcome.unwrap().is_err() && short.is_spent());
    assert_refuses(&[
        ("bcrypt('hunter2' ~ 'é' * 33)", "72 bytes"),
        (r"bcrypt('hunter2\u0000')", "zero byte"),
        ("bcrypt('hunter2', 13)", "between 4 and 12"),
        ("bcrypt(1234)", "expected a string"),
    ]);
}
