//! The cluster's `Library` objects.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::json;
use tokio::sync::watch;

use super::mirror::{self, Mirror, Versions};
use crate::{
    cluster::tasks::caught_aside,
    engine::shared::Shared,
    model::{Doubt, Kind, KindName, Object, Seen, items, names},
    program::{Libraries, Library},
};

pub fn kind() -> Kind {
    Kind { namespaced: false, ..Kind::guessed(&KindName::new(names::API_VERSION, "Library")) }
}

pub fn are_used_by(reconciler: &Object) -> bool {
    !items(&reconciler["spec"]["libraries"]).is_empty()
}

/// As the error of a definition that uses any.
pub(super) fn unreadable(why: impl std::fmt::Display) -> String {
    format!("spec.libraries: they cannot be read: {why}")
}

pub fn read<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Libraries {
    let read = |object: &Object| {
        let metadata = json!({"name": object.name()});
        let document =
            json!({"apiVersion": names::API_VERSION, "kind": "Library", "metadata": metadata, "spec": object["spec"]});
        // One that the engine fails on is missing, rather than the end of the process.
        caught_aside(|| Library::read(&document)).map(Arc::new)
    };
    objects.into_iter().filter_map(read).collect()
}

pub(super) async fn follow(shared: &Shared, mirror: &watch::Sender<Mirror>) {
    let kind = kind();
    loop {
        mirror::until(shared, &kind, |seen| !matches!(seen, Seen::Unknown(_))).await;
        if shared.kinds.get(&kind.id.preferred(), None) == Seen::Absent {
            _ = mirror.send_replace(Ok(BTreeMap::new()));
            mirror::until(shared, &kind, |seen| matches!(seen, Seen::Present(_))).await;
        }
        tokio::select! {
            () = mirror::keep(shared, &kind, mirror) => {}
            () = mirror::until(shared, &kind, |seen| *seen == Seen::Absent) => {}
        }
    }
}

/// The libraries as they were last read, or why they are unknown.
pub(super) struct Shelf {
    pub libraries: Result<Libraries, Doubt>,
    versions: Versions,
}

impl Default for Shelf {
    fn default() -> Self {
        Self { libraries: Err(Doubt::Pending), versions: Err(Doubt::Pending) }
    }
}

impl Shelf {
    /// Returns whether that has changed anything.
    pub fn catch_up(&mut self, mirror: &Mirror) -> bool {
        let is_behind = self.versions != mirror::versions(mirror);
        if is_behind {
            let libraries = mirror.as_ref().map(|all| read(all.values())).map_err(Doubt::clone);
            *self = Self { libraries, versions: mirror::versions(mirror) };
        }
        is_behind
    }
}
