//! The dispatcher's account of the definitions: which exist, which revision of each runs, and the tasks that look after
//! them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use tokio::{
    sync::{mpsc, watch},
    task::{AbortHandle, JoinSet},
};

use super::{
    definition::Running,
    ledger,
    share::Share,
    shared::Shared,
    source::Definitions,
    supervisor::{Event, Supervisor},
};
use crate::{
    cluster::tasks::{Task, restarting},
    model::{Digest, names::Slug},
    program::Program,
};

/// All that is known under one definition's name.
pub struct Slot {
    /// To its supervisor. It holds the newest sound revision, while `running` may still be an older one.
    revisions: Option<watch::Sender<Arc<Program>>>,
    pub running: Option<Running>,
    pub share: Arc<Share>,
    pub passes: usize,
    /// It waits for its passes to end before its parents are freed.
    pub removed: bool,
}

pub struct Roster {
    shared: Arc<Shared>,
    pub slots: BTreeMap<Arc<str>, Slot>,
    /// By their names as readers of a watch.
    pub readers: HashMap<Digest, Arc<str>>,
    tasks: JoinSet<()>,
    releases: HashMap<Arc<str>, AbortHandle>,
    events: mpsc::UnboundedSender<Event>,
    news: mpsc::UnboundedReceiver<Event>,
}

impl Roster {
    pub fn new(shared: Arc<Shared>) -> Self {
        let (events, news) = mpsc::unbounded_channel();
        let (slots, readers, releases) = Default::default();
        Self { shared, slots, readers, tasks: JoinSet::new(), releases, events, news }
    }

    /// What a supervisor tells next. Nothing is lost if the wait is cancelled.
    pub async fn next_event(&mut self) -> Event {
        loop {
            tokio::select! {
                Some(event) = self.news.recv() => return event,
                Some(_) = self.tasks.join_next() => self.releases.retain(|_, release| !release.is_finished()),
            }
        }
    }

    pub async fn shut_down(&mut self) {
        self.tasks.shutdown().await;
    }

    /// An invalid definition keeps its last good version.
    pub fn update(&mut self, definitions: Definitions) {
        let mut known = self.shared.known.lock();
        for (name, slot) in self.slots.iter_mut().filter(|(name, _)| !definitions.contains_key(&***name)) {
            if let Some(running) = slot.running.take() {
                running.revision.supersede();
                self.readers.remove(&running.definition.reader);
            }
            (slot.revisions, slot.removed) = (None, true);
            known.insert(Slug::new(name), false);
        }
        known.extend(definitions.keys().map(|name| (Slug::new(name), true)));
        drop(known);
        self.shared.reports.send_modify(|reports| {
            let reports = reports.get_or_insert_default();
            reports.retain(|name, _| definitions.contains_key(name));
            definitions
                .iter()
                .filter(|(_, program)| program.is_some())
                .for_each(|(name, _)| _ = reports.entry(name.clone()).or_default());
        });
        for (name, program) in definitions {
            self.releases.remove(name.as_str()).inspect(AbortHandle::abort);
            let share = Arc::new(Share::of(&name));
            let new = Slot { revisions: None, running: None, share, passes: 0, removed: false };
            let slot = self.slots.entry(name.as_str().into()).or_insert(new);
            slot.removed = false;
            match (program, &slot.revisions) {
                (Some(program), Some(revisions)) if revisions.borrow().revision != program.revision => {
                    revisions.send_replace(program);
                }
                (Some(program), None) => {
                    let revisions = slot.revisions.insert(watch::Sender::new(program)).subscribe();
                    let (shared, events) = (self.shared.clone(), self.events.clone());
                    let start = move || Supervisor::new(shared.clone(), events.clone()).run(revisions.clone());
                    self.tasks.spawn(restarting(Task::Definition, self.shared.connection.stats.clone(), start));
                }
                _ => {}
            }
        }
    }

    /// Begins to free the parents of each removed definition that no pass can give a finalizer any more, and returns
    /// the names of those definitions.
    pub fn retire_removed(&mut self) -> Vec<Arc<str>> {
        let idle = self.slots.extract_if(.., |_, slot| slot.removed && slot.passes == 0);
        let names: Vec<_> = idle.map(|(name, _)| name).collect();
        for name in &names {
            let (shared, definition) = (self.shared.clone(), name.to_string());
            let start = move || ledger::release(shared.clone(), definition.clone());
            let release = restarting(Task::Definition, self.shared.connection.stats.clone(), start);
            self.releases.insert(name.clone(), self.tasks.spawn(release));
        }
        names
    }

    /// Makes `running` what the program's definition runs, and returns its name. News of an outdated program is ignored.
    pub fn activate(&mut self, program: &Arc<Program>, running: Option<Running>) -> Option<Arc<str>> {
        let is_newest =
            |slot: &&mut Slot| slot.revisions.as_ref().is_some_and(|newest| Arc::ptr_eq(&newest.borrow(), program));
        let slot = self.slots.get_mut(program.name.as_str()).filter(is_newest)?;
        let name = Arc::<str>::from(program.name.as_str());
        if let Some(previous) = std::mem::replace(&mut slot.running, running) {
            previous.revision.supersede();
            self.readers.remove(&previous.definition.reader);
        }
        self.readers.extend(slot.running.as_ref().map(|running| (running.definition.reader, name.clone())));
        Some(name)
    }
}
