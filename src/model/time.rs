//! Durations and timestamps as Kubernetes writes them.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

/// Reads `90s`, `1h30m`, `-5m` or `7d`.
pub fn parse_signed(text: &str) -> Result<SignedDuration, String> {
    if text == "0" {
        return Ok(SignedDuration::ZERO);
    }
    text.parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| "expected a duration such as 90s, 10m, 1h30m or 7d".to_owned())
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    parse_signed(text)?.try_into().map_err(|_| "the duration is negative".to_owned())
}

/// RFC 3339 in whole seconds, which is what the API server keeps.
pub fn format(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}
