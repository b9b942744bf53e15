use std::time::Duration;

/// Doubles with each failure up to `cap`. The jitter keeps those who failed together from returning together.
pub fn backoff(first: Duration, cap: Duration, failures: u32) -> Duration {
    first.saturating_mul(1 << failures.saturating_sub(1).min(20)).min(cap).mul_f64(0.75 + fastrand::f64() / 4.0)
}
