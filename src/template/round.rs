//! Says which item of a loop a fault is about.

use minijinja::{Value, value::ValueKind};

use super::{Exposure, Expr, Fault, Group, Scope};
use crate::model::names;

/// That of a DNS label. A longer text is content rather than a name.
const MAX_NAME_BYTES: usize = 63;

/// One item of a loop.
#[derive(Clone, Copy)]
pub(super) struct Round<'a> {
    /// `None` for a list that is written out.
    pub list: Option<&'a Expr>,
    pub index: usize,
    pub item: &'a Value,
    /// Its report is all that tells which item is left out.
    pub may_be_skipped: bool,
}

impl Round<'_> {
    /// Adds the item to a fault that may be its own. The fault stays of the same kind.
    pub fn blame(self, fault: Fault, scope: &Scope<'_>) -> Fault {
        if scope.run.is_spent() || scope.names.is_shared(&fault) || scope.is_of_argument(&fault) {
            return fault;
        }
        let is_skipped = self.may_be_skipped && scope.may_skip(&fault);
        match fault {
            Fault::Invalid(message) => Fault::Invalid(format!("{message} ({})", self.describe(scope))),
            Fault::Missing { path, origin, detail } if !is_outside_loops(&path) || is_skipped => {
                let detail = detail.map_or_else(String::new, |detail| detail + ", ") + &self.describe(scope);
                Fault::Missing { path, origin, detail: Some(detail) }
            }
            other => other,
        }
    }

    fn describe(self, scope: &Scope<'_>) -> String {
        let name = self.name(scope).map(|name| format!(" `{name}`")).unwrap_or_default();
        let list = self.list.and_then(Expr::written_path).map(|path| format!(" of {path}")).unwrap_or_default();
        match self.stored_object().filter(|_| self.may_be_skipped) {
            Some(object) => format!("in item `{object}`{list}"),
            None => format!("in item {}{name}{list}", self.index + 1),
        }
    }

    /// Unlike its position, its name stays while other objects come and go, so the status that quotes it does too.
    fn stored_object(self) -> Option<String> {
        let (namespace, name) = stored_name(self.item)?;
        let text = namespace.map(|namespace| namespace + "/").unwrap_or_default() + &name;
        text.split('/').all(names::is_object_name).then_some(text)
    }

    /// Masking would miss a part of a Secret's value, so nothing is quoted that may be one.
    fn name(self, scope: &Scope<'_>) -> Option<String> {
        let field = |of: &Value, key| of.get_attr(key).ok().filter(|found| !found.is_undefined());
        let is_from_parent = || self.list.is_some_and(Expr::reads_only_parent) && !scope.hides_outermost();
        let name = match (scope.names.exposure(), self.item.kind()) {
            (Exposure::Anywhere, _) => None,
            (Exposure::BesideParent, _) if !is_from_parent() => None,
            (exposure, ValueKind::Map) => field(self.item, "name")
                .or_else(|| field(&field(self.item, "metadata")?, "name"))
                // Beside a Secret, a `key` is as likely a credential as the key of a map.
                .or_else(|| field(self.item, "key").filter(|_| matches!(exposure, Exposure::Nowhere))),
            // A bare value of the parent's may be on its way into a Secret.
            (Exposure::BesideParent, _) => None,
            (_, ValueKind::Seq) => self.item.get_item_by_index(0).ok(),
            _ => Some(self.item.clone()),
        }?;
        let is_plain = |text: &&str| text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'`');
        name.as_str().filter(|text| (1..=MAX_NAME_BYTES).contains(&text.len())).filter(is_plain).map(str::to_owned)
    }
}

/// The namespace and name of an item that is an object from the cluster. No edit of the object can change them.
pub fn stored_name(item: &Value) -> Option<(Option<String>, String)> {
    let metadata = item.get_attr("metadata").ok()?;
    let text = |key| Some(metadata.get_attr(key).ok()?.as_str()?.to_owned());
    text("uid").and(text("name")).map(|name| (text("namespace"), name))
}

/// Such a path says all there is to say, and is missing for every item that reads it.
fn is_outside_loops(path: &str) -> bool {
    let root = path.split(['.', '[']).next().unwrap_or_default();
    root == "parent" || matches!(Group::named(root), Some(Group::Inputs | Group::Children))
}
