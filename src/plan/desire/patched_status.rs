//! What a `Patch` renders under `status`, where the kind keeps that in a subresource.

use std::sync::Arc;

use serde_json::Value;

use super::copied;
use crate::{
    definition::Ownership,
    model::Nulls,
    program::Child,
    template::{Fault, Scope},
};

#[derive(Clone)]
pub enum PatchedStatus {
    /// It has at least one value, and no null.
    Written(Arc<Value>),
    /// It only came along with a `$merge`, so nobody has asked for it to be written.
    Copied(Arc<Value>),
}

impl PatchedStatus {
    pub fn of<'a>(child: &'a Child, status: Option<Value>, scope: &Scope<'a>) -> Result<Option<Self>, Fault> {
        fn has_values(value: &Value) -> bool {
            value.as_object().map_or(!value.is_null(), |map| map.values().any(has_values))
        }
        let Some(mut status) = status.filter(|_| child.ownership == Ownership::Patch) else { return Ok(None) };
        if !copied::writes(&child.object, &["status"], Some(scope))? {
            return Ok(Some(Self::Copied(Arc::new(status))));
        }
        Nulls::Nowhere.drop_others(&mut status);
        Ok(has_values(&status).then(|| Self::Written(Arc::new(status))))
    }
}
