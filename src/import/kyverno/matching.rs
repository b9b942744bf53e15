//! `match` and `exclude`: which objects trigger a rule.

use super::{
    kinds,
    policy::{Policy, namespace_of_trigger},
    wildcards,
};
use crate::{
    definition::Written,
    import::{
        draft::{Choice, Draft, existence},
        expr::Expr,
        report::{Refusal, Report, in_order, is_blank},
    },
    model::{KindName, Shape},
};

const OF_THE_USER: [&str; 3] = ["subjects", "roles", "clusterRoles"];

/// The filters of a block, and whether all must fit. `any` hides `all`, and both hide the oldest form.
fn filters<'a>(report: &Report, block: Written<'a>) -> (Vec<Written<'a>>, bool) {
    report.allow_only(block, &[&["any", "all", "resources"][..], &OF_THE_USER].concat());
    match (report.list(block, "any"), report.list(block, "all")) {
        (any, _) if !any.is_empty() => (any, false),
        (_, all) if !all.is_empty() => (all, true),
        _ => (vec![block], true),
    }
}

fn kinds_in<'a>(report: &Report, filter: Written<'a>) -> Vec<Written<'a>> {
    filter.given("resources").map(|resources| report.list(resources, "kinds")).unwrap_or_default()
}

pub fn trigger_kinds(policy: &Policy<'_>, rule: Written<'_>) -> Vec<KindName> {
    let report = policy.report;
    let Some(block) = report.required(rule, "match") else { return vec![] };
    let (filters, needs_all) = filters(report, block);
    let written: Vec<_> = filters.iter().map(|filter| kinds_in(report, *filter)).collect();
    if if needs_all { written.iter().all(Vec::is_empty) } else { written.iter().any(Vec::is_empty) } {
        report.refuse(block, "this matches objects of any kind, and a definition names each kind");
    }
    let resolve = |kind| kinds::of_pattern(policy, report.text(kind)?).map_err(|why| report.refuse(kind, why)).ok();
    written.into_iter().flatten().filter_map(resolve).collect()
}

pub fn is_triggered(draft: &Draft<'_>, rule: Written<'_>) -> Expr {
    let block = |key| {
        let Some(block) = rule.given(key) else { return false.into() };
        let (filters, needs_all) = filters(draft.report, block);
        let tests: Vec<_> = filters.into_iter().map(|filter| fits(draft, filter, key == "exclude")).collect();
        if needs_all { Expr::all(tests) } else { Expr::any(tests) }
    };
    Expr::all([block("match"), block("exclude").negated()])
}

fn fits(draft: &Draft<'_>, filter: Written<'_>, excludes: bool) -> Expr {
    let report = draft.report;
    report.allow_only(filter, &[&["any", "all", "resources"][..], &OF_THE_USER].concat());
    for key in OF_THE_USER.into_iter().filter(|key| !report.list(filter, key).is_empty()) {
        let why = format!("`{key}` has no equivalent: only an admission request tells who made an object");
        report.refuse(filter.get(key).unwrap_or(filter), why);
    }
    // An empty filter fits nothing. An empty selector is not nothing, and fits everything.
    let is_set = |it: &Written<'_>| !is_blank(*it) || it.given("selector").or(it.given("namespaceSelector")).is_some();
    let Some(resources) = filter.given("resources").filter(is_set) else {
        return false.into();
    };
    let keys = ["kinds", "name", "names", "namespaces", "annotations", "selector", "namespaceSelector", "operations"];
    report.allow_only(resources, &keys);
    let kinds = report.texts(resources, "kinds");
    if !kinds.is_empty() && !kinds.iter().any(|pattern| kinds::covers(pattern, &draft.parent_kind, excludes)) {
        return false.into();
    }
    let (parent, name) = (draft.parent(), draft.parent().path(&["metadata", "name"]));
    let among =
        |text: &Expr, patterns: Vec<&str>| (!patterns.is_empty()).then(|| wildcards::matches_any(text, &patterns));
    let of_namespace = |written: Written<'_>| {
        if draft.is_for_namespaces() {
            report.refuse(written, "in Kyverno this never fits a Namespace itself; `selector` does");
        }
        namespace_selector(draft, written)
    };
    let tests = [
        Some(operations(report, resources, excludes).into()),
        among(
            &name,
            resources
                .given("name")
                .and_then(|name| report.text(name))
                .filter(|it| !it.is_empty())
                .into_iter()
                .collect(),
        ),
        among(&name, report.texts(resources, "names")),
        among(&namespace_of_trigger(draft), report.texts(resources, "namespaces")),
        resources
            .given("annotations")
            .map(|written| has_entries(report, &parent.path(&["metadata", "annotations"]), written)),
        resources.given("selector").map(|written| selector(report, &parent, written)),
        resources.given("namespaceSelector").map(of_namespace),
    ];
    Expr::all(tests.into_iter().flatten())
}

/// Whether the filter can fit an object that exists. The engine sees states, not the requests that led to them.
pub fn operations(report: &Report, filter: Written<'_>, excludes: bool) -> bool {
    let (named, Some(written)) = (report.texts(filter, "operations"), filter.given("operations")) else { return true };
    let has = |operation| named.is_empty() || named.contains(&operation) || named.contains(&"*");
    match (has("CREATE"), has("UPDATE"), excludes) {
        (true, true, _) => return true,
        (false, false, true) => return false,
        (true, false, false) => report.note(written, FOLLOWS_UPDATES),
        _ => report.refuse(written, ONLY_STATES),
    }
    true
}

pub const FOLLOWS_UPDATES: &str = "the definition also follows later changes of the object, not only its creation";
pub const ONLY_STATES: &str = "this has no equivalent: a definition acts on the objects that exist, not on requests";

fn has_entries(report: &Report, map: &Expr, written: Written<'_>) -> Expr {
    if !written.is_map() {
        report.refuse(written, "expected a map");
    }
    let tests = in_order(written).into_iter().filter_map(|entry| {
        if wildcards::is_pattern(entry.key()) {
            report.refuse(entry, "a wildcard in a key has no equivalent");
        }
        let value = map.field(entry.key());
        Some(Expr::all([value.is_defined(), wildcards::matches(&value, report.text(entry)?)]))
    });
    Expr::all(tests.collect::<Vec<_>>())
}

/// Unlike Kubernetes, Kyverno takes wildcards in `matchLabels`.
pub fn selector(report: &Report, object: &Expr, written: Written<'_>) -> Expr {
    report.allow_only(written, &["matchLabels", "matchExpressions"]);
    let is_wild =
        |entry: Written<'_>| wildcards::is_pattern(entry.key()) || entry.text().is_some_and(wildcards::is_pattern);
    let wild = written.given("matchLabels").filter(|labels| labels.entries().any(is_wild));
    let mut plain = report.template(written, &|text| Ok(text.into()));
    if wild.is_some() {
        plain = plain.with_entry("matchLabels", None);
    }
    let is_empty = plain.node().parts().is_empty();
    let plain = (!is_empty).then(|| object.filter("match_labels", [plain], Shape::Boolean));
    let wild = wild.map(|labels| has_entries(report, &object.path(&["metadata", "labels"]), labels));
    Expr::all(wild.into_iter().chain(plain))
}

pub fn namespace_object(draft: &Draft<'_>) -> Result<Expr, Refusal> {
    if draft.is_for_namespaces() {
        return Ok(draft.parent());
    }
    if draft.is_namespaced(&draft.parent_kind) == Some(false) {
        return Err(format!("a {} is in no namespace", draft.parent_kind.id.kind));
    }
    draft.input("namespace", &KindName::new("v1", "Namespace"), None, Choice::Named(draft.own_namespace()))
}

pub fn namespace_selector(draft: &Draft<'_>, written: Written<'_>) -> Expr {
    if written.is_map() && written.entries().next().is_none() {
        return true.into();
    }
    draft.report.translate(written.location(), || {
        let namespace = namespace_object(draft)?;
        let test = selector(draft.report, &namespace, written);
        let exists =
            draft.kind_of(&namespace).filter(|_| draft.is_lenient(&test)).map(|kind| existence(&namespace, &kind));
        Ok(Expr::all(exists.into_iter().chain([test])))
    })
}
