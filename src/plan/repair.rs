//! Makes an object as rendered where an apply cannot, because the server refuses what it would leave beside ours.
//!
//! Someone may have changed the key of a list item, or swapped one member of a union for another. Only the server knows
//! which fields exclude each other, so dry runs find those that must go. One merge patch then removes them and sets what
//! is rendered, since neither half need be valid by itself.

use serde_json::{Value, json};

use super::{
    fields::{self, Owners, same_item},
    merge_patch::merge_patch,
};
use crate::model::{Cause, Detail, Failure, FieldError, FieldPath, Flaw, Object, Step};

/// Each field that is in the way costs about twice the logarithm of the number of suspects.
const MAX_DRY_RUNS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Repair {
    /// Of the apply that was refused, with its manager.
    pub(super) body: Value,
    pub(super) manager: String,
    pub(super) live: Object,
    /// The places of the live object that may be in the way. Nothing else of another writer's is removed.
    pub(super) suspects: Vec<FieldPath>,
    /// The server has accepted this very template before, so it is another writer who has made it invalid.
    pub(super) is_drift: bool,
}

impl Repair {
    pub fn search(&self) -> Search<'_> {
        let guesses = vec![Guess::Spare(self.suspects.clone()), Guess::RemoveAll];
        Search { repair: self, removed: self.suspects.clone(), guesses, dry_runs: 0 }
    }

    /// Whether the refusal shows that a suspect has taken the place of something that is rendered. A changed template
    /// may instead be at odds with a value that was there first, and nobody's data goes to make room for ours.
    fn shows_a_usurper(&self, failure: &Failure) -> bool {
        let shows_it = |error: &FieldError| match error.flaw {
            Flaw::Excluded | Flaw::Allocated => true,
            Flaw::Other => self.is_drift,
            Flaw::TooLong | Flaw::Immutable => false,
        };
        failure.is_of_fields() && matches!(&failure.detail, Detail::Fields(errors) if errors.iter().any(shows_it))
    }

    /// The merge patch that does what the apply would, and removes these places too.
    pub(super) fn patch(&self, removed: &[FieldPath]) -> Value {
        let (live, mut after) = (&self.live, self.live.to_value());
        let withdrawn = fields::withdrawn_by(live, &self.manager, &self.body);
        FieldPath::remove_all([removed, &withdrawn].concat(), &mut after);
        overlay(&mut after, &self.body, &Owners::of_apply(live, &self.manager));
        // The metadata is left to the next apply, since a marker proves nothing unless an apply owns it.
        after["metadata"] = live["metadata"].clone();
        let mut patch = merge_patch(live, &after, &FieldPath::default(), &mut vec![]);
        patch["metadata"] = json!({"uid": live.uid(), "resourceVersion": live.resource_version()});
        patch
    }
}

/// Merges as an apply does: maps and keyed lists member by member, and all else as a whole.
fn overlay(stored: &mut Value, sent: &Value, owners: &Owners<'_>) {
    match (stored, sent) {
        (Value::Object(map), Value::Object(sent)) if !owners.is_atomic() => {
            for (key, inner) in sent {
                overlay(map.entry(key).or_insert(Value::Null), inner, &owners.field(key));
            }
        }
        (Value::Array(list), Value::Array(sent)) if let Some(keys) = owners.list_keys() => {
            let mut next = 0;
            for item in sent {
                match list.iter().position(|stored| same_item(&keys, item, stored)) {
                    Some(position) => {
                        let owners = owners.item(&keys, &list[position]);
                        overlay(&mut list[position], item, &owners);
                        next = position;
                    }
                    None => list.insert(next, item.clone()),
                }
                next += 1;
            }
        }
        (stored, sent) => *stored = sent.clone(),
    }
}

enum Guess {
    RemoveAll,
    Spare(Vec<FieldPath>),
    /// The map itself may stay, and only some of its members are in the way.
    Open(FieldPath),
}

/// Narrows the suspects down to those that the server will not have beside what is rendered.
pub struct Search<'a> {
    repair: &'a Repair,
    removed: Vec<FieldPath>,
    /// The last is tried next.
    guesses: Vec<Guess>,
    dry_runs: usize,
}

impl Search<'_> {
    /// The patch for the next dry run, whose outcome goes to [`Self::learn`].
    pub fn dry_run(&self) -> Option<Value> {
        self.guesses.last().map(|guess| self.repair.patch(&self.removed_by(guess)))
    }

    /// An error ends the search, and nothing is to be written.
    pub fn learn(&mut self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        let Some(guess) = self.guesses.pop() else { return Ok(()) };
        match (outcome, guess) {
            (Ok(()), guess) => {
                self.removed = self.removed_by(&guess);
                if let Guess::Open(path) = guess {
                    self.guesses.push(Guess::Spare(self.members(&path)));
                }
            }
            // Any other failure, such as a webhook's, does not show that a field is in the way.
            (Err(failure), guess) if !self.repair.shows_a_usurper(&failure) || matches!(guess, Guess::RemoveAll) => {
                return Err(failure);
            }
            (Err(_), Guess::Spare(mut group)) if group.len() > 1 => {
                let rest = group.split_off(group.len() / 2);
                self.guesses.extend([Guess::Spare(rest), Guess::Spare(group)]);
            }
            (Err(_), Guess::Spare(mut group)) => {
                self.guesses.extend(group.pop().filter(|path| self.members(path).len() > 1).map(Guess::Open));
            }
            (Err(_), Guess::RemoveAll | Guess::Open(_)) => {}
        }
        self.dry_runs += 1;
        if self.dry_runs >= MAX_DRY_RUNS && !self.guesses.is_empty() {
            return Err(Failure::new(
                Cause::Invalid,
                format!("{MAX_DRY_RUNS} dry runs did not show what is in the way"),
            ));
        }
        Ok(())
    }

    /// The patch to send, once no dry run is left.
    pub fn finish(self) -> Value {
        self.repair.patch(&self.removed)
    }

    fn removed_by(&self, guess: &Guess) -> Vec<FieldPath> {
        let (spared, added) = match guess {
            Guess::RemoveAll => (&[][..], vec![]),
            Guess::Spare(group) => (&group[..], vec![]),
            Guess::Open(path) => (std::slice::from_ref(path), self.members(path)),
        };
        self.removed.iter().filter(|path| !spared.contains(path)).cloned().chain(added).collect()
    }

    /// A list item has none, since it means nothing without its key.
    fn members(&self, path: &FieldPath) -> Vec<FieldPath> {
        let map = path.get(&self.repair.live).and_then(Value::as_object);
        let map = map.filter(|_| matches!(path.0.last(), Some(Step::Key(_))));
        map.into_iter().flatten().map(|(key, _)| path.join(key)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of an object whose `spec` has the foreign keys `0` to `count - 1`.
    fn repair(count: usize) -> Repair {
        let spec: Value = (0..count).map(|key| (key.to_string(), true)).collect();
        Repair {
            body: json!({"spec": {"ours": true}}),
            manager: "us".into(),
            live: json!({"metadata": {"uid": "u", "resourceVersion": "7"}, "spec": spec}).into(),
            suspects: (0..count).map(|key| FieldPath::keys(&["spec", &key.to_string()])).collect(),
            is_drift: true,
        }
    }

    fn invalid() -> Failure {
        let errors = vec![FieldError { keys: vec![], flaw: Flaw::Other }];
        Failure { detail: Detail::Fields(errors), ..Failure::new(Cause::Invalid, "no") }
    }

    fn run(repair: &Repair, mut judge: impl FnMut(&Value) -> Result<(), Failure>) -> Result<Value, Failure> {
        let mut search = repair.search();
        while let Some(patch) = search.dry_run() {
            search.learn(judge(&patch["spec"]))?;
        }
        Ok(search.finish())
    }

    #[test]
    fn exactly_what_is_in_the_way_is_removed() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = random.usize(1..30);
            let obstacles: Vec<_> = (0..count).filter(|_| random.u8(..5) == 0).map(|key| key.to_string()).collect();
            let judge =
                |spec: &Value| obstacles.iter().all(|key| spec.get(key).is_some()).then_some(()).ok_or_else(invalid);
            let mut spec: Value = obstacles.iter().map(|key| (key.clone(), Value::Null)).collect();
            spec["ours"] = true.into();
            let expected = json!({"metadata": {"uid": "u", "resourceVersion": "7"}, "spec": spec});
            assert_eq!(run(&repair(count), judge), Ok(expected), "seed {seed}");
        }
    }

    #[test]
    fn a_dry_run_that_fails_for_another_reason_ends_the_search() {
        for failure in [Failure::new(Cause::Uncertain, "timeout"), Failure::new(Cause::Invalid, "a policy says no")] {
            let mut outcomes = [Ok(()), Err(failure.clone())].into_iter();
            assert_eq!(run(&repair(3), |_| outcomes.next().unwrap()), Err(failure));
        }
    }

    #[test]
    fn a_search_that_is_hopeless_or_too_long_writes_nothing() {
        assert_eq!(run(&repair(3), |_| Err(invalid())), Err(invalid()));
        let needs_all = |spec: &Value| (spec.as_object().unwrap().len() > 200).then_some(()).ok_or_else(invalid);
        assert!(run(&repair(200), needs_all).unwrap_err().message.contains("100 dry runs"));
    }
}
