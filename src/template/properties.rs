//! To and from the text that Java's `Properties.load` reads.

use std::collections::BTreeMap;

use minijinja::{State, Value};
use serde_json::{Map, Value as Json};

use super::{
    Run, from_json,
    helpers::{Outcome, invalid, json},
    price::SLOT_BYTES,
    scalar_text,
    work::run,
};

const BLANKS: [char; 3] = [' ', '\t', '\u{c}'];

/// Sorted, and in ASCII alone, since Java reads a stream as Latin-1 and other readers assume UTF-8.
pub fn toproperties(state: &State, map: &Value) -> Outcome<String> {
    let Json::Object(map) = json(state, map)? else {
        return Err(invalid(format!("toproperties: expected a map, found {}", map.kind())));
    };
    let (mut flat, mut text) = (BTreeMap::new(), String::new());
    flatten(&map, "", &mut flat, &*run(state)?)?;
    for (key, value) in flat {
        escape(&key, |_, letter| " =:#!".contains(letter), &mut text);
        text.push('=');
        escape(&value, |position, letter| position == 0 && letter == ' ', &mut text);
        text.push('\n');
    }
    Ok(text)
}

/// Joins the keys of nested maps with dots, and charges for printing each line.
fn flatten(map: &Map<String, Json>, above: &str, flat: &mut BTreeMap<String, String>, run: &Run) -> Outcome<()> {
    for (key, value) in map {
        let bytes = above.len() + key.len() + value.as_str().map_or(0, str::len);
        run.steps(4 + bytes / 4).and_then(|()| run.hold(2 * SLOT_BYTES + 20 * bytes))?;
        match value {
            Json::Null => {}
            Json::Object(inner) => flatten(inner, &format!("{above}{key}."), flat, run)?,
            // Programs disagree on whether a list is `a,b` or `key[0]=a`.
            Json::Array(_) => return Err(invalid("toproperties: a list has no form here; use `join(',')`")),
            scalar => {
                if flat.insert(format!("{above}{key}"), scalar_text(&from_json(scalar))?).is_some() {
                    return Err(invalid("toproperties: a key with dots and a nested map give the same property"));
                }
            }
        }
    }
    Ok(())
}

fn escape(plain: &str, is_special: impl Fn(usize, char) -> bool, text: &mut String) {
    for (position, letter) in plain.char_indices() {
        match letter {
            '\t' => text.push_str("\\t"),
            '\n' => text.push_str("\\n"),
            '\r' => text.push_str("\\r"),
            '\u{c}' => text.push_str("\\f"),
            _ if letter == '\\' || is_special(position, letter) => text.extend(['\\', letter]),
            ' '..='~' => text.push(letter),
            _ => {
                for unit in letter.encode_utf16(&mut [0; 2]) {
                    let digits = [12, 8, 4, 0].map(|shift| b"0123456789ABCDEF"[usize::from(*unit >> shift & 15)]);
                    text.extend(['\\', 'u'].into_iter().chain(digits.map(char::from)));
                }
            }
        }
    }
}

/// A flat map of strings. Of two lines with one key, the last wins.
pub fn fromproperties(text: &str) -> Outcome {
    let text = text.replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_start_matches(BLANKS)).zip(1..);
    let (mut properties, mut line) = (BTreeMap::new(), String::new());
    while let Some((first, number)) = lines.next() {
        // A backslash alone continues a line that has not begun.
        if first.is_empty() || first == "\\" || first.starts_with(['#', '!']) {
            continue;
        }
        line.clear();
        let mut part = first;
        while (part.len() - part.trim_end_matches('\\').len()) % 2 == 1 {
            line.push_str(&part[..part.len() - 1]);
            part = lines.next().map_or("", |(next, _)| next);
        }
        line.push_str(part);
        let (key, value) = split(&line);
        let entry = unescape(key).zip(unescape(value));
        properties.extend([entry.ok_or_else(|| invalid(format!("fromproperties: line {number} has a bad `\\u`")))?]);
    }
    Ok(Value::from_pairs(properties))
}

fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let end = line.find(|letter| {
        let ends = !is_escaped && (BLANKS.contains(&letter) || letter == '=' || letter == ':');
        is_escaped = !is_escaped && letter == '\\';
        ends
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    let (mut letters, mut units) = (text.chars(), Vec::<u16>::new());
    while let Some(letter) = letters.next() {
        let letter = match (letter == '\\').then(|| letters.next()).flatten() {
            Some('u') => {
                let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + letters.next()?.to_digit(16)?))?;
                units.push(u16::try_from(unit).ok()?);
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            Some('f') => '\u{c}',
            escaped => escaped.unwrap_or(letter),
        };
        units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}
