//! Turns a typed definition into a program, and finds its mistakes on the way.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::{
    Api, Case, Catalog, Child, Condition, Input, Parent, Pick, Precondition, Program, Reuse, Status, Var, crd, fit,
    reads::{Analysis, Owner, Site, Subject},
};
use crate::{
    definition::{
        self as written, Builtin, Expression, Finding, Ignore, Level, OnDelete, OnImmutable, Ownership, Place,
    },
    model::{Digest, FieldPath, Kind, KindName, Selector, Shape, builtin, names},
    template::{Compiler, Expr, Group, JsonPath, Template, Uses},
};

/// Of inputs, of vars and of child entries. Ordering them takes more than linear time.
const MAX_ENTRIES: usize = 500;

/// The program is usable only if no finding is an error.
pub fn build(definition: &written::Reconciler, digest: Digest, catalog: &Catalog) -> (Program, Vec<Finding>) {
    let mut builder = Builder {
        catalog: catalog.clone(),
        compiler: Compiler::default(),
        sites: vec![],
        subjects: BTreeMap::new(),
        owner: Owner::Other,
        names: vec![],
    };
    let program = builder.program(definition, digest);
    (program, builder.compiler.findings)
}

struct Builder {
    catalog: Catalog,
    compiler: Compiler,
    sites: Vec<Site>,
    subjects: BTreeMap<(Group, String), Subject>,
    /// The part that is being compiled, and the names that it offers.
    owner: Owner,
    names: Vec<&'static str>,
}

impl Builder {
    fn report(&mut self, finding: Finding) {
        self.compiler.findings.push(finding);
    }

    fn enter(&mut self, owner: Owner, names: &[&'static str]) {
        (self.owner, self.names) = (owner, names.to_vec());
    }

    fn record(&mut self, uses: Uses, may_be_random: bool) {
        self.sites.push(Site { owner: self.owner.clone(), uses, names: self.names.clone(), may_be_random });
    }

    fn expr(&mut self, written: &Expression, at: &FieldPath) -> Expr {
        let compiled = self.compiler.expression(written, at);
        self.record(compiled.uses, false);
        compiled.value
    }

    fn optional_expr(&mut self, written: &Option<Expression>, at: &FieldPath, key: &str) -> Option<Expr> {
        written.as_ref().map(|written| self.expr(written, &at.join(key)))
    }

    fn template(&mut self, written: &Value, at: &FieldPath) -> Template {
        let compiled = self.compiler.template(written, at);
        self.record(compiled.uses, false);
        compiled.value
    }

    fn text(&mut self, written: &str, at: &FieldPath, key: &str) -> Template {
        self.template(&written.into(), &at.join(key))
    }

    fn limited<'a, T>(
        &mut self,
        entries: &'a [T],
        at: &FieldPath,
    ) -> impl Iterator<Item = (&'a T, FieldPath)> + use<'a, T> {
        if entries.len() > MAX_ENTRIES {
            self.report(
                Finding::error(at, format!("more than the limit of {MAX_ENTRIES} entries")).hint("use `forEach`"),
            );
        }
        let at = at.clone();
        entries.iter().take(MAX_ENTRIES).enumerate().map(move |(index, entry)| (entry, at.join(index)))
    }

    fn declare(&mut self, group: Group, id: &str, place: Place, subject: Subject) {
        if !names::is_identifier(id) {
            let finding = Finding::error(place.clone(), format!("`{id}` is not an identifier"));
            self.report(finding.hint("use letters, digits and `_`, as in `configMap`"));
        }
        if self.subjects.insert((group, id.to_owned()), subject).is_some() {
            self.report(
                Finding::error(place, format!("the id `{id}` is used twice")).hint("give each entry its own id"),
            );
        }
        self.enter(Owner::Member(group, id.to_owned()), &[]);
    }

    fn program(&mut self, definition: &written::Reconciler, digest: Digest) -> Program {
        let (spec, at) = (&definition.spec, FieldPath::keys(&["spec"]));
        let name = definition.metadata.name.clone().unwrap_or_default();
        if !names::is_subdomain(&name) {
            let finding =
                Finding::error(&FieldPath::keys(&["metadata", "name"]), "the definition needs a valid `metadata.name`");
            self.report(finding.hint("use lower-case letters, digits, `-` and `.`"));
        }
        if spec
            .service_account
            .as_ref()
            .is_some_and(|account| !names::is_subdomain(&account.name) || !names::is_subdomain(&account.namespace))
        {
            self.report(Finding::error(&at.join("serviceAccount"), "this is not a valid namespace and name"));
        }
        let parent = self.parent(&spec.parent, &at.join("parent"));
        let parent_kind = self.catalog.find(&parent.kind);
        let mut vars = BTreeMap::new();
        for ((id, value), _) in self.limited(&spec.vars.iter().collect::<Vec<_>>(), &at.join("vars")) {
            let at = at.join("vars").join(*id);
            self.declare(Group::Vars, id, Place::key(&at), Subject { kind: None, lists: 0 });
            vars.insert((*id).clone(), Var { template: self.template(value, &at), reuse: Reuse::default() });
        }
        let inputs = self.limited(&spec.inputs, &at.join("inputs"));
        let inputs = inputs.map(|(input, at)| self.input(input, &at, parent_kind.as_deref())).collect();
        let preconditions = self.limited(&spec.preconditions, &at.join("preconditions"));
        let preconditions = preconditions.map(|(precondition, at)| self.precondition(precondition, &at)).collect();

        let ordinary = self.limited(&spec.children, &at.join("children")).map(|(child, at)| (child, at, false));
        let hooks = self.limited(&spec.before_delete, &at.join("beforeDelete")).map(|(child, at)| (child, at, true));
        let entries: Vec<_> = ordinary.chain(hooks).collect();
        let mut children = vec![];
        for (position, (child, at, before_delete)) in entries.iter().enumerate() {
            self.check_relations(child, at, *before_delete, &entries[..position], spec);
            let built = self.child(child, at, &parent.kind, parent_kind.as_deref());
            children.push(Child { position, before_delete: *before_delete, ..built });
        }
        let status = spec.status.clone().or_else(|| spec.parent.crd.as_ref().map(|_| written::Status::default()));
        let mut program = Program {
            slug: names::Slug::new(&name),
            name,
            digest,
            status: status.map(|status| self.status(&status, &at.join("status"), parent_kind.as_deref())),
            parent,
            inputs,
            vars,
            preconditions,
            children,
            allow_namespaces: spec.allow_namespaces.iter().map(|glob| wildmatch::WildMatch::new(glob)).collect(),
            service_account: spec.service_account.clone(),
            suspend: spec.suspend,
            reads_own_status: false,
        };
        self.analyse(&mut program, parent_kind, |position| Place::value(&entries[position].1.join("id")));
        program
    }

    fn analyse(&mut self, program: &mut Program, parent: Option<Arc<Kind>>, place: impl Fn(usize) -> Place) {
        let subjects = std::mem::take(&mut self.subjects);
        let mut analysis = Analysis::run(&self.sites, Subject { kind: parent, lists: 0 }, subjects);
        program.vars.iter_mut().for_each(|(id, var)| var.reuse = analysis.reach_of(Group::Vars, id).reuse());
        program.inputs.iter_mut().for_each(|input| input.reuse = analysis.reach_of(Group::Inputs, &input.id).reuse());
        for child in &mut program.children {
            let reach = analysis.reach_of(Group::Children, &child.id);
            child.reads_cluster = reach.inputs || !reach.children.is_empty();
            child.reads = reach.children.into_keys().collect();
        }
        let graph: Vec<_> = program.children.iter().map(|child| (child.id.clone(), child.depends_on.clone())).collect();
        let order = analysis.order(&graph, place);
        program.children.sort_by_key(|child| order.iter().position(|position| *position == child.position));
        self.compiler.findings.extend(analysis.findings);

        let mut reads = self.sites.iter().flat_map(|site| &site.uses.reads).filter(|read| read.root == "parent");
        program.reads_own_status = reads.any(|read| {
            matches!(
                (read.key(0), read.key(1)),
                (None | Some("status"), _) | (Some("metadata"), None | Some("resourceVersion"))
            )
        }) || program
            .inputs
            .iter()
            .any(|input| input.literal_kind().is_none_or(|kind| kind.id == program.parent.kind.id))
            || program.children.iter().any(|child| child.kind.id == program.parent.kind.id);
    }

    /// Looks a kind up, and reports one that is malformed or a near miss of a built-in one.
    fn kind(&mut self, name: &KindName, at: &FieldPath) -> Option<Arc<Kind>> {
        if !name.is_well_formed() || name.version.as_ref().is_some_and(|version| !version.starts_with('v')) {
            let finding = Finding::error(&at.join("apiVersion"), "expected a literal `apiVersion` and `kind`");
            self.report(finding.hint("for example `apiVersion: apps/v1` and `kind: Deployment`"));
            return None;
        }
        let found = self.catalog.find(name);
        let group_of = |api_version: &str| KindName::new(api_version, "").id.group;
        let siblings: Vec<_> =
            builtin::names().filter(|(api, _)| group_of(api) == name.id.group).map(|(_, kind)| kind).collect();
        if found.is_none() && (!siblings.is_empty() || !name.id.group.contains('.')) {
            let finding = Finding::error(&at.join("kind"), format!("Kubernetes has no {name}")).level(Level::Suspect);
            match builtin::names().find(|(_, kind)| *kind == name.id.kind) {
                Some((api_version, _)) => {
                    self.report(finding.hint(format!("did you mean `apiVersion: {api_version}`?")))
                }
                None if written::did_you_mean(&name.id.kind, &siblings).is_some() => {
                    self.report(finding.suggest(&name.id.kind, siblings))
                }
                None => {}
            }
        }
        found
    }

    fn parent(&mut self, parent: &written::Parent, at: &FieldPath) -> Parent {
        let kind = KindName::new(&parent.api_version, &parent.kind);
        let crd = parent.crd.as_ref().map(|written| {
            if !kind.id.group.contains('.') {
                let finding = Finding::error(&at.join("apiVersion"), "a CRD's group needs a dot in it");
                self.report(finding.hint("for example `example.com/v1`"));
            }
            for (key, schema) in [("spec", &written.spec), ("status", &written.status)] {
                schema.iter().for_each(|schema| {
                    crd::check_schema(schema, &at.join("crd").join(key), true, &mut self.compiler.findings)
                });
            }
            crd::generate(&kind, written)
        });
        if let Some(Err(error)) = crd.as_ref().map(|crd| self.catalog.add(crd)) {
            self.report(Finding::error(&at.join("crd"), error.to_string()));
        }
        self.kind(&kind, at);
        let selector = Selector::new(&parent.selector.clone().unwrap_or_default());
        let selector =
            selector.inspect_err(|why| self.report(Finding::error(&at.join("selector"), why))).unwrap_or_default();
        for (index, namespace) in parent.namespaces.iter().enumerate().filter(|(_, name)| !names::is_subdomain(name)) {
            let finding =
                Finding::error(&at.join("namespaces").join(index), format!("`{namespace}` is not a namespace's name"));
            self.report(finding.hint("list names, not globs; leave the key out for all"));
        }
        let when = self.optional_expr(&parent.when, at, "when");
        // Nothing is watched on behalf of an object that is no parent.
        let reads = self.sites.last().filter(|_| when.is_some()).into_iter().flat_map(|site| &site.uses.reads);
        let others = reads.filter(|read| Group::named(&read.root).is_some());
        self.compiler.findings.extend(others.map(|read| {
            Finding::error(read.place.clone(), "`parent.when` can read only `parent`")
                .hint("use a precondition, or a child's `when`")
        }));
        let delete_when = self.optional_expr(&parent.delete_when, at, "deleteWhen");
        Parent { kind, selector, namespaces: parent.namespaces.clone(), when, crd, delete_when }
    }

    fn input(&mut self, input: &written::Input, at: &FieldPath, parent: Option<&Kind>) -> Input {
        let lists = usize::from(input.for_each.is_some()) + usize::from(input.selector.is_some());
        self.declare(Group::Inputs, &input.id, Place::value(&at.join("id")), Subject { kind: None, lists });
        let for_each = self.for_each(&input.for_each, at);
        if input.api_version.is_some() == input.group.is_some() {
            self.report(
                Finding::error(at, "an input needs either `apiVersion` or `group`")
                    .hint("for example `apiVersion: v1`"),
            );
        }
        if input.name.is_some() == input.selector.is_some() {
            self.report(
                Finding::error(at, "an input needs either `name` or `selector`").hint("`selector: {}` reads all"),
            );
        }
        let built = Input {
            id: input.id.clone(),
            api: match (&input.api_version, &input.group) {
                (None, Some(group)) => Api::Group(self.text(group, at, "group")),
                (version, _) => Api::Version(self.text(version.as_deref().unwrap_or("v1"), at, "apiVersion")),
            },
            kind: self.text(&input.kind, at, "kind"),
            namespace: input.namespace.as_ref().map(|namespace| self.text(namespace, at, "namespace")),
            pick: match &input.selector {
                Some(selector) => self.selector(&selector.to_value(), &at.join("selector")),
                None => Pick::Name(self.text(input.name.as_deref().unwrap_or_default(), at, "name")),
            },
            for_each,
            optional: input.optional,
            reuse: Reuse::default(),
        };
        if input.name.is_some() && input.namespace.as_deref() == Some("*") {
            self.report(Finding::error(
                &at.join("namespace"),
                "`'*'` goes with `selector`; a name needs one namespace",
            ));
        }
        let kind = built.literal_kind().and_then(|name| self.kind(&name, at));
        self.check_namespace(kind.as_deref(), input.namespace.is_some(), parent, at);
        self.subjects.insert((Group::Inputs, input.id.clone()), Subject { kind, lists });
        built
    }

    fn selector(&mut self, written: &Value, at: &FieldPath) -> Pick {
        use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
        let (template, mut findings) = (self.template(written, at), vec![]);
        fit::template(&template, &Shape::of::<LabelSelector>(), at, &mut findings);
        let literal = !written.to_string().contains('$');
        let parsed = serde_json::from_value::<LabelSelector>(written.clone()).ok().filter(|_| literal);
        findings.extend(parsed.and_then(|parsed| Selector::new(&parsed).err()).map(|why| Finding::error(at, why)));
        findings.into_iter().for_each(|finding| self.report(finding.level(Level::Error)));
        Pick::Selector { template, literal }
    }

    fn check_namespace(&mut self, kind: Option<&Kind>, has_namespace: bool, parent: Option<&Kind>, at: &FieldPath) {
        let parent_has_none = parent.is_some_and(|parent| !parent.namespaced && !parent.id.is("", "Namespace"));
        if kind.is_some_and(|kind| kind.namespaced) && !has_namespace && parent_has_none {
            let finding = Finding::error(at, "the parent is cluster-scoped, so this needs a `namespace`");
            self.report(finding.level(Level::Suspect).hint("a templated one must match `allowNamespaces`"));
        }
    }

    /// Compiles `forEach`, and offers `item` and `loop` to what follows.
    fn for_each(&mut self, written: &Option<written::Items>, at: &FieldPath) -> Option<Template> {
        let items = match written.clone()? {
            written::Items::Text(text) => Template::Value(self.expr(&Expression::Text(text), &at.join("forEach"))),
            written::Items::List(list) => self.template(&list.into(), &at.join("forEach")),
        };
        self.names = vec!["item", "loop"];
        Some(items)
    }

    fn reason(&mut self, written: &str, at: &FieldPath) -> Template {
        let reason = self.text(written, at, "reason");
        if reason.literal_text().is_some_and(|text| !crate::model::is_reason(text)) {
            self.report(
                Finding::error(&at.join("reason"), "a reason is one CamelCase word")
                    .hint("put the sentence in `message`"),
            );
        }
        reason
    }

    fn precondition(&mut self, written: &written::Precondition, at: &FieldPath) -> Precondition {
        self.enter(Owner::Other, &[]);
        let unmet = match &written.require {
            Expression::Text(text) => format!("not met: {}", text.trim()),
            Expression::Constant(constant) => format!("not met: {constant}"),
        };
        Precondition {
            require: self.expr(&written.require, &at.join("require")),
            reason: self.reason(written.reason.as_deref().unwrap_or("PreconditionFailed"), at),
            message: written
                .message
                .as_ref()
                .map_or(Template::Literal(unmet.into()), |message| self.text(message, at, "message")),
            hold_status: written.hold_status,
        }
    }

    fn child(
        &mut self,
        child: &written::Child,
        at: &FieldPath,
        parent_name: &KindName,
        parent: Option<&Kind>,
    ) -> Child {
        let (object, object_at) = (Value::from(child.object.clone()), at.join("object"));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let name = KindName::new(&text(&object["apiVersion"]), &text(&object["kind"]));
        let kind = self.kind(&name, &object_at);
        let subject = Subject { kind: kind.clone(), lists: usize::from(child.for_each.is_some()) };
        self.declare(Group::Children, &child.id, Place::value(&at.join("id")), subject);
        let for_each = self.for_each(&child.for_each, at);
        let ownership = child.ownership.unwrap_or(Ownership::Full);

        let compiled = self.compiler.template(&object, &object_at);
        self.record(compiled.uses, matches!(ownership, Ownership::CreateOnly | Ownership::Once));
        let shape = kind.as_ref().map_or(&Shape::Any, |kind| &kind.shape);
        fit::template(&compiled.value, shape, &object_at, &mut self.compiler.findings);
        self.check_metadata(&object, &compiled.value, &object_at, kind.as_deref(), parent);

        let is_parents =
            |key: &str| text(&object["metadata"][key]).replace(' ', "") == format!("${{{{parent.metadata.{key}}}}}");
        let mut built = Child {
            id: child.id.clone(),
            position: 0,
            before_delete: false,
            patches_parent: name.id == parent_name.id
                && is_parents("name")
                && (object["metadata"]["namespace"].is_null() || is_parents("namespace")),
            object: compiled.value,
            for_each,
            when: self.optional_expr(&child.when, at, "when"),
            delete_when: self.optional_expr(&child.delete_when, at, "deleteWhen"),
            ready_when: None,
            depends_on: child.depends_on.clone(),
            ignore: self
                .limited(&child.ignore, &at.join("ignore"))
                .filter_map(|(ignore, at)| self.ignore(ignore, &at, shape, &name))
                .collect(),
            kind: name,
            ownership,
            adopt: child.adopt,
            on_delete: child.on_delete.unwrap_or(OnDelete::Delete),
            on_immutable: child.on_immutable.unwrap_or(OnImmutable::Fail),
            optional: child.optional,
            reads: vec![],
            reads_cluster: false,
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
        let at = at.join("metadata");
        for key in ["name", "namespace"] {
            // Compiled once more on their own, since they may never be random.
            let uses = Compiler::default().template(&object["metadata"][key], &at.join(key)).uses;
            self.record(uses, false);
        }
        let is_written_out = |template: &Template| matches!(template, Template::Map { bases, .. } if bases.is_empty());
        if !is_written_out(template) || !template.entry("metadata").is_none_or(is_written_out) {
            return;
        }
        if object["metadata"]["name"].is_null() {
            let finding = Finding::error(&at, "a child needs `metadata.name`");
            self.report(finding.hint("the name is its identity, as in `name: ${{ parent.metadata.name }}`"));
        }
        self.check_namespace(kind, !object["metadata"]["namespace"].is_null(), parent, &at);
    }

    fn ignore(
        &mut self,
        ignore: &Ignore,
        at: &FieldPath,
        shape: &Shape,
        kind: &KindName,
    ) -> Option<(JsonPath, Option<Expr>)> {
        let (text, when, at) = match ignore {
            Ignore::Always(path) => (path, None, at.clone()),
            Ignore::Conditional { path, when } => (path, self.optional_expr(when, at, "when"), at.join("path")),
        };
        let path = JsonPath::parse(text)
            .map_err(|error| self.report(Finding::error(&at, error.message).hint(error.hint)))
            .ok()?;
        self.compiler.findings.extend(fit::ignore_path(&path, shape, &kind.id.kind, &at));
        Some((path, when))
    }

    /// Checks a child's keys against each other and against the other children.
    fn check_relations(
        &mut self,
        child: &written::Child,
        at: &FieldPath,
        before_delete: bool,
        earlier: &[(&written::Child, FieldPath, bool)],
        spec: &written::Spec,
    ) {
        let peers = if before_delete { &spec.before_delete } else { &spec.children };
        for (index, id) in
            child.depends_on.iter().enumerate().filter(|(_, id)| !peers.iter().any(|peer| peer.id == **id))
        {
            let finding = Finding::error(&at.join("dependsOn").join(index), format!("this list has no child `{id}`"));
            self.report(finding.suggest(id, peers.iter().map(|peer| &peer.id)));
        }
        let is_patch = child.ownership == Some(Ownership::Patch);
        let pointless = [
            ("adopt", is_patch && child.adopt),
            (
                "onImmutable",
                child.on_immutable == Some(OnImmutable::Recreate)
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
        if let Some((twin, ..)) =
            identity(child).and_then(|own| earlier.iter().find(|(other, ..)| identity(other).as_ref() == Some(&own)))
        {
            let finding = Finding::error(
                &at.join("object").join("metadata").join("name"),
                format!("the child `{}` is the same object", twin.id),
            );
            self.report(finding.hint("give one of them another name"));
        }
    }

    fn status(&mut self, status: &written::Status, at: &FieldPath, parent: Option<&Kind>) -> Status {
        self.enter(Owner::Other, &["reconcile"]);
        let fields = status.fields.as_ref().map(|fields| self.template(&fields.to_value(), &at.join("fields")));
        if let Some((fields, shape)) = fields.as_ref().zip(parent.and_then(|parent| parent.shape.field("status"))) {
            fit::template(fields, shape, &at.join("fields"), &mut self.compiler.findings);
        }
        if fields.as_ref().is_some_and(|fields| fields.entry("conditions").is_some()) {
            let finding = Finding::error(
                Place::key(&at.join("fields").join("conditions")),
                "conditions cannot be written as a field",
            );
            self.report(finding.hint("use `status.conditions`"));
        }
        let mut conditions: Vec<Condition> = vec![];
        for (condition, at) in self.limited(&status.conditions, &at.join("conditions")) {
            let name = &condition.r#type;
            if conditions.iter().any(|known| known.r#type == *name) {
                self.report(
                    Finding::error(&at.join("type"), format!("the type `{name}` is used twice"))
                        .hint("join their cases"),
                );
            } else if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
                self.report(Finding::error(
                    &at.join("type"),
                    "a condition's type is one literal word, such as `Available`",
                ));
            }
            conditions.push(Condition {
                r#type: name.clone(),
                remove_when: self.optional_expr(&condition.remove_when, &at, "removeWhen"),
                cases: self
                    .limited(&condition.cases, &at.join("cases"))
                    .map(|(case, at)| self.case(case, &at, name))
                    .collect(),
            });
        }
        let all =
            [Builtin::ObservedGeneration, Builtin::Reconciled, Builtin::Ready, Builtin::Stalled, Builtin::Contested];
        Status { fields, conditions, builtin: status.builtin.clone().unwrap_or_else(|| all.to_vec()) }
    }

    fn case(&mut self, case: &written::Case, at: &FieldPath, r#type: &str) -> Case {
        let status = match &case.status {
            Expression::Constant(constant) => Template::Literal((*constant).into()),
            Expression::Text(text) => self.text(text, at, "status"),
        };
        if let Some(text) = status.literal_text().filter(|text| crate::model::condition_status(text).is_none()) {
            let finding = Finding::error(&at.join("status"), format!("`{text}` is not a condition's status"));
            self.report(finding.hint("write True, False or Unknown, or put an expression in `${{ }}`"));
        }
        let default_reason: String =
            r#type.rsplit('/').next().unwrap_or_default().chars().filter(char::is_ascii_alphanumeric).collect();
        Case {
            when: self.optional_expr(&case.when, at, "when"),
            status,
            reason: case
                .reason
                .as_ref()
                .map_or(Template::Literal(default_reason.into()), |reason| self.reason(reason, at)),
            message: self.text(case.message.as_deref().unwrap_or_default(), at, "message"),
        }
    }
}
