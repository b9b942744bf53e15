//! Makes stored revisions run beside the supervisor's own. They have its parents' kind, since the CRD follows the
//! newest spec, and each watches the kinds of all the others, whose children a parent may bring along.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    engine::{
        definition::{FormerKinds, Running},
        retry::Setback,
        revision::{KindsInUse, Revision},
        shared::Shared,
        source::{self, Written, with_caution_of},
        supervisor::Candidate,
    },
    model::{Digest, Doubt, GroupKind, ShortDigest},
    program::Program,
};

struct Member {
    candidate: Candidate,
    running: Option<Running>,
    /// The others' kinds that its account cannot watch. They would hold back every removal.
    unreadable: BTreeSet<GroupKind>,
}

#[derive(Default)]
pub struct Cast {
    /// The versions of the lead and of the definition as written, which the members were compiled for.
    compiled_for: (Digest, Digest),
    /// `None` is a spec that does not compile.
    members: BTreeMap<ShortDigest, Option<Member>>,
    /// What any member has made. A parent may have such children long after that member has gone.
    kinds: BTreeSet<GroupKind>,
}

impl Cast {
    /// Keeps exactly these revisions, and the lead's own.
    pub fn compile(
        &mut self,
        lead: &Running,
        written: &Written,
        revisions: &[ShortDigest],
        lineage: &[String],
        spec_of: impl Fn(ShortDigest) -> Option<Value>,
    ) {
        let Revision { program, successor, .. } = &*lead.revision;
        if self.compiled_for != (program.digest, written.digest()) {
            *self = Self { compiled_for: (program.digest, written.digest()), ..Self::default() };
        }
        let member =
            |program| Member { candidate: Candidate::new(program), running: None, unreadable: BTreeSet::new() };
        self.members.retain(|revision, _| revisions.contains(revision) || *revision == program.revision);
        self.members.entry(program.revision).or_insert_with(|| Some(member(program.clone())));
        for revision in revisions {
            if !self.members.contains_key(revision)
                && let Some(mut spec) = spec_of(*revision).filter(Value::is_object)
            {
                spec["suspend"] = program.suspend.into();
                // A name that is only merged in has children which an earlier revision would prune.
                let previous = program.previous_names.iter().map(|previous| &previous.name);
                spec["previousNames"] = previous.filter(|name| lineage.contains(name)).cloned().collect();
                let spec = if successor.is_some() { with_caution_of(&spec, &written.spec) } else { spec };
                self.members.insert(*revision, source::compile(&program.name, &spec).map(member));
            }
        }
        let made = self.members.values().flatten().flat_map(|member| member.candidate.program.owned_kinds());
        self.kinds.extend(made.map(|name| name.id.clone()));
    }

    pub fn has_others(&self) -> bool {
        self.members.len() > 1
    }

    pub fn program(&self, revision: ShortDigest) -> Option<&Program> {
        Some(&self.members.get(&revision)?.as_ref()?.candidate.program)
    }

    /// `None` while a kind is being looked up, or if there is no such member.
    pub fn running(
        &mut self,
        shared: &Shared,
        lead: &Running,
        revision: ShortDigest,
    ) -> Result<Option<Running>, Setback> {
        let Some(Some(member)) = self.members.get_mut(&revision) else { return Ok(None) };
        let (program, of_lead) = (member.candidate.program.clone(), &lead.definition.former_kinds);
        // A later shard may hear of such an edit before the first has ended the rollout for it.
        if program.parent.kind.id != lead.revision.program.parent.kind.id {
            return Ok(None);
        }
        let mut others = BTreeSet::from_iter(self.kinds.iter().chain(of_lead.readable.iter().map(|name| &name.id)));
        others.retain(|id| program.owned_kinds().iter().all(|name| name.id != **id));
        if revision == lead.revision.program.revision && others.len() == of_lead.readable.len() {
            return Ok(Some(lead.clone()));
        }
        let api = member.candidate.identity(shared)?;
        let Some(mut named) = member.candidate.named_kinds(shared)? else { return Ok(None) };
        let mut former = FormerKinds { readable: vec![], unread: of_lead.unread.clone() };
        for id in others {
            let refusal = member.running.as_ref().and_then(|running| running.definition.failure_to_watch(id));
            member.unreadable.extend(refusal.filter(|failure| failure.needs_a_person()).map(|_| id.clone()));
            match shared.kinds.get(&id.preferred(), None).known() {
                _ if member.unreadable.contains(id) => {}
                Err(Doubt::Pending) => return Ok(None),
                Err(Doubt::Failed(failure)) => {
                    former.unread.extend((!failure.needs_a_person()).then(|| id.preferred()))
                }
                Ok(kind) => {
                    named.insert(id.preferred(), kind);
                    former.readable.push(id.preferred());
                }
            }
        }
        let kinds = KindsInUse { parent: lead.revision.kinds.parent.clone(), named, only_terminating: false };
        let (successor, writable) = (lead.revision.successor, lead.definition.writable);
        let is_current = |Running { definition, revision }: &Running| {
            (&revision.kinds, revision.successor) == (&kinds, successor)
                && (&definition.former_kinds, definition.writable) == (&former, writable)
        };
        if !member.running.as_ref().is_some_and(is_current) {
            let revision = Revision::new(shared, &program, &api, kinds).standing_in_for(successor);
            member.running = Some(Running::open(shared, revision, former, writable));
        }
        Ok(member.running.clone())
    }
}
