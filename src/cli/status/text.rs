//! The overviews as text: a table of all, a page for one, and a line for each change.

use anstyle::Style;

use super::{
    result,
    survey::{Overview, Source},
};
use crate::{
    cli::output::{BOLD, DIM, GREEN, RED, YELLOW, count, paint, plain},
    engine::standing::{Brake, Impact, Parents, Phase, Revisions, Rollout},
};

const BAR_WIDTH: u64 = 30;
const UNKNOWN: &str = "-";

pub fn nothing(namespace: &str) -> String {
    let advice = "For definitions from files, name the engine's namespace with --namespace.";
    format!("There is no Reconciler, and no record of a definition in the namespace {}.\n{advice}\n", plain(namespace))
}

/// A row for each definition, and below them what is under way or wrong.
pub fn table(all: &[Overview]) -> String {
    let header = ["NAME", "SOURCE", "PARENT", "STATUS", "READY", "PROGRESSING", "FAILING", "REVISION"];
    let rows = all.iter().map(|one| {
        let parents = one.standing.parents.as_ref();
        let cells = [
            Some(one.name.clone()),
            Some(one.class.as_ref().map_or(format!("{:?}", one.source), |class| format!("{:?}/{class}", one.source))),
            Some(one.parent.clone()).filter(|kind| !kind.is_empty()),
            Some(verdict(one).to_owned()),
            parents.map(|parents| format!("{}/{}", parents.ready, parents.total)),
            parents.map(|parents| parents.progressing.to_string()),
            parents.map(|parents| parents.failing.to_string()),
            one.standing.revisions.as_ref().map(|revisions| revisions.stable.clone()),
        ];
        let mut cells = cells.map(|cell| (Style::new(), cell.unwrap_or_else(|| UNKNOWN.to_owned())));
        cells[3].0 = colour(one);
        cells
    });
    let rows: Vec<_> = [header.map(|title| (BOLD, title.to_owned()))].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].1.chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..header.len() - 1).map(|column| width(column) + 2).chain([0]).collect();
    let mut text = String::new();
    for row in &rows {
        text.extend(row.iter().zip(&widths).map(|((style, cell), width)| paint(*style, format!("{cell:width$}"))));
        text += "\n";
    }
    let is_amiss = |one: &Overview| one.ready == Some(false) || one.ready.is_none() && one.class.is_some();
    for one in all.iter().filter(|one| is_amiss(one) || one.standing.pending_approval.is_some()) {
        let open = one.standing.rollout.as_ref().filter(|rollout| rollout.phase != Phase::Complete);
        text += &format!("\n{}\n", paint(BOLD, &one.name));
        text += &section("Status", status(one));
        text += &section("Rollout", open.into_iter().flat_map(progress));
        text += &section("Approval", approval(one));
    }
    text
}

pub fn details(one: &Overview) -> String {
    let (standing, origin) = (&one.standing, if one.source == Source::File { "from a file" } else { "a Reconciler" });
    let class = one.class.as_ref().map(|class| format!(" of the class {class}")).unwrap_or_default();
    [
        format!("{}, {origin}{class}, {}\n", paint(BOLD, &one.name), purpose(one)),
        section("Status", status(one)),
        section("Result", standing.result.iter().flat_map(result::lines)),
        section("Parents", standing.parents.iter().filter(|_| !one.parent.is_empty()).flat_map(parents)),
        section("Rollout", standing.rollout.iter().flat_map(rollout)),
        section("Brake", standing.brake.iter().flat_map(brake)),
        section("Approval", approval(one)),
        section("Revisions", standing.revisions.iter().flat_map(revisions)),
    ]
    .concat()
}

fn purpose(one: &Overview) -> String {
    match &*one.parent {
        "" => "without a parent".to_owned(),
        kind => format!("for parents of the kind {}", plain(kind)),
    }
}

/// All that is worth following, for a log.
pub fn line(one: &Overview) -> String {
    let standing = &one.standing;
    // While a rollout goes on, the message only repeats its progress.
    let is_rolling =
        |rollout: &Rollout| matches!(rollout.phase, Phase::Planning | Phase::Progressing | Phase::AwaitingApproval);
    let has_news = one.stalled || one.ready == Some(false) && !standing.rollout.as_ref().is_some_and(is_rolling);
    let parts = [
        Some(verdict(one).to_owned()),
        standing.parents.as_ref().map(counts),
        standing.rollout.as_ref().map(|rollout| format!("rollout {}, {}", stage(rollout), moved(rollout))),
        has_news.then(|| one.message.clone()),
        approve_command(one).map(|command| format!("to approve: {command}")),
    ];
    plain(format!("{}: {}", one.name, Vec::from_iter(parts.into_iter().flatten()).join("; "))) + "\n"
}

/// The lines are painted already.
fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let titles = [title].into_iter().chain(std::iter::repeat(""));
    titles.zip(lines).map(|(title, line)| format!("  {}{line}\n", paint(DIM, format!("{title:11}")))).collect()
}

fn verdict(one: &Overview) -> &str {
    if one.ready.is_some() { &one.reason } else { "Unknown" }
}

fn colour(one: &Overview) -> Style {
    match one.ready {
        None => DIM,
        Some(true) => GREEN,
        Some(false) if one.stalled => RED,
        Some(false) => YELLOW,
    }
}

fn status(one: &Overview) -> [String; 1] {
    [format!("{}: {}", paint(colour(one), verdict(one)), plain(&one.message))]
}

fn counts(Parents { total, ready, progressing, failing, paused, .. }: &Parents) -> String {
    let others = [(progressing, "progressing"), (failing, "failing"), (paused, "paused")];
    let others = others.iter().filter(|(number, _)| **number > 0).map(|(number, word)| format!(", {number} {word}"));
    format!("{ready} of {total} ready{}", others.collect::<String>())
}

fn parents(parents: &Parents) -> Vec<String> {
    let reasons = parents.reasons.iter().map(|common| {
        let more = if common.count > common.names.len() as u64 { ", ..." } else { "" };
        plain(format!("{} {}: {}{more}", common.count, common.reason, common.names.join(", ")))
    });
    [counts(parents)].into_iter().chain(reasons).collect()
}

fn stage(Rollout { revision, phase, step, steps, .. }: &Rollout) -> String {
    match phase {
        Phase::Progressing | Phase::AwaitingApproval | Phase::Halted => {
            format!("of {revision}: {phase:?} at step {step} of {steps}")
        }
        Phase::Planning | Phase::Refused | Phase::RolledBack | Phase::Complete => format!("of {revision}: {phase:?}"),
    }
}

fn moved(rollout: &Rollout) -> String {
    format!("{} of {} moved", rollout.moved, count(rollout.impact.affected as usize, "affected parent"))
}

fn progress(rollout: &Rollout) -> Vec<String> {
    let (filled, style) = match rollout.phase {
        Phase::Planning => return vec![plain(stage(rollout))],
        Phase::Complete => (BAR_WIDTH, GREEN),
        phase => {
            let share = rollout.moved.saturating_mul(BAR_WIDTH).checked_div(rollout.impact.affected).unwrap_or(0);
            (share.min(BAR_WIDTH), if phase == Phase::Halted { RED } else { YELLOW })
        }
    };
    let [done, left] = [("#", filled), ("-", BAR_WIDTH - filled)].map(|(mark, length)| mark.repeat(length as usize));
    vec![plain(stage(rollout)), format!("[{}{}] {}", paint(style, done), paint(DIM, left), moved(rollout))]
}

fn rollout(rollout: &Rollout) -> Vec<String> {
    let (mut lines, Impact { created, changed, deleted, render_errors, .. }) = (progress(rollout), rollout.impact);
    if rollout.phase != Phase::Planning {
        let errors = count(render_errors as usize, "new render error");
        lines.push(format!("planned: {created} to create, {changed} to change, {deleted} to delete, {errors}"));
    }
    let failing = rollout.failing.iter().map(|one| paint(RED, format!("{} {}: {}", one.name, one.reason, one.message)));
    lines.into_iter().chain(failing).collect()
}

fn brake(Brake { limit, deleted, waiting, examples }: &Brake) -> Vec<String> {
    let summary = format!("{}: {waiting} held back, {deleted} gone, of a limit of {limit}", paint(RED, "tripped"));
    [summary].into_iter().chain(examples.iter().map(plain)).collect()
}

fn approve_command(one: &Overview) -> Option<String> {
    let place = one.found_in.as_ref().map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
    Some(format!("evenkeel approve {} {}{place}", one.name, one.standing.pending_approval.as_ref()?))
}

fn approval(one: &Overview) -> Vec<String> {
    let change = one.standing.pending_change.iter().map(plain);
    change.chain(approve_command(one).map(|command| paint(BOLD, command))).collect()
}

fn revisions(Revisions { stable, history, .. }: &Revisions) -> Vec<String> {
    let mut lines = Vec::from_iter(history.iter().map(|one| {
        plain(format!("{}  {}{}", one.revision, one.at, if one.revision == *stable { "  stable" } else { "" }))
    }));
    if history.iter().all(|one| one.revision != *stable) {
        lines.push(plain(format!("{stable}  stable")));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn halted() -> Overview {
        let standing = json!({
            "parents": {
                "total": 100, "ready": 96, "failing": 4,
                "reasons": [{"reason": "ChildFailed", "count": 4, "names": ["a/one", "a/two"]}],
            },
            "revisions": {"stable": "aaa", "history": [{"revision": "bbb", "at": "noon"}, {"revision": "aaa", "at": "dawn"}]},
            "rollout": {
                "revision": "bbb", "phase": "Halted", "step": 2, "steps": 3, "moved": 10, "affected": 50, "changed": 50,
                "failing": [{"name": "a/one", "reason": "ChildFailed", "message": "\u{1b}[2Jwiped"}],
            },
            "brake": {"limit": 3, "deleted": 1, "waiting": 7, "examples": ["Secret a/x: `when` is false"]},
            "pendingApproval": "0123456789ab",
            "pendingChange": "delete 7 objects",
        });
        Overview {
            name: "site".into(),
            source: Source::File,
            parent: "Site".into(),
            ready: Some(false),
            stalled: true,
            reason: "RolloutHalted".into(),
            message: "4 parents failed".into(),
            standing: serde_json::from_value(standing).unwrap(),
            found_in: Some("ops".into()),
            ..Overview::default()
        }
    }

    fn without_styles(text: &str) -> String {
        anstream::adapter::strip_str(text).to_string()
    }

    #[test]
    fn a_page_shows_everything_and_lets_no_control_character_through() {
        let expected = "\
site, from a file, for parents of the kind Site
  Status     RolloutHalted: 4 parents failed
  Parents    96 of 100 ready, 4 failing
             4 ChildFailed: a/one, a/two, ...
  Rollout    of bbb: Halted at step 2 of 3
             [######------------------------] 10 of 50 affected parents moved
             planned: 0 to create, 50 to change, 0 to delete, 0 new render errors
             a/one ChildFailed: \\u{1b}[2Jwiped
  Brake      tripped: 7 held back, 1 gone, of a limit of 3
             Secret a/x: `when` is false
  Approval   delete 7 objects
             evenkeel approve site 0123456789ab -n ops
  Revisions  bbb  noon
             aaa  dawn  stable
";
        assert_eq!(without_styles(&details(&halted())), expected);
    }

    #[test]
    fn a_table_shows_what_is_unknown_as_such_and_adds_what_needs_attention() {
        let unseen = Overview { name: "a-longer-name".into(), parent: "App".into(), ..Overview::default() };
        let expected = "\
NAME           SOURCE      PARENT  STATUS         READY   PROGRESSING  FAILING  REVISION
a-longer-name  Reconciler  App     Unknown        -       -            -        -
site           File        Site    RolloutHalted  96/100  0            4        aaa

site
  Status     RolloutHalted: 4 parents failed
  Rollout    of bbb: Halted at step 2 of 3
             [######------------------------] 10 of 50 affected parents moved
  Approval   delete 7 objects
             evenkeel approve site 0123456789ab -n ops
";
        assert_eq!(without_styles(&table(&[unseen, halted()])), expected);
    }
}
