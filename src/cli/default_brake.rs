//! `--default-brake`, which several commands share.

use crate::{
    definition::did_you_mean,
    model::time::parse_duration,
    program::{Amount, Brake},
};

#[derive(clap::Args)]
pub struct DefaultBrake {
    /// The engine's brake for definitions without one, as in 50, 30% or 30%,atLeast=10,window=1h
    #[arg(long = "default-brake", value_name = "BRAKE", value_parser = parse)]
    pub brake: Option<Brake>,
}

pub fn parse(text: &str) -> Result<Brake, String> {
    const KEYS: [&str; 3] = ["maxDeletes", "atLeast", "window"];
    const YEAR: u64 = 366 * 24 * 3600;
    let mut values = [None; KEYS.len()];
    for part in text.split(',') {
        let (key, value) = part.split_once('=').map_or((KEYS[0], part), |(key, value)| (key.trim(), value));
        let Some(position) = KEYS.iter().position(|known| *known == key) else {
            let meant = did_you_mean(key, &KEYS).map(|meant| format!("did you mean `{meant}`?"));
            return Err(format!("unknown key; {}", meant.unwrap_or_else(|| format!("expected {}", KEYS.join(", ")))));
        };
        if values[position].replace(value.trim()).is_some() {
            return Err(format!("`{key}` is given twice"));
        }
    }
    let [max_deletes, at_least, window] = values;
    let max_deletes = max_deletes.ok_or("the limit is missing, as in 50 or 30%")?.parse()?;
    if at_least.is_some() && matches!(max_deletes, Amount::Number(_)) {
        return Err("`atLeast` counts only with a percentage".into());
    }
    let at_least = at_least.map_or(Ok(0), str::parse).map_err(|_| "atLeast: expected a whole number from 0")?;
    let window = window.map_or(Ok(Brake::DEFAULT_WINDOW), parse_duration).map_err(|why| format!("window: {why}"))?;
    match window.as_secs() {
        window_seconds @ 1..=YEAR => Ok(Brake { max_deletes, at_least, window_seconds }),
        _ => Err("window: expected at least 1s, and at most a year".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brake_is_read_or_refused_with_its_cause() {
        let brake = |max_deletes, at_least, window_seconds| Ok(Brake { max_deletes, at_least, window_seconds });
        assert_eq!(parse("50"), brake(Amount::Number(50), 0, 600));
        assert_eq!(parse("30%, atLeast=10,window=1h"), brake(Amount::Percent(30), 10, 3600));
        assert_eq!(parse("window=5s,maxDeletes=0"), brake(Amount::Number(0), 0, 5));
        for (text, cause) in [
            ("", "whole number"),
            ("101%", "percentage"),
            ("1,2", "twice"),
            ("window=1m", "missing"),
            ("5,atLeast=2", "only with a percentage"),
            ("5%,atLeast=-1", "atLeast:"),
            ("5,window=0s", "window:"),
            ("5,window=soon", "window:"),
            ("5%,at-least=2", "did you mean `atLeast`"),
        ] {
            assert!(parse(text).is_err_and(|why| why.contains(cause)), "{text}");
        }
    }
}
