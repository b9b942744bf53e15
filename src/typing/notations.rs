//! Finds the names in what is no template: schemas in either notation, and JSONPaths. The compiler judges those.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::{
    checker::Checker,
    facts::{Meaning, Usage},
    schema::OPENAPI,
    types::{Field, Map, Origin, Type},
};
use crate::definition::{Written, notation};

/// JSON Schema has these, but a CRD may not.
const REFUSED: &str = "$ref $schema additionalItems definitions dependencies id patternProperties";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn words(all: impl Iterator<Item = &'static str>) -> Map {
    Map::new(Origin::Names, all.map(|word| (word, Field::default())))
}

impl Checker<'_> {
    pub fn parent_crd(&mut self, crd: Written<'_>, parent: &Type) {
        for (long, short) in [("spec", "fields"), ("status", "statusFields")] {
            crd.get(long).inspect(|schema| self.openapi(*schema, &parent.at(&[long])));
            crd.get(short).inspect(|fields| self.short_fields(*fields, &parent.at(&[long]), crd.get("types")));
        }
        let types = type_names(crd.get("types"));
        for named in crd.entries_of("types") {
            self.mention(named.key_location(), named.key(), &types, Usage::Word);
            self.short_field(named, &Type::Unknown, crd.get("types"));
        }
        let columns = crd.items_of("columns").filter_map(|column| column.get("jsonPath"));
        columns.chain(crd.entries_of("scale")).for_each(|path| self.json_path(path, parent));
    }

    fn openapi(&mut self, schema: Written<'_>, of: &Type) {
        static KEYWORDS: LazyLock<Type> = LazyLock::new(|| {
            let mut all = OPENAPI.maps().next().map(|map| Map::clone(map)).unwrap_or_default();
            all.fields.retain(|name, _| !REFUSED.split(' ').any(|refused| refused == name));
            all.into()
        });
        let beside = Arc::new(Map::new(Origin::Written, schema.entries().map(|entry| (entry.key(), Field::default()))));
        for entry in schema.entries() {
            self.mention(entry.key_location(), entry.key(), &KEYWORDS, Usage::Key(beside.clone()));
        }
        let types = || Type::choice(Origin::Project, ["array", "boolean", "integer", "number", "object", "string"]);
        self.note(|| Some((schema.get("type")?.location(), Meaning::Value(types()))));
        schema.items_of("required").for_each(|name| self.mention_scalar(name, of));
        schema.items_of("x-kubernetes-list-map-keys").for_each(|name| self.mention_scalar(name, &of.item()));
        for property in schema.entries_of("properties") {
            self.declare(property, of);
            self.openapi(property, &of.at(&[property.key()]));
        }
        schema.get("items").inspect(|items| self.openapi(*items, &of.item()));
        schema.get("additionalProperties").inspect(|values| self.openapi(*values, &of.values()));
    }

    /// The map holds only this field, since its siblings are no help to someone who names a new one.
    fn declare(&mut self, field: Written<'_>, holder: &Type) {
        if let Some(declared) = holder.field(field.key()) {
            let alone = Map::new(Origin::Project, [(field.key(), Field::clone(declared))]);
            self.mention(field.key_location(), field.key(), &alone.into(), Usage::Word);
        }
    }

    pub fn short_fields(&mut self, fields: Written<'_>, of: &Type, types: Option<Written<'_>>) {
        for field in fields.entries().filter(|_| self.facts.is_some()).collect::<Vec<_>>() {
            self.declare(field, of);
            self.short_field(field, &of.at(&[field.key()]), types);
        }
    }

    fn short_field(&mut self, field: Written<'_>, of: &Type, types: Option<Written<'_>>) {
        static TYPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(?:\[\]|map\[string\])*([\w.]+)"));
        static MARKER: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(\w+)(?:=(?:"(?:\\.|[^"])*"|\S)*)?"#));
        static MARKERS: LazyLock<Type> = LazyLock::new(|| words(notation::marker_names()).into());
        let Some(text) = field.string() else { return self.short_fields(field, of, types) };
        let has_type = field.key() != "$markers";
        if let Some(name) = TYPE.captures(text.text).and_then(|found| found.get(1)).filter(|_| has_type) {
            self.mention(text.locate(&name.range()), name.as_str(), &type_names(types), Usage::Word);
            // The fields of a named type are declared where that is written.
            let inner = std::iter::successors(Some(of.clone()), |of| match of {
                Type::List(item) => Some(Type::clone(item)),
                Type::Map(map) => map.others.clone(),
                _ => None,
            });
            let (named, inner) = (types.and_then(|types| types.get(name.as_str())), inner.last().unwrap_or_default());
            if let Some(named) = named.filter(|named| named.is_map() && inner.maps().next().is_some()) {
                self.descend(|this| this.short_fields(named, &inner, types));
            }
        }
        let Some(start) = (if has_type { text.text.find('|') } else { Some(0) }) else { return };
        for name in MARKER.captures_iter(&text.text[start..]).filter_map(|found| found.get(1)) {
            self.mention(
                text.locate(&(start + name.start()..start + name.end())),
                name.as_str(),
                &MARKERS,
                Usage::Word,
            );
        }
    }

    pub fn json_path(&mut self, path: Written<'_>, root: &Type) {
        /// A step down by name, or any other bracket, or a step from the item that a filter looks at.
        static STEP: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(\.\.)|\[['"]([^'"]*)['"]\]|(\[[^\]]*\]?)|(?:^|\.)([\w-]+)"#));
        static IN_FILTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"@\.(\w+)"));
        let Some(text) = path.string().filter(|_| self.facts.is_some()) else { return };
        let mut of = root.clone();
        for step in STEP.captures_iter(text.text).take_while(|step| step.get(1).is_none()) {
            if let Some(name) = step.get(2).or(step.get(4)) {
                self.mention(text.locate(&name.range()), name.as_str(), &of, Usage::Word);
                of = of.at(&[name.as_str()]);
            } else if let Some(brackets) = step.get(3) {
                of = if let Type::Map(_) = of { of.values() } else { of.item() };
                for name in IN_FILTER.captures_iter(brackets.as_str()).filter_map(|found| found.get(1)) {
                    let span = brackets.start() + name.start()..brackets.start() + name.end();
                    self.mention(text.locate(&span), name.as_str(), &of, Usage::Word);
                }
            }
        }
    }
}

fn type_names(types: Option<Written<'_>>) -> Type {
    let mut all = words(["any", "boolean", "float", "integer", "number", "object", "string"].into_iter());
    let named = types.into_iter().flat_map(Written::entries);
    all.fields.extend(named.map(|it| (it.key().to_owned(), Arc::new(Field::symbol(Type::Unknown, it.key_location())))));
    all.into()
}
