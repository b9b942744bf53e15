//! The one classification of what the API server answers.

use std::time::Duration;

use kube::core::{Status, response::StatusCause};

use crate::model::{Cause, Failure};

/// An apply with a mistake in its body gets a 500 that begins like this.
const BODY_MISTAKES: [&str; 2] = ["failed to create typed patch object", "failed to convert new object"];
const IMMUTABLE: [&str; 7] = [
    "immutable",
    "may not change once set",
    "cannot change",
    "updates to",
    "updates may not",
    "self == oldSelf",
    "can not be less than",
];

pub fn of_response(code: u16, retry_after: Option<u64>, body: &[u8]) -> Failure {
    // Proxies, priority and fairness, and unknown paths answer in plain text.
    let status = serde_json::from_slice::<Status>(body).unwrap_or_default();
    of_status(&Status { code, ..status }, retry_after)
}

pub fn of_status(status: &Status, retry_after: Option<u64>) -> Failure {
    let details = status.details.as_ref();
    let causes = details.map_or(&[][..], |details| &details.causes);
    let message = match causes {
        [_, ..] if status.code == 422 => causes.iter().map(describe).collect::<Vec<_>>().join(", "),
        _ if status.message.is_empty() => format!("the server answered {}", status.code),
        _ => status.message.split_whitespace().collect::<Vec<_>>().join(" "),
    };
    let says = |text: &str| status.message.contains(text);
    let cause = match status.code {
        401 => Cause::Unauthorized,
        403 if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") => Cause::NamespaceTerminating,
        403 if says("custom resource definition is terminating") => Cause::NotServed,
        403 | 405 => Cause::Forbidden,
        404 if details.is_some_and(|details| details.kind == "namespaces") => Cause::NamespaceMissing,
        404 if details.is_none_or(|details| details.name.is_empty()) => Cause::NotServed,
        404 => Cause::NotFound,
        409 | 410 => Cause::Conflict,
        // The object was made again under the same name.
        422 if causes.iter().any(|cause| cause.field == "metadata.uid") => Cause::Conflict,
        422 if says("no new finalizers can be added") => Cause::Conflict,
        422 if IMMUTABLE.into_iter().any(says) => Cause::Immutable,
        429 => Cause::Throttled(Duration::from_secs(retry_after.unwrap_or(1).min(60))),
        408 => Cause::Uncertain,
        400..500 => Cause::Invalid,
        _ if BODY_MISTAKES.iter().any(|prefix| status.message.starts_with(prefix)) || says("request is too large") => {
            Cause::Invalid
        }
        _ => Cause::Uncertain,
    };
    Failure::new(cause, if cause == Cause::Uncertain { without_client_ports(&message) } else { message })
}

/// A refused value is echoed in full, which for a pod template is kilobytes of someone's environment.
fn describe(cause: &StatusCause) -> String {
    const LONGEST_ECHO: usize = 120;
    let echo = cause.message.strip_prefix("Invalid value: ").and_then(|rest| {
        rest.rsplit_once("}: ").or_else(|| rest.rsplit_once("]: ")).or_else(|| rest.rsplit_once("\": "))
    });
    let text = echo
        .filter(|(value, _)| value.len() > LONGEST_ECHO || value.starts_with(['{', '[']))
        .map_or(cause.message.as_str(), |(_, why)| why);
    format!("{}: {text}", cause.field)
}

/// Go's network errors name the port that they dialled from, which differs on each attempt.
fn without_client_ports(message: &str) -> String {
    message.split(' ').map(|word| word.split_once("->").map_or(word, |(_, to)| to)).collect::<Vec<_>>().join(" ")
}

pub fn of_client(error: &kube::Error) -> Failure {
    match error {
        kube::Error::Api(status) => of_status(status, None),
        kube::Error::Auth(error) => Failure::new(Cause::Unauthorized, root_cause(error)),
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
    fn a_message_is_the_same_on_every_attempt() {
        let body = |port: u16| format!(r#"{{"message":"webhook: read tcp 10.0.0.1:{port}->10.0.0.2:443: reset"}}"#);
        assert_eq!(of_response(500, None, body(4001).as_bytes()), of_response(500, None, body(4002).as_bytes()));
    }
}
