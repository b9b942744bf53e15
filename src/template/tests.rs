use serde_json::{Value, json};

use super::{convert::to_json, *};
use crate::{
    definition::{Level, Snapshot},
    model::FieldPath,
};

const NOW: &str = "2030-01-01T12:00:00Z";

fn parent() -> Value {
    json!({"spec": {
        "count": 3, "flag": true, "text": "false", "list": [1, 2], "map": {"a": 1, "b": {"c": 2}},
        "values": {"limits": {"cpu": null, "memory": 1}, "list": [1, null], "top": null},
        "hostile": "x: y\n---\n${{ 1 + 1 }}", "pods": [{"name": "a", "up": true}, {"name": "b"}],
    }})
}

fn evaluate(template: &Value) -> Result<Value, Fault> {
    let (mut compiler, run) = (Compiler::default(), Run::new(NOW.parse().unwrap()));
    let compiled = compiler.template(template, &FieldPath::keys(&["t"])).value;
    match compiler.findings.iter().find(|finding| finding.level == Level::Error) {
        Some(finding) => Err(Fault::Invalid(finding.to_string())),
        None => compiled.render(&Scope::new(&NoMembers, &run).with("parent", from_json(&parent()))),
    }
}

pub(super) fn expression(source: &str) -> Result<Value, Fault> {
    evaluate(&format!("${{{{ {source} }}}}").into())
}

fn yaml(text: &str) -> Value {
    Snapshot::of_text("t", &format!("t:\n{text}")).parse().documents.remove(0).value["t"].clone()
}

#[test]
fn a_lone_expression_keeps_its_type_and_any_other_string_is_text() {
    for (template, expected) in [
        (" ${{ parent.spec.count }}\n", json!(3)),
        ("${{ parent.spec.map }}", json!({"a": 1, "b": {"c": 2}})),
        ("${{ parent.spec.count / 1 }}", json!(3)),
        ("n=${{ parent.spec.count }} ${{ parent.spec.flag }}\n", json!("n=3 true\n")),
        ("${{ 'is ' ~ parent.spec.flag ~ [false, 1.5] | join('/') }}", json!("is truefalse/1.5")),
        ("${{ parent.spec.hostile }}", parent()["spec"]["hostile"].clone()),
        (
            "{{ $labels.x }} ${VAR} ${#a[@]} {%-5level} {# x #}",
            json!("{{ $labels.x }} ${VAR} ${#a[@]} {%-5level} {# x #}"),
        ),
        (&"${% raw %}a${% endraw %}b".repeat(600), json!("ab".repeat(600))),
        ("${% raw %}${{ kept }}${% endraw %}", json!("${{ kept }}")),
        (
            "${% for k, v in parent.spec.map | items if k != 'b' %}${{ loop.index }}${{ k }}${{ v }}${% endfor %}",
            json!("1a1"),
        ),
        ("${% set x = 2 %}${% filter upper %}a${{ x }}${{ 'b' if false }}${% endfilter %}", json!("A2")),
    ] {
        assert_eq!(evaluate(&template.into()), Ok(expected), "{template}");
    }
    for template in ["a ${{ none }}", "a ${{ parent.spec.list }}", "${{ 'a' ~ parent.spec.map }}", "${{ 3 > '2' }}"] {
        assert!(matches!(evaluate(&template.into()), Err(Fault::Invalid(_))), "{template}");
    }
}

#[test]
fn directives_build_trees() {
    let template = yaml(
        "  dropped: ${{ null }}
  ${{ 'key-' ~ parent.spec.count }}: [1, '${{ none }}', {$if: false, $then: 2}, {$for: x in parent.spec.list, $do: ['${{ x }}', '${{ loop.last }}']}]
  chosen: {$if: parent.spec.count > 5, $then: big, $else: small}
  merged: {$merge: parent.spec.map, b: {d: 3}, a: '${{ none }}'}
  entries: {$for: 'k, v in parent.spec.map | items', $do: {'x-${{ k }}': 1}}
  empty: {$for: 'k in []', $do: {'${{ k }}': 1}}",
    );
    let expected = json!({"key-3": [1, 1, false, 2, true], "chosen": "small", "merged": {"b": {"c": 2, "d": 3}}, "entries": {"x-a": 1, "x-b": 1}, "empty": {}});
    assert_eq!(evaluate(&template), Ok(expected));
    assert!(
        evaluate(&yaml("  {$if: parent.spec.text, $then: 1}")).unwrap_err().to_string().contains("expected a boolean")
    );
}

/// A written tree with `x` bound to another, as a var is.
fn with_var(var: &str, template: &str) -> Value {
    let (mut compiler, run) = (Compiler::default(), Run::new(NOW.parse().unwrap()));
    let written = |text: &str| if text.starts_with('$') { text.into() } else { yaml(&format!("  {text}")) };
    let [var, template] = [var, template].map(|text| compiler.template(&written(text), &FieldPath::keys(&["t"])).value);
    let scope = Scope::new(&NoMembers, &run).with("parent", from_json(&parent()));
    template.render_with_nulls(&scope.with("x", var.evaluate(&scope).unwrap())).unwrap()
}

#[test]
fn a_null_of_the_data_stays_however_it_is_passed_on_and_no_other_does() {
    let values = parent()["spec"]["values"].take();
    for template in [
        "${{ parent.spec.values }}",
        "${{ x.inner }}",
        "${{ [x][0]['inner'] }}",
        "${{ parent.spec.values | toyaml | fromyaml }}",
        "${{ merge({'top': 1, 'limits': {'cpu': 2}, 'other': none}, x.inner) }}",
        "{$merge: x.inner, written: null, computed: '${{ none }}'}",
        "{$merge: {$merge: x.inner}, limits: {memory: 1}}",
    ] {
        assert_eq!(with_var("{inner: '${{ parent.spec.values }}'}", template), values, "{template}");
    }
    let var = "{a: null, b: '${{ parent.spec.values.top }}', c: {$if: false, $then: 1}, d: [null, '${{ none }}']}";
    for (template, expected) in [
        ("${{ x }}", json!({"d": []})),
        ("{$merge: x}", json!({"d": []})),
        ("${{ merge({'a': 1, 'b': 1, 'c': 1}, x) }}", json!({"d": []})),
        ("${{ {'a': 1 if false, 'b': [none], 'c': dict(d=none)} }}", json!({"b": [], "c": {}})),
        (
            "{$merge: parent.spec.values, top: '${{ none }}', list: null, limits: {memory: '${{ none }}'}}",
            json!({"limits": {"cpu": null}}),
        ),
    ] {
        assert_eq!(with_var(var, template), expected, "{template}");
    }
    assert_eq!(expression("parent.spec.values"), Ok(json!({"limits": {"memory": 1}, "list": [1]})));
}

#[test]
fn a_key_that_gives_none_is_left_out_of_a_var_but_still_reads_as_none() {
    for var in ["{a: 1, b: '${{ 1 if false }}'}", "{$merge: {b: 2}, a: 1, b: {$if: false, $then: 1}}"] {
        let uses = "${{ [x | tojson, x | toyaml, x | list, x | length, x == dict(a=1), merge(x) | tojson, x.b is none, [x] | selectattr('b') | list] }}";
        assert_eq!(
            with_var(var, uses),
            json!([r#"{"a":1}"#, "a: 1\n", ["a"], 1, true, r#"{"a":1}"#, true, []]),
            "{var}"
        );
    }
    assert_eq!(with_var("{a: null}", "${{ [x | tojson, x | list] }}"), json!([r#"{"a":null}"#, ["a"]]));
}

#[test]
fn numbers_keep_every_digit_through_text_and_back() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut numbers = vec![json!(i64::MIN), json!(i64::MAX), json!(u64::MAX), json!((1_u64 << 53) + 1)];
    numbers.extend([5e-324, f64::MAX, 1e21, 1e-7, 2_f64.powi(63), 0.1 + 0.2].map(Value::from));
    let floats = (0..600).map(|round| if round % 2 == 0 { random.f64() } else { f64::from_bits(random.u64(..)) });
    // A whole float becomes an integer.
    numbers.extend(floats.filter(|float| float.is_finite() && !(1e15..2e19).contains(&float.abs())).map(Value::from));
    let (numbers, run) = (Value::from(numbers), Run::new(NOW.parse().unwrap()));
    for source in [
        "x",
        "x | tojson | fromjson",
        "x | tojson | fromyaml",
        "x | toyaml | fromyaml",
        "x | map('string') | map('fromjson')",
        "('[' ~ x | join(',') ~ ']') | fromjson",
        "merge({'a': x}).a",
    ] {
        let template =
            Compiler::default().template(&format!("${{{{ {source} }}}}").into(), &FieldPath::keys(&["t"])).value;
        let found = template.render(&Scope::new(&NoMembers, &run).with("x", from_json(&numbers))).unwrap();
        let pairs = crate::model::items(&numbers).iter().enumerate().map(|(index, sent)| (sent, &found[index]));
        assert_eq!(pairs.filter(|(sent, found)| sent != found).collect::<Vec<_>>(), [], "{source}");
    }
    // Children's hashes are made from this text.
    let ordinary = expression("[0.1, 1.5, 2.0, 1e-7, 1e18, 1e21, 123456.789] | tojson");
    assert_eq!(ordinary, Ok(json!("[0.1,1.5,2,1e-7,1000000000000000000,1e+21,123456.789]")));
}

#[test]
fn versions_and_durations_that_helm_reads_otherwise_keep_their_meaning() {
    for (version, constraint, expected) in [
        ("v1.30.2-gke.1", ">=1.30.2", true),
        ("1.30+", "1.30", true),
        (" 1.2.3-not_semver ", "1.2.3", true),
        ("1.5.0", ">=1.2<2", true),
        ("1.5.0", ",>=1.2,, <1.5 >", false),
        ("0.0.7", "~0.0.0", true),
        ("1.0.0", "~0.0.0", false),
    ] {
        assert_eq!(
            expression(&format!("semver_compare('{version}', '{constraint}')")),
            Ok(expected.into()),
            "{constraint}"
        );
    }
    for (duration, day) in [("7d", "08T00"), ("1w", "08T00"), ("1.5d", "02T12"), ("1d 2h", "02T02"), ("P1D", "02T00")] {
        let end = expression(&format!("timeadd('2030-01-01T00:00:00Z', '{duration}')"));
        assert_eq!(end, Ok(format!("2030-01-{day}:00:00Z").into()), "{duration}");
    }
}

#[test]
fn something_missing_is_caught_only_by_a_guard() {
    for source in [
        "parent.spec.no",
        "parent.spec.no == 1",
        "not parent.spec.no",
        "parent.spec.no or 2",
        "[parent.spec.no]",
        "{'a': parent.spec.no}",
        "parent.spec.no is none",
        "parent.spec.list[5]",
        "parent.spec.no | length",
        "1 in parent.spec.no",
        "[] | first",
        "condition(parent, 'Ready')",
        "kstatus(parent.spec.no)",
        "parent.spec.pods | map(attribute='up')",
        "parent.spec.pods | map(attribute='up') | join",
        "parent.spec.pods | selectattr('up') | length",
        "parent.spec.pods | selectattr('up', 'eq', true) | length",
        "parent.spec.pods | rejectattr('up', 'none') | length",
        "true in parent.spec.pods | map(attribute='up')",
        "parent.spec.map[parent.spec.no] | default(1)",
    ] {
        assert!(expression(source).is_err_and(|fault| fault.is_missing()), "{source}: {:?}", expression(source));
    }
    assert_eq!(expression("parent.spec.no['a.b'][0]").unwrap_err().to_string(), "parent.spec.no['a.b'][0] is missing");
    for source in [
        "parent.no.such[0].thing | default(7)",
        "parent.no | b64decode | default(7)",
        "parent.no.split(',') | first | default(parent.neither) | default(7)",
        "condition(parent.no, 'Ready').status | default(7)",
        "parent.spec.pods | map(attribute='up') | select('defined') | length + 6",
        "parent.spec.pods | map(attribute='up', default=7) | last",
        "parent.no | selectattr('up') | map(attribute='up') | first | default(7)",
        "7 if parent.no.such is not defined else 0",
        "parent.spec.pods | selectattr('up', 'defined') | length + 6",
    ] {
        assert_eq!(expression(source), Ok(json!(7)), "{source}");
    }
}

#[test]
fn helpers_give_what_the_manual_says() {
    for (source, expected) in [
        ("{'a': 'yes', 'b': ['1_000']} | toyaml | fromyaml", json!({"a": "yes", "b": ["1_000"]})),
        ("tojson({'b': '<&>', 'a': none})", json!(r#"{"a":null,"b":"<&>"}"#)),
        ("[1] | tojson(indent=1)", json!("[\n 1\n]")),
        ("fromjson('[1.5]')", json!([1.5])),
        ("'é' | b64encode ~ b64decode('YQ==')", json!("w6k=a")),
        ("sha256('abc')[:16]", json!("ba7816bf8f01cfea")),
        ("parent | jsonpath('.spec.pods[?@.up].name')", json!(["a"])),
        ("['ab' | regex_match('^a'), regex_replace('a1b2', '([0-9])', '<$1>')]", json!([true, "a<1>b<2>"])),
        ("['100m', '1.5Gi', 2, '1e3'] | map('quantity')", json!([0.1, 1_610_612_736, 2, 1000])),
        ("merge({'a': {'x': 1}, 'l': [1]}, {'a': {'y': 2}, 'l': [2]})", json!({"a": {"x": 1, "y": 2}, "l": [2]})),
        ("[[1, [2]], 3] | flatten + flatten([[[4]]], 1)", json!([1, 2, 3, [4]])),
        (
            "[dnsname('My App/v1.2'), dnsname('x' * 70) | length, dnsname('x' * 70) != dnsname('x' * 71)]",
            json!(["my-app-v1-2", 63, true]),
        ),
        ("['v1.30.2-gke.1', '1.28', '3.1.0'] | map('semver_compare', '>= 1.29 <2 || ^3')", json!([true, false, true])),
        ("semver_compare('1.2.4', '1.2.3')", json!(false)),
        ("timeadd('2030-01-01T00:00:00+01:00', '1d2h')", json!("2030-01-02T01:00:00Z")),
        ("[elapsed('2030-01-01T11:50:00Z', '10m'), elapsed('2030-01-01T11:50:01Z', '10m')]", json!([true, false])),
        ("kstatus(none).status", json!("NotFound")),
        ("condition({'status': {'conditions': [{'type': 'A', 'status': 'True'}] } }, 'A').status", json!("True")),
        (
            "random_string(30) | regex_match('^[A-Za-z0-9]{30}$') and random_string(30) != random_string(30)",
            json!(true),
        ),
        ("['false' | bool, 'A,b'.lower().split(','), parent.spec.map.get('z', 0)]", json!([false, ["a", "b"], 0])),
    ] {
        assert_eq!(expression(source), Ok(expected), "{source}");
    }
}

#[test]
fn one_more_item_changes_one_group_unless_that_splits() {
    let groups =
        |count: usize| expression(&format!("range({count}) | partition(10)")).unwrap().as_object().unwrap().clone();
    for count in 1..150 {
        let (before, after) = (groups(count), groups(count + 1));
        assert!(after.values().all(|group| group.as_array().unwrap().len() <= 10));
        assert_eq!(after.values().map(|group| group.as_array().unwrap().len()).sum::<usize>(), count + 1);
        assert!(before.iter().filter(|(name, group)| after.get(*name) != Some(group)).count() <= 1);
    }
}

fn jumble(random: &mut fastrand::Rng, pieces: &str, longest: usize) -> String {
    let pieces: Vec<_> = pieces.split('·').collect();
    (0..random.usize(1..longest)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

#[test]
fn arbitrary_templates_never_panic() {
    const PIECES: &str = "parent·.spec·.list·.map·.text·[·]·(·)·{·}·,·:· | ·~·+·-·*·**·/·%·//· if · else · is · not · in · and ·<·==·0·-1·\
        9999999999999999999999·1e400·''·'é'·none·default·first·batch·slice·indent·round·partition·dnsname·timeadd·range·sort·}} ${{·${% for x in ·%}·${% endfor %}·.split·[::";
    let mut random = fastrand::Rng::with_seed(1);
    let values = (0..20_000).filter(|_| expression(&jumble(&mut random, PIECES, 7)).is_ok()).count();
    assert!(values > 100, "only {values} were valid, so little was tried");
}

#[test]
fn arbitrary_paths_never_panic_and_locate_what_they_select() {
    const PIECES: &str = "$·.·..·spec·.pods·.map·[·]·[*]·[0]·[-1]·[::0]·[9999999999999999999]·?·@·(·)·'·\"·\\·é·==·,·length(·match(·{·}·*";
    let (mut random, root, mut valid) = (fastrand::Rng::with_seed(2), parent(), 0);
    for _ in 0..20_000 {
        if let Ok(path) = JsonPath::parse(&jumble(&mut random, PIECES, 8)) {
            valid += 1;
            let run = Run::new(NOW.parse().unwrap());
            let (places, selected) = (path.locate(&root, &run).unwrap(), path.select(&root, &run).unwrap());
            assert!(places.iter().all(|place| selected.contains(&place.get(&root).unwrap())));
        }
    }
    assert!(valid > 100);
}

#[test]
fn a_plain_read_gives_what_the_interpreter_gives() {
    for read in [
        "parent",
        "parent.spec.map.b",
        "parent['spec'].list[1]",
        "parent.spec.list[1.0]",
        "parent.spec.list[true]",
        "parent.spec.list[2]",
        "parent.spec.text[0]",
        "parent.spec.count.below",
        "parent.spec[none]",
        "unbound.key",
        "vars",
        "vars[0]",
        "vars.no",
        "inputs['no'].data[0]",
    ] {
        assert_eq!(expression(read), expression(&format!("{read} if true else 0")), "{read}");
    }
}

#[test]
fn an_object_and_a_loop_are_maps_like_any_other() {
    let shown = json!({"kind": "A", "metadata": {"name": "a"}, "spec": {"n": [-1, 2, 0.5], "on": true}});
    let mut stored = shown.clone();
    stored["metadata"]["managedFields"] = json!([{"manager": "m"}]);
    let (object, run) = (from_object(&stored.into()), Run::new(NOW.parse().unwrap()));
    assert_eq!(to_json(&object, &run), Ok(shown.clone()));
    assert_eq!((object.len(), &object), (Some(3), &from_json(&shown)));
    assert_eq!(to_json(&from_object(&Value::Null.into()), &run), Ok(json!({"metadata": {}})));

    let first = json!({"first": true, "index": 1, "index0": 0, "last": false, "length": 2, "nextitem": 2, "revindex": 2, "revindex0": 1});
    let last = json!({"first": false, "index": 2, "index0": 1, "last": true, "length": 2, "previtem": 1, "revindex": 1, "revindex0": 0});
    assert_eq!(evaluate(&yaml("  {$for: x in parent.spec.list, $do: '${{ loop }}'}")), Ok(json!([first, last])));
}

#[test]
fn the_limit_on_size_holds_for_a_written_tree_as_a_whole() {
    let template = yaml("  a: [{$for: i in range(80), $do: {text: \"${{ 'x' * 1000000 }}\"}}]");
    assert!(evaluate(&template).unwrap_err().to_string().contains("64 MiB"));
}

#[test]
fn priced_operations_give_what_minijinja_gives() {
    let library = minijinja::Environment::new();
    let operands = [
        "0",
        "2",
        "2.0",
        "-1",
        "true",
        "none",
        "'aé b'",
        "'a'",
        "[]",
        "[1, [2], 'a']",
        "[1, [2.0], 'a']",
        "{'a': [1] }",
        "{'a': [2], 'b': 1}",
        "range(3)",
        "{'a': 1} | items | first",
    ];
    let run = Run::new(NOW.parse().unwrap());
    for shape in [
        "A == B",
        "A != B",
        "A in B",
        "A not in B",
        "A + B + A",
        "A * B",
        "A[B:]",
        "A[:B]",
        "A[::B]",
        "A | chain(B)",
        "A | zip(B)",
        "{A: 1, B: 2} | length",
        "dict(A, **B)",
        "[A] | sum(start=B)",
    ] {
        for (a, b) in operands.iter().flat_map(|a| operands.iter().map(move |b| (a, b))) {
            let source = shape.replace('A', &format!("({a})")).replace('B', &format!("({b})"));
            let theirs =
                library.compile_expression(&source).unwrap().eval(()).ok().and_then(|value| to_json(&value, &run).ok());
            let ours = expression(&format!("({source}) | tojson")).ok();
            assert_eq!(ours, theirs.map(|json| json.to_string().into()), "{source}");
        }
    }
}

#[test]
fn paths_select_what_the_parsers_crate_selects_in_the_same_order() {
    const PIECES: &str = ".a·.l·.*·[*]·..*·..n·..[0]·[0]·[-1]·[1,0]·['l','a']·[1:]·[::-1]·[-9:2:2]·[2:0:-1]·[::0]·[?@.n]·[?!@.n]·\
        [?@.n > 1 || @ == 'ab']·[?@.n <= $.a.n && !(@.s >= 'b')]·[?@.x == @.y]·[?@ != $.l[0]]·[?length(@) == 2]·[?count(@..n) > 1]·\
        [?match(@.s, 'a.')]·[?search(@, '[.b]')]·[?match(@, '(')]·[?value(@.*) == 1]·[?in(@.n, $.a.l)]·[?subset_of(@, $.a.l)]·[?none_of(@, $.a.l)]";
    let root = json!({"a": {"n": 2, "l": [1, 2.0, "ab"], "a": {"n": 1}}, "l": [{"n": 1, "s": "ab"}, {"n": 3, "s": "a\r"}, [1], [], "b"]});
    let (mut random, mut found) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..1500 {
        let text = format!("${}", jumble(&mut random, PIECES, 4));
        let theirs = jsonpath_rust::query::js_path_vals(&text, &root).unwrap();
        if let Ok(path) = JsonPath::parse(&text) {
            assert_eq!(path.select(&root, &Run::new(NOW.parse().unwrap())).unwrap(), theirs, "{text}");
            found += theirs.len();
        }
    }
    assert!(found > 1000);
}

/// The outcome under a limit, and the steps charged.
fn metered(source: &str, limit: u64) -> (Result<Value, Fault>, u64) {
    let run = Run::with_limit(NOW.parse().unwrap(), limit);
    let template = Compiler::default().template(&source.into(), &FieldPath::keys(&["t"])).value;
    (template.render(&Scope::new(&NoMembers, &run)), run.work())
}

#[test]
fn a_pattern_costs_the_same_whether_or_not_it_is_cached() {
    let source = r"${{ regex_match('a', '(?i)[\\s\\S]cached' ~ '?') }}";
    assert!(metered(source, 20_000).0.unwrap_err().to_string().contains("limit of 20000 steps"));
    let (cold, warm) = (metered(source, 20_000_000), metered(source, 20_000_000));
    assert_eq!(cold, warm);
    assert_eq!(cold.0, Ok(json!(false)));
    let repeated = metered(&format!("${{% for _ in range(100) %}}{source}${{% endfor %}}"), 20_000_000);
    assert!(repeated.1 < 2 * cold.1, "one plan pays for a pattern once");
}

#[test]
fn work_that_grows_with_the_square_of_a_text_is_charged_as_such() {
    for (quadratic, linear) in [
        ("regex_replace('a' * N, '.*x|a', '')", "regex_replace('a ' * N, '[ ]+', '')"),
        ("regex_replace('ab' * N, 'b.*x|b|', '')", "regex_replace('ab' * N, 'b*', '')"),
        (r"regex_replace('é ' * N, '\\b.*x|é', '')", r"regex_replace('é ' * N, '\\b\\S+\\b', '')"),
        ("('a' * N).strip('b' * N ~ 'a')", "('a' * N).strip('ba')"),
        ("(['a' * 100] * N) | sum(start='')", "([1] * N) | sum"),
        ("(['b' * N * 10] + ['a'] * N) | max", "(['b'] + ['a'] * N) | max"),
        ("(['é' * N * 10] * N) | map(attribute=-1)", "(['é'] * N) | map(attribute=-1)"),
    ] {
        let growth = |source: &str| {
            let steps =
                |size: &str| metered(&format!("${{{{ ({}) is none }}}}", source.replace('N', size)), u64::MAX).1;
            steps("2000") / steps("500")
        };
        assert!(growth(quadratic) > 6 && growth(linear) <= 4, "{quadratic}: {}, {}", growth(quadratic), growth(linear));
    }
}

#[test]
fn lists_of_different_lengths_pay_for_the_items_that_are_compared() {
    for shape in ["[X] is eq([X, 1])", "[X, 1] is ne([X])", "[X] in [[X, 1]]", "[[X]].count([X, 1])"] {
        let source = format!("${{{{ {} }}}}", shape.replace('X', "[[[0] * 100] * 100] * 100"));
        assert!(metered(&source, 100_000).0.unwrap_err().to_string().contains("limit of 100000 steps"), "{shape}");
    }
    assert_eq!(expression("[[1] == [1, 2], [1, 2] == [1], [1] == [1]]"), Ok(json!([false, false, true])));
}

#[test]
fn an_expression_past_its_limit_leaves_the_budget_to_the_others() {
    for source in
        ["'x' * 10**10", "regex_match('a' * 10000000, '(a?){900}b')", "[range(100000)] | sum(start=[]) * 10**4"]
    {
        let (outcome, steps) = metered(&format!("${{{{ {source} }}}}"), 20_000_000);
        assert!(
            outcome.unwrap_err().to_string().contains("exceeds the limit") && steps < 1_000_000,
            "{source}: {steps}"
        );
    }
}

#[test]
fn memory_counts_only_while_it_is_in_use() {
    let piece = "${{ ['x' * 20000000] }}";
    let dropped = "${% for _ in range(10) %}${{ ['x' * 20000000] | length }}${% endfor %}";
    assert_eq!(evaluate(&dropped.into()), Ok(json!("1111111111")));
    let kept = json!({"$merge": {"key": [{"$for": "_ in range(15)", "$do": piece}]}});
    assert!(evaluate(&kept).unwrap_err().to_string().contains("the data in use exceeds the limit of 256 MiB"));
}
