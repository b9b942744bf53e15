//! Keeps the values of Secrets out of the engine's own text. All masking happens here.

use std::cell::RefCell;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::model::Object;

const MASK: &str = "***";
const MAX_MESSAGE_BYTES: usize = 1000;

/// The Secrets that one plan has read or rendered.
#[derive(Default)]
pub struct Secrets(RefCell<Vec<Object>>);

pub fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

impl Secrets {
    pub fn note(&self, object: &Object) {
        if is_secret(object) {
            self.0.borrow_mut().push(object.clone());
        }
    }

    /// Masks each text, and only then cuts it to length, so that no cut leaves half a value.
    pub fn mask<'t>(&self, texts: impl Iterator<Item = &'t mut String>) {
        let mut spellings = None;
        for text in texts.filter(|text| !text.is_empty()) {
            for spelling in spellings.get_or_insert_with(|| self.spellings()).iter() {
                hide(text, spelling);
            }
            if text.len() > MAX_MESSAGE_BYTES {
                text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
                text.push('…');
            }
        }
    }

    /// Each value as stored, decoded, and as a quoting server would escape it; the longest first.
    fn spellings(&self) -> Vec<String> {
        let mut spellings = vec![];
        for secret in self.0.borrow().iter() {
            for stored in
                secret["data"].as_object().into_iter().flat_map(|data| data.values()).filter_map(Value::as_str)
            {
                spellings.push(stored.to_owned());
                if let Some(plain) = BASE64_STANDARD.decode(stored).ok().and_then(|bytes| String::from_utf8(bytes).ok())
                {
                    let quoted = Value::from(plain.trim()).to_string();
                    let escaped = quoted[1..quoted.len() - 1].to_owned();
                    spellings.push(escaped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"));
                    spellings.extend([escaped, plain.trim().to_owned()]);
                }
            }
        }
        // A server's message is put on one line before it gets here.
        spellings.extend(
            spellings.iter().map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>(),
        );
        spellings.retain(|spelling| !spelling.is_empty());
        spellings.sort_by(|a, b| (b.len(), a).cmp(&(a.len(), b)));
        spellings.dedup();
        spellings
    }
}

/// A very short value is hidden only as a whole word: masking every `a` would spell it out.
fn hide(text: &mut String, value: &str) {
    const SHORT: usize = 4;
    let is_whole = |start: usize| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + value.len()..].starts_with(char::is_alphanumeric)
    };
    let starts: Vec<_> = text
        .match_indices(value)
        .map(|(start, _)| start)
        .filter(|start| value.len() >= SHORT || is_whole(*start))
        .collect();
    for start in starts.into_iter().rev() {
        text.replace_range(start..start + value.len(), MASK);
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
    if let Some(copy) = object.pointer_mut("/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration") {
        *copy = MASK.into();
    }
}
