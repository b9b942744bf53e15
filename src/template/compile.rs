//! Compiles expressions, and records what they read.

use minijinja::{
    Expression, Value,
    machinery::{self, Token, ast},
    syntax::SyntaxConfig,
    value::ValueKind,
};

use super::{
    Compiled, Compiler, Fault, Scope,
    analysis::{Origin, Slot},
    failure,
    operations::footprint,
    rewrite::Rewriter,
    runtime::{ENVIRONMENT, Members, Slots, follow, to_fault},
};
use crate::{
    definition::{self, Finding, Place},
    model::{FieldPath, names},
};

/// A longer expression could overflow the stack of minijinja's parser.
const MAX_TOKENS: usize = 1000;

#[derive(Debug)]
enum Code {
    /// Only a read with written keys, as most expressions are. It needs no interpreter.
    Path {
        label: String,
        keys: Vec<Value>,
    },
    Jinja {
        code: Expression<'static, 'static>,
        steps: usize,
    },
    /// The second is not evaluated unless the first is true.
    Both(Box<[Expr; 2]>),
    /// It has a mistake. Such a definition never runs.
    Broken,
}

impl Code {
    fn path(mut tree: &ast::Expr<'_>, slots: &[Slot]) -> Option<Self> {
        let mut keys = vec![];
        while !matches!(tree, ast::Expr::Var(_)) {
            let (key, base) = match tree {
                ast::Expr::GetAttr(attribute) => (Value::from(attribute.name), &attribute.expr),
                ast::Expr::GetItem(item) => match &item.subscript_expr {
                    ast::Expr::Const(constant) => (constant.value.clone(), &item.expr),
                    _ => return None,
                },
                _ => return None,
            };
            keys.insert(0, key);
            tree = base;
        }
        match slots {
            [Slot::Local(name)] => Some(Self::Path { label: name.clone(), keys }),
            [Slot::Member(group, id)] => {
                Some(Self::Path { label: format!("{}.{id}", group.name()), keys: keys.get(1..)?.to_vec() })
            }
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Expr {
    code: Code,
    slots: Vec<Slot>,
    /// Its place, as a message names it.
    at: String,
}

impl Expr {
    /// Gives just what the slot holds.
    pub(super) fn of_slot(slot: Slot) -> Self {
        Self { code: Code::Path { label: String::new(), keys: vec![] }, slots: vec![slot], at: String::new() }
    }

    /// A condition that holds if both do.
    pub fn and(self, other: Option<Self>) -> Self {
        let Some(other) = other else { return self };
        Self { at: other.at.clone(), slots: vec![], code: Code::Both(Box::new([self, other])) }
    }

    pub fn evaluate(&self, scope: &Scope<'_>) -> Result<Value, Fault> {
        self.value(scope).map_err(|fault| match fault {
            // Many pieces have a param of this name.
            Fault::Missing { path, origin, detail: None }
                if path.starts_with("params.") && self.slots.iter().any(|slot| matches!(slot, Slot::Params(_))) =>
            {
                Fault::Missing { path, origin, detail: Some(format!("in {}", self.at)) }
            }
            other => other,
        })
    }

    fn value(&self, scope: &Scope<'_>) -> Result<Value, Fault> {
        let run = scope.run;
        run.steps(8 + self.slots.len() * (2 + scope.len() / 16))?;
        let _level = run.descend()?;
        let member = |group, id: &str| scope.names.member(group, id, scope).unwrap_or_else(Value::from_object);
        let mut values = self.slots.iter().map(|slot| match slot {
            Slot::Local(name) => Ok(scope.local(name).unwrap_or_default()),
            Slot::Member(group, id) => Ok(member(*group, id)),
            Slot::Params(params) => params.evaluate(scope),
            Slot::Constant(value) => Ok(value.clone()),
            Slot::Group(group) => {
                let mut ids = scope.names.ids(*group);
                run.steps(8 * ids.len())?;
                // The others hold the arguments of groups.
                ids.retain(|id| names::is_identifier(id));
                Ok(Value::from_object(Members(ids.into_iter().map(|id| (id.to_owned(), member(*group, id))).collect())))
            }
        });
        let code = match &self.code {
            Code::Jinja { code, steps } => run.steps(*steps).map(|()| code)?,
            Code::Path { label, keys } => {
                let base = values.next().transpose()?.unwrap_or_default();
                return follow(label, &base, keys, run).map_err(|fault| self.blame(fault));
            }
            Code::Both(both) => return Ok((both[0].test(scope)? && both[1].test(scope)?).into()),
            Code::Broken => return Err(self.invalid("the expression has a mistake")),
        };
        let (values, quotable) = (values.collect::<Result<_, Fault>>()?, failure::Quotable::of(scope));
        let slots = Value::from_object(Slots { values, run: run.clone(), quotable });
        let scratch = run.scratch();
        let value = run
            .as_one_expression(|| code.eval(slots))
            .map_err(|error| failure::insist(to_fault(&error, &self.at), &self.at, run))?;
        scratch.keep(footprint(&value));
        Ok(value)
    }

    pub fn test(&self, scope: &Scope<'_>) -> Result<bool, Fault> {
        let _scratch = scope.run.scratch();
        let value = self.evaluate(scope)?;
        match value.kind() {
            ValueKind::Bool => Ok(value.is_true()),
            ValueKind::String => {
                Err(self.invalid("expected a boolean, found a string; compare it, as in `x == 'true'`"))
            }
            kind => Err(self.invalid(&format!("expected a boolean, found {kind}"))),
        }
    }

    /// As in `parent.spec.users`, if the expression is no more than that.
    pub(super) fn written_path(&self) -> Option<String> {
        let Code::Path { label, keys } = &self.code else { return None };
        let keys = keys.iter().map(|key| key.as_str().filter(|key| names::is_identifier(key)));
        Some([Some(label.as_str())].into_iter().chain(keys).collect::<Option<Vec<_>>>()?.join("."))
    }

    pub(super) fn reads_only_parent(&self) -> bool {
        !self.slots.is_empty() && self.slots.iter().all(|slot| matches!(slot, Slot::Local(name) if name == "parent"))
    }

    fn invalid(&self, message: &str) -> Fault {
        self.blame(Fault::Invalid(message.to_owned()))
    }

    /// Adds this expression's place to a fault in the use of its value.
    pub fn blame(&self, fault: Fault) -> Fault {
        match fault {
            Fault::Invalid(message) => Fault::Invalid(format!("{}: {message}", self.at)),
            other => other,
        }
    }
}

impl Compiler {
    pub(super) fn finish<T>(&mut self, value: T) -> Compiled<T> {
        Compiled { value, uses: std::mem::take(&mut self.uses) }
    }

    /// Compiles a bare expression, with or without `${{ }}` around it.
    pub fn expression(&mut self, written: &definition::Expression, at: &FieldPath) -> Compiled<Expr> {
        let expr = match written {
            definition::Expression::Text(text) => self.bare(text, 0, &Place::value(at)),
            definition::Expression::Constant(constant) => self.bare(&constant.to_string(), 0, &Place::value(at)),
        };
        self.finish(expr)
    }

    /// The expression that starts at byte `from` of the string.
    pub(super) fn bare(&mut self, text: &str, from: usize, place: &Place) -> Expr {
        let (source, offset) = unwrapped(text, from);
        let origin = Origin { place, source, offset };
        if self.is_short_enough(origin, true, SyntaxConfig::default()) {
            match machinery::parse_expr(source) {
                Ok(_) if source.starts_with("{{") => {
                    self.findings.push(
                        Finding::error(place.clone(), "`{{ }}` is not an expression").hint(definition::yaml::HELM_HINT),
                    );
                }
                Ok(tree) => return self.lower(&tree, origin),
                Err(error) => self.syntax_error(&error, origin),
            }
        }
        Self::broken(place)
    }

    pub(super) fn broken(place: &Place) -> Expr {
        Expr { code: Code::Broken, slots: vec![], at: place.path.to_string() }
    }

    pub(super) fn is_short_enough(&mut self, origin: Origin<'_>, bare: bool, syntax: SyntaxConfig) -> bool {
        let is_short = is_within_limits(origin.source, bare, syntax);
        if !is_short {
            let message =
                format!("the expression exceeds the limit of {MAX_TOKENS} tokens or {} `elif`", MAX_TOKENS / 10);
            self.findings.push(Finding::error(origin.place.clone(), message).hint("move parts of it to `vars`"));
        }
        is_short
    }

    pub(super) fn lower(&mut self, tree: &ast::Expr<'_>, origin: Origin<'_>) -> Expr {
        let first_read = self.uses.reads.len();
        let mut rewriter = Rewriter { compiler: self, origin, slots: vec![], steps: 0 };
        let source = rewriter.expr(tree, false);
        let Rewriter { mut slots, steps, .. } = rewriter;
        let code = Code::path(tree, &slots).unwrap_or_else(|| match ENVIRONMENT.compile_expression_owned(source) {
            Ok(code) => Code::Jinja { code, steps },
            Err(_) => {
                let finding = Finding::error(origin.place.clone(), "the expression is nested too deeply");
                self.findings.push(finding.hint("move parts of it to `vars`"));
                Code::Broken
            }
        });
        self.resolve(first_read, &mut slots);
        Expr { code, slots, at: self.label(&origin.place.path) }
    }

    pub(super) fn syntax_error(&mut self, error: &minijinja::Error, origin: Origin<'_>) {
        let range = error.range().filter(|range| origin.source.get(range.clone()).is_some_and(|text| !text.is_empty()));
        let rest = range.as_ref().map_or("", |range| &origin.source[range.start..]);
        let hint = match rest {
            _ if origin.source.trim_start().starts_with("{{") => definition::yaml::HELM_HINT,
            _ if rest.starts_with('&') => "write `and`",
            _ if rest.starts_with('|') => "write `or`",
            _ if rest.starts_with('!') => "write `not`",
            _ if rest.starts_with("?.") || rest.starts_with("??") => {
                "write `a.b | default(x)`, which works through missing levels"
            }
            _ if rest.starts_with('?') => "write `a if condition else b`",
            _ if rest.starts_with('=') => "compare with `==`",
            _ if rest.starts_with('$') => "inside an expression, leave out `${{ }}` and join strings with `~`",
            _ if rest.starts_with('.') => "a name has no leading dot: `parent.spec.x`",
            _ if rest.starts_with(['“', '”', '‘', '’']) => "type straight quotes",
            _ => "expressions are Jinja; to keep `${{` as text, put it between `${% raw %}` and `${% endraw %}`",
        };
        let place = range.map_or_else(|| origin.place.clone(), |range| origin.at(range));
        self.findings.push(Finding::error(place, error.detail().unwrap_or("syntax error")).hint(hint));
    }
}

/// The expression that starts at byte `from` of the string, without any `${{ }}` around it, and where that starts.
pub(super) fn unwrapped(text: &str, from: usize) -> (&str, usize) {
    let trimmed = text[from..].trim();
    let start = text.len() - text[from..].trim_start().len();
    let inner = trimmed.strip_prefix("${{").and_then(|rest| rest.strip_suffix("}}"));
    inner.map_or((trimmed, start), |inner| (inner, start + 3))
}

pub(super) fn is_within_limits(source: &str, bare: bool, syntax: SyntaxConfig) -> bool {
    let (mut count, mut branches) = (0, 0);
    machinery::tokenize(source, bare, syntax).map_while(Result::ok).all(|(token, _)| {
        let starts_anew = matches!(token, Token::VariableStart | Token::BlockStart | Token::TemplateData(_));
        count = if starts_anew { 0 } else { count + 1 };
        branches += usize::from(matches!(token, Token::Ident("elif")));
        count <= MAX_TOKENS && branches <= MAX_TOKENS / 10
    })
}
