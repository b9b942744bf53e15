//! Gives each affected parent its step. Every shard works this out from the same surveys, so they agree.

use serde::{Deserialize, Serialize};

use super::state::Step;
use crate::{
    engine::{
        lineup::{Member, Waves},
        standing::{FailingParent, Impact},
    },
    model::ShortDigests,
};

/// What one shard found when it planned its parents under both revisions. It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Survey {
    pub impact: Impact,
    pub groups: Vec<Group>,
    /// How many parents were ready, and would not render.
    pub broken: u64,
    pub examples: Vec<FailingParent>,
}

/// Affected parents that the steps cannot tell apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Group {
    pub were_ready: bool,
    /// The first step that picks them by name or label.
    pub picked_by: Option<usize>,
    pub parents: ShortDigests,
}

pub fn assign(steps: &[Step], surveys: &[Survey]) -> Waves {
    let groups = surveys.iter().flat_map(|survey| &survey.groups);
    let mut waiting = Vec::from_iter(groups.flat_map(|group| group.parents.0.iter().map(move |id| (*id, group))));
    // Only a parent that was ready can show that a revision works, so those go first.
    waiting.sort_by_key(|(id, group)| (!group.were_ready, *id));
    let (affected, mut waves, mut has_proof) = (waiting.len(), Waves { last: steps.len(), ..Waves::default() }, false);
    for wave in 0..=steps.len() {
        let mut moving: Vec<_> = waiting.extract_if(.., |(_, group)| group.picked_by == Some(wave)).collect();
        let share = match steps.get(wave) {
            Some(Step::Percent(percent)) => (affected as u64 * percent).div_ceil(100) as usize,
            Some(Step::Selector | Step::Approve) => 0,
            None => affected,
        };
        let lacking = share.saturating_sub(affected - waiting.len());
        moving.extend(waiting.drain(..lacking.min(waiting.len())));
        has_proof |= moving.iter().any(|(_, group)| group.were_ready);
        // A step that would prove nothing takes one parent that can, unless a person looks at it next.
        let is_watched = steps.iter().skip(wave).take(2).any(|step| *step == Step::Approve);
        if !has_proof && !is_watched && waiting.first().is_some_and(|(_, group)| group.were_ready) {
            moving.push(waiting.remove(0));
            has_proof = true;
        }
        waves.members.extend(moving.iter().map(|(id, group)| (*id, Member { wave, was_ready: group.were_ready })));
    }
    waves
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ShortDigest;

    fn survey(groups: &[(std::ops::Range<u32>, bool, Option<usize>)]) -> Survey {
        let group = |(numbers, were_ready, picked_by): &(std::ops::Range<u32>, bool, Option<usize>)| Group {
            were_ready: *were_ready,
            picked_by: *picked_by,
            parents: ShortDigests(numbers.clone().map(|number| ShortDigest::of(&number)).collect()),
        };
        Survey { groups: groups.iter().map(group).collect(), ..Survey::default() }
    }

    /// For each step, how many move that were ready, and how many that were not.
    fn sizes(steps: &[Step], surveys: &[Survey]) -> Vec<[usize; 2]> {
        let waves = assign(steps, surveys);
        let count = |wanted: Member| waves.members.values().filter(|member| **member == wanted).count();
        (0..=steps.len()).map(|wave| [true, false].map(|was_ready| count(Member { wave, was_ready }))).collect()
    }

    #[test]
    fn steps_are_cumulative_and_ready_parents_go_first() {
        let steps = [Step::Selector, Step::Percent(10), Step::Approve, Step::Percent(85)];
        let fleet = survey(&[(0..3, true, Some(0)), (3..80, true, None), (80..100, false, None)]);
        assert_eq!(sizes(&steps, &[fleet]), [[3, 0], [7, 0], [0, 0], [70, 5], [0, 15]]);
    }

    #[test]
    fn a_step_that_would_prove_nothing_takes_a_parent_that_can() {
        let untouched = [survey(&[(0..9, true, None)])];
        assert_eq!(sizes(&[Step::Selector], &untouched), [[1, 0], [8, 0]]);
        assert_eq!(sizes(&[Step::Selector, Step::Approve], &untouched), [[0, 0], [0, 0], [9, 0]]);
        assert_eq!(sizes(&[Step::Percent(1)], &untouched), [[1, 0], [8, 0]]);
        assert_eq!(
            sizes(&[Step::Selector], &[survey(&[(0..2, false, Some(0)), (2..9, true, None)])]),
            [[1, 2], [6, 0]]
        );
        assert_eq!(sizes(&[Step::Percent(50)], &[survey(&[(0..4, false, None)])]), [[0, 2], [0, 2]]);
    }

    #[test]
    fn the_number_of_shards_changes_no_parents_step() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (count, steps) =
                (random.u32(1..60), [Step::Percent(random.u64(1..50)), Step::Percent(random.u64(50..=100))]);
            let cut = random.u32(0..=count);
            let whole = assign(&steps, &[survey(&[(0..count, true, None)])]);
            assert_eq!(whole, assign(&steps, &[survey(&[(cut..count, true, None)]), survey(&[(0..cut, true, None)])]));
            assert_eq!(whole.members.len(), count as usize);
        }
    }
}
