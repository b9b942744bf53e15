//! Plans every parent of a definition, and adds what would happen to the report.

use std::sync::Arc;

use super::{
    entry::{Entry, Parent},
    home,
    report::{Note, Report},
    verdict::{BrakeVerdict, GuardVerdict, MissingLedger, Origin, Tally, Verdict, Verdicts},
};
use crate::{
    engine::preview::{Prepared, Preview, Probe, Rival, Simulation},
    model::{Cause, Failure, ObjectRef},
    plan::{Class, Reason},
    program::{Brake, Program},
};

pub struct Survey {
    pub preview: Preview,
    pub probe: Probe,
    pub parents_in: Option<String>,
    pub default_brake: Option<Brake>,
    pub report: Report,
}

impl Survey {
    pub async fn add(&mut self, program: &Arc<Program>) -> Result<(), Failure> {
        let crd = match self.preview.crd_rival(program).await? {
            None => self.preview.crd_change(program, self.probe).await?,
            Some(Rival::Foreign(other)) => {
                self.report
                    .note(format!("{}: the CRD {other} serves this kind already, and is used as it is", program.name));
                None
            }
            Some(Rival::Own(problem)) => {
                self.report.notes.push(Note { text: format!("{}: {}", program.name, problem.message), is_error: true });
                None
            }
        };
        let prepared = self.preview.prepare(program, crd.as_ref().and_then(|change| change.after.as_ref())).await?;
        if prepared.is_none() && crd.is_none() {
            self.report
                .note(format!("{}: {} is not served, so there are no parents", program.name, program.parent.kind));
        }
        let mut verdicts = Verdicts { name: program.name.clone(), brake: None, crd_guard: None, missing_ledger: None };
        if let Some(crd) = crd {
            verdicts.crd_guard = Some(self.crd_guard(program).await);
            self.report.entries.push(Entry::new(&program.name, None, crd));
        }
        if let Some(prepared) = prepared {
            verdicts.missing_ledger = self.missing_ledger(program, &prepared).await?;
            verdicts.brake = self.add_parents(program, &prepared, verdicts.missing_ledger.as_ref()).await?;
        }
        self.report.add_warnings(&program.name, self.preview.take_warnings());
        self.report.verdicts.push(verdicts);
        Ok(())
    }

    async fn missing_ledger(
        &mut self,
        program: &Program,
        prepared: &Prepared,
    ) -> Result<Option<MissingLedger>, Failure> {
        let connection = self.preview.connection();
        if home::has_ledger(connection, program).await? {
            return Ok(None);
        }
        let missing = MissingLedger::new(connection.namespace(), self.preview.has_run(prepared).await?);
        self.report.note(format!("{}: {}", program.name, missing.message));
        Ok(Some(missing))
    }

    async fn crd_guard(&self, program: &Program) -> GuardVerdict {
        let (verdict, message, approval) = match self.preview.crd_objection(program, self.probe).await {
            Ok(None) => (Verdict::Passes, None, None),
            Ok(Some(objection)) => {
                let verdict = if objection.is_certain() { Verdict::Stops } else { Verdict::Unknown };
                (verdict, Some(objection.to_string()), Some(objection.hash.to_string()))
            }
            Err(failure) => (Verdict::Unknown, Some(failure.to_string()), None),
        };
        GuardVerdict { verdict, message, approval }
    }

    async fn add_parents(
        &mut self,
        program: &Program,
        prepared: &Prepared,
        missing_ledger: Option<&MissingLedger>,
    ) -> Result<Option<BrakeVerdict>, Failure> {
        let own = program.brake.map(|brake| (Origin::Definition, brake));
        let written = own.or(self.default_brake.map(|brake| (Origin::Default, brake)));
        let stored = match self.preview.brake_in_force(program).await {
            Ok(None) if missing_ledger.is_some_and(|missing| missing.has_run) => {
                Err(Failure::new(Cause::Invalid, "the engine's records were not found"))
            }
            found => found,
        };
        let has_brake = written.is_some() || matches!(stored, Ok(Some(_)));
        let mut tally = Tally::default();
        for parent in self.preview.parents(prepared) {
            let is_wanted = self.parents_in.is_none() || parent.namespace == self.parents_in;
            // The brake counts over all parents, also those that are not shown.
            if !is_wanted && !has_brake {
                continue;
            }
            let probe = if is_wanted { self.probe } else { Probe::Prediction };
            let simulation = self.preview.simulate(prepared, &parent, probe).await?;
            tally.children += simulation.children;
            tally.deletes += simulation.deletes;
            tally.possible_recreates +=
                simulation.changes.iter().filter(|change| change.may_be_replaced).count() as u64;
            if is_wanted {
                self.add_parent(program, parent, simulation);
            }
        }
        // A role from before there were brakes cannot read one, and must keep working.
        if let Some(failure) = stored.as_ref().err().filter(|_| tally.deletes + tally.possible_recreates > 0) {
            self.report.note(format!("{}: the brake in force in the cluster is unknown: {failure}", program.name));
        }
        Ok(BrakeVerdict::judge(written, &stored, tally))
    }

    fn add_parent(&mut self, program: &Program, parent: ObjectRef, simulation: Simulation) {
        let (report, Simulation { changes, plan, parent_uid, .. }) = (&mut self.report, simulation);
        let name = if program.has_parent() { parent.to_string() } else { program.name.clone() };
        report.parents += usize::from(plan.is_selected);
        plan.warnings.iter().for_each(|warning| report.note(format!("{name}: {warning}")));
        plan.skipped.iter().for_each(|skip| report.note(format!("{name}: skipped: {skip}")));
        plan.kept.iter().for_each(|kept| report.note(format!("{name}: {} is kept: {}", kept.object, kept.why)));
        report.notes.extend(plan.problems.iter().map(|problem| Note {
            text: format!("{name}: {}: {}", problem.reason, problem.message),
            is_error: problem.class != Class::Blocked && problem.reason != Reason::NotOwned,
        }));
        let parent = program.has_parent().then_some(Parent { reference: parent, uid: parent_uid });
        report.entries.extend(changes.into_iter().map(|change| Entry::new(&program.name, parent.clone(), change)));
    }
}
