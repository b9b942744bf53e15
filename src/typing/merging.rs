//! The type of maps that are merged deeply, as `$merge` and `merge` do it.

use std::sync::Arc;

use super::{
    checker::Checker,
    types::{Field, Map, Origin, Sort, Type},
};

impl Checker<'_> {
    /// What is there after `over` has been merged into `under`. Whatever of `over` is no map is left out.
    pub fn overlay(&mut self, under: Map, over: &Type) -> Map {
        let is_sure = matches!(over, Type::Map(_));
        over.alternatives().iter().fold(under, |under, one| match one {
            Type::Map(map) if !map.origin.holds_names() && self.spend(map.fields.len()) => {
                self.overlay_map(under, map, is_sure)
            }
            Type::Map(_) | Type::Unknown => self.opened(under),
            _ => under,
        })
    }

    fn overlay_map(&mut self, mut under: Map, over: &Map, is_sure: bool) -> Map {
        match &over.others {
            Some(others) if others.may_be(Sort::Map) => {
                under = Map { others: under.others.clone(), ..self.opened(under) }
            }
            Some(others) => {
                under.fields.values_mut().map(Arc::make_mut).for_each(|it| it.of = it.of.clone().or(others.clone()))
            }
            None => {}
        }
        for (name, field) in &over.fields {
            let earlier = under.get(name).cloned();
            let of = match &earlier {
                Some(earlier) if is_sure => self.on_top(earlier, &field.of),
                Some(earlier) => self.on_top(earlier, &field.of).or(earlier.clone()),
                None => field.of.clone(),
            };
            let may_stall = field.may_stall && earlier.is_none() && is_sure;
            under.fields.insert(name.clone(), Arc::new(Field { of, may_stall, ..Field::clone(field) }));
        }
        if let Some(others) = &over.others {
            under.others = Some(Type::either(under.others.take().into_iter().chain([others.clone()])));
        }
        if over.origin == Origin::Server {
            under.origin = Origin::Server;
        }
        Map { name: None, ..under }
    }

    fn on_top(&mut self, under: &Type, over: &Type) -> Type {
        if !under.may_be(Sort::Map) || !over.may_be(Sort::Map) || under.is_same(over) {
            return over.clone();
        }
        if over.alternatives().iter().any(|one| !matches!(one, Type::Map(_) | Type::None)) {
            return Type::Unknown;
        }
        self.descend(|this| {
            let under = this.overlay(Map::default(), under);
            this.overlay(under, over).into()
        })
    }

    /// The same map after something unknown has been merged into it, at any depth.
    fn opened(&mut self, mut map: Map) -> Map {
        for field in map.fields.values_mut() {
            let of = match &field.of {
                Type::Map(inner) if field.value_at.is_some() && self.spend(inner.fields.len()) => {
                    self.descend(|this| this.opened(Map::clone(inner)).into())
                }
                other if other.may_be(Sort::Map) => Type::Unknown,
                other => other.clone().or(Type::Unknown),
            };
            *field = Arc::new(Field { of, may_stall: false, ..Field::clone(field) });
        }
        Map { others: Some(Type::Unknown), ..map }
    }
}
