//! `Test` documents that edit their definitions.

use crate::{commands::Folder, support::*};

const NOTES: &str = "apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata: {name: notes}
spec:
  parent: {apiVersion: example.com/v1, kind: Note, crd: {spec: {properties: {text: {type: string, default: empty}}}}}
  vars: {text: '${{ parent.spec.text }}'}
  children:
    - {id: page, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: page}, data: {text: '${{ vars.text }}'}}}
";

fn with_steps(steps: &str) -> Folder {
    let test =
        format!("apiVersion: evenkeel.dev/v1alpha1\nkind: Test\nmetadata: {{name: edits}}\nspec:\n  steps:{steps}\n");
    Folder::new().with("rules.yaml", NOTES).with("test.yaml", test)
}

#[tokio::test]
async fn check_places_the_mistakes_of_an_edit_in_the_test() {
    for (edit, column, message) in [
        ("{patch: {children: {page: {when: parent.spec.txet}}}}", 59, "txet"),
        ("{patch: {children: {page: {wen: 'true'}}}}", 41, "unknown key `wen`"),
        ("{patch: {children: {paeg: null}}}", 34, "no entry has the id `paeg`"),
        ("{patch: {children: {page: 1}}}", 40, "expected a patch"),
        ("{patch: {children: [{id: a}]}}", 35, "the key `object` is missing"),
        ("{patch: {vars: null}}", 15, "after this edit, spec.children[0].object.data.text: "),
        ("{replace: {parent: {apiVersion: v1, kind: Pod}, suspend: 3}}", 71, "expected a boolean"),
        ("{definition: nots, restore: true}", 27, "no definition beside this test is called `nots`"),
        ("{rename: Not_A_Name}", 23, "name"),
    ] {
        let folder = with_steps(&format!("\n    - edit: [{edit}]\n      expectDefinition: [{{ready: true}}]"));
        let found = parse(&folder.run("check . --format json").await.exits(1).stdout);
        assert!(found[0]["message"].as_str().unwrap().contains(message) && found[1].is_null(), "{found:#}");
        let place = ["file", "line", "column"].map(|key| found[0][key].clone());
        assert_eq!(place, [json!("./test.yaml"), json!(6), json!(column)], "{edit}");
    }
    let folder = with_steps("\n    - {edit: [{restore: true}], expectDefinition: [{ready: true}]}");
    assert!(folder.run("check .").await.exits(0).stdout.contains("this edit changes nothing"));
    let folder = folder.with("other.yaml", NOTES.replace("name: notes", "name: other"));
    assert_eq!(folder.run("check .").await.exits(1).stdout.matches("has 2 definitions beside it").count(), 2);
    assert!(
        with_steps("\n    - expectDefinition: [{}]")
            .run("check .")
            .await
            .exits(1)
            .stdout
            .contains("this expects nothing")
    );
}

#[tokio::test]
async fn a_test_upgrades_its_definition_on_the_least_role_across_restarts_and_under_chaos() {
    let folder = with_steps("
    - name: the engine starts with an older version
      edit:
        - replace:
            parent: {apiVersion: example.com/v1, kind: Note, crd: {spec: {properties: {text: {type: string}}}}}
            children: [{id: old, object: &old {apiVersion: v1, kind: ServiceAccount, metadata: {name: old}}}]
      apply: [{apiVersion: example.com/v1, kind: Note, metadata: {name: a}, spec: {text: hello}}]
      expect: [*old]
      expectAbsent: [&page {apiVersion: v1, kind: ConfigMap, metadata: {name: page}}]
    - name: the version in the files takes over while the engine is down
      restart: true
      edit: [{restore: true}]
      expect: [{<<: *page, data: {text: hello}}]
      expectAbsent: [*old]
      expectDefinition: [{ready: true}]
    - name: a field that an edit adds can be used in the same step
      edit:
        - patch:
            parent: {crd: {spec: {properties: {key: {type: string, default: none}}}}}
            children: {key: {object: {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: '${{ parent.spec.key }}'}}}}
      patch: [{apiVersion: example.com/v1, kind: Note, metadata: {name: a}, spec: {key: given}}]
      expect: [*page, {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: given}}]
    - name: the CRD guard holds an edit back, also after a restart
      restart: true
      edit: [{patch: {parent: {crd: {spec: {properties: {key: null}}}}, children: {key: null}}}]
      expect: [{apiVersion: example.com/v1, kind: Note, metadata: {name: a}, spec: {key: given}}]
      expectDefinition: [{ready: false, awaitsApproval: true}]
    - approve: true
      expectAbsent: [{apiVersion: v1, kind: Secret, metadata: {name: key}}]
      expectDefinition: [{ready: true, awaitsApproval: false}]
    - name: a new name takes the children over
      edit: [{rename: memos, patch: {previousNames: [notes]}}]
      expect:
        - {<<: *page, metadata: {name: page, labels: {evenkeel.dev/definition: memos}}, $assert: self.metadata.uid == before.metadata.uid}
      expectDefinition: [{definition: notes, ready: true}]
    - name: so does one that comes while the engine is down
      restart: true
      edit: [{rename: jottings, patch: {previousNames: [memos]}}]
      expect:
        - {<<: *page, metadata: {name: page, labels: {evenkeel.dev/definition: jottings}}, $assert: self.metadata.uid == before.metadata.uid}");
    assert!(folder.run("test . --rbac --chaos --seed 1").await.exits(0).stdout.ends_with("2 passed, 0 failed\n"));
}

#[tokio::test]
async fn a_standing_that_differs_and_an_approval_of_nothing_fail_their_steps() {
    let test = |step: &str| {
        format!(
            "{{apiVersion: evenkeel.dev/v1alpha1, kind: Test, metadata: {{name: t}}, spec: {{timeout: 8s, steps: [{step}]}}}}"
        )
    };
    let folder = Folder::new()
        .with("rules.yaml", NOTES)
        .with("standing.yaml", test("{expectDefinition: [{ready: true, rollout: Halted, brakeTripped: true}]}"))
        .with("approval.yaml", test("{approve: true, expectDefinition: [{ready: true}]}"));
    let output = folder.run("test .").await.exits(1).stdout;
    for piece in [
        "notes differs: expected `rollout` to be Halted, found none; expected `brakeTripped` to be true, found false",
        "nothing waits for an approval",
    ] {
        assert!(output.contains(piece), "{piece} is not in\n{output}");
    }
}

#[tokio::test]
async fn a_test_moves_a_soak_and_approves_a_step_and_a_tripped_brake() {
    let guards = "  rollout: {steps: [{percent: 100}, {approve: true}], soak: 1h}\n  brake: {maxDeletes: 0}\n";
    let folder = with_steps(
        "
    - apply: [{apiVersion: example.com/v1, kind: Note, metadata: {name: a}, spec: {text: hello}}]
      expect: [&page {apiVersion: v1, kind: ConfigMap, metadata: {name: page}}]
    - edit: [{patch: {vars: {text: edited}}}]
      expect: [{<<: *page, data: {text: edited}}]
      expectDefinition: [{rollout: Progressing, moved: 1, reason: RollingOut, awaitsApproval: false}]
    - advance: 1h
      expectDefinition: [{rollout: AwaitingApproval, awaitsApproval: true}]
    - restart: true
      approve: true
      expectDefinition: [{rollout: Complete, ready: true}]
    - edit: [{patch: {rollout: null, children: {page: {when: 'false'}}}}]
      expect: [*page]
      expectDefinition: [{brakeTripped: true}]
    - approve: true
      expectAbsent: [*page]
      expectDefinition: [{brakeTripped: false, ready: true}]",
    );
    folder.with("rules.yaml", format!("{NOTES}{guards}")).run("test . --rbac --chaos --seed 1").await.exits(0);
}

#[tokio::test]
async fn the_first_edit_of_the_starter_shows_without_a_soak() {
    let folder = Folder::new();
    folder.run("init").await.exits(0);
    let read = |file: &str| std::fs::read_to_string(folder.path().join(file)).unwrap();
    let (starter, test) = (read("reconciler.yaml"), read("test.yaml"));
    assert!(parse(&starter)["spec"]["brake"].is_object());
    let step = "    - edit: [{patch: {children: {config: {object: {data: {message: edited}}}}}}]
      expect: [{apiVersion: v1, kind: ConfigMap, metadata: {name: hello}, data: {message: edited}}]
      expectDefinition: [{rollout: Progressing, moved: 1}]";
    let folder = folder.with("reconciler.yaml", starter.replace("soak: 5s", "soak: 1h")).with("test.yaml", test + step);
    folder.run("test .").await.exits(0);
}
