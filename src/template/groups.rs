//! Compiles what the call of a group gives its entries. Each argument, and the call's `when`, becomes a hidden var.

use serde_json::{Map, Value as Json};

use super::{
    Compiled, Compiler, Expr, Group, GroupScope, Template, analysis::Slot, arguments::Params, params::read_of_var,
    tree::Call,
};
use crate::{
    definition::{Expression, Place},
    model::FieldPath,
};

impl Compiler {
    /// Gives a map that holds the param if it has a value.
    pub fn group_argument(
        &mut self,
        group: &GroupScope,
        name: &str,
        with: &Map<String, Json>,
        with_at: &FieldPath,
    ) -> Compiled<Template> {
        let argument = self.argument(&group.name, &group.signature, name, with, with_at);
        let body = Template::Value(Expr::of_slot(Slot::Params(Params::OfCall([name.to_owned()].into()))));
        self.finish(Template::Call(Box::new(Call { arguments: vec![argument], body, body_at: with_at.clone() })))
    }

    pub fn group_condition(&mut self, when: &Expression, at: &FieldPath) -> Compiled<Template> {
        let Compiled { value: test, uses } = self.expression(when, at);
        let [then, otherwise] = [true, false].map(|answer| Box::new(Template::Literal(answer.into())));
        Compiled { value: Template::If { test, then, otherwise }, uses }
    }

    /// Reads a hidden var.
    pub fn hidden_var(&mut self, id: &str, place: &Place) -> Compiled<Expr> {
        self.uses.reads.push(read_of_var(id, place));
        self.finish(Expr::of_slot(Slot::Member(Group::Vars, id.to_owned())))
    }
}
