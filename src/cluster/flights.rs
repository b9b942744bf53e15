//! The requests that are under way for a store's objects.
//!
//! The event of a write often arrives before its answer. Waking the writer for it would cost a pass that finds nothing,
//! so its wakes are held until the answer shows whether it has seen that version.

use std::collections::HashMap;

use super::{Key, Wake};
use crate::model::Digest;

struct Flight {
    sender: Digest,
    held: Vec<Wake>,
    /// The version of the last event that was held.
    newest: u64,
}

/// One for each object. A second sender at the same time is simply woken.
#[derive(Default)]
pub struct Flights(HashMap<Key, Flight>);

impl Flights {
    pub fn start(&mut self, key: &Key, sender: Digest) {
        self.0.entry(key.clone()).or_insert(Flight { sender, held: vec![], newest: 0 });
    }

    /// Takes the sender's share out of the wakes of one event.
    pub fn hold(&mut self, key: &Key, version: u64, wakes: &mut Vec<Wake>) {
        // Without numbers for versions, no answer can be shown to be as new.
        let Some(flight) = self.0.get_mut(key).filter(|_| version != 0) else { return };
        flight.newest = flight.newest.max(version);
        wakes.retain_mut(|wake| {
            let is_senders = matches!(wake, Wake::Changed { id, .. } if *id == flight.sender);
            if (is_senders || matches!(wake, Wake::Object { .. })) && !flight.held.contains(wake) {
                flight.held.push(wake.clone());
            }
            // It may be for a parent of another definition, which must not wait.
            if let Wake::Object { writer, .. } = wake {
                *writer = Some(flight.sender);
            }
            !is_senders
        });
    }

    /// The wakes that are still due. `answered` is the version that the sender now has, if any.
    pub fn end(&mut self, key: &Key, sender: Digest, answered: Option<u64>) -> Vec<Wake> {
        let is_its_own = self.0.get(key).is_some_and(|flight| flight.sender == sender);
        let flight = if is_its_own { self.0.remove(key) } else { None };
        flight.filter(|flight| answered < Some(flight.newest)).map_or_else(Vec::new, |flight| flight.held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANGE: crate::cluster::Change = crate::cluster::Change { object: 1, version: 7 };

    fn reader(name: &str) -> Wake {
        Wake::Changed { id: Digest::of(&name), urgent: true, change: CHANGE }
    }

    #[test]
    fn a_sender_is_woken_only_for_what_its_answer_does_not_show() {
        let (key, sender) = (Key::new(None, "a"), Digest::of(&"sender"));
        let object =
            |writer| Wake::Object { reader: Digest::default(), key: key.clone(), urgent: true, writer, change: CHANGE };
        for (answered, is_woken) in [(Some(8), false), (Some(7), false), (Some(6), true), (None, true)] {
            let (mut flights, mut wakes) = (Flights::default(), vec![reader("sender"), reader("other"), object(None)]);
            flights.start(&key, sender);
            flights.hold(&key, 7, &mut wakes);
            assert_eq!(wakes, [reader("other"), object(Some(sender))]);
            let due = if is_woken { vec![reader("sender"), object(None)] } else { vec![] };
            assert_eq!(flights.end(&key, sender, answered), due);
            assert!(flights.0.is_empty());
        }
    }

    #[test]
    fn a_second_sender_neither_waits_nor_ends_the_first() {
        let (key, first, second) = (Key::new(None, "a"), Digest::of(&"first"), Digest::of(&"second"));
        let (mut flights, mut wakes) = (Flights::default(), vec![reader("first"), reader("second")]);
        flights.start(&key, first);
        flights.start(&key, second);
        flights.hold(&key, 7, &mut wakes);
        assert_eq!(wakes, [reader("second")]);
        assert_eq!(flights.end(&key, second, Some(9)), []);
        assert_eq!(flights.end(&key, first, Some(5)), [reader("first")]);
    }
}
