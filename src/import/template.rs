//! Writes a value as the YAML of a template. Text that came from the other tool stays text.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{FlowMap, FlowSeq};

use super::{
    expr::{Expr, Node},
    jinja::as_part_of_text,
};

fn computed(expr: &Expr) -> String {
    format!("${{{{ {expr} }}}}")
}

fn escaped(text: &str) -> String {
    text.replace("${{", "${{ '${{' }}").replace("${%", "${{ '${%' }}")
}

/// Spaces around a lone expression are dropped, so they have to go inside it.
fn is_lone_expression(parts: &[Expr]) -> bool {
    parts.iter().filter(|part| part.as_str().is_none_or(|text| !text.trim().is_empty())).count() == 1
}

struct Key<'a>(&'a Expr);

impl Serialize for Key<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.node() {
            // It could be taken for `$if` and the like, or for YAML's merge key.
            Node::Literal(Value::String(key)) if key.starts_with('$') || key == "<<" => {
                computed(self.0).serialize(serializer)
            }
            Node::Literal(Value::String(_)) | Node::Verbatim(_) | Node::Text(_) => self.0.serialize(serializer),
            _ => computed(self.0).serialize(serializer),
        }
    }
}

impl Serialize for Expr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.node() {
            Node::Literal(Value::String(text)) if matches!(text.trim(), "${{" | "${%") => {
                computed(self).serialize(serializer)
            }
            Node::Literal(Value::String(text)) => escaped(text).serialize(serializer),
            Node::Verbatim(Value::Array(items)) => FlowSeq(items).serialize(serializer),
            Node::Verbatim(Value::Object(entries)) => FlowMap(entries).serialize(serializer),
            Node::Literal(value) | Node::Verbatim(value) => value.serialize(serializer),
            Node::Bare(inner) if let Some(truth) = inner.as_bool() => truth.serialize(serializer),
            Node::Bare(inner) => inner.to_string().serialize(serializer),
            // YAML would leave out an item that is `none`, and the others would move up.
            Node::List(items) if items.iter().all(|item| !matches!(item.node(), Node::Optional(_))) => {
                serializer.collect_seq(items)
            }
            Node::Map(entries) => serializer.collect_map(entries.iter().map(|(key, value)| (Key(key), value))),
            Node::Text(parts) if !is_lone_expression(parts) => {
                let piece = |part: &Self| part.as_str().map_or_else(|| computed(as_part_of_text(part)), escaped);
                parts.iter().map(piece).collect::<String>().serialize(serializer)
            }
            _ => computed(self).serialize(serializer),
        }
    }
}
