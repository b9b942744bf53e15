//! The ConfigMap that holds what a definition without a parent would keep on one: its memory and its status.
//!
//! The stages see it as an ordinary parent that always exists. So deleting the ConfigMap cannot read as the deletion of
//! a parent, and no child is ever tied to it.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Map, Value, json};

use super::{fields, predict::predict_write, write::Op};
use crate::model::{
    Object, ObjectRef, builtin, items,
    names::{self, Slug},
    record, whole_cluster,
};

const STATUS_KEY: &str = "status";

/// The annotations whose keys begin like this.
pub fn annotations(object: &Object, prefix: &str) -> Map<String, Value> {
    let all = object["metadata"]["annotations"].as_object().into_iter().flatten();
    all.filter(|(key, _)| key.starts_with(prefix)).map(|(key, text)| (key.clone(), text.clone())).collect()
}

/// One that cannot be read is written anew, since nothing rests on it.
pub fn status(stored: &Object) -> Option<Map<String, Value>> {
    record::read(stored["data"][STATUS_KEY].as_str()?).ok()
}

/// The parent that the anchor stands for.
pub fn as_parent(stored: &Object, slug: &Slug) -> Object {
    let mut parent = remembering(annotations(stored, names::PREFIX)).to_value();
    parent["metadata"]["resourceVersion"] = stored.resource_version().into();
    if let Some(status) = status(stored).map(Value::from) {
        let entry = json!({"manager": slug.manager(), "operation": "Update", "fieldsV1": {"f:status": owned(&status)}});
        parent["metadata"]["managedFields"] = json!([entry]);
        parent["status"] = status;
    }
    parent.into()
}

/// The parent while there is no anchor.
pub fn remembering(annotations: Map<String, Value>) -> Object {
    let mut parent = whole_cluster::blank().to_value();
    parent["metadata"]["annotations"] = annotations.into();
    parent.into()
}

/// Nobody else writes this status, so all of it is the definition's, and goes when that no longer produces it.
fn owned(status: &Value) -> Value {
    fn every_field(value: &Value) -> Value {
        let Some(map) = value.as_object() else { return json!({}) };
        let fields = map.iter().map(|(key, inner)| (format!("f:{key}"), every_field(inner)));
        fields.chain([(".".to_owned(), json!({}))]).collect()
    }
    let mut fields = every_field(status);
    let by_type = |condition: &Value| (format!("k:{}", json!({"type": condition["type"]})), every_field(condition));
    fields["f:conditions"] = items(&status["conditions"]).iter().map(by_type).collect();
    fields
}

/// The write to the anchor that has the effect of this one on the parent. It keeps the version as its precondition.
pub fn write(op: &Op, parent: &Object, anchor: &ObjectRef, slug: &Slug) -> Op {
    let after = predict_write(op, &slug.manager(), Some(parent)).unwrap_or_else(|| parent.clone());
    let data = json!({STATUS_KEY: record::write(&after["status"].as_object().cloned().unwrap_or_default())});
    if parent.resource_version().is_empty() {
        let mut body = fields::skeleton(&builtin::of::<ConfigMap>(), anchor);
        body["metadata"]["labels"] = json!({names::DEFINITION_LABEL: slug.as_str()});
        body["metadata"]["annotations"] = annotations(&after, names::PREFIX).into();
        body["data"] = data;
        return Op::create(body);
    }
    let changed = op.body()["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    Op::Amend(json!({"metadata": {"resourceVersion": parent.resource_version(), "annotations": changed}, "data": data}))
}
