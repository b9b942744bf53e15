//! In each case, `«…»` marks the place of an error and `‹…›` that of a warning. Nothing else may be reported.

use super::{diagnostics, files};
use crate::{definition::Level, typing::Schemas};

const HEAD: &str = r#"apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata: {name: site}
spec:
  libraries: [shared]
  parent:
    apiVersion: example.com/v1
    kind: Site
    crd:
      fields:
        image: string | required=true
        size: integer | default=1
        tier: string | enum=basic,premium default=basic
        hosts: "[]Host | default=[]"
        env: map[string]string | default={}
        note: string
        extra: object | default={}
      statusFields:
        url: string
      types:
        Host: {name: string | required=true, port: integer}
"#;

const LIBRARY: &str = "apiVersion: evenkeel.dev/v1alpha1
kind: Library
metadata: {name: shared}
spec:
  templates:
    same: {params: {value: any}, template: '${{ params.value }}'}
    port: {params: {number: integer}, template: {containerPort: '${{ params.number }}'}}
  groups:
    account:
      children: [{id: account, object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}}]
";

/// The marked places of a text, and the text without its marks.
fn unmarked(marked: &str) -> (Vec<(bool, usize)>, String) {
    let (mut places, mut text) = (vec![], String::new());
    for c in marked.chars() {
        match c {
            '«' | '‹' => places.push((c == '«', text.len())),
            '»' | '›' => {}
            _ => text.push(c),
        }
    }
    (places, text)
}

fn mismatch(marked: &[&str]) -> Option<String> {
    let (expected, texts): (Vec<_>, Vec<_>) = marked.iter().map(|text| unmarked(text)).unzip();
    let names = ["a.yaml", "b.yaml", "c.yaml"];
    let all = diagnostics(
        files(&Vec::from_iter(names.into_iter().zip(texts.iter().map(|it| &**it)))),
        None,
        &Schemas::default(),
    );
    let of = |name| {
        all.iter()
            .filter(move |it| it.source.name == name)
            .map(|it| (it.level > Level::Warning, it.span.clone().unwrap().start))
    };
    let found: Vec<Vec<_>> = names.into_iter().take(marked.len()).map(|name| of(name).collect()).collect();
    let all: Vec<_> = all.iter().map(|it| format!("{:?} {it}", it.level)).collect();
    (found != expected).then(|| format!("{}\ngives {all:#?}", marked.concat().replace(HEAD, "").replace(LIBRARY, "")))
}

fn assert_all(mismatches: impl Iterator<Item = Option<String>>) {
    let all: Vec<_> = mismatches.flatten().collect();
    assert!(all.is_empty(), "{}", all.join("\n\n"));
}

/// A definition whose child is a Pod. The case has its vars, more keys of the entry, and more keys of its container.
fn pod(vars: &str, entry: &str, container: &str) -> String {
    let indented =
        |text: &str, width: usize| text.lines().map(|line| format!("{:width$}{line}\n", "")).collect::<String>();
    format!(
        "{HEAD}  vars:\n{}  children:\n    - id: pod\n{}      object:\n        apiVersion: v1\n        kind: Pod\n        \
         metadata: {{name: a}}\n        spec:\n          containers:\n            - name: app\n{}",
        indented(vars, 4),
        indented(entry, 6),
        indented(container, 14)
    )
}

fn assert_pods(cases: &[(&str, &str, &str)]) {
    assert_all(cases.iter().map(|(vars, entry, container)| mismatch(&[&pod(vars, entry, container), LIBRARY])));
}

#[test]
fn a_type_is_followed_through_loops_filters_and_vars() {
    assert_pods(&[
        ("", "forEach: parent.spec.hosts", "image: ${{ item.«nmae» }}"),
        ("", "forEach: parent.spec.env", "image: ${{ item.«vaule» }}"),
        ("", "forEach: «parent.spec.size»", ""),
        ("", "forEach: parent.spec.hosts", "image: ${{ loop.«indx» }}"),
        ("name: ${{ item.«nmae» }}", "forEach: parent.spec.hosts", "image: ${{ vars.name }}"),
        ("", "", "image: ${{ (parent.spec.hosts | sort(attribute='name') | first).«nmae» }}"),
        ("", "", "args: ${{ parent.spec.hosts | map(attribute='‹nmae›') }}"),
        ("", "", "image: ${% for host in parent.spec.hosts %}${{ host.«nmae» }}${% endfor %}"),
        ("", "", "args: [{$for: 'key, «value» in parent.spec.env', $do: '${{ value }}'}]"),
        ("", "", "args: [{$for: 'key, value in parent.spec.env | items', $do: '${{ value.«x» }}'}]"),
        ("limits: {cpu: 1}", "", "image: ${{ vars.limits.«cup» }}"),
        ("limits: {cpu: 1}", "", "image: ${{ vars.limits.‹memory› }}"),
        ("", "", "image: a-${{ «parent.spec.hosts» }}"),
        ("", "", "image: ${{ «parent.spec.size» | b64decode }}"),
        ("", "", "image: ${{ parent.spec.image | «replace»('a') }}"),
        ("", "readyWhen: condition(self, 'Ready').«staus» == 'True'", ""),
    ]);
}

#[test]
fn a_value_is_checked_where_it_lands_and_reported_where_it_is_written() {
    assert_pods(&[
        ("policy: «IfNotPresnt»", "", "imagePullPolicy: ${{ vars.policy }}"),
        ("", "", "imagePullPolicy: ‹Sometimes›"),
        ("", "", "imagePullPolicy: ‹${{ parent.spec.tier }}›"),
        ("", "", "imagePullPolicy: ${{ «'Alwys'» if parent.spec.size > 1 else 'Never' }}"),
        ("base: {«stdn»: true}", "", "$merge: vars.base"),
        ("base: {‹somethingNewer›: true}", "", "$merge: vars.base"),
        ("base: {stdin: «3»}", "", "$merge: merge(vars.base, dict(tty=true))"),
        ("", "", "ports: «${{ parent.spec.size }}»"),
        ("", "", "tty: «${{ parent.spec.image }}»"),
        ("", "", "ports: [{‹name›: web}]"),
        ("", "", "$merge: «parent.spec.hosts»"),
        ("", "", "resources: {limits: \"${{ {'cpu': «'lots'»} }}\"}"),
        ("", "", "securityContext: {$use: shared.same, $with: {value: {‹privilegd›: true}}}"),
        ("", "", "ports: [{$use: shared.port, $with: {number: «'${{ parent.spec.image }}'»}}]"),
    ]);
}

#[test]
fn conditions_and_comparisons_are_checked() {
    assert_pods(&[
        ("", "when: «parent.spec.tier»", ""),
        ("", "when: parent.spec.tier == ‹'premuim'›", ""),
        ("", "when: parent.spec.tier in ['basic', ‹'gold'›]", ""),
        ("", "when: parent.spec.size == ‹'3'›", ""),
        ("", "when: parent.spec.size > «'3'»", ""),
        ("", "readyWhen: self.status.phase == ‹'Runing'›", ""),
        ("", "readyWhen: kstatus(self).status == ‹'Ready'›", ""),
        ("", "dependsOn: [«pod»]", ""),
    ]);
}

#[test]
fn an_optional_field_needs_a_guard_only_where_it_would_stall() {
    assert_pods(&[
        ("", "", "image: ${{ parent.spec.‹note› }}-${{ parent.spec.note }}"),
        ("note: ${{ parent.spec.‹note› }}", "", "image: ${{ vars.note }}"),
        ("", "forEach: parent.spec.hosts", "image: ${{ item.‹port› }}"),
        ("", "", "image: ${{ parent.metadata.‹annotations›.a }}"),
        ("", "", "image: ${{ parent.spec.note | upper | default('a') }}"),
        ("note: ${{ parent.spec.note }}", "", "image: ${{ vars.note | default('a') }}"),
        ("has: ${{ parent.spec.note is defined }}", "when: vars.has", "image: ${{ parent.spec.note }}"),
        ("", "", "image: ${{ parent.spec.note if 'note' in parent.spec }}"),
        ("", "", "image: {$if: parent.spec.note is defined, $then: '${{ parent.spec.note }}'}"),
        ("", "forEach: parent.spec.hosts | selectattr('port', 'defined')", "image: ${{ item.port }}"),
        ("", "readyWhen: parent.spec.note == 'a'", ""),
        ("", "", "image: ${{ children.pod.status.podIP | default('') }}"),
    ]);
    let required =
        pod("", "", "image: ${{ parent.spec.note }}") + "  preconditions: [{require: parent.spec.note != ''}]\n";
    assert_eq!(mismatch(&[&required, LIBRARY]), None);
}

#[test]
fn what_may_be_right_is_not_reported() {
    assert_pods(&[
        ("", "", "image: ${{ parent.spec.extra.anything[0].goes }}"),
        ("", "", "image: ${{ parent.spec.size }}"),
        ("settings: {a: 1}", "", "image: ${{ vars.settings.later | default('a') }}"),
        ("", "forEach: [{name: a, port: 1}, {name: b}]", "image: ${{ item.port | default(item.name) }}"),
        ("base: {stdn: true}", "", "$merge: vars.base | omit('stdn')"),
        ("", "", "$merge: parent.spec.extra\nreadinessProbe: {httpGet: {path: /}}"),
        ("base: {readinessProbe: {httpGet: {port: 1}}}", "", "$merge: vars.base\nreadinessProbe: {httpGet: {path: /}}"),
        ("tls: {enabled: false}", "", "image: ${{ vars.tls.secret if vars.tls.enabled else 'a' }}"),
        ("suffix: ${{ none }}", "", "image: a${% if vars.suffix is not none %}-${{ vars.suffix }}${% endif %}"),
        ("port: auto", "", "ports: [{containerPort: 1, hostPort: \"${{ vars.port if vars.port != 'auto' }}\"}]"),
        ("", "", "ports: [{containerPort: '${{ parent.spec.size > 1 and 443 or 80 }}'}]"),
        ("", "forEach: [{tls: false}]\nwhen: item.tls", "image: ${{ item.secret }}"),
        ("", "forEach: [[tcp, TCP]]", "ports: [{containerPort: 1, protocol: '${{ item[1] }}'}]"),
        ("", "forEach: null", "image: ${{ children.pod.metadata.name | default('a') }}"),
        ("", "forEach: [a]", "env: [{$if: item is mapping, $then: {name: a, valueFrom: '${{ item }}'}}]"),
        ("full: ${{ item.name }}", "forEach: [a]", "image: ${{ vars.full if item is mapping else item }}"),
        ("", "when: parent.spec.tier != 'basic'", "imagePullPolicy: ${{ parent.spec.tier }}"),
        ("tls: {}", "when: false", "image: ${{ vars.tls.host }}"),
        ("tls: {used: false}", "forEach: parent.spec.hosts if vars.tls.used else []", "image: ${{ vars.tls.host }}"),
        ("", "ownership: Patch", "ports: [{name: web}]"),
        ("name: ${{ item if item is string else item.name }}", "forEach: [a]", "image: ${{ vars.name }}"),
        ("", "when: parent.spec.size == 1 or fail('no')", "imagePullPolicy: ''"),
        ("", "", "image: ${% set a = 1 %}${% if true %}${% set a = dict(b=1) %}${% endif %}${{ a.b }}"),
        ("", "", "args: [{$for: 'host in parent.spec.hosts', $do: [--host, '${{ host.name }}']}]"),
    ]);
}

#[test]
fn a_mistake_in_a_library_shows_there_with_its_call() {
    let library = LIBRARY.replace("containerPort: '${{ params.number }}'", "containerPort: 1, protocol: «tcp»");
    let definition = pod("", "", "ports: [{$use: shared.port}]");
    assert_eq!(mismatch(&[&definition, &library]), None);
    let all =
        diagnostics(files(&[("a.yaml", &definition), ("b.yaml", &unmarked(&library).1)]), None, &Schemas::default());
    assert_eq!(all[0].calls[0].source.name, "a.yaml");

    let reads_group = format!(
        "{HEAD}  children: [{{id: web, $use: shared.account}}]\n  vars: {{account: '${{{{ children.web_account }}}}'}}\n  \
         status: {{fields: {{url: '${{{{ vars.account.«secrts»[0].name }}}}'}}}}"
    );
    assert_eq!(mismatch(&[&reads_group, LIBRARY]), None);
}

#[test]
fn samples_and_tests_are_checked_against_their_kinds() {
    let site = |rest: &str| format!("{{apiVersion: example.com/v1, kind: Site, metadata: {{name: a}}, {rest}}}");
    let test = |step: &str| {
        format!(
            "{{apiVersion: evenkeel.dev/v1alpha1, kind: Test, metadata: {{name: a}}, spec: {{steps: [{{{step}}}]}}}}"
        )
    };
    let cases = [
        site("spec: {image: a, «sise»: 2, tier: «gold»}"),
        site("‹spec›: {size: «'2'»}"),
        site("spec: {image: a, size: '${SIZE}'}"),
        site("spec: {}").replace("kind", "‹knd›"),
        test(&format!("expect: [{}]", site("‹$asert›: 'false', status: {‹ulr›: null}"))),
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {replcas: a}}".into(),
        test(&format!("expect: [{}]", site("status: {«ulr»: a, gone: null}"))),
        test(&format!("expect: [{}]", site("$assert: self.spec.«sise» == before.spec.size"))),
        test(&format!("apply: [{}], expect: [{}]", site("‹spec›: {size: 1}"), site("spec: {size: 1}"))),
        test(&format!(
            "edit: [{{patch: {{parent: {{crd: {{fields: {{old: string}}}}}}}}}}], expect: [{}]",
            site("spec: {old: a}")
        )),
    ];
    assert_all(cases.iter().map(|case| mismatch(&[&pod("", "", ""), LIBRARY, case])));
}

#[test]
fn a_value_that_is_wrapped_again_and_again_overflows_nothing() {
    let text = "${% set a = 1 %}".to_owned() + &"${% set a = [[[[[[[[a]]]]]]]] %}".repeat(3000);
    assert_eq!(mismatch(&[&pod("", "", &format!("image: a{text}")), LIBRARY]), None);
}

#[test]
fn vars_that_multiply_the_work_end_in_silence() {
    let level = |n: usize| {
        format!(
            "v{n}: [{{$for: 'x in [item, item]', $do: {{a: '${{{{ [x, vars.v{0}] }}}}', b: [{{$for: 'x in [1]', $do: '${{{{ vars.v{0} }}}}'}}]}}}}]\n",
            n + 1
        )
    };
    let vars = (0..30).map(level).collect::<String>() + "v30: ${{ x }}";
    assert_eq!(mismatch(&[&pod(&vars, "forEach: [1]", "image: ${{ vars.v0 | sha256 }}"), LIBRARY]), None);
}
