//! The generation that a generated CRD fills in is for other tools. A template that asks whether an object has a
//! status yet must not be told yes, since a child may hang on the answer.

use crate::{
    model::{FieldPath, Object, names::NOT_OBSERVED},
    plan::observe::Observer,
};

/// The object without that generation, if it has it. Another CRD's default stays.
pub fn hidden(observer: &Observer<'_>, object: &Object) -> Option<Object> {
    observer.is_generated(object).then(|| without_generation(object)).flatten()
}

pub fn without_generation(object: &Object) -> Option<Object> {
    let object = object.open();
    let status = object["status"].as_object().filter(|_| object["status"]["observedGeneration"] == NOT_OBSERVED)?;
    let mut shown = object.to_value();
    FieldPath::keys(if status.len() == 1 { &["status"] } else { &["status", "observedGeneration"] }).remove(&mut shown);
    Some(shown.into())
}
