//! The entry for what a policy generates, in either of its formats.

use super::policy::Policy;
use crate::{
    definition::Written,
    import::{
        draft::{Draft, api_version, existence, identifier},
        expr::{Expr, Node},
    },
    model::{KindName, Shape},
};

pub enum Content {
    /// What is written out. The entry's kind, name and namespace win over any in it.
    Data(Expr),
    /// An object from the cluster.
    CopyOf(Expr),
}

/// Where a copy comes from.
pub struct Source {
    pub namespace: Option<Expr>,
    /// Whether the copy has the source's name.
    pub has_same_name: Expr,
}

pub struct Child<'a> {
    pub at: Written<'a>,
    pub id: String,
    pub when: Expr,
    pub for_each: Option<Expr>,
    pub is_synchronised: bool,
    pub kind: KindName,
    pub namespace: Option<Expr>,
    pub name: Expr,
    pub content: Content,
    pub source: Option<Source>,
}

/// `first`, then the entries of the map that those do not replace. A map that is computed is merged in.
fn laid_over(first: Vec<(&str, Option<Expr>)>, map: Option<&Expr>) -> Expr {
    let mut entries: Vec<_> =
        first.iter().filter_map(|(key, value)| Some((Expr::verbatim(*key), value.clone()?))).collect();
    match map.map(|map| (map, map.node())) {
        Some((_, Node::Map(rest))) => {
            entries.extend(rest.iter().filter(|(key, _)| first.iter().all(|(own, _)| key.key() != Some(own))).cloned());
        }
        Some((computed, _)) if computed.literal().is_none() => {
            entries.insert(0, (Expr::verbatim("$merge"), computed.bare()))
        }
        _ => {}
    }
    Expr::map(entries)
}

/// Only what is written out can rule it out.
fn may_be_equal(input: Option<&Expr>, generated: Option<&Expr>) -> bool {
    let (Some(fixed), Some(generated)) = (input.and_then(Expr::as_str), generated) else { return true };
    match generated.node() {
        Node::Text(parts) => parts.iter().filter_map(Expr::as_str).all(|part| fixed.contains(part)),
        _ => generated.as_str().is_none_or(|text| text == fixed),
    }
}

fn conjuncts(test: &Expr) -> Vec<&Expr> {
    if let Node::Binary(left, "and", right) = test.node() {
        [conjuncts(left), conjuncts(right)].concat()
    } else {
        vec![test]
    }
}

/// Whether the test is one that is never false, and only makes the entry wait for an input.
fn is_guard(draft: &Draft<'_>, test: &Expr) -> bool {
    matches!(test.node(), Node::Call("wait_for", _))
        || draft.inputs_in(test).iter().any(|(input, kind)| test.is_same_as(&existence(input, kind)))
}

impl Child<'_> {
    fn object(&self, draft: &Draft<'_>) -> Expr {
        let (Content::Data(base) | Content::CopyOf(base)) = &self.content;
        let mut namespace = draft.namespace(&self.kind, self.namespace.clone());
        let is_written_out = |map: &Expr| matches!(map.node(), Node::Map(_));
        if !(is_written_out(base) && base.entry("metadata").is_none_or(is_written_out)) {
            // What is merged in may have a namespace of its own.
            namespace =
                namespace.or_else(|| self.namespace.clone().filter(|_| draft.is_namespaced(&self.kind) != Some(false)));
        }
        let metadata =
            laid_over(vec![("name", Some(self.name.clone())), ("namespace", namespace)], base.entry("metadata"));
        let identity = vec![
            ("apiVersion", Some((&*api_version(&self.kind)).into())),
            ("kind", Some((&*self.kind.id.kind).into())),
            ("metadata", Some(metadata)),
        ];
        laid_over(identity, Some(base)).at(self.at.location())
    }

    /// Kyverno does not copy an object onto itself.
    fn is_elsewhere(&self, draft: &Draft<'_>) -> Expr {
        let Some(Source { namespace, has_same_name }) = &self.source else { return true.into() };
        let none = Expr::from("");
        let (target, source) = (self.namespace.as_ref().unwrap_or(&none), namespace.as_ref().unwrap_or(&none));
        let is_same = draft.is_namespaced(&self.kind) == Some(false) || target.is_same_as(source);
        Expr::all([if is_same { true.into() } else { target.is_equal_to(source) }, has_same_name.clone()]).negated()
    }

    /// Whether the test reads objects among which the generated one may be.
    fn may_read_itself(&self, draft: &Draft<'_>, test: &Expr) -> bool {
        let copied = match &self.content {
            Content::CopyOf(source) => Some(self.for_each.as_ref().filter(|_| source.reads("item")).unwrap_or(source)),
            Content::Data(_) => None,
        };
        draft.inputs_in(test).iter().any(|(input, kind)| {
            kind.id == self.kind.id
                && may_be_equal(draft.key_of(input, "name").as_ref(), Some(&self.name))
                && may_be_equal(
                    draft.key_of(input, "namespace").as_ref().filter(|it| it.as_str() != Some("*")),
                    self.namespace.as_ref(),
                )
                && copied.is_none_or(|copied| !draft.leads_to(copied, input))
        })
    }

    /// Kyverno deletes nothing when another object than the trigger changes. And a rule that says "unless there is one
    /// already" would have the engine make and delete the object by turns. Gives the `when` that prevents both, and
    /// whether the objects must be kept for good instead.
    fn steadied(&self, draft: &Draft<'_>, id: &str) -> (Expr, bool) {
        let (mut tests, mut list) = (conjuncts(&self.when), self.for_each.as_ref());
        while let Some(Node::If { test, then, otherwise }) = list.map(Expr::node)
            && otherwise.is_constant()
        {
            tests.extend(conjuncts(test));
            list = Some(then);
        }
        let is_circular = |test: &Expr| !is_guard(draft, test) && self.may_read_itself(draft, test);
        let is_unsteady = |test: &Expr| {
            is_circular(test) || self.is_synchronised && !is_guard(draft, test) && !draft.inputs_in(test).is_empty()
        };
        let note = |what| draft.report.note(self.at, what);
        if list.is_some() && tests.iter().copied().chain(list).any(is_circular) {
            note("the rule may read the generated objects themselves, so they are never deleted");
            return (self.when.clone(), true);
        }
        if !tests.iter().copied().any(is_unsteady) {
            return (self.when.clone(), false);
        }
        if list.is_some() {
            note(
                "a condition reads other objects than the trigger, so a change of those can delete the generated ones, \
                where Kyverno would keep them; `onDelete: Orphan` prevents that",
            );
            return (self.when.clone(), false);
        }
        note("a condition reads other objects than the trigger, so it counts only until the generated one is made");
        let exists = Expr::name(format!("children.{id}"), Shape::Any).is_defined();
        let steady =
            |test: &Expr| Expr::any(is_unsteady(test).then(|| exists.clone()).into_iter().chain([test.clone()]));
        (Expr::all(tests.into_iter().map(steady)), false)
    }

    pub fn add_to(self, policy: &Policy<'_>, draft: &Draft<'_>) {
        let (report, at) = (draft.report, self.at);
        let target = self.namespace.as_ref().and_then(Expr::as_str);
        if policy.namespace().zip(target).is_some_and(|(own, target)| own != target) {
            report.refuse(at, "a namespaced policy cannot generate anything in another namespace");
        }
        if !self.is_synchronised {
            report.note(
                at,
                "without `synchronize` the object is never changed or deleted, but it is made again if it is lost",
            );
        } else if matches!(self.content, Content::CopyOf(_)) && self.for_each.is_none() {
            report.note(at, "the copies stay if their source is deleted, where Kyverno would delete them");
        }
        let is_taken =
            |id: &str| draft.children.borrow().iter().any(|child| child.entry("id").and_then(Expr::key) == Some(id));
        let id = identifier(&self.id, is_taken);
        let (when, must_stay) = self.steadied(draft, &id);
        let when = Expr::all([when, self.is_elsewhere(draft)]);
        let entry = Expr::record([
            ("id", Some(Expr::verbatim(id))),
            ("forEach", self.for_each.as_ref().map(Expr::bare)),
            ("when", (when.as_bool() != Some(true)).then(|| when.bare())),
            ("ownership", (!self.is_synchronised).then(|| Expr::verbatim("CreateOnly"))),
            ("onDelete", (!self.is_synchronised || must_stay).then(|| Expr::verbatim("Orphan"))),
            ("object", Some(self.object(draft))),
        ]);
        let owners = entry.path(&["object", "metadata", "ownerReferences"]);
        if entry.entry("onDelete").is_some() && matches!(owners.node(), Node::List(_)) {
            report.note(at, "with `onDelete: Orphan` the engine leaves out an owner reference to the trigger");
        }
        policy.generated.borrow_mut().push(self.kind);
        draft.children.borrow_mut().push(entry.at(at.location()));
    }
}

pub fn note_existing(policy: &Policy<'_>, at: Written<'_>, generates_for_existing: Option<bool>) {
    if generates_for_existing != Some(true) {
        policy
            .report
            .note(at, "the definition also acts on the objects that already exist, as with `generateExisting`");
    }
}
