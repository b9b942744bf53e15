//! Prints a parsed expression again, with each read and each loose operator routed through `runtime`.

use minijinja::{
    Value,
    machinery::{
        Span,
        ast::{self, BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind},
    },
    value::ValueKind,
};

use super::{
    Compiler, Group, JsonPath, Read,
    analysis::{Origin, Slot},
    failure::{self, Quotable},
    operations::{self, Role},
    pattern::Pattern,
    probe,
    versions::Constraint,
};
use crate::{
    definition::{Finding, Level, Place},
    model::{Step, time},
};

/// The filters and functions that can give nothing.
const PARTIAL: [&str; 6] = ["first", "last", "attr", "min", "max", "condition"];
/// What Helm calls some of the helpers.
const FROM_HELM: [(&str, &str); 6] = [
    ("b64enc", "b64encode"),
    ("b64dec", "b64decode"),
    ("sha256sum", "sha256"),
    ("nindent", "indent"),
    ("len", "length"),
    ("urlquery", "urlencode"),
];

/// The name under which a filter block's text is bound.
pub const BLOCK_BODY: &str = "(body)";

pub struct Rewriter<'a> {
    pub compiler: &'a mut Compiler,
    pub origin: Origin<'a>,
    pub slots: Vec<Slot>,
    /// The steps that the interpreter takes at most, besides those of the operations.
    pub steps: usize,
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn constant(expr: &Expr<'_>) -> Option<Value> {
    if let Expr::Const(constant) = expr { Some(constant.value.clone()) } else { None }
}

fn text_argument(arguments: &[CallArg<'_>], position: usize) -> Option<(String, Span)> {
    let CallArg::Pos(expr) = arguments.get(position)? else { return None };
    Some((constant(expr)?.as_str()?.to_owned(), expr.span()))
}

impl Rewriter<'_> {
    /// `guarded` is true under `default` and `is defined`, where something missing gives undefined.
    pub fn expr(&mut self, expr: &Expr<'_>, guarded: bool) -> String {
        self.steps += if matches!(expr, Expr::Map(_)) { 10 } else { 1 };
        match expr {
            Expr::Var(var) if var.id == "null" => "none".into(),
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => self.chain(expr, guarded),
            Expr::Const(constant) => self.literal(&constant.value, constant.span()),
            Expr::Slice(slice) => {
                let bounds = [&slice.start, &slice.stop, &slice.step]
                    .map(|bound| bound.as_ref().map(|bound| self.expr(bound, false)));
                let bounds = bounds.map(|bound| bound.unwrap_or_else(|| "none".into())).join(", ");
                format!("_operate('{}', {}, {bounds})", operations::SLICE, self.expr(&slice.expr, false))
            }
            Expr::UnaryOp(unary) => {
                let operator = if matches!(unary.op, UnaryOpKind::Not) { "not " } else { "-" };
                format!("({operator}{})", self.expr(&unary.expr, false))
            }
            Expr::BinOp(binary) => self.binary(expr, binary),
            Expr::Compare(chain) => self.comparisons(chain),
            Expr::IfExpr(choice) => {
                let otherwise =
                    choice.false_expr.as_ref().map_or_else(|| "none".into(), |other| self.expr(other, guarded));
                format!(
                    "({} if {} else {otherwise})",
                    self.expr(&choice.true_expr, guarded),
                    self.expr(&choice.test_expr, false)
                )
            }
            Expr::Filter(filter) if filter.name == "map" => format!("_each({})", self.filter(filter, guarded)),
            Expr::Filter(filter) => self.filter(filter, guarded),
            Expr::Test(test) => {
                self.require_known(Role::Test, test.name, self.leading(test.span(), test.name));
                let subject = self.expr(&test.expr, matches!(test.name, "defined" | "undefined"));
                format!("({subject} is {}({}))", test.name, self.arguments(&test.args))
            }
            Expr::Call(call) => self.call(call, guarded),
            Expr::List(list) => format!("[{}]", self.each(&list.items).join(", ")),
            Expr::Tuple(tuple) => format!("[{}]", self.each(&tuple.items).join(", ")),
            Expr::Map(map) => {
                let keys = self.each(&map.keys).into_iter().zip(&map.keys).map(|(printed, key)| {
                    let is_short = constant(key).is_some() && printed.len() < 256;
                    if is_short { printed } else { format!("_key({printed}, {})", map.keys.len()) }
                });
                let entries = keys.zip(self.each(&map.values));
                format!("{{{} }}", entries.map(|(key, value)| format!("{key}: {value}")).collect::<Vec<_>>().join(", "))
            }
        }
    }

    fn each(&mut self, exprs: &[Expr<'_>]) -> Vec<String> {
        exprs.iter().map(|expr| self.expr(expr, false)).collect()
    }

    fn report(&mut self, finding: Finding) {
        self.compiler.findings.push(finding);
    }

    fn leading(&self, span: Span, name: &str) -> Place {
        self.origin.at(span.start_offset as usize..span.start_offset as usize + name.len())
    }

    fn trailing(&self, span: Span, name: &str) -> Place {
        self.origin.at((span.end_offset as usize).saturating_sub(name.len())..span.end_offset as usize)
    }

    fn literal(&mut self, value: &Value, span: Span) -> String {
        match value.kind() {
            ValueKind::String => quoted(value.as_str().unwrap_or_default()),
            ValueKind::Bool => value.is_true().to_string(),
            ValueKind::Number if value.is_integer() => value.to_string(),
            ValueKind::Number => {
                let float = f64::try_from(value.clone()).unwrap_or_default();
                if !float.is_finite() {
                    self.report(Finding::error(self.origin.span(span), "the number is too large"));
                }
                format!("{float:?}")
            }
            _ => "none".into(),
        }
    }

    fn slot(&mut self, slot: Slot) -> String {
        let index = self.slots.iter().position(|known| *known == slot).unwrap_or_else(|| {
            self.slots.push(slot);
            self.slots.len() - 1
        });
        format!("_{index}")
    }

    /// A name or a call, with the `.key` and `[key]` steps that follow it.
    fn chain(&mut self, expr: &Expr<'_>, guarded: bool) -> String {
        let (mut base, mut keys, mut steps) = (expr, vec![], vec![]);
        loop {
            base = match base {
                Expr::GetAttr(attribute) => {
                    keys.insert(0, quoted(attribute.name));
                    steps
                        .insert(0, (Some(Step::from(attribute.name)), self.trailing(attribute.span(), attribute.name)));
                    &attribute.expr
                }
                Expr::GetItem(item) => {
                    let key = constant(&item.subscript_expr);
                    let step =
                        key.and_then(|key| key.as_str().map(Step::from).or_else(|| key.as_usize().map(Step::Index)));
                    keys.insert(0, self.expr(&item.subscript_expr, false));
                    steps.insert(0, (step, self.origin.span(item.subscript_expr.span())));
                    &item.expr
                }
                _ => break,
            };
        }
        let (label, base) = match base {
            Expr::Var(var) => {
                let is_local = self.compiler.is_bound(var.id);
                let read = Read { root: var.id.to_owned(), place: self.origin.span(var.span()), steps, guarded };
                let (label, slot) = match (Group::named(var.id).filter(|_| !is_local), read.key(0)) {
                    (Some(group), Some(id)) => {
                        keys.remove(0);
                        (format!("{}.{id}", var.id), Slot::Member(group, id.to_owned()))
                    }
                    (Some(group), None) => (var.id.to_owned(), Slot::Group(group)),
                    (None, _) => (var.id.to_owned(), Slot::Local(var.id.to_owned())),
                };
                self.compiler.uses.reads.extend((!is_local).then_some(read));
                (label, self.slot(slot))
            }
            other => (describe(other), self.expr(other, guarded)),
        };
        let arguments = [base].into_iter().chain(keys).collect::<Vec<_>>().join(", ");
        if guarded { format!("_try({arguments})") } else { format!("_get({}, {arguments})", quoted(&label)) }
    }

    fn binary(&mut self, expr: &Expr<'_>, binary: &ast::BinOp<'_>) -> String {
        let operator = match binary.op {
            BinOpKind::Concat => return format!("_concat({})", self.operands(expr, &binary.op).join(", ")),
            BinOpKind::ScAnd => return format!("({})", self.operands(expr, &binary.op).join(" and ")),
            BinOpKind::ScOr => return format!("({})", self.operands(expr, &binary.op).join(" or ")),
            BinOpKind::Add => return format!("_sum({})", self.operands(expr, &binary.op).join(", ")),
            BinOpKind::Sub if self.is_hyphenated_key(binary) => return "none".into(),
            BinOpKind::Sub => "-",
            BinOpKind::Mul => "*",
            BinOpKind::Div => "/",
            BinOpKind::FloorDiv => "//",
            BinOpKind::Rem => "%",
            BinOpKind::Pow => "**",
            BinOpKind::Eq => "==",
            BinOpKind::Ne => "!=",
            BinOpKind::Lt => "<",
            BinOpKind::Lte => "<=",
            BinOpKind::Gt => ">",
            BinOpKind::Gte => ">=",
            BinOpKind::In => "in",
        };
        self.infix(&binary.left, operator, &binary.right)
    }

    /// The operands of a run of one operator, so that a long run does not print as deep nesting.
    fn operands(&mut self, expr: &Expr<'_>, operator: &BinOpKind) -> Vec<String> {
        let (mut rest, mut operands) = (expr, vec![]);
        while let Expr::BinOp(binary) = rest
            && std::mem::discriminant(&binary.op) == std::mem::discriminant(operator)
        {
            operands.push(&binary.right);
            rest = &binary.left;
        }
        [rest].into_iter().chain(operands.into_iter().rev()).map(|operand| self.expr(operand, false)).collect()
    }

    fn infix(&mut self, left: &Expr<'_>, operator: &str, right: &Expr<'_>) -> String {
        let (left, right) = (self.expr(left, false), self.expr(right, false));
        match operator {
            "<" | "<=" | ">" | ">=" => format!("_compare('{operator}', {left}, {right})"),
            "==" => format!("_equal({left}, {right})"),
            "!=" => format!("(not _equal({left}, {right}))"),
            "in" => format!("_operate('{}', {left}, {right})", operations::CONTAINS),
            "not in" => format!("(not _operate('{}', {left}, {right}))", operations::CONTAINS),
            "*" => format!("_operate('{}', {left}, {right})", operations::MULTIPLY),
            _ => format!("({left} {operator} {right})"),
        }
    }

    fn comparisons(&mut self, chain: &ast::Compare<'_>) -> String {
        // A middle operand is printed twice, so one that is a chain itself would grow exponentially.
        let middle = chain.ops.iter().rev().skip(1);
        if middle.map(|step| &step.expr).any(|operand| !is_plain(operand)) {
            self.report(
                Finding::error(self.origin.place.clone(), "this chain of comparisons is too involved")
                    .hint("join them with `and`"),
            );
            return "none".into();
        }
        let lefts = [&chain.expr].into_iter().chain(chain.ops.iter().map(|step| &step.expr));
        let parts = lefts.zip(&chain.ops).map(|(left, step)| {
            let operator = match step.op {
                CompareOpKind::Eq => "==",
                CompareOpKind::Ne => "!=",
                CompareOpKind::Lt => "<",
                CompareOpKind::Lte => "<=",
                CompareOpKind::Gt => ">",
                CompareOpKind::Gte => ">=",
                CompareOpKind::In => "in",
                CompareOpKind::NotIn => "not in",
            };
            self.infix(left, operator, &step.expr)
        });
        format!("({})", parts.collect::<Vec<_>>().join(" and "))
    }

    /// Reports `labels.my-key`, which Jinja reads as a subtraction.
    fn is_hyphenated_key(&mut self, subtraction: &ast::BinOp<'_>) -> bool {
        let Expr::GetAttr(attribute) = &subtraction.left else { return false };
        let end = attribute.span().end_offset as usize;
        let Some(rest) = self.origin.source.get(end..).and_then(|rest| rest.strip_prefix('-')) else { return false };
        let tail = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_').next().unwrap_or_default();
        let is_name = matches!(tail, "parent" | "item" | "loop" | "self") || Group::named(tail).is_some();
        if is_name || !tail.starts_with(char::is_alphabetic) || self.compiler.is_bound(tail) {
            return false;
        }
        let key = format!("{}-{tail}", attribute.name);
        let place = self.origin.at(end - attribute.name.len()..end + 1 + tail.len());
        self.report(
            Finding::error(place, format!("`{key}` reads as a subtraction")).hint(format!("write `['{key}']`")),
        );
        true
    }

    fn filter(&mut self, filter: &ast::Spanned<ast::Filter<'_>>, guarded: bool) -> String {
        let (name, place) = (filter.name, self.leading(filter.span(), filter.name));
        self.require_known(Role::Filter, name, place.clone());
        self.check_arguments(name, &filter.args, 0, place);
        let is_guard = matches!(name, "default" | "d");
        let names = |position, wanted: &[&str]| {
            text_argument(&filter.args, position).is_some_and(|(text, _)| wanted.contains(&text.as_str()))
        };
        let guards_items = match name {
            "select" | "reject" => names(0, &["defined", "undefined"]),
            "selectattr" | "rejectattr" => names(1, &["defined", "undefined"]),
            _ => name == "map" && names(0, &["default", "d"]),
        };
        let subject = match &filter.expr {
            Some(Expr::Filter(inner)) if inner.name == "map" && guards_items => self.filter(inner, guarded),
            Some(subject) => self.expr(subject, guarded || is_guard),
            None => self.slot(Slot::Local(BLOCK_BODY.into())),
        };
        if is_guard {
            // In `a | default(b) | default(c)`, `b` may be missing too.
            return format!("({subject}|default({}))", self.arguments_guarding_first(&filter.args, guarded));
        }
        let arguments = self.arguments(&filter.args);
        // minijinja would take an attribute that an item lacks as false.
        let subject = match filter.args.first().filter(|_| matches!(name, "selectattr" | "rejectattr") && !guards_items)
        {
            Some(CallArg::Pos(attribute)) if let Some(path) = constant(attribute) => {
                format!("_each({subject}, {})", quoted(&path.to_string()))
            }
            _ => subject,
        };
        if guarded {
            return format!("_filter('{name}', {subject}, {arguments})");
        }
        require_result(name, format!("({subject}|{name}({arguments}))"))
    }

    fn call(&mut self, call: &ast::Spanned<ast::Call<'_>>, guarded: bool) -> String {
        match &call.expr {
            Expr::Var(function) if function.id == "fail" => self.failure(call, self.origin.span(function.span())),
            Expr::Var(function) => {
                let (name, place) = (function.id, self.origin.span(function.span()));
                self.require_known(Role::Function, name, place.clone());
                self.check_arguments(name, &call.args, 1, place);
                let passes_missing = guarded && operations::find(Role::Helper, name).is_some();
                let arguments = self.arguments_guarding_first(&call.args, passes_missing);
                if passes_missing {
                    format!("_filter('{name}', {arguments})")
                } else if name == "wait_for" {
                    // The test itself is the only thing that tells one wait from another.
                    let written =
                        self.origin.text(function.span().start_offset, call.span().end_offset).unwrap_or(name);
                    format!("_get({}, {name}({arguments}))", quoted(&format!("the result of {written}")))
                } else {
                    require_result(name, format!("{name}({arguments})"))
                }
            }
            Expr::GetAttr(method) => {
                self.require_known(Role::Method, method.name, self.trailing(method.span(), method.name));
                let (subject, arguments) = (self.expr(&method.expr, guarded), self.arguments(&call.args));
                format!("_method('{}', {subject}, {arguments})", method.name)
            }
            other => {
                self.report(Finding::error(self.origin.span(other.span()), "only a helper or a method can be called"));
                "none".into()
            }
        }
    }

    /// No guard reaches into the message, since a missing one would skip the call.
    fn failure(&mut self, call: &ast::Call<'_>, place: Place) -> String {
        let [CallArg::Pos(message)] = &call.args[..] else {
            self.report(Finding::error(place, "`fail` takes one message").hint("join its parts with `~`"));
            return "none".into();
        };
        let parts = failure::parts(message).into_iter().map(|part| {
            format!("({} if _quotable >= {} else '***')", self.expr(part, false), Quotable::needed_by(part) as u8)
        });
        format!("(_failing() or fail(_concat({})))", parts.collect::<Vec<_>>().join(", "))
    }

    fn arguments(&mut self, arguments: &[CallArg<'_>]) -> String {
        self.arguments_guarding_first(arguments, false)
    }

    fn arguments_guarding_first(&mut self, arguments: &[CallArg<'_>], guarded: bool) -> String {
        let printed = arguments.iter().enumerate().map(|(position, argument)| match argument {
            CallArg::Pos(expr) => self.expr(expr, guarded && position == 0),
            CallArg::Kwarg(name, expr) => format!("{name}={}", self.expr(expr, false)),
            CallArg::PosSplat(expr) => format!("*_splat({})", self.expr(expr, false)),
            CallArg::KwargSplat(expr) => format!("**_splat({})", self.expr(expr, false)),
        });
        printed.collect::<Vec<_>>().join(", ")
    }

    fn require_known(&mut self, role: Role, name: &str, place: Place) {
        if operations::find(role, name).is_some() || probe::is_offered(name) {
            return;
        }
        let what = format!("{role:?}").to_lowercase();
        let finding = Finding::error(place, format!("unknown {what} `{name}`"));
        let renamed = FROM_HELM.iter().find(|(theirs, _)| *theirs == name).map_or(name, |(_, ours)| ours);
        self.report(match (role, name) {
            (_, "now") => finding.hint("there is no clock; use `elapsed(timestamp, '10m')`"),
            (_, "fail") => finding.hint("it is a function: write `fail('why')`"),
            (_, "required") => finding.hint("write `x if x is defined else fail('why')`"),
            (_, "htpasswd") => finding.hint("write `user ~ ':' ~ bcrypt(password)`"),
            (_, "has") => finding.hint("write `x is defined`"),
            (Role::Function | Role::Method, _)
                if operations::find(Role::Filter, renamed).is_some_and(|found| found.role == Role::Filter) =>
            {
                finding.hint(format!("it is a filter: write `x | {renamed}`"))
            }
            _ => finding.suggest(renamed, operations::names(role)),
        });
    }

    /// Checks literal arguments. `skip` is 1 where the subject is among `arguments`.
    fn check_arguments(&mut self, name: &str, arguments: &[CallArg<'_>], skip: usize, place: Place) {
        let maps_bcrypt = name == "map" && text_argument(arguments, 0).is_some_and(|(text, _)| text == "bcrypt");
        if matches!(name, "random_string" | "bcrypt") || maps_bcrypt {
            self.compiler.uses.random.push(place);
        }
        let position = skip + usize::from(matches!(name, "selectattr" | "rejectattr"));
        let Some((text, span)) = text_argument(arguments, position) else { return };
        let place = self.origin.span(span);
        let budget = &self.compiler.budget;
        let finding = match name {
            "regex_match" | "regex_replace" => {
                let compiled = budget.check(|run| Pattern::new(&text, run));
                compiled.and_then(Result::err).map(|malformed| Finding::error(place, malformed.0))
            }
            "elapsed" | "timeadd" => time::parse_signed(&text).err().map(|why| Finding::error(place, why)),
            "semver_compare" => check_constraint(&text, place),
            "jsonpath" if budget.check(|run| run.steps(JsonPath::price(&text))).is_some() => {
                JsonPath::parse(&text).err().map(|error| Finding::error(place, error.message).hint(error.hint))
            }
            "map" => return self.require_known(Role::Filter, &text, place),
            "select" | "reject" | "selectattr" | "rejectattr" => {
                return self.require_known(Role::Test, &text, place);
            }
            _ => None,
        };
        self.compiler.findings.extend(finding);
    }
}

/// Neither finding stops `run`, since the expression may never be reached.
fn check_constraint(text: &str, place: Place) -> Option<Finding> {
    let Some(constraint) = Constraint::parse(text) else {
        return Some(Finding::error(place, format!("expected {}", Constraint::EXPECTED)).level(Level::Suspect));
    };
    let finding = Finding::error(place, "`~0.0.0` means `0.0.x` here, and any version in Helm");
    constraint.has_tilde_zero().then(|| finding.level(Level::Warning).hint("write `0.0.x` or `*`"))
}

fn is_plain(expr: &Expr<'_>) -> bool {
    match expr {
        Expr::GetAttr(attribute) => is_plain(&attribute.expr),
        Expr::Filter(filter) => filter.args.is_empty() && filter.expr.as_ref().is_some_and(is_plain),
        other => matches!(other, Expr::Var(_) | Expr::Const(_)),
    }
}

fn require_result(name: &str, printed: String) -> String {
    if PARTIAL.contains(&name) { format!("_get('the result of {name}', {printed})") } else { printed }
}

fn describe(expr: &Expr<'_>) -> String {
    match expr {
        Expr::Filter(filter) => format!("(… | {})", filter.name),
        Expr::Call(call) if let Expr::Var(function) = &call.expr => format!("{}(…)", function.id),
        _ => "(…)".into(),
    }
}
