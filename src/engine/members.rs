//! The definitions of this process as they are now written, for those who must know of the others.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    model::{GroupKind, Object, ObjectRef},
    plan::{self, Record},
    program::{Program, written_previous_names},
};

/// One that is invalid counts too, since a rename with a typo must not cost the parents their finalizers.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub program: Option<Arc<Program>>,
    previous_names: Vec<String>,
    /// The namespace and name of its `serviceAccount`.
    account: Option<(String, String)>,
    /// It is removed, and its last passes may still be writing.
    is_leaving: bool,
}

impl Member {
    pub fn new(name: &str, spec: &Value, program: Option<Arc<Program>>) -> Self {
        let text = |key: &str| spec["serviceAccount"][key].as_str().unwrap_or_default().to_owned();
        let account = (!spec["serviceAccount"].is_null()).then(|| (text("namespace"), text("name")));
        let previous_names = written_previous_names(spec).map(str::to_owned).collect();
        Self { name: name.to_owned(), program, previous_names, account, is_leaving: false }
    }

    pub fn of(program: &Arc<Program>) -> Self {
        Self {
            name: program.name.clone(),
            program: Some(program.clone()),
            previous_names: program.previous_names.iter().map(|previous| previous.name.clone()).collect(),
            account: program.account().map(|(namespace, name)| (namespace.to_owned(), name.to_owned())),
            is_leaving: false,
        }
    }

    pub fn account(&self) -> Option<(&str, &str)> {
        self.account.as_ref().map(|(namespace, name)| (namespace.as_str(), name.as_str()))
    }

    pub fn was_named(&self, name: &str) -> bool {
        self.previous_names.iter().any(|previous| previous == name)
    }

    pub fn may_have_parents_of(&self, kind: &GroupKind) -> bool {
        self.program.as_ref().is_none_or(|program| program.parent.kind.id == *kind)
    }

    /// Whether it may take over from the definition with this name and ledger.
    pub fn is_heir_of(&self, name: &str, record: &Record) -> bool {
        !self.is_leaving
            && self.was_named(name)
            && record.admits(self.account())
            && record.parents.iter().any(|kind| self.may_have_parents_of(kind))
    }

    /// What stands in for a parent is in no list of the server's.
    pub fn may_take_without_parent(&self, parent: &ObjectRef) -> bool {
        parent.kind.is_whole_cluster() && self.may_have_parents_of(&parent.kind)
    }

    pub fn may_take(&self, parent: &Object) -> bool {
        self.program.as_ref().is_none_or(|program| plan::takes_over(program, parent, jiff::Timestamp::now()))
    }
}

#[derive(Default)]
pub struct Members(BTreeMap<String, Member>);

impl Members {
    /// Those that are not among them stay until they [have left](Self::remove).
    pub fn update(&mut self, present: impl Iterator<Item = Member>) {
        self.0.values_mut().for_each(|member| member.is_leaving = true);
        self.0.extend(present.map(|member| (member.name.clone(), member)));
    }

    pub fn remove(&mut self, name: &str) -> bool {
        self.0.remove(name).is_some()
    }

    pub fn get(&self, name: &str) -> Option<&Member> {
        self.0.get(name)
    }

    pub fn heirs_of(&self, name: &str, record: &Record) -> Vec<Member> {
        self.0.values().filter(|member| member.is_heir_of(name, record)).cloned().collect()
    }

    /// The other definitions with parents of the same kind.
    pub fn siblings_of(&self, program: &Program) -> Vec<Arc<Program>> {
        let others = self.0.values().filter(|member| !member.is_leaving && member.name != program.name);
        let others = others.filter_map(|member| member.program.clone());
        others.filter(|other| other.parent.kind.id == program.parent.kind.id).collect()
    }
}
