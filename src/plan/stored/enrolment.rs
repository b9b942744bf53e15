//! The proof that an object has been a parent under `onUnselect: Delete`, and has not been let go of since.
//!
//! That takes the finalizer and a note in the memory. The finalizer alone may be there for other reasons, and the note
//! alone outlasts a release. The note is the engine's namespace, since an engine elsewhere may run a definition of the
//! same name with another selector.

use super::memory::Memory;
use crate::{definition::OnUnselect, plan::subject::Subject};

pub fn is_asked_for(subject: &Subject<'_>) -> bool {
    subject.program.parent.on_unselect == OnUnselect::Delete
}

/// Whether the memory has to be asked before the object is let go of.
pub fn is_possible(subject: &Subject<'_>) -> bool {
    is_asked_for(subject) && subject.parent.has_finalizer(&subject.program.slug.finalizer())
}

pub fn is_ours(subject: &Subject<'_>, memory: &Memory) -> bool {
    is_possible(subject) && memory.cleaned_up_by.contains(subject.setup.namespace)
}

/// Whether another engine still needs the finalizer of a living object.
pub fn is_anothers(subject: &Subject<'_>, memory: &Memory) -> bool {
    is_possible(subject)
        && !subject.parent.is_terminating()
        && memory.cleaned_up_by.iter().any(|engine| engine != subject.setup.namespace)
}

/// For an object that is a parent now.
pub fn follow_definition(subject: &Subject<'_>, memory: &mut Memory) {
    if is_asked_for(subject) {
        memory.cleaned_up_by.insert(subject.setup.namespace.to_owned());
    } else {
        end(subject, memory);
    }
}

pub fn end(subject: &Subject<'_>, memory: &mut Memory) {
    memory.cleaned_up_by.remove(subject.setup.namespace);
}
