//! Runs the tables in `fixtures/`: a definition and observations in; requests, reasons and status out.
//!
//! After a deliberate change, `INSTA_UPDATE=always cargo test --lib fixtures` writes the snapshots again.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    path::Path,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::scene::{Scene, Sight, program, reference};
use crate::{
    model::{self, Cause, Detail, Failure, FieldError, Flaw, Object, Serving},
    plan::{Action, Recall, remove::RemovalReason},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// The last step must remove something for this reason.
    goes: Option<String>,
    /// The last step must remove nothing, although it is close to this reason.
    stays: Option<String>,
    /// The first sets the scene, and is left out of the snapshot.
    steps: Vec<Step>,
}

/// What changes before the parents are reconciled again.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Step {
    /// Keys of the definition's spec. A child's `object` may be `Kind/name`, with its `spec` and `status` beside it.
    define: Option<Value>,
    /// The spec of `Parent/p`, as a merge patch.
    spec: Option<Value>,
    /// Merge patches by `Kind/name`. Null deletes.
    edit: BTreeMap<String, Value>,
    /// The same, but the caches do not show them.
    unseen: BTreeMap<String, Value>,
    /// `Kind/name`, or `Kind` for its lists. They are known again in the next step.
    unknown: Vec<String>,
    crd_being_deleted: Vec<String>,
    not_served: Vec<String>,
    /// By `verb Kind/name`.
    refuse: BTreeMap<String, Refusal>,
    /// Strips the owner references, as `--cascade=orphan` does.
    orphan: bool,
    restart: bool,
    /// Objects whose `spec` goes in the snapshot.
    show: Vec<String>,
    show_status: Vec<String>,
}

#[derive(Deserialize)]
enum Refusal {
    /// The server's validation calls `spec.fixed` immutable.
    Immutable,
    Policy,
    Forbidden,
}

impl Refusal {
    fn failure(&self) -> Failure {
        let fixed = FieldError { keys: vec!["spec".into(), "fixed".into()], flaw: Flaw::Immutable };
        match self {
            Self::Immutable => Failure {
                detail: Detail::Fields(vec![fixed]),
                ..Failure::new(Cause::Immutable, "spec.fixed: field is immutable")
            },
            Self::Policy => Failure::new(Cause::Invalid, "a policy says that it is immutable"),
            Self::Forbidden => Failure::new(Cause::Forbidden, "forbidden"),
        }
    }
}

/// The match has no wildcard, so a new reason cannot be added without coming here, and then to `REASONS`.
pub fn name_of(reason: &RemovalReason) -> &'static str {
    REASONS[match reason {
        RemovalReason::WhenIsFalse(_) => 0,
        RemovalReason::DeleteWhenIsTrue(_) => 1,
        RemovalReason::ItemLeft(_) => 2,
        RemovalReason::Renamed { .. } => 3,
        RemovalReason::EntryLeft(_) => 4,
        RemovalReason::NoLongerPatched(_) => 5,
        RemovalReason::ImmutableFieldChanged(_) => 6,
        RemovalReason::ParentDeleted => 7,
        RemovalReason::ParentExpired => 8,
        RemovalReason::BeforeDeleteFinished => 9,
        RemovalReason::ParentUnselected => 10,
    }]
}

pub const REASONS: [&str; 11] = [
    "WhenIsFalse",
    "DeleteWhenIsTrue",
    "ItemLeft",
    "Renamed",
    "EntryLeft",
    "NoLongerPatched",
    "ImmutableFieldChanged",
    "ParentDeleted",
    "ParentExpired",
    "BeforeDeleteFinished",
    "ParentUnselected",
];

/// Writes out the short forms of children and inputs.
pub fn expand(mut spec: Value) -> Value {
    let api_version = |kind: &str| if matches!(kind, "Namespace" | "Secret") { "v1" } else { "example.com/v1" };
    for (key, entries) in spec.as_object_mut().unwrap().iter_mut() {
        for entry in entries.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            if key == "inputs" {
                entry.insert("apiVersion".into(), api_version(entry["kind"].as_str().unwrap()).into());
            } else if let Some((kind, name)) = entry.get("object").and_then(|object| object.as_str()?.split_once('/')) {
                let mut object = json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"name": name}});
                json_patch::merge(
                    &mut object,
                    &json!({"spec": entry.remove("spec"), "status": entry.remove("status"), "metadata": {"namespace": entry.remove("namespace")}}),
                );
                entry.insert("object".into(), object);
            }
        }
    }
    spec
}

struct Runner {
    scene: Scene,
    definition: Value,
    recalls: BTreeMap<String, Recall>,
}

impl Runner {
    fn prepare(&mut self, step: &Step) {
        let scene = &mut self.scene;
        if let Some(changes) = &step.define {
            let made = program(self.definition.clone());
            scene.former_kinds.extend(made.owned_kinds().into_iter().cloned());
            json_patch::merge(&mut self.definition, &expand(changes.clone()));
        }
        step.spec.iter().for_each(|spec| scene.edit(&reference("Parent/p"), &json!({"spec": spec})));
        step.edit.iter().for_each(|(object, patch)| scene.edit(&reference(object), patch));
        step.unseen.iter().for_each(|(object, patch)| scene.edit_unseen(&reference(object), patch));
        for object in scene.server.references().into_iter().filter(|_| step.orphan) {
            scene.edit(&object, &json!({"metadata": {"ownerReferences": null}}));
        }
        let kind = |name: &String| reference(&format!("{name}/")).kind;
        let sight =
            |text: &String| if text.contains('/') { Sight::Object(reference(text)) } else { Sight::List(kind(text)) };
        scene.unknown = step.unknown.iter().map(sight).collect();
        scene.serving = step.crd_being_deleted.iter().map(|name| (kind(name), Serving::BeingDeleted)).collect();
        scene.serving.extend(step.not_served.iter().map(|name| (kind(name), Serving::NotServed)));
        let refusals = step.refuse.iter().map(|(what, refusal)| (what.rsplit_once(' ').unwrap(), refusal.failure()));
        scene.refusals =
            refusals.map(|((verb, object), failure)| ((reference(object), verb.to_owned()), failure)).collect();
        if step.restart {
            self.recalls.clear();
        }
    }

    /// The text for the snapshot, and the reasons of the removals that were sent.
    fn run(&mut self, step: &Step) -> (String, BTreeSet<&'static str>) {
        self.prepare(step);
        let (program, mut text, mut reasons) = (program(self.definition.clone()), String::new(), BTreeSet::new());
        let parents: Vec<_> =
            self.scene.server.references().into_iter().filter(|one| one.kind.kind == "Parent").collect();
        // A second round, since one parent may wait for what another does.
        let mut plans = BTreeMap::new();
        for parent in parents.iter().cycle().take(if parents.len() > 1 { 2 * parents.len() } else { 1 }) {
            let (plan, sent) =
                self.scene.converge(&program, parent, self.recalls.entry(parent.name.clone()).or_default());
            for action in sent.iter().filter(|action| !action.is_status()) {
                reasons.extend(action.removal().map(|removal| name_of(removal.reason())));
                writeln!(text, "{}: {}", parent.name, describe(action)).unwrap();
            }
            plans.insert(parent, plan);
        }
        for (parent, plan) in plans {
            plan.skipped.iter().for_each(|skip| writeln!(text, "{}: skips: {skip}", parent.name).unwrap());
            plan.kept
                .iter()
                .for_each(|kept| writeln!(text, "{}: keeps {}: {}", parent.name, kept.object, kept.why).unwrap());
            writeln!(text, "{}: {}", parent.name, status(self.scene.server.object(parent))).unwrap();
        }
        for name in &step.show {
            let found = self.scene.server.object(&reference(name));
            let describe = |found: &Object| {
                let owners: Vec<_> = found.owners().iter().map(|owner| owner["name"].as_str().unwrap()).collect();
                format!("{}, owned by {owners:?}", found["spec"])
            };
            writeln!(text, "{name}: {}", found.map_or("gone".into(), describe)).unwrap();
        }
        for name in &step.show_status {
            let found = self.scene.server.object(&reference(name)).unwrap();
            writeln!(text, "the status of {name}: {}", found["status"]).unwrap();
        }
        (text, reasons)
    }
}

fn describe(action: &Action) -> String {
    let (target, paths) = (action.target(), action.target().describe_paths());
    let verb = if action.is_trial() { "try out" } else { action.verb() };
    let paths = if paths.is_empty() || action.is_trial() { String::new() } else { format!(" ({paths})") };
    let reason = action.removal().map(|removal| format!(" because {}", removal.reason())).unwrap_or_default();
    format!("{verb} {}{paths}{reason}", target.object)
}

fn status(parent: Option<&Object>) -> String {
    let Some(ready) = parent.map(|parent| model::condition(parent, "Ready").unwrap_or(&Value::Null)) else {
        return "gone".into();
    };
    let [status, reason, message] = ["status", "reason", "message"].map(|key| ready[key].as_str().unwrap_or("-"));
    if status == "True" { "Ready".into() } else { format!("{reason}: {message}") }
}

#[test]
fn every_reason_for_a_removal_has_cases_on_both_sides() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/plan/tests/fixtures");
    let files = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let (mut going, mut staying) = (BTreeSet::new(), BTreeSet::new());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "yaml")) {
        let (mut snapshot, text) = (String::new(), std::fs::read_to_string(&file).unwrap());
        for case in serde_saphyr::from_str::<Vec<Case>>(&text).unwrap_or_else(|error| panic!("{error}")) {
            let mut runner =
                Runner { scene: Scene::new(), definition: json!({"status": {}}), recalls: BTreeMap::new() };
            runner.scene.edit(&reference("Parent/p"), &json!({"spec": {}}));
            let (texts, reasons): (Vec<_>, Vec<_>) = case.steps.iter().map(|step| runner.run(step)).unzip();
            writeln!(snapshot, "# {}\n{}", case.name, texts[1..].join("then\n")).unwrap();
            let last = reasons.last().unwrap();
            let holds = case.goes.as_ref().map_or(last.is_empty(), |reason| last.contains(reason.as_str()));
            assert!(holds, "{}: removals for {last:?} in\n{}", case.name, texts.join("then\n"));
            going.extend(case.goes);
            staying.extend(case.stays);
        }
        insta::with_settings!({snapshot_path => "fixtures", prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(file.file_stem().unwrap().to_str().unwrap(), snapshot);
        });
    }
    let all: BTreeSet<_> = REASONS.map(str::to_owned).into();
    assert_eq!((&going, &staying), (&all, &all));
}
