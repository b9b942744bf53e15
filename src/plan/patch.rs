//! `ownership: Patch`: some fields of someone else's object, each `Patch` under a manager of its own.

use std::sync::Arc;

use super::{
    Action, ChildReport, Class, Op, Planner, Problem, Step,
    context::Context,
    fields, render,
    wanted::{Wanted, Writer},
};
use crate::{
    definition::{OnDelete, Ownership},
    model::{Digest, Kind, Object, ObjectRef, names},
    program::Child,
    template::{Fault, Scope},
};

/// The live objects that an entry names, wanted or not.
pub fn targets<'a>(cx: &Context<'_>, child: &'a Child, scope: &Scope<'a>) -> Result<Vec<Object>, Fault> {
    let Some(kind) = cx.kind(&child.kind)? else { return Ok(vec![]) };
    let items = scope.for_each(child.for_each.as_ref())?;
    items
        .iter()
        .filter_map(|scope| {
            render::identity(cx, child, &kind, scope).and_then(|object| cx.get(&kind, &object)).transpose()
        })
        .collect()
}

impl<'a> Planner<'a> {
    pub(super) fn patch(&mut self, wanted: &Wanted<'a>, report: &mut ChildReport) -> Result<Step, Problem> {
        let (cx, child, object) = (self.cx, wanted.child, &wanted.object);
        let manager = cx.program.slug.patch_manager(cx.parent_ref, &child.id);
        let is_empty = wanted.body == render::skeleton(&wanted.kind, object);
        if !is_empty && !self.patches.insert((object.clone(), manager.clone())) {
            return Err(Problem::new(
                Class::Stalled,
                "RenderError",
                format!("child {}: {object} is patched twice", child.id),
            ));
        }
        let found = cx.get(&wanted.kind, object).map_err(|fault| self.cannot_read(child, fault))?;
        let live = report
            .live
            .insert(found.ok_or_else(|| Problem::waiting(format!("child {}: {object} does not exist", child.id)))?);
        if is_empty {
            return Ok(Step::Done);
        }
        if object != cx.parent_ref && child.on_delete == OnDelete::Delete {
            self.memory.patched.insert(object.clone());
            self.needs_finalizer = true;
        }
        let writer =
            Writer { manager: &manager, hash_annotation: &names::patch_hash_annotation(&manager), stamp: &|_| {} };
        let (action, desired) = wanted.update(cx, live, &writer);
        report.desired = Some(desired);
        Ok(action?.map_or(Step::Done, |action| self.submit_when_free(child, action)))
    }

    /// Withdraws the fields that are no longer wanted. Returns whether all are gone.
    pub(super) fn withdraw_patches(&mut self) -> bool {
        let cx = self.cx;
        let mut finished =
            cx.parent.is_terminating() || self.withdraw_from(cx.parent_kind, cx.parent_ref, cx.parent).is_some();
        for object in self.remembered.patched.clone() {
            let written = cx.program.children.iter().map(|child| &child.kind).find(|name| name.id == object.kind);
            let found = cx.kind(written.unwrap_or(&object.kind.preferred())).and_then(|kind| match kind {
                Some(kind) => Ok(cx.get(&kind, &object)?.map(|live| (kind, live))),
                None => Ok(None),
            });
            let remains = match found {
                Ok(found) => found.map_or(Some(false), |(kind, live)| self.withdraw_from(&kind, &object, &live)),
                Err(fault) => {
                    self.report(Problem::of_fault("a patch", &fault, true));
                    None
                }
            };
            finished &= remains.is_some();
            if remains == Some(false)
                && self
                    .patches
                    .range((object.clone(), String::new())..)
                    .next()
                    .is_none_or(|(wanted, _)| *wanted != object)
            {
                self.memory.patched.remove(&object);
            }
        }
        finished
    }

    /// `None` while a withdrawal is outstanding; otherwise whether any of this parent's patches stays on the object.
    fn withdraw_from(&mut self, kind: &Arc<Kind>, object: &ObjectRef, live: &Object) -> Option<bool> {
        let (cx, slug) = (self.cx, &self.cx.program.slug);
        let mut managers =
            fields::entries(live).iter().map(fields::manager).filter(|name| name.matches('/').count() == 3).peekable();
        if managers.peek().is_none() {
            return Some(false);
        }
        let (prefix, mut remains) = (slug.patch_manager_prefix(cx.parent_ref), Some(false));
        for manager in managers.filter(|name| name.starts_with(&prefix)) {
            let mut entries = cx.program.children.iter().filter(|child| child.ownership == Ownership::Patch);
            let child = entries.find(|child| slug.patch_manager(cx.parent_ref, &child.id) == manager);
            // An entry that was renamed, and does not render yet, may still want these fields.
            let in_doubt = child.map_or_else(
                || self.is_kind_in_doubt(&object.kind),
                |child| self.entries.get(child.id.as_str()).is_some_and(|entry| entry.in_doubt),
            );
            let is_wanted = !cx.parent.is_terminating()
                && (in_doubt || self.patches.contains(&(object.clone(), manager.to_owned())));
            if is_wanted || child.is_some_and(|child| child.on_delete == OnDelete::Orphan) {
                remains = remains.and(Some(true));
                continue;
            }
            let nothing = render::skeleton(kind, object);
            let paths = fields::withdrawn_by(live, manager, &nothing);
            let action = cx.child_action(kind, object, Op::apply(nothing, live)).on(live).aiming_at(
                Digest::default(),
                paths,
                &(),
            );
            if self.submit(Action { manager: manager.to_owned(), needs_fresh_parent: true, ..action }) != Step::Done {
                remains = None;
            }
        }
        remains
    }
}
