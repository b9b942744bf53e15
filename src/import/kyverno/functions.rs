//! The functions of JMESPath, and those that Kyverno adds, as far as they have an equivalent.

use super::{holes::as_text, wildcards};
use crate::{
    import::{
        expr::{Expr, Node, TEXT, list_of},
        report::Refusal,
    },
    model::Shape,
};

pub fn call(function: &str, arguments: &[Expr]) -> Result<Expr, Refusal> {
    let are_numbers = arguments.iter().all(Expr::is_number);
    Ok(match (function, arguments) {
        ("to_string", [value]) => as_text(value),
        ("length", [value]) => value.length(),
        ("contains", [all, one]) => one.compare("in", all.clone()),
        ("starts_with", [text, start]) => text.method("startswith", [start.clone()], Shape::Boolean),
        ("ends_with", [text, end]) => text.method("endswith", [end.clone()], Shape::Boolean),
        ("join", [separator, list]) => match list.node() {
            Node::List(parts) => Expr::text(parts.iter().flat_map(|part| [separator.clone(), part.clone()]).skip(1)),
            _ => list.filter("join", [separator.clone()], TEXT),
        },
        ("concat", [_, _]) => Expr::text(arguments.to_vec()),
        ("split", [text, separator]) if separator.as_str() != Some("") => {
            text.method("split", [separator.clone()], list_of(&TEXT))
        }
        // These are methods, since the filters that do the same would read a null as a word.
        ("to_upper", [text]) => text.method("upper", [], TEXT),
        ("to_lower", [text]) => text.method("lower", [], TEXT),
        ("equal_fold", [one, other]) => one.method("lower", [], TEXT).compare("==", other.method("lower", [], TEXT)),
        ("trim", [text, characters]) => text.method("strip", [characters.clone()], TEXT),
        ("replace_all", [text, old, new]) => text.method("replace", [old.clone(), new.clone()], TEXT),
        ("truncate", [text, length]) => text.slice(None, Some(length.clone())),
        ("regex_match", [pattern, text]) => {
            Expr::call("regex_match", [text.clone().into_text(), pattern.clone()], Shape::Boolean)
        }
        ("regex_replace_all", [pattern, text, new]) => {
            Expr::call("regex_replace", [text.clone().into_text(), pattern.clone(), new.clone()], TEXT)
        }
        ("pattern_match", [pattern, text]) if let Some(pattern) = pattern.as_str() => {
            wildcards::matches(&text.clone().into_text(), pattern)
        }
        ("label_match", [wanted, labels]) => labels.filter("match_labels", [wanted.clone()], Shape::Boolean),
        ("base64_encode", [text]) => text.filter("b64encode", [], TEXT),
        ("base64_decode", [text]) => text.filter("b64decode", [], TEXT),
        ("sha256", [text]) => text.filter("sha256", [], TEXT),
        // JSON that was made only to be parsed again.
        ("parse_json" | "parse_yaml", [text]) if let Node::Filter(value, "tojson", _) = text.node() => value.clone(),
        ("parse_json", [text]) => text.filter("fromjson", [], Shape::Any),
        ("parse_yaml", [text]) => text.filter("fromyaml", [], Shape::Any),
        ("keys", [map]) => map.method("keys", [], list_of(&TEXT)),
        ("values", [map]) => map.method("values", [], list_of(&Shape::Any)),
        ("merge", [first, rest @ ..]) => rest.iter().fold(first.clone(), |merged, next| merged.overlaid(next)),
        ("sort", [list]) => list.sorted(),
        ("reverse", [list]) => list.filter("reverse", [], list.own_shape()),
        ("max", [list]) => list.extreme("last"),
        ("min", [list]) => list.extreme("first"),
        // Kyverno's arithmetic also takes quantities and durations, so it must be known that these are numbers.
        ("sum", [list]) if matches!(list.shape.item(), Shape::Integer | Shape::Number) => {
            list.filter("sum", [], list.shape.item().clone())
        }
        ("add", [left, right]) if are_numbers => left.binary("+", right.clone(), left.own_shape()),
        ("subtract", [left, right]) if are_numbers => left.binary("-", right.clone(), left.own_shape()),
        ("multiply", [left, right]) if are_numbers => left.binary("*", right.clone(), left.own_shape()),
        ("random", _) => {
            return Err("`random` has no equivalent, since each pass must find the same object again".into());
        }
        ("time_now" | "time_now_utc", _) => {
            return Err(format!("`{function}` has no equivalent, since each pass would render another object"));
        }
        _ => return Err(format!("`{function}` has no equivalent with these arguments")),
    })
}
