//! The generation that a generated CRD fills in is for other tools. A template that asks whether an object has a
//! status yet must not be told yes, since a child may hang on the answer.

use crate::{
    model::{FieldPath, Object, names::NOT_OBSERVED},
    plan::observe::Observer,
    template::Fault,
};

/// The object without that generation, if it has it. Another CRD's default stays.
pub fn hidden(observer: &Observer<'_>, object: &Object) -> Option<Object> {
    let is_generated = observer.is_generated(object);
    let shown = (is_generated != Some(false)).then(|| without_generation(object)).flatten()?;
    if is_generated.is_none() {
        let message = format!("the schema of {} cannot be read yet", object.kind_name().id);
        observer.doubt(Fault::Unreadable { message, is_forbidden: false });
    }
    is_generated.map(|_| shown)
}

pub fn without_generation(object: &Object) -> Option<Object> {
    let object = object.open();
    let status = object["status"].as_object().filter(|_| object["status"]["observedGeneration"] == NOT_OBSERVED)?;
    let mut shown = object.to_value();
    FieldPath::keys(if status.len() == 1 { &["status"] } else { &["status", "observedGeneration"] }).remove(&mut shown);
    Some(shown.into())
}
