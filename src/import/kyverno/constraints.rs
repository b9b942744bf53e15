//! The `matchConstraints` of a GeneratingPolicy, which are those of Kubernetes' admission policies.

use super::{kinds, matching, policy::Policy, wildcards};
use crate::{
    definition::Written,
    import::{draft::Draft, expr::Expr},
    model::KindName,
};

pub fn trigger_kinds(policy: &Policy<'_>, constraints: Written<'_>) -> Vec<KindName> {
    let (report, mut found) = (policy.report, vec![]);
    report.allow_only(
        constraints,
        &["resourceRules", "excludeResourceRules", "namespaceSelector", "objectSelector", "matchPolicy"],
    );
    for rule in report.list(constraints, "resourceRules") {
        let (groups, versions) = (report.texts(rule, "apiGroups"), report.texts(rule, "apiVersions"));
        for written in report.list(rule, "resources") {
            let Some(plural) = report.text(written) else { continue };
            // A rule stands for every combination, and most of those do not exist.
            let of_group = |group: &&str| {
                versions.iter().map(|version| kinds::of_resource(policy, group, version, plural)).collect::<Vec<_>>()
            };
            let (known, unknown): (Vec<_>, Vec<_>) = groups.iter().flat_map(of_group).partition(Result::is_ok);
            if known.is_empty() {
                let why = unknown.into_iter().find_map(Result::err);
                report.refuse(written, why.unwrap_or_else(|| "the rule has no `apiGroups` or no `apiVersions`".into()));
            }
            found.extend(known.into_iter().flatten());
        }
    }
    if found.is_empty() && !report.has_refused() {
        report.refuse(constraints, "this matches no kind");
    }
    found
}

pub fn is_triggered(policy: &Policy<'_>, draft: &Draft<'_>, constraints: Written<'_>) -> Expr {
    let report = policy.report;
    let rules = |key, excludes| {
        Expr::any(
            report
                .list(constraints, key)
                .into_iter()
                .map(|rule| fits(policy, draft, rule, excludes))
                .collect::<Vec<_>>(),
        )
    };
    // It does not hold back an object that is in no namespace.
    let is_in_a_namespace = draft.is_for_namespaces() || draft.is_namespaced(&draft.parent_kind) != Some(false);
    let of_namespace = constraints
        .given("namespaceSelector")
        .filter(|_| is_in_a_namespace)
        .map(|it| matching::namespace_selector(draft, it));
    let of_object =
        constraints.given("objectSelector").map(|selector| matching::selector(report, &draft.parent(), selector));
    Expr::all(
        [rules("resourceRules", false), rules("excludeResourceRules", true).negated()]
            .into_iter()
            .chain(of_object)
            .chain(of_namespace),
    )
}

fn fits(policy: &Policy<'_>, draft: &Draft<'_>, rule: Written<'_>, excludes: bool) -> Expr {
    let (report, kind) = (policy.report, &draft.parent_kind);
    report.allow_only(rule, &["apiGroups", "apiVersions", "resources", "resourceNames", "operations", "scope"]);
    let (group, version) = (&kind.id.group, kind.version.as_deref().unwrap_or("*"));
    let is_it = |plural: &&str| {
        matches!(*plural, "*" | "*/*")
            || kinds::of_resource(policy, group, version, plural).is_ok_and(|found| found.id == kind.id)
    };
    let other_scope =
        draft.is_namespaced(kind).map(|is_namespaced| if is_namespaced { "Cluster" } else { "Namespaced" });
    let is_covered = report.texts(rule, "apiGroups").iter().any(|named| *named == "*" || named == group)
        && (!excludes || report.texts(rule, "apiVersions").iter().any(|named| *named == "*" || *named == version))
        && report.texts(rule, "resources").iter().any(is_it)
        && (other_scope.is_none() || rule.text_of("scope") != other_scope);
    if !is_covered || !matching::operations(report, rule, excludes) {
        return false.into();
    }
    let names = report.texts(rule, "resourceNames");
    if names.is_empty() {
        true.into()
    } else {
        wildcards::matches_any(&draft.parent().path(&["metadata", "name"]), &names)
    }
}
