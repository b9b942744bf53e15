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

/// For each child, the items that had no object while it was still wanted. None of them is its successor.
pub type MissingBeside = BTreeMap<ObjectRef, Arc<BTreeSet<Digest>>>;

#[derive(Clone, Debug, Default)]
pub struct Carried {
    pub history: History,
    pub in_hand: BTreeMap<ObjectRef, InHand>,
    pub missing_beside: MissingBeside,
    /// The objects without our label that stand where children belong.
    pub strangers: BTreeSet<ObjectRef>,
}
