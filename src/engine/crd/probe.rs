//! Has the server validate values against a schema that is not in force.
//!
//! The server refuses a CRD with a default that its own schema would not allow, CEL rules and formats included. So the
//! values go as a default into a dry run of the CRD, which stores nothing and needs no right that its writer lacks.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Map, Value, json};

use crate::{
    cluster::{Api, Write},
    model::{
        Cause, Failure, Object, builtin,
        constraints::{EMBEDDED, RULES},
        items, names,
    },
};

const MAX_BYTES: usize = 256 << 10;
const MAX_VALUES: usize = 512;

pub struct Probe<'a> {
    api: Api,
    crd: &'a Object,
    schema: Value,
}

impl<'a> Probe<'a> {
    /// Of all the CEL rules in the schema, only `rule` counts.
    pub fn new(api: &Api, crd: &'a Object, schema: &Value, rule: Option<&Value>) -> Self {
        let mut schema = schema.clone();
        remove_rules(&mut schema);
        if let Some(rule) = rule {
            schema[RULES] = json!([rule]);
        }
        schema.as_object_mut().map(|schema| schema.remove("default"));
        Self { api: api.dry(), crd, schema }
    }

    /// For the schema of the root, whose rules also see an object's kind and name.
    pub fn of_whole_objects(mut self) -> Self {
        self.schema[EMBEDDED] = true.into();
        self
    }

    /// The positions of the first `enough` invalid values, or `None` if the server will not say. Each value is JSON.
    pub async fn invalid(&self, values: &[&str], enough: usize) -> Result<Option<Vec<usize>>, Failure> {
        let (mut parts, mut found) = (Vec::from_iter(Some(0..values.len())), vec![]);
        while let Some(part) = parts.pop().filter(|_| found.len() < enough) {
            let some = &values[part.clone()];
            let fits = some.len() <= MAX_VALUES && some.iter().map(|one| one.len()).sum::<usize>() <= MAX_BYTES;
            if (fits || some.len() == 1) && self.accepts(some).await? {
                continue;
            }
            if some.len() > 1 {
                let middle = part.start + some.len() / 2;
                parts.extend([middle..part.end, part.start..middle]);
            } else if found.is_empty() && !self.accepts(&[]).await? {
                // The refusal was not about the value.
                return Ok(None);
            } else {
                found.push(part.start);
            }
        }
        Ok(Some(found))
    }

    async fn accepts(&self, values: &[&str]) -> Result<bool, Failure> {
        let parse = |(index, text): (usize, &&str)| Ok((index.to_string(), serde_json::from_str(text)?));
        let default: Result<Map<_, _>, serde_json::Error> = values.iter().enumerate().map(parse).collect();
        let default = default.map_err(|_| Failure::new(Cause::Invalid, "a value is nested too deeply"))?;
        // In a list, a rule could not read `oldSelf`. Without a size, the server would price the rule far too high.
        let map = json!({
            "type": "object",
            "additionalProperties": self.schema,
            "maxProperties": values.len().max(1),
            "default": default,
        });
        let mut properties = Some(json!({"values": map}));
        let versions = items(&self.crd["spec"]["versions"]).iter().map(|version| {
            let schema = json!({"type": "object", "properties": properties.take().unwrap_or_else(|| json!({}))});
            let (name, storage) = (&version["name"], &version["storage"]);
            json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": schema}})
        });
        let patch = json!({"spec": {"versions": versions.collect::<Vec<_>>()}});
        let (kind, reference) = (builtin::of::<CustomResourceDefinition>(), self.crd.reference());
        match self.api.write(&kind, &reference, names::MANAGER, Write::Patch(&patch)).await {
            Ok(_) => Ok(true),
            Err(failure) if failure.needs_a_person() => Ok(false),
            // Its text may echo a value.
            Err(failure) => Err(Failure::new(failure.cause, "a dry run of the CRD failed")),
        }
    }
}

fn remove_rules(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.remove(RULES);
    for (keyword, inner) in schema {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(remove_rules),
            ("items" | "additionalProperties", inner) => remove_rules(inner),
            _ => {}
        }
    }
}
