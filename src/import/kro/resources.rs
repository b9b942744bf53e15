//! Turns resources into children, and external references into inputs.

use std::collections::BTreeSet;

use super::{
    graph::{Names, Resource, ancestors},
    strings,
};
use crate::{
    definition::Written,
    import::{
        cel::Translator,
        draft::{Choice, Draft},
        expr::{Expr, Node},
        loops,
    },
    model::Shape,
};

/// What one resource says, before it is known what it inherits from those that it reads.
struct Translated {
    conditions: Vec<Expr>,
    for_each: Option<Expr>,
    /// `None` for an external reference.
    object: Option<Expr>,
}

pub fn translate(draft: &Draft<'_>, resources: &[Resource<'_>]) {
    let (mut all, mut reads) = (vec![], vec![]);
    for resource in resources {
        let names = Names::new(draft, resources);
        let mut translator = Translator::new(draft, &names);
        let conditions = expressions(draft, &translator, resource.written, "includeWhen");
        let for_each = dimensions(draft, &mut translator, resource);
        let body = draft.report.template(resource.body, &|text| strings::translate(&translator, text));
        note_marks(draft, &body);
        let object = if resource.is_external {
            input(draft, resource, &body);
            None
        } else {
            Some(without_idle_namespace(draft, resource, body))
        };
        all.push(Translated { conditions, for_each, object });
        reads.push(names.read.into_inner());
    }
    note_early_pruning(draft, resources, &reads);
    for (index, resource) in resources.iter().enumerate() {
        let when = condition(draft, resources, &all, &reads, index);
        let own = if resource.is_external {
            resource.value(draft)
        } else {
            Expr::name("self", draft.shape_of(&resource.kind))
        };
        let ready_when = readiness(draft, resources, resource, own);
        let Translated { for_each, object: Some(object), .. } = &all[index] else {
            await_input(draft, resources, &ancestors(&reads, index), resource, &when, ready_when);
            continue;
        };
        let awaited: Vec<_> = children_among(resources, &reads, index).into_iter().map(|it| resources[it].id).collect();
        // kro takes an object without `readyWhen` to be ready, which the default rules do only if it has no status.
        let has_status = draft.catalog.find(&resource.kind).is_none_or(|kind| kind.status_subresource);
        // The list need not exist while the resource is left out.
        let for_each = for_each.as_ref().map(|list| when.choose(list.clone(), Expr::list([])).bare());
        draft.children.borrow_mut().push(
            Expr::record([
                ("id", Some(Expr::verbatim(resource.id))),
                ("when", (when.as_bool() != Some(true) && for_each.is_none()).then(|| when.bare())),
                ("dependsOn", (!awaited.is_empty()).then(|| Expr::verbatim(awaited))),
                ("forEach", for_each),
                ("readyWhen", (has_status || ready_when.as_bool() != Some(true)).then(|| ready_when.bare())),
                ("object", Some(object.clone())),
            ])
            .at(resource.written.location()),
        );
    }
}

/// kro prunes nothing while any resource waits for another. An entry waits only for what it reads itself.
fn note_early_pruning(draft: &Draft<'_>, resources: &[Resource<'_>], reads: &[BTreeSet<usize>]) {
    let mut deciding =
        resources.iter().filter_map(|it| it.written.given("includeWhen").or(it.written.given("forEach")));
    if let Some(first) = deciding.next()
        && reads.iter().any(|read| !read.is_empty())
    {
        let what = "a child that is no longer wanted is deleted even while other resources wait, where kro would \
            keep it until they are ready; add `wait_for` to its `when` if it must outlast them";
        draft.report.note(first, what);
    }
}

fn expression(draft: &Draft<'_>, translator: &Translator<'_>, written: Written<'_>) -> Option<Expr> {
    let text = draft.report.text(written)?;
    Some(draft.report.translate(written.location(), || translator.text(strings::required_expression(text)?)))
}

fn expressions(draft: &Draft<'_>, translator: &Translator<'_>, resource: Written<'_>, key: &str) -> Vec<Expr> {
    draft.report.list(resource, key).into_iter().filter_map(|it| expression(draft, translator, it)).collect()
}

/// Gives the list to repeat over, and makes the names of its dimensions known. Several give every combination.
fn dimensions(draft: &Draft<'_>, translator: &mut Translator<'_>, resource: &Resource<'_>) -> Option<Expr> {
    let mut lists = vec![];
    for dimension in draft.report.list(resource.written, "forEach") {
        match dimension.entries().collect::<Vec<_>>()[..] {
            [only] => lists.extend(expression(draft, translator, only).map(|list| (only.key(), list))),
            _ => draft.report.refuse(dimension, "expected one name with its list, as in `zone: ${schema.spec.zones}`"),
        }
    }
    if let [(name, list)] = &lists[..] {
        *translator = translator.with(name, Expr::name("item", list.shape.item().clone()));
        return Some(list.clone());
    }
    for (name, list) in &lists {
        let part = Expr::name("item", Shape::Any).field(name).shaped(list.shape.item().clone());
        *translator = translator.with(name, part);
    }
    (!lists.is_empty()).then(|| draft.var(&format!("{} items", resource.id), combinations(draft, &lists, vec![])))
}

fn combinations(draft: &Draft<'_>, lists: &[(&str, Expr)], chosen: Vec<(Expr, Expr)>) -> Expr {
    let Some(((name, list), rest)) = lists.split_first() else { return Expr::map(chosen) };
    loops::with_variable(draft, name, list, |each| {
        let chosen = chosen.into_iter().chain([((*name).into(), each.clone())]).collect();
        Expr::list([loops::repeated(&each, list, combinations(draft, rest, chosen))])
    })
}

/// kro's labels and annotations are taken off the instance, so a copy of them changes.
fn note_marks(draft: &Draft<'_>, value: &Expr) {
    fn takes_all(expr: &Expr, maps: &[Expr]) -> bool {
        match expr.node() {
            _ if maps.iter().any(|map| map.size() == expr.size() && map.is_same_as(expr)) => true,
            Node::Index(_, key) if let Some(key) = key.as_str() => key.contains("kro.run/"),
            node => node.parts().into_iter().any(|part| takes_all(part, maps)),
        }
    }
    let maps = ["labels", "annotations"].map(|map| draft.parent().path(&["metadata", map]));
    let what = "a takeover removes kro's labels and annotations from the instance, which changes this value and can \
        restart pods";
    match (value.node(), &value.origin) {
        (Node::Map(_) | Node::List(_), _) => value.node().parts().into_iter().for_each(|part| note_marks(draft, part)),
        (_, Some(at)) if takes_all(value, &maps) => draft.report.note_at(at, what),
        _ => {}
    }
}

fn without_idle_namespace(draft: &Draft<'_>, resource: &Resource<'_>, object: Expr) -> Expr {
    let namespace = object.entry("metadata").and_then(|metadata| metadata.entry("namespace"));
    match (object.entry("metadata"), namespace) {
        (Some(metadata), Some(namespace)) if draft.namespace(&resource.kind, Some(namespace.clone())).is_none() => {
            object.with_entry("metadata", Some(metadata.with_entry("namespace", None)))
        }
        // Metadata that is computed as a whole may hold any namespace.
        (Some(metadata), None) if !matches!(metadata.node(), Node::Map(_)) => {
            draft.chooses_namespaces.set(true);
            object
        }
        _ => object,
    }
}

fn input(draft: &Draft<'_>, resource: &Resource<'_>, body: &Expr) {
    draft.report.allow_only(resource.body, &["apiVersion", "kind", "metadata"]);
    let Some(metadata) = draft.report.required(resource.body, "metadata") else { return };
    draft.report.allow_only(metadata, &["name", "namespace", "selector"]);
    let part = |key| body.entry("metadata")?.entry(key).filter(|_| metadata.given(key).is_some()).cloned();
    let (namespace, choice) = match (part("name"), part("selector")) {
        (Some(name), None) => (part("namespace"), Choice::Named(name)),
        (None, Some(selector)) => {
            let namespace = part("namespace").filter(|it| it.as_str() != Some("")).unwrap_or_else(|| "*".into());
            if namespace.as_str().is_none() && !namespace.is_same_as(&draft.own_namespace()) {
                draft.report.note(metadata, "if this `namespace` comes out empty, kro reads all namespaces, and the definition only the parent's");
            }
            (Some(namespace), Choice::Selected(selector))
        }
        _ => return draft.report.refuse(metadata, "expected either `name` or `selector`"),
    };
    draft.add_input(resource.id, &resource.kind, namespace, choice);
}

/// kro leaves out a resource that reads one which is left out. It also waits for all that a resource reads, where a
/// template that uses `default` would go on.
fn condition(
    draft: &Draft<'_>,
    resources: &[Resource<'_>],
    all: &[Translated],
    reads: &[BTreeSet<usize>],
    index: usize,
) -> Expr {
    let mut tests: Vec<Expr> = vec![];
    for one in ancestors(reads, index).into_iter().chain([index]) {
        let awaited = |expr: &Expr, is_condition: bool| {
            if !draft.is_lenient(expr) {
                return vec![];
            }
            // `dependsOn` holds the write back for a child, but has no say in `when`.
            let read = ancestors(reads, one).into_iter().map(|read| &resources[read]);
            let read = read.filter(|read| read.is_external || is_condition && !read.is_many);
            let read = read.map(|read| (read.value(draft), read));
            let read = read.filter(|(value, _)| draft.leads_to(expr, value));
            read.flat_map(|(value, read)| draft.presence(&value, &read.kind)).collect::<Vec<_>>()
        };
        let Translated { conditions, for_each, object } = &all[one];
        let deciding = Expr::list(conditions.iter().chain(for_each.iter().filter(|_| one == index)).cloned());
        let settled = awaiting_readiness(draft, resources, reads, one, &deciding);
        // A condition that reads no resource can leave this one out without waiting.
        let is_plain =
            |test: &&Expr| reads[one].iter().all(|read| !draft.leads_to(test, &resources[*read].value(draft)));
        let (plain, others): (Vec<_>, Vec<_>) = conditions.iter().partition(is_plain);
        let others = others.into_iter().flat_map(|test| awaited(test, true).into_iter().chain([test.clone()]));
        let own = plain.into_iter().cloned().chain(settled).chain(others);
        let of_body = for_each.iter().map(|list| (list, true)).chain(object.iter().map(|object| (object, false)));
        let of_body = of_body.filter(|_| one == index).flat_map(|(expr, decides)| awaited(expr, decides));
        tests.extend(own.chain(of_body));
    }
    let mut seen = BTreeSet::new();
    tests.retain(|test| seen.insert(test.to_string()));
    let origin = all[index].conditions.first().and_then(|first| first.origin.clone());
    origin.into_iter().fold(Expr::all(tests), Expr::at)
}

/// kro neither judges these expressions nor prunes while a child that they rest on is not ready.
fn awaiting_readiness(
    draft: &Draft<'_>,
    resources: &[Resource<'_>],
    reads: &[BTreeSet<usize>],
    of: usize,
    deciding: &Expr,
) -> Vec<Expr> {
    let read = reads[of].iter().copied().filter(|read| draft.leads_to(deciding, &resources[*read].value(draft)));
    let awaited = read.flat_map(|read| ancestors(reads, read).into_iter().chain([read])).map(|read| &resources[read]);
    let tests =
        awaited.filter(|read| !read.is_external).map(|read| readiness(draft, resources, read, read.value(draft)));
    tests.filter(|test| test.as_bool() != Some(true)).map(|test| test.awaited()).collect()
}

/// Its `readyWhen`, about one object or about each in a list.
fn readiness(draft: &Draft<'_>, resources: &[Resource<'_>], resource: &Resource<'_>, subject: Expr) -> Expr {
    let names = Names::new(draft, resources);
    let (translator, own) = (Translator::new(draft, &names), if resource.is_many { "each" } else { resource.id });
    let tests =
        |object: Expr| Expr::all(expressions(draft, &translator.with(own, object), resource.written, "readyWhen"));
    let Some(written) = resource.written.given("readyWhen") else { return true.into() };
    draft.report.translate(written.location(), || {
        if !subject.is_list() {
            return Ok(tests(subject));
        }
        Ok(loops::count(draft, own, &subject, |each| Ok(tests(each).negated()))?.compare("==", 0.into()))
    })
}

/// The children that it reads, also by way of an external reference.
fn children_among(resources: &[Resource<'_>], reads: &[BTreeSet<usize>], index: usize) -> BTreeSet<usize> {
    let through = |read: usize| if resources[read].is_external { ancestors(reads, read) } else { vec![read] };
    reads[index].iter().flat_map(|read| through(*read)).filter(|read| !resources[*read].is_external).collect()
}

fn await_input(
    draft: &Draft<'_>,
    resources: &[Resource<'_>],
    ancestors: &[usize],
    resource: &Resource<'_>,
    when: &Expr,
    ready_when: Expr,
) {
    let Some(written) = resource.written.given("readyWhen").filter(|_| ready_when.as_bool() != Some(true)) else {
        return;
    };
    if ancestors.iter().any(|read| !resources[*read].is_external) {
        let why = "a precondition would have to say this, and would hold back the children that it waits for";
        return draft.report.refuse(written, why);
    }
    draft
        .report
        .note(written, "this becomes a precondition, which holds back all children, not just those that read it");
    let require = Expr::any([when.negated(), ready_when]).at(written.location());
    draft.preconditions.borrow_mut().push(Expr::record([("require", Some(require.bare()))]));
}
