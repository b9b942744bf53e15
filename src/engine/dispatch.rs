//! The engine's one loop. It owns the definitions, the parents and the queue, and never waits for anything but news.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::Instant,
};

use super::{
    anchor,
    census::{Account, Census, Dossier},
    definitions::Roster,
    error::Error,
    governor::{Order, Origin},
    lineup::{Lineup, parent_tag},
    live::{self, Outcome},
    loops::{Brake, Pedigree, Step, Trails},
    metrics,
    queue::Queue,
    retry::sleep_until,
    shared::Shared,
    source::Definitions,
};
use crate::{
    cluster::{Change, Key, Wake, tasks::caught},
    model::{Digest, Object, ObjectRef, ShortDigest},
    plan::{Health, Marker, Reason},
};

/// How long passes in flight may take to finish at the end. They are safe to cut, so this is a courtesy.
const DRAIN: Duration = Duration::from_secs(5);
const AFTER_PANIC: Duration = Duration::from_secs(60);

struct Parent {
    definition: Arc<str>,
    key: Key,
    tag: ShortDigest,
    /// Away while a pass runs.
    state: Option<Box<live::Parent>>,
    due: bool,
    counted: Option<(Health, usize)>,
    dossier: Dossier,
    brake: Brake,
    /// If the engine made it, or has made other parents for it.
    pedigree: Option<Box<Pedigree>>,
    /// Its first pass waits until then, because its family keeps growing.
    not_before: Option<Instant>,
}

impl Parent {
    fn new(definition: Arc<str>, key: Key, is_awaited: bool) -> Self {
        let (state, brake) = (Some(Box::default()), Brake::default());
        Self {
            definition,
            tag: parent_tag(key.namespace(), key.name()),
            key,
            state,
            due: false,
            counted: None,
            dossier: Dossier::new(is_awaited),
            brake,
            pedigree: None,
            not_before: None,
        }
    }

    /// The pass may begin, or else must wait until then.
    fn begin(&mut self, id: Digest) -> Result<Step, Instant> {
        let now = Instant::now();
        self.not_before.filter(|until| now < *until).map_or_else(|| self.brake.begin(id, &self.definition, now), Err)
    }
}

struct Dispatcher {
    shared: Arc<Shared>,
    definitions: Roster,
    parents: HashMap<Digest, Parent>,
    queue: Queue,
    trails: Arc<Trails>,
    passes: JoinSet<(Step, Arc<Lineup>, Box<live::Parent>, Outcome)>,
    /// Since when passes have been running without any of them ending.
    waiting_since: Option<Instant>,
}

pub async fn run(
    shared: Arc<Shared>,
    origin: Origin,
    mut wakes: mpsc::UnboundedReceiver<Wake>,
    mut updates: mpsc::UnboundedReceiver<Definitions>,
    mut stop: oneshot::Receiver<()>,
) -> Result<(), Error> {
    let (mut leading, mut clock) = (shared.leading.subscribe(), shared.clock_offset.subscribe());
    let mut heartbeat = tokio::time::interval(shared.pulse.interval());
    heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut this = Dispatcher {
        definitions: Roster::new(shared.clone(), origin),
        parents: HashMap::new(),
        queue: Queue::new(shared.settings.concurrency),
        trails: Arc::default(),
        passes: JoinSet::new(),
        waiting_since: None,
        shared,
    };
    let mut batch = vec![];
    let outcome = loop {
        this.start_passes();
        tokio::select! {
            _ = &mut stop => break Ok(()),
            _ = wakes.recv_many(&mut batch, 1000) => batch.drain(..).for_each(|wake| this.wake(wake)),
            Some(Ok((step, lineup, state, outcome))) = this.passes.join_next() => this.finish(step, &lineup, state, outcome),
            Some(definitions) = updates.recv() => this.update(definitions),
            (name, order) = this.definitions.next_order() => match order {
                Order::Run(lineup) => this.activate(&name, Some(lineup)),
                Order::Stop => this.activate(&name, None),
                Order::WakeLosers => this.wake_losers(&name),
                Order::Count(reply) if leading.has_changed().unwrap_or(true) => _ = reply.send(None),
                Order::Count(reply) => _ = reply.send(this.census(&name, &mut wakes)),
                Order::Exit(message) => break Err(Error::CrdTimeout(message)),
            },
            _ = heartbeat.tick() => this.shared.pulse.beat(Instant::now(), this.waiting_since),
            _ = leading.changed() => this.list_all_again(),
            _ = clock.changed() => this.requeue(|_| true),
            () = sleep_until(this.queue.next_deadline()) => {}
        }
    };
    this.definitions.shut_down().await;
    tokio::time::timeout(DRAIN, async { while this.passes.join_next().await.is_some() {} }).await.ok();
    this.passes.shutdown().await;
    outcome
}

impl Dispatcher {
    fn update(&mut self, definitions: Definitions) {
        self.definitions.update(definitions);
        self.retire_removed();
        self.requeue(|parent| parent.state.as_ref().is_none_or(|state| state.interests.asked_about_definitions));
    }

    fn retire_removed(&mut self) {
        for name in self.definitions.retire_removed() {
            self.forget(|parent| parent.definition == name);
            self.shared.metrics.forget(&name);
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
        let definition = self.parents.remove(&id).and_then(|parent| self.definitions.slots.get(&parent.definition));
        definition.inspect(|definition| definition.share.counted.notify_one());
        self.shared.activity.lock().troubles.remove(&id);
        self.queue.done(id, None, None);
    }

    fn activate(&mut self, name: &Arc<str>, lineup: Option<Arc<Lineup>>) {
        let previous = self.definitions.activate(name, lineup.clone());
        let Some(lineup) = lineup else { return self.forget(|parent| parent.definition == *name) };
        let mut concerned = vec![];
        for (id, parent) in self.parents.iter_mut().filter(|(_, parent)| parent.definition == *name) {
            // A pass that is under way removes nothing more, so it needs another.
            if parent.state.is_none() || previous.as_ref().is_none_or(|old| !old.treats_alike(&lineup, parent.tag)) {
                // A new revision may have put an end to any loop.
                (parent.brake, parent.not_before) = (Brake::default(), None);
                let was_on_trial = previous.as_ref().is_some_and(|old| old.is_on_trial(parent.tag));
                parent.dossier.begin(was_on_trial, lineup.is_on_trial(parent.tag));
                concerned.push(*id);
            }
        }
        concerned.into_iter().for_each(|id| self.wake(Wake::Reader { id, urgent: false }));
        self.enqueue_unknown(name, &lineup);
        // A watch that has not listed yet announces its held children when it does.
        let watches = lineup.members().flat_map(|member| member.definition.children.values().flatten());
        watches
            .filter_map(|watch| watch.read(|store| store.held()).ok())
            .flatten()
            .for_each(|held| self.wake_holder(&held));
    }

    fn enqueue_unknown(&mut self, name: &Arc<str>, lineup: &Lineup) {
        for key in lineup.members().flat_map(|member| member.definition.parent_keys()) {
            if !self.parents.contains_key(&lineup.lead.revision.program.slug.parent_id(&reference(lineup, &key))) {
                self.enqueue(name, key, false, None, None);
            }
        }
    }

    /// Another leader may have done anything meanwhile.
    fn list_all_again(&mut self) {
        self.forget(|_| true);
        // Those whose passes are under way are left.
        self.requeue(|_| true);
        self.definitions.slots.values_mut().for_each(|slot| slot.knows_all_parents = false);
        let running =
            self.definitions.slots.iter().filter_map(|(name, slot)| Some((name.clone(), slot.lineup.clone()?)));
        running.collect::<Vec<_>>().into_iter().for_each(|(name, lineup)| self.enqueue_unknown(&name, &lineup));
    }

    fn wake_losers(&mut self, name: &Arc<str>) {
        let has_losses =
            |parent: &Parent| parent.dossier.account.as_ref().is_some_and(|account| !account.losses().is_empty());
        // A pass that is under way has the permits from before.
        self.requeue(|parent| parent.definition == *name && (parent.state.is_none() || has_losses(parent)));
    }

    fn census(&mut self, name: &Arc<str>, wakes: &mut mpsc::UnboundedReceiver<Wake>) -> Option<Census> {
        let slot = self.definitions.slots.get(name).filter(|_| self.shared.is_leading())?;
        let (lineup, group) = (slot.lineup.clone().filter(|lineup| lineup.lead.definition.writable)?, slot.share.group);
        if !lineup.members().all(|member| member.definition.has_listed_parents()) {
            return None;
        }
        // The news of the listed parents may still be on its way.
        (0..wakes.len()).map_while(|_| wakes.try_recv().ok()).for_each(|wake| self.wake(wake));
        self.definitions.slots.get_mut(name)?.knows_all_parents = true;
        let parents = || self.parents.iter().filter(|(_, parent)| parent.definition == *name);
        let dossiers = parents().map(|(_, parent)| (parent.tag, &parent.key, &parent.dossier));
        let is_complete = parents().all(|(_, parent)| !parent.dossier.is_awaited);
        is_complete.then(|| Census::of(dossiers, &lineup, self.queue.is_busy(group)))
    }

    fn requeue(&mut self, wanted: impl Fn(&Parent) -> bool) {
        let ids: Vec<_> = self.parents.iter().filter(|(_, parent)| wanted(parent)).map(|(id, _)| *id).collect();
        ids.into_iter().for_each(|id| self.wake(Wake::Reader { id, urgent: false }));
    }

    fn wake(&mut self, wake: Wake) {
        match wake {
            Wake::Reader { id, urgent } => {
                if let Some(definition) =
                    self.parents.get(&id).and_then(|parent| self.definitions.slots.get(&parent.definition))
                {
                    self.queue.push(id, definition.share.group, urgent);
                }
            }
            Wake::Changed { id, urgent, change } => {
                self.parents.entry(id).and_modify(|parent| parent.brake.hear(self.trails.origin(change, id)));
                self.wake(Wake::Reader { id, urgent });
            }
            Wake::Object { reader, key, urgent, writer, change } => {
                if let Some(name) = self.definitions.readers.get(&reader).cloned() {
                    self.enqueue(&name, key, urgent, writer, Some(change));
                }
            }
            Wake::Held(child) => self.wake_holder(&child),
        }
    }

    fn wake_holder(&mut self, child: &Object) {
        let Some(Marker { definition, parent, .. }) = Marker::proved(child) else { return };
        let Some((name, slot)) = self.definitions.slots.get_key_value(definition.as_str()) else { return };
        if slot.lineup.as_ref().is_some_and(|lineup| lineup.lead.revision.kinds.parent.id == parent.kind) {
            self.enqueue(&name.clone(), Key::new(parent.namespace.as_deref(), &parent.name), true, None, None);
        }
    }

    fn enqueue(&mut self, name: &Arc<str>, key: Key, urgent: bool, writer: Option<Digest>, change: Option<Change>) {
        let Some(slot) = self.definitions.slots.get(name) else { return };
        let (Some(lineup), group, is_awaited) = (&slot.lineup, slot.share.group, !slot.knows_all_parents) else {
            return;
        };
        let key = if lineup.lead.definition.anchor.is_some() { anchor::parent_key() } else { key };
        let id = lineup.lead.revision.program.slug.parent_id(&reference(lineup, &key));
        if writer == Some(id) {
            return;
        }
        let is_new = !self.parents.contains_key(&id);
        let parent = self.parents.entry(id).or_insert_with(|| Parent::new(name.clone(), key, is_awaited));
        // Neither the end of a parent nor a later one of its name has to wait for its family.
        parent.not_before.take_if(|_| change.is_some_and(|change| change.version == Change::GONE));
        parent.brake.hear(change.and_then(|change| self.trails.origin(change, id)));
        // A new parent is someone's edit too, unless it comes in a crowd.
        let urgent = urgent && (!is_new || self.queue.urgent_depth(group) < self.shared.settings.concurrency);
        self.queue.push(id, group, urgent);
        if let Some(maker) = change.filter(|_| is_new).and_then(|change| self.trails.maker(change)) {
            self.descend(id, maker);
        }
    }

    /// Gives a new parent its pedigree.
    fn descend(&mut self, id: Digest, maker_id: Digest) -> Option<()> {
        let (now, definition) = (Instant::now(), self.parents.get(&id)?.definition.clone());
        let maker = self.parents.get_mut(&maker_id)?;
        let line = maker.pedigree.get_or_insert_with(|| Pedigree::founded_by(maker_id, &maker.definition, now).into());
        let (pedigree, not_before) = line.offspring(&definition, now);
        let parent = self.parents.get_mut(&id)?;
        parent.not_before = not_before;
        parent.pedigree = Some(pedigree.into());
        not_before.and_then(|_| self.tell_founder(id))
    }

    /// The first of a family tells why its new parents wait. One of them begins at least once a minute.
    fn tell_founder(&mut self, held: Digest) -> Option<()> {
        let pedigree = self.parents.get(&held)?.pedigree.as_ref()?;
        let (founder, notice) = (pedigree.founder, pedigree.describe());
        if self.parents.get_mut(&founder)?.brake.tell(notice, Instant::now()) {
            self.wake(Wake::Reader { id: founder, urgent: true });
        }
        Some(())
    }

    fn start_passes(&mut self) {
        let now = Instant::now();
        for id in self.queue.release_due(now) {
            self.parents.entry(id).and_modify(|parent| parent.due = true);
        }
        while let Some(id) = self.queue.pop() {
            if self.start_pass(id).is_none() {
                self.queue.done(id, None, None);
            }
        }
        self.waiting_since = (!self.passes.is_empty()).then(|| self.waiting_since.unwrap_or(now));
        self.shared.has_backlog.store(self.queue.depth() > 0, Ordering::Relaxed);
        self.shared.metrics.queue_depth.set(self.queue.depth() as i64);
        self.shared.activity.lock().busy =
            self.queue.depth() + self.passes.len() > 0 || self.queue.retries_before(now + Duration::from_secs(2));
    }

    fn start_pass(&mut self, id: Digest) -> Option<()> {
        let parent = self.parents.get_mut(&id)?;
        let definition = self.definitions.slots.get_mut(&parent.definition)?;
        let lineup =
            definition.lineup.clone().filter(|lineup| lineup.lead.definition.writable && self.shared.is_leading());
        let current = lineup
            .map(|lineup| (reference(&lineup, &parent.key), lineup))
            .filter(|(reference, lineup)| lineup.lead.revision.program.slug.parent_id(reference) == id);
        // Whatever lets it run again also lists its parents again.
        let Some((reference, lineup)) = current else {
            self.drop_parent(id);
            return None;
        };
        let step = match parent.begin(id) {
            Ok(step) => step,
            Err(until) => {
                // Its retry, if it has one, gives way to this pass.
                parent.due = true;
                self.queue.defer(id, until);
                return Some(());
            }
        };
        let (mut state, due, shared) = (parent.state.take()?, std::mem::take(&mut parent.due), self.shared.clone());
        let turn =
            live::Turn { share: definition.share.clone(), trails: self.trails.clone(), step, due, tag: parent.tag };
        definition.passes += 1;
        if parent.not_before.take().is_some() {
            self.tell_founder(id);
        }
        self.passes.spawn(async move {
            let pass = caught(live::run(&shared, &lineup, &reference, &turn, &mut state)).await;
            let outcome = pass.unwrap_or_else(|| {
                tracing::error!(
                    definition = lineup.lead.revision.program.name,
                    parent = reference.qualified_name(),
                    "the pass panicked, and is tried again in a minute"
                );
                shared.metrics.record_pass(&lineup.lead.revision.program.name, "panic", Duration::ZERO);
                *state = live::Parent::default();
                Outcome {
                    retry: Some(Instant::now() + AFTER_PANIC),
                    state: Some((Health::Error, vec![])),
                    account: Some(Account::failing(&Reason::Retrying.to_string(), "its pass panicked")),
                    is_conclusive: true,
                    ..Outcome::default()
                }
            });
            (turn.step, lineup, state, outcome)
        });
        Some(())
    }

    fn finish(&mut self, step: Step, lineup: &Arc<Lineup>, state: Box<live::Parent>, outcome: Outcome) {
        let id = step.parent;
        self.waiting_since = None;
        let Some(parent) = self.parents.get_mut(&id) else { return };
        parent.state = Some(state);
        let peace = parent.brake.end(step, outcome.work, outcome.is_done, Instant::now());
        let Some(definition) = self.definitions.slots.get_mut(&parent.definition) else { return };
        definition.passes -= 1;
        let is_current = definition.lineup.as_ref().is_some_and(|current| Arc::ptr_eq(current, lineup));
        if is_current && outcome.work.wrote {
            parent.dossier.note_write();
        }
        if outcome.is_conclusive {
            parent.dossier.conclude(outcome.account, is_current, outcome.is_affected);
        }
        definition.share.counted.notify_one();
        let removed = definition.removed;
        if outcome.again {
            self.queue.push(id, definition.share.group, true);
        }
        if let Some(pause) = outcome.throttled {
            self.queue.pause(definition.share.group, Instant::now() + pause);
        }
        self.queue.done(id, outcome.timer.into_iter().chain(peace).min(), outcome.retry);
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

fn reference(lineup: &Lineup, key: &Key) -> ObjectRef {
    lineup.lead.revision.kinds.parent.object(key.namespace(), key.name())
}
