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
    definition::Running,
    ledger,
    share::Share,
    shared::Shared,
    source::{Definitions, Written},
    supervisor::{Event, Supervisor},
};
use crate::{
    cluster::tasks::{Task, restarting},
    model::{Digest, names::Slug},
    plan::Record,
    program::Program,
};

/// All that is known under one definition's name.
pub struct Slot {
    /// Its supervisor's number, and the way to it. That holds the newest version, while `running` may be an older one.
    supervisor: Option<(u64, watch::Sender<Written>)>,
    /// All that its revisions have used, in case the ledger is gone when it is removed.
    used: Record,
    pub running: Option<Running>,
    pub share: Arc<Share>,
    pub passes: usize,
    /// It waits for its passes to end before its parents are freed.
    pub removed: bool,
}

enum News {
    From(u64, Event),
    /// The definitions that this engine has run, and not yet released.
    Registered(BTreeSet<String>),
}

pub struct Roster {
    shared: Arc<Shared>,
    pub slots: BTreeMap<Arc<str>, Slot>,
    /// By their names as readers of a watch.
    pub readers: HashMap<Digest, Arc<str>>,
    tasks: JoinSet<()>,
    releases: HashMap<Arc<str>, AbortHandle>,
    events: mpsc::UnboundedSender<News>,
    news: mpsc::UnboundedReceiver<News>,
    supervisors: u64,
    is_loaded: bool,
}

impl Roster {
    pub fn new(shared: Arc<Shared>) -> Self {
        let (events, news) = mpsc::unbounded_channel();
        let (slots, readers, releases) = Default::default();
        Self { shared, slots, readers, tasks: JoinSet::new(), releases, events, news, supervisors: 0, is_loaded: false }
    }

    /// What a supervisor tells next. Nothing is lost if the wait is cancelled.
    pub async fn next_event(&mut self) -> Event {
        loop {
            tokio::select! {
                Some(news) = self.news.recv() => match news {
                    // A definition may have been removed, and added again, since this was sent.
                    News::From(number, event) => {
                        if self.slots.values().flat_map(|slot| &slot.supervisor).any(|(current, _)| *current == number) {
                            return event;
                        }
                    }
                    News::Registered(names) => {
                        for name in names {
                            if !self.slots.contains_key(&*name) && !self.releases.contains_key(&*name) {
                                self.release(name.into(), Record::default());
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

    pub fn update(&mut self, definitions: Definitions) {
        let mut known = self.shared.known.lock();
        for (name, slot) in self.slots.iter_mut().filter(|(name, _)| !definitions.contains_key(&***name)) {
            if let Some(running) = slot.running.take() {
                running.revision.supersede();
                self.readers.remove(&running.definition.reader);
            }
            (slot.supervisor, slot.removed) = (None, true);
            known.insert(Slug::new(name), false);
            self.shared.approvals.set(name, Channel::Annotation, None);
        }
        known.extend(definitions.keys().map(|name| (Slug::new(name), true)));
        drop(known);
        self.shared.reports.send_modify(|reports| {
            let reports = reports.get_or_insert_default();
            reports.retain(|name, _| definitions.contains_key(name));
            definitions.keys().for_each(|name| _ = reports.entry(name.clone()).or_default());
        });
        for (name, written) in definitions {
            self.releases.remove(name.as_str()).inspect(AbortHandle::abort);
            self.shared.approvals.set(&name, Channel::Annotation, written.approval);
            let share = Arc::new(Share::of(&name));
            let new =
                Slot { supervisor: None, used: Record::default(), running: None, share, passes: 0, removed: false };
            let slot = self.slots.entry(name.as_str().into()).or_insert(new);
            slot.removed = false;
            match &slot.supervisor {
                Some((_, versions)) if versions.borrow().is_like(&written) => {}
                Some((_, versions)) => _ = versions.send_replace(written),
                None => {
                    self.supervisors += 1;
                    let (number, shared, events) = (self.supervisors, self.shared.clone(), self.events.clone());
                    let versions = slot.supervisor.insert((number, watch::Sender::new(written))).1.subscribe();
                    let tell = move |event| _ = events.send(News::From(number, event));
                    self.spawn(move || Supervisor::new(shared.clone(), &name, tell.clone()).run(versions.clone()));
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

    fn release(&mut self, name: Arc<str>, used: Record) {
        let (shared, definition) = (self.shared.clone(), name.to_string());
        let task = self.spawn(move || ledger::release(shared.clone(), definition.clone(), used.clone()));
        self.releases.insert(name, task);
    }

    /// Begins to free the parents of each removed definition that no pass can give a finalizer any more, and returns
    /// the names of those definitions.
    pub fn retire_removed(&mut self) -> Vec<Arc<str>> {
        let idle: Vec<_> = self.slots.extract_if(.., |_, slot| slot.removed && slot.passes == 0).collect();
        let names = idle.iter().map(|(name, _)| name.clone()).collect();
        idle.into_iter().for_each(|(name, slot)| self.release(name, slot.used));
        names
    }

    /// Makes `running` what the program's definition runs, and returns its name.
    pub fn activate(&mut self, program: &Program, running: Option<Running>) -> Option<Arc<str>> {
        let (slot, name) = (self.slots.get_mut(program.name.as_str())?, Arc::<str>::from(program.name.as_str()));
        if running.is_some() {
            slot.used = slot.used.including(program);
        }
        if let Some(previous) = std::mem::replace(&mut slot.running, running) {
            previous.revision.supersede();
            self.readers.remove(&previous.definition.reader);
        }
        self.readers.extend(slot.running.as_ref().map(|running| (running.definition.reader, name.clone())));
        Some(name)
    }
}
