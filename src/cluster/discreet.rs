//! What can be said of a refusal or a warning without repeating anything that the object holds.
//!
//! The server, a CRD's rule, a policy or a webhook may quote any value, old or new, in any spelling. So only known
//! parts of a message are kept, and nothing is searched for.

use kube::core::{Status, response::StatusCause};

use crate::model::{Cause, Detail, FieldError, Flaw, WORDS_LEFT_OUT};

/// A message that holds one of these is the server's own up to that point.
const VERDICTS: [&str; 3] = [" denied the request", " denied request", "failed calling webhook"];
/// Pod Security looks only at the new object, and names only its containers, volumes and settings.
const POD_SECURITY: [&str; 2] = ["violates PodSecurity ", "would violate PodSecurity "];
/// How an apply's type error begins. It names a field, and quotes a value only after one of `QUOTES`.
const TYPE_ERROR: &str = "failed to create typed patch object";
const QUOTES: [&str; 3] = [", got", " for key ", "&{"];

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
            let end = QUOTES.iter().filter_map(|quote| words.find(quote)).min()?;
            words[..end].split_whitespace().collect::<Vec<_>>().join(" ")
        }
        (Detail::MissingRight | Detail::QuotaFull | Detail::AlreadyExists | Detail::RetiredVersion, _) => return None,
        (Detail::Denied, _) if verdict(words).is_none() && is_of_pod_security(admissions_words(words)) => return None,
        _ if let Some(verdict) = verdict(words) => verdict.to_owned(),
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
        _ if is_of_pod_security(text) => None,
        _ if is_field || subject.starts_with("Validation failed for ValidatingAdmissionPolicy ") => {
            Some(format!("{subject} {WORDS_LEFT_OUT}"))
        }
        _ => Some(format!("a warning {WORDS_LEFT_OUT}")),
    }
}

fn admissions_words(refusal: &str) -> &str {
    refusal.split_once(" is forbidden: ").map_or("", |(_, why)| why)
}

fn is_of_pod_security(words: &str) -> bool {
    POD_SECURITY.iter().any(|opening| words.starts_with(opening))
}

/// Who refused. Before that stand only the names of the object and of the webhook or policy.
fn verdict(words: &str) -> Option<&str> {
    let openings = ["admission webhook ", "Internal error occurred: failed calling webhook"];
    let from = match admissions_words(words) {
        _ if openings.iter().any(|opening| words.starts_with(opening)) => words,
        why if why.starts_with("ValidatingAdmissionPolicy") => why,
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
    if field.keys.is_empty() { flaw.to_owned() } else { format!("{}: {flaw}", cause.field) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
            (500, "failed to convert new object: LEAK", json!([]), "the server answered 500"),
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
