//! The hashes that people have approved. Whatever waits for an approval looks here for its own.

use std::collections::BTreeMap;

use tokio::sync::watch;

use crate::model::ShortDigest;

/// Something that waits for a person.
#[derive(Clone, Debug, PartialEq)]
pub struct Pending {
    pub hash: ShortDigest,
    /// What an approval lets happen, as in "delete 100 objects".
    pub change: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Channel {
    /// The annotation on the definition.
    Annotation,
    /// The key in the state ConfigMap, for a definition from a file.
    Request,
}

#[derive(Default)]
pub struct Approvals(watch::Sender<BTreeMap<(String, Channel), ShortDigest>>);

impl Approvals {
    pub fn set(&self, definition: &str, channel: Channel, hash: Option<ShortDigest>) {
        let key = (definition.to_owned(), channel);
        self.0.send_if_modified(|all| match hash {
            Some(hash) => all.insert(key, hash) != Some(hash),
            None => all.remove(&key).is_some(),
        });
    }

    pub fn include(&self, definition: &str, hash: ShortDigest) -> bool {
        let all = self.0.borrow();
        [Channel::Annotation, Channel::Request]
            .iter()
            .any(|channel| all.get(&(definition.to_owned(), *channel)) == Some(&hash))
    }

    /// It changes whenever any definition's approvals do.
    pub fn subscribe(&self) -> watch::Receiver<impl Sized + Send + Sync + use<>> {
        self.0.subscribe()
    }
}
