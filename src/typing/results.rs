//! The results that depend on the arguments' types, such as that of `first` or of `merge`.

use std::sync::Arc;

use super::{
    calls::Applied,
    checker::Checker,
    expressions::{pairs, same_sort},
    facts::{Meaning, Usage},
    guards::TELLS_TYPES,
    reads::Key,
    schema::CONDITION,
    scope::{Site, record},
    signatures::Signature,
    types::{Field, Map, Origin, Slot, Sort, Type},
};
use crate::{
    definition::Location,
    template::syntax::{Role, Syntax},
};

impl Checker<'_> {
    pub fn method(&mut self, applied: &Applied<'_>) -> Option<Type> {
        let subject = applied.of(0);
        Some(match applied.call.name.as_str() {
            "items" => pairs(&subject),
            "values" => Type::list(subject.values()),
            "get" if applied.text(1).is_some() => {
                let key = &applied.call.positional[1];
                let found = self.guarded(|this| this.member(&subject, key, None, applied.site));
                found.or(applied.positional.get(2).map_or(Type::None, |fallback| fallback.of.clone()))
            }
            _ => return None,
        })
    }

    /// What each item has under a dotted path such as `'metadata.name'`. Whether one may lack it is the filter's affair.
    fn attribute(&mut self, item: Type, path: &Syntax, site: Site<'_>) -> Type {
        let Some(text) = path.text().filter(|text| text.len() + 2 == path.span.len() && !text.contains(',')) else {
            self.note_whole(&item, &site.text.locate(&path.span));
            return Type::Unknown;
        };
        let mut start = path.span.start + 1;
        self.guarded(|this| {
            text.split('.').fold(item, |of, name| {
                let span = start..start + name.len();
                start = span.end + 1;
                match name.parse::<usize>() {
                    Ok(_) => of.item(),
                    Err(_) => this.field(&of, Key { name, span, usage: Usage::Word, read: None }, site),
                }
            })
        })
    }

    /// Notes an argument that names a test or a filter.
    fn named_operation(&mut self, applied: &Applied<'_>, position: usize, role: Role) -> Option<&'static Signature> {
        let signature = Signature::find(role, applied.text(position)?);
        self.note(|| {
            Some((applied.positional[position].at.clone(), Meaning::Operation { role, signature, call: None }))
        });
        signature
    }

    pub fn on_lists(&mut self, applied: &Applied<'_>) -> Option<Type> {
        let (name, subject, site) = (applied.call.name.as_str(), applied.of(0), applied.site);
        let item = if subject.may_be(Sort::Text) { subject.item().or(Type::Unknown) } else { subject.item() };
        let position = match name {
            "selectattr" | "rejectattr" | "groupby" | "sum" => Some(1),
            "partition" => Some(2),
            _ => None,
        };
        let path = applied.named("attribute").map(|(path, _)| path).or_else(|| applied.call.positional.get(position?));
        let attribute = path.map(|path| self.attribute(item.clone(), path, site));
        Some(match name {
            "default" | "d" if applied.positional.len() > 1 => subject.or(applied.of(1)),
            "int" | "float" if applied.positional.len() + applied.named.len() > 1 => Type::Unknown,
            "first" | "last" | "min" | "max" => item,
            "list" | "sort" | "unique" => Type::list(item),
            "reverse" => same_sort(&subject),
            "select" | "reject" | "selectattr" | "rejectattr" => {
                let at = 1 + usize::from(attribute.is_some());
                self.named_operation(applied, at, Role::Test);
                self.asked.extend(item.is_written().then(|| TELLS_TYPES.to_owned()));
                let tested =
                    Slot { of: attribute.unwrap_or_else(|| item.clone()), at: applied.positional[0].at.clone() };
                let arguments: Vec<_> =
                    [tested].into_iter().chain(applied.positional.iter().skip(at + 1).cloned()).collect();
                self.test(applied.text(at).unwrap_or_default(), &arguments);
                // Which of the written items are left is not known.
                Type::list(if item.is_written() { item.or(Type::Unknown) } else { item })
            }
            "map" => Type::list(match (attribute, applied.named("default")) {
                (Some(found), fallback) => Type::either([found].into_iter().chain(fallback.map(|it| it.1.of.clone()))),
                _ if applied.positional.len() > 2 => Type::Unknown,
                _ => self.named_operation(applied, 1, Role::Filter).map(Signature::result).unwrap_or_default(),
            }),
            "batch" | "slice" if applied.positional.len() + applied.named.len() == 2 => Type::list(Type::list(item)),
            "partition" => Map::of(Type::list(item)).into(),
            "zip" => Type::list(Type::Tuple(applied.positional.iter().map(|list| list.of.item()).collect())),
            "chain" if applied.positional.iter().all(|list| !list.of.may_be_any(&[Sort::Map, Sort::Text])) => {
                Type::list(Type::either(applied.positional.iter().map(|list| list.of.item())))
            }
            "flatten" if applied.positional.len() == 1 => Type::list(leaves(&subject, 4)),
            _ => return None,
        })
    }

    pub fn on_maps(&mut self, applied: &Applied<'_>) -> Option<Type> {
        let subject = applied.of(0);
        Some(match applied.call.name.as_str() {
            "items" | "dictsort" => pairs(&subject),
            "attr" if applied.text(1).is_some() => {
                self.member(&subject, &applied.call.positional[1], None, applied.site)
            }
            "merge" => {
                applied.positional.iter().fold(Map::default(), |under, over| self.overlay(under, &over.of)).into()
            }
            name @ ("pick" | "omit") => self.some_keys(applied, name == "pick")?,
            "dict" if applied.positional.is_empty() => {
                let fields = applied.call.named.iter().zip(&applied.named);
                Map::new(Origin::Written, fields.map(|((name, _), slot)| (name, Field::of(slot.of.clone())))).into()
            }
            "condition" => match subject.at(&["status", "conditions"]).item() {
                Type::Unknown => self.overlay(Map::of(Type::Unknown), &CONDITION).into(),
                known => known,
            },
            "kstatus" => {
                let states =
                    Type::choice(Origin::Project, ["Current", "InProgress", "Failed", "Terminating", "NotFound"]);
                record([("status", states, "How the object is doing."), ("message", Type::Text, "Why.")])
            }
            _ => return None,
        })
    }

    fn some_keys(&mut self, applied: &Applied<'_>, keeps_them: bool) -> Option<Type> {
        let subject = applied.of(0);
        let mut keys: Vec<(String, Location)> = vec![];
        for argument in &applied.positional[1..] {
            let listed =
                if let Type::Items(items) = &argument.of { &items[..] } else { std::slice::from_ref(argument) };
            for key in listed {
                let Type::Literal(literal) = &key.of else { return None };
                keys.push((literal.0.as_str()?.to_owned(), literal.1.clone()));
            }
        }
        keys.iter().for_each(|(name, at)| self.mention(at.clone(), name, &subject, Usage::Word));
        let Type::Map(map) = subject else { return None };
        let is_affordable = self.spend(map.fields.len() * (1 + keys.len() / 8));
        let mut map = (is_affordable && !map.origin.holds_names()).then(|| Arc::unwrap_or_clone(map))?;
        map.fields.retain(|name, _| keys.iter().any(|(key, _)| key == name) == keeps_them);
        Some(Map { name: None, ..map }.into())
    }
}

/// What lies at the bottom of nested lists.
fn leaves(of: &Type, levels: usize) -> Type {
    match of {
        Type::List(_) | Type::Items(_) | Type::Tuple(_) if levels > 0 => leaves(&of.item(), levels - 1),
        other if other.may_be(Sort::List) => Type::Unknown,
        other => other.clone(),
    }
}
