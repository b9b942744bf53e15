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
    rewrite::Rewriter,
    runtime::{ENVIRONMENT, Members, Slots, follow, to_fault},
};
use crate::{
    definition::{self, Finding, Place},
    model::FieldPath,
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
    Jinja(Expression<'static, 'static>),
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
    at: FieldPath,
}

impl Expr {
    pub fn evaluate(&self, scope: &Scope<'_>) -> Result<Value, Fault> {
        scope.run.charge(10)?;
        let member = |group, id: &str| scope.names.member(group, id, scope).unwrap_or_else(Value::from_object);
        let mut values = self.slots.iter().map(|slot| match slot {
            Slot::Local(name) => scope.local(name).unwrap_or_default(),
            Slot::Member(group, id) => member(*group, id),
            Slot::Group(group) => {
                let members = scope.names.ids(*group).into_iter().map(|id| (id.to_owned(), member(*group, id)));
                Value::from_object(Members(members.collect()))
            }
        });
        let code = match &self.code {
            Code::Jinja(code) => code,
            Code::Path { label, keys } => {
                scope.run.charge(keys.len() as u64)?;
                return follow(label, &values.next().unwrap_or_default(), keys).map_err(|fault| self.blame(fault));
            }
            Code::Broken => return Err(self.invalid("the expression has a mistake")),
        };
        code.eval(Value::from_object(Slots { values: values.collect(), run: scope.run.clone() })).map_err(|error| {
            // Failed expressions count too, or a loop of them could run for hours.
            let spent =
                if error.kind() == minijinja::ErrorKind::OutOfFuel { ENVIRONMENT.fuel().unwrap_or(0) } else { 0 };
            scope.run.charge(spent).err().unwrap_or_else(|| to_fault(&error, &self.at))
        })
    }

    pub fn test(&self, scope: &Scope<'_>) -> Result<bool, Fault> {
        let value = self.evaluate(scope)?;
        match value.kind() {
            ValueKind::Bool => Ok(value.is_true()),
            ValueKind::String => {
                Err(self.invalid("expected a boolean, found a string; compare it, as in `x == 'true'`"))
            }
            kind => Err(self.invalid(&format!("expected a boolean, found {kind}"))),
        }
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
        let trimmed = text[from..].trim();
        let start = text.len() - text[from..].trim_start().len();
        let inner = trimmed.strip_prefix("${{").and_then(|rest| rest.strip_suffix("}}"));
        let (source, offset) = inner.map_or((trimmed, start), |inner| (inner, start + 3));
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
        Expr { code: Code::Broken, slots: vec![], at: place.path.clone() }
    }

    pub(super) fn is_short_enough(&mut self, origin: Origin<'_>, bare: bool, syntax: SyntaxConfig) -> bool {
        let (mut count, mut branches) = (0, 0);
        for (token, _) in machinery::tokenize(origin.source, bare, syntax).map_while(Result::ok) {
            count = if matches!(token, Token::VariableStart | Token::BlockStart) { 0 } else { count + 1 };
            branches += usize::from(matches!(token, Token::Ident("elif")));
            if count > MAX_TOKENS || branches > MAX_TOKENS / 10 {
                let message =
                    format!("the expression exceeds the limit of {MAX_TOKENS} tokens or {} `elif`", MAX_TOKENS / 10);
                self.findings.push(Finding::error(origin.place.clone(), message).hint("move parts of it to `vars`"));
                return false;
            }
        }
        true
    }

    pub(super) fn lower(&mut self, tree: &ast::Expr<'_>, origin: Origin<'_>) -> Expr {
        let mut rewriter = Rewriter { compiler: self, origin, slots: vec![] };
        let source = format!("_done({})", rewriter.expr(tree, false));
        let slots = rewriter.slots;
        let code = Code::path(tree, &slots).unwrap_or_else(|| match ENVIRONMENT.compile_expression_owned(source) {
            Ok(code) => Code::Jinja(code),
            Err(_) => {
                let finding = Finding::error(origin.place.clone(), "the expression is nested too deeply");
                self.findings.push(finding.hint("move parts of it to `vars`"));
                Code::Broken
            }
        });
        Expr { code, slots, at: origin.place.path.clone() }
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
