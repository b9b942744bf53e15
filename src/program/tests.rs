use super::*;
use crate::definition::{Level, Snapshot};

const HEAD: &str = "\
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata: {name: a}
spec:
  parent: {apiVersion: example.com/v1, kind: App, crd: {spec: {properties: {image: {type: string}}}}}
";

fn load(text: &str) -> Rules {
    Rules::load(&Snapshot::of_text("f", text))
}

/// A Deployment child with more keys, and more of its `spec`.
fn child(keys: &str, spec: &str) -> String {
    format!(
        "  children:\n  - id: app\n    {keys}\n    object:\n      apiVersion: apps/v1\n      kind: Deployment\n      metadata: {{name: a}}\n      spec:\n        {spec}\n"
    )
}

#[test]
fn each_mistake_is_found_at_its_place_with_a_hint() {
    let var = |value: &str| format!("  vars:\n    a: {value}\n  status: {{fields: {{a: '${{{{ vars.a }}}}'}}}}\n");
    let config = |id: &str, keys: &str| {
        format!("  - {{id: {id}, {keys} object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: x}}}}}}\n")
    };
    // The text, what the caret is under, and a piece of the message or the hint.
    for (spec, caret, says) in [
        ("  childrn: []\n".to_owned(), "childrn", "did you mean `children`?"),
        (child("ownership: Onec", ""), "Onec", "did you mean `Once`?"),
        (child("rolling: {}", ""), "rolling", "needs `forEach`"),
        (child("forEach: [1]\n    rolling: {maxUnavailable: 0}", ""), "0", "from 1"),
        (child("onError: Skip", ""), "onError", "`$onError: Skip` beside its `$for`"),
        (child("forEach: [1]\n    onError: Skip", "").replace("children", "beforeDelete"), "Skip", "cannot skip"),
        (var("{$for: a in parent.spec, $onError: skip, $do: 1}"), "skip", "`Skip` or `Fail`"),
        (child("", "").replace("Deployment", "${{ parent.spec.image }}"), "apps/v1", "`kinds: ["),
        (child("kinds: [{apiVersion: v1, kind: Pod}]", ""), "Deployment", "not among"),
        (child("kinds: []", ""), "kinds", "from 1 to 64"),
        (child("dependsOn: base", ""), "base", "expected a list"),
        (child("dependsOn: [ap]", ""), "ap", "did you mean `app`?"),
        (child("dependsOn: [app]", ""), "app", "a cycle: app -> app"),
        (child("when: parent.spec.imag == 'x'", ""), "imag", "did you mean `image`?"),
        (child("when: self.spec.paused", ""), "self", "only in `readyWhen`"),
        (child("when: a && b", ""), "&", "write `and`"),
        (child("when: parent.spec.image || b", ""), "|", "write `or`"),
        (child("when: ! parent.spec.image", ""), "parent.spec.image", "write `not`"),
        (child("when: 'k' in parent.spec", ""), "i", "quote the whole value"),
        (child("readyWhen: self.status.readyReplica > 0", ""), "readyReplica", "did you mean `readyReplicas`?"),
        (child("ignore: [$.spec.replica]", ""), "$.spec.replica", "can match nothing"),
        (child("ignore: [$.metadata.labels.my-key]", ""), "$.metadata.labels.my-key", "['my-key']"),
        (child("ignore: [$.metadata.annotations.a.b]", ""), "$.metadata.annotations.a.b", "key with dots"),
        (child("ignore: [$]", ""), "$", "cannot be ignored"),
        (child("ignore: [$.webhooks[*].x]", ""), "*", "quote the whole value"),
        (child("", "replica: 1"), "replica", "did you mean `replicas`?"),
        (child("", "replicas: '3'"), "'3'", "expected an integer, found a string"),
        (child("", "replicas: {{ parent.spec.image }}"), "{", "with a dollar sign"),
        (child("", "paused: ${{ random_string(1) == 'a' }}"), "random_string", "CreateOnly"),
        (child("", "selector: {a: ${{ x }}}"), "{", "quote the whole value"),
        (var("${{ children.ap }}"), "ap", "`children` has no `ap`"),
        (var("${{ vars.a }}"), "vars", "a cycle: vars.a -> vars.a"),
        (var("${{ item }}"), "item", "only under `forEach`"),
        (var("${{ parent | toYaml }}"), "toYaml", "did you mean `toyaml`?"),
        (var("${{ now() }}"), "now", "no clock"),
        (var("${{ parent.metadata.labels.my-key }}"), "my-key", "['my-key']"),
        (var("${{ parent.metadata.resourceVersion }}"), "resourceVersion", "loop for ever"),
        (var("${{ parent.metadata.managedFields }}"), "managedFields", "never see it"),
        (var("${{ true ? 1 }}"), "?", "a if condition else b"),
        (var("${{ 'a' | regex_match('(') }}"), "'('", "invalid regular expression"),
        (var("${{ elapsed('x', '1 fortnight') }}"), "'1 fortnight'", "a duration"),
        (var("${{ parent.kind }} see #12"), "${{ parent.kind }} see", "cuts this value"),
        (var("'{{ .Values.x }}'"), "{{", "left as text"),
        (var("x-${parent.spec.image}"), "${", "left as text"),
        (var(r#""tab\t, \"uper\" ${{ 'uper' | uper }}""#), "uper", "unknown filter"),
        (var("|\n      first\n        ${{ parnt.x }}"), "parnt", "did you mean `parent`?"),
        (var(">-\n      ${{ parent.kind\n        | lowr }}"), "lowr", "did you mean `lower`?"),
        (var("{$if: true, $then: 1, $els: 2}"), "$els", "did you mean `$else`?"),
        (var("{x: 1, x: 2}"), "x", "appears twice"),
        ("\tvars: {}\n".to_owned(), "v", "indented with a tab"),
        ("  vars:\u{a0}x\n  suspend: true\n".to_owned(), "v", "non-breaking space"),
        ("```\n".to_owned(), "`", "Markdown fence"),
        (format!("  children:\n{}{}", config("a", "when: true,"), config("a", "")), "a", "used twice"),
        (format!("  children:\n{}{}", config("a", ""), config("b", "")), "x", "the same object"),
        (
            format!(
                "  children:\n{}{}",
                config("a", "when: children.b.immutable,"),
                config("b", "when: children.a.immutable,")
            ),
            "a",
            "a cycle: a -> b -> a",
        ),
        (
            "  inputs: [{id: a, apiVersion: v1, kind: Deployment, name: x}]\n".to_owned(),
            "Deployment",
            "apiVersion: apps/v1",
        ),
        ("  inputs: [{id: a, apiVersion: v1, kind: Pod, selector: {app: x}}]\n".to_owned(), "app", "matchLabels"),
    ] {
        let text = format!("{HEAD}{spec}");
        let rules = load(&text);
        let found: Vec<_> =
            rules.diagnostics.iter().map(|one| (&text[one.span.clone().unwrap()], one.to_string())).collect();
        assert!(
            rules.has(Level::Suspect)
                && matches!(&found[..], [(under, message)] if *under == caret && message.contains(says)),
            "{spec}{found:#?}"
        );
    }
}

#[test]
fn the_caret_finds_the_right_one_of_several_equal_words() {
    let rules = load(&format!("{HEAD}  vars:\n    a: \"uper\\t${{{{ 'uper' | uper }}}}\"\n"));
    assert_eq!(rules.diagnostics[0].position(), Some((7, 28)));
}

#[test]
fn only_a_patch_may_have_a_status_without_a_warning() {
    for (keys, status, levels) in [
        ("ownership: Patch", "{replicas: 1}", vec![]),
        ("ownership: Patch", "{conditions: [{type: Gate}]}", vec![Level::Suspect]),
        ("ownership: Once", "{replicas: 1}", vec![Level::Warning]),
    ] {
        let rules = load(&format!("{HEAD}{}      status: {status}\n", child(keys, "paused: true")));
        assert_eq!(Vec::from_iter(rules.diagnostics.iter().map(|one| one.level)), levels, "{keys} {status}");
    }
}

#[test]
fn a_patch_of_a_label_that_the_selector_reads_is_a_warning_if_an_opt_out_would_withdraw_it() {
    let warnings = |on_delete: &str| {
        let parent =
            "kind: App, onUnselect: Delete, selector: {matchExpressions: [{key: done, operator: DoesNotExist}]},";
        let object = "{apiVersion: example.com/v1, kind: App, metadata: {name: a, labels: {done: a, other: b}}}";
        let children = format!("  children: [{{id: a, ownership: Patch, onDelete: {on_delete}, object: {object}}}]");
        let rules = load(&(HEAD.replace("kind: App,", parent) + &children));
        rules.diagnostics.iter().filter(|one| one.message.contains("the selector reads this label")).count()
    };
    assert_eq!(["Delete", "Orphan"].map(warnings), [1, 0]);
}

#[test]
fn what_may_be_meant_is_only_a_warning() {
    let rules = load(&format!("{HEAD}{}      status: {{}}\n", child("", "paused: yes")));
    let messages: Vec<_> = rules.diagnostics.iter().map(|one| (one.level, one.message.as_str())).collect();
    assert_eq!(
        messages,
        [(Level::Warning, "`yes` reads as true"), (Level::Warning, "a child's `status` is never written")]
    );
}

#[test]
fn a_constraint_that_is_malformed_or_unlike_helms_is_reported_and_still_runs() {
    for (constraint, level) in [("1.2.3.4", Some(Level::Suspect)), ("~0.0.0", Some(Level::Warning)), (">=1.29-0", None)]
    {
        let rules =
            load(&format!("{HEAD}{}", child(&format!("when: semver_compare('1', '{constraint}')"), "paused: true")));
        assert_eq!((rules.diagnostics.first().map(|one| one.level), rules.programs().count()), (level, 1));
    }
}

#[test]
fn every_mistake_is_reported_at_once() {
    let text = format!("{HEAD}  suspend: maybe\n{}", child("whn: true\n    when: parent.spec.x | nope", "replica: 1"));
    assert_eq!(load(&text).diagnostics.len(), 5);
}

#[test]
fn a_near_miss_is_an_error_and_a_stranger_is_skipped() {
    for (from, to) in [
        ("Reconciler", "reconciler"),
        ("Reconciler", "Reconcilier"),
        ("v1alpha1", "v1"),
        ("evenkeel.dev", "evenkeel.io"),
        ("apiVersion: even", "apiversion: even"),
    ] {
        assert!(load(&HEAD.replace(from, to)).has(Level::Error), "{to}");
    }
    let strangers = "---\nresources: [a.yaml]\n---\n---\n{apiVersion: other.io/v1, kind: Reconciler, metadata: {name: a}}\n---\n- 1\n";
    let rules = load(&format!("{HEAD}{strangers}"));
    assert!(rules.diagnostics.is_empty() && rules.programs().count() == 1);
    assert_eq!(load(&format!("{HEAD}---\n{HEAD}")).programs().count(), 0);
}

#[test]
fn scalars_read_as_kubectl_reads_them() {
    let written = "[yes, n, Off, yEs, 0644, 089, 0o644, 0x1F, 1_000, 1e3, 1.0, 1.10, -7, 12:30, 2001-01-01, '0644', !!str 1, ~, {on: 1}, 1.2.3]";
    let expected = serde_json::json!([true, false, false, "yEs", 420, 89, 420, 31, 1000, 1000, 1, 1.1, -7, "12:30", "2001-01-01", "0644", "1", null, {"true": 1}, "1.2.3"]);
    let read = |text: &str| load(text).files.documents[0].value["a"].clone();
    assert_eq!(read(&format!("a: {written}")), expected);
    let awkward = [
        "yes", "y", "On", "0644", "089", "1_000", "1e3", "0x1F", "0b1", "+1", ".5", "", "~", " a", "a: b", "a #b",
        "a\n", "\ta\n b", "<<", "\u{1b}", "a\r\nb", "\u{85}",
    ];
    let strings = serde_json::json!({"a": {"list": awkward, "keys": awkward.iter().map(|key| (*key, 1)).collect::<BTreeMap<_, _>>()}});
    assert_eq!(
        read(&crate::definition::yaml::to_string(&strings)),
        strings["a"],
        "what is written reads back the same"
    );
}

#[test]
fn arbitrary_edits_of_a_definition_never_panic_the_loader() {
    let original = include_str!("../../examples/webapp/reconciler.yaml");
    let pieces = [
        "", "\n", "  ", "- ", ": ", "&a ", "*a", "<<: ", "[", "}", "${{", "${%", "é", "\u{0}", "'", "!", "---\n", "|",
        "7", "null", "[]", "{}",
    ];
    let (mut random, mut loaded) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..1500 {
        let mut text = original.to_owned();
        for _ in 0..random.usize(1..3) {
            let start = text.floor_char_boundary(random.usize(..text.len()));
            let end = if random.bool() { text[start..].find('\n').map_or(start, |rest| start + rest) } else { start };
            text.replace_range(start..end, pieces[random.usize(..pieces.len())]);
        }
        let rules = load(&text);
        crate::definition::report(&rules.diagnostics, crate::definition::Format::Text);
        loaded += rules.programs().count();
    }
    assert!(loaded > 50, "only {loaded} loaded, so little was tried");
}

#[test]
fn ten_times_the_definition_allocates_at_most_twelve_times_the_memory() {
    let lines = |head: &str, line: &str, count: usize| {
        let numbered =
            (0..count).map(|number| line.replace('#', &number.to_string()).replace('+', &(number + 1).to_string()));
        format!("{head}{}", numbered.collect::<String>())
    };
    let (text, map) = (format!("{HEAD}  vars:\n    a: |\n"), format!("{HEAD}  vars:\n    a:\n"));
    let children = format!("{HEAD}  children:\n");
    for (head, line) in [
        (&*text, "      ${{ parent.spec.image }} {{ $labels.x }}\n"),
        (&text, "      ${% set name# = vars.b %}\n"),
        (&text, "      ${{ 1 | unknown# }} {{ parent.x }}\n"),
        (&map, "      key#: yes\n"),
        (HEAD, "  unknown#: 1\n"),
        (&children, "  - {id: c#, dependsOn: [c+], object: {apiVersion: v1, kind: Secret, metadata: {name: c#}}}\n"),
        ("", &format!("---\n{}", HEAD.replace("{name: a}", "{name: a#}").replace("App", "App#"))),
    ] {
        let cost = |count| {
            let text = lines(head, line, count);
            let check = || drop(crate::definition::report(&load(&text).diagnostics, Default::default()));
            allocation_counter::measure(check).bytes_total
        };
        // The first use sets up what all share.
        let [_, small, large] = [1, 40, 400].map(cost);
        assert!(large <= 12 * small, "{line}: {small} bytes, then {large}");
    }
}

#[test]
fn a_var_sees_the_names_that_are_bound_where_it_is_read() {
    for (template, is_sound) in [
        ("${% set x = 1 %}${{ vars.a }}.", true),
        ("${{ vars.a }}${% set x = 1 %}", false),
        ("${% for x in [] %}${% for x in [] %}${% endfor %}${{ vars.a }}${% endfor %}", true),
        ("${% for x in [] %}${% endfor %}${{ vars.a }}", false),
        ("${% with x = 1 %}${% endwith %}${% with x = 2 %}${{ vars.a }}${% endwith %}", true),
    ] {
        let rules = load(&format!("{HEAD}  vars: {{a: '${{{{ x }}}}'}}\n  status: {{fields: {{a: '{template}'}}}}\n"));
        assert_eq!(!rules.has(Level::Error), is_sound, "{template}");
    }
}

#[test]
fn a_secret_reaches_the_kinds_that_read_more_than_its_name() {
    let entry = |id: &str, kind: &str, value: &str| {
        let metadata = format!("{{name: a, annotations: {{a: '${{{{ {value} }}}}'}}}}");
        format!("  - {{id: {id}, object: {{apiVersion: a.io/v1, kind: {kind}, metadata: {metadata}}}}}\n")
    };
    let children = [
        entry("second", "Second", "children.first.spec.a"),
        entry("first", "First", "vars.key"),
        entry("named", "Named", "inputs.login.metadata.name ~ children.first.metadata.uid"),
    ];
    for (kind, covered) in [("Secret", true), ("'${{ parent.spec.image }}'", true), ("ConfigMap", false)] {
        let input = format!("  inputs: [{{id: login, apiVersion: v1, kind: {kind}, name: a}}]\n");
        let var = "  vars: {key: '${{ inputs.login.data.key }}'}\n";
        let rules = load(&format!("{HEAD}{input}{var}  children:\n{}", children.concat()));
        let secrecy = &rules.programs().next().unwrap().secrecy;
        let covers =
            ["First", "Second", "Named"].map(|kind| secrecy.covers(&crate::model::GroupKind::new("a.io", kind)));
        assert_eq!((covers, secrecy.is_needed()), ([covered, covered, false], covered), "{kind}");
    }
}

#[test]
fn on_error_without_its_dollar_stays_an_ordinary_key_and_is_warned_of() {
    let fields = "{$for: a in parent.spec, onError: Skip, $do: {}}";
    let rules = load(&format!("{HEAD}  status: {{fields: {fields}}}\n"));
    assert!(!rules.has(Level::Suspect) && rules.diagnostics[0].to_string().contains("did you mean `$onError`?"));
    let status = rules.programs().next().unwrap().status.as_ref().unwrap();
    assert!(!status.can_skip && status.fields.as_ref().unwrap().entry("onError").is_some());
}
