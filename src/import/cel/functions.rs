//! CEL's operators, and the functions of its libraries that have an equivalent.

use cel::common::ast::operators as op;

use crate::{
    import::{
        draft::Draft,
        expr::{Expr, Node, TEXT, list_of},
        report::Refusal,
    },
    model::Shape,
};

pub fn unknown(function: &str) -> Refusal {
    match function {
        "random.seededString" | "random.seededInt" => format!(
            "`{function}` has no equivalent, since any other value would change the objects that exist; keep the value \
             in a `CreateOnly` child with `random_string`"
        ),
        _ => format!("`{function}` has no equivalent with these arguments"),
    }
}

pub fn keys(map: &Expr) -> Expr {
    map.method("keys", [], list_of(&TEXT))
}

/// The target of a method comes first among the arguments.
pub fn call(draft: &Draft<'_>, function: &str, arguments: &[Expr]) -> Result<Expr, Refusal> {
    let translations = [logic, texts, lists, conversions];
    match translations.iter().find_map(|translate| translate(function, arguments)) {
        Some(found) => Ok(found),
        None => arithmetic(draft, function, arguments),
    }
}

fn logic(function: &str, arguments: &[Expr]) -> Option<Expr> {
    Some(match (function, arguments) {
        (op::CONDITIONAL, [test, then, otherwise]) => test.choose(then.clone(), otherwise.clone()),
        (op::LOGICAL_AND, _) => Expr::all(arguments.to_vec()),
        (op::LOGICAL_OR, _) => Expr::any(arguments.to_vec()),
        (op::LOGICAL_NOT, [test]) => test.negated(),
        (op::EQUALS, [left, right]) => left.compare("==", right.clone()),
        (op::NOT_EQUALS, [left, right]) => left.compare("!=", right.clone()),
        (op::LESS | "isLessThan", [left, right]) => left.compare("<", right.clone()),
        (op::LESS_EQUALS, [left, right]) => left.compare("<=", right.clone()),
        (op::GREATER | "isGreaterThan", [left, right]) => left.compare(">", right.clone()),
        (op::GREATER_EQUALS, [left, right]) => left.compare(">=", right.clone()),
        (op::IN, [item, all]) => item.compare("in", all.clone()),
        (op::INDEX, [all, key]) => all.index(key.clone()),
        (op::OPT_INDEX, [all, key]) => all.index(key.clone()).optional(),
        ("orValue" | "or", [optional, fallback]) if is_optional(optional) => match fallback.node() {
            Node::Optional(inner) if function == "or" => {
                optional.is_defined().choose(optional.required(), inner.optional())
            }
            _ => optional.or_else(fallback.clone()),
        },
        ("orValue", [value, fallback]) => value.compare("!=", Expr::none()).choose(value.clone(), fallback.clone()),
        ("hasValue", [optional]) if is_optional(optional) => optional.is_defined(),
        ("value", [optional]) if is_optional(optional) => optional.required(),
        ("optional.of" | "dyn", [value]) => value.clone(),
        ("optional.none" | "omit", []) => Expr::none(),
        _ => return None,
    })
}

fn is_optional(expr: &Expr) -> bool {
    matches!(expr.node(), Node::Optional(_))
}

/// CEL never mixes types in arithmetic, so one operand tells the type of both.
fn arithmetic(draft: &Draft<'_>, function: &str, arguments: &[Expr]) -> Result<Expr, Refusal> {
    let shape = arguments.iter().map(Expr::own_shape).find(|shape| *shape != Shape::Any).unwrap_or(Shape::Any);
    Ok(match (function, arguments) {
        (op::ADD, _) if arguments.iter().any(Expr::is_text) => Expr::text(arguments.to_vec()),
        (op::ADD, [left, right]) if let (Node::List(left), Node::List(right)) = (left.node(), right.node()) => {
            Expr::list(left.iter().chain(right).cloned())
        }
        (op::ADD, [left, right]) => left.binary("+", right.clone(), shape),
        (op::SUBSTRACT, [left, right]) => left.binary("-", right.clone(), shape),
        (op::MULTIPLY, [left, right]) => left.binary("*", right.clone(), shape),
        (op::NEGATE, [number]) => Expr::from(0).binary("-", number.clone(), shape),
        (op::MODULO, [left, right]) => {
            draft.report.note_here("`%` never gives a negative number here, as it does in CEL for a negative dividend");
            left.binary("%", right.clone(), shape)
        }
        (op::DIVIDE, [left, right]) => match shape {
            Shape::Integer => left.binary("/", right.clone(), Shape::Number).filter("int", [], shape),
            Shape::Number => left.binary("/", right.clone(), shape),
            _ => return Err("it is not known whether this divides whole numbers; add `int()` or `double()`".into()),
        },
        _ => return Err(unknown(function)),
    })
}

fn texts(function: &str, arguments: &[Expr]) -> Option<Expr> {
    let (text, rest) = arguments.split_first()?;
    Some(match (function, rest) {
        ("contains", [part]) => part.compare("in", text.clone()),
        ("startsWith", [_]) => text.method("startswith", rest.to_vec(), Shape::Boolean),
        ("endsWith", [_]) => text.method("endswith", rest.to_vec(), Shape::Boolean),
        ("matches", [_]) => Expr::call("regex_match", arguments.to_vec(), Shape::Boolean),
        ("lowerAscii", []) => text.filter("lower", [], TEXT),
        ("upperAscii", []) => text.filter("upper", [], TEXT),
        ("trim", []) => text.filter("trim", [], TEXT),
        ("replace", [_, _]) => text.filter("replace", rest.to_vec(), TEXT),
        ("split", [separator]) if separator.as_str() != Some("") => text.method("split", rest.to_vec(), list_of(&TEXT)),
        ("indexOf", [_]) if text.is_text() => text.method("find", rest.to_vec(), Shape::Integer),
        ("substring", [start]) => text.slice(Some(start.clone()), None),
        ("substring" | "slice", [start, end]) => text.slice(Some(start.clone()), Some(end.clone())),
        ("format", [values]) => formatted(text.as_str()?, values)?,
        _ => return None,
    })
}

/// Only `%s` and `%d`, which print a scalar as a template does.
fn formatted(pattern: &str, values: &Expr) -> Option<Expr> {
    let Node::List(values) = values.node() else { return None };
    let (mut parts, mut values, mut rest) = (vec![], values.iter(), pattern);
    while let Some((before, after)) = rest.split_once('%') {
        let (verb, after) = after.split_at_checked(1)?;
        let value = match verb {
            "%" => "%".into(),
            "s" | "d" => values.next()?.clone(),
            _ => return None,
        };
        parts.extend([before.into(), value]);
        rest = after;
    }
    Some(Expr::text(parts.into_iter().chain([rest.into()])))
}

fn lists(function: &str, arguments: &[Expr]) -> Option<Expr> {
    let (list, rest) = arguments.split_first()?;

    Some(match (function, rest) {
        // Bytes are text here, whose length is in characters.
        ("size", []) if *list.shape != Shape::Bytes => list.length(),
        ("join", [] | [_]) => list.filter("join", rest.to_vec(), TEXT),
        ("lists.range", []) => Expr::call("range", [list.clone()], list_of(&Shape::Integer)),
        ("sum", []) => list.filter("sum", [], list.shape.item().clone()),
        ("min", []) => list.extreme("first"),
        ("max", []) => list.extreme("last"),
        ("math.least", [_, ..]) => Expr::list(arguments.to_vec()).filter("min", [], list.own_shape()),
        ("math.greatest", [_, ..]) => Expr::list(arguments.to_vec()).filter("max", [], list.own_shape()),
        ("sort", []) => list.sorted(),
        ("distinct", []) => list.filter("unique", [Expr::from(true).argument("case_sensitive=")], list.own_shape()),
        ("reverse", []) => list.filter("reverse", [], list.own_shape()),
        ("flatten", []) => list.filter("flatten", [1.into()], list_of(list.shape.item().item())),
        ("flatten", [_]) => list.filter("flatten", rest.to_vec(), list_of(&Shape::Any)),
        ("first", []) => list.index(0.into()).optional(),
        ("last", []) => list.index((-1).into()).optional(),
        ("merge", [other]) => list.overlaid(other),
        _ => return None,
    })
}

fn conversions(function: &str, arguments: &[Expr]) -> Option<Expr> {
    let [value] = arguments else { return None };
    Some(match function {
        // A quantity is a number here, which has lost its unit.
        "string" if matches!(value.node(), Node::Call("quantity", _)) => return None,
        "string" => value.clone().into_text().shaped(TEXT),
        "bytes" => value.clone().into_text().shaped(Shape::Bytes),
        "int" | "uint" | "asInteger" if *value.shape == Shape::Integer => value.clone(),
        "int" | "uint" | "asInteger" => value.filter("int", [], Shape::Integer),
        "double" | "asApproximateFloat" => value.filter("float", [], Shape::Number),
        "bool" => value.filter("bool", [], Shape::Boolean),
        "quantity" => Expr::call("quantity", [value.clone()], Shape::Number),
        "json.marshal" => value.filter("tojson", [], TEXT),
        "json.unmarshal" => value.filter("fromjson", [], Shape::Any),
        "base64.encode" => value.filter("b64encode", [], TEXT),
        "base64.decode" => value.filter("b64decode", [], Shape::Bytes),
        _ => return None,
    })
}
