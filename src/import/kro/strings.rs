//! kro's strings, in which `${…}` holds CEL.

use crate::import::{cel::Translator, expr::Expr, report::Refusal};

/// The length of the expression at the start of the text, up to its closing brace. Like kro, it knows only of strings in
/// double quotes, so that it finds the same end.
fn expression_length(text: &str) -> Option<usize> {
    let (mut depth, mut is_quoted, mut is_escaped) = (0_usize, false, false);
    text.bytes().position(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if is_quoted => is_escaped = true,
            b'"' => is_quoted = !is_quoted,
            b'{' if !is_quoted => depth += 1,
            b'}' if !is_quoted && depth == 0 => return true,
            b'}' if !is_quoted => depth -= 1,
            _ => {}
        }
        false
    })
}

/// The CEL of a string that is one expression and nothing else.
pub fn lone_expression(text: &str) -> Option<&str> {
    let inner = text.strip_prefix("${")?;
    expression_length(inner).filter(|length| length + 1 == inner.len()).map(|length| &inner[..length])
}

/// For a key such as `readyWhen`, which takes nothing else.
pub fn required_expression(text: &str) -> Result<&str, Refusal> {
    lone_expression(text.trim()).ok_or_else(|| "expected one expression, as in `${…}`".to_owned())
}

pub fn translate(translator: &Translator<'_>, text: &str) -> Result<Expr, Refusal> {
    if let Some(cel) = lone_expression(text) {
        return translator.text(cel);
    }
    let (mut parts, mut rest) = (vec![], text);
    while let Some((before, inner)) = rest.split_once("${") {
        let length = expression_length(inner).ok_or("this `${` is never closed")?;
        parts.extend([before.into(), translator.text(&inner[..length])?]);
        rest = &inner[length + 1..];
    }
    Ok(Expr::text(parts.into_iter().chain([rest.into()])))
}
