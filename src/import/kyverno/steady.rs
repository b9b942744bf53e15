//! Kyverno deletes nothing when another object than the trigger changes, where the engine would follow that change. And a
//! rule that says "unless there is one already" would have the engine make and delete its object by turns.

use super::child::{Child, Content};
use crate::{
    import::{
        draft::{Draft, existence},
        expr::{Expr, Node},
    },
    model::Shape,
};

/// The `when` of each names all the others.
const MAX_RULES_FOR_AN_OBJECT: usize = 16;

pub struct Steadied {
    pub when: Expr,
    /// No `when` can keep the objects steady, so they must be kept for good.
    pub must_stay: bool,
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

impl Child {
    /// The object or the list that it copies.
    fn copied(&self) -> Option<&Expr> {
        let Content::CopyOf(source) = &self.content else { return None };
        Some(self.for_each.as_ref().filter(|_| source.reads("item")).unwrap_or(source))
    }

    /// Whether the test reads objects among which the generated one may be.
    fn may_read_itself(&self, draft: &Draft<'_>, test: &Expr) -> bool {
        draft.inputs_in(test).iter().any(|(input, kind)| {
            kind.id == self.kind.id
                && may_be_equal(draft.key_of(input, "name").as_ref(), Some(&self.name))
                && may_be_equal(
                    draft.key_of(input, "namespace").as_ref().filter(|it| it.as_str() != Some("*")),
                    self.namespace.as_ref(),
                )
                && self.copied().is_none_or(|copied| !draft.leads_to(copied, input))
        })
    }

    /// Whether an object other than the trigger and the sources has a say in which objects are generated.
    fn is_chosen_by_others(&self, draft: &Draft<'_>, list: Option<&Expr>) -> bool {
        let read = draft.inputs_in(&Expr::list([&self.name].into_iter().chain(&self.namespace).chain(list).cloned()));
        let chooses =
            |input: &Expr| read.iter().any(|(other, _)| !other.is_same_as(input) && draft.leads_to(other, input));
        read.iter().any(|(input, kind)| {
            kind.id != self.kind.id || chooses(input) || self.copied().is_none_or(|it| !draft.leads_to(it, input))
        })
    }

    /// Whether another rule asks for the same object. Two entries must never want it at once.
    fn is_wanted_by_another(&self, draft: &Draft<'_>, all: &[Self]) -> Expr {
        let place = |child: &Self| Expr::list([&child.name].into_iter().chain(&child.namespace).cloned());
        let others = all.iter().filter(|other| !std::ptr::eq(*other, self) && other.for_each.is_none());
        let rivals = others.filter(|other| other.kind.id == self.kind.id && place(other).is_same_as(&place(self)));
        let rivals: Vec<_> = rivals.take(MAX_RULES_FOR_AN_OBJECT).collect();
        draft.report.translate(self.at.clone(), || {
            if rivals.len() == MAX_RULES_FOR_AN_OBJECT {
                return Err(format!("more than the limit of {MAX_RULES_FOR_AN_OBJECT} rules generate this object"));
            }
            Ok(Expr::any(rivals.iter().map(|rival| draft.var(&format!("{} applies", rival.id), rival.when.clone()))))
        })
    }

    /// `id` is that of its entry, and `all` are the children of the definition, with this one among them.
    pub fn steadied(&self, draft: &Draft<'_>, id: &str, all: &[Self]) -> Steadied {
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
        let note = |what| draft.report.note_at(&self.at, what);
        if list.is_some() && tests.iter().copied().chain(list).any(is_circular) {
            note("the rule may read the generated objects themselves, so they are never deleted");
            return Steadied { when: self.when.clone(), must_stay: true };
        }
        let has_unsteady = tests.iter().copied().any(is_unsteady);
        if has_unsteady && list.is_some() || self.is_synchronised && self.is_chosen_by_others(draft, list) {
            note(
                "other objects than the trigger decide what is generated, so a change of those can delete it, where \
                Kyverno would keep it; `onDelete: Orphan` prevents that",
            );
        }
        if !has_unsteady || list.is_some() {
            return Steadied { when: self.when.clone(), must_stay: false };
        }
        note(
            "a condition reads other objects than the trigger, so it counts only until the generated one is made; \
            after that it deletes nothing, even if an edit of the trigger makes it false",
        );
        let exists = Expr::name(format!("children.{id}"), Shape::Any).is_defined();
        let is_contested = self.is_wanted_by_another(draft, all);
        let steady = |test: &Expr| match is_contested.as_bool() {
            _ if !is_unsteady(test) => test.clone(),
            Some(false) => Expr::any([exists.clone(), test.clone()]),
            _ => Expr::any([test.clone(), Expr::all([exists.clone(), is_contested.negated()])]),
        };
        Steadied { when: Expr::all(tests.into_iter().map(steady)), must_stay: false }
    }
}
