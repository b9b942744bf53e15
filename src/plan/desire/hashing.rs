//! Has `bcrypt` work only for a child that is about to be created. The body of any other gets a blank, and is never sent.

use std::sync::Arc;

use super::{
    intent::{Intent, Item},
    render::Product,
    templates::Templates,
};
use crate::{
    definition::Ownership,
    model::{Kind, ObjectRef},
    plan::stored::memory::Memory,
    program::Child,
    template::Fault,
};

/// Gives what `render` gives, and whether that holds a blank.
pub fn rendered(
    templates: &Templates<'_, '_>,
    memory: &Memory,
    child: &Child,
    render: impl Fn() -> Result<Product, Fault>,
) -> Result<(Product, bool), Fault> {
    let (draft, has_blank) = templates.run.noting_blanks(&render);
    let draft = draft?;
    // `check` cannot see a filter that `map` finds by a computed name.
    if has_blank && !matches!(child.ownership, Ownership::CreateOnly | Ownership::Once) {
        return Err(Fault::Invalid("`bcrypt` works only in a child with `ownership: CreateOnly` or `Once`".into()));
    }
    let needs_hash = match &draft {
        Product::Object { kind, reference, .. } => {
            has_blank && is_to_be_created(templates, memory, child, kind, reference)
        }
        Product::NotServed { .. } => false,
    };
    match needs_hash.then(|| templates.run.with_hashes(&render)).flatten() {
        Some(hashed) => Ok((hashed?, false)),
        None => Ok((draft, has_blank)),
    }
}

/// Whether one of these items, which an earlier plan has rendered, needs its hash by now.
pub fn is_due(templates: &Templates<'_, '_>, memory: &Memory, child: &Child, items: &[Item<'_>]) -> bool {
    items.iter().any(|item| match &item.intent {
        Intent::Want(wanted) if wanted.has_blank => {
            is_to_be_created(templates, memory, child, &wanted.kind, &wanted.object)
        }
        _ => false,
    })
}

fn is_to_be_created(
    templates: &Templates<'_, '_>,
    memory: &Memory,
    child: &Child,
    kind: &Arc<Kind>,
    object: &ObjectRef,
) -> bool {
    let has_run = child.ownership == Ownership::Once && memory.once.get(object).is_some();
    !has_run && matches!(templates.children.occupant_for(child, kind, object), Ok(None))
}
