//! `fail(message)`: a fault in the author's own words.
//!
//! Masking knows only whole values of Secrets, and a message may hold a slice or a hash of one. So near a Secret, each
//! part of the message that may be made from one is left out before it is worked out.

use minijinja::{
    Error, State, Value,
    machinery::ast::{BinOpKind, CallArg, Expr},
};

use super::{Exposure, Fault, Run, Scope, helpers::invalid, work::run};

/// What a message may be made from, besides written text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quotable {
    Nothing,
    Parent,
    Anything,
}

impl Quotable {
    pub fn of(scope: &Scope<'_>) -> Self {
        match scope.names.exposure() {
            Exposure::Nowhere => Self::Anything,
            Exposure::BesideParent if !scope.hides_outermost() => Self::Parent,
            _ => Self::Nothing,
        }
    }

    /// What must be quotable for this part of a message to be shown.
    pub fn needed_by(expr: &Expr<'_>) -> Self {
        let of_all = |first: &Expr<'_>, arguments: &[CallArg<'_>]| {
            let each = arguments.iter().map(|argument| match argument {
                CallArg::Pos(inner) | CallArg::Kwarg(_, inner) => Self::needed_by(inner),
                _ => Self::Anything,
            });
            each.fold(Self::needed_by(first), Self::max)
        };
        match expr {
            Expr::Const(_) => Self::Nothing,
            Expr::Var(var) if var.id == "parent" => Self::Parent,
            Expr::GetAttr(attribute) => Self::needed_by(&attribute.expr),
            Expr::GetItem(item) => Self::needed_by(&item.expr).max(Self::needed_by(&item.subscript_expr)),
            Expr::BinOp(binary) => Self::needed_by(&binary.left).max(Self::needed_by(&binary.right)),
            Expr::Filter(filter) if let Some(subject) = &filter.expr => of_all(subject, &filter.args),
            _ => Self::Anything,
        }
    }
}

/// The operands of `a ~ b ~ c`.
pub fn parts<'e, 's>(message: &'e Expr<'s>) -> Vec<&'e Expr<'s>> {
    let (mut rest, mut parts) = (message, vec![]);
    while let Expr::BinOp(binary) = rest
        && matches!(binary.op, BinOpKind::Concat)
    {
        parts.push(&binary.right);
        rest = &binary.left;
    }
    [rest].into_iter().chain(parts.into_iter().rev()).collect()
}

/// Runs before the message is worked out. It gives false, so that the call after its `or` is reached.
pub fn begin(state: &State) -> Result<bool, Error> {
    run(state)?.set_failing(true);
    Ok(false)
}

pub fn fail(message: &str) -> Result<Value, Error> {
    Err(invalid(message))
}

/// A message that reads something missing must not turn the failure into a fault that `default` catches.
pub fn insist(fault: Fault, at: &impl std::fmt::Display, run: &Run) -> Fault {
    if run.set_failing(false) && fault.is_missing() {
        return Fault::Invalid(format!("{at}: `fail` was called, and in its message {fault}"));
    }
    fault
}
