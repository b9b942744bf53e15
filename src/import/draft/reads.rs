//! What an expression of the draft rests on, and the tests that make it wait while any of that is missing.

use std::collections::BTreeSet;

use super::Draft;
use crate::{
    import::expr::{Expr, Node},
    model::KindName,
};

impl Draft<'_> {
    /// Whether the expression has a part that passes the test. The vars that it reads count too, and so does all that
    /// chooses the objects of its inputs.
    pub fn reaches(&self, expr: &Expr, test: &impl Fn(&Node) -> bool) -> bool {
        let (mut waiting, mut seen) = (vec![expr.clone()], BTreeSet::new());
        while let Some(next) = waiting.pop() {
            match next.node() {
                node if test(node) => return true,
                Node::Name(name) if seen.insert(name.clone()) => waiting.extend(self.behind(name)),
                node => waiting.extend(node.parts().into_iter().cloned()),
            }
        }
        false
    }

    /// A var's value, or an input's keys.
    fn behind(&self, name: &str) -> Option<Expr> {
        match name.split_once('.')? {
            ("vars", id) => self.vars.borrow().iter().find(|(name, _)| name == id).map(|(_, value)| value.clone()),
            ("inputs", id) => {
                self.inputs.borrow().iter().find(|input| input.id == id).map(|input| Expr::record(input.keys.clone()))
            }
            _ => None,
        }
    }

    pub fn leads_to(&self, expr: &Expr, name: &Expr) -> bool {
        let name = name.to_string();
        self.reaches(expr, &|node| matches!(node, Node::Name(found) if *found == name))
    }

    /// The inputs that the expression reads, each with its kind.
    pub fn inputs_in(&self, expr: &Expr) -> Vec<(Expr, KindName)> {
        let inputs = self.inputs.borrow();
        let read = inputs.iter().filter(|input| self.leads_to(expr, &input.value));
        read.map(|input| (input.value.clone(), input.kind.clone())).collect()
    }

    /// Whether the expression gives a value even if an object that it reads does not exist.
    pub fn is_lenient(&self, expr: &Expr) -> bool {
        self.reaches(expr, &|node| {
            matches!(node, Node::Optional(_) | Node::Test(_, "defined" | "not defined") | Node::Filter(_, "default", _))
        })
    }

    /// Tests that are missing while it is not known which objects the input stands for. Without them, a `default`
    /// would take that for an absence.
    pub fn resolution(&self, input: &Expr) -> Vec<Expr> {
        let keys = ["namespace", "name", "selector"].into_iter().filter_map(|key| self.key_of(input, key));
        let mut uncertain: Vec<_> = keys.filter(|key| self.may_be_missing(key)).collect();
        if input.is_list() && !uncertain.is_empty() {
            uncertain = vec![input.clone()];
        }
        uncertain.iter().map(|value| value.is_defined().awaited()).collect()
    }

    /// Tests that are missing while the input is.
    pub fn presence(&self, input: &Expr, kind: &KindName) -> Vec<Expr> {
        if input.is_list() { self.resolution(input) } else { vec![existence(input, kind)] }
    }

    fn may_be_missing(&self, expr: &Expr) -> bool {
        match expr.node() {
            Node::Index(..) => {
                !expr.is_same_as(&self.own_namespace()) && !expr.is_same_as(&self.parent().path(&["metadata", "name"]))
            }
            Node::Name(_) => true,
            node => node.parts().into_iter().any(|part| self.may_be_missing(part)),
        }
    }
}

/// It is true of any object of the kind, and missing without one. Under `when` it keeps a `default` from standing in
/// for a whole object that does not exist, which could delete the child.
pub fn existence(object: &Expr, kind: &KindName) -> Expr {
    object.field("kind").compare("==", (&*kind.id.kind).into())
}
