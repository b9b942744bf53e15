//! The types of strings with `${{ }}` in them, of bare expressions, and of the names that loops bind.

use super::{
    checker::{Certainty, Checker, error},
    facts::{Meaning, Usage},
    guards::READS_CONSTANT,
    scope::{Scope, Site},
    types::{Origin, Slot, Sort, Type},
};
use crate::{
    definition::{Location, Written, WrittenText},
    template::{
        is_template,
        syntax::{self, Form, Parsed, Statement, Syntax},
    },
};

impl Checker<'_> {
    /// The compiler reports a syntax error, and what is made of such a text is only good for an editor.
    fn as_parsed<T>(
        &mut self,
        parsed: &Parsed<T>,
        text: &WrittenText<'_>,
        work: impl FnOnce(&mut Self) -> Type,
    ) -> Type {
        self.spend(text.text.len() / 16);
        if !parsed.is_mended {
            return work(self);
        }
        self.at_most(Certainty::Quiet, work);
        Type::Unknown
    }

    fn note_code(&mut self, text: &WrittenText<'_>, is_bare: bool) {
        self.note(|| Some((text.location.clone(), Meaning::Code { text: text.text.to_owned(), is_bare })));
    }

    pub fn string(&mut self, text: &WrittenText<'_>, scope: &Scope) -> Type {
        if !is_template(text.text) {
            return Type::literal(&text.text.into(), text.location.clone());
        }
        self.note_code(text, false);
        let parsed = syntax::text(text.text);
        self.as_parsed(&parsed, text, |this| {
            let mut parts = parsed.tree.iter().filter(|part| !matches!(part, Statement::Raw { is_blank: true }));
            if let (Some(Statement::Emit(only)), None) = (parts.next(), parts.next()) {
                return this.expression(only, Site { scope, text });
            }
            this.statements(&parsed.tree, &mut scope.clone(), text);
            Type::Text
        })
    }

    /// The expression that starts at byte `from` of the string.
    pub fn bare_from(&mut self, text: &WrittenText<'_>, from: usize, scope: &Scope) -> Type {
        self.note_code(text, true);
        let Some(parsed) = syntax::expression(text.text, from) else { return Type::Unknown };
        self.as_parsed(&parsed, text, |this| this.expression(&parsed.tree, Site { scope, text }))
    }

    pub fn bare(&mut self, node: Written<'_>, scope: &Scope) -> Slot {
        let of = node.string().map(|text| self.bare_from(&text, 0, scope)).unwrap_or_default();
        Slot { of, at: node.location() }
    }

    /// Checks a key such as `when`, and gives the names that it asks about.
    pub fn condition(&mut self, node: Option<Written<'_>>, scope: &Scope) -> Vec<String> {
        let Some(node) = node.filter(|node| node.scalar() != Some(&serde_json::Value::Null)) else { return vec![] };
        let (found, mut asked) = self.asking(|this| this.bare(node, scope));
        if node.text().is_none() || found.of.is_written() {
            asked.push(READS_CONSTANT.to_owned());
            asked.sort();
        }
        if !found.of.may_be(Sort::Boolean) {
            let finding =
                error(&found.at, format!("a condition must give a boolean, and this is {}", found.of.describe()));
            self.report_about(&found.of, finding.hint("compare it, or ask whether it `is defined`"));
        }
        asked
    }

    pub fn require_loop(&mut self, list: &Slot) {
        list.of.maps().for_each(|map| self.note_whole(&Type::Map(map.clone()), &list.at));
        self.require(list, &[Sort::List, Sort::Map], "a loop needs a list or a map");
    }

    /// Binds one name to the value, or several to its parts.
    pub fn unpack(&mut self, names: &[(&str, Location)], value: &Type, scope: &Scope) -> Scope {
        if let ([_, (_, second), ..], false) = (names, value.may_be(Sort::List)) {
            let finding = error(second, format!("{} cannot be split into several names", value.describe()));
            self.report(finding.hint("for a map, add `| items`"));
        }
        let part = |position: usize| {
            Type::either(value.alternatives().iter().map(|one| match one {
                Type::Tuple(parts) => parts.get(position).cloned().unwrap_or_default(),
                Type::List(item) => Type::clone(item),
                _ => Type::Unknown,
            }))
        };
        names.iter().enumerate().fold(scope.clone(), |scope, (position, (name, at))| {
            let of = if names.len() == 1 { value.clone() } else { part(position) };
            if !self.spend(scope.len()) {
                return scope;
            }
            let scope = scope.with_local(name, of, at.clone());
            self.mention(at.clone(), name, &scope.to_type(), Usage::Word);
            scope
        })
    }

    fn bind(&mut self, names: &[Syntax], value: &Type, site: Site<'_>) -> Scope {
        let name = |one: &Syntax| site.text.locate(&one.span);
        let names =
            names.iter().filter_map(|one| if let Form::Name(it) = &one.form { Some((&**it, name(one))) } else { None });
        self.unpack(&names.collect::<Vec<_>>(), value, site.scope)
    }

    fn is_shallow(&mut self, of: &Type, levels: usize) -> bool {
        let inner = |one: &Type| match one {
            Type::Map(map) if map.origin == Origin::Written => Some(map.values()),
            Type::List(_) | Type::Items(_) | Type::Tuple(_) => Some(one.item()),
            _ => None,
        };
        let mut inner = of.alternatives().iter().filter_map(inner);
        inner.all(|inner| levels > 0 && self.spend(1) && self.is_shallow(&inner, levels - 1))
    }

    fn statements(&mut self, statements: &[Statement], scope: &mut Scope, text: &WrittenText<'_>) {
        statements.iter().for_each(|statement| self.descend(|this| this.statement(statement, scope, text)));
    }

    fn statement(&mut self, statement: &Statement, scope: &mut Scope, text: &WrittenText<'_>) {
        let site = Site { scope, text };
        match statement {
            Statement::Raw { .. } => {}
            Statement::Emit(value) => {
                let found = self.slot(value, site);
                // `a if b` prints nothing for `none`.
                if !matches!(value.form, Form::Choice { otherwise: None, .. }) || found.of.may_be_any(&Sort::OF_VALUES)
                {
                    self.require_printable(&found);
                }
            }
            Statement::If(test, yes, no) => {
                let (_, asked) = self.asking(|this| this.expression(test, site));
                let mut branches = [scope.clone(), scope.clone()];
                for (branch, inner) in [yes, no].into_iter().zip(&mut branches) {
                    self.under(&asked, |this| this.statements(branch, inner, text));
                }
                self.spend(scope.len());
                *scope = scope.after(&branches);
            }
            Statement::For { names, list, filter, body, otherwise } => {
                let (list, mut asked) = self.asking_for_values(|this| this.slot(list, site));
                self.require_loop(&list);
                let item = list.of.item();
                let inner = self.bind(names, &item, site);
                let chosen =
                    self.asking(|this| filter.as_ref().map(|it| this.expression(it, Site { scope: &inner, text })));
                asked.extend(chosen.1);
                asked.sort();
                self.under(&asked, |this| this.statements(body, &mut inner.in_loop(&item), text));
                self.statements(otherwise, &mut scope.clone(), text);
            }
            Statement::Set(names, value) => {
                // Each `set` can wrap the last, and dropping a type takes a frame of the stack for each level.
                let value = Some(self.expression(value, site)).filter(|of| self.is_shallow(of, 32)).unwrap_or_default();
                *scope = self.bind(names, &value, site);
            }
            Statement::Capture { names, filter, body } => {
                self.statements(body, &mut scope.clone(), text);
                filter.iter().for_each(|filter| _ = self.expression(filter, site));
                *scope = self.bind(names, if names.len() == 1 { &Type::Text } else { &Type::Unknown }, site);
            }
            Statement::Scoped(body) => self.statements(body, &mut scope.clone(), text),
        }
    }
}
