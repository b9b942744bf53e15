//! Who wrote which part of a status.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::{
    model::{FieldPath, Object, items, names::Slug},
    plan::{
        fields::{self, Owners},
        problem::Reason,
    },
};

pub struct Authors<'a> {
    parent: &'a Object,
    manager: &'a str,
    /// An object in whose `managedFields` we have at most one entry for the status.
    record: Cow<'a, Value>,
}

fn is_of_status(entry: &Value, manager: &str) -> bool {
    fields::manager(entry) == manager && entry["fieldsV1"].get("f:status").is_some()
}

impl<'a> Authors<'a> {
    pub fn new(parent: &'a Object, manager: &'a str) -> Self {
        let is_ours = |entry: &Value| is_of_status(entry, manager);
        // A claim has an entry of its own, and so has each version that we have written through.
        let record = if fields::entries(parent).iter().filter(|entry| is_ours(entry)).count() > 1 {
            let entries = fields::merge_entries(parent, manager, "Update", is_ours, json!({}));
            Cow::Owned(json!({"metadata": {"managedFields": entries}}))
        } else {
            Cow::Borrowed(&**parent)
        };
        Self { parent, manager, record }
    }

    pub fn of_status(&self) -> Owners<'_> {
        Owners::new(&self.record, |entry| is_of_status(entry, self.manager)).field("status")
    }

    /// Those who last set this key of a condition. In an atomic list the server does not know.
    pub fn of_condition(&self, condition: &Value, key: &str) -> Option<Owners<'_>> {
        let list = self.of_status().field("conditions");
        Some(list.item(&list.list_keys()?, condition).follow(condition, &FieldPath::keys(&[key])).0)
    }

    /// Those whose condition it is. Its status may have stayed the same under a new author, but hardly its reason.
    pub fn holders(&self, condition: &Value) -> Option<Owners<'_>> {
        self.of_condition(condition, if condition["reason"].is_string() { "reason" } else { "status" })
    }

    /// The other definition that says in the status that it has let go of the parent.
    pub fn leaver(&self) -> Option<Slug> {
        let note = items(&self.parent["status"]["conditions"]).iter().find(|one| Reason::Released.is_of(one))?;
        let authors = self.holders(note).unwrap_or_else(|| self.of_status().field("conditions"));
        authors.others().find_map(Slug::of_manager)
    }
}
