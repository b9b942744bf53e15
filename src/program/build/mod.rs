//! Turns a typed definition into a program, and finds its mistakes on the way.

mod children;
mod groups;
mod inputs;
mod kinds;
mod loops;
mod parent;
mod safeguards;
mod status;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use serde_json::Value;

use crate::program::{
    Catalog, Child, Program, Reuse, Secrecy, Var, crd,
    reads::{Analysis, Owner, Site, Subject},
    renames, revision_spec,
};
use crate::{
    definition::{self as written, Expression, Finding, Level, Place},
    model::{Digest, EngineClass, FieldPath, Kind, KindName, ShortDigest, builtin, names},
    template::{Compiler, Expr, Group, Read, Template, Uses},
};

/// Of inputs, of vars and of child entries. Ordering them takes more than linear time.
const MAX_ENTRIES: usize = 500;

/// The program is usable only if no finding is an error.
pub fn build(definition: &written::Reconciler, as_written: &Value, catalog: &Catalog) -> (Program, Vec<Finding>) {
    let mut builder = Builder {
        catalog: catalog.clone(),
        compiler: Compiler::default(),
        sites: vec![],
        subjects: BTreeMap::new(),
        owner: Owner::Other,
        names: vec![],
    };
    let program = builder.program(definition, as_written);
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

    fn program(&mut self, definition: &written::Reconciler, as_written: &Value) -> Program {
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
        if let Some(Err(rule)) = spec.class.as_deref().map(str::parse::<EngineClass>) {
            self.report(Finding::error(&at.join("class"), "this is not a valid class").hint(rule));
        }
        if spec.take_over_from.is_some() && spec.parent.is_none() {
            let finding = Finding::error(&at.join("takeOverFrom"), "only what was made for a parent is taken over");
            self.report(finding.hint("add `parent`, or put `adopt: true` on the entries"));
        }
        self.files(&spec.files, &at.join("files"));
        let parent = self.parent(spec.parent.as_ref(), spec.status.as_ref(), &at.join("parent"));
        let parent_kind = parent.known_kind(&self.catalog);
        let mut vars = BTreeMap::new();
        for ((id, value), _) in self.limited(&spec.vars.iter().collect::<Vec<_>>(), &at.join("vars")) {
            let at = at.join("vars").join(*id);
            self.declare(Group::Vars, id, Place::key(&at), Subject { kind: None, lists: 0 });
            vars.insert((*id).clone(), Var { template: self.template(value, &at), reuse: Reuse::default() });
        }
        let calls = self.calls(spec, &mut vars);
        let inputs = self.limited(&spec.inputs, &at.join("inputs"));
        let inputs = inputs.map(|(input, at)| self.input(input, &at, parent_kind.as_deref())).collect();
        let preconditions = self.limited(&spec.preconditions, &at.join("preconditions"));
        let preconditions = preconditions.map(|(precondition, at)| self.precondition(precondition, &at)).collect();

        let ordinary = self.limited(&spec.children, &at.join("children")).map(|(child, at)| (child, at, false));
        let hooks = self.limited(&spec.before_delete, &at.join("beforeDelete")).map(|(child, at)| (child, at, true));
        let entries: Vec<_> = ordinary.chain(hooks).collect();
        let (mut children, mut objects) = (vec![], BTreeMap::new());
        for (position, (child, at, before_delete)) in entries.iter().enumerate() {
            self.check_relations(child, at, *before_delete, objects.entry(calls.namesakes(child)).or_default(), spec);
            let built = self
                .in_group(&child.id, at, &calls, |this| this.child(child, at, &parent.kind, parent_kind.as_deref()));
            children.push(Child { position, before_delete: *before_delete, ..built });
        }
        let status = spec.status_or_default();
        let mut program = Program {
            slug: names::Slug::new(&name),
            previous_names: renames::build(&name, &spec.previous_names, &mut self.compiler.findings),
            name,
            predecessor: spec.take_over_from,
            digest: Digest::of(as_written),
            revision: ShortDigest::of(&revision_spec(as_written)),
            status: status.map(|status| self.status(&status, &at.join("status"), parent_kind.as_deref())),
            parent,
            inputs,
            vars,
            preconditions,
            children,
            allow_namespaces: spec.allow_namespaces.iter().map(|glob| wildmatch::WildMatch::new(glob)).collect(),
            service_account: spec.service_account.clone(),
            suspend: spec.suspend,
            rollout: spec.rollout.as_ref().map(|rollout| self.rollout(rollout, &at.join("rollout"))),
            brake: spec.brake.as_ref().map(|brake| self.brake(brake, &at.join("brake"))),
            reads_own_status: false,
            reads_whole_labels: false,
            secrecy: Secrecy::default(),
            pieces: super::Pieces::of(as_written),
            class: EngineClass::of_spec(as_written).unwrap_or_default(),
        };
        if let Some(written) = spec.parent_crd() {
            let at = at.join("parent").join("crd");
            self.compiler.findings.extend(crd::blocks_without_default(written, &at, &self.sites));
        }
        self.check_against_parent(spec, as_written, &at);
        self.analyse(&mut program, parent_kind, |position, awaited| {
            let (child, at, _) = &entries[position];
            let index = child.depends_on.iter().position(|id| id == awaited);
            Place::value(&index.map_or_else(|| at.join("id"), |index| at.join("dependsOn").join(index)))
        });
        program
    }

    fn analyse(&mut self, program: &mut Program, parent: Option<Arc<Kind>>, place: impl Fn(usize, &str) -> Place) {
        let subjects = std::mem::take(&mut self.subjects);
        let mut analysis = Analysis::run(&self.sites, Subject { kind: parent, lists: 0 }, subjects);
        program.vars.iter_mut().for_each(|(id, var)| var.reuse = analysis.reach_of(Group::Vars, id).reuse());
        program.inputs.iter_mut().for_each(|input| input.reuse = analysis.reach_of(Group::Inputs, &input.id).reuse());
        for child in &mut program.children {
            let reach = analysis.reach_of(Group::Children, &child.id);
            child.inputs = reach.inputs.into_iter().collect();
            child.reads = reach.children.into_keys().collect();
        }
        let reads: BTreeMap<_, _> =
            program.children.iter().map(|child| (child.id.clone(), child.reads.clone())).collect();
        program.children.iter_mut().for_each(|child| child.rests_on = with_their_reads(&reads, &child.reads));
        program.secrecy = Secrecy::of(program, |id| analysis.reach_of(Group::Children, id).contents);
        let expiry: Vec<_> = analysis.reach_of_expiry().children.into_keys().collect();
        program.parent.rests_on = with_their_reads(&reads, &expiry);
        let graph: Vec<_> = program.children.iter().map(|child| (child.id.clone(), child.depends_on.clone())).collect();
        let order = analysis.order(&graph, place);
        program.children.sort_by_cached_key(|child| order.iter().position(|position| *position == child.position));
        self.compiler.findings.extend(analysis.findings);

        let ends_in_labels =
            |read: &Read| read.steps.len().checked_sub(1).and_then(|last| read.key(last)) == Some("labels");
        // What a param called `labels` holds shows in its argument.
        let within_params = self.sites.iter().flat_map(|site| &site.uses.of_params).filter(|read| read.steps.len() > 1);
        program.reads_whole_labels =
            self.sites.iter().flat_map(|site| &site.uses.reads).chain(within_params).any(ends_in_labels);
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
            || program.children.iter().any(|child| child.kinds.contains(&program.parent.kind.id));
    }

    /// Looks a kind up, and reports one that is malformed or a near miss of a built-in one.
    fn kind(&mut self, name: &KindName, at: &FieldPath) -> Option<Arc<Kind>> {
        if !name.is_well_formed() || name.version.as_ref().is_some_and(|version| !version.starts_with('v')) {
            let finding = Finding::error(&at.join("apiVersion"), "expected a literal `apiVersion` and `kind`");
            self.report(finding.hint("for example `apiVersion: apps/v1` and `kind: Deployment`"));
            return None;
        }
        if let Some(found) = self.catalog.find(name) {
            return Some(found);
        }
        let group_of = |api_version: &str| KindName::new(api_version, "").id.group;
        let siblings: Vec<_> =
            builtin::names().filter(|(api, _)| group_of(api) == name.id.group).map(|(_, kind)| kind).collect();
        if !siblings.is_empty() || !name.id.group.contains('.') {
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
        None
    }

    fn check_namespace(&mut self, kind: Option<&Kind>, has_namespace: bool, parent: Option<&Kind>, at: &FieldPath) {
        let parent_has_none = parent.is_some_and(|parent| !parent.namespaced && !parent.id.is("", "Namespace"));
        if kind.is_some_and(|kind| kind.namespaced) && !has_namespace && parent_has_none {
            self.report(parent::lack_of_namespace(parent, at));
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
}

/// These children, and all that they read, however indirectly.
fn with_their_reads(reads: &BTreeMap<String, Vec<String>>, ids: &[String]) -> BTreeSet<String> {
    let (mut found, mut left) = (HashSet::new(), Vec::from_iter(ids));
    while let Some(id) = left.pop() {
        left.extend(reads.get(id).filter(|_| found.insert(id)).into_iter().flatten());
    }
    found.into_iter().cloned().collect()
}
