//! Finds a CRD that serves the parents' kind under another plural. The server would never establish a second one.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use crate::{
    engine::shared::Shared,
    model::{Cause, Failure, Object, builtin},
    plan::{Class, Problem, Reason, standalone},
    program::Program,
};

pub enum Rival {
    /// With its name. It is used as it is.
    Foreign(String),
    /// The definition made it, and has changed its plural since.
    Own(Problem),
}

impl Rival {
    pub async fn of(shared: &Shared, program: &Program) -> Result<Option<Self>, Failure> {
        let (Some(desired), name) = (&program.parent.crd, &program.parent.kind) else { return Ok(None) };
        let served = match shared.kinds.resolve(name).await? {
            // The same edit may name a new version.
            None => shared.kinds.resolve(&name.id.preferred()).await?,
            found => found,
        };
        let Some(served) = served.filter(|kind| desired["metadata"]["name"] != kind.resource()) else {
            return Ok(None);
        };
        let (kind, crd) = (builtin::of::<CustomResourceDefinition>(), served.resource());
        let live = match shared.connection.api.get(&kind, &kind.object(None, &crd)).await {
            Err(failure) if failure.cause == Cause::Forbidden => None,
            // It has only just been deleted.
            Ok(None) if !served.crd_revision.is_empty() => return Ok(None),
            other => other?,
        };
        let is_own = |live: &Object| {
            !live.is_terminating()
                && standalone::crd_maker(live).is_some_and(|maker| program.slugs().any(|slug| *slug == maker))
        };
        if !live.as_ref().is_some_and(is_own) {
            return Ok(Some(Self::Foreign(crd)));
        }
        let message = format!(
            "the CRD {crd} is not changed: its plural cannot change to `{}`; set `parent.crd.plural` to `{}`",
            desired["spec"]["names"]["plural"].as_str().unwrap_or_default(),
            served.plural
        );
        Ok(Some(Self::Own(Problem::new(Class::Stalled, Reason::Invalid, message))))
    }
}
