//! Kyverno's policies, imported and rendered without a cluster.

use super::{assert_refused, errors, import, names, rendered};
use crate::{commands::Folder, support::*};

pub const IN_NAMESPACES: &str = "match: {any: [{resources: {kinds: [Namespace]}}]}";
const MARKER: &str = "generate: {apiVersion: v1, kind: ConfigMap, name: '{{request.name}}', namespace: out, data: {}}";

/// With one rule, which is on line 6.
pub fn policy(rule: &str) -> String {
    format!(
        "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {{name: p}}\nspec:\n  rules:\n  - {{name: r, {rule}}}\n"
    )
}

fn generating(spec: &str) -> String {
    let matched =
        "resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}]";
    format!(
        "apiVersion: policies.kyverno.io/v1\nkind: GeneratingPolicy\nmetadata: {{name: p}}\nspec:\n  matchConstraints: {{{matched}}}\n{spec}"
    )
}

const OBJECTS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}, annotations: {to: 'x,z'}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: base}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, labels: {tier: gold}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: key, namespace: base, labels: {share: 'yes'}}, data: {a: YQ==}}
---
{apiVersion: v1, kind: Secret, metadata: {name: private, namespace: base}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: base, labels: {share: 'yes'}}, data: {gold: '9'}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web-1, namespace: shop, labels: {app: web, size: 2Gi}}, spec: {replicas: 0,
  template: {spec: {containers: [{name: a, image: 'r.io/a:1', ports: [{containerPort: 80}, {containerPort: 81}]}, {name: b, image: b}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: db, namespace: base, annotations: {team: red}}, spec: {replicas: 3,
  template: {spec: {containers: [{name: c, image: c}]}}}}
";

/// The Deployments for which the rule generates something.
async fn triggers(rule: &str) -> String {
    names(&policy(&format!("{rule}, {MARKER}")), OBJECTS).await.join(" ").replace("ConfigMap/out/", "")
}

#[tokio::test]
async fn match_and_exclude_choose_what_kyverno_chooses() {
    let resources = |filter| format!("match: {{resources: {{kinds: [Deployment], {filter}}}}}");
    let excluded =
        |block| format!("match: {{any: [{{resources: {{kinds: [apps/v1/Deployment]}}}}]}}, exclude: {block}");
    for (rule, expected) in [
        (resources("names: ['w?b-*', nothing]"), "web-1"),
        (resources("namespaces: [base, other]"), "db"),
        (resources("annotations: {team: 'r*'}"), "db"),
        (resources("selector: {matchLabels: {app: '?*'}, matchExpressions: [{key: size, operator: Exists}]}"), "web-1"),
        (resources("namespaceSelector: {matchLabels: {tier: '*'}}"), "web-1"),
        (resources("operations: [CREATE]"), "db web-1"),
        (excluded("{any: [{resources: {names: [db]}}, {resources: {namespaces: [shop]}}]}"), ""),
        (excluded("{all: [{resources: {names: [db]}}, {resources: {namespaces: [shop]}}]}"), "db web-1"),
        (excluded("{any: [{resources: {kinds: [Pod]}}, {resources: {operations: [DELETE]}}]}"), "db web-1"),
        (excluded("{resources: {}}"), "db web-1"),
        (excluded("{any: [{resources: {namespaces: [], name: '', kinds: null}}]}"), "db web-1"),
        (excluded("{resources: {kinds: [apps/v1beta1/Deployment]}}"), "db web-1"),
        (excluded("{resources: {selector: {}}}"), ""),
        (
            "match: {any: [{resources: {kinds: [Deployment], name: db}}, {resources: {kinds: [Namespace]}}]}".into(),
            "base db shop",
        ),
    ] {
        assert_eq!(triggers(&rule).await, expected, "{rule}");
    }
}

#[tokio::test]
async fn preconditions_hold_where_they_hold_in_kyverno() {
    let images = "request.object.spec.template.spec.containers[].image";
    for (key, operator, value, expected) in [
        ("request.object.spec.replicas", "Equals", json!("3"), "db"),
        ("request.object.spec.replicas", "GreaterThan", json!(0), "db"),
        ("request.object.spec.replicas", "AnyIn", json!([0, 1]), "web-1"),
        ("request.object.metadata.labels.app || ''", "NotEquals", json!("w*"), "db"),
        ("request.object.metadata.labels.size || '0'", "Equals", json!("2048Mi"), "web-1"),
        ("request.operation || 'BACKGROUND'", "NotEquals", json!("DELETE"), "db web-1"),
        ("request.object.metadata.labels.size || 'none'", "Equals", json!("2147483648"), "web-1"),
        ("request.object.metadata.labels.app == 'web' || request.name == 'db'", "Equals", json!(true), "db web-1"),
        ("'r.io/*'", "AnyIn", json!(format!("{{{{ {images} }}}}")), "web-1"),
        (images, "AnyIn", json!(["r.io/*"]), "web-1"),
        (images, "AllIn", json!(["b", "c"]), "db"),
        (images, "AnyNotIn", json!(["b", "c"]), "web-1"),
        (images, "AllNotIn", json!("b"), "db"),
        ("request.namespace", "AnyIn", json!("{{ split('base,x', ',') }}"), "db"),
    ] {
        let condition = json!({"key": format!("{{{{ {key} }}}}"), "operator": operator, "value": value});
        let rule = format!("match: {{resources: {{kinds: [Deployment]}}}}, preconditions: {{all: [{condition}]}}");
        assert_eq!(triggers(&rule).await, expected, "{condition}");
    }
}

#[tokio::test]
async fn a_wildcard_that_kyverno_keeps_from_matching_a_number_gets_a_warning() {
    for (pattern, differs) in [("*", true), ("?*", true), ("1.*", true), ("*Gi", true), ("w*", false), ("12", false)] {
        let test = format!("preconditions: [{{key: '{{{{request.name}}}}', operator: NotEquals, value: '{pattern}'}}]");
        let output = import(&policy(&format!("{IN_NAMESPACES}, {test}, {MARKER}"))).await.exits(0);
        assert_eq!(output.stderr.contains("this wildcard also matches"), differs, "{pattern}");
    }
}

#[tokio::test]
async fn a_function_for_text_never_makes_a_word_of_a_null() {
    for call in ["to_upper(ARG)", "to_lower(ARG)", "trim(ARG, 'x')", "replace_all(ARG, 'x', 'y')"] {
        let key =
            format!("{{{{ request.object.spec.template.spec.containers[].{} }}}}", call.replace("ARG", "workingDir"));
        let condition = json!({"key": key, "operator": "AnyIn", "value": ["?*"]});
        let rule = format!("match: {{resources: {{kinds: [Deployment]}}}}, preconditions: [{condition}]");
        let definition = import(&policy(&format!("{rule}, {MARKER}"))).await.exits(0).stdout;
        let folder = Folder::new().with("rules.yaml", definition).with("objects.yaml", OBJECTS);
        let output = folder.run("render rules.yaml -f objects.yaml").await.exits(1);
        assert!(output.stderr.contains("RenderError") && !output.stdout.contains("namespace: out"), "{output:?}");
    }
}

#[tokio::test]
async fn jmespath_gives_what_it_gives_in_kyverno() {
    let cases = [
        ("{{ request.object.spec.replicas || `5` }}", json!(0)),
        ("{{ request.object.spec.paused || 'no' }}", json!("no")),
        ("{{ request.object.metadata.labels.none || request.name }}", json!("web-1")),
        ("{{ !(request.object.spec.replicas) }}", json!(false)),
        ("{{ containers[].ports[].containerPort }}", json!([80, 81])),
        ("{{ request.object.spec.template.spec.[initContainers, containers][].name }}", json!(["a", "b"])),
        ("{{ length(request.object.spec.template.spec.[initContainers, containers][]) }}", json!(2)),
        ("{{ request.object.metadata.labels.sync != 'off' || request.name == 'db' }}", json!(true)),
        ("{{ untyped.volumes[].secret.name }}", json!(["s"])),
        ("{{ untyped.volumes[?to_string(port) == '80'].id || `[]` }}", json!([2])),
        ("{{ untyped.volumes[?!live].id }}", json!([1, 2])),
        ("{{ untyped.volumes[*].[port, id] | [*][1] }}", json!([1, 2, 3])),
        ("{{ untyped.volumes[].[id, port][] | length(@) }}", json!(4)),
        ("{{ trim(replace_all(to_lower('-A.B-'), '.', '/'), '-') }}", json!("a/b")),
        ("{{ untyped.volumes[0].live || 'fallback' }}", json!("fallback")),
        ("{{ containers[*].ports[0].containerPort }}", json!([80])),
        ("{{ containers[?ports].name | [0] }}", json!("a")),
        ("{{ containers[?name != 'a' && image == 'b'].[name, image] }}", json!([["b", "b"]])),
        ("{{ containers[].{id: to_upper(name)} }}", json!([{"id": "A"}, {"id": "B"}])),
        ("{{ containers[?ports[?containerPort > `80`]].name }}", json!(["a"])),
        ("{{ containers[-1].name }}-{{ length(containers) }}", json!("b-2")),
        ("is {{ containers[].name }}", json!(r#"is ["a","b"]"#)),
        ("{{ request.object.spec.replicas }}\n", json!("0\n")),
        (r#"{{ settings.data."{{ tier }}" }}"#, json!("9")),
        ("{{ join('/', ['{{ tier }}', request.namespace]) }}", json!("gold/shop")),
        ("{{ shared }}", json!(["key"])),
        ("{{ absent }}", json!("fallback")),
        (r"\{{ not ours }} \$(HOME) ${HOME}", json!("{{ not ours }} $(HOME) ${HOME}")),
    ];
    let context = parse(
        "
- {name: containers, variable: {jmesPath: request.object.spec.template.spec}}
- {name: containers, variable: {jmesPath: containers.containers}}
- {name: settings, configMap: {namespace: base, name: settings}}
- {name: tier, apiCall: {urlPath: '/api/v1/namespaces/{{request.namespace}}', jmesPath: metadata.labels.tier}}
- {name: shared, apiCall: {urlPath: '/api/v1/secrets?labelSelector=share=yes', jmesPath: 'items[].metadata.name'}}
- {name: absent, apiCall: {urlPath: /api/v1/namespaces/base/secrets/none, jmesPath: type, default: fallback}}
- name: untyped
  variable:
    value: '{\"volumes\": [{\"id\": 1, \"live\": false, \"secret\": {\"name\": \"s\"}}, {\"id\": 2, \"port\": 80}, {\"id\": 3, \"live\": 0}]}'
    jmesPath: parse_json(@)
- {name: unread, imageRegistry: {reference: anything}}",
    );
    let spec: serde_json::Map<_, _> =
        cases.iter().enumerate().map(|(at, (it, _))| (format!("v{at}"), json!(it))).collect();
    let generate =
        json!({"apiVersion": "x.io/v1", "kind": "Out", "name": "o", "namespace": "out", "data": {"spec": spec}});
    let rule =
        format!("match: {{resources: {{kinds: [Deployment], name: web-1}}}}, context: {context}, generate: {generate}");
    let children = rendered(&policy(&rule), OBJECTS).await;
    for (at, (text, expected)) in cases.iter().enumerate() {
        assert_eq!(children["Out/out/o"]["spec"][format!("v{at}")], *expected, "{text}");
    }
}

#[tokio::test]
async fn a_default_never_stands_in_for_an_object_of_the_context_that_does_not_exist() {
    let rule = |name| {
        let context = format!("context: [{{name: map, configMap: {{namespace: base, name: {name}}}}}]");
        let test = "preconditions: [{key: \"{{ map.data.stop || 'go' }}\", operator: Equals, value: go}]";
        format!("match: {{resources: {{kinds: [Deployment]}}}}, {context}, {test}")
    };
    assert_eq!((triggers(&rule("settings")).await, triggers(&rule("lost")).await), ("db web-1".into(), String::new()));
}

#[tokio::test]
async fn a_list_of_sources_waits_for_the_object_that_chooses_them() {
    let context = "context: [{name: map, configMap: {namespace: base, name: lost}}]";
    let list =
        "cloneList: {namespace: base, kinds: [Secret], selector: {matchLabels: {a: \"{{ map.data.a || 'b' }}\"}}}";
    let cel = "generator.Apply('out', [resource.List('v1', 'secrets', resource.Get('v1', 'configmaps', 'base', 'map').data.?a.orValue('b'))])";
    for source in [
        policy(&format!("{IN_NAMESPACES}, {context}, generate: {{synchronize: true, namespace: out, {list}}}")),
        generating(&format!("  generate: [{{expression: \"{cel}\"}}]")),
    ] {
        let each = parse(&import(&source).await.exits(0).stdout)["spec"]["children"][0]["forEach"].to_string();
        assert!(each.contains(" if ") && each.contains(".kind == 'ConfigMap'"), "{each}");
    }
}

#[tokio::test]
async fn clones_go_everywhere_but_onto_their_sources() {
    let clone = "apiVersion: v1, kind: Secret, name: key, clone: {namespace: base, name: key}";
    let list = "cloneList: {namespace: base, kinds: [v1/Secret, ConfigMap], selector: {matchLabels: {share: 'yes'}}}";
    let at_home = |how| {
        policy(&format!("{IN_NAMESPACES}, generate: {{synchronize: true, namespace: '{{{{request.name}}}}', {how}}}"))
    };
    let children = rendered(&at_home(clone), OBJECTS).await;
    assert_eq!((children.len(), &children["Secret/shop/key"]["data"]), (1, &json!({"a": "YQ=="})));
    assert_eq!(names(&at_home(list), OBJECTS).await, ["ConfigMap/shop/settings", "Secret/shop/key"]);

    let for_each = |how| {
        let round = format!(
            "list: \"split(request.object.metadata.annotations.to, ',')\", namespace: '{{{{element}}}}', {how}, \
             preconditions: {{any: [{{key: '{{{{element}}}}', operator: NotEquals, value: z}}]}}"
        );
        policy(&format!(
            "match: {{resources: {{kinds: [Namespace], name: shop}}}}, generate: {{foreach: [{{{round}}}]}}"
        ))
    };
    assert_eq!(names(&for_each(clone), OBJECTS).await, ["Secret/x/key"]);
    assert_eq!(names(&for_each(list), OBJECTS).await, ["ConfigMap/x/settings", "Secret/x/key"]);
    let numbered = "apiVersion: v1, kind: ConfigMap, name: 'at-{{elementIndex}}', data: {}";
    assert_eq!(names(&for_each(numbered), OBJECTS).await, ["ConfigMap/x/at-0"]);
}

#[tokio::test]
async fn a_rule_that_counts_its_own_objects_keeps_the_one_that_it_made() {
    let context =
        "context: [{name: count, apiCall: {urlPath: /api/v1/namespaces/out/configmaps, jmesPath: 'length(items)'}}]";
    let rule = format!("match: {{resources: {{kinds: [Namespace], name: shop}}}}, {context}");
    let test = "preconditions: [{key: '{{count}}', operator: Equals, value: 0}]";
    let source = policy(&format!("{rule}, {test}, {}", MARKER.replace("data", "synchronize: true, data")));
    assert_eq!(names(&source, OBJECTS).await, ["ConfigMap/out/shop"]);
}

#[tokio::test]
async fn a_selector_for_kyvernos_labels_is_refused_and_a_read_of_them_is_warned_of() {
    let excluding =
        |selector| policy(&format!("{IN_NAMESPACES}, exclude: {{resources: {{selector: {selector}}}}}, {MARKER}"));
    for selector in [
        "{matchLabels: {app.kubernetes.io/managed-by: kyverno}}",
        "{matchExpressions: [{key: app.kubernetes.io/managed-by, operator: In, values: [a, kyverno]}]}",
        "{matchExpressions: [{key: generate.kyverno.io/policy-name, operator: Exists}]}",
    ] {
        assert_refused(&excluding(selector), &["6: this selects by a label of Kyverno"]).await;
    }
    let query =
        "context: [{name: a, apiCall: {urlPath: '/api/v1/secrets?labelSelector=generate.kyverno.io/policy-name=p'}}]";
    assert_refused(&policy(&format!("{IN_NAMESPACES}, {query}, {MARKER}")), &["6: this selects by a label"]).await;
    for (selector, warns) in [
        ("{matchLabels: {app.kubernetes.io/managed-by: Helm}}", false),
        ("{matchLabels: {app.kubernetes.io/managed-by: '?*'}}", true),
        ("{matchExpressions: [{key: app.kubernetes.io/managed-by, operator: Exists}]}", true),
    ] {
        let output = import(&excluding(selector)).await.exits(0);
        assert_eq!(output.stderr.contains("may read a label of Kyverno"), warns, "{output:?}");
    }
    let read = MARKER.replace("request.name", r#"request.object.metadata.labels."generate.kyverno.io/rule-name""#);
    let read = import(&policy(&format!("{IN_NAMESPACES}, {read}"))).await.exits(0);
    assert!(read.stderr.contains("may read a label of Kyverno"), "{read:?}");
}

#[tokio::test]
async fn what_a_synchronised_loop_deletes_and_kyverno_keeps_is_warned_of() {
    let round = "{list: '[request.name]', apiVersion: v1, kind: Secret, name: '{{element}}', namespace: out, data: {}}";
    let context = "context: [{name: map, configMap: {namespace: base, name: settings}}]";
    let test = "preconditions: [{key: '{{map.data.gold}}', operator: Equals, value: x}]";
    for synchronize in [true, false] {
        let generate = format!("generate: {{synchronize: {synchronize}, foreach: [{round}]}}");
        let output = import(&policy(&format!("{IN_NAMESPACES}, {context}, {test}, {generate}"))).await.exits(0);
        for warning in ["once that leaves the list", "a change of those can delete"] {
            assert_eq!(output.stderr.contains(warning), synchronize, "{output:?}");
        }
    }
}

#[tokio::test]
async fn another_object_that_chooses_what_is_generated_is_warned_of() {
    let context = "context: [{name: map, configMap: {namespace: base, name: settings}}]";
    let list = |label| {
        format!("cloneList: {{namespace: base, kinds: [ConfigMap], selector: {{matchLabels: {{a: '{label}'}}}}}}")
    };
    let secret =
        |name, value| format!("apiVersion: v1, kind: Secret, name: '{name}', data: {{stringData: {{a: '{value}'}}}}");
    let other = "{{map.data.gold}}";
    for (how, warns) in
        [(list(other), true), (list("b"), false), (secret(other, "b"), true), (secret("b", other), false)]
    {
        let rule = format!("{IN_NAMESPACES}, {context}, generate: {{synchronize: true, namespace: out, {how}}}");
        let output = import(&policy(&rule)).await.exits(0);
        assert_eq!(output.stderr.contains("a change of those can delete"), warns, "{output:?}");
    }
}

#[tokio::test]
async fn sixteen_rules_may_take_turns_with_one_object() {
    let generate = MARKER.replace("data", "synchronize: true, data");
    let rule = |tier: usize| {
        format!(
            "match: {{resources: {{kinds: [Pod], namespaceSelector: {{matchLabels: {{tier: t{tier}}}}}}}}}, {generate}"
        )
    };
    let source =
        |count| (1..count).fold(policy(&rule(0)), |all, at| all + &format!("  - {{name: r{at}, {}}}\n", rule(at)));
    import(&source(16)).await.exits(0);
    assert_eq!(
        errors(&import(&source(17)).await.exits(1))[0],
        "6: more than the limit of 16 rules generate this object"
    );
}

#[tokio::test]
async fn rules_that_trigger_each_other_must_agree_on_whether_they_skip_generated_objects() {
    let rule =
        |skips| format!("skipBackgroundRequests: {skips}, match: {{resources: {{kinds: [ConfigMap]}}}}, {MARKER}");
    let chained = import(&policy(&rule(false))).await.exits(0);
    assert!(!chained.stdout.contains("evenkeel.dev/definition"), "{chained:?}");
    let mixed = policy(&rule(false)) + &format!("  - {{name: s, {}}}\n", rule(true));
    assert_refused(&mixed, &["3: the policy generates its own triggers"]).await;
}

#[tokio::test]
async fn a_switch_of_the_generated_kind_under_another_name_still_switches() {
    let context = "context: [{name: map, configMap: {namespace: base, name: settings}}]";
    let test = "preconditions: [{key: '{{map.data.gold}}', operator: Equals, value: x}]";
    let source = policy(&format!("{IN_NAMESPACES}, {context}, {test}, {}", MARKER.replace("data", "clone: {}, data")));
    assert_eq!(
        parse(&import(&source).await.exits(0).stdout)["spec"]["children"][0]["when"],
        "inputs.map.data.gold == 'x'"
    );
}

#[tokio::test]
async fn a_generating_policy_writes_copies_and_repeats() {
    let spec = r#"
  matchConditions: [{name: gold, expression: "object.metadata.?labels.tier.orValue('') == 'gold'"}]
  variables:
    - {name: targets, expression: "object.metadata.annotations.to.split(',')"}
    - {name: key, expression: "resource.Get('v1', 'secrets', 'base', 'key')"}
    - {name: maps, expression: "resource.list('v1', 'configmaps', 'base')"}
  generate:
    - expression: generator.Apply(object.metadata.name, [variables.key, variables.maps])
    - expression: >-
        variables.targets.all(ns, ns == 'z' ? true : generator.Apply(ns, [{
          'apiVersion': dyn('v1'), 'kind': dyn('ServiceAccount'), 'metadata': dyn({'name': 'of-' + request.name})}]))
"#;
    let expected = ["ConfigMap/shop/settings", "Secret/shop/key", "ServiceAccount/x/of-shop"];
    assert_eq!(names(&generating(spec), OBJECTS).await, expected);
    let by_user = "  generate: [{expression: 'generator.Apply(request.userInfo.username, [])'}]";
    assert_refused(&generating(by_user), &["6: `request.userInfo` has no equivalent"]).await;
}

#[tokio::test]
async fn a_namespaced_policy_stays_in_its_namespace() {
    let source = |namespace| {
        let generate = MARKER.replace("namespace: out", &format!("namespace: {namespace}"));
        let source = policy(&format!("match: {{resources: {{kinds: [Deployment]}}}}, {generate}"));
        source.replace("ClusterPolicy", "Policy").replace("{name: p}", "{name: p, namespace: shop}")
    };
    assert_eq!(names(&source("shop"), OBJECTS).await, ["ConfigMap/shop/web-1"]);
    let definition = parse(&import(&source("'{{request.object.metadata.labels.app}}'")).await.stdout);
    assert_eq!(
        (&definition["metadata"]["name"], &definition["spec"]["allowNamespaces"]),
        (&json!("shop-p"), &Value::Null)
    );
    assert_refused(&source("other"), &["6: a namespaced policy cannot"]).await;
}

#[tokio::test]
async fn what_only_a_request_or_a_cluster_could_tell_is_refused() {
    let named = |name: &str| format!("{IN_NAMESPACES}, {}", MARKER.replace("{{request.name}}", name));
    let matching = |filter: &str| format!("match: {{any: [{filter}]}}, {MARKER}");
    for (rule, why) in [
        (named("{{request.userInfo.username}}"), "`request.userInfo` has no equivalent"),
        (named("{{serviceAccountName}}"), "`serviceAccountName` has no equivalent"),
        (named("{{to_string(request)}}"), "the admission request as a whole"),
        (named("{{time_now()}}"), "`time_now` has no equivalent"),
        (named("{{request.object.spec.finalizers[{{request.name}}]}}"), "this is not JMESPath, or has"),
        (named("{{request.object.spec.finalizers[99999999999]}}"), "this is not JMESPath"),
        (named(&format!("{{{{{}request.name}}}}", "!".repeat(3000))), "the expression is longer"),
        (named(&format!("{{{{request.object{}}}}}", ".a[*]".repeat(200))), "loops are nested deeper"),
        (named("$(./../namespace)"), "Kyverno reads `$(./../namespace)`"),
        (matching("{resources: {kinds: [Namespace]}, clusterRoles: [admin]}"), "`clusterRoles` has no equivalent"),
        (matching("{resources: {kinds: [Namespace], operations: [DELETE]}}"), "this has no equivalent"),
        (matching("{resources: {kinds: [Pod/exec]}}"), "`Pod/exec` is no kind"),
        (matching("{resources: {kinds: ['*']}}"), "`*` has no equivalent"),
        (matching("{resources: {kinds: [Widget]}}"), "it is not known what `Widget` stands for"),
        (matching("{resources: {kinds: [Namespace], nammes: [a]}}"), "`nammes` has no equivalent"),
    ] {
        assert_refused(&policy(&rule), &[&format!("6: {why}")]).await;
    }
    let with_crd = format!("{}---\n{}", policy(&matching("{resources: {kinds: [Widget]}}")), crd("x.io", "Widget", ""));
    assert_eq!(parse(&import(&with_crd).await.exits(0).stdout)["spec"]["parent"]["apiVersion"], "x.io/v1");
    assert_refused(&format!("{with_crd}\n---\n{}", crd("y.io", "Widget", "")), &["6: `Widget` may be"]).await;
}

#[tokio::test]
async fn a_rule_that_validates_is_an_error_beside_the_definition_and_differences_are_said() {
    let source =
        policy(&format!("{IN_NAMESPACES}, {MARKER}")) + &format!("  - {{name: v, {IN_NAMESPACES}, validate: {{}}}}\n");
    let output = import(&source).await.exits(1);
    assert_eq!(errors(&output), ["7: this rule generates nothing and is not imported; keep it in Kyverno"]);
    let child = &parse(&output.stdout)["spec"]["children"][0];
    assert_eq!((&child["ownership"], &child["onDelete"]), (&json!("CreateOnly"), &json!("Orphan")));
    for difference in ["also acts on the objects that already exist", "made again if it is lost", "`resourceFilters`"] {
        assert!(output.stderr.contains(difference), "{output:?}");
    }
}
