//! Metadata that a template has copied from a stored object, as `$merge: parent.metadata` does.

use serde_json::Value;

use crate::{
    model::{FieldPath, names},
    program::{Child, Program},
    template::{Fault, Scope, Template},
};

/// What the server sets. Any of these shows that the metadata is a copy.
pub const SERVER_METADATA: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

/// Removes the finalizers and owners that only came along. Nobody would take such a finalizer off the child, and such
/// an owner would keep it after its parent has gone.
pub fn drop_ties<'a>(program: &Program, child: &'a Child, scope: &Scope<'a>, body: &mut Value) -> Result<(), Fault> {
    if SERVER_METADATA.iter().any(|key| body["metadata"].get(key).is_some()) {
        for key in ["finalizers", "ownerReferences"] {
            let path = ["metadata", key];
            if body["metadata"].get(key).is_some() && !is_written(program, child, scope, path)? {
                FieldPath::keys(&path).remove(body);
            }
        }
    }
    // However they got here, these would wait for an engine that knows nothing of them.
    if let Some(finalizers) = body["metadata"].get_mut("finalizers").and_then(Value::as_array_mut) {
        finalizers.retain(|name| *name != program.slug.finalizer() && name != names::ONCE_FINALIZER);
    }
    Ok(())
}

/// Whether the entry has the key written out, or a var does that it may have merged.
fn is_written<'a>(program: &Program, child: &'a Child, scope: &Scope<'a>, path: [&str; 2]) -> Result<bool, Fault> {
    let in_var = |var, path| writes(var, path, None) == Ok(true);
    Ok(writes(&child.object, &path, Some(scope))?
        || program.vars.values().any(|var| in_var(&var.template, &path[..]) || in_var(&var.template, &path[1..])))
}

/// Without a scope, both branches of an `$if` count.
fn writes<'a>(template: &'a Template, path: &[&str], scope: Option<&Scope<'a>>) -> Result<bool, Fault> {
    let [key, rest @ ..] = path else { return Ok(true) };
    match template {
        Template::Map { bases, .. } => {
            for (part, path) in
                template.entry(key).map(|entry| (entry, rest)).into_iter().chain(bases.iter().map(|base| (base, path)))
            {
                if writes(part, path, scope)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        Template::If { test, then, otherwise } => match scope {
            Some(names) => writes(if test.test(names)? { then } else { otherwise }, path, scope),
            None => Ok(writes(then, path, None)? || writes(otherwise, path, None)?),
        },
        Template::For { body, .. } => writes(body, path, None),
        _ => Ok(false),
    }
}
