use std::{
    fmt,
    ops::Deref,
    sync::{Arc, OnceLock, Weak},
};

use serde::Serialize;
use serde_json::Value;

use super::{
    GroupKind, KindName, ObjectRef,
    folded::{Fact, Folded},
    packed::Packed,
};

/// What a delete does to the objects that the deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

/// A Kubernetes object of any kind; cheap to clone.
///
/// One of very many is folded. It reads the same, but any read beyond its identity, labels, finalizers and owners'
/// uids builds its tree, which then stays with that handle and its later clones. So a handle that is kept is read
/// through [`Object::open`].
#[derive(Clone)]
pub struct Object(Form);

#[derive(Clone)]
enum Form {
    Whole(Arc<Value>),
    Folded(Arc<Folded>, OnceLock<Arc<Value>>),
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self(Form::Whole(Arc::new(value)))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        match &self.0 {
            Form::Whole(value) => value,
            Form::Folded(folded, tree) => tree.get_or_init(|| Arc::new(folded.unfold())),
        }
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Form::Whole(one), Form::Whole(other)) => one == other,
            (Form::Folded(one, _), Form::Folded(other, _)) if Arc::ptr_eq(one, other) => true,
            _ => self.resource_version() == other.resource_version() && *self.open() == *other.open(),
        }
    }
}

impl Eq for Object {}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Object").field(&*self.open()).finish()
    }
}

/// A whole object for as long as something else holds it.
#[derive(Clone, Debug, Default)]
pub struct WeakObject(Weak<Value>);

impl WeakObject {
    pub fn of(object: &Object) -> Self {
        if let Form::Whole(value) = &object.0 { Self(Arc::downgrade(value)) } else { Self::default() }
    }

    pub fn get(&self) -> Option<Object> {
        self.0.upgrade().map(Form::Whole).map(Object)
    }
}

impl Object {
    /// The same object in the packed form that it was read from.
    pub fn folded_as(&self, packed: Packed, dictionary: Arc<[u8]>) -> Self {
        Self(Form::Folded(Arc::new(Folded::new(self, packed, Some(dictionary))), OnceLock::new()))
    }

    /// Gives up its tree, unless that could not be built again exactly.
    pub fn fold(&mut self) {
        match &self.0 {
            Form::Whole(value) => {
                Folded::of(value).into_iter().for_each(|folded| self.0 = Form::Folded(folded.into(), OnceLock::new()))
            }
            Form::Folded(..) => self.close(),
        }
    }

    /// Gives up its tree if it is folded.
    pub fn close(&mut self) {
        if let Form::Folded(_, tree) = &mut self.0 {
            tree.take();
        }
    }

    /// A handle to read through, whose tree goes when it does.
    pub fn open(&self) -> Self {
        self.clone()
    }

    /// The same for all clones of a handle, and for no other while one of them exists.
    pub fn address(&self) -> usize {
        match &self.0 {
            Form::Whole(value) => Arc::as_ptr(value).addr(),
            Form::Folded(folded, _) => Arc::as_ptr(folded).addr(),
        }
    }

    pub fn is_secret(&self) -> bool {
        self.fact(Fact::Kind) == Some("Secret") && self.fact(Fact::ApiVersion) == Some("v1")
    }

    #[cfg(test)]
    pub fn has_tree(&self) -> bool {
        !matches!(&self.0, Form::Folded(_, tree) if tree.get().is_none())
    }

    pub fn is_folded(&self) -> bool {
        self.folded().is_some()
    }

    fn folded(&self) -> Option<&Folded> {
        if let Form::Folded(folded, _) = &self.0 { Some(folded) } else { None }
    }

    fn whole(&self) -> Option<&Value> {
        if let Form::Whole(value) = &self.0 { Some(value) } else { None }
    }

    fn fact(&self, fact: Fact) -> Option<&str> {
        self.folded().map_or_else(|| fact.read(self), |folded| folded.all(fact).next())
    }

    pub fn to_value(&self) -> Value {
        match &self.0 {
            Form::Folded(folded, tree) if tree.get().is_none() => folded.unfold(),
            _ => Value::clone(self),
        }
    }

    pub fn name(&self) -> &str {
        self.fact(Fact::Name).unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.fact(Fact::Namespace).filter(|namespace| !namespace.is_empty())
    }

    pub fn uid(&self) -> &str {
        self.fact(Fact::Uid).unwrap_or_default()
    }

    pub fn resource_version(&self) -> &str {
        self.fact(Fact::ResourceVersion).unwrap_or_default()
    }

    pub fn created(&self) -> &str {
        self["metadata"]["creationTimestamp"].as_str().unwrap_or_default()
    }

    pub fn generation(&self) -> Option<i64> {
        self["metadata"]["generation"].as_i64()
    }

    pub fn is_terminating(&self) -> bool {
        self.fact(Fact::DeletionTimestamp).is_some()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.folded().map_or_else(|| self["metadata"]["labels"][key].as_str(), |folded| folded.label(key))
    }

    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        let whole = self.whole().and_then(|value| value["metadata"]["labels"].as_object()).into_iter().flatten();
        whole
            .map(|(key, _)| key.as_str())
            .chain(self.folded().into_iter().flat_map(|folded| folded.all(Fact::LabelKey)))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        let whole = self.whole().map_or(&[][..], |value| items(&value["metadata"]["finalizers"]));
        whole
            .iter()
            .filter_map(Value::as_str)
            .chain(self.folded().into_iter().flat_map(|folded| folded.all(Fact::Finalizer)))
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().any(|finalizer| finalizer == name)
    }

    pub fn owners(&self) -> &[Value] {
        items(&self["metadata"]["ownerReferences"])
    }

    pub fn has_owner(&self, uid: &str) -> bool {
        match self.folded() {
            Some(folded) => folded.all(Fact::OwnerUid).any(|owner| owner == uid),
            None => self.owners().iter().any(|owner| owner["uid"] == uid),
        }
    }

    pub fn controller_uid(&self) -> Option<&str> {
        self.fact(Fact::ControllerUid)
    }

    /// The owner reference that is marked as the controller.
    pub fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    /// Whether this is a Namespace or CRD whose deletion would delete the other object.
    pub fn holds(&self, other: &ObjectRef) -> bool {
        self.kind_name().id.holds_objects()
            && self
                .defined_kind()
                .map_or_else(|| other.namespace.as_deref() == Some(self.name()), |kind| other.kind == kind)
    }

    /// For a CRD.
    pub fn defined_kind(&self) -> Option<GroupKind> {
        let crd = self.open();
        Some(GroupKind::new(crd["spec"]["group"].as_str().unwrap_or_default(), crd["spec"]["names"]["kind"].as_str()?))
    }

    pub fn kind_name(&self) -> KindName {
        KindName::new(self.fact(Fact::ApiVersion).unwrap_or_default(), self.fact(Fact::Kind).unwrap_or_default())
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn facts(object: &Object) -> impl PartialEq + fmt::Debug {
        (
            (object.reference(), object.kind_name(), object.uid(), object.resource_version(), object.is_terminating()),
            (Vec::from_iter(object.label_keys()), ["a", "b", "c", "d"].map(|key| object.label(key))),
            (
                Vec::from_iter(object.finalizers()),
                object.controller_uid(),
                ["1", "2", "3"].map(|uid| object.has_owner(uid)),
            ),
        )
    }

    #[test]
    fn a_folded_object_reads_the_same_and_tells_its_ties_without_a_tree() {
        let metadata = json!({
            "name": "né", "namespace": "n", "uid": "u", "resourceVersion": "7", "deletionTimestamp": "t",
            "labels": {"a": "b", "b": 1, "c": ""}, "finalizers": ["x", "y"],
            "ownerReferences": [{"uid": "1"}, {"uid": "2", "controller": true}],
        });
        let full =
            json!({"apiVersion": "a.io/v1", "kind": "A", "metadata": metadata, "spec": ["é\"".repeat(999), 0.5]});
        for whole in [full, json!({"metadata": {}}), json!({})].map(Object::from) {
            let mut folded = whole.clone();
            folded.fold();
            assert_eq!(facts(&folded), facts(&whole));
            assert_eq!((&folded, folded.to_value()), (&whole, whole.to_value()));
            assert!(!folded.has_tree());
            assert_eq!(*folded, *whole);
        }
    }

    #[test]
    fn folding_changes_no_number_and_fails_at_no_depth() {
        let mut random = fastrand::Rng::with_seed(1);
        let nested = (120..135).map(|depth| (0..depth).fold(json!(1), |inner, _| json!([inner])));
        for value in (0..500).map(|_| json!(random.f64())).chain(nested) {
            let mut object = Object::from(json!({"spec": value}));
            object.fold();
            assert_eq!(object["spec"], value);
        }
    }
}
