//! Finds the objects behind `inputs.<id>`.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Query, context::Context, render::coerce_text};
use crate::{
    model::{Kind, Selector, Shape, names},
    program::{Api, Input, Pick},
    template::{self, Dynamic, Fault, Scope, Template},
};

pub fn read<'a>(cx: &Context<'_>, input: &'a Input, scope: &Scope<'a>) -> Result<Dynamic, Fault> {
    let missing = |detail| Fault::Missing { path: format!("inputs.{}", input.id), detail: Some(detail) };
    // A kind that is not served must not read as an empty list, or what it fed would be pruned.
    if let Some(name) = input.literal_kind()
        && cx.kind(&name)?.is_none()
    {
        let message = format!("{name} is not served");
        return Err(if input.optional {
            missing(message)
        } else {
            Fault::Unreadable { message, needs_a_person: false }
        });
    }
    if input.for_each.is_none() {
        return find(cx, input, scope)?.map_err(missing);
    }
    let found: Vec<_> = scope.for_each(input.for_each.as_ref())?.iter().map(|scope| find(cx, input, scope)).collect();
    // Every item is asked for before the first fault is raised, so that their reads overlap.
    found.into_iter().map(|item| Ok(item?.unwrap_or_else(|_| Dynamic::from(())))).collect()
}

/// The inner error says what does not exist.
fn find<'a>(cx: &Context<'_>, input: &'a Input, scope: &Scope<'a>) -> Result<Result<Dynamic, String>, Fault> {
    let (Api::Version(api) | Api::Group(api)) = &input.api;
    let name = input.kind_name(&api.text(scope)?, &input.kind.text(scope)?);
    let kind = if name.is_well_formed() { cx.kind(&name)? } else { None };
    let Some(kind) = kind else { return Ok(Err(format!("{name} is not served"))) };
    let literal_namespace = input.namespace.as_ref().is_some_and(|namespace| namespace.literal_text().is_some());
    let namespace = namespace(cx, input, &kind, literal_namespace, scope)?;
    match &input.pick {
        Pick::Name(name) => {
            let object = kind.object(namespace.as_deref(), &name.text(scope)?);
            let found = if names::is_object_name(&object.name) { cx.get(&kind, &object)? } else { None };
            Ok(found.as_ref().map(template::from_object).ok_or_else(|| format!("{object} does not exist")))
        }
        Pick::Selector { template, literal } => {
            let query = Query {
                namespace,
                selector: selector(input, template, scope)?,
                literal_namespace,
                literal_selector: *literal,
            };
            let Some(found) = cx.known(kind.resource(), cx.world.list(&kind, &query))? else {
                return Ok(Err(format!("{name} is not served")));
            };
            Ok(Ok(found.iter().inspect(|object| cx.secrets.note(object)).map(template::from_object).collect()))
        }
    }
}

fn namespace<'a>(
    cx: &Context<'_>,
    input: &'a Input,
    kind: &Arc<Kind>,
    is_literal: bool,
    scope: &Scope<'a>,
) -> Result<Option<String>, Fault> {
    if !kind.namespaced || input.namespace.as_ref().and_then(Template::literal_text) == Some("*") {
        return Ok(None);
    }
    let rendered = input.namespace.as_ref().map(|namespace| namespace.optional_text(scope)).transpose()?.flatten();
    cx.namespace(rendered, is_literal).map(Some).map_err(|fault| Fault::Invalid(format!("input {}: {fault}", input.id)))
}

fn selector<'a>(input: &Input, template: &'a Template, scope: &Scope<'a>) -> Result<Selector, Fault> {
    static SHAPE: std::sync::LazyLock<Shape> = std::sync::LazyLock::new(Shape::of::<LabelSelector>);
    let invalid = |why: String| Fault::Invalid(format!("input {}: the selector is invalid: {why}", input.id));
    let mut rendered = template.render(scope)?;
    coerce_text(&mut rendered, &SHAPE);
    // An unknown key would be skipped, and the selector would then match everything.
    if let Some(key) =
        rendered.as_object().into_iter().flat_map(|map| map.keys()).find(|key| SHAPE.field(key).is_none())
    {
        return Err(invalid(format!("`{key}` is not `matchLabels` or `matchExpressions`")));
    }
    Selector::new(&serde_json::from_value(rendered).map_err(|error| invalid(error.to_string()))?).map_err(invalid)
}
