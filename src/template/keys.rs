//! `pick` and `omit`: a map with only some of its keys.

use std::collections::BTreeSet;

use minijinja::{State, Value, value::ValueKind};

use super::{
    Run,
    convert::MAP_BYTES,
    helpers::{Outcome, invalid},
    nulls,
    price::{self, SLOT_BYTES},
    work::run,
};

/// It reads only these keys, so a change of another wakes no parent.
pub fn pick(state: &State, map: &Value, keys: &[Value]) -> Outcome {
    let run = run(state)?;
    let keys = named("pick", map, keys, &run)?;
    subset(map, keys.iter().map(|key| Value::from(key.as_str())), |key| keys.contains(key), &run)
}

pub fn omit(state: &State, map: &Value, keys: &[Value]) -> Outcome {
    let run = run(state)?;
    let keys = named("omit", map, keys, &run)?;
    let stays = |key: &str| !keys.contains(key);
    run.hold(map.len().unwrap_or(0).saturating_mul(SLOT_BYTES))?;
    subset(map, map.try_iter()?.filter(|key| key.as_str().is_none_or(stays)), stays, &run)
}

/// The keys, each given by itself or in a list.
fn named(helper: &str, map: &Value, arguments: &[Value], run: &Run) -> Outcome<BTreeSet<String>> {
    if map.kind() != ValueKind::Map {
        return Err(invalid(format!("{helper}: expected a map, found {}", map.kind())));
    }
    let mut keys = BTreeSet::new();
    let mut add = |key: Value| -> Outcome<()> {
        let text = key.as_str().ok_or_else(|| invalid(format!("{helper}: expected a key, found {}", key.kind())))?;
        price::look_up(&key, run).and_then(|()| run.hold(2 * (SLOT_BYTES + text.len())))?;
        keys.insert(text.to_owned());
        Ok(())
    };
    for argument in arguments {
        match argument.kind() {
            ValueKind::Seq | ValueKind::Iterable => argument.try_iter()?.try_for_each(&mut add)?,
            _ => add(argument.clone())?,
        }
    }
    Ok(keys)
}

/// Each `none` stays what it was: a null of the data, or a key that is left out.
fn subset(map: &Value, keys: impl Iterator<Item = Value>, stays: impl Fn(&str) -> bool, run: &Run) -> Outcome {
    run.hold(MAP_BYTES)?;
    let (mut entries, mut data, mut left_out) = (vec![], BTreeSet::new(), BTreeSet::new());
    for key in nulls::left_out(map) {
        run.hold(2 * SLOT_BYTES + key.len())?;
        left_out.extend(stays(key).then(|| key.clone()));
    }
    for key in keys {
        run.hold(4 * SLOT_BYTES + key.as_str().map_or(0, str::len))?;
        let value = price::member(map, &key, run)?;
        if value.is_undefined() || key.as_str().is_some_and(|key| left_out.contains(key)) {
            continue;
        }
        data.extend(key.as_str().filter(|key| value.is_none() && nulls::is_data(map, Some(key))).map(str::to_owned));
        entries.push((key, value));
    }
    Ok(nulls::with_keys(Value::from_pairs(entries), data, left_out))
}
