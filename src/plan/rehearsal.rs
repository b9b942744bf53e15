//! What definitions make of some objects in memory, as `render` and an editor show it.

use std::collections::HashSet;

use serde_json::Value;

use super::{admit::Request, offline::Offline, problem::Class, subject::Clock};
use crate::{
    model::{FieldPath, Object, ObjectRef, whole_cluster},
    program::{Catalog, Program},
};

/// Of one parent's problems, errors first. Each item of a long loop may have one.
const SHOWN: usize = 20;

pub struct Rehearsal {
    world: Offline,
    references: Vec<ObjectRef>,
    clock: Clock,
}

pub enum Remark {
    Note(String),
    Error(String),
}

pub struct Rendering {
    /// The parent, or the definition if it has none.
    pub name: String,
    /// The children, and after them the parent.
    pub objects: Vec<Value>,
    /// The status of a definition without a parent.
    pub result: Option<Value>,
    pub remarks: Vec<Remark>,
}

impl Rehearsal {
    pub fn new(catalog: Catalog, objects: Vec<Value>, namespace: &str, now: jiff::Timestamp) -> Self {
        let (mut world, mut seen) = (Offline::new(catalog), HashSet::new());
        let mut references: Vec<_> = objects.into_iter().map(|object| world.insert(object, namespace, now)).collect();
        references.retain(|reference| seen.insert(reference.clone()));
        references.push(whole_cluster::reference());
        Self { world, references, clock: Clock { now, uptime: Default::default() } }
    }

    /// The objects that are of the kind of its parents.
    pub fn candidates(&mut self, program: &Program) -> Vec<ObjectRef> {
        // Each definition without a parent has a status of its own.
        self.world.put(&whole_cluster::reference(), Some(whole_cluster::blank()));
        self.references.iter().filter(|reference| reference.kind == program.parent.kind.id).cloned().collect()
    }

    /// `None` if the definition does not select the object.
    pub fn render(&mut self, program: &Program, parent: &ObjectRef) -> Option<Rendering> {
        if !self.world.selects(program, parent, self.clock) {
            return None;
        }
        let (name, mut remarks) =
            (if program.has_parent() { parent.to_string() } else { program.name.clone() }, vec![]);
        let mut plan = self.world.converge(program, parent, self.clock, |action| {
            if let (Request::Delete(_), Some(removal)) = (action.request(), action.removal()) {
                remarks.push(Remark::Note(format!(
                    "{} would be deleted: {}",
                    action.target().object,
                    removal.reason()
                )));
            }
        });
        plan.problems.sort_by_key(|problem| problem.class == Class::Blocked);
        for problem in plan.problems.iter().take(SHOWN) {
            let remark = if problem.class == Class::Blocked { Remark::Note } else { Remark::Error };
            remarks.push(remark(format!("{name}: {}: {}", problem.reason, problem.message)));
        }
        if plan.problems.len() > SHOWN {
            remarks.push(Remark::Note(format!("{name}: and {} more", plan.problems.len() - SHOWN)));
        }
        if !plan.is_settled() || !plan.contested.is_empty() {
            let why = plan.contested.first().map_or("it keeps writing", String::as_str);
            remarks.push(Remark::Error(format!("{name}: the definition never settles: {why}")));
        }
        remarks.extend(plan.skipped.iter().take(SHOWN).map(|skip| Remark::Note(format!("{name}: skipped: {skip}"))));
        remarks.extend(plan.warnings.into_iter().map(Remark::Note));
        plan.children.sort_by_key(|child| child.position);
        let mut objects: Vec<_> = plan.children.into_iter().filter_map(|it| Some(it.desired?.to_value())).collect();
        let mut result = None;
        match self.world.object(parent).map(Object::to_value) {
            // It is no object, and what is printed must stay fit for `kubectl apply`.
            Some(mut stand_in) if !program.has_parent() => result = Some(stand_in["status"].take()),
            parent => objects.extend(parent),
        }
        objects.iter_mut().for_each(|object| _ = FieldPath::keys(&["metadata", "managedFields"]).remove(object));
        Some(Rendering { name, objects, result, remarks })
    }
}
