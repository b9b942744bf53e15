//! Types in words for messages, and in the short notation for an editor.

use serde_json::Value;

use super::types::{Origin, Sort, Type};

/// How many fields, choices or alternatives are spelled out.
const SHOWN: usize = 8;

fn joined(all: impl Iterator<Item = String>, separator: &str) -> String {
    let mut distinct = vec![];
    all.for_each(|one| distinct.extend((!distinct.contains(&one)).then_some(one)));
    if distinct.len() > SHOWN {
        distinct.splice(SHOWN.., ["…".to_owned()]);
    }
    distinct.join(separator)
}

impl Sort {
    pub fn describe(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Boolean => "a boolean",
            Self::Number => "a number",
            Self::Text => "a string",
            Self::List => "a list",
            Self::Map => "a map",
        }
    }
}

impl Type {
    /// As in `a string or a list`.
    pub fn describe(&self) -> String {
        match self {
            Self::Unknown => "anything",
            Self::None => "none",
            Self::Boolean => "a boolean",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::Text | Self::Choice(_) => "a string",
            Self::IntOrText => "an integer or a string",
            Self::Quantity => "a quantity",
            Self::Literal(literal) => Sort::of(&literal.0).describe(),
            Self::List(_) | Self::Items(_) | Self::Tuple(_) => "a list",
            Self::Map(_) => "a map",
            Self::Either(all) => return joined(all.iter().map(Self::describe), " or "),
        }
        .to_owned()
    }

    /// As in `[]string` or `{name: string}`, down to so many levels.
    pub fn notation(&self, levels: usize) -> String {
        let inner = |of: &Self| levels.checked_sub(1).map_or_else(|| "…".into(), |levels| of.notation(levels));
        match self {
            Self::Unknown => "any".into(),
            Self::None => "none".into(),
            Self::Boolean => "boolean".into(),
            Self::Integer => "integer".into(),
            Self::Number => "number".into(),
            Self::Text => "string".into(),
            Self::IntOrText => "integer | string".into(),
            Self::Quantity => "quantity".into(),
            Self::Choice(choices) => joined(choices.names().take(SHOWN + 1).map(|name| format!("'{name}'")), " | "),
            Self::Literal(literal) => match &literal.0 {
                Value::Bool(_) => "boolean".into(),
                Value::Number(number) => if number.is_f64() { "number" } else { "integer" }.into(),
                _ => "string".into(),
            },
            Self::List(_) | Self::Items(_) => match inner(&self.item()) {
                item if item.contains(" | ") && !item.starts_with('{') => format!("[]({item})"),
                item => format!("[]{item}"),
            },
            Self::Tuple(parts) => format!("({})", parts.iter().map(inner).collect::<Vec<_>>().join(", ")),
            Self::Map(map) => match (&map.name, &map.others) {
                (Some(name), _) => name.clone(),
                (None, Some(values)) if map.fields.is_empty() => format!("map[string]{}", inner(values)),
                _ if levels == 0 => "map".into(),
                _ => {
                    let field = |(name, of): (&String, &Self)| match map.origin {
                        Origin::Vars => name.clone(),
                        _ => format!("{name}: {}", inner(of)),
                    };
                    let fields = map.fields.iter().take(SHOWN + 1).map(|(name, field)| (name, &field.of));
                    format!("{{{}}}", joined(fields.map(field), ", "))
                }
            },
            Self::Either(all) if all.is_empty() => "never".into(),
            Self::Either(all) => joined(all.iter().take(2 * SHOWN).map(|one| one.notation(levels)), " | "),
        }
    }
}
