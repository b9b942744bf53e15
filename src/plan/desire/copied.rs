//! What a template has copied from a stored object, as `$merge: inputs.source` does, and must not pass on.

use std::sync::LazyLock;

use serde_json::Value;

use crate::{
    model::{
        FieldPath, Kind, Object, ObjectRef, Predecessor,
        names::{self, MANAGED_BY},
    },
    plan::secrets::LAST_APPLIED,
    program::{Child, Program},
    template::{Fault, JsonPath, Scope, Template},
};

/// What the server sets. Any of these shows that the metadata is a copy.
pub const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// Annotations that a tool or a controller keeps about one object. They are false on any other, however they got
/// there.
const RECORDS: [&str; 10] = [
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
    "argocd.argoproj.io/tracking-id",
    "config.k8s.io/owning-inventory",
    "kapp.k14s.io/identity",
    "kapp.k14s.io/original-diff-md5",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "endpoints.kubernetes.io/last-change-trigger-time",
    "kubernetes.io/service-account.uid",
];

/// Annotations that tell how a claim was bound. People set some of them on purpose too.
const BINDING: [&str; 5] = [
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
];

/// Labels by which a tool prunes, or a controller finds, what is its own.
const MEMBERSHIPS: [&str; 11] = [
    "applyset.kubernetes.io/part-of",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    "kapp.k14s.io/app",
    "kapp.k14s.io/association",
    "kubernetes.io/metadata.name",
    "pod-template-hash",
    "controller-revision-hash",
];
const JOB_LABELS: [&str; 4] =
    ["batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name", "controller-uid", "job-name"];

/// A place that the cluster gives an object for life.
static PLACES: LazyLock<Vec<(&str, &str, JsonPath)>> = LazyLock::new(|| {
    let places = [("PersistentVolumeClaim", "volumeName"), ("Pod", "nodeName")].into_iter();
    places.filter_map(|(kind, key)| Some((kind, key, JsonPath::parse(&format!("spec.{key}")).ok()?))).collect()
});

/// One rendered object, and the entry that it came from.
pub struct Rendered<'a, 'b> {
    pub program: &'a Program,
    pub child: &'a Child,
    pub scope: &'b Scope<'a>,
    pub object: &'b ObjectRef,
    pub body: &'b mut Value,
}

impl<'a> Rendered<'a, '_> {
    /// Removes what only came along. Gives a path to ignore: a copy that already has the source's place must keep it,
    /// since it could only lose it by being replaced.
    pub fn strip(&mut self, kind: &Kind) -> Result<Option<&'static JsonPath>, Fault> {
        self.drop_each(&["metadata", "annotations"], &RECORDS)?;
        self.drop_each(&["metadata", "annotations"], &LAST_APPLIED)?;
        let mut place = None;
        if SERVER_METADATA.iter().any(|key| self.body["metadata"].get(key).is_some()) {
            // Nobody would take such a finalizer off the child, and such an owner would keep it after its parent.
            self.drop_each(&["metadata"], &["finalizers", "ownerReferences", "generateName"])?;
            self.drop_each(&["metadata", "annotations"], &BINDING)?;
            // Labels that are read as a whole may become a selector, which must go on matching.
            if !self.program.reads_whole_labels {
                let of_helm = (self.body["metadata"]["labels"][MANAGED_BY] == "Helm").then_some(MANAGED_BY);
                self.drop_each(&["metadata", "labels"], &[&MEMBERSHIPS, &JOB_LABELS[..], of_helm.as_slice()].concat())?;
                self.drop_kyvernos_labels()?;
            }
            place = self.drop_assigned(kind)?;
        }
        // However they got here, these would wait for an engine that knows nothing of them.
        if let Some(finalizers) = self.body["metadata"].get_mut("finalizers").and_then(Value::as_array_mut) {
            finalizers.retain(|name| *name != self.program.slug.finalizer() && name != names::ONCE_FINALIZER);
        }
        Ok(place)
    }

    /// Kyverno deletes by these labels.
    fn drop_kyvernos_labels(&mut self) -> Result<(), Fault> {
        let labels = self.body["metadata"]["labels"].as_object().into_iter().flatten();
        let its = labels.filter(|(key, value)| Predecessor::is_kyvernos_label(key, value.as_str()));
        let keys: Vec<_> = its.map(|(key, _)| key.clone()).collect();
        self.drop_each(&["metadata", "labels"], &keys.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// What the cluster has given the source, if the whole object is a copy of one of its own kind.
    fn drop_assigned(&mut self, kind: &Kind) -> Result<Option<&'static JsonPath>, Fault> {
        let (is_service, is_job) = (kind.id.is("", "Service"), kind.id.is("batch", "Job"));
        let place = PLACES.iter().find(|(name, ..)| kind.id.is("", name));
        let has_status = !kind.status_subresource && self.body.get("status").is_some();
        if !(is_service || is_job || has_status || place.is_some()) {
            return Ok(None);
        }
        let Some(source) = self.source()? else { return Ok(None) };
        if self.body["status"] == source["status"] {
            self.drop_each(&[], &["status"])?;
        }
        if is_service {
            self.drop_addresses(&source)?;
        }
        if is_job && self.body["spec"]["manualSelector"] != true {
            self.drop_inherited(&source, &["spec", "selector"])?;
            // The server refuses these unless they name the Job itself. One that it accepts is immutable.
            for key in JOB_LABELS {
                if self.body["spec"]["template"]["metadata"]["labels"][key] != *self.object.name {
                    self.drop_inherited(&source, &["spec", "template", "metadata", "labels", key])?;
                }
            }
        }
        let place = place.filter(|(_, key, _)| self.body["spec"][key] == source["spec"][key]);
        let Some((_, key, path)) = place else { return Ok(None) };
        self.drop_each(&["spec"], &[key])?;
        Ok(self.body["spec"].get(key).is_none().then_some(path))
    }

    fn drop_addresses(&mut self, source: &Value) -> Result<(), Fault> {
        if self.body["spec"]["clusterIP"] != "None" {
            self.drop_inherited(source, &["spec", "clusterIP"])?;
        }
        // The server derives the list from `clusterIP`, and refuses one that disagrees.
        if self.body["spec"]["clusterIP"] != source["spec"]["clusterIPs"][0] {
            self.drop_inherited(source, &["spec", "clusterIPs"])?;
        }
        if self.is_inherited(source, &["spec", "ports"])? {
            let ports = self.body.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten();
            ports.filter_map(Value::as_object_mut).for_each(|port| _ = port.remove("nodePort"));
        }
        self.drop_inherited(source, &["spec", "healthCheckNodePort"])
    }

    /// For what no two objects may share, so that no var can mean to repeat it.
    fn is_inherited(&self, source: &Value, keys: &[&str]) -> Result<bool, Fault> {
        let path = FieldPath::keys(keys);
        Ok(path.get(self.body) == path.get(source) && !writes(&self.child.object, keys, Some(self.scope))?)
    }

    fn drop_inherited(&mut self, source: &Value, keys: &[&str]) -> Result<(), Fault> {
        if self.is_inherited(source, keys)? {
            FieldPath::keys(keys).remove(self.body);
        }
        Ok(())
    }

    /// The stored object that the entry merges at its top. What a child reads from itself is its own.
    fn source(&self) -> Result<Option<Object>, Fault> {
        let merged = merged(&self.child.object, self.scope)?;
        let stored = merged.into_iter().filter(|base| base["metadata"]["uid"].is_string()).map(Object::from);
        Ok(stored.rev().find(|base| base["kind"] == *self.object.kind.kind && base.reference() != *self.object))
    }

    /// Removes these keys of a map, unless the author has written them out.
    fn drop_each(&mut self, map: &[&str], keys: &[&str]) -> Result<(), Fault> {
        for key in keys {
            let is_there = map.iter().fold(&*self.body, |inner, key| &inner[key]).get(key).is_some();
            if is_there
                && let path = [map, &[key]].concat()
                && !self.is_written(&path)?
            {
                FieldPath::keys(&path).remove(self.body);
            }
        }
        Ok(())
    }

    /// Whether the entry has the key written out, or a var does that it may have merged at any level.
    fn is_written(&self, path: &[&str]) -> Result<bool, Fault> {
        Ok(writes(&self.child.object, path, Some(self.scope))?
            || self.program.vars.values().any(|var| writes_at_any_level(&var.template, path)))
    }
}

/// What a map merges at its top, also within the calls that give it.
fn merged<'a>(template: &'a Template, scope: &Scope<'a>) -> Result<Vec<Value>, Fault> {
    let (template, scope) = template.opened(scope);
    let Template::Map { bases, .. } = template else { return Ok(vec![template.render_as_map(&scope)?]) };
    let each = bases.iter().map(|base| match base {
        Template::Call(_) => merged(base, &scope),
        _ => Ok(vec![base.render_as_map(&scope)?]),
    });
    Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
}

/// For a var or an argument, which may have been merged at any level.
fn writes_at_any_level(template: &Template, path: &[&str]) -> bool {
    (0..path.len()).any(|level| writes(template, &path[level..], None) == Ok(true))
}

/// Without a scope, both branches of an `$if` count.
pub fn writes<'a>(template: &'a Template, path: &[&str], scope: Option<&Scope<'a>>) -> Result<bool, Fault> {
    let [key, rest @ ..] = path else { return Ok(true) };
    match template {
        Template::Map { bases, .. } => {
            for (part, path) in
                template.entry(key).map(|entry| (entry, rest)).into_iter().chain(bases.iter().map(|base| (base, path)))
            {
                if writes(part, path, scope)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        Template::If { test, then, otherwise } => match scope {
            Some(names) => writes(if test.test(names)? { then } else { otherwise }, path, scope),
            None => Ok(writes(then, path, None)? || writes(otherwise, path, None)?),
        },
        Template::For { body, .. } => writes(body, path, None),
        Template::Call(call) => {
            let inner = scope.map(|scope| call.enter(scope));
            Ok(call.given().any(|given| writes_at_any_level(given, path)) || writes(&call.body, path, inner.as_ref())?)
        }
        _ => Ok(false),
    }
}
