//! The types of operators and literals.

use std::sync::Arc;

use super::{
    checker::{Checker, error, warning},
    facts::{Meaning, Usage},
    guards::{TELLS_TYPES, casts_doubt},
    scope::Site,
    types::{Choices, Field, Map, Origin, Slot, Sort, Type},
};
use crate::template::syntax::{Form, Operator, Syntax};

/// minijinja counts with booleans too.
const COUNTABLE: [Sort; 2] = [Sort::Number, Sort::Boolean];

impl Checker<'_> {
    pub fn expression(&mut self, syntax: &Syntax, site: Site<'_>) -> Type {
        self.descend(|this| this.infer(syntax, site))
    }

    pub fn slot(&mut self, syntax: &Syntax, site: Site<'_>) -> Slot {
        Slot { of: self.expression(syntax, site), at: site.text.locate(&syntax.span) }
    }

    fn infer(&mut self, syntax: &Syntax, site: Site<'_>) -> Type {
        match &syntax.form {
            Form::Name(name) => self.name(name, &syntax.span, site),
            Form::Constant(value) => Type::literal(value, site.text.locate(&syntax.span)),
            Form::Member { of, key } => {
                let of = self.expression(of, site);
                self.member(&of, key, Some(&syntax.span), site)
            }
            Form::Slice { of, bounds } => {
                bounds.iter().for_each(|bound| _ = self.expression(bound, site));
                same_sort(&self.expression(of, site))
            }
            Form::Not(operand) => {
                self.expression(operand, site);
                Type::Boolean
            }
            Form::Negative(operand) => {
                let operand = self.slot(operand, site);
                self.require(&operand, &COUNTABLE, "only a number can be negative");
                Type::Number
            }
            Form::Binary(Operator::And | Operator::Or, left, right) => {
                let (left, asked) = self.asking(|this| this.expression(left, site));
                let right = self.under(&asked, |this| this.expression(right, site));
                // In `flag and 443 or 80`, the flag only picks the result.
                let is_mixed = Sort::OF_VALUES.iter().any(|sort| left.may_be(*sort) != right.may_be(*sort));
                Type::either(
                    [left, right].into_iter().chain((is_mixed || casts_doubt(&asked)).then_some(Type::Unknown)),
                )
            }
            Form::Binary(operator, left, right) => {
                self.asked.extend(left.text().filter(|_| *operator == Operator::In).map(str::to_owned));
                let (left, right) = (self.slot(left, site), self.slot(right, site));
                self.binary(*operator, &left, &right)
            }
            Form::Chain(operands) => {
                operands.iter().for_each(|operand| _ = self.expression(operand, site));
                Type::Boolean
            }
            Form::Choice { test, then, otherwise } => {
                let (_, asked) = self.asking(|this| this.expression(test, site));
                // A list that a switch may empty casts doubt on the body of its loop.
                self.asked.extend(casts_doubt(&asked).then(|| TELLS_TYPES.to_owned()));
                self.under(&asked, |this| {
                    let then = this.expression(then, site);
                    let otherwise = otherwise.as_ref().map_or(Type::None, |other| this.expression(other, site));
                    Type::either([then, otherwise].into_iter().chain(casts_doubt(&asked).then_some(Type::Unknown)))
                })
            }
            Form::Call(call) => self.call(call, &syntax.span, site),
            Form::List(items) => Type::Items(items.iter().map(|item| self.slot(item, site)).collect()),
            Form::Map(entries) => self.map_literal(entries, site),
            Form::Other => Type::Unknown,
        }
    }

    fn map_literal(&mut self, entries: &[(Syntax, Syntax)], site: Site<'_>) -> Type {
        let mut map = Map { origin: Origin::Written, ..Map::default() };
        for (key, value) in entries {
            let (key, Slot { of, at }) = ((key.text(), self.slot(key, site)), self.slot(value, site));
            match key {
                (Some(name), Slot { at: declared, .. }) => {
                    let field = Field { declared: Some(declared), value_at: Some(at), ..Field::of(of) };
                    map.fields.insert(name.to_owned(), Arc::new(field));
                }
                (None, _) => map.others = Some(Type::either(map.others.take().into_iter().chain([of]))),
            }
        }
        map.into()
    }

    /// Reports a value that is certain to be of none of these sorts, and tells whether it may be.
    pub fn require(&mut self, found: &Slot, sorts: &[Sort], why: &str) -> bool {
        let may_be = found.of.may_be_any(sorts);
        if !may_be {
            self.report_about(&found.of, error(&found.at, format!("{why}, and this is {}", found.of.describe())));
        }
        may_be
    }

    pub fn require_printable(&mut self, found: &Slot) {
        if !found.of.may_be_any(&Sort::PRINTABLE) {
            let finding = error(&found.at, format!("{} cannot be part of a string", found.of.describe()));
            self.report_about(&found.of, finding.hint("use `tojson`, `toyaml` or `join`"));
        }
    }

    fn binary(&mut self, operator: Operator, left: &Slot, right: &Slot) -> Type {
        let both = |sorts: &[Sort]| left.of.may_be_any(sorts) && right.of.may_be_any(sorts);
        let sorts = || format!("{} and {}", left.of.describe(), right.of.describe());
        match operator {
            Operator::Equality => self.compare(left, right),
            Operator::Order if !left.of.shares_sort_with(&right.of) => {
                self.report(error(&right.at, format!("{} have no order", sorts())).hint("convert one, as with `int`"))
            }
            Operator::In => self.contains(left, right),
            Operator::Concat => {
                [left, right].into_iter().for_each(|part| self.require_printable(part));
                return Type::Text;
            }
            Operator::Add => {
                let sums = [
                    both(&COUNTABLE).then(|| whole_or_not(&left.of, &right.of)),
                    both(&[Sort::Text]).then_some(Type::Text),
                    both(&[Sort::List]).then(|| joined(&left.of, &right.of)),
                ];
                if sums.iter().any(Option::is_some) {
                    let is_unknown = left.of.is_partly_unknown() && right.of.is_partly_unknown();
                    return if is_unknown { Type::Unknown } else { Type::either(sums.into_iter().flatten()) };
                }
                let hint = "join strings with `~`, and maps with `merge`";
                self.report(error(&right.at, format!("{} cannot be added", sorts())).hint(hint));
                return Type::Unknown;
            }
            Operator::Multiply => {
                let may_repeat = [left, right].iter().any(|side| side.of.may_be_any(&[Sort::Text, Sort::List]));
                return if may_repeat { Type::Unknown } else { whole_or_not(&left.of, &right.of) };
            }
            Operator::Arithmetic => {
                [left, right].into_iter().for_each(|side| _ = self.require(side, &COUNTABLE, "this takes a number"));
                return Type::Number;
            }
            Operator::Order | Operator::And | Operator::Or => {}
        }
        Type::Boolean
    }

    fn contains(&mut self, part: &Slot, whole: &Slot) {
        self.note_whole(&part.of, &part.at);
        match &whole.of {
            Type::Items(items) if !self.spend(items.len()) => {}
            // Such a list may well name one value in two spellings.
            Type::Items(items) if items.iter().any(|item| item.of.shares_sort_with(&part.of)) => items
                .iter()
                .filter(|item| item.of.may_be(Sort::Text))
                .for_each(|item| self.compare_choice(&part.of, item)),
            Type::Items(items) => items.iter().take(1).for_each(|item| self.compare(part, item)),
            Type::List(item) => self.compare(&Slot { of: Type::clone(item), at: whole.at.clone() }, part),
            Type::Map(_) => {
                if let Type::Literal(literal) = &part.of
                    && let Some(name) = literal.0.as_str()
                {
                    self.mention(literal.1.clone(), name, &whole.of, Usage::Word);
                } else {
                    self.note(|| Some((part.at.clone(), Meaning::ComputedKey(whole.of.clone()))));
                }
            }
            _ => {}
        }
    }

    /// A comparison that is always false still runs, so it gets only a warning.
    pub fn compare(&mut self, left: &Slot, right: &Slot) {
        if left.of.shares_sort_with(&right.of) {
            [left, right].into_iter().for_each(|side| self.note_whole(&side.of, &side.at));
        }
        let has_value = |side: &Slot| side.of.may_be_any(&Sort::OF_VALUES);
        let are_countable = left.of.may_be_any(&COUNTABLE) && right.of.may_be_any(&COUNTABLE);
        if has_value(left) && has_value(right) && !are_countable && !left.of.shares_sort_with(&right.of) {
            let message = format!("{} never equals {}", left.of.describe(), right.of.describe());
            return self.report(warning(&right.at, message).hint("check the quotes, or convert one side"));
        }
        self.compare_choice(&left.of, right);
        self.compare_choice(&right.of, left);
    }

    fn compare_choice(&mut self, of: &Type, other: &Slot) {
        let Type::Literal(literal) = &other.of else { return };
        let (Some(text), at) = (literal.0.as_str(), &literal.1) else { return };
        let choices =
            || of.alternatives().iter().filter_map(|one| if let Type::Choice(it) = one { Some(it) } else { None });
        if choices().next().is_none() {
            return;
        }
        let is_new = |one: &&Arc<Choices>| !self.compared.iter().any(|known| Arc::ptr_eq(known, one));
        self.compared.extend(choices().filter(is_new).cloned().collect::<Vec<_>>());
        self.note(|| Some((at.clone(), Meaning::Value(of.clone()))));
        let may_equal = of.alternatives().iter().any(|one| match one {
            Type::Choice(choices) => text.is_empty() || choices.allows(text),
            Type::Literal(own) => own.0 == text,
            other => other.may_be(Sort::Text),
        });
        if !may_equal {
            let finding = warning(at, format!("the other side is never `{text}`"));
            self.report(finding.suggest(text, choices().flat_map(|choices| choices.names())));
        }
    }
}

fn whole_or_not(left: &Type, right: &Type) -> Type {
    let is_whole = |of: &Type| matches!(of, Type::Integer) || matches!(of, Type::Literal(it) if it.0.is_i64());
    if is_whole(left) && is_whole(right) { Type::Integer } else { Type::Number }
}

fn joined(left: &Type, right: &Type) -> Type {
    match (left, right) {
        (Type::Items(left), Type::Items(right)) if left.len() + right.len() < 1000 => {
            Type::Items([&left[..], &right[..]].concat().into())
        }
        _ => Type::list(left.item().or(right.item())),
    }
}

/// A part of a list or a text, or all of it in another order.
pub fn same_sort(of: &Type) -> Type {
    Type::either(of.alternatives().iter().map(|one| match one {
        Type::List(_) | Type::Items(_) | Type::Tuple(_) => Type::list(one.item()),
        Type::Text | Type::Choice(_) => Type::Text,
        _ => Type::Unknown,
    }))
}

pub fn pairs(of: &Type) -> Type {
    Type::list(Type::Tuple([Type::Text, of.values()].into()))
}
