use super::*;
use crate::{
    engine::governor::waves::{Group, assign},
    model::ShortDigests,
    program::Amount,
};

struct Fleet {
    state: State,
    policy: program::Rollout,
    waves: Waves,
    watch: Stopwatch,
    approved: Option<ShortDigest>,
    watched: u64,
    is_braked: bool,
    is_sharded: bool,
}

fn revision(name: &str) -> ShortDigest {
    ShortDigest::of(&name)
}

fn survey(affected: u64, broken: u64) -> Survey {
    let parents = ShortDigests((0..affected).map(|number| ShortDigest::of(&number)).collect());
    let groups = vec![Group { were_ready: true, picked_by: None, parents }];
    Survey { impact: Impact { affected, ..Impact::default() }, groups, broken, examples: vec![] }
}

impl Fleet {
    /// It goes from the revision `a` to `b`, with a soak of 60 s and a deadline of 600 s.
    fn new(max_failed: &str, survey: Survey) -> Self {
        let policy = program::Rollout {
            steps: vec![RolloutStep::Percent(10), RolloutStep::Approve],
            soak: Duration::from_secs(60),
            deadline: Duration::from_secs(600),
            max_failed: max_failed.parse().unwrap(),
            on_failure: OnFailure::Halt,
        };
        let (mut state, surveys) = (State::default(), [survey]);
        ["a", "b"].iter().for_each(|name| state.aim_at(revision(name), Some(&policy)));
        state.begin(&policy, &surveys);
        Self {
            state,
            waves: assign(&steps_of(&policy), &surveys),
            policy,
            watch: Stopwatch::default(),
            approved: None,
            watched: 10,
            is_braked: false,
            is_sharded: false,
        }
    }

    fn place(&self) -> (Phase, usize) {
        self.state.rollout.as_ref().map(|rollout| (rollout.phase, rollout.step)).unwrap()
    }

    fn at(&mut self, second: i64, unready: u64, stalled: u64) -> (Phase, usize) {
        let (progress, approved) = (
            Progress {
                watched: self.watched,
                braked: u64::from(self.is_braked).min(unready),
                unready,
                stalled,
                ..Progress::default()
            },
            self.approved,
        );
        let (now, is_approved) = (Timestamp::from_second(second).unwrap(), &|hash| Some(hash) == approved);
        let facts = Facts {
            policy: &self.policy,
            waves: &self.waves,
            progress: &progress,
            now,
            is_braked: self.is_braked,

            is_sharded: self.is_sharded,
            is_approved,
        };
        self.state.judge_step(&facts, &mut self.watch);
        self.place()
    }

    fn aim_at(&mut self, name: &str) {
        self.state.aim_at(revision(name), Some(&self.policy));
    }
}

#[test]
fn each_step_soaks_without_a_break_and_an_approval_may_take_days() {
    let mut fleet = Fleet::new("0", survey(100, 0));
    for (second, unready) in [(0, 10), (10, 0), (69, 1), (70, 0), (129, 0)] {
        assert_eq!(fleet.at(second, unready, 0), (Phase::Progressing, 0), "{second}");
    }
    for (second, unready) in [(130, 0), (131, 0), (900_000, 1), (900_599, 1), (900_700, 0)] {
        assert_eq!(fleet.at(second, unready, 0), (Phase::Progressing, 1), "{second}");
    }
    fleet.approved = fleet.state.rollout.as_ref().unwrap().pending();
    assert_eq!([900_701, 900_702].map(|second| fleet.at(second, 0, 0)), [(Phase::Progressing, 2); 2]);
    assert_eq!(fleet.state.stable, Some(revision("a")));
    assert_eq!((fleet.at(900_762, 0, 0), fleet.state.stable), ((Phase::Complete, 2), Some(revision("b"))));
}

#[test]
fn a_stalled_parent_fails_at_once_and_a_slow_one_at_the_deadline() {
    assert_eq!(Fleet::new("0", survey(100, 0)).at(0, 1, 1), (Phase::Halted, 0));
    let mut fleet = Fleet::new("0", survey(100, 0));
    fleet.policy.on_failure = OnFailure::Rollback;
    assert_eq!(
        [0, 599, 600].map(|second| fleet.at(second, 1, 0).0),
        [Phase::Progressing, Phase::Progressing, Phase::RolledBack]
    );
}

#[test]
fn a_percentage_of_failures_is_of_the_parents_that_have_moved() {
    assert_eq!(Fleet::new("20%", survey(100, 0)).at(0, 3, 3).0, Phase::Halted);
    let mut fleet = Fleet::new("20%", survey(100, 0));
    assert_eq!(
        [0, 599, 600, 660].map(|second| fleet.at(second, 2, 0).1),
        [0, 0, 0, 1],
        "they are waited for all the same"
    );
}

#[test]
fn a_revision_that_does_not_render_is_refused_and_leaves_the_rollout_before_it_alone() {
    for (max_failed, broken, is_refused) in [("0", 1, true), ("1", 1, false), ("5%", 6, true)] {
        let mut fleet = Fleet::new(max_failed, survey(100, 0));
        fleet.aim_at("c");
        fleet.state.begin(&fleet.policy, &[survey(100, broken)]);
        fleet.aim_at("c");
        let staged = fleet.state.staged().unwrap().attempt.revision;
        assert_eq!((fleet.state.refusal.is_some(), staged), (is_refused, revision(if is_refused { "b" } else { "c" })));
    }
    assert_eq!(Fleet::new("0", survey(0, 0)).place().0, Phase::Complete);
}

#[test]
fn a_parent_that_waits_for_the_brake_is_not_late_and_no_rollout_completes_meanwhile() {
    let mut fleet = Fleet { is_braked: true, ..Fleet::new("0", survey(100, 0)) };
    assert_eq!([0, 600].map(|second| fleet.at(second, 2, 0).0), [Phase::Progressing, Phase::Halted], "another one is");
    let mut fleet = Fleet { is_braked: true, ..Fleet::new("0", survey(100, 0)) };
    assert_eq!([0, 9000].map(|second| fleet.at(second, 1, 0)), [(Phase::Progressing, 0); 2]);
    fleet.is_braked = false;
    assert_eq!([20_000, 20_599].map(|second| fleet.at(second, 1, 0)), [(Phase::Progressing, 0); 2]);
    (fleet.is_braked, fleet.state.rollout.as_mut().unwrap().step) = (true, 2);
    assert_eq!([30_000, 40_000].map(|second| fleet.at(second, 0, 0)), [(Phase::Progressing, 2); 2]);
    fleet.is_braked = false;
    assert_eq!(fleet.at(40_001, 0, 0).0, Phase::Complete);
}

#[test]
fn a_step_ends_only_after_every_shard_has_reported_again() {
    let mut fleet = Fleet { is_sharded: true, ..Fleet::new("0", survey(100, 0)) };
    assert_eq!([0, 60].map(|second| fleet.at(second, 0, 0).1), [0, 0]);
    assert_eq!((fleet.state.rollout.as_ref().unwrap().roll_calls, fleet.at(61, 0, 0).1), (1, 1));
}

#[test]
fn a_step_whose_parents_are_all_gone_is_planned_again() {
    let mut fleet = Fleet { watched: 0, ..Fleet::new("0", survey(100, 0)) };
    assert_eq!([0, 60].map(|second| fleet.at(second, 0, 0).1), [0, 0]);
    fleet.aim_at("b");
    assert_eq!(fleet.state.undecided().map(|attempt| attempt.revision), Some(revision("b")));

    let mut fleet = Fleet::new("0", survey(100, 0));
    assert_eq!([0, 60].map(|second| fleet.at(second, 0, 0).1), [0, 1]);
    fleet.watched = 0;
    fleet.at(61, 0, 0);
    fleet.aim_at("b");
    assert_eq!(fleet.state.planning, None, "they went after their soak");
}

#[test]
fn a_failed_rollout_stays_so_until_an_edit() {
    let mut fleet = Fleet::new("0", survey(100, 0));
    fleet.at(0, 1, 1);
    fleet.aim_at("b");
    assert_eq!((fleet.at(9000, 0, 0), fleet.state.planning), ((Phase::Halted, 0), None));
    fleet.policy.max_failed = Amount::Number(1);
    fleet.aim_at("b");
    assert_eq!((fleet.place(), fleet.state.planning), ((Phase::Progressing, 0), None));

    let id = fleet.state.rollout.as_ref().unwrap().attempt.id;
    fleet.state.roll_back(random_id(), &fleet.policy);
    assert_eq!(fleet.place().0, Phase::Progressing);
    fleet.state.roll_back(id, &fleet.policy);
    fleet.aim_at("b");
    assert_eq!((fleet.place().0, fleet.state.planning), (Phase::RolledBack, None));

    fleet.aim_at("c");
    let planning = fleet.state.planning;
    fleet.aim_at("c");
    assert_eq!((fleet.state.planning, planning.map(|attempt| attempt.revision)), (planning, Some(revision("c"))));
    fleet.aim_at("a");
    assert_eq!(fleet.state, State { stable: Some(revision("a")), ..State::default() });
}
