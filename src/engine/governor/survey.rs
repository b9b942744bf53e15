//! Plans every parent of this shard under both revisions of a rollout, before its first write.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use super::{
    tally::fill_up,
    waves::{Group, Survey},
};
use crate::{
    definition::Ownership,
    engine::{
        census,
        definition::Running,
        foresight::{Foresight, foresee, is_blank, wanted, wants_alike},
        lineup::{Staged, parent_tag},
        share::Share,
        shared::Shared,
        standing::FailingParent,
        view::Interests,
    },
    model::{self, Object, ObjectRef, ShortDigest, ShortDigests},
    plan::{Action, ChildReport, Health, Plan, Reason, Request},
    program::RolloutStep,
};

/// Caches announce that they are filled, so this is only a safety net.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub struct Surveyor {
    pub shared: Arc<Shared>,
    pub share: Arc<Share>,
    pub stable: Running,
    /// What it would remove may then be the new schema's doing.
    pub is_stable_misled: bool,
    pub next: Running,
    pub steps: Vec<RolloutStep>,
    /// The rollout that this one is to replace.
    pub earlier: Option<Staged>,
}

impl Surveyor {
    pub async fn run(self) -> Survey {
        let (mut survey, mut groups) = (Survey::default(), BTreeMap::<_, ShortDigests>::new());
        // They keep the watches of new inputs open from one parent to the next.
        let mut interests = Interests::default();
        let keys = loop {
            let definitions = [&self.stable.definition, &self.next.definition];
            if definitions.iter().all(|definition| definition.has_listed_parents()) {
                break BTreeSet::from_iter(definitions.iter().flat_map(|definition| definition.parent_keys()));
            }
            self.await_caches().await;
        };
        for key in keys {
            let reference = self.next.revision.kinds.parent.object(key.namespace(), key.name());
            let Some((before, after, parent)) = self.plan_both(&reference, &mut interests).await else { continue };
            let is_suspect = self.is_stable_misled && !before.losses.is_empty();
            if !is_suspect && !is_blank(&before) && !is_blank(&after) && is_alike(&before, &after) {
                continue;
            }
            let id = parent_tag(key.namespace(), key.name());
            let (was_ready, picked_by) = self.place(id, &before, &parent);
            let can_be_watched = after.is_selected && !after.paused && !parent.is_terminating();
            groups.entry((was_ready && can_be_watched, picked_by)).or_default().0.insert(id);
            self.count_objects(&mut survey, &before, &after);
            if let Some(error) = new_render_error(&before, &after) {
                survey.impact.render_errors += 1;
                survey.broken += u64::from(was_ready);
                let (name, reason) = (reference.qualified_name(), Reason::RenderError.to_string());
                let example = FailingParent { name, reason, message: census::shortened(error) };
                fill_up(&mut survey.examples, was_ready.then_some(example));
            }
        }
        let group = |((were_ready, picked_by), parents)| Group { were_ready, picked_by, parents };
        Survey { groups: groups.into_iter().map(group).collect(), ..survey }
    }

    async fn await_caches(&self) {
        let (mut health, mut kinds) = (self.shared.watches.health.subscribe(), self.shared.kinds.changed.subscribe());
        tokio::select! {
            _ = health.changed() => {}
            _ = kinds.changed() => {}
            () = tokio::time::sleep(LOOK_AGAIN) => {}
        }
    }

    async fn plan_both(
        &self,
        reference: &ObjectRef,
        interests: &mut Interests,
    ) -> Option<(Box<Plan>, Box<Plan>, Object)> {
        loop {
            tokio::task::yield_now().await;
            // Both see the same time, or every timestamp would be a difference.
            let (shared, lane, clock) = (&*self.shared, &self.share.lane, self.shared.clock());
            let (before, read_before) = foresee(shared, lane, &self.stable, reference, clock).await;
            let (after, read_after) = foresee(shared, lane, &self.next, reference, clock).await;
            [read_before, read_after].into_iter().for_each(|read| interests.keep(read));
            match (before, after) {
                (Foresight::Planned(before, parent), Foresight::Planned(after, _)) => {
                    return Some((before, after, parent));
                }
                (Foresight::Pending, _) | (_, Foresight::Pending) => self.await_caches().await,
                // One of them does not watch the parent, so it is one only for the other.
                (Foresight::Planned(plan, parent), _) => return Some((plan, Box::default(), parent)),
                (_, Foresight::Planned(plan, parent)) => return Some((Box::default(), plan, parent)),
                (Foresight::Nothing, Foresight::Nothing) => return None,
            }
        }
    }

    /// Whether the parent was ready, and the first step that picks it.
    fn place(&self, id: ShortDigest, before: &Plan, parent: &Object) -> (bool, Option<usize>) {
        let stable = &self.stable.revision.program;
        // A first plan cannot know that a write would have no effect, as after a webhook's edit. The status does.
        let says_ready = stable.status.is_some()
            && before.problems.is_empty()
            && !before.paused
            && model::condition(parent, "Ready").is_some_and(|ready| ready["status"] == "True");
        let is_ready = before.is_selected && (says_ready || census::health(stable, before, parent) == Health::Ready);
        let selects = |step: &RolloutStep| matches!(step, RolloutStep::Selector(selector) if selector.matches(parent));
        let picked_by = self.steps.iter().position(selects);
        let moved = self.earlier.as_ref().and_then(|earlier| {
            Some((earlier, earlier.waves.members.get(&id).filter(|member| member.wave <= earlier.step)?))
        });
        // A parent that an earlier rollout has moved is judged by how it was before that.
        let Some((earlier, member)) = moved else { return (is_ready, picked_by) };
        let only_steps_changed = earlier.next.revision.program.revision == self.next.revision.program.revision;
        (is_ready || member.was_ready, if only_steps_changed { Some(0) } else { picked_by })
    }

    fn count_objects(&self, survey: &mut Survey, before: &Plan, after: &Plan) {
        let (impact, program) = (&mut survey.impact, &self.next.revision.program);
        impact.affected += 1;
        let earlier: HashMap<_, _> = wanted(before).map(|(object, child)| (object, &child.desired)).collect();
        let spared: HashSet<_> = before.losses.iter().map(|loss| &loss.object).collect();
        for (object, child) in wanted(after) {
            let is_patch = program.child(&child.id).is_some_and(|entry| entry.ownership == Ownership::Patch);
            match earlier.get(object) {
                None if spared.contains(object) => {}
                None if !is_patch => impact.created += 1,
                earlier => impact.changed += u64::from(child.desired.is_some() && earlier != Some(&&child.desired)),
            }
        }
        let anyway: HashSet<_> = before.losses.iter().filter(|_| !self.is_stable_misled).map(|loss| loss.key).collect();
        impact.deleted +=
            after.losses.iter().filter(|loss| !anyway.contains(&loss.key)).map(|loss| loss.weight).sum::<u64>();
    }
}

fn render_error(plan: &Plan) -> Option<&String> {
    plan.problems.iter().find(|problem| problem.reason == Reason::RenderError).map(|problem| &problem.message)
}

/// A parent stays Ready while it skips items, so no later step would notice an edit that breaks some.
fn new_render_error<'a>(before: &Plan, after: &'a Plan) -> Option<&'a String> {
    let known: HashSet<_> = before.skipped.iter().collect();
    let skipped = after.skipped.iter().find(|skip| !known.contains(skip)).filter(|_| after.skipped.len() > known.len());
    render_error(after).or(skipped).filter(|_| render_error(before).is_none())
}

/// Whether the two would do the same to the parent. The order of entries does not matter.
fn is_alike(one: &Plan, other: &Plan) -> bool {
    fn children(plan: &Plan) -> Vec<impl PartialEq> {
        let mut children: Vec<&ChildReport> = plan.children.iter().filter(|child| child.object.is_some()).collect();
        children.sort_by_key(|child| (&child.object, &child.id));
        children.into_iter().map(|child| (&child.object, child.state)).collect()
    }
    fn actions(plan: &Plan) -> Vec<impl PartialEq> {
        let mut actions: Vec<&Action> = plan.actions.iter().collect();
        actions.sort_by_key(|action| &action.target().object);
        let body = |request| if let Request::Write(op) = request { Some(op) } else { None };
        actions.into_iter().map(|action| (&action.target().object, body(action.request()))).collect()
    }
    let problems = |plan: &Plan| BTreeSet::from_iter(plan.problems.iter().map(|problem| problem.message.clone()));
    one.is_selected == other.is_selected
        && children(one) == children(other)
        && actions(one) == actions(other)
        && wants_alike(one, other)
        && problems(one) == problems(other)
        && one.skipped.len() == other.skipped.len()
}
