//! The definitions among RULES that the engine will run.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::options::Options;
use crate::{
    cli::{Error, build, output},
    program::{Rules, rights::Needs},
};

/// The API server's limit on the data of a ConfigMap.
const MAX_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Definitions {
    pub needs: Needs,
    /// Each definition as a file that needs no library and no other file.
    files: BTreeMap<String, String>,
}

impl Definitions {
    pub fn of(rules: &Rules, options: &Options) -> Result<Self, Error> {
        let mut found = Self::default();
        for loaded in &rules.definitions {
            let Some(program) = &loaded.program else { continue };
            let (name, mut spec) = (&program.name, loaded.linked["spec"].clone());
            // As in the chart, an embedded definition without a class is for the engine that it is embedded in.
            if options.embed && !options.class.is_default() && spec.get("class").is_none() {
                spec["class"] = json!(options.class);
            } else if program.class != options.class {
                output::note(&format!("{name} is left out, since it is of the class `{}`", program.class));
                continue;
            }
            if options.require_service_account && program.service_account.is_none() {
                return Err(format!("{name} has no `serviceAccount`, so --require-service-account refuses it").into());
            }
            found.needs.add(program, &rules.catalog);
            let [api_version, kind] = ["apiVersion", "kind"].map(|key| &loaded.linked[key]);
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
            found.files.insert(format!("{name}.json"), build::escaped(&format!("{object:#}")));
        }
        if found.files.is_empty() {
            return Err(
                format!("no definition is of the class `{}`; choose another with --class", options.class).into()
            );
        }
        Ok(found)
    }

    pub fn config_map(&self, options: &Options) -> Result<ConfigMap, Error> {
        let bytes: usize = self.files.values().map(String::len).sum();
        if bytes > MAX_BYTES {
            return Err(format!(
                "the definitions take {bytes} bytes, and a ConfigMap holds {MAX_BYTES}; leave out --embed, and apply \
                 them as Reconciler objects"
            )
            .into());
        }
        Ok(ConfigMap { metadata: options.metadata(), data: Some(self.files.clone()), ..ConfigMap::default() })
    }
}
