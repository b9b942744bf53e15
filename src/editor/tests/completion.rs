use gen_lsp_types as lsp;

use super::{DEFINITION, Scene, edited};
use crate::editor::completion::complete;

fn labels(scene: &Scene) -> Vec<String> {
    scene.ask(complete).into_iter().flatten().map(|item| item.label).collect()
}

/// Each case has what is replaced, what is typed there, and the words that are offered, or with `-` are not.
fn assert_offers(cases: &[(&str, &str, &str)]) {
    let wrong = cases.iter().filter_map(|(old, new, words)| {
        let labels = labels(&Scene::with(old, new));
        let has = |word: &str| labels.iter().any(|label| label == word);
        let is_right = words.split(' ').all(|word| word.strip_prefix('-').map_or(has(word), |word| !has(word)));
        (!is_right).then(|| format!("{new}: expected {words}, got {labels:?}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn keys_and_values_come_from_the_format_and_from_each_kind() {
    assert_offers(&[
        ("ignore: [$.spec.replicas]", "¦", "ignore readyWhen -id -replicas"),
        ("ignore: [$.spec.replicas]", "ownership: ¦", "Full Patch"),
        ("ignore: [$.spec.replicas]", "adopt: t¦", "true false"),
        ("replicas: ${{ parent.spec.size }}", "re¦", "replicas strategy -selector"),
        ("replicas: ${{ parent.spec.size }}", "strategy: {type: ¦}", "Recreate RollingUpdate"),
        ("replicas: ${{ parent.spec.size }}", "strategy: {¦", "type rollingUpdate"),
        ("replicas: ${{ parent.spec.size }}", "$¦", "$if $merge"),
        ("- ${{ vars.container }}", "- n¦", "name image"),
        ("name: app", "imagePullPolicy: \"¦", "Always Never"),
        ("name: app", "¦", "name ports -image"),
        ("kind: Deployment", "kind: ¦", "Deployment StatefulSet -ConfigMap"),
        ("apiVersion: apps/v1", "apiVersion: ¦", "apps/v1 -v1"),
        ("size: integer | default=2", "size: ¦", "integer Host"),
        ("size: integer | default=2", "size: integer | default=2 m¦", "minimum maximum"),
        ("      types:", "      status: {type: object, properties: {a: {¦}}}\n      types:", "type default -$ref"),
        ("tier: premium", "tier: ¦", "basic premium"),
        ("size: integer | default=2", "si¦", "-sizq"),
        ("ignore: [$.spec.replicas]", "own¦ # a comment", "ownership"),
        ("${{ params.app }}\n", "${{ params.app }}\n---\na¦", "apiVersion"),
        ("  tier: premium", "  s¦", "size tier -image"),
        ("spec: {size: 2}", "spec: {size: 2, ¦}", "image tier -size"),
        ("kind: Site\nmetadata:\n  name: shop", "kind: ¦\nmetadata:\n  name: shop", "Site -Pod"),
    ]);
}

#[test]
fn expressions_offer_what_their_place_can_see() {
    assert_offers(&[
        ("${{ parent.spec.size }}", "${{ ¦ }}", "parent inputs children vars sha256 -item -self"),
        ("${{ parent.spec.size }}", "${{ parent.spec.¦ }}", "image size -metadata"),
        ("${{ parent.spec.size }}", "${{ parent.spec.s¦", "size"),
        ("${{ parent.spec.size }}", "a-${{ merge(vars.¦", "container"),
        ("${{ parent.spec.size }}", "${{ inputs.settings.¦ }}", "data immutable"),
        ("${{ parent.spec.size }}", "${{ children.¦ }}-${{ 1 + }}", "server routes"),
        ("${{ parent.spec.size }}", "${{ 1 + }}-${{ children.server.status.¦ }}", "readyReplicas"),
        ("${{ parent.spec.size }}", "${{ parent.spec.size | ¦ }}", "default toyaml -parent"),
        ("${{ parent.spec.size }}", "${{ parent.spec.size is ¦ }}", "defined odd -toyaml"),
        ("${{ parent.spec.size }}", "${{ parent.spec.image.¦ }}", "startswith -items"),
        ("${{ parent.spec.size }}", "${{ parent.spec['¦", "size"),
        ("${{ parent.spec.size }}", "${{ parent.spec.hosts | map(attribute='¦') }}", "name"),
        (
            "${{ parent.spec.size }}",
            "|\n            ${% for host in parent.spec.hosts %}\n            ${{ host.¦",
            "name",
        ),
        ("${{ parent.spec.size }}", "{$for: 'host in parent.spec.hosts', $do: \"${{ host.¦", "name"),
        ("item.name", "item.¦", "name"),
        ("== 'premium'", "== '¦'", "basic premium"),
        ("when: parent.spec.tier == 'premium'", "readyWhen: self.¦", "data metadata"),
        ("when: parent.spec.tier == 'premium'", "when: ¦", "parent item"),
        ("params.app", "params.¦", "app"),
        ("self.spec.size > 1", "before.spec.¦", "size"),
    ]);
}

#[test]
fn ids_pieces_params_and_paths_are_offered() {
    assert_offers(&[
        ("dependsOn: [server]", "dependsOn: [¦]", "server"),
        ("dependsOn: [server]", "dependsOn:\n        - ¦", "server"),
        ("[shared]", "[¦]", "shared"),
        ("$use: shared.labels", "$use: shared.¦", "shared.labels"),
        ("{app: site}", "{¦}", "app"),
        ("$.spec.replicas", "$.spec.¦", "replicas paused"),
        ("[$.spec.replicas]", "['$.spec.template.spec.containers[*].¦']", "image"),
        (".spec.size}", ".spec.¦}", "size"),
    ]);
}

#[test]
fn a_mistake_elsewhere_in_the_file_does_not_matter() {
    for (old, new) in [
        ("  inputs:", "  inputs"),
        ("name: app", "name: \"app"),
        ("[server]", "[server"),
        ("kind: ConfigMap\n", "kind: a: b\n"),
        ("  vars:", "\tvars:"),
    ] {
        let text = DEFINITION.replacen(old, new, 1).replace("parent.spec.size }}", "parent.spec.¦");
        assert!(labels(&Scene::of("definition", &text)).contains(&"size".into()), "{new}");
    }
}

#[test]
fn a_choice_replaces_the_word_and_leaves_valid_yaml() {
    for (old, new, label, line) in [
        ("replicas: ${{ parent.spec.size }}", "pau¦", "paused", "          paused: "),
        ("replicas: $", "pa¦us: $", "paused", "          paused: ${{ parent.spec.size }}"),
        ("parent.spec.size }}", "parent.spec.i¦m }}", "image", "          replicas: ${{ parent.spec.image }}"),
        ("== 'premium'", "== 'b¦'", "basic", "      when: parent.spec.tier == 'basic'"),
        (
            "apps/v1\n        kind: Deployment",
            "net¦working.k8s.io/v1\n        kind: Ingress",
            "networking.k8s.io/v1",
            "        apiVersion: networking.k8s.io/v1",
        ),
        (
            "name: app",
            "name: '${{ vars.more.¦ }}'\n    more:\n      a/b: 1",
            "a/b",
            "      name: '${{ vars.more[\"a/b\"] }}'",
        ),
        ("apps/v1", "app¦", "apps/v1", "        apiVersion: apps/v1"),
        (
            "name: app",
            "a/b: 1\n      name: ${{ vars.more.¦ }}\n    more:\n      a/b: 1",
            "a/b",
            "      name: ${{ vars.more['a/b'] }}",
        ),
    ] {
        let scene = Scene::with(old, new);
        let item = scene.ask(complete).into_iter().flatten().find(|item| item.label == label).expect(new);
        let Some(lsp::CompletionItemTextEdit::TextEdit(edit)) = item.text_edit else { panic!("{new} has no edit") };
        assert_eq!(
            edited(scene.buffer(), std::slice::from_ref(&edit)).lines().nth(edit.range.start.line as usize),
            Some(line)
        );
    }
}

#[test]
fn yaml_that_is_not_ours_gets_nothing() {
    assert_eq!(labels(&Scene::of("other", "apiVersion: ev¦")), ["evenkeel.dev/v1alpha1"]);
    for text in ["apiVersion: apps/v1\nkind: Deployment\nspec:\n  re¦", "jobs:\n  a: ${{ github.¦ }}", "¦"] {
        assert_eq!(labels(&Scene::of("other", text)), [""; 0], "{text}");
    }
}
