//! What can be said of a refusal or a warning without repeating anything that the object holds.
//!
//! The server, a CRD's rule, a policy or a webhook may quote any value, old or new, in any spelling. So only known
//! parts of a message are kept, and nothing is searched for.

use std::sync::LazyLock;

use kube::core::{Status, response::StatusCause};
use regex::Regex;

use crate::model::{Cause, Detail, FieldError, Flaw, WORDS_LEFT_OUT};

/// A message that holds one of these is the server's own up to that point.
const VERDICTS: [&str; 3] = [" denied the request", " denied request", "failed calling webhook"];
/// How the server's own admission begins. It looks only at the new object, and repeats only names and amounts.
const BUILT_IN: [&str; 9] = [
    "violates PodSecurity ",
    "error looking up service account ",
    "exceeded quota: ",
    "failed quota: ",
    "no PriorityClass ",
    "maximum ",
    "minimum ",
    "cannot set ",
    "user ",
];
const POLICY: &str = "ValidatingAdmissionPolicy";
const FORMAT_ERROR: &str = "failed to convert new object";
/// How an apply's type error begins. It names a field, and quotes a value only after one of `QUOTES`.
const TYPE_ERROR: &str = "failed to create typed patch object";
const QUOTES: [&str; 3] = [", got", " for key ", "&{"];
/// A string as Go quotes it, such as the key of a list's item.
static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*""#).ok());

/// `None` if the whole message is harmless.
pub fn message(status: &Status, causes: &[StatusCause], cause: Cause, detail: &Detail) -> Option<String> {
    let words = status.message.as_str();
    let kept = match (detail, cause) {
        (Detail::Fields(fields), _) if fields.len() == causes.len() => {
            let mut flaws: Vec<_> = causes.iter().zip(fields).map(|(cause, field)| describe(cause, field)).collect();
            flaws.dedup();
            flaws.join(", ")
        }
        _ if words.is_empty() => return None,
        _ if words.starts_with(TYPE_ERROR) => {
            let blanked = QUOTED.as_ref().map_or(TYPE_ERROR.into(), |quoted| quoted.replace_all(words, "…"));
            let end = QUOTES.iter().filter_map(|quote| blanked.find(quote)).min();
            if end.is_none() && blanked == words {
                return None;
            }
            blanked[..end.unwrap_or(blanked.len())].split_whitespace().collect::<Vec<_>>().join(" ")
        }
        _ if words.starts_with(FORMAT_ERROR) => "a number, a quantity, a time or base64 is malformed".to_owned(),
        (Detail::MissingRight | Detail::QuotaFull | Detail::AlreadyExists | Detail::RetiredVersion, _) => return None,
        _ if verdict(words).is_some_and(|verdict| verdict.starts_with(POLICY) && awaits_parameters(words, verdict)) => {
            return None;
        }
        _ if let Some(verdict) = verdict(words) => verdict.to_owned(),
        (_, Cause::Forbidden) if is_built_in(admissions_words(words)) => return None,
        (_, Cause::Invalid | Cause::Immutable | Cause::Forbidden | Cause::Uncertain) => {
            format!("the server answered {} {}", status.code, status.reason).trim_end().to_owned()
        }
        _ => return None,
    };
    Some(format!("{kept} {WORDS_LEFT_OUT}"))
}

/// The same for a warning.
pub fn warning(text: &str) -> Option<String> {
    let subject = text.split_once(": ").map_or("", |(subject, _)| subject);
    let is_field =
        ["spec.", "metadata.", "data["].iter().any(|root| subject.starts_with(root)) && !subject.contains(' ');
    match subject {
        _ if text.starts_with("would violate PodSecurity ") => None,
        _ if is_field => Some(format!("{} {WORDS_LEFT_OUT}", without_keys(subject))),
        _ if subject.starts_with("Validation failed for ValidatingAdmissionPolicy ") => {
            Some(format!("{subject} {WORDS_LEFT_OUT}"))
        }
        _ => Some(format!("a warning {WORDS_LEFT_OUT}")),
    }
}

/// Such a policy has not looked at the object.
fn awaits_parameters(words: &str, verdict: &str) -> bool {
    words.split_once(verdict).is_some_and(|(_, why)| why.starts_with(": failed to configure "))
}

fn admissions_words(refusal: &str) -> &str {
    refusal.split_once(" is forbidden: ").map_or("", |(_, why)| why)
}

fn is_built_in(words: &str) -> bool {
    BUILT_IN.iter().any(|opening| words.starts_with(opening))
}

/// The path of a field as far as the first key of a map, which may hold anything.
fn without_keys(field: &str) -> String {
    let is_index = |rest: &str| rest.split_once(']').is_some_and(|(index, _)| index.parse::<u16>().is_ok());
    match field.match_indices('[').find(|(at, _)| !is_index(&field[at + 1..])) {
        Some((at, _)) => format!("{}[…]", &field[..at]),
        None => field.to_owned(),
    }
}

/// Who refused. Before that stand only the names of the object and of the webhook or policy.
fn verdict(words: &str) -> Option<&str> {
    let openings = ["admission webhook ", "Internal error occurred: failed calling webhook"];
    let from = match admissions_words(words) {
        _ if openings.iter().any(|opening| words.starts_with(opening)) => words,
        why if why.starts_with(POLICY) => why,
        _ => return None,
    };
    let end = VERDICTS.iter().filter_map(|verdict| Some(from.find(verdict)? + verdict.len())).min()?;
    Some(&from[..end])
}

fn describe(cause: &StatusCause, field: &FieldError) -> String {
    let flaw = match (field.flaw, cause.reason.as_str()) {
        (Flaw::Immutable, _) => "field is immutable",
        (Flaw::Allocated, _) => "already allocated",
        (Flaw::TooLong, _) => "too long",
        (_, "FieldValueRequired") => "required value",
        (_, "FieldValueDuplicate") => "duplicate value",
        (_, "FieldValueNotSupported") => "unsupported value",
        (_, "FieldValueForbidden") => "forbidden",
        (_, "FieldValueTypeInvalid") => "wrong type",
        _ => "invalid value",
    };
    if field.keys.is_empty() { flaw.to_owned() } else { format!("{}: {flaw}", without_keys(&cause.field)) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::TYPE_ERROR;
    use crate::{cluster::errors::of_response, model::WORDS_LEFT_OUT};

    #[test]
    fn of_a_warning_only_its_subject_is_kept() {
        let policy = "Validation failed for ValidatingAdmissionPolicy 'p' with binding 'b'";
        for (text, expected) in [
            (&*format!("{policy}: LEAK: LEAK"), policy),
            ("spec.containers[0].env[1]: LEAK", "spec.containers[0].env[1]"),
            ("spec.a is LEAK: too short", "a warning"),
            ("LEAK", "a warning"),
        ] {
            assert_eq!(super::warning(text), Some(format!("{expected} {WORDS_LEFT_OUT}")));
        }
        assert_eq!(super::warning(r#"would violate PodSecurity "baseline:latest": privileged"#), None);
    }

    #[test]
    fn only_known_parts_of_a_refusal_are_kept() {
        let cause = |reason: &str| json!([{"reason": reason, "field": "spec.a", "message": "LEAK"}]);
        let policy = "ValidatingAdmissionPolicy 'p' with binding 'b' denied request";
        let typed = "failed to create typed patch object (n/a; v1, Kind=Pod): .spec.a: expected boolean";
        for (code, message, causes, expected) in [
            (422, "LEAK", cause("FieldValueInvalid"), "spec.a: invalid value"),
            (422, &format!(r#"pods "a" is forbidden: {policy}: LEAK denied the request"#), cause(""), policy),
            (
                409,
                r#"admission webhook "w" denied the request: LEAK denied request"#,
                cause("FieldValueInvalid"),
                r#"admission webhook "w" denied the request"#,
            ),
            (500, &format!("{typed}, got &{{LEAK, got}}"), json!([]), typed),
            (
                500,
                "failed to convert new object: LEAK",
                json!([]),
                "a number, a quantity, a time or base64 is malformed",
            ),
            (
                500,
                &format!(r#"{TYPE_ERROR}: .a[k="\"LEAK, got"].b: expected string, got LEAK"#),
                json!([]),
                &format!("{TYPE_ERROR}: .a[k=…].b: expected string"),
            ),
            (
                422,
                "LEAK",
                json!([{"reason": "FieldValueInvalid", "field": "a[0].b[LEAK]", "message": "LEAK"}]),
                "a[0].b[…]: invalid value",
            ),
            (400, "LEAK denied the request", json!([]), "the server answered 400"),
            (403, r#"pods "a" is forbidden: LEAK violates PodSecurity"#, json!([]), "the server answered 403"),
        ] {
            let body = json!({"message": message, "details": {"causes": causes}}).to_string();
            let failure = of_response(code, None, body.as_bytes());
            assert!(failure.message.contains("LEAK"));
            assert_eq!(failure.discreet().message, format!("{expected} {WORDS_LEFT_OUT}"));
        }
        let right = r#"secrets "a" is forbidden: User "u" cannot patch resource "secrets""#;
        assert_eq!(of_response(403, None, json!({"message": right}).to_string().as_bytes()).discreet().message, right);
    }
}
