//! What a revision would do to a parent, from the caches and without a write.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    definition::Running,
    lineup::Opinion,
    reads::Reader,
    shared::Shared,
    threads::Lane,
    view::{Interests, View},
};
use crate::{
    model::{Cause, Doubt, Failure, Object, ObjectRef, Seen},
    plan::{
        Action, Backoff, Budget, ChildReport, ChildState, Clock, Identity, Loss, LossKind, Next, Pass, Plan, Question,
        Recall, Reply, Subject,
    },
};

pub enum Foresight {
    /// The first plan of a pass, with its actions.
    Planned(Box<Plan>, Object),
    /// A cache that it needs is still being filled.
    Pending,
    /// The parent is gone, or cannot be read.
    Nothing,
}

impl Foresight {
    pub fn plan(&self) -> Option<&Plan> {
        if let Self::Planned(plan, _) = self { Some(plan) } else { None }
    }

    pub fn into_losses(self) -> Option<Vec<Loss>> {
        if let Self::Planned(plan, _) = self { Some(plan.losses) } else { None }
    }

    pub fn opinion(&self) -> Option<Opinion> {
        let Self::Planned(plan, parent) = self else { return None };
        if is_blank(plan) {
            return None;
        }
        let expires = plan.losses.iter().any(|loss| loss.kind == LossKind::Expiry);
        let wants =
            wanted(plan).map(|(object, _)| object.clone()).chain((!expires).then(|| parent.reference())).collect();
        Some(Opinion { wants, drops: plan.losses.iter().map(|loss| loss.key).collect() })
    }
}

/// Whether the plan has not come to the children, as that of a paused parent has not.
pub fn is_blank(plan: &Plan) -> bool {
    plan.is_selected && plan.owned.is_none() && plan.children.is_empty()
}

/// Whether both render the same objects, and call the same ones unwanted. The order of entries does not matter.
pub fn wants_alike(one: &Plan, other: &Plan) -> bool {
    let rendered =
        |plan| BTreeMap::from_iter(wanted(plan).map(|(object, child)| ((object, &child.id), &child.desired)));
    let losses = |plan: &Plan| BTreeSet::from_iter(plan.losses.iter().map(|loss| loss.key));
    rendered(one) == rendered(other) && losses(one) == losses(other)
}

/// The objects that the plan's entries name.
pub fn wanted(plan: &Plan) -> impl Iterator<Item = (&ObjectRef, &ChildReport)> {
    let children =
        plan.children.iter().filter(|child| !matches!(child.state, ChildState::NotWanted | ChildState::Retired));
    children.filter_map(|child| Some((child.object.as_ref()?, child)))
}

/// The interests keep the watches open that it read. It asks the server only for an input that no cache has.
pub async fn foresee(
    shared: &Shared,
    lane: &Lane,
    running: &Running,
    reference: &ObjectRef,
    clock: Clock,
) -> (Foresight, Interests) {
    let revision = &running.revision;
    let (id, mut recall) = (revision.program.slug.parent_id(reference), Recall::default());
    let mut view = View::new(shared, running, reference, id);
    view.overlooks_strangers = true;
    // With every removal withheld, the plan of a parent that expires goes on to its children.
    view.clearance.permits = Some(Default::default());
    let subject = Subject::new(&revision.program, &revision.kinds.parent, reference, shared.setup(true));
    let (mut pass, mut is_long) = (Pass::new(subject, &mut recall, Backoff::None), false);
    let actions: Vec<Action> = loop {
        let turn = if is_long { Some(shared.planners.turn(lane).await) } else { None };
        let next = match turn {
            Some(turn) => turn.run(|| pass.next(&view, clock, Budget::Full)),
            None => pass.next(&view, clock, Budget::Short),
        };
        match next {
            Next::TooLong => is_long = true,
            Next::Ask(questions) | Next::Confirm(questions) => {
                let reader = Reader { shared, running, id, is_confirming: false, deadline: None };
                answer(&reader, questions).await.into_iter().for_each(|reply| pass.learn(reply));
            }
            Next::Send(actions) => break actions,
            Next::Done => break vec![],
        }
    };
    let ending = pass.end(&view);
    let foresight = match (ending.plan, ending.parent) {
        (Some(Plan { pending: true, .. }), _) | (_, Seen::Unknown(Doubt::Pending)) => Foresight::Pending,
        (Some(plan), Seen::Present(parent)) => Foresight::Planned(Box::new(Plan { actions, ..plan }), parent),
        _ => Foresight::Nothing,
    };
    (foresight, view.interests.into_inner())
}

/// The engine's own records, such as a witness, are the same under every revision, so they may stay unknown.
async fn answer(reader: &Reader<'_>, questions: Vec<Question>) -> Vec<Reply> {
    let (mut replies, mut inputs) = (vec![], vec![]);
    for question in questions {
        match question {
            Question::Object(lookup) if lookup.identity == Identity::Engine => {
                let unread = Doubt::Failed(Failure::new(Cause::Uncertain, "it is not read beforehand"));
                replies.push(Reply::Object(lookup, Seen::Unknown(unread)));
            }
            other => inputs.push(other),
        }
    }
    replies.extend(reader.read_all(inputs, 1).await.into_iter().map(|read| read.reply));
    replies
}
