//! The dispatcher's account of the definitions: which exist, which revision of each runs, and the tasks that look after
//! them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use tokio::{
    sync::{mpsc, watch},
    task::{AbortHandle, JoinSet},
};

use super::{
    approvals::Channel,
    governor::{self, Order, Origin},
    ledger,
    lineup::Lineup,
    members::Member,
    share::Share,
    shared::Shared,
    source::{Definitions, Stance, Written},
};
use crate::{
    cluster::tasks::{Task, restarting},
    model::{Digest, names::Slug},
    plan::Record,
};

/// All that is known under one definition's name.
pub struct Slot {
    /// Its supervisor's number, and the way to it. That holds the newest version, while the lineup may have older ones.
    supervisor: Option<(u64, watch::Sender<Written>)>,
    /// All that its revisions have used, in case the ledger is gone when it is removed.
    used: Record,
    pub lineup: Option<Arc<Lineup>>,
    /// The dispatcher has heard of every parent that existed when the lineup began.
    pub knows_all_parents: bool,
    pub share: Arc<Share>,
    pub passes: usize,
    /// It waits for its passes to end before its parents are freed.
    pub removed: bool,
}

enum News {
    From(u64, Order),
    /// The definitions that this engine has run, and not yet released.
    Registered(BTreeSet<String>),
}

pub struct Roster {
    shared: Arc<Shared>,
    origin: Origin,
    pub slots: BTreeMap<Arc<str>, Slot>,
    /// By their names as readers of a watch.
    pub readers: HashMap<Digest, Arc<str>>,
    tasks: JoinSet<()>,
    /// The tasks that end this engine's part in a definition.
    releases: HashMap<Arc<str>, AbortHandle>,
    /// The definitions that exist, but are not this engine's to run.
    others: BTreeMap<String, Stance>,
    /// What those have used that it has stopped for another class, until that class takes them.
    stopped: BTreeMap<Arc<str>, Record>,
    events: mpsc::UnboundedSender<News>,
    news: mpsc::UnboundedReceiver<News>,
    supervisors: u64,
    is_loaded: bool,
}

impl Roster {
    pub fn new(shared: Arc<Shared>, origin: Origin) -> Self {
        let (events, news) = mpsc::unbounded_channel();
        let (slots, readers, releases, others, stopped) = Default::default();
        Self {
            shared,
            origin,
            slots,
            readers,
            tasks: JoinSet::new(),
            releases,
            others,
            stopped,
            events,
            news,
            supervisors: 0,
            is_loaded: false,
        }
    }

    /// What a governor tells next, with its definition. Nothing is lost if the wait is cancelled.
    pub async fn next_order(&mut self) -> (Arc<str>, Order) {
        loop {
            tokio::select! {
                Some(news) = self.news.recv() => match news {
                    // A definition may have been removed, and added again, since this was sent.
                    News::From(number, order) => {
                        let is_its = |slot: &Slot| slot.supervisor.as_ref().is_some_and(|(current, _)| *current == number);
                        if let Some((name, _)) = self.slots.iter().find(|(_, slot)| is_its(slot)) {
                            return (name.clone(), order);
                        }
                    }
                    News::Registered(names) => {
                        for name in names {
                            if !self.slots.contains_key(&*name) && !self.releases.contains_key(&*name) {
                                let used = self.stopped.remove(&*name).unwrap_or_default();
                                self.retire(name.into(), used);
                            }
                        }
                    }
                },
                Some(_) = self.tasks.join_next() => self.releases.retain(|_, release| !release.is_finished()),
            }
        }
    }

    pub async fn shut_down(&mut self) {
        self.tasks.shutdown().await;
    }

    pub fn update(&mut self, mut definitions: Definitions) {
        let others = definitions.extract_if(.., |_, written| written.stance != Stance::Runs);
        self.others = others.map(|(name, written)| (name, written.stance)).collect();
        self.follow_others(&definitions);
        let mut known = self.shared.known.lock();
        for (name, slot) in self.slots.iter_mut().filter(|(name, _)| !definitions.contains_key(&***name)) {
            if let Some(lineup) = slot.lineup.take() {
                lineup.supersede();
                self.readers.retain(|_, reader| reader != name);
            }
            self.shared.outlooks.send_if_modified(|outlooks| outlooks.remove(&**name).is_some());
            self.shared.approvals.set(name, Channel::Request, None);
            (slot.supervisor, slot.removed) = (None, true);
            known.insert(Slug::new(name), false);
            self.shared.activity.lock().undecided.remove(&**name);
            self.shared.approvals.set(name, Channel::Annotation, None);
        }
        // The ledger tells whether another engine still uses a name.
        self.others.keys().for_each(|name| _ = known.remove(&Slug::new(name)));
        known.extend(definitions.keys().map(|name| (Slug::new(name), true)));
        drop(known);
        let present =
            definitions.iter().map(|(name, written)| Member::new(name, &written.spec, written.program.clone()));
        self.shared.members.send_modify(|members| members.update(present));
        self.shared.reports.send_modify(|reports| {
            let reports = reports.get_or_insert_default();
            reports.retain(|name, _| definitions.contains_key(name));
            definitions.keys().for_each(|name| _ = reports.entry(name.clone()).or_default());
        });
        for (name, written) in definitions {
            self.releases.remove(name.as_str()).inspect(AbortHandle::abort);
            self.shared.approvals.set(&name, Channel::Annotation, written.approval);
            let share = Arc::new(Share::of(&name));
            let new = Slot {
                supervisor: None,
                used: Record::default(),
                lineup: None,
                knows_all_parents: false,
                share,
                passes: 0,
                removed: false,
            };
            let slot = self.slots.entry(name.as_str().into()).or_insert(new);
            slot.removed = false;
            match &slot.supervisor {
                Some((_, versions)) if versions.borrow().is_like(&written) => {}
                Some((_, versions)) => _ = versions.send_replace(written),
                None => {
                    self.supervisors += 1;
                    let (number, shared, events) = (self.supervisors, self.shared.clone(), self.events.clone());
                    let versions = slot.supervisor.insert((number, watch::Sender::new(written))).1.subscribe();
                    let tell = move |order| _ = events.send(News::From(number, order));
                    let (share, origin) = (slot.share.clone(), self.origin);
                    self.spawn(move || {
                        governor::run(
                            shared.clone(),
                            share.clone(),
                            name.clone(),
                            origin,
                            versions.clone(),
                            tell.clone(),
                        )
                    });
                }
            }
        }
        if !std::mem::replace(&mut self.is_loaded, true) && self.shared.settings.register.is_some() {
            let (shared, events) = (self.shared.clone(), self.events.clone());
            let tell = move |names| _ = events.send(News::Registered(names));
            self.spawn(move || ledger::recall(shared.clone(), tell.clone()));
        }
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        start: impl FnMut() -> F + Send + 'static,
    ) -> AbortHandle {
        self.tasks.spawn(restarting(Task::Definition, self.shared.connection.stats.clone(), start))
    }

    /// Looks again at the definitions that it has stopped or is giving up, since their classes may have changed.
    fn follow_others(&mut self, running: &Definitions) {
        // A release must not go on behind the back of the engine that now has the definition.
        for (name, task) in self.releases.extract_if(|name, _| self.others.contains_key(&**name)) {
            task.abort();
            self.stopped.entry(name).or_default();
        }
        // Its register may list one that is arriving, even before it has started it.
        let arriving = self.others.iter().filter(|(_, stance)| **stance == Stance::Arrives);
        arriving.for_each(|(name, _)| _ = self.stopped.entry(name.as_str().into()).or_default());
        for (name, used) in std::mem::take(&mut self.stopped) {
            if !running.contains_key(&*name) && !self.slots.contains_key(&name) {
                self.retire(name, used);
            }
        }
    }

    /// Does what is left to do for a definition of which no pass runs any more.
    fn retire(&mut self, name: Arc<str>, used: Record) {
        self.shared.members.send_if_modified(|members| members.remove(&name));
        let (shared, definition) = (self.shared.clone(), name.to_string());
        let task = match self.others.get(&*name).copied() {
            None => self.spawn(move || ledger::release(shared.clone(), definition.clone(), used.clone())),
            Some(Stance::Foreign { is_recorded_elsewhere }) => {
                self.spawn(move || ledger::cede(shared.clone(), definition.clone(), is_recorded_elsewhere))
            }
            Some(_) => {
                self.stopped.insert(name, used);
                return;
            }
        };
        self.releases.insert(name, task);
    }

    /// Begins to free the parents of each removed definition that no pass can give a finalizer any more, and returns
    /// the names of those definitions.
    pub fn retire_removed(&mut self) -> Vec<Arc<str>> {
        let idle: Vec<_> = self.slots.extract_if(.., |_, slot| slot.removed && slot.passes == 0).collect();
        let names = idle.iter().map(|(name, _)| name.clone()).collect();
        idle.into_iter().for_each(|(name, slot)| self.retire(name, slot.used));
        names
    }

    /// Returns the lineup that it replaces.
    pub fn activate(&mut self, name: &Arc<str>, lineup: Option<Arc<Lineup>>) -> Option<Arc<Lineup>> {
        let slot = self.slots.get_mut(name)?;
        let previous = std::mem::replace(&mut slot.lineup, lineup);
        if let Some(previous) = &previous {
            previous.supersede();
            previous.members().for_each(|member| _ = self.readers.remove(&member.definition.reader));
        }
        slot.knows_all_parents = false;
        for member in slot.lineup.iter().flat_map(|lineup| lineup.members()) {
            slot.used = slot.used.including(&member.revision.program);
            self.readers.insert(member.definition.reader, name.clone());
        }
        previous
    }
}
