//! Shows an editor what a part of an expression gives while the real planner works it out.
//!
//! The editor wraps that part in calls of a function that exists only on a thread which is watching.

use std::cell::RefCell;

use minijinja::{Error, State, Value, value::Rest};
use serde_json::Value as Json;

use super::helpers;

pub(super) const NAME: &str = "_probe";
/// A loop may have thousands of rounds.
const MAX_KEPT: usize = 6;

thread_local! {
    static SEEN: RefCell<Option<Vec<Option<Json>>>> = const { RefCell::new(None) };
}

/// Gives what `expression` gives, and reports that. It adds no comma or quote, so YAML reads it as before.
pub fn wrap(expression: &str) -> String {
    format!("(({expression}) if ({NAME}({expression}) if ({expression}) is defined else {NAME}()) else none)")
}

/// Within `work`, wrapped expressions compile. It is given a way to take the distinct values that they have had
/// since it last did, with `None` for something missing.
pub fn watch<T>(work: impl FnOnce(&dyn Fn() -> Vec<Option<Json>>) -> T) -> T {
    struct Watching;
    impl Drop for Watching {
        fn drop(&mut self) {
            SEEN.set(None);
        }
    }
    SEEN.set(Some(vec![]));
    let _watching = Watching;
    work(&|| SEEN.replace(Some(vec![])).unwrap_or_default())
}

pub(super) fn is_offered(name: &str) -> bool {
    name == NAME && SEEN.with_borrow(Option::is_some)
}

pub(super) fn report(state: &State, value: Rest<Value>) -> Result<bool, Error> {
    let value = value.first().map(|value| helpers::json(state, value)).transpose()?;
    SEEN.with_borrow_mut(|seen| {
        let seen = seen.as_mut().filter(|seen| seen.len() < MAX_KEPT && !seen.contains(&value));
        seen.map(|seen| seen.push(value))
    });
    Ok(true)
}
