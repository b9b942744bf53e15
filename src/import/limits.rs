//! What keeps the translation of one expression quick.

use super::{expr::Expr, report::Refusal};

/// Both parsers are recursive, and the stack holds the deepest expression of this length.
const MAX_BYTES: usize = 16 << 10;
/// Variables are written out where they are used, so a few lines can stand for a huge expression.
const MAX_SIZE: usize = 10_000;

pub fn check_length(text: &str) -> Result<(), Refusal> {
    let refusal = || format!("the expression is longer than the limit of {} KiB", MAX_BYTES >> 10);
    if text.len() > MAX_BYTES { Err(refusal()) } else { Ok(()) }
}

pub fn check_size(expr: Expr) -> Result<Expr, Refusal> {
    if expr.size() > MAX_SIZE {
        Err(format!("the expression has more than the limit of {MAX_SIZE} parts"))
    } else {
        Ok(expr)
    }
}
