//! A user of the cluster. Objects are named `Kind/name`, or `Kind/namespace/name` outside the test's namespace.

use futures::StreamExt;
use kube::{
    Api,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use super::{PATIENCE, Sandbox, eventually};

/// Tells the tests' own requests from the engine's in the audit log.
pub const USER_AGENT: &str = "tests";

pub struct Client {
    pub kube: kube::Client,
    /// The namespace, and the start of the API group, that are this test's own.
    pub id: String,
    pub group: String,
}

pub fn parse(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap_or_else(|error| panic!("{error}"))
}

pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    object["status"]["conditions"]
        .as_array()
        .and_then(|list| list.iter().find(|one| one["type"] == name))
        .unwrap_or(&Value::Null)
}

/// For `Ready`, `Ready=False` or `Ready=False/Reason`, about the latest generation.
pub fn has_condition(object: &Value, wanted: &str) -> bool {
    let (name, rest) = wanted.split_once('=').unwrap_or((wanted, "True"));
    let (status, reason) = rest.split_once('/').map_or((rest, None), |(status, reason)| (status, Some(reason)));
    let found = condition(object, name);
    let is_current =
        found["observedGeneration"].is_null() || found["observedGeneration"] == object["metadata"]["generation"];
    is_current && found["status"] == status && reason.is_none_or(|reason| found["reason"] == reason)
}

/// What must hold of any status that the engine writes.
fn check_invariants(object: &Value) {
    for name in ["Ready", "Reconciled", "Stalled", "Contested"] {
        let found = condition(object, name);
        assert!(
            found.is_null() || ["reason", "message", "lastTransitionTime"].iter().all(|key| found[key].is_string()),
            "{object:#}"
        );
    }
    assert!(
        !(has_condition(object, "Ready")
            && (has_condition(object, "Reconciled=False") || has_condition(object, "Stalled"))),
        "{object:#}"
    );
    assert!(!has_condition(object, "Stalled=False") && !has_condition(object, "Contested=False"), "{object:#}");
}

impl Client {
    pub async fn new(sandbox: &Sandbox, id: &str) -> Self {
        let mut config = kube::Config::from_custom_kubeconfig(
            Kubeconfig::read_from(sandbox.kubeconfig()).unwrap(),
            &KubeConfigOptions::default(),
        )
        .await
        .unwrap();
        config.proxy_url = None;
        config.headers.push((http::header::USER_AGENT, USER_AGENT.parse().unwrap()));
        Self { kube: config.try_into().unwrap(), id: id.to_owned(), group: format!("{id}.example.com") }
    }

    /// `$ID` is the test's id, `$NAME` the template of the parent's name, and `example.com` the test's API group.
    pub fn localise(&self, text: &str) -> String {
        text.replace("example.com", &self.group)
            .replace("$ID", &self.id)
            .replace("$NAME", "'${{ parent.metadata.name }}'")
    }

    fn api(&self, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
        const CLUSTER_SCOPED: &str = "Namespace ClusterRole ClusterRoleBinding CustomResourceDefinition PriorityClass \
            ValidatingWebhookConfiguration MutatingWebhookConfiguration Reconciler Library Slice Feature StorageClass \
            ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding";
        let group = match kind {
            "ConfigMap" | "Secret" | "Service" | "ServiceAccount" | "Namespace" | "Event" | "Pod" => "",
            "PersistentVolumeClaim" | "ResourceQuota" => "",
            "StorageClass" => "storage.k8s.io",
            "Deployment" | "StatefulSet" | "ReplicaSet" => "apps",
            "Job" => "batch",
            "NetworkPolicy" => "networking.k8s.io",
            "Lease" => "coordination.k8s.io",
            "CustomResourceDefinition" => "apiextensions.k8s.io",
            "Reconciler" | "Library" => "evenkeel.dev",
            "Thing" | "Gadget" => "tests.io",
            "Feed" => &format!("{}.tests.io", self.id),
            _ if kind.contains("Role") => "rbac.authorization.k8s.io",
            _ if kind.contains("Webhook") || kind.contains("AdmissionPolicy") => "admissionregistration.k8s.io",
            _ => &self.group,
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
            group,
            if group == "evenkeel.dev" { "v1alpha1" } else { "v1" },
            kind,
        ));
        if CLUSTER_SCOPED.split_whitespace().any(|one| one == kind) {
            return Api::all_with(self.kube.clone(), &resource);
        }
        Api::namespaced_with(self.kube.clone(), namespace.unwrap_or(&self.id), &resource)
    }

    fn locate(&self, target: &str) -> (Api<DynamicObject>, String) {
        match self.localise(target).split('/').collect::<Vec<_>>()[..] {
            [kind, name] => (self.api(kind, None), name.to_owned()),
            [kind, namespace, name] => (self.api(kind, Some(namespace)), name.to_owned()),
            _ => panic!("{target} is not Kind/name"),
        }
    }

    pub async fn apply(&self, yaml: &str) {
        self.apply_as("user", yaml).await;
    }

    pub async fn apply_as(&self, manager: &str, yaml: &str) {
        for document in self.localise(yaml).split("\n---\n") {
            self.apply_value(&PatchParams::apply(manager).force(), &parse(document)).await.unwrap();
        }
    }

    pub async fn apply_value(&self, parameters: &PatchParams, object: &Value) -> kube::Result<DynamicObject> {
        let api = self.api(object["kind"].as_str().unwrap(), object["metadata"]["namespace"].as_str());
        api.patch(object["metadata"]["name"].as_str().unwrap(), parameters, &Patch::Apply(object)).await
    }

    pub async fn install_crd(&self, yaml: &str) {
        self.apply(yaml).await;
        for document in yaml.split("\n---\n") {
            let name = format!("CustomResourceDefinition/{}", parse(document)["metadata"]["name"].as_str().unwrap());
            self.wait(&name, |crd| has_condition(crd, "Established")).await;
        }
    }

    /// A merge patch by the manager `rival`. One that has `status` goes to the subresource.
    pub async fn try_patch(&self, target: &str, yaml: &str) -> kube::Result<Value> {
        let ((api, name), patch) = (self.locate(target), parse(&self.localise(yaml)));
        let parameters = PatchParams { field_manager: Some("rival".into()), ..PatchParams::default() };
        Ok(json!(match patch.get("status") {
            Some(_) => api.patch_status(&name, &parameters, &Patch::Merge(&patch)).await?,
            None => api.patch(&name, &parameters, &Patch::Merge(&patch)).await?,
        }))
    }

    pub async fn patch(&self, target: &str, yaml: &str) -> Value {
        self.try_patch(target, yaml).await.unwrap()
    }

    /// A merge patch by any manager, of a target in this namespace that is named `group/version/Kind/name`.
    pub async fn patch_through(&self, target: &str, manager: &str, patch: &Value) -> Value {
        let target = self.localise(target);
        let [group, version, kind, name] = target.split('/').collect::<Vec<_>>()[..] else { panic!("{target}") };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api = Api::<DynamicObject>::namespaced_with(self.kube.clone(), &self.id, &resource);
        let parameters = PatchParams { field_manager: Some(manager.into()), ..PatchParams::default() };
        json!(api.patch(name, &parameters, &Patch::Merge(patch)).await.unwrap())
    }

    pub async fn try_delete(&self, target: &str, parameters: &DeleteParams) -> kube::Result<()> {
        let (api, name) = self.locate(target);
        api.delete(&name, parameters).await.map(drop)
    }

    pub async fn delete(&self, target: &str) {
        self.try_delete(target, &DeleteParams::background()).await.unwrap();
    }

    /// Null if it does not exist.
    pub async fn try_get(&self, target: &str) -> kube::Result<Value> {
        let (api, name) = self.locate(target);
        Ok(json!(api.get_opt(&name).await?))
    }

    pub async fn get(&self, target: &str) -> Value {
        self.try_get(target).await.unwrap()
    }

    pub async fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        self.api(kind, None)
            .list(&ListParams::default().labels(&self.localise(labels)))
            .await
            .unwrap()
            .iter()
            .map(|object| json!(object))
            .collect()
    }

    /// Every state of the object from now on, with null while it does not exist.
    pub fn states(&self, target: &str) -> futures::stream::BoxStream<'static, Value> {
        let (api, name) = self.locate(target);
        let events =
            watcher(api, watcher::Config::default().fields(&format!("metadata.name={name}"))).default_backoff();
        let states = events.scan(Value::Null, |listed, event| {
            std::future::ready(Some(match event {
                Ok(watcher::Event::InitApply(object)) => {
                    *listed = json!(object);
                    None
                }
                Ok(watcher::Event::InitDone) => Some(listed.take()),
                Ok(watcher::Event::Apply(object)) => Some(json!(object)),
                Ok(watcher::Event::Delete(_)) => Some(Value::Null),
                Ok(watcher::Event::Init) | Err(_) => None,
            }))
        });
        states.filter_map(std::future::ready).boxed()
    }

    pub async fn wait(&self, target: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let (mut states, mut last, deadline) =
            (self.states(target), Value::Null, tokio::time::Instant::now() + PATIENCE);
        while let Ok(Some(state)) = tokio::time::timeout_at(deadline, states.next()).await {
            if holds(&state) {
                return state;
            }
            last = state;
        }
        last["metadata"]["managedFields"].take();
        panic!("{target} in {} never got there; it is {last}", self.id);
    }

    pub async fn exists(&self, target: &str) -> Value {
        self.wait(target, Value::is_object).await
    }

    pub async fn gone(&self, target: &str) {
        self.wait(target, Value::is_null).await;
    }

    /// Waits for the value at a JSON pointer.
    pub async fn field(&self, target: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        self.wait(target, |object| object.is_object() && object.pointer(pointer).unwrap_or(&Value::Null) == &value)
            .await
    }

    /// Waits for a condition, as [`has_condition`] reads it, and returns its message.
    pub async fn is(&self, target: &str, wanted: &str) -> String {
        let object = self.wait(target, |object| has_condition(object, wanted)).await;
        check_invariants(&object);
        condition(&object, wanted.split('=').next().unwrap())["message"].as_str().unwrap_or_default().to_owned()
    }

    /// The uid of each, once it exists.
    pub async fn uids<'a>(&self, targets: &[&'a str]) -> Vec<(&'a str, Value)> {
        let mut uids = vec![];
        for target in targets {
            uids.push((*target, self.exists(target).await["metadata"]["uid"].take()));
        }
        uids
    }

    /// An admission policy for this namespace, which refuses the operation unless the CEL expression holds.
    pub fn policy(&self, name: &str, operation: &str, resource: &str, holds: &str, message: &str) -> [Value; 2] {
        let name = format!("{}-{name}", self.id);
        // Without the scope it would also refuse the cluster-scoped objects of other tests.
        let rule = |operation, resource| {
            json!({
                "apiGroups": ["*"], "apiVersions": ["*"], "scope": "Namespaced",
                "operations": [operation], "resources": [resource],
            })
        };
        // Its refusal of a probe shows that it is in force.
        let expression = format!("request.resource.resource == 'leases' ? request.name != '{name}' : ({holds})");
        let policy = json!({
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.id}},
                "resourceRules": [rule(operation, resource), rule("CREATE", "leases")],
            },
            "validations": [{"expression": expression, "message": message}],
        });
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(|(kind, spec)| {
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        })
    }

    /// Waits until the policy is in force.
    pub async fn enforce(&self, policy: [Value; 2]) {
        for object in &policy {
            let apply = async || self.apply_value(&PatchParams::apply("user"), object).await.ok();
            eventually("the policy is stored", apply).await;
        }
        eventually("the policy is in force", async || (self.probe(&policy).await == Some(false)).then_some(())).await;
    }

    /// Waits until the policy is no longer in force.
    pub async fn lift(&self, policy: [Value; 2]) {
        let binding = format!("ValidatingAdmissionPolicyBinding/{}", policy[1]["metadata"]["name"].as_str().unwrap());
        eventually("the policy is lifted", async || {
            self.try_delete(&binding, &DeleteParams::default()).await.ok();
            (self.probe(&policy).await == Some(true)).then_some(())
        })
        .await;
    }

    /// Whether the policy lets its probe pass, if the server answers.
    async fn probe(&self, [policy, _]: &[Value; 2]) -> Option<bool> {
        let probe = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": policy["metadata"]});
        match self.apply_value(&PatchParams::apply("probe").dry_run(), &probe).await {
            Err(kube::Error::Api(status)) if status.code == 422 => Some(false),
            other => other.ok().map(|_| true),
        }
    }

    /// A token of a service account, which is made if need be.
    pub async fn token(&self, account: &str) -> String {
        self.apply(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {account}}}}}")).await;
        let accounts = Api::<k8s_openapi::api::core::v1::ServiceAccount>::namespaced(self.kube.clone(), &self.id);
        let answer = accounts
            .create_token_request(&self.localise(account), &Default::default(), &Default::default())
            .await
            .unwrap();
        json!(answer)["status"]["token"].as_str().unwrap().to_owned()
    }
}
