//! A checked, compiled definition: its templates, their order, and the kinds and rights that it needs.

mod build;
mod catalog;
mod child;
mod crd;
mod edit;
mod edit_library;
mod fit;
mod library;
mod load;
pub mod pulled;
mod reads;
mod renames;
pub mod rights;
mod safeguards;
pub mod scenario;
mod schemas;
mod secrecy;
mod shipped;
mod unbraked;
mod written_nulls;

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
    sync::Arc,
};

use serde_json::Value;

pub use catalog::Catalog;
pub use child::{Child, Kinds};
pub use crd::{ParentSchema, ready_column};
pub use library::{Libraries, Library, Pieces};
pub use load::{Loaded, Part, Rules};
pub use renames::{PreviousName, written_previous_names};
pub use safeguards::{Amount, Brake, Rollout, RolloutStep};
pub use secrecy::Secrecy;
pub use unbraked::lack_of_brake;

use crate::{
    definition::{Builtin, OnUnselect, Ownership, ServiceAccount},
    model::{
        Digest, EngineClass, Kind, KindName, Object, Predecessor, Selector, ShortDigest, names::Slug, whole_cluster,
    },
    template::{Expr, Template},
};

/// One revision of a definition, compiled.
#[derive(Debug)]
pub struct Program {
    pub name: String,
    pub slug: Slug,
    pub previous_names: Vec<PreviousName>,
    /// The tool whose objects it adopts.
    pub predecessor: Option<Predecessor>,
    /// Of the whole spec. Equal digests mean the same behaviour.
    pub digest: Digest,
    /// Of the spec without `rollout`, `brake` and `suspend`, which say only when the rest takes effect, and
    /// without `previousNames` and `class`, so that a rename or a move keeps its revisions.
    pub revision: ShortDigest,
    pub parent: Parent,
    pub inputs: Vec<Input>,
    pub vars: BTreeMap<String, Var>,
    pub preconditions: Vec<Precondition>,
    /// Ordinary and `beforeDelete` entries, each after those that it depends on or reads.
    pub children: Vec<Child>,
    /// `None` leaves the parent's status to someone else.
    pub status: Option<Status>,
    pub allow_namespaces: Vec<wildmatch::WildMatch>,
    pub service_account: Option<ServiceAccount>,
    pub suspend: bool,
    pub rollout: Option<Rollout>,
    pub brake: Option<Brake>,
    /// Whether writing status can change what the templates give.
    pub reads_own_status: bool,
    /// Whether some template reads all the labels of an object, rather than single ones.
    pub reads_whole_labels: bool,
    pub secrecy: Secrecy,
    pub pieces: Pieces,
    pub class: EngineClass,
}

/// A newer version of a definition that cannot run yet, as far as it matters to the one that runs in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Successor {
    pub adds_before_delete: bool,
}

#[derive(Debug)]
pub struct Parent {
    pub kind: KindName,
    pub selector: Selector,
    pub namespaces: Vec<String>,
    pub when: Option<Expr>,
    pub on_unselect: OnUnselect,
    /// The CustomResourceDefinition to keep.
    pub crd: Option<Value>,
    pub delete_when: Option<Expr>,
    /// The ids of the children that `deleteWhen` reads, and of all that those rest on.
    pub rests_on: BTreeSet<String>,
}

impl Parent {
    /// What a definition without the key has.
    fn whole_cluster() -> Self {
        Self {
            kind: whole_cluster::kind().name(),
            selector: Selector::default(),
            namespaces: vec![],
            when: None,
            on_unselect: OnUnselect::Release,
            crd: None,
            delete_when: None,
            rests_on: BTreeSet::new(),
        }
    }

    fn known_kind(&self, catalog: &Catalog) -> Option<Arc<Kind>> {
        self.kind.id.is_whole_cluster().then(whole_cluster::kind).or_else(|| catalog.find(&self.kind))
    }

    /// The facts of its kind, as far as they can be told without a cluster.
    pub fn likely_kind(&self, catalog: &Catalog) -> Arc<Kind> {
        self.known_kind(catalog).unwrap_or_else(|| catalog.find_or_guess(&self.kind))
    }
}

/// How long a member's value can be reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reuse {
    #[default]
    WholePlan,
    UntilChildrenChange,
    /// It reads `item` or another name of the place where it is used.
    Never,
}

#[derive(Debug)]
pub struct Var {
    pub template: Template,
    pub reuse: Reuse,
}

#[derive(Debug)]
pub struct Input {
    pub id: String,
    pub api: Api,
    pub kind: Template,
    pub namespace: Option<Template>,
    pub pick: Pick,
    pub for_each: Option<Template>,
    pub skips_errors: bool,
    pub optional: bool,
    pub reuse: Reuse,
}

#[derive(Debug)]
pub enum Api {
    Version(Template),
    Group(Template),
}

#[derive(Debug)]
pub enum Pick {
    Name(Template),
    Selector { template: Template, literal: bool },
}

#[derive(Debug)]
pub struct Precondition {
    pub require: Expr,
    pub reason: Template,
    pub message: Template,
    pub hold_status: bool,
}

#[derive(Debug)]
pub struct Status {
    pub fields: Option<Template>,
    pub conditions: Vec<Condition>,
    pub builtin: Vec<Builtin>,
    /// The parts that the kind's own controller writes. They are neither written nor removed.
    pub reserved: Vec<Builtin>,
    /// Whether some loop has `onError: Skip`. Other definitions know nothing of `Skipped`, which may be anyone's.
    pub can_skip: bool,
}

#[derive(Debug)]
pub struct Condition {
    pub r#type: String,
    pub remove_when: Option<Expr>,
    pub cases: Vec<Case>,
}

#[derive(Debug)]
pub struct Case {
    pub when: Option<Expr>,
    pub status: Template,
    pub reason: Template,
    pub message: Template,
}

/// What a revision consists of.
pub fn revision_spec(spec: &Value) -> Value {
    let mut spec = spec.clone();
    spec.as_object_mut().into_iter().for_each(|spec| {
        spec.retain(|key, _| !matches!(&**key, "rollout" | "brake" | "suspend" | "previousNames" | "class"))
    });
    spec
}

impl Program {
    /// Whether an object that the entry finds in its place may become its child.
    pub fn may_adopt(&self, child: &Child) -> bool {
        child.adopt || self.predecessor.is_some()
    }

    /// Without one, it runs once for the cluster.
    pub fn has_parent(&self) -> bool {
        self.served_parent_kind().is_some()
    }

    /// The kind that the server must have for there to be any parents.
    pub fn served_parent_kind(&self) -> Option<&KindName> {
        Some(&self.parent.kind).filter(|kind| !kind.id.is_whole_cluster())
    }

    /// Why it is more likely an edit that has lost some lines than a new version of the earlier one.
    pub fn loss_since<P: Deref<Target = Self>>(&self, earlier: impl FnOnce() -> Option<P>) -> Option<String> {
        let earlier = (!self.has_parent() || self.pieces.has_plain_use()).then(earlier)??;
        if earlier.has_parent() && !self.has_parent() {
            return Some("spec.parent is gone; to run once for the cluster, write a definition of another name".into());
        }
        let piece = self.pieces.lost_since(&earlier.pieces)?;
        Some(format!("spec.libraries is gone, but `$use: {piece}` is still there"))
    }

    /// Its own, and those of its previous names.
    pub fn slugs(&self) -> impl Iterator<Item = &Slug> {
        [&self.slug].into_iter().chain(self.previous_names.iter().map(|previous| &previous.slug))
    }

    pub fn child(&self, id: &str) -> Option<&Child> {
        self.children.iter().find(|child| child.id == id)
    }

    /// The namespace and name of its `serviceAccount`.
    pub fn account(&self) -> Option<(&str, &str)> {
        self.service_account.as_ref().map(|account| (account.namespace.as_str(), account.name.as_str()))
    }

    /// Whether the object, of the parent's kind, is one of this definition's parents.
    pub fn selects(&self, object: &Object) -> bool {
        self.parent.selector.matches(object) && self.covers_namespace(object.namespace())
    }

    pub fn covers_namespace(&self, namespace: Option<&str>) -> bool {
        let namespaces = &self.parent.namespaces;
        namespaces.is_empty() || namespace.is_none_or(|namespace| namespaces.iter().any(|one| one == namespace))
    }

    /// Whether a parent at home in one namespace can have children in another.
    pub fn may_write_in(&self, namespace: &str, home: Option<&str>) -> bool {
        let mut literal = self.children.iter().filter_map(|child| child.metadata("namespace")?.literal_text());
        home == Some(namespace)
            || literal.any(|one| one == namespace)
            || self.allow_namespaces.iter().any(|glob| glob.matches(namespace))
    }

    /// Whether its inputs and children are watched only where it says, so that its account needs only RoleBindings.
    pub fn names_its_namespaces(&self) -> bool {
        self.service_account.is_some() && !self.parent.namespaces.is_empty()
    }

    /// What to tell whoever watches only these namespaces, if an input asks for all.
    pub fn warning_of_partial_lists(&self, watched: &[String]) -> Option<String> {
        let asks_for_all = |input: &&Input| input.namespace.as_ref().and_then(Template::literal_text) == Some("*");
        let ids: Vec<_> = self.inputs.iter().filter(asks_for_all).map(|input| format!("inputs.{}", input.id)).collect();
        (!ids.is_empty() && !watched.is_empty() && !self.names_its_namespaces()).then(|| {
            format!(
                "`namespace: '*'` in {} lists only the watched namespaces ({}); children, patches and status are \
                 written from that part",
                ids.join(", "),
                watched.join(", ")
            )
        })
    }

    /// The kinds of the children that the engine makes.
    pub fn owned_kinds(&self) -> BTreeSet<&KindName> {
        self.children
            .iter()
            .filter(|child| child.ownership != Ownership::Patch)
            .flat_map(|child| child.kinds.iter())
            .collect()
    }

    /// The kinds that must be served before the definition starts. Those whose CRDs it makes itself cannot be.
    pub fn required_kinds(&self) -> BTreeSet<KindName> {
        let children = self.children.iter().filter(|child| !child.optional);
        let children = children.flat_map(|child| child.kinds.iter().filter(|name| !self.ships(name, Some(child))));
        let inputs = self.inputs.iter().filter(|input| !input.optional).filter_map(Input::literal_kind);
        let inputs = inputs.filter(|name| !self.ships(name, None));
        children.cloned().chain(inputs).chain(self.served_parent_kind().cloned()).collect()
    }

    /// Whether its status is the one that tells if a parent is ready, rather than an addition to another controller's.
    pub fn speaks_for_its_parents(&self) -> bool {
        let writes_ready = |status: &Status| {
            status.builtin.contains(&Builtin::Ready) || status.conditions.iter().any(|rule| rule.r#type == "Ready")
        };
        self.parent.crd.is_some() || self.status.as_ref().is_some_and(writes_ready)
    }

    pub fn has_before_delete(&self) -> bool {
        self.children.iter().any(|child| child.before_delete)
    }

    /// Whether every parent needs a finalizer, whatever its children turn out to be.
    pub fn orders_deletion(&self) -> bool {
        self.parent.on_unselect == OnUnselect::Delete
            || self.children.iter().any(|child| child.before_delete || child.goes_in_order())
    }
}

impl Input {
    pub fn literal_kind(&self) -> Option<KindName> {
        let (Api::Version(api) | Api::Group(api)) = &self.api;
        Some(self.kind_name(api.literal_text()?, self.kind.literal_text()?))
    }

    /// The kind, given the rendered `apiVersion` or `group`.
    pub fn kind_name(&self, api: &str, kind: &str) -> KindName {
        match self.api {
            Api::Version(_) => KindName::new(api, kind),
            Api::Group(_) => crate::model::GroupKind::new(api, kind).preferred(),
        }
    }
}
