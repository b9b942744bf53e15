//! Compiles `children` and `beforeDelete`.

use std::collections::{BTreeMap, BTreeSet};

use super::Builder;
use crate::program::{Child, fit, reads::Subject};
use crate::{
    definition::{self as written, Finding, Ignore, Level, OnDelete, OnError, OnImmutable, Ownership, Place},
    model::{FieldPath, Kind, KindName, Shape},
    template::{Expr, Group, JsonPath, Template, call},
};
use serde_json::Value;

impl Builder {
    pub(super) fn child(
        &mut self,
        child: &written::Child,
        at: &FieldPath,
        parent_name: &KindName,
        parent: Option<&Kind>,
    ) -> Child {
        let (object, object_at) = (Value::from(child.object.clone()), at.join("object"));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (kinds, known) = self.kinds(child, &object, at);
        // Only a kind that is certain can show a field to be wrong.
        let kind = known.first().filter(|_| kinds.iter().len() == 1).cloned();
        let subject = Subject { kind: kind.clone(), lists: usize::from(child.for_each.is_some()) };
        self.declare(Group::Children, &child.id, Place::value(&at.join("id")), subject);
        let for_each = self.for_each(&child.for_each, at);
        let ownership = child.ownership.unwrap_or(Ownership::Full);

        let compiled = self.compiler.template(&object, &object_at);
        self.record(compiled.uses, matches!(ownership, Ownership::CreateOnly | Ownership::Once));
        let shape = kind.as_ref().map_or(&Shape::Any, |kind| &kind.shape);
        fit::template(&compiled.value, shape, &object_at, &mut self.compiler.findings);
        let namespaced = known.iter().find(|kind| kind.namespaced).map(|kind| &**kind);
        self.check_metadata(&object, &compiled.value, &object_at, namespaced, parent);

        let has_subresource = kind.as_ref().is_some_and(|kind| kind.status_subresource);
        if has_subresource && ownership != Ownership::Patch && !object["status"].is_null() {
            let finding = Finding::error(Place::key(&object_at.join("status")), "a child's `status` is never written");
            let hint = "remove it; the parent's goes under `spec.status`, and another object's in a `Patch`";
            self.report(finding.level(Level::Warning).hint(hint));
        }
        if has_subresource && ownership == Ownership::Patch {
            self.compiler.findings.extend(fit::patched_conditions(&compiled.value, &object_at));
        }

        let is_parents =
            |key: &str| text(&object["metadata"][key]).replace(' ', "") == format!("${{{{parent.metadata.{key}}}}}");
        let mut built = Child {
            id: child.id.clone(),
            position: 0,
            before_delete: false,
            patches_parent: kinds.ids().all(|id| *id == parent_name.id)
                && is_parents("name")
                && (object["metadata"]["namespace"].is_null() || is_parents("namespace")),
            object: compiled.value,
            max_unavailable: self.rolling(child, at),
            skips_errors: self.skips_errors(child.on_error, for_each.is_some(), at),
            for_each,
            when: self.optional_expr(&child.when, at, "when"),
            delete_when: self.optional_expr(&child.delete_when, at, "deleteWhen"),
            ready_when: None,
            depends_on: child.depends_on.clone(),
            ignore: self
                .limited(&child.ignore, &at.join("ignore"))
                .filter_map(|(ignore, at)| self.ignore(ignore, &at, shape, &text(&object["kind"])))
                .collect(),
            kinds,
            ownership,
            adopt: child.adopt,
            on_delete: child.on_delete.unwrap_or(OnDelete::Delete),
            on_immutable: child.on_immutable.unwrap_or(OnImmutable::Fail),
            optional: child.optional,
            reads: vec![],
            rests_on: BTreeSet::new(),
            inputs: vec![],
        };
        self.names.push("self");
        built.ready_when = self.optional_expr(&child.ready_when, at, "readyWhen");
        // Readiness holds back no creation, so what it reads cannot be part of a deadlock.
        if let Some(site) = self.sites.last_mut().filter(|_| built.ready_when.is_some()) {
            site.uses.reads.iter_mut().for_each(|read| read.guarded = true);
        }
        built
    }

    fn check_metadata(
        &mut self,
        object: &Value,
        template: &Template,
        at: &FieldPath,
        kind: Option<&Kind>,
        parent: Option<&Kind>,
    ) {
        for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
            self.refuse_randomness(&call::part(object, path), at);
        }
        let (metadata, at) = (template.entry("metadata"), template.unwrapped(at).1.join("metadata"));
        if !template.is_written_out() || !metadata.is_none_or(Template::is_written_out) {
            return;
        }
        let has = |key| !matches!(metadata.and_then(|it| it.entry(key)), None | Some(Template::Literal(Value::Null)));
        if !has("name") {
            let finding = Finding::error(&at, "a child needs `metadata.name`");
            self.report(finding.hint("the name is its identity, as in `name: ${{ parent.metadata.name }}`"));
        }
        self.check_namespace(kind, has("namespace"), parent, &at);
    }

    /// Compiles a part of the object's identity once more on its own, where nothing random is allowed.
    fn refuse_randomness(&mut self, part: &Value, at: &FieldPath) {
        let reported = self.compiler.findings.len();
        let uses = self.compiler.template(part, at).uses;
        self.compiler.findings.truncate(reported);
        self.record(uses, false);
    }

    fn ignore(
        &mut self,
        ignore: &Ignore,
        at: &FieldPath,
        shape: &Shape,
        kind: &str,
    ) -> Option<(JsonPath, Option<Expr>)> {
        let (text, when, at) = match ignore {
            Ignore::Always(path) => (path, None, at.clone()),
            Ignore::Conditional { path, when } => (path, self.optional_expr(when, at, "when"), at.join("path")),
        };
        let path = JsonPath::parse(text)
            .map_err(|error| self.report(Finding::error(&at, error.message).hint(error.hint)))
            .ok()?;
        self.compiler.findings.extend(fit::ignore_path(&path, shape, kind, &at));
        Some((path, when))
    }

    /// Checks a child's keys against each other and against the other children. `earlier` has the id of the
    /// first child for each object that is always there.
    pub(super) fn check_relations(
        &mut self,
        child: &written::Child,
        at: &FieldPath,
        before_delete: bool,
        earlier: &mut BTreeMap<[String; 4], String>,
        spec: &written::Spec,
    ) {
        let peers = if before_delete { &spec.before_delete } else { &spec.children };
        for (index, id) in
            child.depends_on.iter().enumerate().filter(|(_, id)| !peers.iter().any(|peer| peer.id == **id))
        {
            let finding = Finding::error(&at.join("dependsOn").join(index), format!("this list has no child `{id}`"));
            self.report(finding.suggest(id, peers.iter().map(|peer| &peer.id)));
        }
        if before_delete && child.on_error == Some(OnError::Skip) {
            let finding = Finding::error(&at.join("onError"), "`beforeDelete` cannot skip an item");
            self.report(
                finding.hint("the parent's children would go without it; leave it out with `when` if they may"),
            );
        }
        let is_patch = child.ownership == Some(Ownership::Patch);
        let pointless = [
            ("adopt", is_patch && child.adopt),
            (
                "onImmutable",
                child.on_immutable.is_some_and(|action| action != OnImmutable::Fail)
                    && child.ownership.is_some_and(|mode| mode != Ownership::Full),
            ),
        ];
        for (key, _) in pointless.into_iter().filter(|(_, applies)| *applies) {
            self.report(
                Finding::error(Place::key(&at.join(key)), format!("`{key}` has no meaning with this `ownership`"))
                    .hint("remove it"),
            );
        }
        let identity = |child: &written::Child| {
            let always = child.when.is_none() && child.delete_when.is_none() && child.for_each.is_none();
            let metadata = child.object.get("metadata").filter(|metadata| always && metadata["name"].is_string())?;
            let parts =
                [child.object.get("apiVersion")?, child.object.get("kind")?, &metadata["namespace"], &metadata["name"]];
            Some(parts.map(|part| part.to_string().replace(' ', "")))
                .filter(|_| child.ownership != Some(Ownership::Patch))
        };
        let Some(own) = identity(child) else { return };
        if let Some(twin) = earlier.get(&own) {
            let finding = Finding::error(
                &at.join("object").join("metadata").join("name"),
                format!("the child `{twin}` is the same object"),
            );
            self.report(finding.hint("give one of them another name"));
        } else {
            earlier.insert(own, child.id.clone());
        }
    }
}
