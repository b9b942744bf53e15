//! What a governor keeps in the engine's namespace. The specs and surveys are large and rarely change, so they have a
//! ConfigMap of their own, which is written before the state that names them.

use std::{collections::BTreeMap, sync::Arc};

use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use super::{
    shelf::{Changes, Shelf},
    state::State,
    tally::Tally,
    waves::Survey,
};
use crate::{
    cluster::Connection,
    engine::{
        retry::{Setback, during},
        shared::Shared,
    },
    model::{
        Cause, Failure, Shard, ShortDigest,
        names::Slug,
        record::{self, Damage},
    },
};

const STATE: &str = "state";
const TALLY: &str = "tally.";
const SPEC: &str = "spec.";
const SURVEY: &str = "survey.";
/// Of the specs that only the history names. Those in use and the surveys need the rest of a ConfigMap's MiB.
const HISTORY_BYTES: usize = 256 << 10;

pub struct Records {
    pub small: Shelf,
    pub large: Shelf,
    /// What this process has seen, which stands in for a ConfigMap that someone deletes.
    known: Option<State>,
    was_stored: bool,
    decides: bool,
    texts: BTreeMap<String, Arc<str>>,
}

fn tally_key(index: u16, count: u16) -> String {
    format!("{TALLY}{index}-of-{count}")
}

fn survey_key(attempt: ShortDigest, index: u16, count: u16) -> String {
    format!("{SURVEY}{attempt}.{index}-of-{count}")
}

fn parse<T: DeserializeOwned>(shelf: &Shelf, key: &str, text: Option<&str>) -> Result<Option<T>, Damage> {
    let damage = |why| Damage(format!("the key `{key}` of {} cannot be read ({why})", shelf.reference));
    text.map(record::read).transpose().map_err(damage)
}

pub fn stored_state(shelf: &Shelf) -> Result<Option<State>, Damage> {
    parse(shelf, STATE, shelf.get(STATE))
}

impl Records {
    pub fn new(shared: &Shared, slug: &Slug) -> Self {
        let (connection, decides) = (&shared.connection, shared.settings.shard.is_first());
        let [small, large] = [slug.state(), slug.revisions()].map(|name| Shelf::new(connection, slug, &name));
        Self { small, large, known: None, was_stored: false, decides, texts: BTreeMap::new() }
    }

    pub async fn read_state(&mut self, connection: &Connection) -> Result<Result<Option<State>, Damage>, Setback> {
        self.small.read(connection).await.map_err(during(format!("read {}", self.small.reference)))?;
        Ok(stored_state(&self.small).map(|stored| {
            // The first shard drops the state with a definition's last guard, and the others must then forget it too.
            let is_dropped = !self.decides && self.was_stored && self.small.exists();
            let is_outdated =
                |stored: &State| self.known.as_ref().is_some_and(|known| stored.lineage.len() < known.lineage.len());
            let stored = stored.filter(|stored| !is_outdated(stored));
            self.was_stored |= stored.is_some();
            self.known = stored.or(self.known.take().filter(|_| !is_dropped));
            self.known.clone()
        }))
    }

    pub async fn read_specs(&mut self, connection: &Connection) -> Result<(), Setback> {
        self.large.read(connection).await.map_err(during(format!("read {}", self.large.reference)))?;
        for key in self.large.keys().filter(|key| key.starts_with(SURVEY) || key.starts_with(SPEC)) {
            if let Some(text) = self.large.get(key).filter(|text| !self.texts.contains_key(key) && is_sound(key, text))
            {
                self.texts.insert(key.clone(), text.into());
            }
        }
        Ok(())
    }

    /// The state counts as known until it is stored.
    pub fn take_over(&mut self, state: State, theirs: Self) {
        self.was_stored = false;
        self.texts.extend(theirs.texts);
        self.known = Some(state);
    }

    /// Whether a state was stored once, and dropped with the definition's last guard.
    pub fn is_emptied(&self) -> bool {
        self.small.exists() && self.small.keys().next().is_none()
    }

    pub fn known(&self) -> Option<&State> {
        self.known.as_ref()
    }

    /// It is stored once a state names it.
    pub fn remember_spec(&mut self, revision: ShortDigest, spec: impl FnOnce() -> Value) {
        self.texts.entry(format!("{SPEC}{revision}")).or_insert_with(|| spec().to_string().into());
    }

    pub fn spec(&self, revision: ShortDigest) -> Option<Value> {
        serde_json::from_str(self.texts.get(&format!("{SPEC}{revision}"))?).ok()
    }

    /// `None` while a shard's is missing.
    pub fn surveys(&self, attempt: ShortDigest, count: u16) -> Option<Vec<Survey>> {
        (0..count).map(|index| record::read(self.texts.get(&survey_key(attempt, index, count))?).ok()).collect()
    }

    pub fn has_survey(&self, attempt: ShortDigest, shard: Shard) -> bool {
        self.large.get(&survey_key(attempt, shard.index(), shard.count())).is_some()
    }

    pub async fn write_survey(
        &mut self,
        connection: &Connection,
        attempt: ShortDigest,
        shard: Shard,
        survey: &Survey,
    ) -> Result<(), Setback> {
        let key = survey_key(attempt, shard.index(), shard.count());
        write(&mut self.large, connection, [(key, Some(record::write(survey)))].into()).await?;
        self.read_specs(connection).await
    }

    /// Those of the other shards. `None` while one is missing or cannot be read.
    pub fn tallies(&self, count: u16) -> Option<Vec<Tally>> {
        (1..count).map(|index| record::read(self.small.get(&tally_key(index, count))?).ok()).collect()
    }

    pub fn has_tally(&self, shard: Shard) -> bool {
        self.small.get(&tally_key(shard.index(), shard.count())).is_some_and(|text| record::read::<Tally>(text).is_ok())
    }

    pub async fn write_tally(&mut self, connection: &Connection, shard: Shard, tally: &Tally) -> Result<(), Setback> {
        let key = tally_key(shard.index(), shard.count());
        write(&mut self.small, connection, [(key, Some(record::write(tally)))].into()).await
    }

    pub async fn write_key(&mut self, connection: &Connection, key: &str, text: Option<String>) -> Result<(), Setback> {
        write(&mut self.small, connection, [(key.to_owned(), text)].into()).await
    }

    /// Stores the state with the specs that it names, and drops all that it has no more use for.
    pub async fn write_state(
        &mut self,
        connection: &Connection,
        state: Option<&State>,
        shards: u16,
    ) -> Result<(), Setback> {
        let needs_specs = [state, self.known.as_ref()].into_iter().flatten().any(|state| state.stable.is_some());
        if needs_specs {
            self.read_specs(connection).await?;
            // What the stored state names stays until that is replaced.
            let both = [state, self.known.as_ref()].into_iter().flatten();
            let changes = self.large_changes(both.flat_map(|state| self.keys_for(state)).collect());
            write(&mut self.large, connection, changes).await?;
        }
        let is_dropped = state.is_none() && self.known.is_some();
        let is_stale = |key: &str| is_dropped || key.starts_with(TALLY) && !key.ends_with(&format!("-of-{shards}"));
        let mut changes: Changes =
            self.small.keys().filter(|key| is_stale(key)).map(|key| (key.clone(), None)).collect();
        changes.insert(STATE.to_owned(), state.map(record::write));
        write(&mut self.small, connection, changes).await?;
        self.known = state.cloned();
        let wanted = state.map(|state| self.keys_for(state)).unwrap_or_default();
        if needs_specs {
            let changes = self.large_changes(wanted);
            write(&mut self.large, connection, changes).await?;
        }
        Ok(())
    }

    /// Forgets the texts that are neither stored nor to be.
    pub fn tidy(&mut self) {
        let wanted = self.known.as_ref().map(|state| self.keys_for(state)).unwrap_or_default();
        self.texts.retain(|key, _| wanted.contains(key) || self.large.get(key).is_some());
    }

    fn keys_for(&self, state: &State) -> Vec<String> {
        let mut keys = Vec::from_iter(state.in_use().map(|revision| format!("{SPEC}{revision}")));
        let mut room = if state.stable.is_some() { HISTORY_BYTES } else { 0 };
        for key in state.history.iter().map(|accepted| format!("{SPEC}{}", accepted.revision)) {
            if let Some(left) =
                self.texts.get(&key).filter(|_| !keys.contains(&key)).and_then(|text| room.checked_sub(text.len()))
            {
                room = left;
                keys.push(key);
            }
        }
        let attempts = state.staged().map(|rollout| rollout.attempt).into_iter().chain(state.planning);
        for prefix in attempts.map(|attempt| format!("{SURVEY}{}.", attempt.id)) {
            keys.extend(self.texts.keys().filter(|key| key.starts_with(&prefix)).cloned());
        }
        keys
    }

    fn large_changes(&self, wanted: Vec<String>) -> Changes {
        let mut changes: Changes =
            self.large.keys().filter(|key| !wanted.contains(key)).map(|key| (key.clone(), None)).collect();
        let texts = wanted.into_iter().filter_map(|key| Some((self.texts.get(&key)?, key)));
        let differing = texts.filter(|(text, key)| self.large.get(key) != Some(text));
        changes.extend(differing.map(|(text, key)| (key, Some(text.to_string()))));
        changes
    }
}

/// A spec is code that the engine runs, so it counts only under its own hash.
fn is_sound(key: &str, text: &str) -> bool {
    match key.strip_prefix(SPEC) {
        Some(name) => {
            serde_json::from_str::<&RawValue>(text).is_ok_and(|spec| ShortDigest::of(&spec).to_string() == name)
        }
        None => record::read::<Survey>(text).is_ok(),
    }
}

async fn write(shelf: &mut Shelf, connection: &Connection, changes: Changes) -> Result<(), Setback> {
    // Without a right to delete, an empty ConfigMap would only be litter.
    if !shelf.exists() && changes.values().all(Option::is_none) {
        return Ok(());
    }
    let step = format!("write {}", shelf.reference);
    shelf.write(connection, changes).await.map_err(|failure| match failure.cause {
        Cause::NotFound => during(step)(Failure::new(Cause::Conflict, "it has just been deleted")),
        _ => during(step)(failure),
    })
}
