use std::path::PathBuf;

use serde_json::Value;

use super::{
    Outcome, exit_code,
    output::{self, BOLD, GREEN, RED, YELLOW, paint},
    rules,
};
use crate::{
    cluster::{Connection, Target},
    engine::preview::{Change, Preview},
    model::{FieldPath, Object, names},
    plan::{Class, Reason, mask_secret},
};

#[derive(clap::Args)]
#[command(after_help = "Exit code: 0 without differences, 1 with some, 2 on an error.")]
pub struct Args {
    /// The definitions to compare with the cluster
    #[arg(required = true)]
    rules: Vec<PathBuf>,
    /// Look only at the parents in this namespace
    #[arg(long, value_name = "NAMESPACE")]
    parents_in: Option<String>,
    #[command(flatten)]
    target: Target,
}

/// In the order of the output: what cannot be undone comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Delete,
    Replace,
    Change,
    Create,
}

fn fate(change: &Change) -> Fate {
    match (&change.before, &change.after) {
        _ if change.replaced => Fate::Replace,
        (_, None) => Fate::Delete,
        (None, _) => Fate::Create,
        _ => Fate::Change,
    }
}

pub async fn run(args: Args) -> Outcome {
    let rules = rules::load(&args.rules)?;
    let mut preview = Preview::new(Connection::open(&args.target).await?, rules.programs());
    let (mut changes, mut notes, mut parents, mut errors) = (vec![], vec![], 0, 0);
    for program in rules.programs() {
        let crd = preview.crd_change(program).await?;
        let prepared = preview.prepare(program, crd.as_ref().and_then(|change| change.after.as_ref())).await?;
        if prepared.is_none() && crd.is_none() {
            notes.push(format!("{}: {} is not served, so there are no parents", program.name, program.parent.kind));
        }
        changes.extend(crd);
        let Some(prepared) = prepared else { continue };
        let is_wanted = |namespace: &Option<String>| args.parents_in.is_none() || *namespace == args.parents_in;
        for parent in preview.parents(&prepared).into_iter().filter(|parent| is_wanted(&parent.namespace)) {
            let (found, plan) = preview.simulate(&prepared, &parent).await?;
            parents += usize::from(plan.is_selected);
            changes.extend(found);
            errors += plan
                .problems
                .iter()
                .filter(|problem| problem.class != Class::Blocked && problem.reason != Reason::NotOwned)
                .count();
            notes.extend(plan.warnings.iter().map(|warning| format!("{parent}: {warning}")));
            notes.extend(plan.kept.iter().map(|kept| format!("{parent}: {} is kept: {}", kept.object, kept.why)));
            notes.extend(
                plan.problems.iter().map(|problem| format!("{parent}: {}: {}", problem.reason, problem.message)),
            );
        }
    }
    changes.sort_by_key(fate);
    let count = |wanted: Fate| changes.iter().filter(|change| fate(change) == wanted).count();
    let total = |wanted: Fate, text: &str, style| {
        paint(if count(wanted) == 0 { anstyle::Style::new() } else { style }, format!("{} to {text}", count(wanted)))
    };
    let mut totals = vec![
        total(Fate::Create, "create", GREEN),
        total(Fate::Change, "change", YELLOW),
        total(Fate::Delete, "delete", RED.bold()),
    ];
    totals.extend((count(Fate::Replace) > 0).then(|| total(Fate::Replace, "replace", RED.bold())));
    let body: String = changes.iter().map(describe).collect();
    output::styled(&format!("{}, across {}\n{body}", totals.join(", "), output::count(parents, "parent")))?;
    notes.iter().for_each(|note| output::note(note));
    if errors > 0 {
        return Err(format!("a run would meet {}", output::count(errors, "error")).into());
    }
    exit_code(changes.is_empty())
}

fn describe(change: &Change) -> String {
    let heading = match fate(change) {
        Fate::Delete => paint(RED.bold().invert(), format!("DELETE {}", change.object)),
        Fate::Replace => paint(RED.bold().invert(), format!("DELETE AND CREATE {}", change.object)),
        Fate::Change => paint(BOLD, format!("change {}", change.object)),
        Fate::Create => paint(BOLD, format!("create {}", change.object)),
    };
    let sides = |with_hashes: bool| {
        let [before, after] = [&change.before, &change.after]
            .map(|side| side.as_ref().map_or(Value::Null, |object| essentials(object, with_hashes)));
        [(before.clone(), &after, "before"), (after.clone(), &before, "after")].map(|(mut side, other, name)| {
            mask_secret(&mut side, other, name);
            output::object_yaml(&side)
        })
    };
    // Our hash is noise, unless it is all that changes.
    let [before, after] = Some(sides(false)).filter(|[before, after]| before != after).unwrap_or_else(|| sides(true));
    let file = output::plain(format!("{}/{}", change.object.kind, change.object.qualified_name()));
    let reason =
        change.reason.as_ref().map(|reason| output::plain(format!("reason: {reason}")) + "\n").unwrap_or_default();
    format!("\n{heading}\n{reason}--- live/{file}\n+++ planned/{file}\n{}", output::unified_diff(&before, &after))
}

fn essentials(object: &Object, with_hashes: bool) -> Value {
    let mut object = object.to_value();
    let by_server = ["managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"]
        .map(|key| FieldPath::keys(&["metadata", key]));
    FieldPath::remove_all(by_server.into_iter().chain([FieldPath::keys(&["status"])]).collect(), &mut object);
    if let Some(annotations) =
        object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).filter(|_| !with_hashes)
    {
        annotations.retain(|key, _| {
            key != names::HASH
                && ![names::PATCH_HASH_PREFIX, names::PATCH_UNDO_PREFIX].iter().any(|prefix| key.starts_with(prefix))
        });
    }
    object
}
