//! The engine's one loop. It owns the definitions, the parents and the queue, and never waits for anything but news.

use std::{
    collections::{BTreeMap, HashMap},
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::FutureExt;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::{AbortHandle, JoinSet},
    time::Instant,
};

use super::{
    definition::Running,
    error::Error,
    ledger,
    live::{self, Outcome},
    metrics,
    queue::Queue,
    retry::sleep_until,
    shared::Shared,
    source::Definitions,
    supervisor::{Event, Supervisor},
};
use crate::{
    cluster::{Key, Wake},
    model::{Digest, Object, ObjectRef, names::Slug},
    plan::{Health, Marker},
    program::Program,
};

/// How long passes in flight may take to finish at the end. They are safe to cut, so this is a courtesy.
const DRAIN: Duration = Duration::from_secs(5);
const AFTER_PANIC: Duration = Duration::from_secs(60);

/// All that the dispatcher knows under one definition's name.
struct Slot {
    /// To its supervisor. It holds the newest sound revision, while `running` may still be an older one.
    revisions: Option<watch::Sender<Arc<Program>>>,
    running: Option<Running>,
    group: Digest,
    passes: usize,
    /// It waits for its passes to end before its parents are freed.
    removed: bool,
}

struct Parent {
    definition: Arc<str>,
    key: Key,
    /// Away while a pass runs.
    state: Option<Box<live::Parent>>,
    due: bool,
    counted: Option<(Health, usize)>,
}

struct Dispatcher {
    shared: Arc<Shared>,
    definitions: BTreeMap<Arc<str>, Slot>,
    /// By their names as readers of a watch.
    readers: HashMap<Digest, Arc<str>>,
    parents: HashMap<Digest, Parent>,
    queue: Queue,
    passes: JoinSet<(Digest, Box<live::Parent>, Outcome)>,
    tasks: JoinSet<()>,
    releases: HashMap<Arc<str>, AbortHandle>,
    events: mpsc::UnboundedSender<Event>,
    paused_until: Option<Instant>,
}

pub async fn run(
    shared: Arc<Shared>,
    mut wakes: mpsc::UnboundedReceiver<Wake>,
    mut updates: mpsc::UnboundedReceiver<Definitions>,
    mut stop: oneshot::Receiver<()>,
) -> Result<(), Error> {
    let (events, mut news) = mpsc::unbounded_channel();
    let (mut leading, mut clock) = (shared.leading.subscribe(), shared.clock_offset.subscribe());
    let mut this = Dispatcher {
        shared,
        definitions: BTreeMap::new(),
        readers: HashMap::new(),
        parents: HashMap::new(),
        queue: Queue::new(),
        passes: JoinSet::new(),
        tasks: JoinSet::new(),
        releases: HashMap::new(),
        events,
        paused_until: None,
    };
    let mut batch = vec![];
    let outcome = loop {
        this.start_passes();
        tokio::select! {
            _ = &mut stop => break Ok(()),
            _ = wakes.recv_many(&mut batch, 1000) => batch.drain(..).for_each(|wake| this.wake(wake)),
            Some(Ok((id, state, outcome))) = this.passes.join_next() => this.finish(id, state, outcome),
            Some(definitions) = updates.recv() => this.update(definitions),
            Some(event) = news.recv() => match event {
                Event::Activated(running) => this.activate(&running.revision.program.clone(), Some(running)),
                Event::Deactivated(program) => this.activate(&program, None),
                Event::CrdTimeout(message) => break Err(Error::CrdTimeout(message)),
            },
            Some(_) = this.tasks.join_next() => this.releases.retain(|_, release| !release.is_finished()),
            _ = leading.changed() => this.list_all_again(),
            _ = clock.changed() => this.requeue(|_| true),
            () = sleep_until(this.queue.next_deadline().into_iter().chain(this.paused_until).min()) => {}
        }
    };
    this.tasks.shutdown().await;
    tokio::time::timeout(DRAIN, async { while this.passes.join_next().await.is_some() {} }).await.ok();
    this.passes.shutdown().await;
    outcome
}

impl Dispatcher {
    /// An invalid definition keeps its last good version.
    fn update(&mut self, definitions: Definitions) {
        let mut known = self.shared.known.lock();
        for (name, definition) in self.definitions.iter_mut().filter(|(name, _)| !definitions.contains_key(&***name)) {
            if let Some(running) = definition.running.take() {
                running.revision.supersede();
                self.readers.remove(&running.definition.reader);
            }
            (definition.revisions, definition.removed) = (None, true);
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
            let new = || Slot { revisions: None, running: None, group: Digest::of(&name), passes: 0, removed: false };
            let definition = self.definitions.entry(name.as_str().into()).or_insert_with(new);
            definition.removed = false;
            match (program, &definition.revisions) {
                (Some(program), Some(revisions)) if revisions.borrow().revision != program.revision => {
                    revisions.send_replace(program);
                }
                (Some(program), None) => {
                    let revisions = definition.revisions.insert(watch::Sender::new(program)).subscribe();
                    self.tasks.spawn(Supervisor::new(self.shared.clone(), self.events.clone()).run(revisions));
                }
                _ => {}
            }
        }
        self.retire_removed();
        self.requeue(|parent| parent.state.as_ref().is_none_or(|state| state.interests.asked_about_definitions));
    }

    /// Frees the parents of each removed definition that no pass can give a finalizer any more.
    fn retire_removed(&mut self) {
        let idle: Vec<_> =
            self.definitions.extract_if(.., |_, definition| definition.removed && definition.passes == 0).collect();
        for (name, _) in idle {
            self.forget(|parent| parent.definition == name);
            self.shared.metrics.forget(&name);
            self.releases
                .insert(name.clone(), self.tasks.spawn(ledger::release(self.shared.clone(), name.to_string())));
        }
    }

    fn forget(&mut self, unwanted: impl Fn(&Parent) -> bool) {
        let ids: Vec<_> = self
            .parents
            .iter()
            .filter(|(_, parent)| parent.state.is_some() && unwanted(parent))
            .map(|(id, _)| *id)
            .collect();
        ids.into_iter().for_each(|id| self.drop_parent(id));
    }

    fn drop_parent(&mut self, id: Digest) {
        self.count(id, None);
        self.parents.remove(&id);
        self.shared.activity.lock().troubles.remove(&id);
        self.queue.done(id, None, None);
    }

    fn activate(&mut self, program: &Arc<Program>, running: Option<Running>) {
        let is_newest =
            |slot: &&mut Slot| slot.revisions.as_ref().is_some_and(|newest| Arc::ptr_eq(&newest.borrow(), program));
        let Some(slot) = self.definitions.get_mut(program.name.as_str()).filter(is_newest) else { return };
        let name = Arc::<str>::from(program.name.as_str());
        if let Some(previous) = std::mem::replace(&mut slot.running, running.clone()) {
            previous.revision.supersede();
            self.readers.remove(&previous.definition.reader);
        }
        let Some(Running { definition, .. }) = running else { return self.forget(|parent| parent.definition == name) };
        self.readers.insert(definition.reader, name.clone());
        self.requeue(|parent| parent.definition == name);
        definition.parent_keys().into_iter().for_each(|key| self.enqueue(&name, key, false, None));
        // A watch that has not listed yet announces its held children when it does.
        let listed = definition.children.values().flatten().filter_map(|watch| watch.read(|store| store.held()).ok());
        listed.flatten().for_each(|held| self.wake_holder(&held));
    }

    /// Another leader may have done anything meanwhile.
    fn list_all_again(&mut self) {
        self.forget(|_| true);
        let running = self.definitions.iter().filter_map(|(name, slot)| Some((name.clone(), slot.running.clone()?)));
        for (name, running) in running.collect::<Vec<_>>() {
            running.definition.parent_keys().into_iter().for_each(|key| self.enqueue(&name, key, false, None));
        }
    }

    fn requeue(&mut self, wanted: impl Fn(&Parent) -> bool) {
        let ids: Vec<_> = self.parents.iter().filter(|(_, parent)| wanted(parent)).map(|(id, _)| *id).collect();
        ids.into_iter().for_each(|id| self.wake(Wake::Reader { id, urgent: false }));
    }

    fn wake(&mut self, wake: Wake) {
        match wake {
            Wake::Reader { id, urgent } => {
                if let Some(definition) =
                    self.parents.get(&id).and_then(|parent| self.definitions.get(&parent.definition))
                {
                    self.queue.push(id, definition.group, urgent);
                }
            }
            Wake::Object { reader, key, urgent, writer } => {
                if let Some(name) = self.readers.get(&reader).cloned() {
                    self.enqueue(&name, key, urgent, writer);
                }
            }
            Wake::Held(child) => self.wake_holder(&child),
        }
    }

    fn wake_holder(&mut self, child: &Object) {
        let Some(Marker { definition, parent, .. }) = Marker::proved(child) else { return };
        let runs_it = |known: &Slot| {
            known.running.as_ref().is_some_and(|running| running.revision.kinds.parent.id == parent.kind)
        };
        if let Some((name, _)) = self.definitions.get_key_value(definition.as_str()).filter(|(_, known)| runs_it(known))
        {
            self.enqueue(&name.clone(), Key::new(parent.namespace.as_deref(), &parent.name), true, None);
        }
    }

    fn enqueue(&mut self, name: &Arc<str>, key: Key, urgent: bool, writer: Option<Digest>) {
        let Some((running, group)) =
            self.definitions.get(name).and_then(|definition| Some((definition.running.as_ref()?, definition.group)))
        else {
            return;
        };
        let id = running.revision.program.slug.parent_id(&reference(running, &key));
        if writer != Some(id) {
            let new =
                || Parent { definition: name.clone(), key, state: Some(Box::default()), due: false, counted: None };
            // A new parent is someone's edit too, unless it comes in a crowd.
            let urgent = urgent
                && (self.parents.contains_key(&id)
                    || self.queue.urgent_depth(group) < self.shared.settings.concurrency);
            self.parents.entry(id).or_insert_with(new);
            self.queue.push(id, group, urgent);
        }
    }

    fn start_passes(&mut self) {
        let now = Instant::now();
        for id in self.queue.release_due(now) {
            self.parents.entry(id).and_modify(|parent| parent.due = true);
        }
        self.paused_until = self.paused_until.filter(|until| now < *until);
        while self.passes.len() < self.shared.settings.concurrency
            && self.paused_until.is_none()
            && let Some(id) = self.queue.pop()
        {
            if self.start_pass(id).is_none() {
                self.queue.done(id, None, None);
            }
        }
        self.shared.has_backlog.store(self.queue.depth() > 0, Ordering::Relaxed);
        self.shared.metrics.queue_depth.set(self.queue.depth() as i64);
        self.shared.activity.lock().busy =
            self.queue.depth() + self.passes.len() > 0 || self.queue.retries_before(now + Duration::from_secs(2));
    }

    fn start_pass(&mut self, id: Digest) -> Option<()> {
        let parent = self.parents.get_mut(&id)?;
        let definition = self.definitions.get_mut(&parent.definition)?;
        let running =
            definition.running.clone().filter(|running| running.definition.writable && self.shared.is_leading());
        let current = running
            .map(|running| (reference(&running, &parent.key), running))
            .filter(|(reference, running)| running.revision.program.slug.parent_id(reference) == id);
        // Whatever lets it run again also lists its parents again.
        let Some((reference, running)) = current else {
            self.drop_parent(id);
            return None;
        };
        let (mut state, due, shared) = (parent.state.take()?, std::mem::take(&mut parent.due), self.shared.clone());
        definition.passes += 1;
        self.passes.spawn(async move {
            let pass =
                AssertUnwindSafe(live::run(&shared, &running, &reference, id, &mut state, due)).catch_unwind().await;
            let outcome = pass.unwrap_or_else(|_| {
                tracing::error!(
                    definition = running.revision.program.name,
                    parent = reference.qualified_name(),
                    "the pass panicked; please report this"
                );
                shared.metrics.record_pass(&running.revision.program.name, "panic", Duration::ZERO);
                *state = live::Parent::default();
                Outcome {
                    retry: Some(Instant::now() + AFTER_PANIC),
                    state: Some((Health::Error, vec![])),
                    ..Outcome::default()
                }
            });
            (id, state, outcome)
        });
        Some(())
    }

    fn finish(&mut self, id: Digest, state: Box<live::Parent>, outcome: Outcome) {
        let Some(parent) = self.parents.get_mut(&id) else { return };
        parent.state = Some(state);
        let Some(definition) = self.definitions.get_mut(&parent.definition) else { return };
        definition.passes -= 1;
        let removed = definition.removed;
        if outcome.again {
            self.queue.push(id, definition.group, true);
        }
        self.queue.done(id, outcome.timer, outcome.retry);
        self.paused_until = self.paused_until.max(outcome.throttled.map(|pause| Instant::now() + pause));
        if outcome.gone && !self.queue.holds(id) {
            self.drop_parent(id);
        } else if outcome.state.is_some() {
            self.count(id, outcome.state);
        }
        if removed {
            self.retire_removed();
        }
    }

    fn count(&mut self, id: Digest, state: Option<(Health, Vec<String>)>) {
        let Some(parent) = self.parents.get_mut(&id) else { return };
        let counted = state.as_ref().map(|(health, contests)| (*health, contests.len()));
        if parent.counted == counted {
            return;
        }
        for (counted, sign) in [(std::mem::replace(&mut parent.counted, counted), -1), (counted, 1)] {
            if let Some((health, contests)) = counted {
                self.shared.metrics.count_parent(&parent.definition, health, sign);
                self.shared
                    .metrics
                    .contested
                    .get_or_create(&metrics::of(&parent.definition))
                    .inc_by(sign * contests as i64);
            }
        }
        let contested = &mut self.shared.activity.lock().contested;
        match state.and_then(|(_, contests)| contests.into_iter().next()) {
            Some(contest) => _ = contested.insert(id, contest),
            None => _ = contested.remove(&id),
        }
    }
}

fn reference(running: &Running, key: &Key) -> ObjectRef {
    running.revision.kinds.parent.object(key.namespace(), key.name())
}
