//! What stands as the parent of a definition that has none. No server has this kind, and nothing owns anything
//! through it.
//!
//! Its identity is in the children's markers, so it is a stored format. It leaves out the engine's namespace: any
//! engine, and any command, knows those children by the definition's name alone.

use std::sync::{Arc, LazyLock};

use serde_json::json;

use super::{Kind, KindName, Object, ObjectRef, identity::WHOLE_CLUSTER, names};

const KIND: &str = WHOLE_CLUSTER.1;
pub const NAME: &str = "cluster";

pub fn kind() -> Arc<Kind> {
    static FACTS: LazyLock<Arc<Kind>> = LazyLock::new(|| {
        Arc::new(Kind { namespaced: false, ..Kind::guessed(&KindName::new(names::API_VERSION, KIND)) })
    });
    FACTS.clone()
}

pub fn reference() -> ObjectRef {
    kind().object(None, NAME)
}

/// Before anything is remembered. The uid never changes, so there is no earlier or later one of its name.
pub fn blank() -> Object {
    json!({"apiVersion": names::API_VERSION, "kind": KIND, "metadata": {"name": NAME, "uid": "whole-cluster"}}).into()
}
