//! Single requests, each with a deadline.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::Method;
use kube::Client;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Gate, Warnings, errors, resumption, warnings};
use crate::model::{Cause, Failure, GroupKind, Kind, Object, ObjectRef, Propagation, Selector};

/// Admission webhooks may take up to 30 s.
const DEADLINE: Duration = Duration::from_secs(35);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy, Debug)]
pub enum Write<'a> {
    /// Server-side apply, with force.
    Apply(&'a Value),
    Patch(&'a Value),
    PatchStatus(&'a Value),
    /// Server-side apply to the status subresource, without force.
    ApplyStatus(&'a Value),
    Post(&'a Value),
    Delete {
        uid: Option<&'a str>,
        resource_version: Option<&'a str>,
        propagation: Propagation,
    },
}

/// An object with the bytes that it came as.
#[derive(Debug)]
pub struct Answer {
    pub object: Object,
    pub bytes: Bytes,
}

#[derive(Clone)]
pub struct Api {
    client: Client,
    /// The impersonated user, if any.
    pub identity: Option<Arc<str>>,
    gate: Gate,
    deadline: Duration,
    dry_run: bool,
    warnings: Option<Warnings>,
}

fn encoded(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

pub(super) fn collection_path(kind: &Kind, namespace: Option<&str>) -> String {
    let root = if kind.id.group.is_empty() { "api" } else { "apis" };
    let namespace =
        namespace.filter(|_| kind.namespaced).map(|namespace| format!("namespaces/{}/", encoded(namespace)));
    format!("/{root}/{}/{}{}", kind.api_version(), namespace.unwrap_or_default(), kind.plural)
}

fn object_path(kind: &Kind, object: &ObjectRef) -> String {
    format!("{}/{}", collection_path(kind, object.namespace.as_deref()), encoded(&object.name))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(bytes)
        .map_err(|_| Failure::new(Cause::Uncertain, "the answer is not what Kubernetes sends, or is nested too deeply"))
}

impl Api {
    /// How many objects of a usual size to ask for at once.
    pub const PAGE: usize = 250;

    pub fn new(client: Client) -> Self {
        Self { client, identity: None, gate: Gate::default(), deadline: DEADLINE, dry_run: false, warnings: None }
    }

    pub(super) fn acting_as(self, user: String, like: &Self) -> Self {
        Self { client: self.client, identity: Some(user.into()), ..like.clone() }
    }

    pub fn behind(&self, gate: Gate) -> Self {
        Self { gate, ..self.clone() }
    }

    /// With a deadline of at most this.
    pub fn within(&self, deadline: Duration) -> Self {
        Self { deadline: deadline.min(self.deadline), ..self.clone() }
    }

    /// A client whose writes are validated and answered, but not stored.
    pub fn dry(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    /// A client that keeps the warnings of its answers, refusals included. Those of a write may quote the object.
    pub fn noting(&self, warnings: &Warnings) -> Self {
        Self { warnings: Some(warnings.clone()), ..self.clone() }
    }

    #[cfg(feature = "sandbox")]
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// A client for the lists and watches of one watcher.
    pub fn watch_client(&self) -> Client {
        self.watch_client_with(Arc::new(|| {}))
    }

    pub(super) fn watch_client_with(&self, on_break: resumption::OnBreak) -> Client {
        resumption::checked(self.client.clone(), on_break)
    }

    async fn send(&self, method: Method, uri: &str, content_type: &str, body: Vec<u8>) -> Result<Bytes, Failure> {
        let is_write = method != Method::GET;
        let request =
            http::Request::builder().method(method).uri(uri).header("content-type", content_type).body(body.into());
        let request = request.map_err(|error| Failure::new(Cause::Invalid, error.to_string()))?;
        let exchange = async {
            let response = self.client.send(request).await.map_err(|error| errors::of_client(&error))?;
            let (head, body) = response.into_parts();
            if let Some(noted) = &self.warnings {
                warnings::of(&head.headers).iter().for_each(|text| _ = noted.add(text));
            }
            let bytes = body.collect_bytes().await.map_err(|error| errors::of_client(&error))?;
            let retry_after = head.headers.get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
            if head.status.is_success() {
                Ok(bytes)
            } else {
                Err(errors::of_response(head.status.as_u16(), retry_after, &bytes))
            }
        };
        tokio::select! {
            biased;
            () = self.gate.closing(), if is_write => Err(Failure::new(Cause::Uncertain, "this process is not the leader")),
            answer = tokio::time::timeout(self.deadline, exchange) => {
                answer.unwrap_or_else(|_| Err(Failure::new(Cause::Uncertain, "no answer before the deadline")))
            }
        }
    }

    /// `None` for a 404.
    async fn read(&self, uri: &str) -> Result<Option<Bytes>, Failure> {
        match self.send(Method::GET, uri, "application/json", vec![]).await {
            Err(failure) if failure.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Failure> {
        self.read(path).await?.map(|bytes| decode(&bytes)).transpose()
    }

    pub async fn fetch(&self, kind: &Kind, object: &ObjectRef) -> Result<Option<Answer>, Failure> {
        self.read(&object_path(kind, object))
            .await?
            .map(|bytes| Ok(Answer { object: decode::<Value>(&bytes)?.into(), bytes }))
            .transpose()
    }

    pub async fn get(&self, kind: &Kind, object: &ObjectRef) -> Result<Option<Object>, Failure> {
        Ok(self.fetch(kind, object).await?.map(|answer| answer.object))
    }

    /// The objects that `keep` accepts, sorted by namespace and name. It fails if the kind is not served.
    pub async fn list(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        selector: &Selector,
        keep: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Object>, Failure> {
        let mut objects = vec![];
        self.each(kind, namespace, selector, Self::PAGE, |object| objects.extend(Some(object).filter(&keep))).await?;
        objects.sort_by(|a, b| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
        Ok(objects)
    }

    /// Visits the objects of a list, and holds no more than one page of them.
    pub async fn each(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        selector: &Selector,
        per_page: usize,
        mut visit: impl FnMut(Object),
    ) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct Page {
            metadata: kube::core::ListMeta,
            items: Option<Vec<Value>>,
        }
        let first = format!(
            "{}?limit={per_page}&labelSelector={}",
            collection_path(kind, namespace),
            encoded(&selector.to_string())
        );
        let mut uri = first.clone();
        loop {
            let page: Page = decode(&self.send(Method::GET, &uri, "application/json", vec![]).await?)?;
            page.items.into_iter().flatten().for_each(|item| visit(with_type(item, kind)));
            let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) else { return Ok(()) };
            uri = format!("{first}&continue={}", encoded(&token));
        }
    }

    /// The kinds that kubectl would take this word for: a kind, a plural or a short name, with or without its group.
    pub async fn find_kinds(&self, word: &str) -> Result<Vec<GroupKind>, Failure> {
        let (name, group) = word.split_once('.').map_or((word, None), |(name, group)| (name, Some(group)));
        let (core, others) =
            tokio::join!(self.client.list_core_api_versions_aggregated(), self.client.list_api_groups_aggregated());
        let mut found = vec![];
        for served in [core, others]
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| errors::of_client(&error))?
            .into_iter()
            .flat_map(|list| list.items)
        {
            let served_group = served.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for resource in served.versions.into_iter().flat_map(|version| version.resources) {
                let kind = resource.response_kind.and_then(|response| response.kind).unwrap_or_default();
                let mut words = resource.short_names.iter().chain(&resource.resource).chain([&kind]);
                if words.any(|one| one.eq_ignore_ascii_case(name)) && group.is_none_or(|group| group == served_group) {
                    found.push(GroupKind::new(&served_group, &kind));
                }
            }
        }
        Ok(found)
    }

    /// Returns the object as it now is, or `None` if it is gone.
    pub async fn write(
        &self,
        kind: &Kind,
        object: &ObjectRef,
        manager: &str,
        write: Write<'_>,
    ) -> Result<Option<Answer>, Failure> {
        const MERGE: &str = "application/merge-patch+json";
        const APPLY: &str = "application/apply-patch+yaml";
        let (path, dry_run) = (object_path(kind, object), if self.dry_run { "&dryRun=All" } else { "" });
        let query = format!("fieldManager={}{dry_run}", encoded(manager));
        // The server would parse a patch a second time to warn of unknown fields. An apply with one is refused all the
        // same, and every other warning still comes.
        let patching = format!("fieldValidation=Ignore&{query}");
        let options;
        let (method, uri, content_type, body) = match write {
            Write::Apply(body) => (Method::PATCH, format!("{path}?force=true&{patching}"), APPLY, body),
            Write::ApplyStatus(body) => (Method::PATCH, format!("{path}/status?{patching}"), APPLY, body),
            Write::PatchStatus(body) if kind.status_subresource => {
                (Method::PATCH, format!("{path}/status?{patching}"), MERGE, body)
            }
            Write::Patch(body) | Write::PatchStatus(body) => (Method::PATCH, format!("{path}?{patching}"), MERGE, body),
            Write::Post(body) => {
                let collection = collection_path(kind, object.namespace.as_deref());
                (Method::POST, format!("{collection}?fieldValidation=Strict&{query}"), "application/json", body)
            }
            Write::Delete { uid, resource_version, propagation } => {
                // Without a policy, a Job leaves its pods behind.
                options = json!({
                    "propagationPolicy": propagation,
                    "preconditions": {"uid": uid, "resourceVersion": resource_version},
                    "dryRun": self.dry_run.then_some(["All"]),
                });
                (Method::DELETE, path, "application/json", &options)
            }
        };
        let is_delete = method == Method::DELETE;
        let bytes = match self.send(method, &uri, content_type, yaml_safe_json(body)).await {
            Err(failure) if is_delete && failure.is_not_found() => return Ok(None),
            other => other?,
        };
        let object = Object::from(decode::<Value>(&bytes)?);
        // Deleting answers with a Status, or with the last state. So does removing the last finalizer.
        let is_final = object["metadata"]["deletionGracePeriodSeconds"] == 0
            && object.finalizers().next().is_none()
            && object["spec"]["finalizers"].is_null();
        let is_gone = if object.is_terminating() { is_final } else { is_delete };
        Ok((!is_gone).then_some(Answer { object, bytes }))
    }
}

/// The server reads an apply as YAML, which folds or refuses some characters that JSON leaves as they are.
fn yaml_safe_json(body: &Value) -> Vec<u8> {
    let is_unsafe =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let text = serde_json::to_string(body).unwrap_or_default();
    if text.is_ascii() && !text.contains('\u{7f}') || !text.contains(is_unsafe) {
        return text.into_bytes();
    }
    text.chars()
        .map(|c| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() })
        .collect::<String>()
        .into_bytes()
}

/// The items of a built-in kind's list come without their type.
pub(super) fn with_type(mut item: Value, kind: &Kind) -> Object {
    if item.is_object() && item["kind"].is_null() {
        item["apiVersion"] = kind.api_version().into();
        item["kind"] = kind.id.kind.as_str().into();
    }
    item.into()
}
