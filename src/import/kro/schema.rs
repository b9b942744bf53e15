//! The `schema` of a ResourceGraphDefinition, which becomes the parent and its CRD.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use crate::{
    definition::{Texts, Written},
    import::{
        draft::api_version,
        expr::Expr,
        report::{Report, copied, in_order},
    },
    model::KindName,
    program::{Catalog, Libraries, Program},
};

const KEYS: [&str; 11] = [
    "group",
    "apiVersion",
    "kind",
    "scope",
    "spec",
    "types",
    "status",
    "additionalPrinterColumns",
    "shortNames",
    "categories",
    "metadata",
];

pub struct Parent {
    pub kind: KindName,
    pub written: Expr,
    /// With the CRD that the definition makes, so that the types of the parent's fields are known.
    pub catalog: Catalog,
}

pub fn parent(report: &Report, catalog: &Catalog, schema: Written<'_>) -> Option<Parent> {
    report.allow_only(schema, &KEYS);
    let group = schema.given("group").map_or(Some("kro.run"), |group| report.text(group));
    let (version, kind) = (report.required_text(schema, "apiVersion"), report.required_text(schema, "kind"));
    let kind = KindName::new(&format!("{}/{}", group?, version?), kind?);
    if let Some(metadata) = schema.given("metadata") {
        report.note(metadata, "a CRD that exists keeps these labels and annotations, but a new one does not get them");
    }
    let is_given = |part: &Written<'_>| !part.is_map() || part.entries().next().is_some();
    let part = |key| schema.given(key).filter(is_given).map(copied);
    let state =
        || Expr::list([Expr::record([("name", Some("State".into())), ("jsonPath", Some(".status.state".into()))])]);
    let crd = Expr::record([
        ("scope", part("scope")),
        ("plural", catalog.find(&kind).map(|known| Expr::verbatim(&*known.plural))),
        ("shortNames", part("shortNames")),
        ("categories", part("categories")),
        ("fields", schema.given("spec").filter(is_given).map(|spec| fields(report, spec))),
        ("types", schema.given("types").filter(is_given).map(|types| fields(report, types))),
        ("columns", part("additionalPrinterColumns").or_else(|| Some(state()))),
    ]);
    let written = Expr::record([
        ("apiVersion", Some(Expr::verbatim(api_version(&kind)))),
        ("kind", Some(Expr::verbatim(&*kind.id.kind))),
        ("crd", Some(crd)),
    ]);
    let catalog = with_crd_of(&written, catalog);
    Some(Parent { kind, written: written.at(schema.location()), catalog })
}

/// The notation is the same, but for a text with spaces that lacks its quotes, as in several of kro's own examples.
fn fields(report: &Report, written: Written<'_>) -> Expr {
    static UNQUOTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(string *\|(?:[^"]* )?(?:default|description)=)([^ "=\\]+(?: +[^ "=\\]+)+) *$"#)
            .expect("the pattern is valid")
    });
    if written.is_map() {
        let entries = in_order(written).into_iter().map(|entry| (entry.key(), Some(fields(report, entry))));
        return Expr::record(entries).at(written.location());
    }
    let Some(found) = written.text().and_then(|line| UNQUOTED.captures(line)) else { return copied(written) };
    report.note(
        written,
        "this text is put in quotes, so that all its words count; kro takes no text with spaces without them",
    );
    Expr::verbatim(format!("{}\"{}\"", &found[1], &found[2])).at(written.location())
}

/// A mistake in the schema is reported when the whole definition is checked.
fn with_crd_of(parent: &Expr, catalog: &Catalog) -> Catalog {
    let (metadata, spec) = (json!({"name": "parent"}), json!({"parent": parent}));
    let alone =
        json!({"apiVersion": "evenkeel.dev/v1alpha1", "kind": "Reconciler", "metadata": metadata, "spec": spec});
    let program = Program::build(&alone, &Libraries::default(), &Texts::default(), catalog).program;
    let mut catalog = catalog.clone();
    program.iter().flat_map(|program| &program.parent.crd).for_each(|crd| _ = catalog.prefer(crd));
    catalog
}
