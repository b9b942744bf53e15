//! Unquoted scalars as kubectl reads them, so that a definition means the same as a file and in a cluster.

use serde_json::Value;

pub fn resolve(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Value::Bool(true),
        "false" | "False" | "FALSE" | "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Value::Bool(false),
        _ if matches!(text.trim_start_matches(['+', '-']), ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN") => {
            return Err("JSON has no infinity or NaN");
        }
        _ => number(text).unwrap_or_else(|| Value::from(text)),
    })
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let plain = text.replace('_', "");
    let unsigned = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    let (radix, digits) = match unsigned.get(..2) {
        Some("0x" | "0X") => (16, &unsigned[2..]),
        Some("0o" | "0O") => (8, &unsigned[2..]),
        Some("0b" | "0B") => (2, &unsigned[2..]),
        Some(_) if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if let Ok(magnitude) = u64::from_str_radix(digits, radix)
        && !digits.starts_with('+')
        && let Some(integer) =
            serde_json::Number::from_i128(i128::from(magnitude) * if plain.starts_with('-') { -1 } else { 1 })
    {
        return Some(integer.into());
    }
    let is_decimal = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    plain.parse().ok().filter(|float: &f64| is_decimal && float.is_finite()).map(from_float)
}

/// A whole float becomes an integer, as it does on the API server.
pub fn from_float(float: f64) -> Value {
    const EXACT_UP_TO: f64 = (1u64 << 53) as f64;
    if float.fract() == 0.0 && float.abs() <= EXACT_UP_TO { Value::from(float as i64) } else { Value::from(float) }
}
