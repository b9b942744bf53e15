//! ResourceGraphDefinitions, imported and rendered without a cluster.

use super::{assert_refused, import, names, rendered};
use crate::support::*;

/// The resources start on line 6.
pub fn graph(spec: &str, resources: &str) -> String {
    format!(
        "apiVersion: kro.run/v1alpha1\nkind: ResourceGraphDefinition\nmetadata: {{name: app}}\nspec:\n  \
         schema: {{apiVersion: v1, kind: App, spec: {spec}}}\n  resources: {resources}\n"
    )
}

fn app(spec: &str) -> String {
    format!("{{apiVersion: kro.run/v1, kind: App, metadata: {{name: a, namespace: ns}}, spec: {spec}}}")
}

fn config_map(name: &str, rest: &str) -> String {
    format!("template: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: '{name}'}}{rest}}}")
}

/// What each string becomes as a field of a child.
async fn values_of(strings: &[String]) -> Vec<Value> {
    let fields = "{count: integer, ratio: float, word: string, words: '[]string', absent: string, yes_: boolean, \
        labels: 'map[string]string', free: object}";
    let spec = "{count: 7, ratio: 0.5, word: a.B, words: [b, B, a], yes_: true, labels: {x-y: z}, \
        free: {ports: [{name: web, port: 80}, {name: tls, port: 443}], deep: {a: 1}}}";
    let values: serde_json::Map<_, _> =
        strings.iter().enumerate().map(|(at, it)| (format!("v{at}"), json!(it))).collect();
    let template = json!({"apiVersion": "x.io/v1", "kind": "Out", "metadata": {"name": "o"}, "spec": values});
    let children =
        rendered(&graph(fields, &json!([{"id": "out", "template": template}]).to_string()), &app(spec)).await;
    (0..strings.len()).map(|at| children["Out/ns/o"]["spec"][format!("v{at}")].clone()).collect()
}

#[tokio::test]
async fn cel_gives_what_it_gives_in_kro() {
    // `s` stands for `schema.spec`.
    let cases = [
        ("s.count / 2", json!(3)),
        ("-s.count / 2", json!(-3)),
        ("s.ratio / 2.0", json!(0.25)),
        ("(s.count - (3 - 1)) * 2 % 4", json!(2)),
        ("s.word + '-' + string(s.count + 1)", json!("a.B-8")),
        ("string(s.count)", json!("7")),
        ("string(s.count) + string(s.yes_)", json!("7true")),
        ("!(s.yes_ && s.count < 3) || false", json!(true)),
        ("(s.yes_ ? s.count > 9 : true) ? 'a' : has(s.absent) ? 'b' : 'c'", json!("c")),
        ("s.yes_ ? has(s.word) : false", json!(true)),
        ("s.?absent.orValue('none')", json!("none")),
        ("s.?word.orValue(s.absent)", json!("a.B")),
        ("s.?absent.or(s.?word).orValue('x')", json!("a.B")),
        ("s.?absent", Value::Null),
        ("s.yes_ ? omit() : 1", Value::Null),
        ("s.free.?no.such.hasValue()", json!(false)),
        ("s.labels[?'no'].orValue('-') + s.labels['x-y']", json!("-z")),
        ("'x-y' in s.labels && !('c' in s.words)", json!(true)),
        ("s.labels.map(k, k + '!')", json!(["x-y!"])),
        ("s.free.ports.map(p, p.name)", json!(["web", "tls"])),
        ("s.free.ports.filter(p, p.port > 99)[0].name", json!("tls")),
        ("s.free.ports.map(p, p.port > 99, {'at': p.port + 1})", json!([{"at": 444}])),
        ("s.free.ports.map(item, [item.name, item.port])", json!([["web", 80], ["tls", 443]])),
        ("s.free.ports.map(p, {p.name: p.port})", json!([{"web": 80}, {"tls": 443}])),
        ("s.free.ports.map(p, p.port > 1, {p.name: [p.port]})", json!([{"web": [80]}, {"tls": [443]}])),
        ("s.words.map(w, w != 'a', [w])", json!([["b"], ["B"]])),
        ("[1, 2].map(x, [10, 20].map(y, x + y))", json!([[11, 21], [12, 22]])),
        ("[1, 2].map(x, cel.bind(y, x, [5].map(x, x + y)))", json!([[6], [7]])),
        ("s.free.ports.exists(p, p.name == 'tls' && p.port == 80)", json!(false)),
        ("s.free.ports.all(p, p.port > 1 || p.name == '')", json!(true)),
        ("s.words.exists_one(w, w.lowerAscii() == 'b')", json!(false)),
        ("size([?s.?absent, ?s.?word])", json!(1)),
        ("'a' in {?'a': s.?absent, ?'b': s.?word}", json!(false)),
        ("{?'b': s.?word, 'c': 1}", json!({"b": "a.B", "c": 1})),
        ("['a', 'B'].max()", json!("a")),
        ("s.words.sort()", json!(["B", "a", "b"])),
        ("(s.words + ['b']).distinct().size()", json!(3)),
        ("s.word.split('.').slice(0, 1).join('/') + s.word.substring(1)", json!("a.B")),
        ("s.word.matches('^a[.]') && s.word.contains('.B') && s.word.endsWith('B')", json!(true)),
        ("'%s:%d%%'.format([s.word, s.count])", json!("a.B:7%")),
        ("s.free.merge({'deep': {'b': 2}}).deep", json!({"b": 2})),
        ("lists.range(size(s.words)).sum()", json!(3)),
        ("quantity('500Mi').isLessThan(quantity('1Gi'))", json!(true)),
        ("json.unmarshal(json.marshal({'a': [s.count]})).a[0]", json!(7)),
        ("base64.encode(bytes(s.word))", json!("YS5C")),
        (r#""it's \\ \n }} " + s.word"#, json!("it's \\ \n }} a.B")),
    ];
    let strings: Vec<_> = cases.iter().map(|(cel, _)| format!("${{cel.bind(s, schema.spec, {cel})}}")).collect();
    for ((cel, expected), found) in cases.iter().zip(values_of(&strings).await) {
        assert_eq!(found, *expected, "{cel}");
    }
}

#[tokio::test]
async fn any_text_around_and_inside_an_expression_stays_that_text() {
    const PIECES: [&str; 16] =
        ["$", "{", "{{", "}}", "%", "%}", "${{", "${%", " ", "\n", "'", "\"", "\\", "é", "#", ": "];
    let mut random = fastrand::Rng::with_seed(17);
    let mut text = || (0..random.usize(..5)).map(|_| PIECES[random.usize(..PIECES.len())]).collect::<String>();
    let cases = (0..400).map(|round| {
        let (before, inside, after) = (text().replace('$', ""), text(), text().replace('$', ""));
        let (cel, value) = if round % 2 == 0 { ("schema.spec.word + ", "a.B") } else { ("", "") };
        (format!("{before}${{{cel}{}}}{after}", json!(inside)), format!("{before}{value}{inside}{after}"))
    });
    let (strings, expected): (Vec<_>, Vec<_>) = cases.unzip();
    for ((string, expected), found) in strings.iter().zip(expected).zip(values_of(&strings).await) {
        assert_eq!(found, expected, "{string:?}");
    }
}

#[tokio::test]
async fn a_definition_reads_as_a_person_would_write_it() {
    let source = "
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: shop}
spec:
  schema:
    group: example.com
    apiVersion: v1
    kind: Shop
    spec:
      public: boolean | default=false
      motto: string | default=We sell things
    status:
      address: ${database.status.host}
      conditions:
        - \"${runtime.newCondition({type: 'Open', status: database.status.up ? 'True' : 'False', reason: 'Seen'})}\"
  resources:
    - id: door
      includeWhen: ['${schema.spec.public}']
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: '${schema.metadata.name}-door', namespace: '${schema.metadata.namespace}'}
        data: {$if: '${database.status.host}'}
    - id: database
      readyWhen: [\"${database.status.conditions.exists(c, c.type == 'Up' && c.status == 'True')}\"]
      template: {apiVersion: db.io/v1, kind: Database, metadata: {name: '${schema.metadata.name}'}}
";
    let output = import(source).await.exits(0);
    assert_eq!(output.stdout, read("tests/it/importing/shop.yaml"));
    assert!(output.stderr.contains("this text is put in quotes"), "{output:?}");
}

#[tokio::test]
async fn what_reads_a_resource_that_is_left_out_is_left_out_too() {
    let resources = format!(
        "[{{id: last, {}}}, {{id: next, {}}}, {{id: first, includeWhen: ['${{schema.spec.wanted}}'], {}}}]",
        config_map("${next.metadata.name}-c", ""),
        config_map("${first.metadata.name}-b", ""),
        config_map("a", ""),
    );
    let source = graph("{wanted: boolean}", &resources);
    assert_eq!(
        names(&source, &app("{wanted: true}")).await,
        ["ConfigMap/ns/a", "ConfigMap/ns/a-b", "ConfigMap/ns/a-b-c"]
    );
    let last = &parse(&import(&source).await.stdout)["spec"]["children"][0];
    assert_eq!((&last["when"], &last["dependsOn"]), (&json!("parent.spec.wanted"), &json!(["next"])));
}

#[tokio::test]
async fn a_copy_of_all_the_instances_labels_is_warned_of() {
    for (value, warns) in [("schema.metadata.labels", true), ("{'a': schema.metadata.labels.a}", false)] {
        let source = graph("{}", &format!("[{{id: a, {}}}]", config_map("a", &format!(", data: \"${{{value}}}\""))));
        assert_eq!(import(&source).await.exits(0).stderr.contains("can restart pods"), warns, "{value}");
    }
}

#[tokio::test]
async fn a_selector_for_kros_labels_is_refused_unless_a_template_sets_them() {
    let selector = "{matchLabels: {kro.run/node-id: workers}}";
    for resource in [
        format!("externalRef: {{apiVersion: v1, kind: Pod, metadata: {{selector: {selector}}}}}"),
        "template: {apiVersion: v1, kind: Service, metadata: {name: a}, spec: {selector: {kro.run/node-id: b}}}".into(),
    ] {
        assert_refused(&graph("{}", &format!("[{{id: a, {resource}}}]")), &["6: this selects by a label of kro"]).await;
    }
    let own = "{app.kubernetes.io/managed-by: kro}";
    let spec = format!("{{selector: {{matchLabels: {own}}}, template: {{metadata: {{labels: {own}}}}}}}");
    let workload = format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: a}}, spec: {spec}}}");
    import(&graph("{}", &format!("[{{id: a, template: {workload}}}]"))).await.exits(0);
}

#[tokio::test]
async fn a_prune_that_kro_would_hold_back_for_another_resource_is_warned_of() {
    for (name, warns) in [("${b.metadata.name}-c", true), ("c", false)] {
        let optional = format!("{{id: a, includeWhen: ['${{schema.spec.wanted}}'], {}}}", config_map("a", ""));
        let resources =
            format!("[{optional}, {{id: b, {}}}, {{id: c, {}}}]", config_map("b", ""), config_map(name, ""));
        let output = import(&graph("{wanted: boolean}", &resources)).await.exits(0);
        assert_eq!(output.stderr.contains("even while other resources wait"), warns, "{output:?}");
    }
}

#[tokio::test]
async fn a_list_need_not_exist_while_its_resource_is_left_out() {
    let each = "includeWhen: ['${has(schema.spec.zones)}'], forEach: [{zone: '${schema.spec.zones}'}]";
    let source = graph("{zones: '[]string'}", &format!("[{{id: maps, {each}, {}}}]", config_map("${zone}", "")));
    assert_eq!(names(&source, &app("{}")).await, [""; 0]);
    assert_eq!(names(&source, &app("{zones: [a]}")).await, ["ConfigMap/ns/a"]);
}

#[tokio::test]
async fn several_dimensions_give_every_combination() {
    let each = "forEach: [{zone: '${schema.spec.zones}'}, {item: '${lists.range(2)}'}]";
    let all = config_map("all", ", data: {names: \"${maps.map(m, m.metadata.name).join(',')}\"}");
    let resources =
        format!("[{{id: maps, {each}, {}}}, {{id: all, {all}}}]", config_map("${zone}-${string(item)}", ""));
    let children = rendered(&graph("{zones: '[]string'}", &resources), &app("{zones: [a, b]}")).await;
    assert_eq!(children["ConfigMap/ns/all"]["data"]["names"], "a-0,a-1,b-0,b-1");
}

#[tokio::test]
async fn a_default_never_stands_in_for_an_external_object_that_does_not_exist() {
    let external = "{id: settings, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}}";
    let secrets = "{id: keys, externalRef: {apiVersion: v1, kind: Secret, metadata: {namespace: '', selector: {matchLabels: {a: b}}}}}";
    let data = ", data: {tier: \"${settings.data.?tier.orValue('basic')}\", keys: '${string(size(keys))}'}";
    let source = graph("{}", &format!("[{external}, {secrets}, {{id: out, {}}}]", config_map("out", data)));
    assert_eq!(names(&source, &app("{}")).await, [""; 0]);

    let others = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: ns}}\n---\n\
        {apiVersion: v1, kind: Secret, metadata: {name: key, namespace: elsewhere, labels: {a: b}}}";
    let children = rendered(&source, &format!("{}\n---\n{others}", app("{}"))).await;
    assert_eq!(children["ConfigMap/ns/out"]["data"], json!({"tier": "basic", "keys": "1"}));
}

#[tokio::test]
async fn what_has_no_equivalent_is_reported_with_its_line_and_nothing_is_printed() {
    let resources = "
    - id: one
      lifecycle: {apply: Force}
      readyWhen: [ready]
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: a}
        data:
          a: ${random.seededString(8, schema.metadata.uid)}
          b: ${nobody.name}
          c: ${1 +}
          d: ${schema.spec.free.a / schema.spec.free.b}
          e: ${open";
    let expected = [
        "8: `lifecycle` has no equivalent",
        "9: expected one expression",
        "15: `random.seededString` has no equivalent",
        "16: `nobody` is neither",
        "17: this is not CEL",
        "18: it is not known whether this divides whole numbers",
        "19: this `${` is never closed",
    ];
    assert_refused(&graph("{free: object}", resources), &expected).await;

    let typo = format!("\n    - id: one\n      {}", config_map("${schema.spec.nme}", ""));
    assert_refused(&graph("{name: string}", &typo), &["8: after the import, "]).await;
    assert_refused(&graph("{}", "none"), &["6: expected a list"]).await;
}

#[tokio::test]
async fn an_expression_that_doubles_itself_or_nests_deeply_is_refused() {
    let doubled =
        (0..40).rev().fold("v40".to_owned(), |body, at| format!("cel.bind(v{}, [v{at}, v{at}], {body})", at + 1));
    let nested = format!("{}1{}", "[".repeat(5000), "]".repeat(5000));
    for (cel, why) in
        [(format!("cel.bind(v0, 1, {doubled})"), "6: the expression has more"), (nested, "6: this is not CEL")]
    {
        assert_refused(&graph("{}", &format!("[{{id: a, {}}}]", config_map(&format!("${{{cel}}}"), ""))), &[why]).await;
    }
}
