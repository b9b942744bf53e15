//! The resources of a ResourceGraphDefinition, and the names by which expressions reach them.

use std::{cell::RefCell, collections::BTreeSet};

use crate::{
    definition::Written,
    import::{
        cel::Environment,
        draft::Draft,
        expr::{Expr, list_of},
        report::Refusal,
    },
    model::{KindName, Shape},
};

pub struct Resource<'a> {
    pub id: &'a str,
    pub written: Written<'a>,
    /// Its `template` or its `externalRef`.
    pub body: Written<'a>,
    pub kind: KindName,
    pub is_external: bool,
    /// It stands for a list of objects.
    pub is_many: bool,
}

impl<'a> Resource<'a> {
    pub fn read(draft: &Draft<'_>, written: Written<'a>) -> Option<Self> {
        let report = draft.report;
        report.allow_only(written, &["id", "template", "externalRef", "readyWhen", "includeWhen", "forEach"]);
        let (id, external) = (report.required_text(written, "id")?, written.given("externalRef"));
        let clash = external.and_then(|_| written.given("template").or_else(|| written.given("forEach")));
        clash.into_iter().for_each(|key| report.refuse(key, format!("`{}` does not go with `externalRef`", key.key())));
        let body = external.or_else(|| report.required(written, "template"))?;
        let kind = KindName::new(report.required_text(body, "apiVersion")?, report.required_text(body, "kind")?);
        let is_many = match external {
            Some(external) => external.given("metadata").and_then(|metadata| metadata.given("selector")).is_some(),
            None => !report.list(written, "forEach").is_empty(),
        };
        Some(Self { id, written, body, kind, is_external: external.is_some(), is_many })
    }

    pub fn value(&self, draft: &Draft<'_>) -> Expr {
        let (group, object) = (if self.is_external { "inputs" } else { "children" }, draft.shape_of(&self.kind));
        Expr::name(format!("{group}.{}", self.id), if self.is_many { list_of(&object) } else { object })
    }
}

/// It notes which resources are read, since kro orders them by that.
pub struct Names<'a> {
    draft: &'a Draft<'a>,
    resources: &'a [Resource<'a>],
    pub read: RefCell<BTreeSet<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(draft: &'a Draft<'a>, resources: &'a [Resource<'a>]) -> Self {
        Self { draft, resources, read: RefCell::default() }
    }
}

impl Environment for Names<'_> {
    fn name(&self, name: &str) -> Result<Expr, Refusal> {
        if name == "schema" {
            return Ok(self.draft.parent());
        }
        let position = self.resources.iter().position(|resource| resource.id == name);
        let position = position.ok_or_else(|| format!("`{name}` is neither `schema` nor the id of a resource"))?;
        self.read.borrow_mut().insert(position);
        Ok(self.resources[position].value(self.draft))
    }

    fn call(&self, function: &str, arguments: &[Expr]) -> Option<Result<Expr, Refusal>> {
        let ("runtime.condition", [object, name]) = (function, arguments) else { return None };
        Some(match name.as_str() {
            _ if !object.is_same_as(&self.draft.parent()) => {
                Ok(Expr::call("condition", arguments.to_vec(), Shape::Any))
            }
            Some("Ready" | "ResourcesReady") => {
                let status = Expr::name("reconcile.ready", Shape::Boolean).choose("True".into(), "False".into());
                Ok(Expr::map([("status".into(), status)]))
            }
            _ => Err("of kro's own conditions, only `Ready` and `ResourcesReady` have an equivalent".into()),
        })
    }
}

/// For each resource, all those that it reads, directly or not. Each comes after those that it reads itself.
pub fn ancestors(reads: &[BTreeSet<usize>], of: usize) -> Vec<usize> {
    fn visit(reads: &[BTreeSet<usize>], at: usize, seen: &mut BTreeSet<usize>, found: &mut Vec<usize>) {
        for &next in &reads[at] {
            if seen.insert(next) {
                visit(reads, next, seen, found);
                found.push(next);
            }
        }
    }
    let mut found = vec![];
    visit(reads, of, &mut BTreeSet::from([of]), &mut found);
    found
}
