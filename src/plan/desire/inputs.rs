//! Finds the objects behind `inputs.<id>`.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{found::Found, render};
use crate::{
    model::{Kind, KindName, Selector, Shape, names},
    plan::observe::{Observer, Query},
    program::{Api, Input, Pick},
    template::{Fault, Origin, Scope, Template, is_total_failure},
};

pub fn read<'a>(observer: &Observer<'_>, input: &'a Input, scope: &Scope<'a>) -> Result<Found, Fault> {
    let path = || format!("inputs.{}", input.id);
    let missing = |detail| Fault::Missing { path: path(), origin: Origin::Elsewhere, detail: Some(detail) };
    // A kind that is not served must not read as an empty list, or what it fed would be pruned.
    if let Some(name) = input.literal_kind()
        && served(observer, &name)?.is_none()
    {
        let message = format!("{name} is not served");
        return Err(if input.optional {
            missing(message)
        } else {
            observer.doubt(Fault::Unreadable { message, is_forbidden: false })
        });
    }
    if input.for_each.is_none() {
        return find(observer, input, scope)?.map_err(missing);
    }
    let rounds = scope.for_each(input.for_each.as_ref())?;
    // Every item is asked for before the first fault is raised, so that their reads overlap.
    let found: Vec<_> = rounds.iter().map(|scope| find(observer, input, scope)).collect();
    let items = found.into_iter().zip(&rounds).map(|(item, scope)| {
        let item = item.map_err(|fault| scope.blame_item(fault, input.for_each.as_ref(), input.skips_errors));
        item.map(|found| found.unwrap_or(Found::Nothing))
    });
    let items: Vec<_> = items.collect();
    let failed = items.iter().filter(|item| item.is_err()).count();
    let skips = input.skips_errors && !is_total_failure(failed, failed < items.len());
    let skip = |fault| {
        if !skips || !scope.may_skip(&fault) {
            return Err(fault);
        }
        scope.note_skip(fault);
        Ok(Found::Nothing)
    };
    items.into_iter().map(|item| item.or_else(skip)).collect::<Result<_, _>>().map(Found::Many)
}

fn served(observer: &Observer<'_>, name: &KindName) -> Result<Option<Arc<Kind>>, Fault> {
    let kind = observer.kind(name)?;
    observer.rely_on_kind(name, kind.as_deref()).map_or(Ok(kind), Err)
}

/// The inner error says what does not exist.
fn find<'a>(observer: &Observer<'_>, input: &'a Input, scope: &Scope<'a>) -> Result<Result<Found, String>, Fault> {
    let (Api::Version(api) | Api::Group(api)) = &input.api;
    let name = input.kind_name(&api.text(scope)?, &input.kind.text(scope)?);
    let kind = if name.is_well_formed() { served(observer, &name)? } else { None };
    let Some(kind) = kind else { return Ok(Err(format!("{name} is not served"))) };
    let literal_namespace = input.namespace.as_ref().is_some_and(|namespace| namespace.literal_text().is_some());
    let namespace = namespace(observer, input, &kind, literal_namespace, scope)?;
    match &input.pick {
        Pick::Name(name) => {
            let object = kind.object(namespace.as_deref(), &name.text(scope)?);
            let found = if names::is_object_name(&object.name) { observer.named_input(&kind, &object)? } else { None };
            Ok(found.map(Found::One).ok_or_else(|| format!("{object} does not exist")))
        }
        Pick::Selector { template, literal } => {
            let selector = selector(input, template, scope)?;
            let query = Query { namespace, selector, literal_namespace, literal_selector: *literal };
            Ok(Ok(observer.listed_input(&kind, &query)?.iter().cloned().collect()))
        }
    }
}

fn namespace<'a>(
    observer: &Observer<'_>,
    input: &'a Input,
    kind: &Arc<Kind>,
    is_literal: bool,
    scope: &Scope<'a>,
) -> Result<Option<String>, Fault> {
    if !kind.namespaced || input.namespace.as_ref().and_then(Template::literal_text) == Some("*") {
        return Ok(None);
    }
    let rendered = input.namespace.as_ref().map(|namespace| namespace.optional_text(scope)).transpose()?.flatten();
    render::namespace(observer.subject, rendered, is_literal)
        .map(Some)
        .map_err(|fault| Fault::Invalid(format!("input {}: {fault}", input.id)))
}

fn selector<'a>(input: &Input, template: &'a Template, scope: &Scope<'a>) -> Result<Selector, Fault> {
    static SHAPE: std::sync::LazyLock<Shape> = std::sync::LazyLock::new(Shape::of::<LabelSelector>);
    let invalid = |why: String| Fault::Invalid(format!("input {}: the selector is invalid: {why}", input.id));
    let mut rendered = template.render(scope)?;
    render::coerce_text(&mut rendered, &SHAPE);
    // An unknown key would be skipped, and the selector would then match everything.
    if let Some(key) =
        rendered.as_object().into_iter().flat_map(|map| map.keys()).find(|key| SHAPE.field(key).is_none())
    {
        return Err(invalid(format!("`{key}` is not `matchLabels` or `matchExpressions`")));
    }
    Selector::new(&serde_json::from_value(rendered).map_err(|error| invalid(error.to_string()))?).map_err(invalid)
}
