//! Where a Secret's value may end up, judged from the definition alone.
//!
//! The values at hand cannot tell: a rotation or a deletion takes one away while others still quote it.

use std::collections::BTreeSet;

use super::Program;
use crate::{model::GroupKind, template::Group};

/// The kinds whose objects may hold a Secret's value. It is empty only if the definition touches no Secret.
#[derive(Debug, Default)]
pub struct Secrecy(BTreeSet<GroupKind>);

impl Secrecy {
    /// `contents` gives the inputs and children of which an entry reads more than the name.
    pub(super) fn of(program: &Program, mut contents: impl FnMut(&str) -> BTreeSet<(Group, String)>) -> Self {
        let inputs = program.inputs.iter().filter(|input| input.literal_kind().is_none_or(|kind| kind.id.is_secret()));
        let mut holders: BTreeSet<_> = inputs.map(|input| (Group::Inputs, input.id.clone())).collect();
        let mut others: Vec<_> = program.children.iter().map(|child| (child, contents(&child.id))).collect();
        let (mut kinds, parent) = (BTreeSet::new(), &program.parent.kind.id);
        while let Some(position) = others.iter().position(|(child, read)| {
            parent.is_secret() || child.kinds.ids().any(GroupKind::is_secret) || !read.is_disjoint(&holders)
        }) {
            let (child, _) = others.swap_remove(position);
            holders.insert((Group::Children, child.id.clone()));
            kinds.extend(child.kinds.ids().cloned());
        }
        // The status may be made from any of them.
        kinds.extend((parent.is_secret() || !holders.is_empty()).then(|| parent.clone()));
        Self(kinds)
    }

    /// Whether the server may repeat a Secret's value when it speaks of an object of this kind.
    pub fn covers(&self, kind: &GroupKind) -> bool {
        self.0.contains(kind)
    }

    /// Whether a child's controller may. It needs no more than the Secret's name to read one.
    pub fn is_needed(&self) -> bool {
        !self.0.is_empty()
    }
}
