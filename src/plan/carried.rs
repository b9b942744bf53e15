//! What one pass over a parent leaves for the next. It lives in memory only, and losing it never causes a removal.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{history::History, write::Write};
use crate::model::{Digest, Object, ObjectRef};

/// An object that is being replaced.
#[derive(Clone, Debug)]
pub struct InHand {
    pub child: String,
    /// Templates go on seeing this one until the new one exists.
    pub old: Object,
    /// Exactly what the dry run accepted.
    pub create: Write,
}

/// For each entry's id and object, the items that had no object while that one was still wanted.
pub type AlreadyFailing = BTreeMap<(String, ObjectRef), Arc<BTreeSet<Digest>>>;

#[derive(Clone, Debug, Default)]
pub struct Carried {
    pub history: History,
    pub in_hand: BTreeMap<ObjectRef, InHand>,
    pub already_failing: AlreadyFailing,
    /// The objects without our label that stand where children belong.
    pub strangers: BTreeSet<ObjectRef>,
}
