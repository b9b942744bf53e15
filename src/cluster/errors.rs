//! The one classification of what the API server answers.

use std::time::Duration;

use kube::core::{Status, response::StatusCause};

use super::discreet;
use crate::model::{Cause, Detail, Failure, FieldError, Flaw, Quantity};

/// An apply with a mistake in its body gets a 500 that begins like this.
const BODY_MISTAKES: [&str; 2] = ["failed to create typed patch object", "failed to convert new object"];
/// So does any write of a Service in which two ports have one node port.
const DUPLICATE_NODE_PORT: &str = "duplicate nodePort: ";
/// So does an apply to a custom resource that was once written through a version which has been retired since.
const RETIRED_VERSION: &str = "request to convert CR to an invalid group/version: ";
/// How the server's validation words it. A claim's size, which may grow but not shrink, is not immutable.
const IMMUTABLE: [&str; 6] =
    ["immutable", "may not change once set", "may not be changed", "cannot change", "updates to", "updates may not"];
/// The reasons and the words for fields that exclude each other. A second port makes the name of the first required.
const EXCLUDING_REASONS: [&str; 3] = ["FieldValueDuplicate", "FieldValueForbidden", "FieldValueRequired"];
const EXCLUDING_WORDS: [&str; 3] = ["may not be specified when", "(oneOf)", "duplicate of key"];

pub fn of_response(code: u16, retry_after: Option<u64>, body: &[u8]) -> Failure {
    // Proxies, priority and fairness, and unknown paths answer in plain text.
    let status = serde_json::from_slice::<Status>(body).unwrap_or_default();
    of_status(&Status { code, ..status }, retry_after)
}

pub fn of_status(status: &Status, retry_after: Option<u64>) -> Failure {
    let details = status.details.as_ref();
    let in_body = details.map(|details| details.retry_after_seconds.into()).filter(|seconds| *seconds > 0);
    let asked = retry_after.or(in_body).map(|seconds| Duration::from_secs(seconds.min(60)));
    let causes = details.map_or(&[][..], |details| &details.causes);
    let message = match causes {
        [_, ..] if status.code == 422 => causes.iter().map(describe).collect::<Vec<_>>().join(", "),
        _ if status.message.is_empty() => format!("the server answered {}", status.code),
        _ => status.message.split_whitespace().collect::<Vec<_>>().join(" "),
    };
    let says = |text: &str| status.message.contains(text);
    let detail = detail(status, causes);
    let is_immutable =
        matches!(&detail, Detail::Fields(fields) if fields.iter().any(|field| field.flaw == Flaw::Immutable));
    let cause = match status.code {
        401 => Cause::Unauthorized,
        403 if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") => Cause::NamespaceTerminating,
        403 if says("custom resource definition is terminating") => Cause::NotServed,
        403 | 405 => Cause::Forbidden,
        422 if lacks_parameters(status) => Cause::Forbidden,
        404 if details.is_some_and(|details| details.kind == "namespaces") => Cause::NamespaceMissing,
        404 if details.is_none_or(|details| details.name.is_empty()) => Cause::NotServed,
        404 => Cause::NotFound,
        409 | 410 => Cause::Conflict,
        // The object was made again under the same name.
        422 if causes.iter().any(|cause| cause.field == "metadata.uid") => Cause::Conflict,
        422 if says("no new finalizers can be added") => Cause::Conflict,
        422 if is_immutable => Cause::Immutable,
        429 => Cause::Throttled(asked.unwrap_or(Duration::from_secs(1))),
        408 => Cause::Uncertain,
        400..500 => Cause::Invalid,
        _ if BODY_MISTAKES.iter().any(|prefix| status.message.starts_with(prefix)) || says("request is too large") => {
            Cause::Invalid
        }
        _ => match detail {
            Detail::Fields(_) => Cause::Invalid,
            // The object must change first, and then the write can go at once.
            Detail::RetiredVersion => Cause::Conflict,
            _ => Cause::Uncertain,
        },
    };
    let message = if cause == Cause::Uncertain { without_client_ports(&message) } else { message };
    let detail = asked.filter(|_| cause == Cause::Uncertain).map_or(detail, Detail::RetryAfter);
    let without_values = discreet::message(status, causes, cause, &detail).map(Into::into);
    Failure { cause, message, detail, without_values }
}

fn detail(status: &Status, causes: &[StatusCause]) -> Detail {
    // A webhook may answer with any status at all, but the server puts these words before its message.
    if status.message.starts_with("admission webhook ") {
        return Detail::Denied;
    }
    let refusal = status.message.split_once(" is forbidden: ").map_or("", |(_, why)| why);
    match status.code {
        409 if status.reason == "AlreadyExists" => Detail::AlreadyExists,
        403 if refusal.starts_with("User ") => Detail::MissingRight,
        403 if refusal.starts_with("exceeded quota: ") && is_within_limits(refusal) => Detail::QuotaFull,
        403 if refusal.starts_with("violates PodSecurity") => Detail::Denied,
        403 if refusal.starts_with("ValidatingAdmissionPolicy") && !lacks_parameters(status) => Detail::Denied,
        500 if status.message.starts_with(DUPLICATE_NODE_PORT) => {
            Detail::Fields(vec![FieldError { keys: vec!["spec".into(), "ports".into()], flaw: Flaw::Excluded }])
        }
        500 if status.message.starts_with(RETIRED_VERSION) => Detail::RetiredVersion,
        // A policy's cause has no reason.
        422 if !causes.is_empty() && causes.iter().all(|cause| cause.reason.starts_with("FieldValue")) => {
            Detail::Fields(causes.iter().map(field_error).collect())
        }
        _ => Detail::None,
    }
}

/// Such a policy has not judged the object, and may do so a moment later.
fn lacks_parameters(status: &Status) -> bool {
    status.message.contains(" denied request: failed to configure ")
}

/// Reads `used: pods=3,cpu=1, limited: pods=3,cpu=2`.
fn is_within_limits(refusal: &str) -> bool {
    let amounts =
        |list: &str| -> Option<Vec<_>> { list.split(',').map(|one| Quantity::parse(one.split_once('=')?.1)).collect() };
    let lists = refusal.split_once(", used: ").and_then(|(_, rest)| rest.split_once(", limited: "));
    lists.and_then(|(used, limited)| amounts(used).zip(amounts(limited))).is_some_and(|(used, limited)| {
        used.len() == limited.len() && used.iter().zip(limited).all(|(used, limit)| *used <= limit)
    })
}

fn field_error(cause: &StatusCause) -> FieldError {
    let why = split_echo(cause).map_or(cause.message.as_str(), |(_, why)| why);
    let flaw = match why {
        _ if why.contains("is already allocated") => Flaw::Allocated,
        _ if IMMUTABLE.iter().any(|words| why.contains(words)) || why.contains("self == oldSelf") => Flaw::Immutable,
        _ if cause.reason == "FieldValueTooLong" => Flaw::TooLong,
        _ if EXCLUDING_REASONS.contains(&&*cause.reason) => Flaw::Excluded,
        _ if EXCLUDING_WORDS.iter().any(|words| cause.message.contains(words)) => Flaw::Excluded,
        _ => Flaw::Other,
    };
    let path = cause.field.split('[').next().unwrap_or_default();
    FieldError { keys: path.split('.').filter(|key| !matches!(*key, "" | "<nil>")).map(str::to_owned).collect(), flaw }
}

/// The refused value as the server repeats it, and the reason that follows.
fn split_echo(cause: &StatusCause) -> Option<(&str, &str)> {
    let rest = cause.message.strip_prefix("Invalid value: ")?;
    rest.rsplit_once("}: ").or_else(|| rest.rsplit_once("]: ")).or_else(|| rest.rsplit_once("\": "))
}

/// A refused value is echoed in full, which for a pod template is kilobytes of someone's environment.
fn describe(cause: &StatusCause) -> String {
    const LONGEST_ECHO: usize = 120;
    let text = split_echo(cause)
        .filter(|(value, _)| value.len() > LONGEST_ECHO || value.starts_with(['{', '[']))
        .map_or(cause.message.as_str(), |(_, why)| why);
    if cause.field.is_empty() { text.to_owned() } else { format!("{}: {text}", cause.field) }
}

/// Go's network errors name the port that they dialled from, which differs on each attempt.
fn without_client_ports(message: &str) -> String {
    message.split(' ').map(|word| word.split_once("->").map_or(word, |(_, to)| to)).collect::<Vec<_>>().join(" ")
}

pub fn of_client(error: &kube::Error) -> Failure {
    match error {
        kube::Error::Api(status) => of_status(status, None),
        kube::Error::Service(error) if let Some(failure) = error.downcast_ref::<Failure>() => failure.clone(),
        // Its text may quote the object.
        kube::Error::SerdeError(_) => Failure::new(Cause::Uncertain, "the answer cannot be read"),
        other => Failure::new(Cause::Uncertain, root_cause(other)),
    }
}

pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_that_is_not_a_status_is_classified_by_its_code() {
        assert_eq!(of_response(404, None, b"404 page not found").cause, Cause::NotServed);
        assert_eq!(of_response(429, Some(3), b"Too many requests").cause, Cause::Throttled(Duration::from_secs(3)));
        assert_eq!(
            of_response(502, None, b"<html>request 8f3a</html>"),
            Failure::new(Cause::Uncertain, "the server answered 502")
        );
    }

    #[test]
    fn only_the_servers_own_validation_can_call_a_field_immutable() {
        let cause_of = |message: &str, reason: &str, why: &str| {
            let causes = [serde_json::json!({"reason": reason, "field": "spec.size", "message": why})];
            let body = serde_json::json!({"message": message, "details": {"causes": causes}});
            of_response(422, None, body.to_string().as_bytes()).cause
        };
        let (invalid, frozen) = (r#"Disk "a" is invalid"#, r#"Invalid value: "2": field is immutable"#);
        assert_eq!(cause_of(invalid, "FieldValueInvalid", frozen), Cause::Immutable);
        assert_eq!(
            cause_of(r#"admission webhook "a" denied the request"#, "FieldValueInvalid", frozen),
            Cause::Invalid
        );
        assert_eq!(cause_of(r#"disks "a" is forbidden: ValidatingAdmissionPolicy"#, "", frozen), Cause::Invalid);
        assert_eq!(cause_of(invalid, "FieldValueInvalid", r#"Invalid value: "immutable": too long"#), Cause::Invalid);
    }

    #[test]
    fn an_overdrawn_quota_is_not_merely_full() {
        for (used, detail) in [("1Gi", Detail::QuotaFull), ("1025Mi", Detail::None)] {
            let figures = format!("requested: a=1,b=1, used: a=2,b={used}, limited: a=2,b=1024Mi");
            let body =
                serde_json::json!({"message": format!(r#"pods "a" is forbidden: exceeded quota: q, {figures}"#)});
            assert_eq!(of_response(403, None, body.to_string().as_bytes()).detail, detail);
        }
    }

    #[test]
    fn of_all_that_is_forbidden_only_a_verdict_on_the_object_is_final() {
        for (message, is_final) in [
            (r#"pods "a" is forbidden: User "u" cannot create resource "pods""#, false),
            (r#"pods "a" is forbidden: exceeded quota: q, requested: pods=1, used: pods=3, limited: pods=2"#, false),
            (r#"pods "a" is forbidden: error looking up service account n/s: serviceaccount "s" not found"#, false),
            (r#"pods "a" is forbidden: violates PodSecurity "baseline:latest": privileged"#, true),
            (r#"pods "a" is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"#, true),
            (r#"admission webhook "w" denied the request: no"#, true),
        ] {
            let body = serde_json::json!({"message": message}).to_string();
            assert_eq!(of_response(403, None, body.as_bytes()).is_final(), is_final, "{message}");
        }
    }

    #[test]
    fn a_message_is_the_same_on_every_attempt() {
        let body = |port: u16| format!(r#"{{"message":"webhook: read tcp 10.0.0.1:{port}->10.0.0.2:443: reset"}}"#);
        assert_eq!(of_response(500, None, body(4001).as_bytes()), of_response(500, None, body(4002).as_bytes()));
    }
}
