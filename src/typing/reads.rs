//! The types of names, of fields and of vars.

use std::{ops::Range, rc::Rc, sync::Arc};

use serde_json::Value;

use super::{
    checker::{Certainty, Checker, Loss, Memo, Risk, error},
    facts::{Meaning, Mention, Usage},
    guards::{READS_CONSTANT, TELLS_TYPES},
    scope::{GLOBALS, Scope, Site},
    types::{Map, Origin, Sort, Type},
};
use crate::{
    definition::Location,
    template::syntax::{Form, Syntax},
};

/// A key as an expression writes it.
pub struct Key<'k> {
    pub name: &'k str,
    pub span: Range<usize>,
    pub usage: Usage,
    /// The whole read that it ends, if that has a value of its own.
    pub read: Option<&'k Range<usize>>,
}

impl Checker<'_> {
    pub fn name(&mut self, name: &str, span: &Range<usize>, site: Site<'_>) -> Type {
        if let Some((_, read)) = self.vars.open.last_mut() {
            read.push(name.to_owned());
            // A var may serve several loops, and pick its branch by the item.
            self.asked.extend((!GLOBALS.contains(&name)).then(|| TELLS_TYPES.to_owned()));
        }
        let of = site.scope.get(name).map(|field| field.of.clone()).unwrap_or_default();
        let key = Key { name, span: span.clone(), usage: Usage::Root, read: Some(span) };
        self.note_read(key, &site.scope.to_type(), &of, site);
        of
    }

    fn note_read(&mut self, Key { name, span, usage, read }: Key<'_>, among: &Type, of: &Type, site: Site<'_>) {
        let is_argument = !self.calls.is_empty() && name == "params";
        self.asked.extend((of.is_written() || is_argument).then(|| READS_CONSTANT.to_owned()));
        self.note(|| {
            let has_value = !of.maps().any(|map| map.origin.holds_names());
            let read = read.filter(|_| has_value).and_then(|read| site.text.locate_whole(read));
            let mention = Mention { name: name.to_owned(), among: among.clone(), usage, of: of.clone(), read };
            Some((site.text.try_locate(&span)?, Meaning::Name(mention)))
        });
    }

    /// `of.key` or `of[key]`. `whole` is the span of all that.
    pub fn member(&mut self, of: &Type, key: &Syntax, whole: Option<&Range<usize>>, site: Site<'_>) -> Type {
        match &key.form {
            Form::Constant(Value::String(name)) => {
                let is_quoted = key.span.len() != name.len();
                let (span, usage) = match is_quoted {
                    true => (key.span.start + 1..key.span.end - 1, Usage::Word),
                    false => (key.span.clone(), Usage::Dot),
                };
                self.field(of, Key { name, span, usage, read: whole }, site)
            }
            Form::Constant(Value::Number(index)) => Type::either(of.alternatives().iter().map(|one| match one {
                Type::Tuple(parts) => index.as_u64().and_then(|at| parts.get(at as usize)).cloned().unwrap_or_default(),
                Type::List(_) => one.item(),
                // A list of scalars may be meant as a pair, whose parts differ.
                Type::Items(_) if !one.item().may_be_any(&Sort::PRINTABLE) => one.item().or(Type::Unknown),
                _ => {
                    self.note_whole(one, &site.text.locate(&key.span));
                    Type::Unknown
                }
            })),
            _ => {
                self.expression(key, site);
                self.note(|| Some((site.text.locate(&key.span), Meaning::ComputedKey(of.clone()))));
                let inner = |one: &Type| if let Type::Map(_) = one { one.values() } else { one.item() };
                // Which of its values is meant is not known, so none of them is sure to be.
                let is_record = of.maps().any(|map| map.fields.len() > 1);
                Type::either(of.alternatives().iter().map(inner).chain(is_record.then_some(Type::Unknown)))
            }
        }
    }

    pub fn field(&mut self, of: &Type, key: Key<'_>, site: Site<'_>) -> Type {
        let (name, at) = (key.name, || site.text.locate(&key.span));
        let mut found = vec![];
        for one in of.alternatives() {
            match one {
                Type::Map(map) => found.extend(self.field_of(map, name, at, site.scope)),
                Type::Unknown => found.push(Type::Unknown),
                _ => {}
            }
        }
        if found.is_empty() {
            self.lacks(of, name, &at());
            found.push(Type::Unknown);
        }
        let found = Type::either(found);
        self.note_read(key, of, &found, site);
        found
    }

    fn field_of(&mut self, map: &Map, name: &str, at: impl Fn() -> Location, scope: &Scope) -> Option<Type> {
        let Some(field) = map.fields.get(name) else {
            return map.others.clone().or(map.origin.holds_names().then_some(Type::Unknown));
        };
        match map.origin {
            Origin::Vars => return Some(self.var(name, scope)),
            Origin::Inputs => self.risks.extend(self.risks_of_inputs.get(name).into_iter().flatten().cloned()),
            _ if field.may_stall && self.certainty < Certainty::Doubtful => {
                self.risks.push(Risk { name: name.to_owned(), loss: Loss::Optional { at: at(), field: field.clone() } })
            }
            _ => {}
        }
        Some(field.of.clone())
    }

    fn lacks(&mut self, of: &Type, name: &str, at: &Location) {
        if !of.may_be_any(&Sort::OF_VALUES) || of.alternatives().is_empty() {
            return;
        }
        let finding = match of.maps().next() {
            Some(map) => {
                let known: Vec<_> = of.maps().flat_map(|map| map.fields.keys()).collect();
                self.spend(known.len());
                let holder = map.name.as_deref().unwrap_or("this map");
                error(at, format!("{holder} has no field `{name}`")).suggest(name, known)
            }
            None if of.may_be(Sort::List) => error(at, format!("this is a list, so `{name}` is never found"))
                .hint("pick an item as in `[0]`, loop over it, or use `map(attribute='…')`"),
            None => error(at, format!("this is {}, so `{name}` is never found", of.describe())),
        };
        let has_origin = |origin| of.maps().any(|map| map.origin == origin);
        let is_slip = finding.fix.is_some() || has_origin(Origin::Project);
        let certainty = if has_origin(Origin::Server) { Certainty::Likely } else { Certainty::about(of) };
        if let Some(finding) = self.at_most(certainty, |this| this.judged(finding)) {
            self.risks.push(Risk { name: name.to_owned(), loss: Loss::Absent { finding: Rc::new(finding), is_slip } });
        }
    }

    /// A var sees the names of the place that reads it, so it is worked out anew wherever one of those differs.
    pub fn var(&mut self, id: &str, scope: &Scope) -> Type {
        let holds = |memo: &&Rc<Memo>| {
            memo.certainty == self.certainty
                && memo
                    .names
                    .iter()
                    .all(|(name, field)| field.as_ref().map(Arc::as_ptr) == scope.get(name).map(Arc::as_ptr))
        };
        let known = self.vars.memos.get(id).and_then(|memos| memos.iter().rev().take(8).find(holds)).cloned();
        let Some(memo) = known.or_else(|| self.work_out(id, scope)) else { return Type::Unknown };
        if !self.spend(memo.risks.len() + memo.asked.len() + memo.names.len()) {
            return Type::Unknown;
        }
        self.risks.extend(memo.risks.iter().cloned());
        self.asked.extend(memo.asked.iter().cloned());
        if let Some((_, read)) = self.vars.open.last_mut() {
            read.extend(memo.names.iter().map(|(name, _)| name.clone()));
        }
        memo.of.clone()
    }

    fn work_out(&mut self, id: &str, scope: &Scope) -> Option<Rc<Memo>> {
        let written = self.vars.written?.get(id).filter(|_| self.vars.open.iter().all(|(open, _)| open != id))?;
        let outer = (self.risks.len(), self.asked.len());
        self.vars.open.push((id.to_owned(), vec![]));
        let of = self.template(written, scope);
        let (_, mut names) = self.vars.open.pop()?;
        let (risks, mut asked) = (self.risks.split_off(outer.0), self.asked.split_off(outer.1));
        asked.retain(|name| name != TELLS_TYPES);
        for list in [&mut names, &mut asked] {
            list.sort();
            list.dedup();
        }
        let names = names.into_iter().map(|name| (scope.get(&name).cloned(), name)).map(|(field, name)| (name, field));
        let memo = Rc::new(Memo { names: names.collect(), certainty: self.certainty, of, risks, asked });
        self.vars.memos.entry(id.to_owned()).or_default().push(memo.clone());
        Some(memo)
    }
}
