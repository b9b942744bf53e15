//! Divides the status that a `Patch` has rendered into slots, and refuses one that could never be stored as it is.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{ignore::Ignored, outcome::of_fault};
use crate::{
    definition::Builtin,
    model::FieldPath,
    plan::{
        desire::{Templates, Wanted},
        problem::{Problem, Reason},
        stored::{
            slot::{CONDITIONS, Slot, TRANSITION_TIME},
            status_undo::Patched,
        },
    },
    program::{Child, Status},
};

pub type Slots = BTreeMap<Slot, Value>;

/// With the status that they make up, for display.
pub fn of(
    templates: &Templates<'_, '_>,
    child: &Child,
    wanted: &Wanted<'_>,
    target: &Patched<'_>,
) -> Result<(Slots, Option<Value>), Problem> {
    let Some(rendered) = wanted.written_status() else { return Ok(Default::default()) };
    let refuse = |reason, why: String| Problem::stalled(reason, format!("child {}: {why}", child.id));
    let (rendered, live) = (json!({"status": rendered}), json!({"status": target.status()}));
    let active: Vec<_> = wanted.ignore.iter().filter(|rule| rule.active).map(|rule| rule.path).collect();
    let ignored = Ignored::find(&active, &rendered, &live, target.owners(), templates.run);
    let mut object = ignored.map_err(|fault| of_fault(child, &fault))?.merged();

    let mut slots = Slots::new();
    match object.get_mut("status") {
        Some(status) => divide(status, &[], target, &mut slots).map_err(|why| refuse(Reason::RenderError, why))?,
        None => return Ok(Default::default()),
    }
    // The server would drop these without a word. A newer one may know more than our schema, as its object shows.
    let mut unknown = vec![];
    target.kind.shape.prune(&mut object.clone(), &FieldPath::default(), &mut unknown);
    if let Some(path) = unknown.iter().find(|path| path.get(&live).is_none()) {
        return Err(refuse(Reason::Invalid, format!("{path} is not in the schema of {}", target.kind.id)));
    }
    let subject = templates.observer.subject;
    let own = subject.program.status.as_ref().filter(|_| wanted.object == *subject.reference);
    if let Some(slot) = slots.keys().find(|slot| own.is_some_and(|own| writes(own, slot))) {
        let why = format!("{} of the parent is written by the definition's own `status`", slot.path());
        return Err(refuse(Reason::Invalid, why));
    }
    Ok((slots, Some(object["status"].take())))
}

/// Also brings each condition into the form in which it is stored.
fn divide(value: &mut Value, keys: &[String], target: &Patched<'_>, slots: &mut Slots) -> Result<(), String> {
    match value {
        Value::Object(map) => {
            for (key, inner) in map {
                divide(inner, &[keys, std::slice::from_ref(key)].concat(), target, slots)?;
            }
        }
        Value::Null => {}
        _ if keys.is_empty() => return Err("`status` is not a map".into()),
        Value::Array(conditions) if keys == [CONDITIONS] => {
            for (index, condition) in conditions.iter_mut().enumerate() {
                let lacks = |what: &str| format!("status.conditions[{index}] needs {what}");
                let name = condition["type"].as_str().filter(|name| !name.is_empty());
                let slot = Slot::Condition(name.ok_or_else(|| lacks("a `type`"))?.to_owned());
                // YAML reads a bare `True` as a boolean, which the schema may have turned into text.
                let status = &mut condition["status"];
                if *status == true || *status == "true" {
                    *status = "True".into();
                } else if *status == false || *status == "false" {
                    *status = "False".into();
                } else if !status.is_string() {
                    return Err(lacks("a `status`"));
                }
                slot.shape(target.kind).apply_defaults(condition);
                FieldPath::keys(&[TRANSITION_TIME]).remove(condition);
                if slots.insert(slot, condition.clone()).is_some() {
                    return Err(lacks("a `type` of its own"));
                }
            }
        }
        other => _ = slots.insert(Slot::Field(keys.to_vec()), other.clone()),
    }
    Ok(())
}

/// As far as the definition shows it. A field under a computed key shows in `managedFields` once it is written.
fn writes(own: &Status, slot: &Slot) -> bool {
    match slot {
        Slot::Condition(name) => {
            own.conditions.iter().any(|rule| rule.r#type == *name)
                || own.builtin.iter().any(|part| format!("{part:?}") == *name)
        }
        Slot::Field(keys) => {
            keys == &["observedGeneration"] && own.builtin.contains(&Builtin::ObservedGeneration)
                || own.fields.iter().any(|fields| keys.iter().try_fold(fields, |map, key| map.entry(key)).is_some())
        }
    }
}
