//! From a child's template to an object in the form that the API server stores.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    copied::{Rendered, SERVER_METADATA},
    served::{Choice, Served},
};
use crate::{
    model::{FieldPath, Kind, KindName, Nulls, ObjectRef, Shape, names},
    plan::{observe::Observer, secrets, subject::Subject},
    program::Child,
    template::{Fault, JsonPath, Scope, Template},
};

/// etcd refuses objects above 1.5 MiB, and the API server requests above 3 MiB.
const MAX_OBJECT_BYTES: usize = 3 << 20;

pub enum Product {
    Object {
        kind: Arc<Kind>,
        reference: ObjectRef,
        body: Value,
        /// A path that must be ignored because the object is a copy.
        kept: Option<&'static JsonPath>,
    },
    NotServed {
        kind: KindName,
        name: String,
    },
}

pub fn object<'a>(
    observer: &Observer<'_>,
    child: &'a Child,
    served: &Served,
    scope: &Scope<'a>,
) -> Result<Product, Fault> {
    let mut body = child.object.render_with_nulls(scope)?;
    if !body["metadata"].is_object() {
        return Err(Fault::Invalid("the object has no metadata".into()));
    }
    let kind = match served.choose(child, |key| Ok(body[key].as_str().map(str::to_owned)))? {
        Choice::Served(kind) => kind,
        Choice::NotServed(kind) => {
            let name = body["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            return Ok(Product::NotServed { kind: kind.clone(), name });
        }
    };
    kind.nulls.drop_others(&mut body);
    Nulls::Nowhere.drop_others(&mut body["metadata"]);
    if kind.nulls == Nulls::Unknown && Nulls::are_in(&body) {
        let message = format!("the object has a null, and the schema of {} cannot be read yet", kind.id);
        return Err(Fault::Unreadable { message, is_forbidden: false });
    }
    coerce_text(&mut body, &kind.shape);
    coerce_text(&mut body["metadata"], &Shape::metadata());
    let text = |key: &str| body["metadata"][key].as_str().map(str::to_owned);
    let reference = reference(observer, child, kind, text("namespace"), text("name"))?;
    let kept = Rendered { program: observer.subject.program, child, scope, object: &reference, body: &mut body }
        .strip(kind)?;
    normalise(&mut body, kind, &reference)?;
    if kind.id.is_secret() {
        observer.secrets.note_copy(&body);
    }
    if is_too_large(&body) {
        return Err(Fault::Invalid(format!("{reference} exceeds the limit of {} MiB", MAX_OBJECT_BYTES >> 20)));
    }
    Ok(Product::Object { kind: kind.clone(), reference, body, kept })
}

fn is_too_large(body: &Value) -> bool {
    /// At least the length of its JSON, in which a byte of text takes up to six.
    fn bound(value: &Value) -> usize {
        const ANY_SCALAR: usize = 32;
        ANY_SCALAR
            + match value {
                Value::String(text) => 6 * text.len(),
                Value::Array(list) => list.iter().map(bound).sum(),
                Value::Object(map) => map.iter().map(|(key, inner)| 6 * key.len() + bound(inner)).sum(),
                _ => 0,
            }
    }
    bound(body) > MAX_OBJECT_BYTES && serde_json::to_vec(body).is_ok_and(|bytes| bytes.len() > MAX_OBJECT_BYTES)
}

/// The object's identity alone, which can often be known when the rest cannot.
pub fn identity<'a>(
    observer: &Observer<'_>,
    child: &'a Child,
    served: &Served,
    scope: &Scope<'a>,
) -> Result<ObjectRef, Fault> {
    let not_served = |kind: &KindName| Err(Fault::Invalid(format!("{kind} is not served")));
    if !child.has_plain_metadata() {
        return match object(observer, child, served, scope)? {
            Product::Object { reference, .. } => Ok(reference),
            Product::NotServed { kind, .. } => not_served(&kind),
        };
    }
    let text = |path: &[&str]| text_at(&child.object, path, scope);
    match served.choose(child, |key| text(&[key]))? {
        Choice::Served(kind) => {
            reference(observer, child, kind, text(&["metadata", "namespace"])?, text(&["metadata", "name"])?)
        }
        Choice::NotServed(kind) => not_served(kind),
    }
}

/// Renders only the field at these written keys.
fn text_at<'a>(template: &'a Template, path: &[&str], scope: &Scope<'a>) -> Result<Option<String>, Fault> {
    let [key, rest @ ..] = path else { return template.optional_text(scope) };
    let (map, scope) = template.opened(scope);
    map.entry(key).map_or(Ok(None), |inner| text_at(inner, rest, &scope))
}

fn reference(
    observer: &Observer<'_>,
    child: &Child,
    kind: &Kind,
    namespace: Option<String>,
    name: Option<String>,
) -> Result<ObjectRef, Fault> {
    let name = name.unwrap_or_default();
    if !names::is_object_name(&name) {
        return Err(Fault::Invalid(format!("metadata.name: `{}` cannot be an object's name", name.escape_debug())));
    }
    let is_literal = child.metadata("namespace").is_some_and(|template| template.literal_text().is_some());
    let namespace = kind.namespaced.then(|| self::namespace(observer.subject, namespace, is_literal)).transpose()?;
    Ok(kind.object(namespace.as_deref(), &name))
}

/// Checks a rendered namespace. A literal one is the definition's choice; a templated one may be a tenant's.
pub fn namespace(subject: &Subject<'_>, rendered: Option<String>, is_literal: bool) -> Result<String, Fault> {
    let home = subject.reference.home();
    let Some(namespace) = rendered.filter(|namespace| !namespace.is_empty()) else {
        let own = home.map(str::to_owned);
        let why = if subject.program.has_parent() { "the parent is cluster-scoped" } else { "there is no parent" };
        return own.ok_or_else(|| Fault::Invalid(format!("{why}, so a namespace must be given")));
    };
    if !names::is_subdomain(&namespace) {
        return Err(Fault::Invalid(format!("`{namespace}` is not a namespace's name")));
    }
    if is_literal
        || home == Some(&namespace)
        || subject.program.allow_namespaces.iter().any(|glob| glob.matches(&namespace))
    {
        return Ok(namespace);
    }
    let why = if subject.program.has_parent() { "is not the parent's own" } else { "comes from a template" };
    Err(Fault::Invalid(format!("the namespace {namespace} {why}, and `allowNamespaces` does not list it")))
}

/// Turns numbers and booleans into strings where the schema wants strings.
pub fn coerce_text(value: &mut Value, shape: &Shape) {
    match (value, shape) {
        (value @ (Value::Bool(_) | Value::Number(_)), Shape::Text(_) | Shape::Bytes) => {
            *value = value.to_string().into()
        }
        (Value::Array(list), _) => list.iter_mut().for_each(|item| coerce_text(item, shape.item())),
        (Value::Object(map), _) => {
            for (key, inner) in map {
                match shape.field(key).unwrap_or(&Shape::Any) {
                    // An embedded template, in a kind whose schema does not describe it.
                    Shape::Any if key == "metadata" => ["labels", "annotations"].into_iter().for_each(|name| {
                        let values = inner
                            .get_mut(name)
                            .and_then(Value::as_object_mut)
                            .into_iter()
                            .flat_map(|map| map.values_mut());
                        values.for_each(|value| coerce_text(value, &Shape::Text(vec![])));
                    }),
                    field => coerce_text(inner, field),
                }
            }
        }
        _ => {}
    }
}

/// Removes what the server would not store as sent, or would store anew on every request.
fn normalise(body: &mut Value, kind: &Kind, reference: &ObjectRef) -> Result<(), Fault> {
    let Some(map) = body.as_object_mut() else { return Ok(()) };
    // The aggregation controller owns the rules, and would write them back.
    if kind.id.is("rbac.authorization.k8s.io", "ClusterRole") && map.contains_key("aggregationRule") {
        map.remove("rules");
    }
    fold_string_data(body)?;
    let Some(metadata) = body["metadata"].as_object_mut() else { return Ok(()) };
    for key in ["labels", "annotations"] {
        match metadata.get_mut(key) {
            // Copies of another child's bookkeeping would make this one look like it.
            Some(Value::Object(map)) => map.retain(|key, _| {
                !key.starts_with(names::PREFIX) || key == names::PAUSED || key == names::SKIP_BEFORE_DELETE
            }),
            Some(other) => {
                return Err(Fault::Invalid(format!("metadata.{key} is {}, not a map", Shape::describe_value(other))));
            }
            None => {}
        }
    }
    let is_empty = |value: &Value| {
        value.as_object().is_some_and(|map| map.is_empty()) || value.as_array().is_some_and(Vec::is_empty)
    };
    metadata.retain(|key, value| !SERVER_METADATA.contains(&key.as_str()) && key != "namespace" && !is_empty(value));
    metadata.extend(reference.namespace.clone().map(|namespace| ("namespace".to_owned(), namespace.into())));
    Ok(())
}

/// `stringData` is never stored, so its keys could be neither compared nor removed.
pub fn fold_string_data(body: &mut Value) -> Result<(), Fault> {
    if !secrets::is_secret(body) {
        return Ok(());
    }
    // The server would quote a mistyped value in its error.
    for field in ["data", "stringData"] {
        let is_text_map = body[field]
            .as_object()
            .map_or(body[field].is_null(), |map| map.values().all(|value| value.is_string() || value.is_null()));
        if !is_text_map {
            return Err(Fault::Invalid(format!("{field} is not a map of strings")));
        }
    }
    let plain = FieldPath::keys(&["stringData"]).remove(body).unwrap_or_default();
    for (key, value) in plain.as_object().into_iter().flatten() {
        FieldPath::keys(&["data", key]).set(body, value.as_str().map(|text| BASE64_STANDARD.encode(text)).into());
    }
    Ok(())
}
