//! Imports kro's ResourceGraphDefinitions.

mod graph;
mod resources;
mod schema;
mod status;
mod strings;

use graph::{Names, Resource};

use super::{
    cel::Translator,
    draft::Draft,
    expr::Expr,
    marks,
    report::{Report, copied},
};
use crate::{definition::Written, model::Predecessor, program::Catalog};

pub fn import(report: &Report, catalog: &Catalog, document: Written<'_>) -> Option<Expr> {
    let name = report.required(report.required(document, "metadata")?, "name")?;
    let spec = report.required(document, "spec")?;
    report.allow_only(spec, &["schema", "resources"]);
    marks::check_labels(report, Predecessor::Kro, spec);
    let schema = report.required(spec, "schema")?;
    let parent = schema::parent(report, catalog, schema)?;
    let draft = Draft::new(report, &parent.catalog, parent.kind);
    let resources = report.list(spec, "resources").into_iter().map(|written| Resource::read(&draft, written));
    let resources: Vec<_> = resources.collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
    for (index, resource) in resources.iter().enumerate() {
        if resources[..index].iter().any(|earlier| earlier.id == resource.id) {
            report.refuse(resource.written, format!("the id `{}` is used twice", resource.id));
        }
    }
    resources::translate(&draft, &resources);
    let status =
        status::translate(&draft, &Translator::new(&draft, &Names::new(&draft, &resources)), schema.given("status"));
    Some(draft.finish(Predecessor::Kro, copied(name), parent.written, Some(status), name.location()))
}
