//! What the server itself has said during one pass. It takes the place of what the caches hold.

use std::{collections::BTreeMap, sync::Arc};

use super::world::{Listed, Query};
use crate::{
    model::{Allowance, Doubt, Kind, KindName, Object, ObjectRef, Seen, Serving},
    plan::write::{Identity, Target},
};

/// One object to read.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub kind: Arc<Kind>,
    pub object: ObjectRef,
    pub identity: Identity,
}

impl From<&Target> for Lookup {
    fn from(target: &Target) -> Self {
        Self { kind: target.kind.clone(), object: target.object.clone(), identity: target.identity }
    }
}

/// A read that must go to the server, past the caches.
#[derive(Clone, Debug)]
pub enum Question {
    Object(Lookup),
    /// An object that should have the parent's label, so that one list can answer many of these.
    Child(Lookup),
    List(Arc<Kind>, Query),
    /// Whether the kind is still served as the plan took it to be.
    Kind(KindName, Serving),
}

#[derive(Debug)]
pub enum Reply {
    Object(Lookup, Seen<Object>),
    List(Arc<Kind>, Query, Listed),
    /// It is in doubt if it is no longer served as it was.
    Kind(KindName, Result<(), Doubt>),
}

impl Reply {
    /// Takes a failed read as one whose answer is still to come.
    pub fn set_pending(&mut self) {
        match self {
            Self::Object(_, seen) => *seen = Seen::Unknown(Doubt::Pending),
            Self::List(.., listed) => *listed = Err(Doubt::Pending),
            Self::Kind(_, outcome) => *outcome = Err(Doubt::Pending),
        }
    }
}

struct Answer {
    /// Its place among the replies of this pass.
    turn: usize,
    /// An object reads differently in each version of its kind.
    version: String,
    identity: Identity,
    seen: Seen<Object>,
}

#[derive(Default)]
pub struct Answers {
    objects: BTreeMap<ObjectRef, Vec<Answer>>,
    lists: Vec<(KindName, Query, usize, Listed)>,
    kinds: BTreeMap<KindName, (usize, Result<(), Doubt>)>,
    turn: usize,
    /// The engine's own answers are not for a service account's templates.
    has_account: bool,
    allowance: Allowance,
}

impl Answers {
    pub fn new(has_account: bool) -> Self {
        Self { has_account, ..Self::default() }
    }

    /// The turn that the next reply will have.
    pub fn turn(&self) -> usize {
        self.turn
    }

    pub fn add(&mut self, reply: Reply) {
        let turn = self.turn;
        self.turn += 1;
        match reply {
            Reply::Object(Lookup { kind, object, identity }, seen) => {
                let seen =
                    if let Seen::Present(found) = seen { Seen::Present(self.allowance.keep(found)) } else { seen };
                // Nearly every object has one answer, and there may be very many objects.
                let answers = self.objects.entry(object).or_insert_with(|| Vec::with_capacity(1));
                answers.retain(|earlier| earlier.version != kind.version || earlier.identity != identity);
                answers.push(Answer { turn, version: kind.version.clone(), identity, seen });
            }
            Reply::List(kind, query, listed) => {
                let name = kind.name();
                self.lists.retain(|(of, asked, ..)| *of != name || *asked != query);
                self.lists.push((name, query, turn, listed));
            }
            Reply::Kind(name, outcome) => _ = self.kinds.insert(name, (turn, outcome)),
        }
    }

    fn latest<'a>(&self, answers: &'a [Answer], kind: &Kind, identity: Identity) -> Option<&'a Answer> {
        let is_visible =
            |answer: &Answer| identity == Identity::Engine || answer.identity == identity || !self.has_account;
        answers.iter().rev().find(|answer| answer.version == kind.version && is_visible(answer))
    }

    fn find(&self, kind: &Kind, object: &ObjectRef, identity: Identity) -> Option<&Answer> {
        self.latest(self.objects.get(object)?, kind, identity)
    }

    pub fn object(&self, kind: &Kind, object: &ObjectRef, identity: Identity) -> Option<Seen<Object>> {
        self.find(kind, object, identity).map(|answer| answer.seen.clone())
    }

    pub fn doubt_about(&self, kind: &KindName) -> Option<&Doubt> {
        self.kinds.get(kind)?.1.as_ref().err()
    }

    fn find_list(&self, kind: &Kind, query: &Query) -> Option<(usize, &Listed)> {
        let is_it = |name: &KindName| name.id == kind.id && name.version.as_ref() == Some(&kind.version);
        self.lists.iter().find(|(name, asked, ..)| is_it(name) && asked == query).map(|(.., turn, list)| (*turn, list))
    }

    /// Whether the question has had a reply at or after this turn.
    pub fn has_answered(&self, question: &Question, since: usize) -> bool {
        let turn = match question {
            Question::Object(lookup) | Question::Child(lookup) => {
                self.find(&lookup.kind, &lookup.object, lookup.identity).map(|answer| answer.turn)
            }
            Question::List(kind, query) => self.find_list(kind, query).map(|(turn, _)| turn),
            Question::Kind(name, _) => self.kinds.get(name).map(|(turn, _)| *turn),
        };
        turn >= Some(since)
    }

    /// The server's own list if there is one, and otherwise the cached one, under any later answers.
    pub fn list(&self, kind: &Kind, query: &Query, cached: Listed) -> Listed {
        let (since, listed) = self.find_list(kind, query).map_or((0, cached), |(turn, list)| (turn, list.clone()));
        self.overlay(kind, listed?, since, |object| query.matches(object))
    }

    /// Lays the answers from a turn on over a list.
    pub fn overlay(&self, kind: &Kind, list: Arc<[Object]>, since: usize, belongs: impl Fn(&Object) -> bool) -> Listed {
        let first = ObjectRef { kind: kind.id.clone(), namespace: None, name: String::new() };
        let of_kind = self.objects.range(first..).take_while(|(object, _)| object.kind == kind.id);
        let mut later = of_kind
            .filter_map(|(object, answers)| Some((object, self.latest(answers, kind, Identity::Definition)?)))
            .filter(|(_, answer)| answer.turn >= since)
            .peekable();
        if later.peek().is_none() {
            return Ok(list);
        }
        let mut objects: BTreeMap<_, _> = list.iter().map(|one| ((one.namespace(), one.name()), one)).collect();
        for (object, answer) in later {
            let place = (object.namespace.as_deref(), object.name.as_str());
            let was_listed = objects.remove(&place).is_some();
            match &answer.seen {
                Seen::Present(found) if belongs(found) => _ = objects.insert(place, found),
                Seen::Unknown(doubt) if was_listed => return Err(doubt.clone()),
                _ => {}
            }
        }
        Ok(objects.into_values().cloned().collect())
    }
}
