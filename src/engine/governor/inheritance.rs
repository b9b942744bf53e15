//! A renamed definition goes on with its previous name's rollout and brake, or a rename would get any edit past them.

use super::{context::Governor, records::Records, state::State};
use crate::{
    engine::{retry::Setback, source::Written},
    model::Cause,
    program::Program,
};

impl Governor {
    /// The previous names have ended by now, so what they stored is final.
    pub(super) async fn inherit(&mut self, program: &Program, written: &Written) -> Result<(), Setback> {
        let (connection, mut latest) = (&self.shared.connection, None::<(State, Records)>);
        for previous in &program.previous_names {
            let mut theirs = Records::new(&self.shared, &previous.slug);
            let mut state = match theirs.read_state(connection).await {
                Ok(Ok(Some(state))) => state,
                Ok(Ok(None)) => continue,
                Err(setback) if setback.failure.cause != Cause::Forbidden => return Err(setback),
                Ok(Err(_)) | Err(_) => {
                    let object = theirs.small.reference.to_string();
                    tracing::warn!(definition = self.name, object, "cannot read a previous name's rollout and brake");
                    continue;
                }
            };
            // A definition with a state of its own merges the other in, unless it is taking its old name back.
            let is_later = |own: &State| state.lineage.contains(&self.name) && own.lineage.len() <= state.lineage.len();
            let is_latest = |(other, _): &(State, _)| other.lineage.len() <= state.lineage.len();
            if self.records.known().is_none_or(is_later) && latest.as_ref().is_none_or(is_latest) {
                state.lineage.push(previous.name.clone());
                latest = Some((state, theirs));
            }
        }
        let Some((mut state, mut theirs)) = latest else { return Ok(()) };
        if state.stable.is_some() && program.rollout.is_some() {
            theirs.read_specs(connection).await?;
        }
        // A name must not be a way to run a spec with another account's rights.
        let is_same_account = |spec: serde_json::Value| spec["serviceAccount"] == written.spec["serviceAccount"];
        if !state.in_use().filter_map(|revision| theirs.spec(revision)).any(is_same_account) {
            state = State { stable: None, planning: None, refusal: None, rollout: None, ..state };
        }
        self.records.take_over(state, theirs);
        Ok(())
    }
}
