//! A renamed definition goes on from its previous name's stable revision and brake, or a rename would get any edit past
//! them.

use serde_json::Value;

use super::{context::Governor, records::Records, state::State};
use crate::{
    engine::{retry::Setback, source::Written},
    model::{Cause, ShortDigest},
    program::Program,
};

impl Governor {
    /// For a definition that has never stored a state. The previous name has ended by now, so its own is final.
    pub(super) async fn inherit(&mut self, program: &Program, written: &Written) -> Result<(), Setback> {
        let connection = &self.shared.connection;
        for previous in &program.previous_names {
            let mut theirs = Records::new(connection, &previous.slug);
            let state = match theirs.read_state(connection).await {
                Ok(Ok(Some(state))) => state,
                Ok(Ok(None)) => continue,
                Err(setback) if setback.failure.cause != Cause::Forbidden => return Err(setback),
                Ok(Err(_)) | Err(_) => {
                    tracing::warn!(definition = self.name, object = %theirs.small.reference, "cannot read what a previous name stored, so its revisions and brake are not taken over");
                    continue;
                }
            };
            if state.stable.is_some() && program.rollout.is_some() {
                theirs.read_specs(connection).await?;
            }
            // A name must not be a way to run a spec with another account's rights.
            let spec = state.stable.and_then(|stable| theirs.spec(stable)).filter(Value::is_object);
            let stable =
                spec.filter(|spec| spec["serviceAccount"] == written.spec["serviceAccount"]).map(|mut spec| {
                    spec["previousNames"] = written.spec["previousNames"].clone();
                    let revision = ShortDigest::of(&spec);
                    self.records.remember_spec(revision, || spec);
                    revision
                });
            // The surveys know parents by ids that hold the old name, so a rollout is planned again.
            let has_strays = stable.is_some() && state.staged().is_some();
            self.records.assume(State { stable, planning: None, refusal: None, rollout: None, has_strays, ..state });
            break;
        }
        Ok(())
    }
}
