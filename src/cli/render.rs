use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Outcome, exit_code, output, rules};
use crate::{
    definition::{Files, Finding, Role, Snapshot, typed},
    model::{FieldPath, Object},
    plan::rehearsal::{Rehearsal, Remark, Rendering},
    program::Catalog,
};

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
    let mut rehearsal =
        Rehearsal::new(catalog, objects, &args.namespace, args.now.unwrap_or_else(jiff::Timestamp::now));
    let (mut rendered, mut parents, mut sound) = (vec![], 0, true);
    for program in rules.programs() {
        for parent in rehearsal.candidates(program) {
            let Some(Rendering { name, objects, result, remarks }) = rehearsal.render(program, &parent) else {
                continue;
            };
            parents += 1;
            for remark in remarks {
                match remark {
                    Remark::Note(text) => output::note(&text),
                    Remark::Error(text) => {
                        output::error(&text);
                        sound = false;
                    }
                }
            }
            if let Some(status) = result {
                output::aside(&format!("the result of {name}:\n{}", indented(&output::object_yaml(&status))));
            }
            rendered.extend(objects);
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
                    catalog.find(&Object::from((*document.value).clone()).kind_name()).filter(|kind| kind.custom)
                {
                    let mut stored = (*document.value).clone();
                    kind.shape.apply_defaults(&mut stored);
                    diagnostics.extend(
                        typed::<Value>(&stored, &kind.shape)
                            .findings
                            .into_iter()
                            .map(|finding| document.locate(finding)),
                    );
                }
                objects.push((*document.value).clone());
            }
            Role::Other if strict && !metadata.is_null() && document.value["kind"] != "Kustomization" => {
                diagnostics.push(mistake(&[], "this object needs `apiVersion` and `kind`"))
            }
            _ => {}
        }
    }
    rules::accept(&diagnostics).map(|()| objects)
}
