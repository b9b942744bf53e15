//! Checks the calls of helpers, filters, tests and methods against their signatures.

use std::ops::Range;

use super::{
    checker::{Checker, error},
    facts::Meaning,
    guards::TELLS_TYPES,
    scope::Site,
    signatures::Signature,
    types::{Slot, Sort, Type},
};
use crate::template::syntax::{Call, Role, Syntax};

const TYPE_TESTS: [&str; 9] =
    ["boolean", "float", "int", "integer", "iterable", "mapping", "number", "sequence", "string"];

/// A call with the types of its arguments.
pub struct Applied<'c> {
    pub call: &'c Call,
    pub positional: Vec<Slot>,
    pub named: Vec<Slot>,
    pub site: Site<'c>,
}

impl Applied<'_> {
    pub fn of(&self, position: usize) -> Type {
        self.positional.get(position).map(|slot| slot.of.clone()).unwrap_or_default()
    }

    pub fn named(&self, name: &str) -> Option<(&Syntax, &Slot)> {
        let all = self.call.named.iter().zip(&self.named);
        all.filter(|((its, _), _)| its == name).map(|((_, syntax), slot)| (syntax, slot)).next()
    }

    pub fn text(&self, position: usize) -> Option<&str> {
        self.call.positional.get(position)?.text()
    }
}

impl Checker<'_> {
    pub fn call(&mut self, call: &Call, span: &Range<usize>, site: Site<'_>) -> Type {
        let name = call.name.as_str();
        let is_guard = match call.role {
            Role::Test => matches!(name, "defined" | "undefined"),
            role => role == Role::Filter && matches!(name, "default" | "d"),
        };
        let positional = call.positional.iter().enumerate().map(|(position, argument)| match position {
            0 if is_guard => self.guarded(|this| this.slot(argument, site)),
            _ => self.slot(argument, site),
        });
        let positional = positional.collect();
        let named = call.named.iter().map(|(_, argument)| self.slot(argument, site)).collect();
        call.spread.iter().for_each(|arguments| _ = self.expression(arguments, site));
        let (applied, signature) = (Applied { call, positional, named, site }, Signature::find(call.role, name));
        let of = signature.map(|signature| self.result(&applied, signature)).unwrap_or_default();
        self.note(|| {
            let whole = site.text.locate_whole(span).map(|at| Slot { of: of.clone(), at });
            Some((
                site.text.try_locate(&call.name_span)?,
                Meaning::Operation { role: call.role, signature, call: whole },
            ))
        });
        self.note_arguments(&applied, span, signature);
        of
    }

    fn result(&mut self, applied: &Applied<'_>, signature: &Signature) -> Type {
        let special = match applied.call.role {
            _ if !applied.call.spread.is_empty() || !self.check_arguments(applied, signature) => None,
            Role::Test => {
                self.test(signature.name, &applied.positional);
                None
            }
            Role::Method => self.method(applied),
            _ => self.on_lists(applied).or_else(|| self.on_maps(applied)),
        };
        self.note_whole_arguments(applied, signature, special.is_some());
        special.unwrap_or_else(|| signature.result())
    }

    /// Notes the arguments on whose keys the result may depend. `is_followed` says that their types go on in the result's.
    fn note_whole_arguments(&mut self, applied: &Applied<'_>, signature: &Signature, is_followed: bool) {
        let loses_keys = match signature.name {
            "count" | "length" => false,
            "default" | "d" | "attr" | "get" | "pick" | "omit" | "condition" | "kstatus" => !is_followed,
            "dictsort" | "items" | "merge" | "values" => true,
            "map" => applied.named("attribute").is_none(),
            name if applied.call.role == Role::Test => {
                !TYPE_TESTS.contains(&name) && !matches!(name, "defined" | "undefined" | "none")
            }
            // A filter for lists goes through the keys of a map.
            _ => !is_followed || applied.of(0).maps().next().is_some(),
        };
        for (position, argument) in applied.positional.iter().chain(&applied.named).enumerate() {
            let is_object =
                position == 0 && signature.name == "match_labels" && argument.of.field("metadata").is_some();
            let is_operand =
                position > 0 && (signature.name.starts_with("select") || signature.name.starts_with("reject"));
            if loses_keys && !is_object || is_operand {
                self.note_whole(&argument.of, &argument.at);
            }
        }
    }

    fn note_arguments(&mut self, applied: &Applied<'_>, span: &Range<usize>, signature: Option<&'static Signature>) {
        let Applied { call, site, .. } = applied;
        self.note(|| {
            let (signature, brackets) = (signature?, site.text.locate_whole(&(call.name_span.end..span.end))?);
            let position = |name: &str| signature.params.iter().position(|param| param.name == name);
            let named = call.named.iter().zip(&applied.named).map(|((name, _), slot)| (slot, position(name)));
            let all = applied.positional.iter().zip((0..).map(Some)).chain(named);
            let starts = all.map(|(slot, position)| (slot.at.span.start, position.unwrap_or(usize::MAX))).collect();
            brackets.text().starts_with('(').then_some((brackets, Meaning::Arguments(call.role, signature, starts)))
        });
    }

    fn check_arguments(&mut self, applied: &Applied<'_>, signature: &Signature) -> bool {
        let Applied { call, positional, site, .. } = applied;
        let needed = signature.params.iter().filter(|param| !param.is_optional).count();
        if positional.len() < needed && call.named.is_empty() {
            let message = format!("`{}` needs `{}`", call.name, signature.params[positional.len()].name);
            self.report(error(&site.text.locate(&call.name_span), message).hint(signature.label(call.role)));
            return false;
        }
        positional.iter().enumerate().all(|(position, argument)| match signature.param(position) {
            Some(param) if !param.sorts.is_empty() && argument.of.may_be_any(&Sort::OF_VALUES) => {
                let takes: Vec<_> = param.sorts.iter().map(|sort| sort.describe()).collect();
                self.require(argument, &param.sorts, &format!("`{}` takes {} here", call.name, takes.join(" or ")))
            }
            _ => true,
        })
    }

    pub fn test(&mut self, name: &str, arguments: &[Slot]) {
        self.asked.extend(TYPE_TESTS.contains(&name).then(|| TELLS_TYPES.to_owned()));
        if let ("eq" | "equalto" | "==" | "ne" | "!=", [left, right]) = (name, arguments) {
            self.compare(left, right);
        }
    }
}
