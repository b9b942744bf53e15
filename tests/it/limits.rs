//! Input that aborts or hangs the libraries by themselves is refused, under a cap on memory and CPU time.

use crate::{commands::Folder, support::*};

async fn refusal(rules: String) -> String {
    let folder =
        Folder::new().with("rules", rules).with("parent", "{apiVersion: a.io/v1, kind: A, metadata: {name: a}}");
    let mut command = std::process::Command::new("/bin/sh");
    command.current_dir(folder.path()).args([
        "-c",
        r#"ulimit -v 1000000 && ulimit -t 60 && exec "$0" render rules -f parent"#,
        env!("CARGO_BIN_EXE_evenkeel"),
    ]);
    execute(command).await.exits(1).stderr
}

fn definition(vars: Value, child: Value) -> String {
    let object = json!({"apiVersion": "a.io/v1", "kind": "B", "metadata": {"name": "b"}, "spec": "${{ vars.x }}"});
    let mut entry = json!({"id": "c", "object": object});
    entry.as_object_mut().unwrap().extend(child.as_object().unwrap().clone());
    let spec = json!({"parent": {"apiVersion": "a.io/v1", "kind": "A"}, "vars": vars, "children": [entry]});
    json!({"apiVersion": "evenkeel.dev/v1alpha1", "kind": "Reconciler", "metadata": {"name": "d"}, "spec": spec})
        .to_string()
}

#[tokio::test]
async fn yaml_past_a_limit_is_refused() {
    let nested: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    for (text, says) in [
        (format!("a0: &a0 x\n{nested}"), "aliases expand to more than 16 MiB"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(200_000), "*a,".repeat(20_000)), "aliases expand"),
        (format!("a: {}{}", "[".repeat(100), "]".repeat(100)), "nested more than 64 levels"),
        ("- ".repeat(100_000), "nested more than 64 levels"),
        ("#".repeat(17 << 20), "larger than the limit of 16 MiB"),
    ] {
        assert!(refusal(text).await.contains(says), "{says}");
    }
}

#[tokio::test]
async fn templates_past_a_limit_are_refused() {
    let value = |source: &str| format!("${{{{ {source} }}}}");
    for (template, says) in [
        (value(&["1"; 2000].join("+")), "limit of 1000 tokens"),
        (value(&format!("1{}", "|abs".repeat(50_000))), "limit of 1000 tokens"),
        (value(&format!("1{}", "|abs".repeat(490))), "nested too deeply"),
        (value(&format!("{}1{}", "(".repeat(400), ")".repeat(400))), "recursion"),
        (value("'x' * 10**10"), "exceeds the limit"),
        (value("'a\\nb' | indent(10**10)"), "exceeds the limit"),
        (value("'%9999999999s' | format('a')"), "exceeds the limit"),
        (value("('x' * 10000) | replace('x', 'y' * 100000)"), "exceeds the limit"),
        (value("regex_replace('x' * 10000, '', 'y' * 100000)"), "exceeds the limit"),
        (value("range(10**9)"), "too many"),
        (value("[1] * 10**8"), "exceeds the limit"),
        (value("[range(100000)] * 100000"), "exceeds the limit"),
        (value("(',' * 60000000).split(',') | length"), "exceeds the limit"),
        (value("range(100000) | zip(*([range(100000)] * 5000)) | list"), "exceeds the limit"),
        (value("[range(100000)] * 100000 == [range(100000)] * 100000"), "exceeds the limit"),
        (value("([range(100000)] * 100000) | upper"), "exceeds the limit"),
        (value("([{'a': 1}] * 2000000) | tojson"), "exceeds the limit"),
        (value("jsonpath(range(50000), '$[?count($[*]) > 0]')"), "exceeds the limit"),
        (value(r"regex_match('a', '(?i)' ~ '[\\s\\S]' * 1000)"), "exceeds the limit"),
        (value("'a' | map(*(['map'] * 300))"), "limit of 256 levels"),
        (value("'{:>9999999999}'.format('a')"), "it is a filter"),
        (value("namespace()"), "unknown function"),
        (value("[] | pprint"), "unknown filter"),
        (value("'x' * 3500000"), "exceeds the limit of 3 MiB"),
        (value(r"'\u0001' * 600000"), "exceeds the limit of 3 MiB"),
        (format!("${{% set x = 'ab' %}}{}.", "${% set x = x ~ x %}".repeat(40)), "exceeds the limit"),
        (
            format!("${{% set x = [1] %}}{}${{{{ x | tojson }}}}", "${% set x = [x, x] %}".repeat(40)),
            "exceeds the limit",
        ),
        (format!("${{% set x = [1] %}}{}.", "${% set x = [x] %}".repeat(9000)), "nested more than 100 levels"),
        (
            "${% for a in range(100000) %}${% for b in range(100000) %}${% endfor %}${% endfor %}".to_owned(),
            "limit of 20000000 steps",
        ),
    ] {
        let message = refusal(definition(json!({"x": template}), json!({}))).await;
        assert!(message.contains(says), "{template:.60}: {message:.300}");
    }
}

#[tokio::test]
async fn definitions_past_a_limit_are_refused() {
    let chain = |length: usize, link: &str| -> Value {
        let links =
            (1..length).map(|level| (format!("v{level}"), json!(link.replace('#', &format!("vars.v{}", level - 1)))));
        links
            .chain([("v0".to_owned(), json!(1)), ("x".to_owned(), json!(format!("${{{{ vars.v{} }}}}", length - 1)))])
            .collect()
    };
    for (vars, child, says) in [
        (chain(400, "${{ # }}"), json!({}), "more than 32 levels deep"),
        (chain(30, "${{ [#, #] }}"), json!({}), "exceeds the limit"),
        (
            chain(30, &format!("{}${{{{ # }}}}{}", "${% if true %}".repeat(60), "${% endif %}".repeat(60))),
            json!({}),
            "limit of 256 levels",
        ),
        (chain(600, "1"), json!({}), "limit of 500 entries"),
        (
            json!({"x": "${{ range(50000) }}"}),
            json!({"ignore": ["$.spec[?count($.spec[*]) > 0]"]}),
            "exceeds the limit",
        ),
        (json!({"x": 1}), json!({"forEach": "range(30000)"}), "limit of 20000 objects"),
        (json!({"x": 1}), json!({"ignore": [format!("$[?{}", "length(".repeat(12))]}), "nested more than 4 levels"),
        (json!({"x": 1}), json!({"ignore": [format!("${}", "..*".repeat(6))]}), "one `..`"),
    ] {
        let message = refusal(definition(vars, child)).await;
        assert!(message.contains(says), "{says}: {message:.300}");
    }
}
