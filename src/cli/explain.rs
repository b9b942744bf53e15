use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use serde::Deserialize;

use super::{
    Error, Outcome,
    diff::home,
    exit_code,
    output::{self, BOLD, DIM, GREEN, RED, YELLOW, paint, plain},
    rules,
};
use crate::{
    cluster::{Connection, Target},
    engine::{
        ledger,
        preview::Preview,
        source,
        standing::{Phase, Standing},
    },
    model::{Cause, Kind, Object, ObjectRef, Selector, condition, items, kstatus, names, whole_cluster},
    plan::{Action, ChildReport, ChildState, Marker, Method, Op, Plan, Record, Removal, Request},
    program::{Libraries, Program},
};

/// Of the objects of one entry, so that the answer fits on a screen.
const SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The parent, as in webapp/shop, or the name of a definition that has none
    #[arg(value_name = "KIND/NAME", value_parser = parse_subject)]
    subject: Subject,
    /// The definitions [default: the cluster's Reconciler objects, or else only what the engine has recorded]
    rules: Vec<PathBuf>,
    /// The namespaces that the engine watches, so that Roles are enough; repeatable [default: all]
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_delimiter = ',')]
    watch_namespaces: Vec<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone)]
enum Subject {
    Parent { kind: String, name: String },
    Definition(String),
}

const EXPECTED: &str = "expected KIND/NAME, as in webapp/shop, or the name of a definition without a parent";

fn parse_subject(text: &str) -> Result<Subject, &'static str> {
    match text.split_once('/') {
        Some((kind, name)) if !kind.is_empty() && names::is_object_name(name) => {
            Ok(Subject::Parent { kind: kind.to_owned(), name: name.to_owned() })
        }
        None if names::is_subdomain(text) => Ok(Subject::Definition(text.to_owned())),
        _ => Err(EXPECTED),
    }
}

pub async fn run(args: Args) -> Outcome {
    let given = (!args.rules.is_empty()).then(|| rules::load(&args.rules)).transpose()?;
    let connection = Connection::open(&args.target).await?;
    let mut caveats = Caveats::new();
    let programs: Vec<Arc<Program>> = match given {
        Some(rules) => rules.programs().cloned().collect(),
        None => {
            let objects =
                match connection.api.list(&source::cluster::kind(), None, &Selector::default(), |_| true).await {
                    Err(failure) if failure.cause == Cause::NotServed => vec![],
                    Err(failure) if failure.cause == Cause::Forbidden => {
                        output::note(&format!("the cluster's definitions are unknown: {failure}"));
                        vec![]
                    }
                    listed => listed?,
                };
            let libraries = libraries_of(&connection, &objects).await?;
            let mut programs = vec![];
            for object in &objects {
                let (program, caveat) = version_to_explain(object, &libraries);
                programs.extend(program);
                caveats.extend(caveat.map(|caveat| (object.name().to_owned(), caveat)));
            }
            programs
        }
    };
    let (written, name) = match &args.subject {
        Subject::Parent { kind, name } => (kind, name),
        Subject::Definition(name) => {
            let program = programs.iter().find(|program| program.name == *name && !program.has_parent());
            let program =
                program.ok_or_else(|| format!("found no definition `{name}` without a parent; {EXPECTED}"))?;
            let home = home::find(&connection, args.target.namespace.is_some(), program).await?;
            let mut preview = Preview::new(home, &args.watch_namespaces, programs.iter());
            let text = heading(name, &preview.anchored_parent(program).await?)
                + &of_definition(&mut preview, program, &whole_cluster::reference(), &caveats).await?;
            return finish(text, &connection);
        }
    };
    let mut preview = Preview::new(connection.clone(), &args.watch_namespaces, programs.iter());
    let kinds = connection.api.find_kinds(written).await?;
    let is_a_parent = |id: &&crate::model::GroupKind| programs.iter().any(|program| program.parent.kind.id == **id);
    let id = kinds
        .iter()
        .find(is_a_parent)
        .or(kinds.first())
        .ok_or_else(|| format!("the cluster has no kind `{written}`; see `kubectl api-resources`"))?;
    let kind = preview.shared.kinds.resolve(&id.preferred()).await?.ok_or_else(|| format!("{id} is not served"))?;
    let reference = kind.object(Some(connection.namespace()), name);
    let parent = connection
        .api
        .get(&kind, &reference)
        .await?
        .ok_or_else(|| format!("{reference} does not exist; is it in another namespace (-n)?"))?;

    let mut text = heading(&reference.to_string(), &parent);
    let programs: Vec<_> = programs.iter().filter(|program| program.parent.kind.id == kind.id).collect();
    for program in &programs {
        text += &of_definition(&mut preview, program, &reference, &caveats).await?;
    }
    if programs.is_empty() {
        text += &format!("\n{}", tree(&recorded(&connection, &preview, &kind, &reference).await?));
        output::note("no definition for this kind is in the cluster; name its RULES to see what each child waits for");
    }
    finish(text, &connection)
}

/// By definition, why the engine may do otherwise than the plan says.
type Caveats = BTreeMap<String, &'static str>;

fn version_to_explain(reconciler: &Object, libraries: &Libraries) -> (Option<Arc<Program>>, Option<&'static str>) {
    if let Ok((program, _)) = source::cluster::compile(reconciler, libraries).1 {
        let caveat = "this plan is of the newest spec, which a rollout, the brake or the CRD guard holds back";
        return (Some(program), is_held_back(reconciler).then_some(caveat));
    }
    let caveat =
        "the newest spec is invalid, so this plan is of the last good one, which removes nothing from a living parent";
    (source::cluster::last_good(reconciler), Some(caveat))
}

async fn libraries_of(connection: &Connection, reconcilers: &[Object]) -> Result<Libraries, Error> {
    if !reconcilers.iter().any(source::libraries::are_used_by) {
        return Ok(Libraries::default());
    }
    match connection.api.list(&source::libraries::kind(), None, &Selector::default(), |_| true).await {
        Err(failure) if matches!(failure.cause, Cause::NotServed | Cause::Forbidden) => {
            output::note(&format!("the cluster's libraries are unknown: {failure}"));
            Ok(Libraries::default())
        }
        listed => Ok(source::libraries::read(&listed?)),
    }
}

async fn of_definition(
    preview: &mut Preview,
    program: &Arc<Program>,
    reference: &ObjectRef,
    caveats: &Caveats,
) -> Result<String, Error> {
    let mut text = format!("\ndefinition {}\n", paint(BOLD, &program.name));
    if let Some(caveat) = caveats.get(&program.name) {
        text += &format!("{}\n", paint(YELLOW, format!("{caveat}; see `evenkeel status {}`", program.name)));
    }
    let mut lines = match preview.prepare(program, None).await? {
        Some(prepared) => planned(&preview.plan(&prepared, reference).await?),
        None => vec![paint(YELLOW, format!("{} is not served", program.parent.kind))],
    };
    let mut warnings = preview.take_warnings();
    warnings.sort_by(|one, other| one.text.cmp(&other.text));
    warnings.dedup_by(|one, other| one.text == other.text);
    lines.extend(warnings.iter().take(SHOWN).map(|one| warning_line(&format!("{}: {}", one.object, one.text))));
    Ok(text + &tree(&lines))
}

fn finish(mut text: String, connection: &Connection) -> Outcome {
    text.extend(connection.stats.read_warnings.texts().iter().map(|warning| warning_line(warning) + "\n"));
    output::styled(&text).and(exit_code(true))
}

fn warning_line(text: &str) -> String {
    format!("{} {}", paint(YELLOW, "the server warns:"), plain(text))
}

fn is_held_back(reconciler: &Object) -> bool {
    Standing::deserialize(&reconciler["status"]).is_ok_and(|standing| {
        standing.pending_approval.is_some() || standing.rollout.is_some_and(|rollout| rollout.phase != Phase::Complete)
    })
}

fn heading(name: &str, parent: &Object) -> String {
    let state = match condition(parent, "Ready").and_then(|ready| ready["status"].as_str()) {
        _ if parent.is_terminating() => paint(
            YELLOW,
            format!("is being deleted; finalizers: {}", parent.finalizers().collect::<Vec<_>>().join(", ")),
        ),
        Some("True") => paint(GREEN, "is Ready"),
        Some(_) => paint(RED, "is not Ready"),
        None => paint(DIM, "has no Ready condition"),
    };
    let mut text = format!("{} {state}\n", paint(BOLD, name));
    if parent["status"]["observedGeneration"] == crate::model::names::NOT_OBSERVED {
        text += &format!("  {}\n", paint(YELLOW, "no status has been written yet"));
    } else if parent["status"]["observedGeneration"]
        .as_i64()
        .zip(parent.generation())
        .is_some_and(|(seen, latest)| seen < latest)
    {
        text += &format!("  {}\n", paint(YELLOW, "its status is about an older spec: is the engine running?"));
    }
    for condition in items(&parent["status"]["conditions"]) {
        let [name, status, reason, message] =
            ["type", "status", "reason", "message"].map(|key| condition[key].as_str().unwrap_or_default());
        text += &format!("  {} {}\n", plain(format!("{name}={status} {reason}")), paint(DIM, message));
    }
    text
}

fn tree(lines: &[String]) -> String {
    lines
        .iter()
        .enumerate()
        .map(|(index, line)| format!("{} {line}\n", if index + 1 == lines.len() { "└─" } else { "├─" }))
        .collect()
}

fn planned(plan: &Plan) -> Vec<String> {
    if !plan.is_selected {
        return vec![paint(
            YELLOW,
            "it does not select this object: see `selector`, `namespaces` and `when` under `parent`",
        )];
    }
    if plan.paused {
        return vec![paint(YELLOW, format!("paused, by spec.suspend or the annotation {}", names::PAUSED))];
    }
    let mut children: Vec<_> = plan.children.iter().collect();
    children.sort_by_key(|child| (child.position, child.state.is_satisfied()));
    let opted_out = "it no longer selects this object, and cleans up after it: see `onUnselect` under `parent`";
    let mut lines = Vec::from_iter(plan.has_opted_out.then(|| paint(YELLOW, opted_out)));
    for entry in children.chunk_by(|one, other| one.id == other.id) {
        lines.extend(entry.iter().take(SHOWN).map(|child| child_line(child, plan)));
        if let Some(rest @ [first, ..]) = entry.get(SHOWN..) {
            let unready = rest.iter().filter(|child| !child.state.is_satisfied()).count();
            lines.push(paint(DIM, format!("{}: {} more, of which {unready} not ready", first.id, rest.len())));
        }
    }
    let removals: Vec<_> =
        plan.actions.iter().filter_map(Action::removal).chain(&plan.later).map(removal_line).collect();
    let kept =
        plan.kept.iter().map(|kept| format!("{} {}: {}", plain(&kept.object), paint(YELLOW, "kept"), plain(&kept.why)));
    let of_children: std::collections::HashSet<_> = plan.children.iter().map(|child| &child.message).collect();
    let skipped = plan.skipped.iter().filter(|skip| !of_children.contains(skip));
    let skipped = skipped.map(|skip| format!("{}: {}", paint(RED, "skipped"), plain(skip)));
    for all in [removals, kept.collect(), skipped.collect()] {
        let rest = all.len().saturating_sub(SHOWN);
        lines.extend(all.into_iter().take(SHOWN).chain((rest > 0).then(|| paint(DIM, format!("and {rest} more")))));
    }
    let others = plan.problems.iter().filter(|problem| !of_children.contains(&problem.message));
    lines.extend(
        others.take(SHOWN).map(|problem| format!("{}: {}", paint(YELLOW, &problem.reason), plain(&problem.message))),
    );
    lines
}

fn removal_line(removal: &Removal) -> String {
    let fate = match removal.method() {
        Method::Delete(_) => "to be deleted",
        Method::Replace(..) => "to be replaced",
        Method::Withdraw(_) => "to lose its patch",
        Method::HandOver(_) => "to be handed over",
        Method::Unblock(_) => "to lose its children",
    };
    format!("{} {}: {}", plain(&removal.target().object), paint(RED, fate), plain(removal.reason()))
}

fn child_line(child: &ChildReport, plan: &Plan) -> String {
    let action = plan.actions.iter().find(|action| Some(&action.target().object) == child.object.as_ref());
    let (style, state, detail) = match (child.state, action) {
        (ChildState::Ready, _) => (GREEN, "ready", child.message.clone()),
        (ChildState::NotReady, _) => (YELLOW, "not ready", child.cause.as_ref().unwrap_or(&child.message).clone()),
        (ChildState::Failed, _) => (RED, "failed", child.message.clone()),
        (ChildState::Blocked, _) => (RED, "held back", child.message.clone()),
        (ChildState::Skipped, _) => (RED, "skipped", child.message.clone()),
        (ChildState::NotWanted, _) => (DIM, "not wanted", child.message.clone()),
        (ChildState::Retired, _) => (DIM, "retired", child.message.clone()),
        (ChildState::Changing, Some(action)) if matches!(action.request(), Request::Write(Op::Create(_))) => {
            (YELLOW, "to be created", String::new())
        }
        (ChildState::Changing, Some(action)) => {
            let rivals = action
                .aim()
                .rivals
                .as_ref()
                .filter(|rivals| !rivals.is_empty())
                .map(|rivals| format!(", changed by {}", rivals.join(" and ")));
            (YELLOW, "differs", action.target().describe_paths() + &rivals.unwrap_or_default())
        }
        (ChildState::Changing, None) => (YELLOW, "to be written", "after what it depends on".into()),
    };
    let object = child.object.as_ref().map(|object| format!(" ({object})")).unwrap_or_default();
    format!(
        "{}{} {}{}",
        paint(BOLD, &child.id),
        plain(object),
        paint(style, state),
        plain(if detail.is_empty() { detail } else { format!(": {detail}") })
    )
}

/// The children that the ledgers lead to, by kstatus alone. Without the definition, any of them may be near a Secret.
async fn recorded(
    connection: &Connection,
    preview: &Preview,
    kind: &Kind,
    parent: &ObjectRef,
) -> Result<Vec<String>, Error> {
    let (api, mut lines) = (&connection.api, vec![]);
    let is_ledger = |object: &Object| {
        object.label(names::DEFINITION_LABEL).is_some_and(|slug| names::Slug::new(slug).ledger() == object.name())
    };
    for found in api.list(&ledger::kind(), None, &Selector::label(names::DEFINITION_LABEL, vec![]), is_ledger).await? {
        let record = match Record::read(&found) {
            Ok(record) if record.parents.contains(&kind.id) => record,
            Ok(_) => continue,
            Err(damage) => {
                output::note(&format!(
                    "the ledger {} cannot be read ({damage}), so children may be missing",
                    found.reference()
                ));
                continue;
            }
        };
        let slug = names::Slug::new(found.label(names::DEFINITION_LABEL).unwrap_or_default());
        let ours = Selector::label(names::PARENT_LABEL, vec![slug.parent_id(parent).to_string()]);
        for id in record.children {
            let Some(kind) = preview.shared.kinds.resolve(&id.preferred()).await? else { continue };
            for child in api.list(&kind, None, &ours, |_| true).await?.iter().take(4 * SHOWN) {
                let (Some(marker), verdict) = (Marker::proved(child), kstatus::judge(child, jiff::Timestamp::now()))
                else {
                    continue;
                };
                let style = if verdict.status == kstatus::State::Current { GREEN } else { YELLOW };
                lines.push(format!(
                    "{} ({}) {}: {}",
                    paint(BOLD, marker.child),
                    plain(child.reference()),
                    paint(style, format!("{:?}", verdict.status)),
                    plain(verdict.text(true))
                ));
            }
        }
    }
    Ok(lines)
}
