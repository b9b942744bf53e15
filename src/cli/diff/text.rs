//! The report for a terminal.

use anstyle::Style;

use super::{
    entry::{Entry, Fate},
    report::{MAY_BE_REPLACED, Report, sameness},
    verdict::{Statement, Verdict, Verdicts},
};
use crate::cli::output::{self, BOLD, DIM, GREEN, RED, YELLOW, paint, plain};

pub fn render(report: &Report) -> String {
    let total = |count: usize, verb: &str, style| {
        paint(if count == 0 { Style::new() } else { style }, format!("{count} to {verb}"))
    };
    let mut totals = vec![
        total(report.count(Fate::Create), "create", GREEN),
        total(report.count(Fate::Change) + report.count(Fate::Withdraw), "change", YELLOW),
        total(report.count(Fate::Delete), "delete", RED.bold()),
    ];
    totals.extend(
        Some(report.count(Fate::Replace)).filter(|count| *count > 0).map(|count| total(count, "replace", RED.bold())),
    );
    let mut text = format!("{}, across {}\n", totals.join(", "), output::count(report.parents, "parent"));
    text.extend(report.verdicts.iter().flat_map(Verdicts::statements).map(statement));
    text.extend(report.warnings.iter().map(|one| paint(YELLOW, format!("the server warns: {}", one.line())) + "\n"));
    text.extend(report.groups().iter().map(|group| describe(group)));
    text
}

fn statement(Statement { definition, verdict, sentence, detail }: Statement<'_>) -> String {
    let style = match verdict {
        Verdict::Passes => Style::new(),
        Verdict::Stops => RED.bold(),
        Verdict::Unknown => YELLOW,
    };
    let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
    paint(style, format!("{definition}: {sentence}{detail}")) + "\n"
}

/// Each object keeps a heading of its own, which scripts look for.
fn describe(group: &[&Entry]) -> String {
    let first = group[0];
    let (style, verb) = match first.fate {
        Fate::Delete => (RED.bold().invert(), "DELETE"),
        Fate::Replace => (RED.bold().invert(), "DELETE AND CREATE"),
        Fate::Withdraw | Fate::Change => (BOLD, "change"),
        Fate::Create => (BOLD, "create"),
    };
    let mut lines: Vec<_> = group.iter().map(|entry| paint(style, format!("{verb} {}", entry.change.object))).collect();
    lines.extend(first.reason().map(|reason| plain(format!("reason: {reason}"))));
    lines.extend(first.change.may_be_replaced.then(|| paint(YELLOW, MAY_BE_REPLACED)));
    lines.extend(sameness(group).map(|text| paint(DIM, text)));
    let file = plain(format!("{}/{}", first.change.object.kind, first.change.object.qualified_name()));
    format!("\n{}\n--- live/{file}\n+++ planned/{file}\n{}", lines.join("\n"), first.hunks())
}
