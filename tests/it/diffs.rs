//! What `diff` gives a pull request: its formats, its gate, its verdicts, and what it can do without the right to write.

use crate::support::*;

const FLEET: &str = "
    children:
      - {id: config, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: $NAME}, data: {own: '${{ parent.spec.own }}', level: low}}}
      - {id: account, when: parent.spec.tier == 'gold', object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: $NAME}}}
      - {id: note, ownership: Patch, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: shared}, data: {'${{ parent.metadata.name }}': here}}}";

/// Three ready parents with two children and a patch each, and no engine any more.
async fn fleet(spec: &str) -> World {
    let world = World::with(spec).await;
    world.config_map("shared", "{}").await;
    let _engine = world.start().await;
    for name in ["one", "two", "three"] {
        world.thing(name, &format!("{{tier: gold, own: x{name}}}")).await;
        world.is(&format!("Thing/{name}"), "Ready").await;
    }
    world.quiet().await;
    world
}

async fn diff(world: &World, flags: &str) -> Output {
    let arguments: Vec<_> = ["diff", world.rules()].into_iter().chain(flags.split_whitespace()).collect();
    let mut output = world.command(&arguments).await;
    output.stdout = output.stdout.replace(&world.id, "ns");
    output
}

/// Each group as its action, its reason and the names of its objects.
fn groups(report: &Value) -> Vec<String> {
    let groups = report["changes"].as_array().unwrap().chunk_by(|one, other| one["group"] == other["group"]);
    let describe = |group: &[Value]| {
        let mut names: Vec<_> = group.iter().map(|change| change["object"]["name"].as_str().unwrap()).collect();
        names.sort_unstable();
        let [action, reason] = ["action", "reason"].map(|key| group[0][key].as_str().unwrap_or("-"));
        format!("{action} {}: {reason}", names.join(" "))
    };
    groups.map(describe).collect()
}

#[tokio::test]
async fn every_format_shows_a_change_once_for_all_its_objects_and_only_losses_fail_the_gate() {
    let world = fleet(FLEET).await;
    assert_eq!(parse(&diff(&world, "-o json").await.exits(0).stdout)["changes"], json!([]));
    assert!(diff(&world, "-o markdown").await.exits(0).stdout.contains("No differences, across 3 parents."));

    let added = "\n      - {id: added, object: {apiVersion: v1, kind: Secret, metadata: {name: $NAME}, stringData: {key: hunter2}}}";
    let harmless = FLEET.replace("level: low", "level: '@all ```'") + added;
    world.define(&harmless);
    diff(&world, "").await.exits(1);
    diff(&world, "--fail-on-delete").await.exits(0);

    world.define(&harmless.replace("'gold'", "'glod'"));
    let [text, json, page] = [
        diff(&world, "--fail-on-delete").await.exits(1).stdout,
        diff(&world, "-o json").await.exits(1).stdout,
        diff(&world, "-o markdown").await.exits(1).stdout,
    ];
    assert!([&text, &json, &page].iter().all(|all| !all.contains("hunter2") && !all.contains("aHVudGVy")));
    let (report, why) = (parse(&json), "`when` of the child account is false");
    assert_eq!(
        report["totals"],
        json!({"create": 3, "change": 3, "delete": 3, "replace": 0, "withdraw": 0, "parents": 3})
    );
    assert_eq!(
        groups(&report),
        [&format!("delete one three two: {why}"), "change one three two: -", "create one three two: -"]
    );
    assert_eq!(report["definitions"], json!([{"name": "ns", "brake": null, "crdGuard": null}]));
    assert!(report["changes"][4]["diff"].as_str().unwrap().contains("\n-  level: low\n"));
    assert!(text.starts_with("3 to create, 3 to change, 3 to delete, across 3 parents\n\nDELETE ServiceAccount ns/"));
    assert_eq!(
        [text.matches("\nDELETE ").count(), text.matches(why).count(), text.matches("level: low").count()],
        [3, 1, 1]
    );
    for piece in
        ["**3 to delete**", "#### Delete 3 × `ServiceAccount`", "`ns/two`", "\n````diff\n", &format!("`` {why} ``")]
    {
        assert!(page.contains(piece), "{piece} is not in\n{page}");
    }

    world.define(&FLEET.replace("id: note,", "id: note, when: parent.spec.own != 'xtwo',"));
    let report = parse(&diff(&world, "--fail-on-delete -o json").await.exits(1).stdout);
    assert_eq!(groups(&report)[0], "withdraw shared: `when` of the child note is false");

    world.define(&FLEET.replace("level: low", "'not a key': low"));
    let report = parse(&diff(&world, "--fail-on-delete -o json").await.exits(2).stdout);
    assert_eq!(report["errors"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn read_only_needs_only_rights_to_read_and_says_what_it_cannot_know() {
    const SPEC: &str = "
        children:
          - {id: fixed, onImmutable: Recreate, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: fixed}, immutable: true, data: {a: one}}}
          - {id: account, when: 'true', object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: account}}}
          - id: app
            object:
              {apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
               spec: {containers: [{name: app, image: 'app:1', ports: [{containerPort: 80}], env: [{name: A, value: a}, {name: B, value: b}]}]}}}}";
    let world = World::with(SPEC).await;
    drop(world.start_with_thing("{}").await);
    let edited = SPEC
        .replace("a: one", "a: two")
        .replace("app:1", "app:2")
        .replace("name: A", "name: C")
        .replace("'true'", "'false'");
    world.define(&edited);
    let by_dry_runs = parse(&diff(&world, "-o json").await.exits(1).stdout);
    assert_eq!(groups(&by_dry_runs)[1], "replace fixed: the template changed data.a, which is immutable");

    world.apply("
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $ID}, rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $ID}, subjects: [{kind: ServiceAccount, name: reader, namespace: $ID}],
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $ID}}").await;
    world.act_as("reader").await;
    eventually("the role is in force", async || (diff(&world, "--read-only").await.code == Some(1)).then_some(()))
        .await;
    assert!(diff(&world, "").await.exits(2).stderr.contains("cannot patch"));

    world.define(&format!("{edited}\n        serviceAccount: {{namespace: $ID, name: writer}}"));
    world.take_requests();
    let output = diff(&world, "--read-only -o json --default-brake 1").await.exits(1);
    assert!(world.take_requests().iter().all(|request| request.method == "GET"));
    let report = parse(&output.stdout);
    assert_eq!(
        groups(&report),
        ["delete account: `when` of the child account is false", "change fixed: -", "change app: -"]
    );
    assert_eq!([1, 2].map(|index| &report["changes"][index]["mayBeReplaced"]), [true, false]);
    assert_eq!(report["changes"][2]["diff"], by_dry_runs["changes"][2]["diff"], "the server's defaults stay");
    assert!(output.stderr.contains("1 of the changes may turn out to be a Recreate"), "{}", output.stderr);
    assert_eq!(report["definitions"][0]["brake"]["verdict"], "unknown");
}

#[tokio::test]
async fn the_verdict_goes_by_the_stricter_brake_and_is_what_a_run_then_does() {
    let braked = |spec: &str, limit: &str| format!("{spec}\n    brake: {{maxDeletes: {limit}}}");
    let brake = |output: Output| parse(&output.exits(1).stdout)["definitions"][0]["brake"].take();
    let (world, wrong) = (fleet(&braked(FLEET, "30%")).await, FLEET.replace("'gold'", "'glod'"));

    world.define(&braked(&FLEET.replace("tier == 'gold'", "own != 'xone'"), "30%"));
    let text = diff(&world, "").await.exits(1).stdout;
    assert!(text.contains("\nns: the brake would let this through: 1 of 9 would go, and the limit is 2\n"), "{text}");
    world.define(&wrong);
    let found = brake(diff(&world, "-o json --default-brake 1").await);
    assert_eq!(json!([found["verdict"], found["from"], found["limit"]]), json!(["stops", "default", 1]));
    world.write(
        "rules.yaml",
        &things("$ID", FLEET).replace("kind: Thing,", "kind: Thing, deleteWhen: parent.spec.own == 'xone',"),
    );
    let found = brake(diff(&world, "-o json").await);
    assert_eq!([&found["deletes"], &found["children"]], [3, 9], "a parent counts as its children");

    world.define(&braked(&wrong, "100%"));
    let mut expected = json!({
        "verdict": "stops", "from": "cluster", "limit": 2, "children": 9, "deletes": 3, "possibleRecreates": 0, "spent": 0, "tripped": false,
    });
    assert_eq!(brake(diff(&world, "-o json").await), expected);
    assert_eq!(brake(diff(&world, "-o json --read-only").await), expected);
    assert!(diff(&world, "--parents-in other").await.exits(0).stdout.contains("would stop this: 3 of 9"));
    assert!(
        diff(&world, "-o markdown").await.exits(1).stdout.contains("**the brake in force in the cluster would stop")
    );
    let _engine = world.spawn(&[]);
    let status = world.stands("BrakeTripped").await;
    assert_eq!([&status["brake"]["limit"], &status["brake"]["waiting"]], [2, 3]);
    expected["tripped"] = true.into();
    assert_eq!(brake(diff(&world, "-o json").await), expected);

    world.patch(fleet::STATE, "{data: {state: damaged}}").await;
    let output = diff(&world, "-o json").await;
    assert!(output.stderr.contains("the brake in force in the cluster is unknown"));
    assert_eq!(brake(output)["verdict"], "unknown");
}

#[tokio::test]
async fn the_crd_guard_gives_its_verdict_in_every_format_with_and_without_dry_runs() {
    let world = World::new().await;
    let define = |fields: &str| {
        let parent = format!("{{apiVersion: example.com/v1, kind: Note, crd: {{spec: {{properties: {{{fields}}}}}}}}}");
        let document =
            "{apiVersion: evenkeel.dev/v1alpha1, kind: Reconciler, metadata: {name: $ID}, spec: {status: {}, parent: ";
        world.write("rules.yaml", &format!("{document}{parent}}}}}"));
    };
    define("used: {type: string}, unused: {type: string}");
    let engine = world.start().await;
    world.apply("{apiVersion: example.com/v1, kind: Note, metadata: {name: a}, spec: {used: x}}").await;
    world.is("Note/a", "Ready").await;
    drop(engine);
    for probe in ["", "--read-only"] {
        let guard = async || {
            parse(&diff(&world, &format!("-o json {probe}")).await.exits(1).stdout)["definitions"][0]["crdGuard"].take()
        };
        define("used: {type: string}");
        assert_eq!(guard().await["verdict"], "passes");
        define("unused: {type: string}");
        let found = guard().await;
        assert_eq!(found["verdict"], "stops");
        let page = diff(&world, &format!("-o markdown {probe}")).await.exits(1).stdout;
        let sentence =
            format!("the CRD guard would stop this until {} is approved", found["approval"].as_str().unwrap());
        assert!(page.contains(&sentence) && page.contains("spec.used"), "{page}");
    }
}

#[tokio::test]
async fn the_ledger_is_found_through_the_reconciler_or_else_the_gate_does_not_pass() {
    let (world, _turn) = crate::sources::alone().await;
    world.define(ONE_CHILD);
    let elsewhere = async |flags: &[&str]| {
        let kubeconfig = world.proxy.kubeconfig.to_str().unwrap();
        run(&[&["diff", world.rules(), "--kubeconfig", kubeconfig], flags].concat()).await
    };
    let new = elsewhere(&["--fail-on-delete"]).await.exits(0).stderr;
    assert!(new.contains("no ledger in the namespace default") && new.contains("unless it is new"), "{new}");

    world.apply(&things("$ID", ONE_CHILD)).await;
    let engine = crate::sources::start_on_reconcilers(&world).await;
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Ready").await;
    world.field("Reconciler/$ID", "/status/revisions/namespace", world.id.as_str()).await;
    drop(engine);
    world.define("\n    children: []");
    for flags in [&["--fail-on-delete"][..], &["--fail-on-delete", "-n", "wrong"]] {
        assert!(elsewhere(flags).await.exits(1).stdout.contains("DELETE ConfigMap"));
    }

    world.patch("Reconciler/$ID", "{metadata: {finalizers: null}}").await;
    world.delete("Reconciler/$ID").await;
    for format in ["text", "markdown", "json"] {
        let told = elsewhere(&["--fail-on-delete", "-o", format]).await.exits(2).stdout;
        assert!(told.contains("it has run, but has no ledger in the namespace default"), "{told}");
    }
    elsewhere(&[]).await.exits(0);
    diff(&world, "--fail-on-delete").await.exits(1);
}
