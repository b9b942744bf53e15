//! A rendered object, and the apply that makes a live one match it.

use super::{
    Action, Class, Op, Problem,
    context::Context,
    drift::{self, Comparison, Difference},
    fields::{self, Owners},
    hash::{Hash, Rule},
    ignore::Ignored,
};
use crate::{
    definition::Ownership,
    model::{Digest, FieldPath, Kind, Object, ObjectRef, names},
    program::Child,
};
use serde_json::{Map, Value};
use std::sync::Arc;

/// One rendered object.
pub struct Wanted<'a> {
    pub child: &'a Child,
    pub kind: Arc<Kind>,
    pub object: ObjectRef,
    pub body: Value,
    pub ignore: Vec<Rule<'a>>,
}

/// How an object's fields are written and recognised.
pub struct Writer<'a> {
    pub manager: &'a str,
    pub hash_annotation: &'a str,
    pub stamp: &'a dyn Fn(&mut Value),
}

impl Wanted<'_> {
    /// The body to create, and the digest of the state that it aims at.
    pub fn stamped(&self, writer: &Writer<'_>) -> (Value, Hash, Digest) {
        let mut body = self.body.clone();
        (writer.stamp)(&mut body);
        let hash = Hash::of(&body, &self.kind, &self.ignore);
        let wanted = match self.child.ownership {
            // Their bodies may be random.
            Ownership::CreateOnly | Ownership::Once => Digest::of(&self.object),
            _ if self.kind.id.is_secret() => Digest::of(&(hash.text(), &body["data"])),
            _ => Digest::of(&hash.text()),
        };
        (body, hash, wanted)
    }

    /// The apply that makes `live` as rendered, if one is needed, and the object as it should then be.
    pub fn update(
        &self,
        cx: &Context<'_>,
        live: &Object,
        writer: &Writer<'_>,
    ) -> (Result<Option<Action>, Problem>, Value) {
        let (mut desired, hash, mut wanted) = self.stamped(writer);
        let owners = Owners::of_apply(live, writer.manager);
        let active: Vec<_> = self.ignore.iter().filter(|rule| rule.active).map(|rule| rule.path).collect();
        let ignored = Ignored::find(&active, &self.body, live, &owners);
        if !active.is_empty() {
            desired = ignored.merged();
            (writer.stamp)(&mut desired);
        }
        let stored = live.annotation(writer.hash_annotation);
        let changed = stored.is_none_or(|stored| !hash.matches(stored));
        let differences =
            Comparison { kind: &self.kind, by_value: changed, ignored: &ignored.places() }.run(&desired, live, &owners);
        if !changed && differences.is_empty() {
            return (Ok(None), desired);
        }
        if let Some(problem) = taken_by_another(cx, &self.object, &differences, writer.manager) {
            return (Err(problem), desired);
        }
        let mut body = ignored.body();
        (writer.stamp)(&mut body);
        if self.kind.custom && drop_emptied_maps(&mut body, &owners) {
            wanted = Digest::of(&wanted);
        }
        let mut paths: Vec<_> = differences.iter().map(|difference| drift::narrow(difference, &desired)).collect();
        let hash_path = FieldPath::keys(&["metadata", "annotations", writer.hash_annotation]);
        hash_path.set(&mut body, hash.text().into());
        paths.extend(fields::withdrawn_by(live, writer.manager, &body));
        if paths.is_empty() {
            paths.push(hash_path);
        }
        let found: Vec<_> = differences.iter().map(|difference| &difference.found).collect();
        let action = Action {
            manager: writer.manager.to_owned(),
            ..cx.child_action(&self.kind, &self.object, Op::apply(body, live))
        };
        let action = action.on(live).aiming_at(wanted, paths, &(stored, found));
        // Without its hash, the object was either never ours or had our annotation stripped.
        let rivals = (!changed || stored.is_none()).then(|| drift::rivals(&differences));
        (Ok(Some(Action { rivals, ..action })), desired)
    }
}

/// Two definitions, or two parents, never take a field from each other.
fn taken_by_another(cx: &Context<'_>, object: &ObjectRef, differences: &[Difference], ours: &str) -> Option<Problem> {
    let claims = differences.iter().filter(|difference| !difference.found.is_null());
    let mut claims = claims.flat_map(|difference| difference.managers.iter().map(move |manager| (difference, manager)));
    claims.find_map(|(difference, manager)| {
        // Our own merge patches, such as a finalizer's, are listed apart from our apply.
        let definition = names::Slug::of_manager(manager).filter(|slug| manager != ours && cx.is_in_use(slug))?;
        let message = format!(
            "{} of {object} is written by the definition {}, and is left alone",
            difference.path,
            definition.as_str()
        );
        Some(Problem::new(Class::Stalled, "NotOwned", message))
    })
}

/// Applying `{}` over a custom resource's map that we filled turns it into an invalid null. It is left out instead,
/// and the next pass adds it again, empty.
fn drop_emptied_maps(body: &mut Value, owners: &Owners<'_>) -> bool {
    let mut dropped = false;
    if let Some(list) = body.as_array_mut()
        && let Some(keys) = owners.list_keys()
    {
        list.iter_mut().for_each(|item| dropped |= drop_emptied_maps(item, &owners.item(&keys, item)));
    }
    if let Some(map) = body.as_object_mut() {
        map.retain(|key, inner| {
            let owners = owners.field(key);
            dropped |= owners.is_ours_in_parts() && drop_emptied_maps(inner, &owners);
            let emptied = owners.is_ours_in_parts() && inner.as_object().is_some_and(Map::is_empty);
            dropped |= emptied;
            !emptied
        });
    }
    dropped
}
