//! Several parents of one definition from a file, and how that definition stands.

use super::*;

pub const STATE: &str = "ConfigMap/evenkeel-state.$ID";

/// Each parent has a ConfigMap that shows the version, and one that stands for its data. The parent is ready unless the
/// version is `slow`.
pub fn app(version: &str, guards: &str) -> String {
    format!(
        "
    children:
      - id: config
        readyWhen: self.data.version != 'slow'
        object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: $NAME, labels: {{role: config}}}}, data: {{version: {version}, value: '${{{{ parent.spec.value }}}}'}}}}
      - id: data
        when: parent.spec.tier == 'gold'
        object: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: '${{{{ parent.metadata.name }}}}-data', labels: {{role: data}}}}}}
    {guards}"
    )
}

/// A valid edit that calls every parent's data unwanted.
pub fn misspelt(spec: &str) -> String {
    spec.replace("'gold'", "'glod'")
}

pub fn status_in(state: &Value) -> Value {
    state["data"]["status"].as_str().map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

impl World {
    /// The parents are `p0`, `p1` and so on, and the first is labelled as a canary.
    pub async fn add_fleet(&self, count: usize) {
        for number in 0..count {
            self.thing(&format!("p{number}"), "{value: a, tier: gold}").await;
        }
        self.patch("Thing/p0", "{metadata: {labels: {tier: canary}}}").await;
    }

    pub async fn start_fleet(&self, count: usize) -> Engine {
        self.add_fleet(count).await;
        let engine = self.start().await;
        self.standing(|status| status["ready"] == true && status["parents"]["total"] == count).await;
        engine
    }

    pub async fn standing(&self, holds: impl Fn(&Value) -> bool) -> Value {
        status_in(&self.wait(STATE, |state| holds(&status_in(state))).await)
    }

    /// Waits for the reason that its `Ready` condition would have.
    pub async fn stands(&self, reason: &str) -> Value {
        self.standing(|status| status["reason"] == reason).await
    }

    pub async fn approve(&self, status: &Value) {
        self.patch(STATE, &json!({"data": {"approve": status["pendingApproval"].as_str().unwrap()}}).to_string()).await;
    }

    /// The parents whose ConfigMap shows this version.
    pub async fn on_version(&self, version: &str) -> Vec<String> {
        let configs = self.list("ConfigMap", "role=config").await;
        let on_it = configs.iter().filter(|config| config["data"]["version"] == version);
        on_it.map(|config| config["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    pub async fn data_uids(&self) -> Vec<Value> {
        self.list("ConfigMap", "role=data").await.iter().map(|data| data["metadata"]["uid"].clone()).collect()
    }

    pub async fn until_data_left(&self, count: usize) {
        eventually("the data is pruned", async || (self.data_uids().await.len() == count).then_some(())).await;
    }
}
