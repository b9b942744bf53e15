//! Checks a value against the place where it lands. A mistake is reported where it is written, be that in a var.

use std::sync::Arc;

use super::{
    checker::{Certainty, Checker, error, warning},
    facts::{Meaning, Usage},
    types::{Choices, Field, Map, Origin, Sort, Type},
};
use crate::{definition::Location, model::Quantity};

#[derive(Clone, Copy)]
pub struct Landing<'l> {
    pub at: &'l Location,
    /// The object has other fields than these, so none is required.
    pub is_partial: bool,
    /// A number or a boolean becomes a string where one is wanted.
    pub coerces: bool,
    /// The key on the way there, if that is not written at `at`.
    pub within: Option<&'l str>,
}

impl<'l> Landing<'l> {
    pub fn of_data(at: &'l Location, is_partial: bool) -> Self {
        Self { at, is_partial, coerces: false, within: None }
    }

    fn to<'m>(self, at: &'m Location) -> Landing<'m> {
        Landing { at, is_partial: self.is_partial, coerces: self.coerces, within: None }
    }

    fn takes(self, found: &Type, wanted: &Type) -> bool {
        let is_coerced = self.coerces && wanted.may_be(Sort::Text) && found.may_be_any(&Sort::PRINTABLE);
        is_coerced || found.shares_sort_with(wanted)
    }

    fn place(self) -> String {
        self.within.map(|key| format!(" under `{key}`")).unwrap_or_default()
    }
}

fn certainty_of(origin: Origin) -> Certainty {
    if origin == Origin::Server { Certainty::Likely } else { Certainty::Certain }
}

impl Checker<'_> {
    /// For what a template gives, where that leaves the definition or goes into a call.
    pub fn land(&mut self, found: &Type, wanted: &Type, at: &Location, is_partial: bool) {
        self.note_whole(found, at);
        self.fit(found, wanted, Landing { at, is_partial, coerces: true, within: None });
    }

    pub fn fit(&mut self, found: &Type, wanted: &Type, landing: Landing<'_>) {
        if wanted.is_partly_unknown() || found.is_same(wanted) {
            return;
        }
        self.pass_through(landing.at);
        let values: Vec<_> = found.alternatives().iter().filter(|one| !matches!(one, Type::None)).collect();
        // The condition that picks one of several may be the same that decides whether it lands here.
        let certainty = match values.len() {
            _ if found.is_partly_unknown() => Certainty::Doubtful,
            2.. if values.iter().any(|one| landing.takes(one, wanted)) => Certainty::Likely,
            _ => Certainty::Certain,
        };
        for one in values.into_iter().filter(|one| !matches!(one, Type::Unknown)) {
            self.at_most(certainty, |this| this.descend(|this| this.fit_one(one, wanted, landing)));
        }
    }

    fn fit_one(&mut self, found: &Type, wanted: &Type, landing: Landing<'_>) {
        if let Type::Literal(literal) = found {
            self.note(|| Some((literal.1.clone(), Meaning::Value(wanted.clone()))));
        }
        let all = wanted.alternatives();
        let taking =
            all.iter().find(|one| found.shares_sort_with(one)).or(all.iter().find(|it| landing.takes(found, it)));
        let Some(wanted) = taking else {
            let message = format!("expected {}{}, found {}", wanted.describe(), landing.place(), found.describe());
            return self.report(error(landing.at, message));
        };
        match (found, wanted) {
            (Type::Literal(literal), _) => self.fit_literal(&literal.0, &literal.1, wanted),
            (Type::Choice(found), Type::Choice(wanted)) if !self.compared.iter().any(|one| Arc::ptr_eq(one, found)) => {
                if let Some(stray) = found.names().find(|name| !wanted.allows(name)) {
                    let finding =
                        warning(landing.at, format!("this may be `{stray}`, which is not allowed{}", landing.place()));
                    self.report(
                        finding.hint(format!("expected one of: {}", Vec::from_iter(wanted.names()).join(", "))),
                    );
                }
            }
            (Type::Items(items), Type::List(wanted)) => {
                items.iter().for_each(|item| self.fit(&item.of, wanted, landing.to(&item.at)))
            }
            (Type::List(_) | Type::Tuple(_), Type::List(wanted)) => self.fit(&found.item(), wanted, landing),
            (Type::Map(found), Type::Map(wanted)) if !found.origin.holds_names() => {
                self.fit_map(found, wanted, landing)
            }
            _ => {}
        }
    }

    fn fit_literal(&mut self, value: &serde_json::Value, at: &Location, wanted: &Type) {
        match (value.as_str(), wanted) {
            (Some(text), Type::Choice(choices)) => self.fit_choice(text, at, choices),
            (Some(text), Type::Quantity) if Quantity::parse(text).is_none() => {
                self.report(error(at, format!("`{text}` is not a quantity")).hint("for example 500m, 128Mi or 2G"))
            }
            (None, Type::Integer) if value.as_f64().is_some_and(|number| number.fract() != 0.0) => {
                self.report(error(at, format!("expected an integer, found {value}")))
            }
            _ => {}
        }
    }

    fn fit_choice(&mut self, text: &str, at: &Location, choices: &Choices) {
        if !choices.allows(text) {
            let finding = error(at, format!("`{text}` is not allowed here")).suggest(text, choices.names());
            self.at_most(certainty_of(choices.origin), |this| this.report(finding));
        }
    }

    fn fit_map(&mut self, found: &Arc<Map>, wanted: &Arc<Map>, landing: Landing<'_>) {
        let mut meant = vec![];
        for (name, field) in &found.fields {
            let key_at = field.declared.as_ref().filter(|_| field.value_at.is_some());
            key_at
                .inspect(|at| self.mention((*at).clone(), name, &Type::Map(wanted.clone()), Usage::Key(found.clone())));
            let landing = Landing { is_partial: landing.is_partial || name == "status", ..landing };
            match (wanted.get(name), &field.value_at) {
                (Some(inner), Some(at)) => self.fit(&field.of, inner, landing.to(at)),
                (Some(inner), None) => {
                    let is_there = field.is_required || field.default.is_some();
                    let certainty = if is_there { Certainty::Certain } else { Certainty::Likely };
                    self.at_most(certainty, |this| {
                        this.fit(&field.of, inner, Landing { within: Some(name), ..landing })
                    });
                }
                (None, _) => meant.extend(self.unknown_field(name, field, wanted, landing)),
            }
        }
        match (&found.others, &wanted.others) {
            (Some(values), Some(inner)) if wanted.fields.is_empty() => self.fit(values, inner, landing),
            (None, _) if !landing.is_partial => self.require_fields(found, wanted, &meant, landing),
            _ => {}
        }
    }

    /// Gives the field that was most likely meant.
    fn unknown_field(&mut self, name: &str, field: &Field, wanted: &Map, landing: Landing<'_>) -> Option<String> {
        let finding = match field.declared.as_ref().filter(|_| field.value_at.is_some()) {
            // It takes a key away. In a test it says that one is absent, which a misspelt one always is.
            Some(at) if matches!(field.of, Type::None) => {
                let finding = warning(at, format!("unknown field `{name}`")).suggest(name, wanted.fields.keys());
                Some(finding).filter(|it| it.fix.is_some() && !landing.coerces)?
            }
            Some(at) => error(at, format!("unknown field `{name}`")).suggest(name, wanted.fields.keys()),
            None if field.is_symbol || field.is_required => warning(
                landing.at,
                format!("this has a field `{name}`{}, for which there is no place", landing.place()),
            ),
            None => return None,
        };
        let meant = finding.fix.as_ref().map(|fix| fix.meant.clone());
        self.at_most(certainty_of(wanted.origin), |this| this.report(finding));
        meant
    }

    /// A patch or another writer may supply the field, and the server does not insist on all that it lists.
    fn require_fields(&mut self, found: &Map, wanted: &Map, meant: &[String], landing: Landing<'_>) {
        let is_given =
            |name: &String| meant.contains(name) || found.get(name).is_some_and(|of| !matches!(of, Type::None));
        for (name, _) in wanted.fields.iter().filter(|(name, field)| field.is_required && !is_given(name)) {
            self.report(warning(landing.at, format!("the required field `{name}` is missing{}", landing.place())));
        }
    }
}
