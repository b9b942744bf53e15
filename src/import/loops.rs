//! Goes through lists. Jinja has no lambdas, so what a filter cannot say becomes a var with a `$for`.

use super::{
    draft::{Draft, identifier},
    expr::{Expr, Node, list_of},
    limits,
    report::Refusal,
};
use crate::model::{Shape, names::is_identifier};

/// The names that a definition or Jinja itself gives a meaning.
const RESERVED: &str = "parent inputs children vars files params item loop self reconcile range dict fail \
    true false none True False None and or not in is if else";

/// What a loop makes of one item.
pub struct Round {
    pub keep: Expr,
    pub result: Expr,
}

impl Round {
    pub fn giving(result: Expr) -> Self {
        Self { keep: true.into(), result }
    }
}

/// Lends `work` a loop variable that hides no other.
pub fn with_variable<T>(draft: &Draft<'_>, hint: &str, list: &Expr, work: impl FnOnce(Expr) -> T) -> T {
    let is_taken = |name: &str| {
        RESERVED.split_whitespace().any(|word| word == name) || draft.bound.borrow().iter().any(|bound| bound == name)
    };
    let name = identifier(hint, is_taken);
    draft.bound.borrow_mut().push(name.clone());
    let result = work(Expr::name(name, list.shape.item().clone()));
    draft.bound.borrow_mut().pop();
    result
}

/// The results for the items that are kept. A result that is `none` is left out.
pub fn collect(
    draft: &Draft<'_>,
    hint: &str,
    list: &Expr,
    round: impl FnOnce(Expr) -> Result<Round, Refusal>,
) -> Result<Expr, Refusal> {
    with_variable(draft, hint, list, |each| {
        limits::check_nesting(draft.bound.borrow().len())?;
        let (name, Round { keep, result }) = (each.to_string(), round(each.clone())?);
        if let Some(simple) = selected(draft, list, &name, &keep).and_then(|kept| picked(&kept, &name, &result)) {
            return Ok(simple);
        }
        let shape = list_of(&result.shape);
        // A list that is written out as the body would be spliced in, and computed keys would make one map.
        let is_spread = match result.node() {
            Node::Map(entries) => entries.iter().any(|(key, _)| key.key().is_none_or(|key| key.starts_with('$'))),
            node => matches!(node, Node::List(_)),
        };
        let body = match keep.as_bool() {
            Some(true) if is_spread => Expr::list([result]),
            Some(true) => result,
            _ => Expr::record([("$if", Some(keep.bare())), ("$then", Some(result))]),
        };
        let var = Expr::list([repeated(&each, list, body)]).shaped(shape);
        Ok(draft.var(&format!("{} list", last_word(list)), var))
    })
}

pub fn repeated(each: &Expr, list: &Expr, body: Expr) -> Expr {
    Expr::record([("$for", Some(each.compare("in", list.clone()).bare())), ("$do", Some(body))])
}

/// How many items pass the test.
pub fn count(
    draft: &Draft<'_>,
    hint: &str,
    list: &Expr,
    test: impl FnOnce(Expr) -> Result<Expr, Refusal>,
) -> Result<Expr, Refusal> {
    Ok(collect(draft, hint, list, |each| Ok(Round { keep: test(each.clone())?, result: each }))?.length())
}

/// A name for a var that is made from this.
pub fn last_word(list: &Expr) -> String {
    match list.node() {
        Node::Index(_, key) if let Some(key) = key.as_str() => key.to_owned(),
        Node::Name(name) => name.rsplit('.').next().unwrap_or_default().trim_end_matches("List").to_owned(),
        node => node.parts().first().map_or_else(|| "result".to_owned(), |first| last_word(first)),
    }
}

/// `each.a.b` gives `a.b`, and `each` itself an empty text.
fn attribute(expr: &Expr, each: &str) -> Option<String> {
    match expr.node() {
        Node::Name(name) if name == each => Some(String::new()),
        Node::Index(inner, key) => {
            let (start, key) = (attribute(inner, each)?, key.as_str().filter(|key| is_identifier(key))?);
            Some(if start.is_empty() { key.to_owned() } else { format!("{start}.{key}") })
        }
        _ => None,
    }
}

fn select(list: &Expr, attribute: &str, test: &'static str, argument: Option<&Expr>) -> Expr {
    let arguments = [test.into()].into_iter().chain(argument.cloned());
    let shape = list_of(list.shape.item());
    match attribute {
        "" => list.filter("select", arguments, shape),
        _ => list.filter("selectattr", [attribute.into()].into_iter().chain(arguments), shape),
    }
}

/// The test `defined` asks only about the last key of a path, and fails if an earlier one is missing.
fn having(list: &Expr, attribute: &str) -> Expr {
    let ends = attribute.match_indices('.').map(|(at, _)| at).chain([attribute.len()]);
    ends.fold(list.clone(), |list, end| select(&list, &attribute[..end], "defined", None))
}

fn selected(draft: &Draft<'_>, list: &Expr, each: &str, keep: &Expr) -> Option<Expr> {
    match keep.node() {
        _ if keep.as_bool() == Some(true) => Some(list.clone()),
        Node::Binary(first, "and", second) => selected(draft, &selected(draft, list, each, first)?, each, second),
        Node::Test(inner, "defined") => Some(having(list, &attribute(inner, each)?)),
        Node::Binary(left, operator, right) if !draft.leads_to(right, &Expr::name(each, Shape::Any)) => {
            let tests =
                [("==", "eq"), ("!=", "ne"), ("<", "lt"), ("<=", "le"), (">", "gt"), (">=", "ge"), ("in", "in")];
            let (_, test) = tests.into_iter().find(|(known, _)| known == operator)?;
            let list = match left.node() {
                Node::Optional(inner) if test == "eq" && right.literal().is_some_and(|value| !value.is_null()) => {
                    having(list, &attribute(inner, each)?)
                }
                Node::Optional(_) => return None,
                _ => list.clone(),
            };
            Some(select(&list, &attribute(&left.required(), each)?, test, Some(right)))
        }
        _ => None,
    }
}

fn picked(list: &Expr, each: &str, result: &Expr) -> Option<Expr> {
    let attribute = attribute(&result.required(), each)?;
    if attribute.is_empty() {
        return Some(list.clone());
    }
    let is_optional = matches!(result.node(), Node::Optional(_));
    let list = if is_optional { having(list, &attribute) } else { list.clone() };
    Some(list.filter("map", [Expr::from(&*attribute).argument("attribute=")], list_of(&result.shape)))
}
