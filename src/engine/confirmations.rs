//! The reads by which parents confirm their evidence. One edit of an input may make thousands of parents remove
//! something, so those in flight share them.

use std::sync::Arc;

use crate::{
    cluster::SharedReads,
    model::{Failure, KindName, Object, ObjectRef, Serving},
    plan::Query,
};

/// Nothing that is read as one user is given to another.
type User = Option<Arc<str>>;

#[derive(Default)]
pub struct Confirmations {
    pub objects: SharedReads<(User, KindName, ObjectRef), Result<Option<Object>, Failure>>,
    pub lists: SharedReads<(User, KindName, Query, Option<String>), Result<Arc<[Object]>, Failure>>,
    pub kinds: SharedReads<KindName, Result<Serving, Failure>>,
}
