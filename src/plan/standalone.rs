//! The same quiet rules for what the engine writes outside any parent: CRDs, and the status of a `Reconciler`.

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Map, Value, json};

use super::{
    compare::drift::Drift,
    fields::{self, Owners},
    merge_patch::merge_patch,
    problem::{Class, Problem},
    status::{
        conditions::{self, Wish},
        farewell, status_op,
    },
    stored::hash::Hash,
    write::Op,
};
use crate::model::{FieldPath, Kind, Object, builtin, items, names};

pub use super::compare::predecessor::unmark_crd;

/// The field of a `Reconciler`'s status that holds its last good spec.
pub const LAST_GOOD: &str = "lastGoodSpec";

/// The definition that made this CRD, or the one of which it is a backup.
pub fn crd_maker(live: &Object) -> Option<names::Slug> {
    let slug = names::Slug::new(live.label(names::DEFINITION_LABEL)?);
    (has_labelled(live, &slug) || is_restored(live, &slug)).then_some(slug)
}

fn has_labelled(crd: &Object, slug: &names::Slug) -> bool {
    Owners::of_apply(crd, &slug.manager()).field("metadata").field("labels").field(names::DEFINITION_LABEL).is_ours()
}

/// A restore keeps our label and our hash, and may lose who wrote them. So does a copy in someone's chart or
/// repository, but there a tool goes on applying it, and we would fight that tool.
fn is_restored(crd: &Object, slug: &names::Slug) -> bool {
    let keeps_applying = |entry: &Value| match fields::manager(entry) {
        _ if entry["fieldsV1"]["f:spec"]["f:versions"].is_null() => false,
        "helm" | "argocd-controller" => true,
        manager => entry["operation"] == "Apply" && manager != "kubectl",
    };
    let is_anothers = [names::OWNER, "meta.helm.sh/release-name"].iter().any(|key| crd.annotation(key).is_some())
        || !items(&crd["metadata"]["ownerReferences"]).is_empty()
        || fields::entries(crd).iter().any(keeps_applying);
    // kubectl serves for both, so there only the content tells a backup from a file that someone maintains.
    let is_kubectls = |entry: &Value| matches!(fields::manager(entry), "kubectl" | "kubectl-client-side-apply");
    let is_maintained = |hash| fields::entries(crd).iter().any(is_kubectls) && !is_as_generated(crd, slug, hash);
    crd.annotation(names::HASH).is_some_and(|hash| !is_anothers && !is_maintained(hash))
}

/// Whether the CRD, without what the server adds, still has this hash.
fn is_as_generated(crd: &Object, slug: &names::Slug, hash: &str) -> bool {
    let metadata = json!({"name": crd.name(), "labels": {names::DEFINITION_LABEL: slug.as_str()}});
    let mut body =
        json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "metadata": metadata, "spec": crd["spec"]});
    FieldPath::keys(&["spec", "names", "listKind"]).remove(&mut body);
    if body["spec"]["conversion"]["strategy"] == "None" {
        FieldPath::keys(&["spec", "conversion"]).remove(&mut body);
    }
    Hash::of(&body, &builtin::of::<CustomResourceDefinition>()).matches(hash)
}

/// The next write for the CRD of `parent.crd`, if it needs one.
pub fn crd(desired: &Value, slug: &names::Slug, kind: &Kind, live: Option<&Object>) -> Option<Op> {
    let mut body = desired.clone();
    body["metadata"]["labels"][names::DEFINITION_LABEL] = slug.as_str().into();
    let hash = Hash::of(&body, kind);
    let Some(live) = live else {
        body["metadata"]["annotations"][names::HASH] = hash.text().into();
        return Some(Op::create(body));
    };
    let comparison = Drift { kind, by_value: false, ignored: &[] };
    let is_current = live.annotation(names::HASH).is_some_and(|stored| hash.matches(stored));
    let owners = Owners::of_apply(live, &slug.manager());
    if is_current && comparison.run(&body, live, &owners).is_empty() {
        return None;
    }
    // To leave them out would not remove them while a restore or an earlier name owns them too.
    for list in ["shortNames", "categories"].map(|key| FieldPath::keys(&["spec", "names", key])) {
        let are_ours = owners.follow(live, &list).0.is_ours() || !has_labelled(live, slug);
        if are_ours && list.get(live).is_some() && list.get(&body).is_none() {
            list.set(&mut body, json!([]));
        }
    }
    body["metadata"]["annotations"][names::HASH] = hash.text().into();
    Some(Op::apply(body, live))
}

/// The write after which the parent of a removed definition no longer says that it is ready.
pub fn released_status(parent: &Object, slug: &names::Slug, now: Timestamp) -> Option<Op> {
    // The rules are gone, so the built-in conditions must show that they wrote a `Ready`.
    let is_builtin = |condition: &Value| condition["type"] == "Reconciled" || conditions::is_all_clear(condition);
    let has_builtins = items(&parent["status"]["conditions"]).iter().any(is_builtin);
    farewell(parent, slug, |_| has_builtins, now).map(|patch| status_op(parent, patch))
}

/// The write that makes a `Reconciler` object tell how its definition is doing, if it does not already. `fields`
/// are all those beside the conditions and the generation.
pub fn reconciler_status(
    live: &Object,
    generation: i64,
    state: &Result<String, Problem>,
    mut fields: Map<String, Value>,
    now: Timestamp,
) -> Option<Op> {
    let mut list = items(&live["status"]["conditions"]).to_vec();
    let (ready, stalled) = match state {
        Ok(message) => (Wish::set(true, "Running", message), None),
        Err(problem) => (
            Wish::of_problem(false, problem.clone()),
            (problem.class == Class::Stalled).then(|| Wish::of_problem(true, problem.clone())),
        ),
    };
    for (name, wish) in [("Ready", Some(ready)), ("Stalled", stalled)] {
        match wish {
            Some(Wish::Set(condition)) => conditions::set(&mut list, name, &condition, Some(generation), now),
            _ => list.retain(|condition| condition["type"] != name),
        }
    }
    fields.extend([("observedGeneration".into(), json!(generation)), ("conditions".into(), list.into())]);
    let status = Value::Object(fields);
    (status != live["status"])
        .then(|| status_op(live, merge_patch(&live["status"], &status, &FieldPath::default(), &mut vec![])))
}
