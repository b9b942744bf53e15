//! Brings one object to its rendered state: create, adopt, correct, replace, or leave alone.

use serde_json::{Map, Value, json};

use super::{
    Action, Class, Look, Marker, Op, Planner, Problem, Step,
    fields::{self, Owners},
    marker, render,
    wanted::{Wanted, Writer},
};
use crate::{
    definition::{OnImmutable, Ownership},
    model::{self, Cause, Digest, FieldPath, Object, ObjectRef, names},
    program::Child,
    template::Fault,
};

pub enum Standing {
    Ours,
    Adoptable,
}

/// The server defaults `rollingUpdate`, and refuses it beside any other strategy. Owning it lets an apply remove it.
fn stale_rolling_update(wanted: &Wanted<'_>, live: &Object, manager: &str) -> Option<Value> {
    ["strategy", "updateStrategy"].into_iter().filter(|_| wanted.kind.id.group == "apps").find_map(|key| {
        let block = live["spec"][key]["rollingUpdate"].as_object()?;
        let owners = Owners::of_apply(live, manager).field("spec").field(key).field("rollingUpdate");
        let leaves_it = wanted.body["spec"][key]["type"].as_str().is_some_and(|name| name != "RollingUpdate");
        let fields: Map<_, _> = block.keys().map(|field| (format!("f:{field}"), json!({}))).collect();
        (leaves_it && !owners.is_ours()).then(|| json!({"f:spec": {format!("f:{key}"): {"f:rollingUpdate": fields}}}))
    })
}

impl<'a> Planner<'a> {
    /// The object where the child belongs.
    pub(super) fn look_for(&self, wanted: &Wanted<'_>) -> Result<Option<Object>, Fault> {
        let cx = self.cx;
        // Where a stranger may already have been met, a read costs less than a refused write after every restart.
        let was_stalled = ["Stalled", "Reconciled", "Ready"]
            .into_iter()
            .filter_map(|name| model::condition(cx.parent, name))
            .any(|found| found["type"] == "Stalled" || found["reason"] == "NotOwned");
        let tells_in_status = cx.program.status.as_ref().is_some_and(|status| {
            status.builtin.iter().any(|part| *part != crate::definition::Builtin::ObservedGeneration)
        });
        let look = if was_stalled || !tells_in_status || wanted.child.adopt { Look::Anywhere } else { Look::Labelled };
        Ok(cx
            .known(&wanted.object, cx.world.child(&wanted.kind, &wanted.object, look))?
            .inspect(|live| cx.secrets.note(live)))
    }

    /// Whether the object is this parent's, or may become so.
    pub(super) fn standing(&self, wanted: &Wanted<'_>, live: &Object) -> Result<Standing, Problem> {
        let (cx, object) = (self.cx, &wanted.object);
        let marker = Marker::proved(live);
        let other_controller =
            live.controller().filter(|owner| owner["uid"] != cx.parent.uid() && !cx.parent.uid().is_empty());
        let not_owned =
            |why: String| Err(Problem::new(Class::Stalled, "NotOwned", format!("{object} {why}, and is left alone")));
        if marker.as_ref().map_or_else(|| marker::lost_its_marker(cx, live), |marker| cx.is_ours(marker)) {
            let is_predecessor =
                |owner: &&Value| owner["name"] == cx.parent.name() && owner["kind"] == cx.parent["kind"];
            return match other_controller.filter(is_predecessor) {
                Some(_) => Err(Problem::waiting(format!(
                    "{object} belongs to an earlier parent of this name, and is about to be collected"
                ))),
                None => Ok(Standing::Ours),
            };
        }
        if let Some(marker) = &marker
            && cx.is_in_use(&names::Slug::new(&marker.definition))
            && !(wanted.child.adopt && self.is_gone(&marker.parent))
        {
            return not_owned(format!("belongs to {} under the definition {}", marker.parent, marker.definition));
        }
        match other_controller {
            Some(owner) => not_owned(format!(
                "is controlled by {} {}",
                owner["kind"].as_str().unwrap_or_default(),
                owner["name"].as_str().unwrap_or_default()
            )),
            None if wanted.child.adopt => Ok(Standing::Adoptable),
            None => not_owned("was not made by this parent (`adopt: true` would take it over)".into()),
        }
    }

    fn is_gone(&self, parent: &ObjectRef) -> bool {
        let cx = self.cx;
        parent.kind == cx.parent_ref.kind
            && matches!(cx.known(parent, cx.world.get_as_engine(cx.parent_kind, parent)), Ok(None))
    }

    pub(super) fn creation(&self, wanted: &Wanted<'_>, writer: &Writer<'_>) -> (Action, Value) {
        let (desired, hash, digest) = wanted.stamped(writer);
        let mut body = desired.clone();
        match wanted.child.ownership {
            Ownership::Full => body["metadata"]["annotations"][names::HASH] = hash.text().into(),
            Ownership::Once => FieldPath::keys(&["metadata", "finalizers"])
                .join(usize::MAX)
                .set(&mut body, names::ONCE_FINALIZER.into()),
            _ => {}
        }
        let action =
            self.cx.child_action(&wanted.kind, &wanted.object, Op::create(body)).aiming_at(digest, vec![], &());
        // The child may be missing because the parent has just gone, or ran once already.
        let was_lost = self.history.is_undisturbed();
        let needs_fresh_parent = was_lost || wanted.child.ownership == Ownership::Once;
        (Action { needs_fresh_parent, rivals: was_lost.then(Vec::new), ..action }, desired)
    }

    /// The next write for an existing child, if it needs one.
    pub(super) fn correction(
        &mut self,
        wanted: &Wanted<'_>,
        live: &Object,
        standing: &Standing,
        writer: &Writer<'_>,
    ) -> (Result<Option<Action>, Problem>, Value) {
        let cx = self.cx;
        let is_full = wanted.child.ownership == Ownership::Full;
        let (update, desired) =
            if is_full { wanted.update(cx, live, writer) } else { self.relabelling(wanted, live, writer) };
        // What an earlier tool owns would stay for ever once the template drops it.
        let is_earlier_tool = |entry: &Value| {
            let name = fields::manager(entry);
            let is_tool = matches!(name, "helm" | "before-first-apply")
                || name.starts_with("kubectl") && name != "kubectl-rollout";
            let is_released = Marker::proved(live)
                .is_some_and(|marker| name != writer.manager && name == names::Slug::new(&marker.definition).manager());
            matches!(standing, Standing::Adoptable)
                && entry["subresource"].is_null()
                && (is_tool && is_full || is_released)
        };
        let rolling_update =
            stale_rolling_update(wanted, live, writer.manager).filter(|_| is_full && matches!(update, Ok(Some(_))));
        if update.is_ok() && (rolling_update.is_some() || fields::entries(live).iter().any(is_earlier_tool)) {
            let managed =
                fields::claim(live, writer.manager, is_earlier_tool, rolling_update.unwrap_or_else(|| json!({})));
            let amend = Op::amend(live, Map::from_iter([("managedFields".into(), managed)]));
            return (Ok(Some(cx.child_action(&wanted.kind, &wanted.object, amend).on(live))), desired);
        }
        let Ok(Some(mut action)) = update else { return (update, desired) };
        // The reference may be missing because the parent is being deleted with `--cascade=orphan`.
        action.needs_fresh_parent =
            marker::is_referenced(cx, wanted.child, &wanted.object) && !marker::refers_to_parent(cx, live);
        (Ok(Some(self.replacement(wanted, live, &action, &desired).unwrap_or(action))), desired)
    }

    /// A child that is never changed still gets the engine's metadata. An apply must repeat all that we own.
    fn relabelling(
        &self,
        wanted: &Wanted<'_>,
        live: &Object,
        writer: &Writer<'_>,
    ) -> (Result<Option<Action>, Problem>, Value) {
        let owners = Owners::of_apply(live, writer.manager);
        let mut before = render::skeleton(&wanted.kind, &wanted.object);
        crate::template::merge_json(&mut before, owners.extract(live, false).unwrap_or_else(|| json!({})));
        let mut body = before.clone();
        // An adopted child may hold the reference of the definition that it came from.
        FieldPath::keys(&["metadata", "ownerReferences"])
            .get_mut(&mut body)
            .and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|owners| owners.retain(|owner| owner["controller"] != true));
        (writer.stamp)(&mut body);
        let keys = ["labels", "annotations", "ownerReferences"].into_iter();
        let paths: Vec<_> = keys
            .filter(|key| before["metadata"][key] != body["metadata"][key])
            .map(|key| FieldPath::keys(&["metadata", key]))
            .collect();
        let action = (!paths.is_empty()).then(|| {
            let action = self.cx.child_action(&wanted.kind, &wanted.object, Op::apply(body.clone(), live)).on(live);
            let action = action.aiming_at(Digest::of(&wanted.object), paths, &before["metadata"]);
            Action { rivals: Some(vec![]), needs_fresh_parent: true, ..action }
        });
        (Ok(action), body)
    }

    /// Only an update that the server has refused leads to a replacement, and only the dry run then decides.
    fn replacement(&mut self, wanted: &Wanted<'_>, live: &Object, update: &Action, desired: &Value) -> Option<Action> {
        let failure = self.history.refusal(update).filter(|_| wanted.child.on_immutable == OnImmutable::Recreate)?;
        // A CRD's own rule can word immutability any way it likes. Someone else's edit is never a reason to delete.
        let may_be_immutable = failure.cause == Cause::Immutable
            || failure.cause == Cause::Invalid && wanted.kind.custom && update.rivals.is_none();
        let replace = Op::Replace { body: desired.clone(), uid: live.uid().to_owned() };
        may_be_immutable.then(|| {
            self.cx.child_action(&wanted.kind, &wanted.object, replace).on(live).aiming_at(
                update.wanted,
                update.paths.clone(),
                &live.uid(),
            )
        })
    }

    /// Sends the action, unless the entry still waits for one that it depends on or reads.
    pub(super) fn submit_when_free(&mut self, child: &Child, action: Action) -> Step {
        let progress = |id: &String| self.entries.get(id.as_str()).filter(|_| *id != child.id);
        if child.depends_on.iter().chain(&child.reads).filter_map(progress).any(|other| other.changing) {
            return Step::Sent;
        }
        if let Some(id) = child.depends_on.iter().find(|id| progress(id).is_some_and(|other| !other.ready)) {
            self.report(Problem::waiting(format!("{} waits for {id} to be ready", child.id)));
            return Step::Refused;
        }
        self.submit(action)
    }
}
