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

/// A query over all namespaces may take one list for each.
type Namespace = Option<String>;

type Reads<Key, Found> = SharedReads<Key, Result<Found, Failure>>;

#[derive(Default)]
pub struct Confirmations {
    pub objects: Reads<(User, KindName, ObjectRef), Option<Object>>,
    pub lists: Reads<(User, KindName, Query, Namespace), Arc<[Object]>>,
    pub kinds: Reads<KindName, Serving>,
}
