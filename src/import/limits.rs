//! What keeps the translation of one expression quick.

use super::{expr::Expr, report::Refusal};

/// The parser limits how deep an expression may nest.
pub const CEL_BYTES: usize = 16 << 10;
/// This parser does not, and the stack holds the deepest expression of this length.
pub const JMESPATH_BYTES: usize = 2 << 10;
const MAX_LOOPS: usize = 8;
/// Variables are written out where they are used, so a few lines can stand for a huge expression.
const MAX_SIZE: usize = 10_000;

pub fn check_length(text: &str, limit: usize) -> Result<(), Refusal> {
    if text.len() > limit {
        Err(format!("the expression is longer than the limit of {} KiB", limit >> 10))
    } else {
        Ok(())
    }
}

pub fn check_nesting(loops: usize) -> Result<(), Refusal> {
    if loops > MAX_LOOPS { Err(format!("loops are nested deeper than the limit of {MAX_LOOPS}")) } else { Ok(()) }
}

pub fn check_size(expr: Expr) -> Result<Expr, Refusal> {
    if expr.size() > MAX_SIZE {
        Err(format!("the expression has more than the limit of {MAX_SIZE} parts"))
    } else {
        Ok(expr)
    }
}
