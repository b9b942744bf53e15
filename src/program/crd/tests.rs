//! Whether the server agrees with all this is tested in `tests/it/crds`.

use serde_json::{Value, json};

use super::pattern;
use crate::{
    definition::{Level, Snapshot},
    program::Rules,
};

fn definition(crd: &str, rest: &str) -> String {
    format!(
        "apiVersion: evenkeel.dev/v1alpha1\nkind: Reconciler\nmetadata: {{name: a}}\nspec:\n  \
         parent: {{apiVersion: example.com/v1, kind: App, crd: {crd}}}\n  {rest}\n"
    )
}

/// The level of each finding, and the text that it points at.
fn findings(crd: &str, rest: &str) -> Vec<(Level, String)> {
    let text = definition(crd, rest);
    let rules = Rules::load(&Snapshot::of_text("f", &text));
    rules.diagnostics.iter().map(|one| (one.level, text[one.span.clone().unwrap()].to_owned())).collect()
}

fn version(crd: &str, rest: &str) -> Value {
    let rules = Rules::load(&Snapshot::of_text("f", &definition(crd, rest)));
    rules.programs().next().unwrap().parent.crd.as_ref().unwrap()["spec"]["versions"][0].clone()
}

#[test]
fn what_the_server_refuses_is_found_at_its_place_and_does_not_stop_a_run() {
    let field = |schema: &str| format!("{{spec: {{properties: {{a: {schema}}}}}}}");
    let keyed = "type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys";
    for (crd, caret) in [
        (field("{type: string, oneOf: [{minLength: 1}, {description: x}]}"), "description"),
        (field("{type: array, items: true}"), "true"),
        (field("{type: array, items: {type: string}, uniqueItems: true}"), "uniqueItems"),
        (field("{type: string, pattern: '(?!x)'}"), "'(?!x)'"),
        (field("{type: string, required: true}"), "true"),
        (field("{x-kubernetes-int-or-string: false}"), "a"),
        (field(&format!("{{{keyed}: [id], items: {{type: object, properties: {{id: {{type: string}}}}}}}}")), "id"),
        (field("{type: array, items: {type: integer, maximum: 5}, default: [1, 7]}"), "7"),
        (field("{type: object, properties: {size: {type: string}}, default: {sise: x}}"), "sise"),
        ("{status: {additionalProperties: {type: string}}}".to_owned(), "additionalProperties"),
        ("{plural: Apps}".to_owned(), "Apps"),
        ("{shortNames: [ap, a.p]}".to_owned(), "a.p"),
        ("{columns: [{name: A, jsonPath: .spec.a, format: uri}]}".to_owned(), "uri"),
        ("{columns: [{name: A, jsonPath: '.spec.a[?@.b && @.c]'}]}".to_owned(), "'.spec.a[?@.b && @.c]'"),
    ] {
        assert_eq!(findings(&crd, ""), [(Level::Suspect, caret.to_owned())], "{crd}");
    }
}

#[test]
fn a_new_parent_gets_a_generation_that_is_behind_wherever_the_schema_allows_it() {
    let behind = json!({"observedGeneration": -1});
    let pending = json!({"observedGeneration": -1, "phase": "Pending"});
    let (phase, rule) = ("properties: {phase: {type: string}}", "x-kubernetes-validations: [{rule: has(self.phase)}]");
    let frozen = "{type: string, default: a, x-kubernetes-validations: [{rule: self == oldSelf}]}";
    for (status, rest, default, is_warned) in [
        ("null".to_owned(), "", &behind, false),
        (phase.to_owned(), "status: {builtin: [observedGeneration]}", &behind, false),
        (phase.to_owned(), "status: {builtin: [Ready]}", &Value::Null, false),
        (format!("{phase}, default: {{phase: Pending}}"), "", &pending, false),
        (format!("{phase}, default: {{phase: Pending}}, {rule}"), "", &pending, false),
        ("default: {observedGeneration: 0}".to_owned(), "", &json!({"observedGeneration": 0}), false),
        ("properties: {phase: {type: string, default: Pending}}".to_owned(), "", &Value::Null, true),
        ("default: {}, properties: {phase: {type: string, default: Pending}}".to_owned(), "", &behind, false),
        (format!("{phase}, required: [phase]"), "", &Value::Null, true),
        (format!("{phase}, minProperties: 2"), "", &Value::Null, true),
        (format!("{phase}, {rule}"), "", &Value::Null, true),
        (format!("properties: {{phase: {frozen}}}"), "", &Value::Null, true),
    ] {
        let crd = if status == "null" { "{}".to_owned() } else { format!("{{status: {{{status}}}}}") };
        assert_eq!(
            version(&crd, rest)["schema"]["openAPIV3Schema"]["properties"]["status"]["default"],
            *default,
            "{crd}"
        );
        assert_eq!(
            findings(&crd, rest),
            Vec::from_iter(is_warned.then(|| (Level::Warning, "status".to_owned()))),
            "{crd}"
        );
    }
}

#[test]
fn a_column_that_the_server_can_follow_stays_as_it_is_written() {
    let crd = |path: &str| {
        let spec = "{x-kubernetes-preserve-unknown-fields: true, properties: {a: {type: object, properties: {b: {type: string}}}}}";
        format!("{{spec: {spec}, columns: [{{name: A, jsonPath: {}}}]}}", json!(path))
    };
    for path in [
        ".spec.my-key",
        ".spec['size']",
        ".spec['a.b']",
        r".metadata.labels.app\.kubernetes\.io/name",
        r".metadata.labels['app\.kubernetes\.io/name']",
        ".spec.list[*].name",
        ".spec.list[-1:].name",
        ".spec.list[0, 1].name",
        ".spec.a.*",
        ".spec..b",
        ".spec.list[?(@.name == 'x')].size",
        r#".spec.list[?(.my-key=="a && b")].size"#,
        r".spec.list[?(@.a\.b>=1.5)].size",
        ".spec.list[?(@.size)].size",
    ] {
        for start in [".", "$.", ""] {
            let columns = &version(&crd(&format!("{start}{}", &path[1..])), "")["additionalPrinterColumns"];
            assert_eq!(columns[2]["jsonPath"], path, "after `{start}`");
        }
        assert!(findings(&crd(path), "").is_empty(), "{path}");
    }
    for (written, stored) in [("$..spec.a", ".spec.a"), ("$.metadata.labels['*']", r".metadata.labels.\*")] {
        assert_eq!(version(&crd(written), "")["additionalPrinterColumns"][2]["jsonPath"], stored);
    }
    assert_eq!(findings(&crd(".spec.a.c"), ""), [(Level::Warning, r#"".spec.a.c""#.to_owned())]);
}

#[test]
fn a_default_in_a_block_that_may_be_left_out_is_warned_of_only_where_it_stalls_a_read() {
    let size = "properties: {size: {type: string, default: small}, name: {type: string}}";
    let read = "vars: {a: '${{ parent.spec.cache.size }}'}";
    for (block, around, rest, is_warned) in [
        ("", "", read, true),
        ("", "", "vars: {a: '${{ parent.spec.cache }}'}", true),
        ("default: {},", "", read, false),
        ("required: [name],", "", read, false),
        ("", "required: [cache],", read, false),
        ("", "anyOf: [{required: [cache]}, {maxProperties: 0}],", read, false),
        ("", "", "", false),
        ("", "", "vars: {a: '${{ parent.spec.cache.name }}'}", false),
        ("", "", "vars: {a: '${{ parent.spec.cache.size | default(1) }}'}", false),
        ("", "", "vars: {a: '${{ parent.spec.cache.size }}', b: '${{ parent.spec.cache is defined }}'}", false),
        ("", "", "vars: {a: '${{ parent.spec.cache.size }}', b: '${{ vars.a | default(1) }}'}", false),
        ("", "", r#"vars: {a: '${{ "cache" in parent.spec and parent.spec.cache.size }}'}"#, false),
        ("", "", "status: {fields: {a: '${{ parent.spec.cache.size }}'}}", false),
    ] {
        let crd = format!("{{spec: {{{around} properties: {{cache: {{type: object, {block} {size}}}}}}}}}");
        let expected = Vec::from_iter(is_warned.then(|| (Level::Warning, "cache".to_owned())));
        assert_eq!(findings(&crd, rest), expected, "{crd} {rest}");
    }
}

#[test]
fn no_pattern_panics_or_hangs_the_scanner() {
    let (mut random, alphabet) = (fastrand::Rng::with_seed(1), Vec::from_iter(r"()[]{}\\?*-^:,<>PpxQE019aé".chars()));
    let refused = (0..20_000).filter(|_| {
        let text: String = (0..random.usize(..9)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
        pattern::mistake(&text).is_some()
    });
    assert!((5_000..15_000).contains(&refused.count()));
}

#[test]
fn the_short_notation_gives_the_same_crd_as_its_openapi() {
    let short = "{fields: {image: string | required=true, env: 'map[string]string | default={}', cache: Cache}, \
        types: {Cache: {size: integer | default=3 minimum=1}}, statusFields: {url: string}}";
    let long = "{spec: {required: [image], properties: {image: {type: string}, \
        env: {type: object, default: {}, additionalProperties: {type: string}}, \
        cache: {type: object, default: {}, properties: {size: {type: integer, default: 3, minimum: 1}}}}}, \
        status: {properties: {url: {type: string}}}}";
    assert_eq!(version(short, ""), version(long, ""));
}

#[test]
fn a_mistake_in_the_short_notation_is_found_where_it_is_written() {
    let reads = |path: &str| {
        format!(
            "children: [{{id: a, object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: '${{{{ {path} }}}}'}}}}}}]"
        )
    };
    let (db, none) = ("{fields: {db: {host: string | required=true, user: string | default=app}}}", String::new);
    for (crd, rest, level, caret) in [
        ("{fields: {a: 'integer | default=x'}}", reads("parent.spec.a"), Level::Error, "x"),
        ("{fields: {a: [string]}}", none(), Level::Error, "a"),
        ("{fields: {a: {type: integer, default: 3}}}", none(), Level::Error, "type"),
        ("{fields: {a: {$marker: required=true}}}", none(), Level::Error, "$marker"),
        ("{fields: {a: {$markers: minLength=1}}}", none(), Level::Error, "minLength"),
        ("{fields: {}, spec: {}}", none(), Level::Error, "fields"),
        ("{fields: {a: Name, b: Name}, types: {Name: 'string | pattern=(?!x)'}}", none(), Level::Suspect, "(?!x)"),
        ("{fields: {a: '[]k8s.Toleration | listType=map listMapKey=key'}}", none(), Level::Suspect, "key"),
        ("{fields: {a: '[]Id'}, types: {Id: {id: string | immutable=true}}}", none(), Level::Suspect, "Id"),
        ("{fields: {a: string, $markers: validation=has(self.b)}}", none(), Level::Suspect, "has(self.b)"),
        ("{statusFields: {a: string | required=true}}", none(), Level::Warning, "statusFields"),
        (db, reads("parent.spec.db.user"), Level::Warning, "db"),
    ] {
        assert_eq!(findings(crd, &rest), [(level, caret.to_owned())], "{crd}");
    }
    assert_eq!(findings(db, &reads("parent.spec.db.hots"))[0].1, "hots");
    assert_eq!(findings("{fields: {a: k8s.Container}}", &reads("parent.spec.a.imag"))[0].1, "imag");
}

#[test]
fn a_field_that_yaml_cannot_read_gets_a_hint_to_quote_it() {
    for field in
        ["tags: []string", "tags: []string | minItems=1", "a: object | default={\"b\": 1}", "a: {b: map[string]string}"]
    {
        let rules = Rules::load(&Snapshot::of_text("f", &format!("fields:\n  {field}\n  b: string\n")));
        assert!(
            rules.diagnostics[0].to_string().contains("the whole field in single quotes"),
            "{:?}",
            rules.diagnostics
        );
    }
}

#[test]
fn a_scale_that_could_not_work_is_found() {
    let (fields, writes) =
        ("{replicas: integer | default=1, size: integer, name: string}", "status: {fields: {replicas: 1}}");
    for (scale, rest, level) in [
        ("{}", writes, None),
        ("{specReplicasPath: $.spec.replicas, labelSelectorPath: spec.name}", writes, None),
        ("{}", "", Some(Level::Warning)),
        ("{specReplicasPath: .spec.size}", writes, Some(Level::Warning)),
        ("{specReplicasPath: .spec.name}", writes, Some(Level::Suspect)),
        ("{specReplicasPath: .spec.count}", writes, Some(Level::Suspect)),
        ("{labelSelectorPath: .spec.size}", writes, Some(Level::Suspect)),
    ] {
        let found = findings(&format!("{{fields: {fields}, scale: {scale}}}"), rest);
        assert_eq!(Vec::from_iter(found.iter().map(|(level, _)| *level)), Vec::from_iter(level), "{scale}");
    }
}
