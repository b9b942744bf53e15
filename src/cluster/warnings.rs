//! The server's `Warning` headers.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;

use super::discreet;
use crate::model::Remark;

/// Far more than one answer carries, or than a cluster has deprecated versions.
const MAX_KEPT: usize = 100;

/// The distinct warnings of some requests. Its clones share them.
#[derive(Clone, Debug, Default)]
pub struct Warnings(Arc<Mutex<BTreeSet<String>>>);

impl Warnings {
    /// Returns whether it is new, and there was room for it.
    pub(super) fn add(&self, text: &str) -> bool {
        let mut kept = self.0.lock();
        kept.len() < MAX_KEPT && kept.insert(text.to_owned())
    }

    pub fn texts(&self) -> Vec<String> {
        self.0.lock().iter().cloned().collect()
    }

    pub fn remarks(&self) -> Vec<Remark> {
        self.texts().into_iter().map(|text| Remark { without_values: discreet::warning(&text), text }).collect()
    }
}

/// The texts of an answer's warnings, each on one line.
pub(super) fn of(headers: &http::HeaderMap) -> Vec<String> {
    let values = headers.get_all(http::header::WARNING).iter();
    values.flat_map(|value| parse(&String::from_utf8_lossy(value.as_bytes()))).collect()
}

/// Reads `299 - "text"`. A proxy may join several with commas, add a quoted date, or add codes of its own about caching.
fn parse(header: &str) -> Vec<String> {
    let (mut texts, mut rest) = (vec![], header.chars());
    while !rest.as_str().is_empty() {
        let before: String = rest.by_ref().take_while(|c| *c != '"').collect();
        let mut text = String::new();
        while let Some(c) = rest.next().filter(|c| *c != '"') {
            text.extend(if c == '\\' { rest.next() } else { Some(c) });
        }
        let words: Vec<_> = text.split_whitespace().collect();
        if before.trim_start_matches([',', ' ']).starts_with("299 ") && !words.is_empty() {
            texts.push(words.join(" "));
        }
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_gives_the_servers_own_texts() {
        for (header, expected) in [
            (r#"299 - "violates \"restricted\": a\\b, é""#, &[r#"violates "restricted": a\b, é"#][..]),
            (r#"299 - "one" "Sat, 25 Aug 2012 23:34:45 GMT", 110 cache "stale",299 - "two""#, &["one", "two"]),
            (r#"299 - "cut  short\"#, &["cut short"]),
            (r#"299 - """#, &[]),
            ("299 unquoted", &[]),
        ] {
            assert_eq!(parse(header), expected, "{header}");
        }
    }

    #[test]
    fn only_so_many_are_kept() {
        let warnings = Warnings::default();
        assert_eq!((0..1000).filter(|number| warnings.add(&(number / 2).to_string())).count(), MAX_KEPT);
    }
}
