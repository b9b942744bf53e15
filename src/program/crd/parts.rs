//! The schemas of `spec` and `status`, in whichever notation they are written.

use serde_json::{Map, Value};

use crate::{
    definition::{
        Finding, ParentCrd, Place,
        notation::{Field, Purpose, Reader},
    },
    model::{FieldPath, Step},
};

pub struct Parts {
    pub spec: Option<Part>,
    pub status: Option<Part>,
    /// The mistakes in the short notation.
    pub findings: Vec<Finding>,
}

pub struct Part {
    /// In OpenAPI.
    pub schema: Value,
    pub at: FieldPath,
    short: Option<Field>,
}

type Written<'a> = (&'static str, &'a Option<Map<String, Value>>);

impl Parts {
    /// `at` is the place of `crd`.
    pub fn read(crd: &ParentCrd, at: &FieldPath) -> Self {
        let mut reader = Reader::new(Purpose::Crd).with_types(&crd.types, &at.join("types"));
        let spec = Part::read(("spec", &crd.spec), ("fields", &crd.fields), at, &mut reader);
        let status = Part::read(("status", &crd.status), ("statusFields", &crd.status_fields), at, &mut reader);
        Self { spec, status, findings: reader.findings }
    }
}

impl Part {
    fn read(long: Written<'_>, short: Written<'_>, at: &FieldPath, reader: &mut Reader<'_>) -> Option<Self> {
        let (long_key, short_key) = (long.0, short.0);
        let Some(fields) = short.1 else {
            return long.1.clone().map(|schema| Self { schema: schema.into(), at: at.join(long_key), short: None });
        };
        let at = at.join(short_key);
        if long.1.is_some() {
            let message = format!("`{short_key}` and `{long_key}` describe the same thing");
            reader.findings.push(Finding::error(Place::key(&at), message).hint("keep one of the two"));
        }
        let field = reader.fields(fields, &at);
        Some(Self { schema: field.to_openapi(), at, short: Some(field) })
    }

    pub fn is_short(&self) -> bool {
        self.short.is_some()
    }

    /// Where the part of the OpenAPI schema at these steps is written.
    pub fn source(&self, steps: &[Step]) -> Option<FieldPath> {
        match &self.short {
            Some(field) => field.source(steps).map(|place| place.path),
            None => Some(FieldPath([&self.at.0, steps].concat())),
        }
    }

    /// Moves a finding about the OpenAPI schema to where that part of it is written.
    pub fn locate(&self, finding: Finding) -> Finding {
        let steps = finding.place.path.0.strip_prefix(self.at.0.as_slice());
        match self.short.as_ref().zip(steps).and_then(|(field, steps)| field.source(steps)) {
            Some(place) => Finding { place, ..finding },
            None => finding,
        }
    }
}
