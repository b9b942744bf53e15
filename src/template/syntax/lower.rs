//! From minijinja's tree to ours. Its spans are right at their ends, but many start at an operator.

use std::ops::Range;

use minijinja::machinery::{
    Span,
    ast::{self, BinOpKind, CallArg, Expr, Stmt, UnaryOpKind},
};

use super::{Call, Form, Operator, Role, Statement, Syntax};

/// Holds the offset at which the parsed piece starts in its string.
#[derive(Clone, Copy)]
pub struct Lowering(pub usize);

impl Lowering {
    fn range(self, span: Span) -> Range<usize> {
        self.0 + span.start_offset as usize..self.0 + span.end_offset as usize
    }

    fn boxed(self, expr: &Expr<'_>) -> Box<Syntax> {
        Box::new(self.expr(expr))
    }

    fn each<'e, 's: 'e>(self, exprs: impl IntoIterator<Item = &'e Expr<'s>>) -> Vec<Syntax> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub fn expr(self, expr: &Expr<'_>) -> Syntax {
        let span = self.range(expr.span());
        let leading = |name: &str| span.start..span.start + name.len();
        let form = match expr {
            Expr::Var(var) if var.id == "null" => Form::Constant(serde_json::Value::Null),
            Expr::Var(var) => Form::Name(var.id.into()),
            Expr::Const(constant) => serde_json::to_value(&constant.value).map_or(Form::Other, Form::Constant),
            Expr::GetAttr(read) => {
                let key = Syntax { span: span.end - read.name.len()..span.end, form: Form::Constant(read.name.into()) };
                Form::Member { of: self.boxed(&read.expr), key: Box::new(key) }
            }
            Expr::GetItem(read) => Form::Member { of: self.boxed(&read.expr), key: self.boxed(&read.subscript_expr) },
            Expr::Slice(slice) => Form::Slice {
                of: self.boxed(&slice.expr),
                bounds: self.each([&slice.start, &slice.stop, &slice.step].into_iter().flatten()),
            },
            Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Not) => Form::Not(self.boxed(&unary.expr)),
            Expr::UnaryOp(unary) => Form::Negative(self.boxed(&unary.expr)),
            Expr::BinOp(binary) => {
                Form::Binary(operator(&binary.op), self.boxed(&binary.left), self.boxed(&binary.right))
            }
            Expr::Compare(chain) => {
                Form::Chain(self.each([&chain.expr].into_iter().chain(chain.ops.iter().map(|step| &step.expr))))
            }
            Expr::IfExpr(choice) => Form::Choice {
                test: self.boxed(&choice.test_expr),
                then: self.boxed(&choice.true_expr),
                otherwise: choice.false_expr.as_ref().map(|other| self.boxed(other)),
            },
            Expr::Filter(filter) => {
                let subject = filter.expr.as_ref().map(|subject| self.expr(subject));
                let subject = subject.unwrap_or(Syntax { span: span.start..span.start, form: Form::Other });
                self.call(Role::Filter, (filter.name, leading(filter.name)), Some(subject), &filter.args)
            }
            Expr::Test(test) => {
                self.call(Role::Test, (test.name, leading(test.name)), Some(self.expr(&test.expr)), &test.args)
            }
            Expr::Call(call) => match &call.expr {
                Expr::Var(name) => self.call(Role::Function, (name.id, self.range(name.span())), None, &call.args),
                Expr::GetAttr(method) => {
                    let end = self.range(method.span()).end;
                    let name = (method.name, end - method.name.len()..end);
                    self.call(Role::Method, name, Some(self.expr(&method.expr)), &call.args)
                }
                _ => Form::Other,
            },
            Expr::List(list) => Form::List(self.each(&list.items)),
            Expr::Tuple(tuple) => Form::List(self.each(&tuple.items)),
            Expr::Map(map) => Form::Map(self.each(&map.keys).into_iter().zip(self.each(&map.values)).collect()),
        };
        let start = match &form {
            Form::Member { of: first, .. }
            | Form::Slice { of: first, .. }
            | Form::Binary(_, first, _)
            | Form::Not(first)
            | Form::Choice { then: first, .. } => first.span.start,
            Form::Chain(operands) => operands[0].span.start,
            Form::Call(call) if call.role == Role::Function => call.name_span.start,
            Form::Call(call) => call.positional[0].span.start,
            _ => span.start,
        };
        Syntax { span: start..span.end, form }
    }

    fn call(self, role: Role, name: (&str, Range<usize>), subject: Option<Syntax>, arguments: &[CallArg<'_>]) -> Form {
        let (positional, named, spread) = (Vec::from_iter(subject), vec![], vec![]);
        let mut call = Call { role, name: name.0.into(), name_span: name.1, positional, named, spread };
        for argument in arguments {
            match argument {
                CallArg::Pos(value) => call.positional.push(self.expr(value)),
                CallArg::Kwarg(name, value) => call.named.push(((*name).into(), self.expr(value))),
                CallArg::PosSplat(values) | CallArg::KwargSplat(values) => call.spread.push(self.expr(values)),
            }
        }
        Form::Call(call)
    }

    pub fn statements(self, statements: &[Stmt<'_>]) -> Vec<Statement> {
        statements.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(self, statement: &Stmt<'_>) -> Statement {
        let optional = |expr: &Option<Expr<'_>>| expr.as_ref().map(|expr| self.expr(expr));
        match statement {
            Stmt::Template(all) => Statement::Scoped(self.statements(&all.children)),
            Stmt::EmitRaw(raw) => Statement::Raw { is_blank: raw.raw.trim().is_empty() },
            Stmt::EmitExpr(emit) => Statement::Emit(self.expr(&emit.expr)),
            Stmt::IfCond(choice) => Statement::If(
                self.expr(&choice.expr),
                self.statements(&choice.true_body),
                self.statements(&choice.false_body),
            ),
            Stmt::ForLoop(repeat) => Statement::For {
                names: self.names(&repeat.target),
                list: self.expr(&repeat.iter),
                filter: optional(&repeat.filter_expr),
                body: self.statements(&repeat.body),
                otherwise: self.statements(&repeat.else_body),
            },
            Stmt::Set(set) => Statement::Set(self.names(&set.target), self.expr(&set.expr)),
            Stmt::SetBlock(set) => Statement::Capture {
                names: self.names(&set.target),
                filter: optional(&set.filter),
                body: self.statements(&set.body),
            },
            Stmt::FilterBlock(block) => Statement::Capture {
                names: vec![],
                filter: Some(self.expr(&block.filter)),
                body: self.statements(&block.body),
            },
            Stmt::WithBlock(block) => {
                let sets = block.assignments.iter().map(|(to, value)| Statement::Set(self.names(to), self.expr(value)));
                Statement::Scoped(sets.chain(self.statements(&block.body)).collect())
            }
            Stmt::AutoEscape(_) | Stmt::Do(_) => Statement::Raw { is_blank: false },
        }
    }

    fn names(self, target: &ast::Expr<'_>) -> Vec<Syntax> {
        match self.expr(target) {
            Syntax { form: Form::List(names), .. } => names,
            single => vec![single],
        }
    }
}

fn operator(kind: &BinOpKind) -> Operator {
    match kind {
        BinOpKind::Eq | BinOpKind::Ne => Operator::Equality,
        BinOpKind::Lt | BinOpKind::Lte | BinOpKind::Gt | BinOpKind::Gte => Operator::Order,
        BinOpKind::In => Operator::In,
        BinOpKind::ScAnd => Operator::And,
        BinOpKind::ScOr => Operator::Or,
        BinOpKind::Concat => Operator::Concat,
        BinOpKind::Add => Operator::Add,
        BinOpKind::Mul => Operator::Multiply,
        BinOpKind::Sub | BinOpKind::Div | BinOpKind::FloorDiv | BinOpKind::Rem | BinOpKind::Pow => Operator::Arithmetic,
    }
}
