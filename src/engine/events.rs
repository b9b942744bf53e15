//! Warning Events, for what a parent's status cannot say.
//!
//! The server drops an Event an hour after its last write, so one is sent again while its problem lasts. The engine's
//! role may only get and create Events. So two names take turns, and each new Event carries on the count.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::{limiter::Limiter, retry};
use crate::{
    cluster::{Api, Write},
    model::{Digest, Failure, Object, builtin, names, time},
};

/// Less than an Event's life, and more than half of it, so that a name is free again when its turn comes.
const PERIOD: Duration = Duration::from_secs(40 * 60);
/// After a refusal, and while a server that keeps Events for longer still has both.
const LOOK_AGAIN: Duration = Duration::from_secs(10 * 60);

pub struct Notice {
    pub reason: String,
    pub message: String,
}

/// When one parent's Events are due.
#[derive(Default)]
pub struct Schedule {
    due: BTreeMap<Digest, Instant>,
    /// Its place in the line, while the definition is over its limit.
    turn: Option<Instant>,
    failures: u32,
}

impl Schedule {
    /// Sends those that are due, forgets all others, and returns when to call it again.
    pub async fn keep_up(
        &mut self,
        api: &Api,
        limiter: &Limiter,
        definition: &str,
        parent: &Object,
        notices: &[Notice],
    ) -> Option<Instant> {
        let id = |notice: &Notice| Digest::of(&(definition, parent.uid(), &notice.reason, &notice.message));
        let notices: BTreeMap<_, _> = notices.iter().map(|notice| (id(notice), notice)).collect();
        self.follow(notices.keys().copied(), Instant::now());
        for (id, notice) in notices {
            if !self.may_send(id, limiter, Instant::now()) {
                continue;
            }
            let outcome = send(api, id, definition, parent, notice).await;
            if let Err(failure) = &outcome {
                let parent = parent.reference().qualified_name();
                tracing::debug!(definition, parent, error = %failure, "cannot record an Event");
            }
            self.record(id, outcome, Instant::now());
        }
        self.next()
    }

    fn follow(&mut self, wanted: impl Iterator<Item = Digest>, now: Instant) {
        // Turns that went unused must not add up to a burst.
        self.turn.take_if(|turn| self.due.is_empty() && *turn <= now);
        self.due = wanted.map(|id| (id, self.due.get(&id).copied().unwrap_or(now))).collect();
    }

    fn may_send(&mut self, id: Digest, limiter: &Limiter, now: Instant) -> bool {
        if self.due.get(&id).is_none_or(|due| now < *due) {
            return false;
        }
        self.turn.get_or_insert_with(|| limiter.reserve(now));
        self.turn.take_if(|turn| *turn <= now).is_some()
    }

    fn record(&mut self, id: Digest, outcome: Result<Duration, Failure>, now: Instant) {
        self.failures = if outcome.is_ok() { 0 } else { self.failures.saturating_add(1) };
        let pause = |failure: Failure| {
            if failure.needs_a_person() { LOOK_AGAIN } else { retry::delay(&failure, self.failures) }
        };
        let wait = outcome.unwrap_or_else(pause);
        self.due.insert(id, now + wait);
    }

    fn next(&self) -> Option<Instant> {
        self.due.values().min().map(|due| self.turn.map_or(*due, |turn| turn.max(*due)))
    }
}

/// An Event that the server still has.
#[derive(Clone, Copy)]
struct Sent {
    first: Timestamp,
    last: Timestamp,
    count: i32,
}

impl Sent {
    /// One that someone has stripped of its times counts as old.
    fn read(event: &Object) -> Self {
        let event = Event::deserialize(&**event).unwrap_or_default();
        let [first, last] =
            [event.first_timestamp, event.last_timestamp].map(|time| time.map_or(Timestamp::UNIX_EPOCH, |time| time.0));
        Self { first, last, count: event.count.unwrap_or(1) }
    }
}

enum Step {
    Wait(Duration),
    /// Under the name at this position.
    Send(usize, Sent),
}

fn next_step(found: [Option<Sent>; 2], now: Timestamp) -> Step {
    let Some(latest) = found.into_iter().flatten().max_by_key(|sent| sent.last) else {
        return Step::Send(0, Sent { first: now, last: now, count: 1 });
    };
    let age = Duration::try_from(now.duration_since(latest.last)).unwrap_or_default();
    match found.iter().position(Option::is_none) {
        _ if age < PERIOD => Step::Wait(PERIOD - age),
        Some(free) => Step::Send(free, Sent { last: now, count: latest.count.saturating_add(1), ..latest }),
        None => Step::Wait(LOOK_AGAIN),
    }
}

/// The names follow from what the Event says, so a restart does not repeat it. Returns how long it is good for.
async fn send(api: &Api, id: Digest, definition: &str, parent: &Object, notice: &Notice) -> Result<Duration, Failure> {
    let (kind, namespace) = (builtin::of::<Event>(), parent.namespace().unwrap_or("default"));
    let events = ["", ".again"].map(|suffix| kind.object(Some(namespace), &format!("evenkeel.{id}{suffix}")));
    let found = [api.get(&kind, &events[0]).await?, api.get(&kind, &events[1]).await?];
    let (event, sent) = match next_step(found.map(|event| event.as_ref().map(Sent::read)), Timestamp::now()) {
        Step::Wait(wait) => return Ok(wait),
        Step::Send(free, sent) => (&events[free], sent),
    };
    let body = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": event.name, "labels": {names::DEFINITION_LABEL: names::Slug::new(definition).as_str()}},
        "involvedObject": {
            "apiVersion": parent["apiVersion"],
            "kind": parent["kind"],
            "namespace": parent.namespace(),
            "name": parent.name(),
            "uid": parent.uid(),
        },
        "type": "Warning",
        "reason": notice.reason,
        "message": notice.message,
        "source": {"component": names::MANAGER},
        "firstTimestamp": time::format(sent.first),
        "lastTimestamp": time::format(sent.last),
        "count": sent.count,
    });
    api.write(&kind, event, names::MANAGER, Write::Post(&body)).await.map(|_| PERIOD)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Cause;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_lasting_problem_always_has_an_event_and_a_restart_adds_none() {
        for (life, restarts) in [(60, false), (60, true), (61, false), (180, false), (180, true)] {
            let (mut stored, mut due, mut sent) = ([None::<Sent>; 2], Timestamp::UNIX_EPOCH, vec![]);
            for minute in 0..1000 {
                let now = Timestamp::UNIX_EPOCH + minute * MINUTE;
                stored = stored.map(|event| event.filter(|event| now < event.last + life * MINUTE));
                assert!(minute == 0 || stored.iter().any(Option::is_some), "none at {minute} of {life}");
                if now < due && !restarts {
                    continue;
                }
                match next_step(stored, now) {
                    Step::Wait(wait) => due = now + wait,
                    Step::Send(free, event) => {
                        assert!(stored[free].replace(event).is_none());
                        sent.push(minute);
                        assert_eq!((event.first, event.count as usize), (Timestamp::UNIX_EPOCH, sent.len()));
                        due = now + PERIOD;
                    }
                }
            }
            assert!(sent.windows(2).all(|pair| pair[1] - pair[0] >= 40), "{sent:?}");
        }
    }

    #[test]
    fn what_is_over_the_limit_or_fails_is_sent_later_and_what_is_gone_never() {
        let (limiter, start, id) = (Limiter::default(), Instant::now(), Digest::default());
        let mut parents: Vec<_> = (0..100).map(|_| Schedule::default()).collect();
        parents.iter_mut().for_each(|parent| parent.follow([id].into_iter(), start));
        let sent: Vec<_> = parents.iter_mut().map(|parent| parent.may_send(id, &limiter, start)).collect();
        assert_eq!(sent.iter().filter(|sent| **sent).count(), 25);
        for (seconds, parent) in (1..).zip(&mut parents[25..]) {
            let turn = start + Duration::from_secs(seconds);
            // A pass in between keeps the parent's place.
            assert!(!parent.may_send(id, &limiter, start));
            assert_eq!(parent.next(), Some(turn));
            assert!(parent.may_send(id, &limiter, turn));
        }
        let parent = &mut parents[0];
        parent.record(id, Err(Failure::new(Cause::Uncertain, "")), start);
        assert!(parent.next().is_some_and(|next| start < next && next < start + MINUTE));
        parent.record(id, Ok(PERIOD), start);
        parent.follow([id].into_iter(), start + MINUTE);
        assert!(!parent.may_send(id, &limiter, start + 39 * MINUTE) && parent.may_send(id, &limiter, start + PERIOD));
        parent.follow([].into_iter(), start + PERIOD);
        assert_eq!(parent.next(), None);
    }
}
