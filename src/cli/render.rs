use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Outcome, exit_code, output, rules};
use crate::{
    definition::{Files, Finding, Role, Snapshot, typed},
    model::{FieldPath, Object, whole_cluster},
    plan::{Class, Clock, Request, offline::Offline},
    program::Catalog,
};

/// Of one parent's problems, errors first. Each item of a long loop may have one.
const SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Definitions, and any CRDs that they use
    #[arg(required = true)]
    rules: Vec<PathBuf>,
    /// The parents, and the objects that stand for the cluster; `-` is standard input [default: the objects among RULES]
    #[arg(short = 'f', long = "filename", value_name = "OBJECTS")]
    objects: Vec<PathBuf>,
    /// JSON is one v1 List
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Syntax,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// The time that templates see [default: now]
    #[arg(long, value_name = "RFC3339")]
    now: Option<jiff::Timestamp>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Syntax {
    Yaml,
    Json,
}

pub fn run(args: &Args) -> Outcome {
    let rules = rules::load(&args.rules)?;
    let given = (!args.objects.is_empty()).then(|| Snapshot::read(&args.objects).parse());
    let mut catalog = rules.catalog.clone();
    let objects = objects(given.as_ref().unwrap_or(&rules.files), given.is_some(), &mut catalog)?;
    let clock = Clock { now: args.now.unwrap_or_else(jiff::Timestamp::now), uptime: Default::default() };
    let mut world = Offline::new(catalog);
    let mut references: Vec<_> =
        objects.into_iter().map(|object| world.insert(object, &args.namespace, clock.now)).collect();
    let mut seen = std::collections::HashSet::new();
    references.retain(|reference| seen.insert(reference.clone()));

    references.push(whole_cluster::reference());
    let (mut rendered, mut parents, mut sound) = (vec![], 0, true);
    for program in rules.programs() {
        // Each definition without a parent has a status of its own.
        world.put(&whole_cluster::reference(), Some(whole_cluster::blank()));
        for reference in references.iter().filter(|reference| reference.kind == program.parent.kind.id) {
            if !world.selects(program, reference, clock) {
                continue;
            }
            parents += 1;
            let name = if program.has_parent() { reference.to_string() } else { program.name.clone() };
            let mut plan = world.converge(program, reference, clock, |action| {
                if let (Request::Delete(_), Some(removal)) = (action.request(), action.removal()) {
                    output::note(&format!("{} would be deleted: {}", action.target().object, removal.reason()));
                }
            });
            plan.problems.sort_by_key(|problem| problem.class == Class::Blocked);
            for problem in plan.problems.iter().take(SHOWN) {
                let say = if problem.class == Class::Blocked { output::note } else { output::error };
                say(&format!("{name}: {}: {}", problem.reason, problem.message));
                sound &= problem.class == Class::Blocked;
            }
            if plan.problems.len() > SHOWN {
                output::note(&format!("{name}: and {} more", plan.problems.len() - SHOWN));
            }
            if !plan.is_settled() || !plan.contested.is_empty() {
                let why = plan.contested.first().map_or("it keeps writing", String::as_str);
                output::error(&format!("{name}: the definition never settles: {why}"));
                sound = false;
            }
            plan.skipped.iter().take(SHOWN).for_each(|skip| output::note(&format!("{name}: skipped: {skip}")));
            plan.warnings.iter().for_each(|warning| output::note(warning));
            plan.children.sort_by_key(|child| child.position);
            rendered.extend(plan.children.into_iter().filter_map(|child| Some(child.desired?.to_value())));
            match world.object(reference).map(Object::to_value) {
                // It is no object, and what is printed must stay fit for `kubectl apply`.
                Some(stand_in) if !program.has_parent() => {
                    let status = output::object_yaml(&stand_in["status"]);
                    output::aside(&format!("the result of {name}:\n{}", indented(&status)));
                }
                parent => rendered.extend(parent),
            }
        }
    }
    if parents == 0 {
        let kinds: std::collections::BTreeSet<_> =
            rules.programs().map(|program| program.parent.kind.id.to_string()).collect();
        return Err(format!(
            "no parent among the objects: pass -f with a {} that the definition selects",
            Vec::from_iter(kinds).join(" or ")
        )
        .into());
    }
    rendered.iter_mut().for_each(|object| _ = FieldPath::keys(&["metadata", "managedFields"]).remove(object));
    output::data(&match args.output {
        Syntax::Yaml => rendered.iter().map(output::object_yaml).collect::<Vec<_>>().join("---\n"),
        Syntax::Json => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": rendered})),
    })?;
    exit_code(sound)
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {}\n", output::plain(line))).collect()
}

/// With `strict`, a document that only resembles an object is an error rather than skipped.
fn objects(files: &Files, strict: bool, catalog: &mut Catalog) -> Result<Vec<Value>, super::Error> {
    let (mut diagnostics, mut objects) = (files.diagnostics.clone(), vec![]);
    for document in &files.documents {
        let mistake = |path: &[&str], message: &str| document.locate(Finding::error(&FieldPath::keys(path), message));
        let metadata = &document.value["metadata"];
        match document.role {
            Role::Object | Role::Crd if !metadata["name"].is_string() => {
                diagnostics.push(mistake(&["metadata", "name"], "this object needs a `metadata.name` that is a string"))
            }
            Role::Object | Role::Crd => {
                if document.role == Role::Crd {
                    catalog.add(&document.value).ok();
                }
                // The server would refuse or prune these, and a preview of them would mislead.
                if let Some(kind) =
                    catalog.find(&Object::from(document.value.clone()).kind_name()).filter(|kind| kind.custom)
                {
                    let mut stored = document.value.clone();
                    kind.shape.apply_defaults(&mut stored);
                    diagnostics.extend(
                        typed::<Value>(&stored, &kind.shape)
                            .findings
                            .into_iter()
                            .map(|finding| document.locate(finding)),
                    );
                }
                objects.push(document.value.clone());
            }
            Role::Other if strict && !metadata.is_null() && document.value["kind"] != "Kustomization" => {
                diagnostics.push(mistake(&[], "this object needs `apiVersion` and `kind`"))
            }
            _ => {}
        }
    }
    rules::accept(&diagnostics).map(|()| objects)
}
