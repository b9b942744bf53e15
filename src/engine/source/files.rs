//! Definitions from files. They are read again and again rather than watched, which sees a ConfigMap's or git-sync's
//! symlink swap, and a network file system, the same as an ordinary save.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::sync::mpsc;

use super::{Definitions, Written};
use crate::{
    definition::{Level, Snapshot},
    engine::shared::Shared,
    program::Rules,
};

/// A change counts only once two reads this far apart agree, so that a file is not taken while it is being written.
const POLL: Duration = Duration::from_millis(750);

pub async fn follow(shared: &Shared, paths: Vec<PathBuf>, first: Snapshot, sink: &mpsc::UnboundedSender<Definitions>) {
    let mut homes = BTreeMap::new();
    sink.send(definitions(&Rules::load(&first), &mut homes)).ok();
    if paths.iter().any(|path| path.as_os_str() == "-" || path.exists() && !path.is_file() && !path.is_dir()) {
        // A pipe can be read only once.
        return;
    }
    let (paths, mut loaded) = (Arc::new(paths), Arc::new(first));
    let mut last = loaded.clone();
    loop {
        tokio::time::sleep(POLL).await;
        let (paths, earlier) = (paths.clone(), last.clone());
        let Ok(now) = tokio::task::spawn_blocking(move || Arc::new(earlier.read_again(&paths))).await else { continue };
        if std::mem::replace(&mut last, now.clone()) != now || now == loaded {
            continue;
        }
        loaded = now.clone();
        let Ok(rules) = tokio::task::spawn_blocking(move || Rules::load(&now)).await else { continue };
        let errors = rules.diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Error);
        let errors = errors
            .inspect(|error| tracing::error!(%error, "invalid edit; the last good version keeps running"))
            .count();
        for warning in rules.diagnostics.iter().filter(|diagnostic| diagnostic.level != Level::Error) {
            tracing::warn!(%warning, "a definition may have a mistake");
        }
        shared.metrics.source_errors.set(errors as i64);
        tracing::info!(definitions = rules.definitions.len(), "the files changed");
        sink.send(definitions(&rules, &mut homes)).ok();
    }
}

/// `homes` holds the file in which each definition was last seen, and its spec there.
fn definitions(rules: &Rules, homes: &mut BTreeMap<String, (String, Arc<Value>)>) -> Definitions {
    // A definition may have moved into any file that cannot be read, so none counts as removed while there is one.
    let in_doubt = !rules.files.diagnostics.is_empty();
    let has_invalid = |file: &String| {
        rules.definitions.iter().any(|loaded| loaded.program.is_none() && loaded.document.source.name == *file)
    };
    homes.retain(|_, (file, _)| in_doubt || rules.files.empty.contains(file) || has_invalid(file));
    let unusable = |spec: &Arc<Value>| Written { spec: spec.clone(), ..Written::default() };
    let mut definitions: Definitions = homes.iter().map(|(name, (_, spec))| (name.clone(), unusable(spec))).collect();
    for loaded in rules.definitions.iter().filter(|loaded| crate::model::names::is_subdomain(loaded.document.name())) {
        let (name, spec) = (loaded.document.name().to_owned(), Arc::new(loaded.linked["spec"].clone()));
        let approval = super::approval(&loaded.document.value);
        definitions.insert(name.clone(), Written { program: loaded.program.clone(), approval, ..unusable(&spec) });
        homes.insert(name, (loaded.document.source.name.clone(), spec));
    }
    definitions
}
