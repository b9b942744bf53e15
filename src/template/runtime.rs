//! The one minijinja environment, and the functions that rewritten expressions call.

use std::{
    collections::BTreeMap,
    error::Error as _,
    sync::{Arc, LazyLock},
};

use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    value::{Object, Rest, ValueKind, ValueOrKwargs},
};

use super::{
    Fault, Origin, Run,
    convert::MAP_BYTES,
    failure::{self, Quotable},
    operations::{self, Role},
    price::{self, Call},
    probe, scalar_text,
    work::run,
};
use crate::model::{FieldPath, Step};

/// A fault is copied for each use of a var, and status has no room for more. Cutting a text could leave half of a
/// Secret's value, which masking would miss, so a longer one is left out whole.
const MAX_QUOTED_BYTES: usize = 4096;

pub static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::empty();
    operations::configure(&mut environment);
    operations::register(&mut environment);
    environment.add_function("_get", get);
    environment.add_function("_try", try_get);
    environment.add_function("_each", require_each);
    environment.add_function("_filter", filter_if_present);
    environment.add_function("_method", method_if_present);
    environment.add_function("_concat", concat);
    environment.add_function("_compare", compare);
    environment.add_function("_equal", equal);
    environment.add_function("_operate", operate);
    environment.add_function("_sum", sum);
    environment.add_function("_key", key);
    environment.add_function("_splat", splat);
    environment.add_function("_failing", failure::begin);
    environment.add_function(probe::NAME, probe::report);
    environment
});

/// The values of one evaluation: `_0`, `_1` and so on, `_run` and `_quotable`.
#[derive(Debug)]
pub struct Slots {
    pub values: Vec<Value>,
    pub run: Arc<Run>,
    pub quotable: Quotable,
}

impl Object for Slots {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match key.strip_prefix('_')? {
            "run" => Some(Value::from_dyn_object(self.run.clone())),
            "quotable" => Some(Value::from(self.quotable as u8)),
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

pub fn to_fault(error: &Error, at: &str) -> Fault {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let text = match (causes.find_map(|cause| cause.downcast_ref::<Fault>()), error.kind(), error.detail()) {
        (Some(Fault::Invalid(message)), ..) => message.clone(),
        (Some(fault), ..) => return fault.clone(),
        (None, ErrorKind::UndefinedError, _) => return Fault::missing(format!("an attribute that {at} reads")),
        (None, ErrorKind::OutOfFuel, _) => "the expression exceeds the limit on its steps".to_owned(),
        (None, ErrorKind::InvalidOperation, Some(detail)) => detail.to_owned(),
        (None, kind, Some(detail)) => format!("{kind}: {detail}"),
        (None, kind, None) => kind.to_string(),
    };
    Fault::Invalid(format!("{at}: {}", quotable(&text).unwrap_or("a value that is too long to show is not valid here")))
}

fn quotable(text: &str) -> Option<&str> {
    Some(text).filter(|text| text.len() <= MAX_QUOTED_BYTES)
}

pub fn follow(label: &str, base: &Value, keys: &[Value], run: &Run) -> Result<Value, Fault> {
    let missing = |detail| {
        if let Err(fault) = keys.iter().try_for_each(|key| price::look_up(key, run).and_then(|()| run.charge(2))) {
            return fault;
        }
        let step = |key: &Value| {
            key.as_usize().filter(|_| key.is_number()).map_or_else(|| Step::Key(key.to_string()), Step::Index)
        };
        let steps = FieldPath([Step::from("_")].into_iter().chain(keys.iter().map(step)).collect());
        let origin = match (label, keys.first().and_then(Value::as_str)) {
            ("parent", Some("status")) => Origin::ParentStatus,
            ("parent", _) => Origin::Parent,
            _ => Origin::Elsewhere,
        };
        Fault::Missing {
            path: format!("{label}{}", quotable(&steps.to_string()[1..]).unwrap_or("[…]")),
            origin,
            detail,
        }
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
            value = price::member(&value, key, run)?;
        }
    }
    let Some(Members(members)) = value.downcast_object_ref() else { return Ok(value) };
    run.hold(members.len() * 4 * price::SLOT_BYTES)?;
    let present = members.iter().filter_map(|(id, member)| match member.downcast_object_ref::<Fault>() {
        Some(fault) if fault.is_missing() => None,
        Some(fault) => Some(Err(fault.clone())),
        None => Some(Ok((id.as_str(), member.clone()))),
    });
    Ok(Value::from_pairs(present.collect::<Result<Vec<_>, _>>()?))
}

fn get(state: &State, label: &str, base: &Value, keys: &[Value]) -> Result<Value, Error> {
    Ok(follow(label, base, keys, &*run(state)?)?)
}

fn try_get(state: &State, base: &Value, keys: &[Value]) -> Result<Value, Error> {
    let found = follow("", base, keys, &*run(state)?);
    Ok(found.or_else(|fault| if fault.is_missing() { Ok(Value::UNDEFINED) } else { Err(fault) })?)
}

/// Passes a list on if none of its items is missing, or lacks the dotted path.
fn require_each(state: &State, list: Value, path: Option<&str>) -> Result<Value, Error> {
    let run = run(state)?;
    let count = list.as_str().map_or_else(|| list.len().unwrap_or(0), str::len);
    // Reading a key is charged as it happens.
    run.steps(path.map_or(count, str::len) / 2)?;
    run.scan(count)?;
    let keys: Vec<_> = path.into_iter().flat_map(|path| path.split('.')).map(price::path_key).collect();
    for item in list.try_iter().into_iter().flatten() {
        follow("a list's item", &item, &keys, &run)?;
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
    let (run, bytes) = (run(state)?, parts.iter().filter_map(Value::as_str).map(str::len).sum::<usize>());
    let scratch = run.scratch();
    run.hold(3 * bytes)?;
    scratch.keep(bytes);
    Ok(parts.iter().map(scalar_text).collect::<Result<Vec<_>, _>>()?.concat())
}

fn operate(state: &mut State, operator: &str, operands: Rest<Value>) -> Result<Value, Error> {
    let operation =
        operations::find(Role::Operator, operator).ok_or_else(|| Error::from(ErrorKind::InvalidOperation))?;
    operation.call(state, &operands)
}

/// `a + b + c`. Only the last of the partial sums stays in memory.
fn sum(state: &mut State, first: Value, others: Rest<Value>) -> Result<Value, Error> {
    let run = run(state)?;
    let mut total = first;
    for (index, operand) in others.iter().enumerate() {
        let _scratch = (index + 1 < others.len()).then(|| run.scratch());
        total = operate(state, operations::ADD, Rest(vec![total, operand.clone()]))?;
    }
    Ok(total)
}

fn equal(state: &State, left: &Value, right: &Value) -> Result<bool, Error> {
    if left.is_undefined() || right.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    Ok(price::equal(left, right, &*run(state)?)?)
}

/// Passes on a computed key of a map with so many entries.
fn key(state: &State, key: Value, entries: usize) -> Result<Value, Error> {
    let run = run(state)?;
    (0..entries.min(16)).try_for_each(|_| price::look_up(&key, &run))?;
    Ok(key)
}

/// Passes on what `*` or `**` spreads into arguments.
fn splat(state: &State, values: Value) -> Result<Value, Error> {
    let run = run(state)?;
    price::gather(&Call { arguments: std::slice::from_ref(&values), run: &run })?;
    // The arguments are copied on their way to the operation.
    run.hold(values.len().unwrap_or(0) * 2 * price::SLOT_BYTES + MAP_BYTES)?;
    Ok(values)
}

/// minijinja orders values of different types by type, so `3 > '2'` would be silently false.
fn compare(state: &State, operator: &str, left: &Value, right: &Value) -> Result<bool, Error> {
    if left.kind() != right.kind() || left.kind() == ValueKind::None {
        return Err(Fault::Invalid(format!("cannot compare {} with {}", left.kind(), right.kind())).into());
    }
    price::ordering(&Call { arguments: &[left.clone(), right.clone()], run: &*run(state)? })?;
    Ok(match operator {
        "<" => left < right,
        "<=" => left <= right,
        ">" => left > right,
        _ => left >= right,
    })
}
