//! An error in a loop names its item.

use crate::{commands::Folder, support::*};

const OBJECTS: &str = "\
{apiVersion: tests.io/v1, kind: Thing, metadata: {name: a, namespace: ns}, spec: {words: [one, two], sizes: {big: x},
 users: [{name: ada, role: dev, tokens: [{id: 1}]}, {name: bob, tokens: [{id: 1}, {name: old}]}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: vault, namespace: ns}, stringData: {list: 'hunter2,swordfish'}}";

/// The messages of `render` for a ConfigMap with these keys and data, beside the rest of a spec.
async fn messages(keys: &str, data: &str, rest: &str) -> Vec<String> {
    let name = if keys.is_empty() { "a" } else { "'a${{ loop.index }}'" };
    let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {data}}}");
    let rules = things("a", &format!("\nchildren: [{{id: c, {keys} object: {object}}}]\n{rest}")).replace("$ID", "ns");
    let output = Folder::new().with("rules", rules).with("objects", OBJECTS).run("render rules -f objects").await;
    let message = |line: &str| line.split_once("Thing ns/a: ").unwrap_or_else(|| panic!("{output:?}")).1.to_owned();
    output.stderr.lines().map(message).collect()
}

#[tokio::test]
async fn an_error_in_a_loop_names_its_item_but_nothing_from_a_secret() {
    let (users, role) = ("forEach: parent.spec.users,", "{a: '${{ item.role }}'}");
    let vault = "inputs: [{id: vault, apiVersion: v1, kind: Secret, name: vault}]";
    let secrets = r#""(inputs.vault.data.list | b64decode).split(',')""#;
    let bob = "(in item 2 `bob` of parent.spec.users)";
    for (keys, data, rest, ending) in [
        (users, role, "", &*format!("RenderError: child c: item.role is missing {bob}")),
        (users, role, vault, bob),
        ("", "{$for: user in parent.spec.users, $do: {'${{ user.name }}': '${{ user.role }}'}}", "", bob),
        ("", "{a: '${% for u in parent.spec.users if not u.name == \"ada\" %}${{ u.role }}${% endfor %}'}", "", bob),
        (
            users,
            "{$for: key in item.tokens, $do: {'${{ key.id }}': a}}",
            "",
            "key.id is missing (in item 2 `old` of item.tokens, in item 2 `bob` of parent.spec.users)",
        ),
        ("forEach: parent.spec.sizes,", "{a: '${{ item.value > 1 }}'}", "", "(in item 1 `big` of parent.spec.sizes)"),
        ("", "{$for: 'k, v in parent.spec.sizes | items', $do: {'${{ k }}': '${{ v > 1 }}'}}", "", "(in item 1 `big`)"),
        ("forEach: parent.spec.words,", role, "", "(in item 2 `two` of parent.spec.words)"),
        ("forEach: parent.spec.words,", role, vault, "(in item 2 of parent.spec.words)"),
        (&format!("forEach: {secrets},"), role, vault, "item.role is missing (in item 2)"),
        ("forEach: [{name: '${{ (inputs.vault.data.list | b64decode)[:5] }}'}],", role, vault, "(in item 1)"),
        (
            users,
            "{a: '${{ inputs.each | length }}'}",
            "inputs: [{id: each, apiVersion: v1, kind: ConfigMap, forEach: parent.spec.users, name: '${{ item.role }}'}]",
            &format!("item.role is missing {bob}"),
        ),
        // These are no item's own.
        (users, "{a: '${{ parent.spec.typo }}'}", "", "parent.spec.typo is missing"),
        (users, "{a: '${{ vars.bad ~ 1 }}'}", "vars: {bad: '${{ parent.spec.words > 1 }}'}", "with number"),
    ] {
        let found = messages(keys, data, rest).await;
        assert!(found.last().is_some_and(|last| last.ends_with(ending)), "{keys} {data}: {found:#?}");
    }
    let roles = "vars: {roles: [{$for: user in parent.spec.users, $do: '${{ user.role }}'}]}";
    assert_eq!(messages("", "{a: '${{ vars.roles | default([]) | length }}'}", roles).await, [""; 0]);
    let many = messages("forEach: range(500),", role, "").await;
    assert_eq!((many.len(), &*many[20]), (21, "and 480 more"));
}
