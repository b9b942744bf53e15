use super::import;
use crate::definition::{Level, Snapshot};

const DOCUMENTS: [&str; 3] = [
    "{apiVersion: kro.run/v1alpha1, kind: ResourceGraphDefinition, metadata: {name: a}, spec: {\
        schema: {apiVersion: v1, kind: A, spec: {zones: '[]string'}, status: {all: '${maps.map(m, m.data.a + \"é\")}'}}, \
        resources: [{id: base, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: b}}, readyWhen: ['${has(base.data)}']}, \
        {id: maps, forEach: [{zone: '${schema.spec.zones}'}], includeWhen: ['${size(schema.spec.zones) / 2 > 0}'], \
        template: {apiVersion: v1, kind: ConfigMap, metadata: {name: 'x-${zone}'}, data: {a: '${base.?type.orValue(\"%s\".format([1]))}'}}}]}}",
    "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: a}, spec: {rules: [{name: é-r, \
        match: {any: [{resources: {kinds: [v1/Pod], names: ['a?*'], selector: {matchLabels: {a: b}}}}]}, \
        context: [{name: all, apiCall: {urlPath: '/api/v1/namespaces/{{request.namespace}}/secrets', jmesPath: 'items[?type == `1`].data[0:1]'}}], \
        preconditions: {any: [{key: '{{ length(all) }}', operator: AnyIn, value: [1]}]}, \
        generate: {foreach: [{list: 'all[]', kind: ConfigMap, name: '{{ element.\"{{request.name}}\" }}', namespace: a, data: {}}]}}]}}",
    "{apiVersion: policies.kyverno.io/v1, kind: GeneratingPolicy, metadata: {name: a}, spec: {\
        matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]}, \
        variables: [{name: key, expression: 'resource.Get(\"v1\", \"secrets\", \"a\", \"b\")'}], \
        generate: [{expression: '[\"x\"].all(ns, generator.Apply(ns, [variables.key]))'}]}}",
];

fn is_imported(text: &str) -> bool {
    let imported = import(&Snapshot::of_text("in.yaml", text).parse());
    let has_error = imported.diagnostics.iter().any(|it| it.level > Level::Warning);
    assert!(imported.diagnostics.iter().all(|it| it.source.name == "in.yaml"), "{text}");
    assert!(imported.recognised == 0 || has_error || !imported.definitions.is_empty(), "nothing is said of {text}");
    !has_error && imported.recognised == 1
}

#[test]
fn a_damaged_document_is_imported_or_gets_an_error_in_its_own_file() {
    const PIECES: [&str; 12] = ["", "é", "null", "[]", "{}", "1", ".", "*", "'", "}", "{{", "${"];
    let mut random = fastrand::Rng::with_seed(3);
    for document in DOCUMENTS {
        assert!(is_imported(document), "{document}");
        let words: Vec<_> = document.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
        for _ in 0..250 {
            let (mut damaged, at) = (words.clone(), random.usize(..words.len()));
            let replaced = words[at].replace(
                words[at].trim_end_matches(|c: char| !c.is_alphanumeric()),
                PIECES[random.usize(..PIECES.len())],
            );
            damaged[at] = if random.bool() { &replaced } else { words[random.usize(..words.len())] };
            is_imported(&damaged.concat());
        }
    }
}
