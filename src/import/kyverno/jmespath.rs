//! Translates JMESPath.

use jmespath::ast::{Ast, Comparator};
use serde_json::Value;

use super::{functions, holes::Holes, policy::namespace_of_trigger};
use crate::{
    import::{
        draft::Draft,
        expr::{Expr, Node, list_of},
        limits,
        loops::{self, Round},
        report::Refusal,
    },
    model::Shape,
};

/// These two stand for what has fields, but is no value.
const ROOT: &str = "@";
const REQUEST: &str = "request";

pub struct Query<'a> {
    pub draft: &'a Draft<'a>,
    /// Gives a variable of the rule's context.
    pub variable: &'a dyn Fn(&str) -> Result<Expr, Refusal>,
    pub holes: &'a Holes,
}

fn is_name(expr: &Expr, name: &str) -> bool {
    matches!(expr.node(), Node::Name(found) if found == name)
}

impl Query<'_> {
    /// Without a `subject`, it starts from the rule's variables.
    pub fn translate(&self, text: &str, subject: Option<Expr>) -> Result<Expr, Refusal> {
        limits::check_length(text, limits::JMESPATH_BYTES)?;
        let ast = jmespath::parse(text).map_err(|error| match Holes::are_in(text) {
            true => "this is not JMESPath, or has a `{{ }}` outside quotes, which has no equivalent".to_owned(),
            false => format!("this is not JMESPath: {}", error.reason),
        })?;
        let value = self.value(&ast, &subject.unwrap_or_else(|| Expr::name(ROOT, Shape::Any)))?;
        if value.reads(ROOT) || value.reads(REQUEST) {
            return Err("the admission request as a whole has no equivalent".into());
        }
        Ok(if matches!(*value.shape, Shape::Either(_)) { self.named_if_long(value) } else { value })
    }

    fn field(&self, of: &Expr, name: &str) -> Result<Expr, Refusal> {
        match name {
            REQUEST if is_name(of, ROOT) => Ok(Expr::name(REQUEST, Shape::Any)),
            _ if is_name(of, ROOT) => (self.variable)(name),
            _ if is_name(of, REQUEST) => of_request(self.draft, name),
            _ => Ok(of.index(self.holes.fill_as_text(name))),
        }
    }

    /// Inside a projection, a field that is not there is null. Anywhere else it fails the rule, as a missing value does.
    fn operand(&self, ast: &Ast, current: &Expr) -> Result<Expr, Refusal> {
        let value = self.value(ast, current)?;
        let is_of_an_item =
            self.draft.bound.borrow().iter().any(|each| self.draft.leads_to(&value, &Expr::name(each, Shape::Any)));
        let may_be_missing = matches!(value.node(), Node::Index(..) | Node::Name(_)) || value.is_list();
        let is_an_item = self.draft.bound.borrow().iter().any(|each| is_name(&value, each));
        Ok(if is_of_an_item && may_be_missing && !is_an_item { value.optional() } else { value })
    }

    /// In a comparison or a list, Kyverno takes any field that is not there for null.
    fn nullable(&self, ast: &Ast, current: &Expr) -> Result<Expr, Refusal> {
        let value = self.operand(ast, current)?;
        Ok(if matches!(value.node(), Node::Index(..)) { value.optional() } else { value })
    }

    fn value(&self, ast: &Ast, current: &Expr) -> Result<Expr, Refusal> {
        let all = |asts: &[Ast]| asts.iter().map(|ast| self.operand(ast, current)).collect::<Result<Vec<_>, _>>();
        let number = |number: &i32| Expr::from(i64::from(*number));
        limits::check_size(match ast {
            Ast::Identity { .. } => current.clone(),
            Ast::Field { name, .. } => self.field(current, name)?,
            Ast::Index { idx, .. } => current.index(number(idx)),
            Ast::Slice { start, stop, step: 1, .. } => {
                current.slice(start.as_ref().map(number), stop.as_ref().map(number))
            }
            Ast::Subexpr { lhs, rhs, .. } => self.value(rhs, &self.value(lhs, current)?)?,
            Ast::Literal { value, .. } => self.literal(serde_json::to_value(value).map_err(|error| error.to_string())?),
            Ast::MultiList { elements, .. } => {
                Expr::list(elements.iter().map(|ast| self.nullable(ast, current)).collect::<Result<Vec<_>, _>>()?)
            }
            Ast::MultiHash { elements, .. } => {
                let entries =
                    elements.iter().map(|it| Ok((self.holes.fill_as_text(&it.key), self.operand(&it.value, current)?)));
                Expr::map(entries.collect::<Result<Vec<_>, Refusal>>()?)
            }
            Ast::Function { name, args, .. } if name == "to_string" => functions::call(
                name,
                &all(args)?.into_iter().map(|value| self.named_if_long(value)).collect::<Vec<_>>(),
            )?,
            Ast::Function { name, args, .. } => functions::call(name, &all(args)?)?,
            Ast::Comparison { comparator, lhs, rhs, .. } => {
                compare(&self.nullable(lhs, current)?, comparator, self.nullable(rhs, current)?)
            }
            Ast::Not { node, .. } => is_truthy(&self.operand(node, current)?).negated(),
            Ast::And { lhs, rhs, .. } => match (self.operand(lhs, current)?, self.operand(rhs, current)?) {
                (left, right) if is_test(&left) && is_test(&right) => Expr::all([left, right]),
                (left, right) => is_truthy(&left).choose(right, left),
            },
            Ast::Or { lhs, rhs, .. } => either(&self.value(lhs, current)?, self.operand(rhs, current)?),
            Ast::Flatten { node, .. } => flattened(&self.value(node, current)?),
            Ast::ObjectValues { node, .. } => self.value(node, current)?.method("values", [], list_of(&Shape::Any)),
            Ast::Projection { lhs, rhs, .. } => self.projection(&self.value(lhs, current)?, rhs)?,
            Ast::Slice { .. } | Ast::Expref { .. } | Ast::Condition { .. } => {
                return Err("a step in a slice, or an `&expression`, has no equivalent".into());
            }
        })
    }

    /// A value of no certain type is written three times on its way into a text.
    fn named_if_long(&self, value: Expr) -> Expr {
        let is_uncertain = matches!(*value.shape, Shape::Any | Shape::Either(_));
        if is_uncertain && value.to_string().len() > 30 {
            self.draft.var(&loops::last_word(&value), value)
        } else {
            value
        }
    }

    fn literal(&self, value: Value) -> Expr {
        match value {
            Value::String(text) => self.holes.fill_as_text(&text),
            Value::Array(items) => Expr::list(items.into_iter().map(|item| self.literal(item))),
            Value::Object(map) => {
                Expr::map(map.into_iter().map(|(key, inner)| (self.holes.fill_as_text(&key), self.literal(inner))))
            }
            other => other.into(),
        }
    }

    fn projection(&self, list: &Expr, each: &Ast) -> Result<Expr, Refusal> {
        // A list that is written out has a null for each field that is not there.
        let has_nulls = self.draft.reaches(
            list,
            &|node| matches!(node, Node::List(items) if items.iter().any(|it| matches!(it.node(), Node::Optional(_)))),
        );
        loops::collect(self.draft, "each", &if has_nulls { list.without_nones() } else { list.clone() }, |item| {
            match each {
                Ast::Condition { predicate, then, .. } => {
                    Ok(Round { keep: self.condition(predicate, &item)?, result: self.operand(then, &item)? })
                }
                _ => self.operand(each, &item).map(Round::giving),
            }
        })
    }

    fn condition(&self, ast: &Ast, item: &Expr) -> Result<Expr, Refusal> {
        Ok(match ast {
            Ast::And { lhs, rhs, .. } => Expr::all([self.condition(lhs, item)?, self.condition(rhs, item)?]),
            Ast::Or { lhs, rhs, .. } => Expr::any([self.condition(lhs, item)?, self.condition(rhs, item)?]),
            _ => is_truthy(&self.operand(ast, item)?),
        })
    }
}

/// The parts of an admission request that the object itself tells.
pub fn of_request(draft: &Draft<'_>, field: &str) -> Result<Expr, Refusal> {
    match field {
        "object" => Ok(draft.parent()),
        "name" => Ok(draft.parent().path(&["metadata", "name"])),
        "namespace" if draft.is_namespaced(&draft.parent_kind).is_none() => Ok(draft.own_namespace()),
        "namespace" => Ok(namespace_of_trigger(draft)),
        _ => Err(format!("`request.{field}` has no equivalent: only an admission request has it")),
    }
}

/// Where a list is known to hold no lists, there is nothing to do.
fn flattened(list: &Expr) -> Expr {
    match list.shape.item() {
        Shape::List(inner) => list.filter("flatten", [1.into()], list_of(inner)),
        Shape::Any | Shape::Either(_) => list.filter("flatten", [1.into()], list_of(&Shape::Any)),
        _ => list.clone(),
    }
}

fn is_test(value: &Expr) -> bool {
    *value.shape == Shape::Boolean && !matches!(value.node(), Node::Optional(_) | Node::Index(..))
}

fn compare(left: &Expr, comparator: &Comparator, right: Expr) -> Expr {
    let operator = match comparator {
        Comparator::Equal => return left.compare("==", right),
        Comparator::NotEqual => return left.compare("!=", right),
        Comparator::LessThan => "<",
        Comparator::LessThanEqual => "<=",
        Comparator::GreaterThan => ">",
        Comparator::GreaterThanEqual => ">=",
    };
    let optional = [left, &right].into_iter().filter(|side| matches!(side.node(), Node::Optional(_)));
    Expr::all(optional.map(Expr::is_defined).chain([left.required().compare(operator, right.required())]))
}

/// JMESPath's rule, by which 0 is true and all that is empty is false.
fn is_truthy(value: &Expr) -> Expr {
    match value.node() {
        Node::List(items) => (!items.is_empty()).into(),
        _ if is_test(value) => value.clone(),
        _ => {
            let is_filled =
                value.required().filter("default", [Expr::none(), true.into()], Shape::Any).test("not none");
            Expr::any([is_number(value), is_filled])
        }
    }
}

fn is_number(value: &Expr) -> Expr {
    let cannot_be = value.is_text() || value.is_list() || value.is_map() || *value.shape == Shape::Boolean;
    // Jinja counts `false` among the numbers.
    Expr::all([(!cannot_be).into(), value.optional().test("number"), value.required().test("not boolean")])
}

/// `a || b`, which is also how Kyverno gives a missing field a default.
fn either(first: &Expr, second: Expr) -> Expr {
    if is_test(first) && is_test(&second) {
        return Expr::any([first.clone(), second]);
    }
    if !second.is_constant() {
        return is_truthy(first).choose(first.required(), second);
    }
    let (shape, is_zero) = (first.shape_beside(&second), second.literal().is_some_and(|value| *value == 0));
    let filled = first.required().filter("default", [second, true.into()], shape);
    // `default` would replace a 0 too.
    if is_zero { filled } else { is_number(first).choose(first.required(), filled) }
}
