//! Goes through a parsed CEL expression.

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr as Cel, LiteralValue, MapExpr, operators},
    parser::Parser,
};
use serde_json::Value;

use super::functions;
use crate::import::{
    draft::Draft,
    expr::Expr,
    limits,
    loops::{self, Round},
    report::Refusal,
};

pub fn parse(text: &str) -> Result<IdedExpr, Refusal> {
    limits::check_length(text, limits::CEL_BYTES)?;
    Parser::new().enable_optional_syntax(true).enable_ident_escape_syntax(true).parse(text).map_err(|errors| {
        let first = errors.errors.first().map_or("", |error| &error.msg);
        format!("this is not CEL: {}", first.split(" expecting {").next().unwrap_or(first))
    })
}

/// The names and functions that a tool adds to CEL.
pub trait Environment {
    fn name(&self, name: &str) -> Result<Expr, Refusal>;

    /// For a name such as `variables`, which has fields but is no value. `None` for any other.
    fn member(&self, _name: &str, _field: &str) -> Option<Result<Expr, Refusal>> {
        None
    }

    /// `None` if the tool has no such function.
    fn call(&self, _function: &str, _arguments: &[Expr]) -> Option<Result<Expr, Refusal>> {
        None
    }
}

#[derive(Clone)]
pub struct Translator<'a> {
    draft: &'a Draft<'a>,
    environment: &'a dyn Environment,
    locals: Vec<(String, Expr)>,
}

/// The names before a dot that belong to a function rather than to a value.
const PACKAGES: [&str; 16] = [
    "base64",
    "cel",
    "generator",
    "globalContext",
    "hash",
    "http",
    "json",
    "lists",
    "math",
    "optional",
    "random",
    "resource",
    "runtime",
    "sets",
    "strings",
    "time",
];

impl<'a> Translator<'a> {
    pub fn new(draft: &'a Draft<'a>, environment: &'a dyn Environment) -> Self {
        Self { draft, environment, locals: vec![] }
    }

    pub fn with(&self, name: &str, value: Expr) -> Self {
        let mut inner = self.clone();
        inner.locals.push((name.to_owned(), value));
        inner
    }

    pub fn text(&self, text: &str) -> Result<Expr, Refusal> {
        self.value(&parse(text)?)
    }

    fn local(&self, name: &str) -> Option<&Expr> {
        self.locals.iter().rfind(|(local, _)| local == name).map(|(_, value)| value)
    }

    pub fn value(&self, cel: &IdedExpr) -> Result<Expr, Refusal> {
        limits::check_size(match &cel.expr {
            Cel::Literal(literal) => constant(literal)?.into(),
            Cel::Ident(name) => self.local(name).cloned().map_or_else(|| self.environment.name(name), Ok)?,
            Cel::Select(select) if select.test => self.field(&select.operand, &select.field)?.is_defined(),
            Cel::Select(select) => self.field(&select.operand, &select.field)?,
            Cel::List(list) if list.optional_indices.is_empty() => Expr::list(self.values(&list.elements)?),
            Cel::List(list) => Expr::list(self.values(&list.elements)?).without_nones(),
            Cel::Map(map) => self.map(map)?,
            Cel::Call(call) => self.call(call)?,
            Cel::Comprehension(comprehension) => self.comprehension(comprehension)?,
            Cel::Struct(message) => return Err(format!("the message `{}` has no equivalent", message.type_name)),
            Cel::Unspecified => return Err("this is not CEL".into()),
        })
    }

    fn values(&self, list: &[IdedExpr]) -> Result<Vec<Expr>, Refusal> {
        list.iter().map(|item| self.value(item)).collect()
    }

    /// An entry that is written `?key: value` is there only if it has a value.
    fn map(&self, map: &MapExpr) -> Result<Expr, Refusal> {
        let (mut certain, mut optional) = (vec![], vec![]);
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return Err("a message has no equivalent".into()) };
            if entry.optional { &mut optional } else { &mut certain }
                .push((self.value(&entry.key)?, self.value(&entry.value)?));
        }
        Ok(optional.into_iter().fold(Expr::map(certain), |map, (key, value)| {
            map.overlaid(&value.test("not none").choose(Expr::map([(key, value.required())]), Expr::map([])))
        }))
    }

    fn field(&self, operand: &IdedExpr, field: &str) -> Result<Expr, Refusal> {
        let member = match &operand.expr {
            Cel::Ident(name) if self.local(name).is_none() => self.environment.member(name, field),
            _ => None,
        };
        member.unwrap_or_else(|| Ok(self.value(operand)?.field(field)))
    }

    /// The whole name of a function such as `lists.range`, unless a value hides its package.
    pub fn qualified(&self, call: &CallExpr) -> Option<String> {
        let Cel::Ident(package) = &call.target.as_ref()?.expr else { return None };
        let is_free = PACKAGES.contains(&&**package) && self.local(package).is_none();
        (is_free && self.environment.name(package).is_err()).then(|| format!("{package}.{}", call.func_name))
    }

    fn call(&self, call: &CallExpr) -> Result<Expr, Refusal> {
        let qualified = self.qualified(call);
        let function = qualified.as_deref().unwrap_or(&call.func_name);
        match (function, &call.args[..]) {
            ("cel.bind", [IdedExpr { expr: Cel::Ident(name), .. }, value, body]) => {
                return self.with(name, self.value(value)?).value(body);
            }
            (operators::OPT_SELECT, [operand, IdedExpr { expr: Cel::Literal(LiteralValue::String(field)), .. }]) => {
                return Ok(self.field(operand, field)?.optional());
            }
            _ => {}
        }
        // Functions that bind a name would otherwise be reported as that name being unknown.
        if matches!(function, "sortBy" | "optMap" | "optFlatMap") || function.starts_with("transform") {
            return Err(functions::unknown(function));
        }
        let target = call.target.as_deref().filter(|_| qualified.is_none());
        let arguments = target.into_iter().chain(&call.args).map(|argument| self.value(argument));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        self.environment.call(function, &arguments).unwrap_or_else(|| functions::call(self.draft, function, &arguments))
    }

    /// The parser has expanded each macro into a fold, which is recognised by its start and its step.
    fn comprehension(&self, fold: &ComprehensionExpr) -> Result<Expr, Refusal> {
        let unknown = || Err("this kind of loop has no equivalent".to_owned());
        let (Cel::Call(step), None) = (&fold.loop_step.expr, &fold.iter_var2) else { return unknown() };
        let (draft, name, list) = (self.draft, &*fold.iter_var, self.range(fold)?);
        let count = |test: &IdedExpr, passes: bool| {
            let outcome = |test: Expr| if passes { test } else { test.negated() };
            loops::count(draft, name, &list, |each| self.with(name, each).value(test).map(outcome))
        };
        let collect = |test: Option<&IdedExpr>, append: &CallExpr| {
            let [_, IdedExpr { expr: Cel::List(one), .. }] = &append.args[..] else { return unknown() };
            let [result] = &one.elements[..] else { return unknown() };
            loops::collect(draft, name, &list, |each| {
                let inner = self.with(name, each);
                Ok(Round {
                    keep: test.map_or(Ok(true.into()), |test| inner.value(test))?,
                    result: inner.value(result)?,
                })
            })
        };
        match (&fold.accu_init.expr, &*step.func_name, &step.args[..]) {
            (Cel::Literal(_), operators::LOGICAL_AND, [_, test]) => Ok(count(test, false)?.compare("==", 0.into())),
            (Cel::Literal(_), operators::LOGICAL_OR, [_, test]) => Ok(count(test, true)?.compare(">", 0.into())),
            (Cel::Literal(_), operators::CONDITIONAL, [test, ..]) => Ok(count(test, true)?.compare("==", 1.into())),
            (Cel::List(_), operators::ADD, _) => collect(None, step),
            (Cel::List(_), operators::CONDITIONAL, [test, IdedExpr { expr: Cel::Call(append), .. }, _]) => {
                collect(Some(test), append)
            }
            _ => unknown(),
        }
    }

    /// What a loop goes through. Of a map, that is its keys.
    pub fn range(&self, fold: &ComprehensionExpr) -> Result<Expr, Refusal> {
        let range = self.value(&fold.iter_range)?;
        Ok(if range.is_map() { functions::keys(&range) } else { range })
    }
}

fn constant(literal: &LiteralValue) -> Result<Value, Refusal> {
    Ok(match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(truth) => (**truth).into(),
        LiteralValue::Int(number) => (**number).into(),
        LiteralValue::UInt(number) => (**number).into(),
        LiteralValue::Double(number) => (**number).into(),
        LiteralValue::String(text) => (&**text).into(),
        LiteralValue::Bytes(bytes) => {
            str::from_utf8(bytes).map_err(|_| "bytes that are no text have no equivalent")?.into()
        }
    })
}
