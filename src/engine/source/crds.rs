//! The CustomResourceDefinitions of `Reconciler` and `Library`.

use serde_json::{Value, json};

use super::custody::{HOLDER, Holder};
use crate::{
    definition::{LibrarySpec, Spec, schema::structural_schema},
    engine::standing::Standing,
    model::{Kind, names},
    plan::standalone::LAST_GOOD,
    program,
};

pub fn crds() -> [Value; 2] {
    let reconciler = json!({
        "subresources": {"status": {}},
        "additionalPrinterColumns": columns(),
        "schema": schema(
            "Describes one operator: the kind to watch, the children to own, and how to compute status.",
            json!({"spec": structural_schema::<Spec>(), "status": status()}),
        ),
    });
    let library = json!({
        "schema": schema(
            "Templates and groups of children that Reconcilers share. Those report its mistakes.",
            json!({"spec": structural_schema::<LibrarySpec>()}),
        ),
    });
    [crd(&super::cluster::kind(), reconciler), crd(&super::libraries::kind(), library)]
}

fn crd(kind: &Kind, mut version: Value) -> Value {
    json_patch::merge(&mut version, &json!({"name": kind.version, "served": true, "storage": true}));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource()},
        "spec": {
            "group": kind.id.group,
            "scope": "Cluster",
            "names": {"kind": kind.id.kind, "plural": kind.plural, "singular": kind.id.kind.to_lowercase()},
            "versions": [version],
        },
    })
}

fn schema(description: &str, properties: Value) -> Value {
    let root = json!({"type": "object", "description": description, "required": ["spec"], "properties": properties});
    json!({"openAPIV3Schema": root})
}

fn columns() -> Value {
    let column = |name: &str, r#type: &str, path: &str| json!({"name": name, "type": r#type, "jsonPath": path});
    let wide = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path, "priority": 1});
    let of_ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    json!([
        column("Parent", "string", ".spec.parent.kind"),
        program::ready_column(),
        column("Reason", "string", &of_ready("reason")),
        column("Parents", "integer", ".status.parents.total"),
        column("Parents-Ready", "integer", ".status.parents.ready"),
        column("Progressing", "integer", ".status.parents.progressing"),
        column("Failing", "integer", ".status.parents.failing"),
        column("Rollout", "string", ".status.rollout.phase"),
        wide("Revision", ".status.revisions.stable"),
        wide("Approval", ".status.pendingApproval"),
        wide("Class", ".spec.class"),
        wide("Status", &of_ready("message")),
        column("Age", "date", ".metadata.creationTimestamp"),
    ])
}

fn status() -> Value {
    let mut status = structural_schema::<Standing>();
    status["description"] =
        "Whether the definition runs, and how its parents, its rollout and its brake are doing.".into();
    // Without it, kstatus would call a definition that no engine has seen ready.
    status["default"] = json!({"observedGeneration": names::NOT_OBSERVED});
    let fields = &mut status["properties"];
    fields["observedGeneration"] = json!({"type": "integer", "format": "int64"});
    fields["conditions"] = crate::model::condition_list_schema();
    fields[HOLDER] = structural_schema::<Holder>();
    fields[LAST_GOOD] =
        json!({"type": "string", "description": "The last spec that ran, as JSON. It runs while a newer one cannot."});
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undescribed(schema: &Value, path: &str) -> Vec<String> {
        let fields =
            [schema, &schema["items"]].map(|one| one["properties"].as_object()).into_iter().flatten().flatten();
        let of_field = |(name, field): (&String, &Value)| {
            let path = format!("{path}.{name}");
            undescribed(field, &path).into_iter().chain(field["description"].is_null().then_some(path))
        };
        fields.flat_map(of_field).collect()
    }

    #[test]
    fn kubectl_can_explain_every_field_of_the_standing() {
        let schema = structural_schema::<Standing>();
        assert_eq!(schema["properties"]["rollout"]["properties"]["affected"]["type"], "integer");
        assert_eq!(undescribed(&schema, "status"), [""; 0]);
    }
}
