//! Masks the values of Secrets in the engine's own text, such as a template's fault.
//!
//! It knows only the current values. So the words of others near a Secret are not masked but left out, where
//! `program::Secrecy` says so.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use serde_json::Value;

use crate::model::{Allowance, FieldPath, Object, bytes};

const MASK: &str = "***";
const MAX_MESSAGE_BYTES: usize = 1000;
/// A shorter value is hidden only as a whole word: masking every `a` would spell it out.
const SHORT: usize = 4;
/// The annotations in which tools keep the whole object as they applied it, with a Secret's values.
pub const LAST_APPLIED: [&str; 4] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
    "banzaicloud.com/last-applied",
];

/// The Secrets that one plan has read or rendered, by address, since it may read one many times.
#[derive(Default)]
pub struct Secrets {
    noted: RefCell<BTreeMap<usize, Object>>,
    for_copies: RefCell<Allowance>,
}

pub fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

impl Secrets {
    pub fn note(&self, object: &Object) {
        if object.is_secret() {
            self.noted.borrow_mut().entry(object.address()).or_insert_with(|| object.clone()).close();
        }
    }

    pub fn note_copy(&self, secret: &Value) {
        self.note(&self.for_copies.borrow_mut().keep(secret.clone().into()));
    }

    /// Masks each text, and only then cuts it to length, so that no cut leaves half a value.
    pub fn mask<'t>(&self, texts: impl Iterator<Item = &'t mut String>) {
        let texts: Vec<_> = texts.filter(|text| !text.is_empty()).collect();
        let Some(longest) = texts.iter().map(|text| text.len()).max() else { return };
        let (short, long) = self.spellings(longest).into_iter().partition(|spelling| spelling.len() < SHORT);
        let finders = [Finder::new(long, false), Finder::new(short, true)];
        for text in texts {
            finders.iter().flatten().for_each(|finder| finder.hide(text));
            if text.len() > MAX_MESSAGE_BYTES {
                text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
                text.push('…');
            }
        }
    }

    /// Each value as stored, decoded, and as the engine would quote it, if that takes at most `longest` bytes.
    fn spellings(&self, longest: usize) -> BTreeSet<String> {
        let (mut values, mut spellings) = (BTreeSet::new(), BTreeSet::new());
        for secret in self.noted.borrow().values().map(Object::open) {
            let data = secret["data"].as_object().into_iter().flatten();
            values.extend(data.filter_map(|(_, value)| value.as_str()).map(str::to_owned));
        }
        let mut add = |spelling: &str| {
            // A server's message is put on one line before it gets here.
            let one_line = spelling.split_whitespace().collect::<Vec<_>>().join(" ");
            let fitting = [spelling, &one_line].into_iter().filter(|text| (1..=longest).contains(&text.len()));
            spellings.extend(fitting.map(str::to_owned));
        };
        for stored in &values {
            add(stored);
            if let Some(plain) = bytes::decode(stored).and_then(|bytes| String::from_utf8(bytes).ok()) {
                let quoted = Value::from(plain.trim()).to_string();
                let escaped = &quoted[1..quoted.len() - 1];
                add(escaped);
                add(&plain.trim().escape_debug().to_string());
                add(format!("{:?}", plain.trim()).trim_matches('"'));
                add(&FieldPath::escape(plain.trim()));
                add(plain.trim());
            }
        }
        spellings
    }
}

/// Finds any number of values in one pass over a text.
struct Finder {
    /// `None` if the values are too many to search for.
    automaton: Option<AhoCorasick>,
    whole_words: bool,
}

impl Finder {
    fn new(values: Vec<String>, whole_words: bool) -> Option<Self> {
        // The kind that is quickest to build, since the texts are short.
        let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(&values).ok();
        (!values.is_empty()).then(|| Self { automaton: build(), whole_words })
    }

    /// Values that overlap become one mask, so that no part of either shows.
    fn hide(&self, text: &mut String) {
        let Some(automaton) = &self.automaton else { return MASK.clone_into(text) };
        let is_whole = |span: &Range<usize>| {
            !text[..span.start].ends_with(char::is_alphanumeric) && !text[span.end..].starts_with(char::is_alphanumeric)
        };
        let mut spans: Vec<Range<usize>> = vec![];
        // They come in the order of their ends.
        for mut span in automaton.find_overlapping_iter(text.as_str()).map(|found| found.range()) {
            if !self.whole_words || is_whole(&span) {
                while let Some(earlier) = spans.pop_if(|earlier| earlier.end > span.start) {
                    span.start = span.start.min(earlier.start);
                }
                spans.push(span);
            }
        }
        let (mut masked, mut copied) = (String::new(), 0);
        for span in spans {
            masked.extend([&text[copied..span.start], MASK]);
            copied = span.end;
        }
        text.replace_range(..copied, &masked);
    }
}

/// Hides a Secret's values for display. One that differs in `other` is marked with `side`, so that a diff shows it.
pub fn mask_secret(object: &mut Value, other: &Value, side: &str) {
    if !is_secret(object) {
        return;
    }
    for field in ["data", "stringData"] {
        for (key, value) in object.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
            let differs = other[field].get(key).is_some_and(|theirs| theirs != value);
            *value = if differs { format!("{MASK} ({side})") } else { MASK.to_owned() }.into();
        }
    }
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut).into_iter().flatten();
    annotations.filter(|(key, _)| LAST_APPLIED.contains(&key.as_str())).for_each(|(_, copy)| *copy = MASK.into());
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde_json::json;

    use super::*;

    fn masked(values: &[&str], text: &str) -> String {
        let (secrets, mut text) = (Secrets::default(), text.to_owned());
        for value in values {
            let data = json!({"key": BASE64_STANDARD.encode(value)});
            secrets.note(&json!({"apiVersion": "v1", "kind": "Secret", "data": data}).into());
        }
        secrets.mask([&mut text].into_iter());
        text
    }

    #[test]
    fn a_tools_copy_of_a_secret_is_hidden_too() {
        let annotations = json!({"kapp.k14s.io/original": "hunter2", "note": "shown"});
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": annotations}});
        mask_secret(&mut secret, &Value::Null, "before");
        assert_eq!(secret["metadata"]["annotations"], json!({"kapp.k14s.io/original": "***", "note": "shown"}));
    }

    #[test]
    fn no_part_of_a_value_shows() {
        for (values, text, expected) in [
            (&["hunter2"][..], "hunter2, aHVudGVyMg==hunter2", "***, ******"),
            (&["abcd", "cdefgh", "ghij"], "<abcdefghij>", "<***>"),
            (&["bcde", "ghij", "abcdefghijk"], "<abcdefghijk>", "<***>"),
            (&["é", "longer"], "é café longeré", "*** café ******"),
            (&["a \"b\"\n  <c>\n"], r#"a "b" <c>, a \"b\"\n  <c>"#, "***, ***"),
            (&["it's\u{200b}\"x"], "it\\'s\\u{200b}\\\"x it's\\u{200b}\\\"x it\\'s\u{200b}\"x", "*** *** ***"),
            (&["longer than the text"], "longer", "longer"),
        ] {
            assert_eq!(masked(values, text), expected);
        }
        let long = "secret".repeat(300);
        assert_eq!(masked(&[&long], &format!("is {long}")), "is ***");
    }
}
