//! How an expression gets at the arguments of a call.
//!
//! It gets only those that it reads, and fails before it starts if one of them has failed. So no `default` in a
//! library can take an argument that reads something missing for one that was not given.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::{Value, value::Object};

use super::{Fault, Group, Scope, price::SLOT_BYTES};

/// The name under which a call's [`Arguments`] are bound. No template can write it.
pub const ARGUMENTS: &str = "(arguments)";

/// `None` is an optional param without a value.
#[derive(Debug)]
pub struct Arguments(pub BTreeMap<String, Result<Option<Value>, Fault>>);

impl Object for Arguments {}

/// Where the params that one expression reads come from.
#[derive(Debug, PartialEq)]
pub enum Params {
    /// The innermost call has them under these names.
    OfCall(BTreeSet<String>),
    /// Each of these vars is a map that holds one, so that all of a group's entries share it.
    OfGroup(Vec<String>),
}

impl Params {
    /// The map that the expression sees as `params`.
    pub(super) fn evaluate(&self, scope: &Scope<'_>) -> Result<Value, Fault> {
        let mut pairs = vec![];
        match self {
            Self::OfCall(names) => {
                let bound = scope.local(ARGUMENTS);
                let arguments = bound.as_ref().and_then(Value::downcast_object_ref::<Arguments>);
                for name in names {
                    let argument = arguments.and_then(|arguments| arguments.0.get(name));
                    let argument =
                        argument.ok_or_else(|| Fault::Invalid("`params` is read outside its call".into()))?;
                    pairs.extend(argument.clone()?.map(|value| (Value::from(name.as_str()), value)));
                }
            }
            Self::OfGroup(vars) => {
                for id in vars {
                    let one = scope.names.member(Group::Vars, id, &scope.outermost())?;
                    pairs.extend(one.as_object().and_then(|map| map.try_iter_pairs()).into_iter().flatten());
                }
            }
        }
        scope.run.steps(4 * pairs.len())?;
        scope.run.hold(2 * SLOT_BYTES * pairs.len())?;
        Ok(Value::from_pairs(pairs))
    }
}

impl Scope<'_> {
    /// Whether it is the fault of an argument from outside, which is the same for each round of a loop here.
    pub(super) fn is_of_argument(&self, fault: &Fault) -> bool {
        let Some(bound) = self.local(ARGUMENTS) else { return false };
        let arguments = bound.downcast_object_ref::<Arguments>();
        arguments.is_some_and(|arguments| arguments.0.values().any(|argument| argument.as_ref().err() == Some(fault)))
    }
}
