//! Notes what a living parent is to lose, and takes out the removals that a rollout or the brake withholds.

use super::plan::Plan;
use crate::plan::{
    loss::{LossKind, Withheld},
    observe::World,
    remove::{Kept, Removal, Removals, Replacement},
};

pub fn screen(plan: &mut Plan, world: &dyn World, removals: &mut Removals) {
    plan.losses.append(&mut removals.queued);
    removals.removals.retain(|removal| withheld(plan, world, removal).is_none());
    for replacement in removals.replacements.values_mut() {
        if let Replacement::Go(removal) = replacement
            && let Some(withheld) = withheld(plan, world, removal)
        {
            *replacement = Replacement::Withheld(withheld);
        }
    }
}

/// Notes the removal as a loss, and as kept if it may not go yet.
pub fn withheld(plan: &mut Plan, world: &dyn World, removal: &Removal) -> Option<Withheld> {
    let mut loss = removal.loss()?;
    let withheld = world.withholds(&loss);
    loss.is_due = matches!(withheld, None | Some(Withheld::Brake));
    plan.kept.extend(withheld.map(|withheld| Kept { object: loss.object.clone(), why: withheld.why().to_owned() }));
    plan.losses.push(loss);
    withheld
}

/// Otherwise a wrong `parent.deleteWhen` could take every child, and stay under a percentage of them.
pub fn weigh_expiry(plan: &mut Plan) {
    let children = plan.owned.unwrap_or(0).max(1);
    plan.losses.iter_mut().filter(|loss| loss.kind == LossKind::Expiry).for_each(|loss| loss.weight = children);
}
