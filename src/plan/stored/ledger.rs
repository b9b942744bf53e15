//! The kinds that a definition has used, kept in a ConfigMap that outlives it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    definition::Ownership,
    model::{
        GroupKind, Object,
        record::{self, Damage},
    },
    program::Program,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Record {
    pub parents: BTreeSet<GroupKind>,
    pub children: BTreeSet<GroupKind>,
    /// The kinds whose objects may carry the `Once` finalizer.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub once: BTreeSet<GroupKind>,
    /// The namespace and name of the account that wrote the children, and the namespaces that it was limited to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<(String, String, Vec<String>)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub released: bool,
}

impl Record {
    pub const KEY: &str = "ledger";

    pub fn read(ledger: &Object) -> Result<Self, Damage> {
        let text = ledger["data"][Self::KEY].as_str();
        record::read(text.ok_or_else(|| Damage(format!("it has no key `{}`", Self::KEY)))?)
    }

    /// Whether a definition with this `serviceAccount` may take over from the one that is recorded.
    pub fn admits(&self, account: Option<(&str, &str)>) -> bool {
        account.is_none() || account == self.account.as_ref().map(|(namespace, name, _)| (&**namespace, &**name))
    }

    /// Adds the kinds of another record of the same definition.
    pub fn absorb(&mut self, other: &Self) {
        self.parents.extend(other.parents.iter().cloned());
        self.children.extend(other.children.iter().cloned());
        self.once.extend(other.once.iter().cloned());
    }

    /// This record, with all that the program is about to use.
    pub fn including(&self, program: &Program) -> Self {
        let mut record = Self { released: false, ..self.clone() };
        record.parents.insert(program.parent.kind.id.clone());
        record.children.extend(program.owned_kinds().into_iter().map(|name| name.id.clone()));
        let once = program.children.iter().filter(|child| child.ownership == Ownership::Once);
        record.once.extend(once.flat_map(|child| child.kinds.ids().cloned()));
        record.account = program
            .service_account
            .clone()
            .map(|account| (account.namespace, account.name, program.parent.namespaces.clone()));
        record
    }
}
