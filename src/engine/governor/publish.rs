//! Tells people how the definition stands.

use std::sync::Arc;

use super::{
    context::{Governor, Origin},
    outlook,
    state::State,
};
use crate::{
    engine::{
        anchor::Anchor,
        retry::Setback,
        shared::Outlook,
        standing::{FileStatus, STATUS_KEY},
    },
    model::record,
    plan::{Class, Problem},
    program::Program,
};

impl Governor {
    pub(super) async fn publish(&mut self, obstacle: Option<Problem>) -> Result<(), Setback> {
        let (shared, empty) = (self.shared.clone(), State::default());
        if !*shared.leading.borrow() || !shared.settings.shard.is_first() {
            shared.outlooks.send_if_modified(|all| all.remove(&self.name).is_some());
            return Ok(());
        }
        let (state, report) = (self.records.known().unwrap_or(&empty), shared.report(&self.name));
        // Until the lineup has caught up with the state, the number of moved parents is not known.
        if obstacle.is_none()
            && state.staged().map(|it| it.attempt.id) != self.waves.as_ref().map(|(id, _)| *id)
            && (self.cast.has_others() || report.as_ref().is_none_or(|report| report.state.is_ok()))
        {
            return Ok(());
        }
        let waves = self.waves.as_ref().map(|(_, waves)| &**waves);
        let mut standing = outlook::standing(state, waves, shared.connection.namespace());
        let pending =
            report.as_ref().and_then(|report| report.pending.clone()).or_else(|| outlook::pending(state, &standing));
        (standing.pending_approval, standing.pending_change) =
            pending.map(|it| (it.hash.to_string(), it.change)).unzip();
        standing.parents = self.all_parents.get();
        standing.result = self.anchor().and_then(Anchor::status);
        let lead = self.lead.as_ref().map(|lead| &*lead.revision).filter(|lead| !lead.kinds.only_terminating);
        let runs = self.lineup.as_ref().is_some_and(|lineup| !lineup.is_superseded());
        let is_stored = |program: &Program| !self.is_guarded() || state.is_newest(program.revision);
        let program =
            lead.map(|lead| &*lead.program).filter(|program| obstacle.is_some() || runs && is_stored(program));
        let problem = obstacle.or_else(|| outlook::problem(state, &standing, program?));
        // Without a parent to say so, the definition itself is ready only once its children are.
        let (program, problem) = match problem {
            None if self.anchor().is_some() => {
                self.current_verdict().map_or((None, None), |problem| (program, problem))
            }
            problem => (program, problem),
        };
        let outlook = Outlook { digest: program.map(|program| program.digest).unwrap_or_default(), standing, problem };
        shared.outlooks.send_if_modified(|all| {
            let earlier = all.insert(self.name.clone(), outlook.clone()).unwrap_or_default();
            log(&self.name, &earlier, &outlook);
            earlier != outlook
        });
        if self.origin == Origin::Cluster || self.has_no_rights {
            return Ok(());
        }
        let state =
            report.filter(|report| report.state.is_err() || report.digest == outlook.digest).map(|report| report.state);
        let Some(state) = state else { return Ok(()) };
        let is_shown = self.records.known().is_some()
            || self.anchor().is_some()
            || outlook.problem.is_some()
            || outlook.standing.pending_approval.is_some();
        let stored = self
            .records
            .small
            .get(STATUS_KEY)
            .and_then(|text| record::read::<FileStatus>(text).ok())
            .unwrap_or_default();
        let parent = lead.map_or(stored.parent, |lead| {
            lead.program.served_parent_kind().map(|name| name.id.kind.clone()).unwrap_or_default()
        });
        let (reason, message, class) = match state.and_then(|message| outlook.problem.map_or(Ok(message), Err)) {
            Ok(message) => ("Running".to_owned(), message, None),
            Err(problem) => (problem.reason.to_string(), problem.message, Some(problem.class)),
        };
        let mut standing = outlook.standing;
        standing.parents = standing.parents.or(stored.standing.parents);
        standing.result = standing.result.or(stored.standing.result.filter(|_| parent.is_empty()));
        let (definition, ready, stalled) = (self.name.clone(), class.is_none(), class == Some(Class::Stalled));
        let status = FileStatus { definition, parent, ready, stalled, reason, message, standing };
        self.records.write_key(&shared.connection, STATUS_KEY, is_shown.then(|| record::write(&status))).await
    }

    /// `None` until there has been a pass under the current lineup.
    fn current_verdict(&self) -> Option<Option<Problem>> {
        let ((under, problem), lineup) = self.verdict.as_ref().zip(self.lineup.as_ref())?;
        (under.as_ptr() == Arc::as_ptr(lineup)).then(|| problem.clone())
    }
}

fn log(definition: &str, earlier: &Outlook, outlook: &Outlook) {
    match &outlook.problem {
        _ if outlook.problem == earlier.problem => {}
        Some(problem) if problem.class == Class::Blocked => tracing::info!(definition, "{}", problem.message),
        Some(problem) => tracing::error!(definition, "{}", problem.message),
        None if outlook.digest == Default::default() => {}
        None => tracing::info!(definition, "the newest revision is in force for every parent"),
    }
}
