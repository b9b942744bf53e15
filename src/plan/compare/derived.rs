//! Fields that the server derives from others, and keeps after their cause has gone.

use serde_json::{Map, Value, json};

use crate::{
    model::{FieldPath, Object, Step},
    plan::fields::Owners,
};

/// The server defaults `rollingUpdate`, and refuses it beside any other strategy. Owning it lets an apply remove it.
pub fn stale_rolling_update(body: &Value, live: &Object, manager: &str) -> Option<Value> {
    ["strategy", "updateStrategy"].into_iter().filter(|_| live["apiVersion"] == "apps/v1").find_map(|key| {
        let block = live["spec"][key]["rollingUpdate"].as_object()?;
        let owners = Owners::of_apply(live, manager).field("spec").field(key).field("rollingUpdate");
        let leaves_it = body["spec"][key]["type"].as_str().is_some_and(|name| name != "RollingUpdate");
        let fields: Map<_, _> = block.keys().map(|field| (format!("f:{field}"), json!({}))).collect();
        (leaves_it && !owners.is_ours()).then(|| json!({"f:spec": {format!("f:{key}"): {"f:rollingUpdate": fields}}}))
    })
}

/// The server fills a dropped `serviceAccountName` again from its old alias, so both are sent empty.
pub fn clear_service_account(body: &mut Value, live: &Object, dropped: &[FieldPath]) {
    for path in dropped.iter().filter(|path| path.0.last() == Some(&Step::from("serviceAccountName"))) {
        let alias = FieldPath(path.0[..path.0.len() - 1].to_vec()).join("serviceAccount");
        if alias.get(live) == path.get(live) {
            [path, &alias].into_iter().for_each(|path| path.set(body, "".into()));
        }
    }
}
