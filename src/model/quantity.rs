//! Kubernetes resource quantities.

use serde_json::Value;

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1024.0),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// The number that a quantity such as `500m` or `1.5Gi` stands for.
pub fn parse(text: &str) -> Option<f64> {
    let suffixed = SUFFIXES.iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)));
    let (digits, scale) = suffixed.unwrap_or((text, 1.0));
    let number: f64 = digits.parse().ok()?;
    // Dividing keeps 100m at exactly 0.1.
    Some(if scale < 1.0 { number / scale.recip().round() } else { number * scale }).filter(|value| value.is_finite())
}

pub fn of(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| parse(value.as_str()?))
}
