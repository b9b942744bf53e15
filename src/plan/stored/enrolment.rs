//! The proof that an object has been a parent under `onUnselect: Delete`, and has not been let go of since.
//!
//! That takes the finalizer and a note in the memory. The finalizer alone may be there for other reasons, and the note
//! alone outlasts a release. The note says whose definition it was, since another engine's files may hold one of the
//! same name with another selector.

use super::memory::Memory;
use crate::{
    definition::OnUnselect,
    plan::subject::{Provenance, Subject},
};

/// A cluster has only one `Reconciler` of a name, whichever engine runs it. No namespace has a capital letter.
const OF_RECONCILER: &str = "Reconciler";

fn of_files(subject: &Subject<'_>) -> String {
    let (namespace, class) = (subject.setup.namespace, &subject.program.class);
    if class.is_default() { namespace.to_owned() } else { format!("{namespace}/{class}") }
}

/// A `Reconciler` carries on from the same engine's file.
fn is_own(subject: &Subject<'_>, note: &str) -> bool {
    note == of_files(subject) || note == OF_RECONCILER && subject.setup.provenance != Provenance::Files
}

fn has_finalizer(subject: &Subject<'_>) -> bool {
    subject.parent.has_finalizer(&subject.program.slug.finalizer())
}

pub fn is_asked_for(subject: &Subject<'_>) -> bool {
    subject.program.parent.on_unselect == OnUnselect::Delete
}

/// Whether the memory has to be asked before the object is let go of.
pub fn is_possible(subject: &Subject<'_>) -> bool {
    is_asked_for(subject) && has_finalizer(subject)
}

pub fn is_ours(subject: &Subject<'_>, memory: &Memory) -> bool {
    is_possible(subject) && memory.cleaned_up_by.iter().any(|note| is_own(subject, note))
}

/// Whether another engine still needs the finalizer of a living object.
pub fn is_anothers(subject: &Subject<'_>, memory: &Memory) -> bool {
    memory.cleaned_up_by.iter().any(|note| !is_own(subject, note))
        && has_finalizer(subject)
        && !subject.parent.is_terminating()
}

/// For an object that is a parent now.
pub fn follow_definition(subject: &Subject<'_>, memory: &mut Memory) {
    let is_of_reconciler = match subject.setup.provenance {
        Provenance::Either => memory.cleaned_up_by.contains(OF_RECONCILER),
        known => known == Provenance::Cluster,
    };
    end(subject, memory);
    if is_asked_for(subject) {
        memory.cleaned_up_by.insert(if is_of_reconciler { OF_RECONCILER.to_owned() } else { of_files(subject) });
    }
}

pub fn end(subject: &Subject<'_>, memory: &mut Memory) {
    memory.cleaned_up_by.retain(|note| !is_own(subject, note));
}
