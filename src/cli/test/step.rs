//! What a step does to the cluster, and what it expects there.

use serde_json::{Value, json};

use super::matching::project;
use crate::{
    cli::{
        Error,
        output::{self, plain},
        sandbox::User,
    },
    cluster::Write,
    definition::{Expression, TestObject, TestStep},
    model::{FieldPath, Object, Propagation, Selector, items},
    plan::{fold_string_data, mask_secret},
    template::{self, Compiler, NoMembers, Run, Scope},
};

pub struct Step<'a> {
    user: &'a User,
    written: &'a TestStep,
    /// The objects that assertions are about, as they were before the step.
    before: Vec<Object>,
}

fn missing(wanted: &TestObject) -> String {
    plain(format!("{} {} does not exist", wanted.kind, wanted.metadata.name))
}

impl<'a> Step<'a> {
    pub async fn begin(user: &'a User, written: &'a TestStep) -> Result<Self, Error> {
        let mut step = Self { user, written, before: vec![] };
        for wanted in written.expect.iter().filter(|wanted| wanted.assert.is_some()) {
            if user.served(&Object::from(json!(wanted)).kind_name()).await?.is_some() {
                step.before.extend(step.find(wanted).await?);
            }
        }
        Ok(step)
    }

    pub fn has_writes(&self) -> bool {
        let TestStep { apply, patch, patch_status, delete, .. } = self.written;
        [apply, patch, patch_status, delete].iter().any(|objects| !objects.is_empty())
    }

    pub async fn act(&self) -> Result<(), Error> {
        let (user, manager) = (self.user, self.written.manager.as_deref().unwrap_or("test"));
        for object in &self.written.apply {
            user.apply(&json!(object), manager).await?;
        }
        for patch in self.targets(&self.written.patch).await? {
            user.write(&patch, manager, Write::Patch(&patch)).await?;
        }
        for patch in self.targets(&self.written.patch_status).await? {
            user.write(&patch, manager, Write::PatchStatus(&patch)).await?;
        }
        for object in self.targets(&self.written.delete).await? {
            user.write(
                &object,
                manager,
                Write::Delete { uid: None, resource_version: None, propagation: Propagation::Background },
            )
            .await?;
        }
        Ok(())
    }

    /// Each written object once for every live one that it names.
    async fn targets(&self, written: &[TestObject]) -> Result<Vec<Value>, Error> {
        let mut targets = vec![];
        for wanted in written {
            let found =
                Some(self.find(wanted).await?).filter(|found| !found.is_empty()).ok_or_else(|| missing(wanted))?;
            targets.extend(found.iter().map(|live| named_as(wanted, live)));
        }
        Ok(targets)
    }

    async fn find(&self, wanted: &TestObject) -> Result<Vec<Object>, Error> {
        let wanted = Object::from(json!(wanted));
        // A kind that is not served is more often a typo than a proof of absence.
        let kind = self.user.wait_for(&wanted.kind_name()).await?;
        let (api, reference) = (&self.user.connection.api, self.user.reference(&kind, &wanted));
        if !reference.name.contains('*') {
            return Ok(api.get(&kind, &reference).await?.into_iter().collect());
        }
        let glob = wildmatch::WildMatch::new(&reference.name);
        Ok(api
            .list(&kind, reference.namespace.as_deref(), &Selector::default(), |object| glob.matches(object.name()))
            .await?)
    }

    /// The first expectation that does not hold.
    pub async fn mismatch(&self) -> Result<Option<String>, Error> {
        for wanted in &self.written.expect {
            let found = self.find(wanted).await?;
            if found.is_empty() {
                return Ok(Some(missing(wanted)));
            }
            for live in &found {
                if let mismatch @ Some(_) =
                    difference(named_as(wanted, live), live)?.or_else(|| self.refutation(wanted.assert.as_ref()?, live))
                {
                    return Ok(mismatch);
                }
            }
        }
        for unwanted in &self.written.expect_absent {
            if let Some(live) = self.find(unwanted).await?.first() {
                return Ok(Some(plain(format!("{} still exists", live.reference()))));
            }
        }
        Ok(None)
    }

    fn refutation(&self, assertion: &Expression, live: &Object) -> Option<String> {
        let (run, expr) = (
            Run::new(jiff::Timestamp::now()),
            Compiler::default().expression(assertion, &FieldPath::keys(&["$assert"])).value,
        );
        let before = self.before.iter().find(|earlier| earlier.reference() == live.reference());
        let scope = Scope::new(&NoMembers, &run).with("self", template::from_object(live));
        let why = match expr.test(&scope.with("before", before.map(template::from_object).unwrap_or_default())) {
            Ok(true) => return None,
            Ok(false) => "its `$assert` is false".to_owned(),
            Err(fault) => fault.to_string(),
        };
        Some(plain(format!("{}: {why}", live.reference())))
    }

    /// A definition that reports a fight on purpose can be tested for it.
    pub fn expects_contest(&self) -> bool {
        let mut conditions = self
            .written
            .expect
            .iter()
            .filter_map(|object| object.rest.get("status"))
            .flat_map(|status| items(&status["conditions"]));
        conditions.any(|condition| condition["type"] == "Contested" && !condition["status"].is_null())
    }
}

fn named_as(wanted: &TestObject, live: &Object) -> Value {
    let mut object = json!(wanted);
    object["metadata"]["name"] = live.name().into();
    object
}

fn difference(mut expected: Value, live: &Object) -> Result<Option<String>, Error> {
    fold_string_data(&mut expected).map_err(|fault| format!("{}: {fault}", live.reference()))?;
    let mut found = project(&expected, live, "");
    if found == expected {
        return Ok(None);
    }
    let unmasked = expected.clone();
    mask_secret(&mut expected, &found, "expected");
    mask_secret(&mut found, &unmasked, "found");
    let diff = output::unified_diff(&output::object_yaml(&expected), &output::object_yaml(&found));
    Ok(Some(format!("{} differs (- expected, + found)\n{}", plain(live.reference()), diff.trim_end())))
}
