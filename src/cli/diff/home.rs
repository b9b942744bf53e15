//! Finds the namespace in which the engine keeps a definition's ledger and brake.

use crate::{
    cluster::Connection,
    engine::{
        ledger::{self, Ledger},
        source::{self, Holder},
    },
    model::{Cause, EngineClass, Failure, Object},
    program::Program,
};

/// A connection to the namespace that the definition's `Reconciler` names, or else to the caller's. One that the caller
/// has `named` comes first if it has the ledger, since an engine there may run the definition from a file.
pub async fn find(connection: &Connection, named: bool, program: &Program) -> Result<Connection, Failure> {
    if named && has_ledger(connection, program).await.unwrap_or(false) && !has_moved_out(connection, program).await {
        return Ok(connection.clone());
    }
    for name in [&program.name].into_iter().chain(program.previous_names.iter().map(|previous| &previous.name)) {
        let reconciler = reconciler(connection, name).await?;
        let namespace = reconciler.as_ref().and_then(|object| object["status"]["revisions"]["namespace"].as_str());
        if let Some(namespace) = namespace.filter(|namespace| !namespace.is_empty()) {
            return Ok(connection.in_namespace(namespace));
        }
    }
    Ok(connection.clone())
}

/// `None` also if the caller may not read it.
async fn reconciler(connection: &Connection, name: &str) -> Result<Option<Object>, Failure> {
    let kind = source::cluster::kind();
    match connection.api.get(&kind, &kind.object(None, name)).await {
        Err(failure) if matches!(failure.cause, Cause::Forbidden | Cause::NotServed) => Ok(None),
        other => other,
    }
}

async fn holder(connection: &Connection, name: &str) -> Option<Holder> {
    Holder::of(&reconciler(connection, name).await.ok()??)
}

/// A `Reconciler` that moves to an engine in another namespace leaves its ledger behind, and an emptied state.
async fn has_moved_out(connection: &Connection, program: &Program) -> bool {
    let state = ledger::kind().object(Some(connection.namespace()), &program.slug.state());
    holder(connection, &program.name).await.is_some_and(|holder| holder.is_outside(connection.namespace()))
        && matches!(connection.api.get(&ledger::kind(), &state).await, Ok(Some(state)) if state["data"].is_null())
}

/// What to say if the spec would take its `Reconciler` to another engine.
pub async fn move_of(connection: &Connection, name: &str, spec: &serde_json::Value) -> Option<String> {
    let (from, to) = (holder(connection, name).await?.class, EngineClass::of_spec(spec)?);
    (from != to).then(|| format!("{name}: it moves from the class {from} to {to}, and runs only if that has an engine"))
}

/// That of a previous name counts too.
pub async fn has_ledger(connection: &Connection, program: &Program) -> Result<bool, Failure> {
    for slug in program.slugs() {
        if Ledger::load(connection, slug).await?.exists() {
            return Ok(true);
        }
    }
    Ok(false)
}
