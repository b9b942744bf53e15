//! Finds the namespace in which the engine keeps a definition's ledger and brake.

use crate::{
    cluster::Connection,
    engine::{ledger::Ledger, source},
    model::{Cause, Failure},
    program::Program,
};

/// A connection to the namespace that the definition's `Reconciler` names, or else to the caller's. One that the caller
/// has `named` comes first if it has the ledger, since an engine there may run the definition from a file.
pub async fn find(connection: &Connection, named: bool, program: &Program) -> Result<Connection, Failure> {
    if named && has_ledger(connection, program).await.unwrap_or(false) {
        return Ok(connection.clone());
    }
    let kind = source::cluster::kind();
    for name in [&program.name].into_iter().chain(program.previous_names.iter().map(|previous| &previous.name)) {
        let reconciler = match connection.api.get(&kind, &kind.object(None, name)).await {
            Err(failure) if matches!(failure.cause, Cause::Forbidden | Cause::NotServed) => None,
            other => other?,
        };
        let namespace = reconciler.as_ref().and_then(|object| object["status"]["revisions"]["namespace"].as_str());
        if let Some(namespace) = namespace.filter(|namespace| !namespace.is_empty()) {
            return Ok(connection.in_namespace(namespace));
        }
    }
    Ok(connection.clone())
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
