//! `schema pull`: saves a cluster's schemas for `check` and the editor.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{Error, Outcome, exit_code, output};
use crate::{
    cluster::{Connection, OpenApi, Target},
    model::{KindName, items},
    program::pulled::{DIRECTORY, INDEX, Listed},
};

#[derive(clap::Args)]
pub struct Args {
    /// The project. The schemas go to its .schemas/cluster, and count for all RULES in and below it
    #[arg(default_value = ".")]
    directory: PathBuf,
    /// Only groups that match, such as '*.cert-manager.io'; the core group is `core`. What was pulled of others stays
    #[arg(long = "group", value_name = "GLOB")]
    groups: Vec<String>,
    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args) -> Outcome {
    let (directory, api) = (args.directory.join(DIRECTORY), Connection::open(&args.target).await?.api);
    let is_chosen = |api_version: &str| {
        let group = api_version.split_once('/').map_or("core", |(group, _)| group);
        args.groups.is_empty() || args.groups.iter().any(|glob| WildMatch::new(glob).matches(group))
    };
    let versions = OpenApi::versions(&api).await.map_err(|failure| format!("cannot list the schemas: {failure}"))?;
    let versions: Vec<_> = versions.into_iter().filter(|version| is_chosen(version)).collect();
    if versions.is_empty() {
        return Err("the cluster publishes no such group; `kubectl api-versions` lists them".into());
    }
    // An index that cannot be read is what this command repairs.
    let earlier = fs::read(directory.join(INDEX)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let earlier: Vec<Listed> = earlier.unwrap_or_default();
    let (mut index, mut pulled, mut failed) = (vec![], 0, vec![]);
    // A server's word must not lead out of the directory.
    for version in versions.iter().filter(|version| KindName::new(version, "Any").is_well_formed()) {
        match OpenApi::get(&api, version).await {
            Ok(document) => {
                let kinds = document.as_ref().map(|document| kinds(version, document)).unwrap_or_default();
                if let Some((document, first)) = document.zip(kinds.first()) {
                    save(
                        &directory.join(first.file()),
                        &json!({"components": {"schemas": document.components.schemas}}),
                    )?;
                }
                pulled += kinds.len();
                index.extend(kinds);
            }
            Err(failure) => {
                output::error(&format!("cannot read the schemas of {version}: {failure}"));
                failed.push(version);
            }
        }
    }
    let (kept, replaced): (Vec<_>, Vec<_>) =
        earlier.into_iter().partition(|it| !is_chosen(&it.api_version) || failed.contains(&&it.api_version));
    index.extend(kept);
    index.sort();
    save(&directory.join(INDEX), &json!(index))?;
    for gone in replaced.iter().filter(|old| index.iter().all(|new| new.api_version != old.api_version)) {
        fs::remove_file(directory.join(gone.file())).ok();
    }
    output::data(&format!("{} saved in {}\n", output::count(pulled, "kind"), directory.display()))?;
    exit_code(failed.is_empty())
}

/// The kinds of which single objects can be read, as at `/apis/apps/v1/namespaces/{namespace}/deployments/{name}`.
fn kinds(api_version: &str, document: &OpenApi) -> Vec<Listed> {
    let kinds = document.paths.iter().filter(|(path, _)| !path.contains("/watch/")).filter_map(|(path, item)| {
        let (collection, named) = (path.strip_suffix("/{name}")?, &item.get.as_ref()?.kind);
        let describes = |schema: &Value| items(&schema["x-kubernetes-group-version-kind"]).contains(named);
        Some(Listed {
            api_version: api_version.to_owned(),
            kind: named["kind"].as_str()?.to_owned(),
            plural: collection.rsplit('/').next()?.to_owned(),
            namespaced: collection.contains("/{namespace}/"),
            has_status: document.paths.contains_key(&format!("{path}/status")),
            schema: document.components.schemas.iter().find(|(_, schema)| describes(schema))?.0.clone(),
        })
    });
    kinds.collect()
}

/// An editor may be reading it, so it appears whole or not at all.
fn save(path: &Path, content: &Value) -> Result<(), Error> {
    let draft = path.with_extension("part");
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    let saved = made.and_then(|()| fs::write(&draft, format!("{content:#}\n"))).and_then(|()| fs::rename(&draft, path));
    Ok(saved.map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}
