//! Durations and timestamps as Kubernetes writes them.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

/// Reads each of Go's durations, such as `90s`, `1.5h` or `-5m`, and those with days or weeks, such as `7d`.
pub fn parse_signed(text: &str) -> Result<SignedDuration, String> {
    if let Some(duration) = parse_like_go(text) {
        return Ok(duration);
    }
    text.parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| "expected a duration such as 90s, 10m, 1h30m or 7d".to_owned())
}

/// A sum of decimals with units, in any order. Go has no `d`.
fn parse_like_go(text: &str) -> Option<SignedDuration> {
    const SECOND: i128 = 1_000_000_000;
    /// As many as fit in 64 bits. Any later one is worth less than a nanosecond.
    const MAX_DECIMALS: usize = 19;
    let is_numeral = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut nanoseconds) = (text.strip_prefix(['+', '-']).unwrap_or(text), 0_i128);
    if rest == "0" {
        return Some(SignedDuration::ZERO);
    }
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeral(c))?);
        let (unit, after) = after.split_at(after.find(is_numeral).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            // The micro sign, and the Greek letter.
            "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            "d" => 24 * 3600 * SECOND,
            _ => return None,
        };
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        if decimals.contains('.') || whole.is_empty() && decimals.is_empty() {
            return None;
        }
        let decimals = &decimals[..decimals.len().min(MAX_DECIMALS)];
        let value = |digits: &str| if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok().map(i128::from) };
        // Go works this part out in floats, by which 0.3333333333333333333h is a full 20 minutes.
        let fraction = value(decimals)? as f64 * (unit as f64 / 10_u64.pow(decimals.len() as u32) as f64);
        let part = value(whole)? * unit + fraction as i128;
        (rest, nanoseconds) = (after, nanoseconds.checked_add(part)?);
        if rest.is_empty() {
            return SignedDuration::try_from_nanos_i128(if text.starts_with('-') { -nanoseconds } else { nanoseconds });
        }
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    parse_signed(text)?.try_into().map_err(|_| "the duration is negative".to_owned())
}

/// RFC 3339 in whole seconds, which is what the API server keeps.
pub fn format(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}
