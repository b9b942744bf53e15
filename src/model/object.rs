use std::{
    ops::Deref,
    sync::{Arc, Weak},
};

use serde::Serialize;
use serde_json::Value;

use super::{KindName, ObjectRef};

/// What a delete does to the objects that the deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

/// A Kubernetes object of any kind; cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object(Arc<Value>);

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self(Arc::new(value))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

/// An object for as long as something else holds it.
#[derive(Clone, Debug, Default)]
pub struct WeakObject(Weak<Value>);

impl WeakObject {
    pub fn of(object: &Object) -> Self {
        Self(Arc::downgrade(&object.0))
    }

    pub fn get(&self) -> Option<Object> {
        self.0.upgrade().map(Object)
    }
}

impl Object {
    fn metadata(&self, key: &str) -> Option<&str> {
        self["metadata"][key].as_str()
    }

    pub fn to_value(&self) -> Value {
        Value::clone(self)
    }

    pub fn name(&self) -> &str {
        self.metadata("name").unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.metadata("namespace").filter(|namespace| !namespace.is_empty())
    }

    pub fn uid(&self) -> &str {
        self.metadata("uid").unwrap_or_default()
    }

    pub fn resource_version(&self) -> &str {
        self.metadata("resourceVersion").unwrap_or_default()
    }

    pub fn created(&self) -> &str {
        self.metadata("creationTimestamp").unwrap_or_default()
    }

    pub fn generation(&self) -> Option<i64> {
        self["metadata"]["generation"].as_i64()
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata("deletionTimestamp").is_some()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        items(&self["metadata"]["finalizers"]).iter().filter_map(Value::as_str)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().any(|finalizer| finalizer == name)
    }

    pub fn owners(&self) -> &[Value] {
        items(&self["metadata"]["ownerReferences"])
    }

    pub fn has_owner(&self, uid: &str) -> bool {
        self.owners().iter().any(|owner| owner["uid"] == uid)
    }

    /// The owner reference that is marked as the controller.
    pub fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    /// Whether this is a Namespace or CRD whose deletion would delete the other object.
    pub fn holds(&self, other: &ObjectRef) -> bool {
        let spec = &self["spec"];
        self.kind_name().id.holds_objects()
            && match spec["names"]["kind"].as_str() {
                Some(kind) => other.kind.kind == kind && spec["group"] == other.kind.group,
                None => other.namespace.as_deref() == Some(self.name()),
            }
    }

    pub fn kind_name(&self) -> KindName {
        KindName::new(self["apiVersion"].as_str().unwrap_or_default(), self["kind"].as_str().unwrap_or_default())
    }

    pub fn reference(&self) -> ObjectRef {
        let namespace = self.namespace().map(str::to_owned);
        ObjectRef { kind: self.kind_name().id, namespace, name: self.name().to_owned() }
    }
}

/// The items of a list, and none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The status condition of the given type.
pub fn condition<'a>(object: &'a Value, r#type: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == r#type)
}

/// A condition's status in its one spelling.
pub fn condition_status(text: &str) -> Option<&'static str> {
    ["True", "False", "Unknown"].into_iter().find(|status| status.eq_ignore_ascii_case(text))
}

/// Whether Kubernetes accepts the text as a condition's reason.
pub fn is_reason(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c))
}
