//! The report for scripts. Its keys stay compatible.

use serde::Serialize;

use super::{entry::Fate, report::Report, verdict::Verdicts, warning::Warning};
use crate::model::ObjectRef;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    totals: Totals,
    read_only: bool,
    definitions: &'a [Verdicts],
    changes: Vec<Change<'a>>,
    errors: Vec<&'a str>,
    notes: Vec<&'a str>,
    warnings: &'a [Warning],
}

#[derive(Serialize)]
struct Totals {
    create: usize,
    change: usize,
    delete: usize,
    replace: usize,
    withdraw: usize,
    parents: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Change<'a> {
    action: Fate,
    object: &'a ObjectRef,
    definition: &'a str,
    parent: Option<&'a ObjectRef>,
    reason: Option<&'a str>,
    may_be_replaced: bool,
    /// Changes that are the same have the same number.
    group: usize,
    diff: String,
}

pub fn render(report: &Report) -> serde_json::Result<String> {
    let groups = report.groups().into_iter().enumerate();
    let changes = groups.flat_map(|(group, entries)| {
        entries.into_iter().map(move |entry| Change {
            action: entry.fate,
            object: &entry.change.object,
            definition: &entry.definition,
            parent: entry.parent.as_ref().map(|parent| &parent.reference),
            reason: entry.reason(),
            may_be_replaced: entry.change.may_be_replaced,
            group,
            diff: entry.plain_hunks(),
        })
    });
    let blind_spot = report.blind_spot();
    let document = Document {
        totals: Totals {
            create: report.count(Fate::Create),
            change: report.count(Fate::Change),
            delete: report.count(Fate::Delete),
            replace: report.count(Fate::Replace),
            withdraw: report.count(Fate::Withdraw),
            parents: report.parents,
        },
        read_only: report.is_read_only,
        definitions: &report.verdicts,
        changes: changes.collect(),
        errors: report.errors().collect(),
        notes: report.remarks().chain(blind_spot.as_deref()).collect(),
        warnings: &report.warnings,
    };
    serde_json::to_string_pretty(&document).map(|text| text + "\n")
}
