//! Splits the text after a field's `|` into markers.

use std::ops::Range;

use crate::definition::{Finding, Place};

/// One `name=value`.
pub struct Marker<'a> {
    pub name: &'a str,
    /// As it is written, with its quotes.
    pub written: &'a str,
    pub name_place: Place,
    pub place: Place,
}

impl Marker<'_> {
    fn quoted(&self) -> Option<&str> {
        self.written.strip_prefix('"')?.strip_suffix('"')
    }

    pub fn is_quoted(&self) -> bool {
        self.quoted().is_some()
    }

    /// Within quotes only `\"` and `\\` are escapes, so that a pattern keeps its backslashes.
    pub fn value(&self) -> String {
        self.unescape(&[])
    }

    /// As [`Self::value`], for a text that may have line breaks and tabs.
    pub fn prose(&self) -> String {
        self.unescape(&[('n', '\n'), ('r', '\r'), ('t', '\t')])
    }

    fn unescape(&self, more: &[(char, char)]) -> String {
        let Some(quoted) = self.quoted() else { return self.written.to_owned() };
        let (mut rest, mut value) = (quoted.chars().peekable(), String::new());
        while let Some(c) = rest.next() {
            let mut escapes = [('"', '"'), ('\\', '\\')].iter().chain(more);
            let escape = escapes.find(|(letter, _)| c == '\\' && rest.next_if_eq(letter).is_some());
            value.push(escape.map_or(c, |(_, meant)| *meant));
        }
        value
    }
}

/// The markers from byte `start` on. `at` is the place of the whole text.
pub fn split<'a>(text: &'a str, mut start: usize, at: &Place) -> Result<Vec<Marker<'a>>, Finding> {
    let mut markers = Vec::<Marker<'a>>::new();
    while let Some(gap) = text[start..].find(|c: char| !c.is_whitespace() && c != '|') {
        start += gap;
        let length = text[start..].find(|c: char| c.is_whitespace() || c == '=').unwrap_or(text.len() - start);
        let (name, name_place) = (&text[start..start + length], at.within(start..start + length.max(1)));
        let after = &text[start + length..];
        if !after.starts_with('=') || name.is_empty() {
            return Err(stray_word(name, after, markers.last(), name_place));
        }
        let value = value_from(text, start + length + 1, at)?;
        let place = if value.is_empty() { name_place.clone() } else { at.within(value.clone()) };
        start = value.end;
        markers.push(Marker { name, written: &text[value], name_place, place });
    }
    Ok(markers)
}

fn stray_word(word: &str, after: &str, before: Option<&Marker<'_>>, place: Place) -> Finding {
    let finding =
        Finding::error(place, format!("expected `marker=value`, found `{}`", if word.is_empty() { "=" } else { word }));
    match before {
        _ if after.trim_start().starts_with('=') => finding.hint("write no space around `=`"),
        _ if matches!(word, "required" | "immutable" | "uniqueItems") => finding.hint(format!("write `{word}=true`")),
        Some(marker) if !marker.is_quoted() => {
            finding.hint(format!("a value with spaces goes in double quotes: `{}=\"…\"`", marker.name))
        }
        _ => finding.hint("for example `string | default=small required=true`"),
    }
}

/// A value ends at the first space that is neither in quotes nor in brackets.
fn value_from(text: &str, start: usize, at: &Place) -> Result<Range<usize>, Finding> {
    let error =
        |offset: usize, message: &str, hint: &str| Finding::error(at.within(offset..offset + 1), message).hint(hint);
    let (mut quote, mut brackets, mut end) = (None, vec![], text.len());
    let mut rest = text[start..].char_indices().map(|(offset, c)| (start + offset, c));
    while let Some((offset, c)) = rest.next() {
        match (c, quote) {
            ('\\', Some(_)) => _ = rest.next(),
            ('"', Some(opening)) => {
                if opening == start && text[offset + 1..].starts_with(|c: char| !c.is_whitespace() && c != '|') {
                    let hint = "put a space before the next marker, and write a quote within the value as `\\\"`";
                    return Err(error(offset, "the value ends at this quote, but more follows", hint));
                }
                quote = None;
                if opening == start {
                    return Ok(start..offset + 1);
                }
            }
            ('"', None) => quote = Some(offset),
            (_, Some(_)) => {}
            ('[' | '{', _) => brackets.push(offset),
            (']' | '}', _) if brackets.pop().is_none() => {
                return Err(error(offset, "this bracket closes nothing", "put the value in double quotes"));
            }
            _ if c.is_whitespace() && brackets.is_empty() => {
                end = offset;
                break;
            }
            _ => {}
        }
    }
    let hint = "YAML ends an unquoted line at ` #`, and in `{…}` at a comma; put the whole field in single quotes";
    match (quote, brackets.pop()) {
        (Some(offset), _) => Err(error(offset, "this quote is not closed", hint)),
        (_, Some(offset)) => Err(error(offset, "this bracket is not closed", hint)),
        _ => Ok(start..end),
    }
}
