//! URL encoding and gzip.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, GzBuilder};
use minijinja::{State, Value, value::ValueKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value as Json;

use super::{
    Run, from_json,
    helpers::{Outcome, invalid, json},
    scalar_text,
    work::run,
};

/// All but what RFC 3986 calls unreserved, so the result is safe in any part of a URL.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn encoded(text: &str, run: &Run) -> Outcome<String> {
    run.steps(1 + text.len() / 8).and_then(|()| run.hold(12 * text.len()))?;
    Ok(utf8_percent_encode(text, RESERVED).to_string())
}

/// Of a text, or of a map as a query. A list gives its key once for each item, and `none` gives nothing.
pub fn urlencode(state: &State, value: &Value) -> Outcome<String> {
    let run = run(state)?;
    if value.kind() != ValueKind::Map {
        run.hold(value.as_str().map_or(0, str::len))?;
        return encoded(&scalar_text(value)?, &run);
    }
    let (query, mut pairs) = (json(state, value)?, vec![]);
    for (key, values) in query.as_object().into_iter().flatten() {
        for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
            let text = match value {
                Json::Null => continue,
                Json::Array(_) | Json::Object(_) => return Err(invalid("urlencode: a query cannot be nested")),
                scalar => scalar_text(&from_json(scalar))?,
            };
            pairs.push(format!("{}={}", encoded(key, &run)?, encoded(&text, &run)?));
        }
    }
    Ok(pairs.join("&"))
}

/// A `+` stays, since it means a space only in a form.
pub fn urldecode(text: &str) -> Outcome<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| invalid("urldecode: the data is not text"))?.into_owned())
}

/// The header has no time and no operating system, so the same text always gives the same bytes.
pub fn gzip(text: &str) -> Outcome<String> {
    let mut encoder = GzBuilder::new().mtime(0).operating_system(255).write(vec![], Compression::new(6));
    let packed = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish());
    Ok(BASE64_STANDARD.encode(packed.map_err(|error| invalid(format!("gzip: {error}")))?))
}
