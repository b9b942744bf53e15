//! The one minijinja environment, and the functions that rewritten expressions call.

use std::{
    collections::BTreeMap,
    error::Error as _,
    sync::{Arc, LazyLock},
};

use minijinja::{
    Environment, Error, ErrorKind, State, UndefinedBehavior, Value,
    value::{Object, Rest, ValueKind, ValueOrKwargs},
};

use super::{
    Fault, Origin, Run, helpers, measure, scalar_text,
    work::{charge_text, run},
};
use crate::model::{FieldPath, Step};

/// The steps, or 64-byte pieces of data, that one expression may use.
const FUEL: u64 = 1_000_000;

pub static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    // Debug information holds the values of variables, and so of Secrets.
    environment.set_debug(false);
    // `namespace` can build a value that holds itself; the others print without a bound.
    environment.remove_global("namespace");
    environment.remove_global("debug");
    environment.remove_filter("pprint");
    environment.set_unknown_method_callback(|state, value, method, arguments| match method {
        // A width in a format string allocates without a bound.
        "format" => Err(Error::from(ErrorKind::UnknownMethod)),
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments),
    });
    environment.add_function("_get", get);
    environment.add_function("_try", try_get);
    environment.add_function("_each", require_each);
    environment.add_function("_filter", filter_if_present);
    environment.add_function("_method", method_if_present);
    environment.add_function("_concat", concat);
    environment.add_function("_compare", compare);
    environment.add_function("_done", done);
    helpers::register(&mut environment);
    environment
});

/// The values of one evaluation: `_0`, `_1` and so on, and `_run`.
#[derive(Debug)]
pub struct Slots {
    pub values: Vec<Value>,
    pub run: Arc<Run>,
}

impl Object for Slots {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match key.strip_prefix('_')? {
            "run" => Some(Value::from_dyn_object(self.run.clone())),
            index => self.values.get(index.parse::<usize>().ok()?).cloned(),
        }
    }
}

/// A fault stands in for a value, and is raised only if the expression gets as far as reading it.
impl Object for Fault {}

/// All of `inputs`, `children` or `vars`, for an expression that picks a member at run time.
#[derive(Debug)]
pub struct Members(pub BTreeMap<String, Value>);

impl Object for Members {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get(key.as_str()?).cloned()
    }
}

pub fn to_fault(error: &Error, at: &FieldPath) -> Fault {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let text = match (causes.find_map(|cause| cause.downcast_ref::<Fault>()), error.kind(), error.detail()) {
        (Some(Fault::Invalid(message)), ..) => message.clone(),
        (Some(fault), ..) => return fault.clone(),
        (None, ErrorKind::UndefinedError, _) => return Fault::missing(format!("an attribute that {at} reads")),
        (None, ErrorKind::OutOfFuel, _) => format!("the expression exceeds the limit of {FUEL} steps"),
        (None, ErrorKind::InvalidOperation, Some(detail)) => detail.to_owned(),
        (None, kind, Some(detail)) => format!("{kind}: {detail}"),
        (None, kind, None) => kind.to_string(),
    };
    Fault::Invalid(format!("{at}: {text}"))
}

pub fn follow(label: &str, base: &Value, keys: &[Value]) -> Result<Value, Fault> {
    let missing = |detail| {
        let step = |key: &Value| {
            key.as_usize().filter(|_| key.is_number()).map_or_else(|| Step::Key(key.to_string()), Step::Index)
        };
        let steps = FieldPath([Step::from("_")].into_iter().chain(keys.iter().map(step)).collect());
        let origin = match (label, keys.first().and_then(Value::as_str)) {
            ("parent", Some("status")) => Origin::ParentStatus,
            ("parent", _) => Origin::Parent,
            _ => Origin::Elsewhere,
        };
        Fault::Missing { path: format!("{label}{}", &steps.to_string()[1..]), origin, detail }
    };
    let mut value = base.clone();
    for key in keys.iter().map(Some).chain([None]) {
        match value.downcast_object_ref::<Fault>() {
            Some(Fault::Missing { path, detail, .. }) if path == label => return Err(missing(detail.clone())),
            Some(fault) => return Err(fault.clone()),
            None if value.is_undefined() => return Err(missing(None)),
            None => {}
        }
        if let Some(key) = key {
            value = value.get_item(key).unwrap_or_default();
        }
    }
    let Some(Members(members)) = value.downcast_object_ref() else { return Ok(value) };
    let present = members.iter().filter_map(|(id, member)| match member.downcast_object_ref::<Fault>() {
        Some(fault) if fault.is_missing() => None,
        Some(fault) => Some(Err(fault.clone())),
        None => Some(Ok((id.as_str(), member.clone()))),
    });
    Ok(Value::from_pairs(present.collect::<Result<Vec<_>, _>>()?))
}

fn get(label: &str, base: &Value, keys: &[Value]) -> Result<Value, Error> {
    Ok(follow(label, base, keys)?)
}

fn try_get(base: &Value, keys: &[Value]) -> Result<Value, Error> {
    Ok(follow("", base, keys).or_else(|fault| if fault.is_missing() { Ok(Value::UNDEFINED) } else { Err(fault) })?)
}

/// Passes a list on if none of its items is missing, or lacks the dotted path.
fn require_each(state: &State, list: Value, path: Option<&str>) -> Result<Value, Error> {
    let key = |key: &str| key.parse::<usize>().map_or_else(|_| Value::from(key), Value::from);
    let keys: Vec<_> = path.into_iter().flat_map(|path| path.split('.')).map(key).collect();
    for item in list.try_iter().into_iter().flatten() {
        state.consume_fuel(1)?;
        follow("a list's item", &item, &keys)?;
    }
    Ok(list)
}

fn filter_if_present(state: &mut State, name: &str, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments: Vec<Value> = arguments.0.into_iter().map(ValueOrKwargs::into_value).collect();
    if arguments.first().is_none_or(Value::is_undefined) {
        Ok(Value::UNDEFINED)
    } else {
        state.apply_filter(name, &arguments)
    }
}

fn method_if_present(state: &mut State, name: &str, subject: Value, arguments: Rest<Value>) -> Result<Value, Error> {
    if subject.is_undefined() { Ok(subject) } else { subject.call_method(state, name, &arguments) }
}

fn concat(state: &State, parts: &[Value]) -> Result<String, Error> {
    let parts = parts.iter().map(scalar_text).collect::<Result<Vec<_>, _>>()?;
    charge_text(state, parts.iter().map(String::len).sum())?;
    Ok(parts.concat())
}

/// minijinja orders values of different types by type, so `3 > '2'` would be silently false.
fn compare(state: &State, operator: &str, left: &Value, right: &Value) -> Result<bool, Error> {
    if left.kind() != right.kind() || left.kind() == ValueKind::None {
        return Err(Fault::Invalid(format!("cannot compare {} with {}", left.kind(), right.kind())).into());
    }
    if left.as_object().is_some() {
        measure(left, &*run(state)?)?;
    }
    Ok(match operator {
        "<" => left < right,
        "<=" => left <= right,
        ">" => left > right,
        _ => left >= right,
    })
}

/// Adds the fuel that this expression used to the parent's total.
fn done(state: &State, value: Value) -> Result<Value, Error> {
    run(state)?.charge(state.fuel_levels().map_or(0, |(used, _)| used))?;
    Ok(value)
}
