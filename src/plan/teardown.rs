//! The end of a parent: deletion, or release from the definition.

use super::{ChildState, Class, Op, Planner, Problem, context::Owned, marker};
use crate::{
    definition::OnDelete,
    model::{Object, builtin, names},
};

/// The write that frees a parent from a definition, if it needs one. Its children stay.
pub fn release_parent(parent: &Object, slug: &names::Slug) -> Option<Op> {
    parent.has_finalizer(&slug.finalizer()).then(|| Op::remove_finalizer(parent, &slug.finalizer()))
}

pub fn release_child(child: &Object) -> Option<Op> {
    child.has_finalizer(names::ONCE_FINALIZER).then(|| Op::remove_finalizer(child, names::ONCE_FINALIZER))
}

impl Planner<'_> {
    /// The parent is gone, or no longer selected.
    pub(super) fn let_go(&mut self) {
        let (owned, _) = self.all_owned();
        self.release_recorded(&owned);
        if let Some(op) = release_parent(self.cx.parent, &self.cx.program.slug) {
            self.submit(self.cx.parent_action(op));
        }
    }

    /// Only `beforeDelete` is rendered, so a lost input or CRD cannot hang the rest.
    pub(super) fn tear_down(&mut self) {
        let cx = self.cx;
        if !cx.parent.has_finalizer(&cx.program.slug.finalizer()) {
            return self.let_go();
        }
        let (owned, faults) = self.all_owned();
        let hooks_done = self.run_before_delete();
        self.release_recorded(&owned);
        self.mark_parent();
        if hooks_done && self.memory == self.remembered {
            faults.iter().for_each(|fault| self.report(Problem::of_fault("cleaning up", fault, true)));
            let children_gone = self.delete_children(&owned);
            if self.withdraw_patches() && children_gone && faults.is_empty() && self.plan.actions.is_empty() {
                return self.let_go();
            }
        }
        self.plan_terminating_status();
    }

    /// Returns whether the children may go.
    fn run_before_delete(&mut self) -> bool {
        let cx = self.cx;
        let has_hooks = cx.program.children.iter().any(|child| child.before_delete);
        if !has_hooks
            || self.memory.before_delete_done
            || cx.parent.annotation(names::SKIP_BEFORE_DELETE) == Some("true")
            || self.is_namespace_terminating()
        {
            return true;
        }
        self.plan_children(true, &cx.scope());
        if self.plan.is_ready() || self.plan.problems.iter().any(|problem| problem.reason == "NamespaceTerminating") {
            // Recorded first, because the entries may read children that are about to go.
            self.memory.before_delete_done = true;
            self.plan.problems.clear();
            return true;
        }
        let skip = format!("to skip it, annotate the parent with {}=true", names::SKIP_BEFORE_DELETE);
        let waits = self.plan.unready().map(|child| match child.state {
            ChildState::Failed => Problem::new(
                Class::Stalled,
                "ChildFailed",
                format!("beforeDelete {} failed: {}; {skip}", child.id, child.message),
            ),
            _ => Problem::new(Class::Blocked, "Terminating", format!("waiting for beforeDelete {}; {skip}", child.id)),
        });
        let waits: Vec<_> = waits.collect();
        self.plan.problems.extend(waits);
        false
    }

    fn is_namespace_terminating(&self) -> bool {
        let (cx, kind) = (self.cx, builtin::of::<k8s_openapi::api::core::v1::Namespace>());
        let Some(name) = cx.parent.namespace() else { return cx.parent_ref.kind == kind.id };
        let namespace = cx.known("the namespace", cx.world.get_as_engine(&kind, &kind.object(None, name)));
        namespace.is_ok_and(|found| found.is_some_and(|namespace| namespace.is_terminating()))
    }

    /// Returns whether all that the garbage collector cannot be left with is gone.
    fn delete_children(&mut self, owned: &[Owned]) -> bool {
        let cx = self.cx;
        let entry = |one: &Owned| cx.program.child(&one.marker.child);
        let is_kept = |one: &Owned| entry(one).map_or(one.marker.orphan, |child| child.on_delete == OnDelete::Orphan);
        let is_referenced = |one: &Owned| marker::refers_to_parent(cx, &one.object);
        // `--cascade=orphan` strips the references, and its own finalizer may be gone before we look.
        let was_orphaned = |one: &Owned| {
            !one.marker.orphan
                && !is_referenced(one)
                && entry(one).is_some_and(|child| marker::is_referenced(cx, child, &one.object.reference()))
        };
        if cx.parent.has_finalizer("orphan") || owned.iter().any(was_orphaned) {
            return true;
        }
        let leaving: Vec<_> = owned.iter().filter(|one| !is_kept(one)).collect();
        let needs_us =
            |one: &&Owned| !is_referenced(one) || entry(one).is_some_and(|child| !child.depends_on.is_empty());
        for one in self.deletable(&leaving).into_iter().filter(needs_us) {
            // The version guards against an orphaning that the cache has not shown yet.
            let delete = if is_referenced(one) {
                Op::delete(&one.object).only_if_unchanged(&one.object)
            } else {
                Op::delete(&one.object)
            };
            self.submit(cx.child_action(&one.kind, &one.object.reference(), delete).on(&one.object));
        }
        // The parent's own namespace cannot go before the parent does.
        let holds_parent = |one: &Owned| {
            one.kind.id.is("", "Namespace")
                && cx.parent.namespace() == Some(one.object.name())
                && one.object.is_terminating()
        };
        let awaited: Vec<_> = leaving.into_iter().filter(|one| needs_us(one) && !holds_parent(one)).collect();
        for one in awaited.iter().filter(|one| one.object.is_terminating()) {
            self.report(Problem::new(
                Class::Blocked,
                "Terminating",
                format!("waiting for {} to be deleted", one.object.reference()),
            ));
        }
        awaited.is_empty()
    }
}
