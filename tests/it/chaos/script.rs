//! The random steps of one run. Their end state does not depend on when the engine acts.

use fastrand::Rng;
use kube::api::DeleteParams;

use crate::support::*;

#[derive(Clone, Debug)]
pub enum Step {
    Patch(&'static str, String),
    Delete(&'static str),
    /// One of [`REVISIONS`], or the definition as it was.
    Define(Option<usize>),
    /// Puts a policy in force that refuses updates of the ConfigMap `plain`, or lifts it.
    Freeze(bool),
    /// Spoils the text at a key with this prefix under this path, or mends it.
    Damage(Record, bool),
}

type Record = (&'static str, &'static [&'static str], &'static str);

const ANNOTATIONS: &[&str] = &["metadata", "annotations"];
const RECORDS: [Record; 4] = [
    ("Thing/vault", ANNOTATIONS, "evenkeel.dev/memory"),
    ("ConfigMap/target", ANNOTATIONS, "evenkeel.dev/undo"),
    ("ServiceAccount/tiered", ANNOTATIONS, "evenkeel.dev/owner"),
    ("ConfigMap/evenkeel.$ID-vault", &["data"], "ledger"),
];

/// Only `versioned` and `dropped` are ever unwanted.
const VAULT: &str = "
    inputs:
      - {id: source, apiVersion: v1, kind: ConfigMap, name: '${{ parent.spec.source }}'}
      - {id: tiers, apiVersion: v1, kind: ConfigMap, name: tiers}
    children:
      - id: copies
        forEach: [one, two]
        object: {apiVersion: v1, kind: Secret, metadata: {name: '${{ parent.spec.source }}-${{ item }}'}, stringData: '${{ inputs.source.data }}'}
      - id: tiered
        when: parent.spec.tier in inputs.tiers.data
        object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: tiered}}
      - id: plain
        onImmutable: Recreate
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {value: '${{ parent.spec.value }}'}}
      - id: versioned
        onImmutable: Recreate
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: versioned}, immutable: true, data: {a: '${{ parent.spec.version }}'}}
      - {id: ran, ownership: Once, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: ran}}}
      - id: note
        ownership: Patch
        when: parent.spec.noted
        object: {apiVersion: v1, kind: ConfigMap, metadata: {name: target}, data: {note: ours}}
      - {id: handed, adopt: true, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: handed}, data: {a: b}}}
      - {id: dropped, object: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: dropped}}}";

/// Edits of [`VAULT`], as the text to find and the text to put there.
const REVISIONS: [(&str, &str); 7] = [
    ("- {id: dropped", "# {id: dropped"),
    ("id: handed, adopt: true", "id: handed, ownership: Patch"),
    ("id: handed, adopt: true", "id: handed, adopt: true, onDelete: Orphan, when: false"),
    ("id: handed, adopt: true", "id: renamed, adopt: true, when: parent.spec.typo"),
    ("id: copies", "id: renamed"),
    ("kind: ConfigMap, name: tiers", "kind: ConfigMap, name: typo"),
    ("children:", "children: ["),
];

const FED: &str = "
    inputs: [{id: feeds, apiVersion: $ID.tests.io/v1, kind: Feed, selector: {}}]
    children:
      - {id: each, forEach: inputs.feeds, object: {apiVersion: v1, kind: Secret, metadata: {name: '${{ item.metadata.name }}'}}}";

pub const FEEDS: &str = "CustomResourceDefinition/feeds.$ID.tests.io";

const EXAMPLES: [&str; 6] = [
    "webapp/reconciler",
    "mesh-control-plane/reconciler",
    "endpoint-slices/reconciler",
    "resource-group/reconciler",
    "optional-workload/stay-available",
    "optional-workload/remove-conditions",
];

/// All worlds share the examples' CRDs, and each has definitions that select only its own parents.
pub fn define(world: &World) {
    for (number, file) in EXAMPLES.iter().enumerate() {
        let mut definition = parse(&read(&format!("examples/{file}.yaml")));
        definition["metadata"]["name"] = json!(format!("$ID-{number}"));
        match definition["spec"]["parent"]["kind"].as_str() {
            Some("Namespace") => {
                definition["spec"]["parent"]["selector"] =
                    json!({"matchLabels": {"kubernetes.io/metadata.name": "$ID"}})
            }
            _ => definition["spec"]["parent"]["namespaces"] = json!(["$ID"]),
        }
        world.write(&format!("{number}.json"), &definition.to_string());
    }
    world.write("vault.yaml", &things("$ID-vault", VAULT));
    world.write("fed.yaml", &things("$ID-fed", FED).replace("kind: Thing", "kind: Gadget"));
}

pub async fn populate(world: &World) {
    for sample in ["webapp", "mesh-control-plane", "optional-workload", "resource-group"] {
        world
            .apply(
                &read(&format!("examples/{sample}/sample.yaml"))
                    .replace("legacy-login", "$ID")
                    .replace("  generation: 1\n", "")
                    .replace("name: web}", "name: shop}"),
            )
            .await;
    }
    world.patch("ResourceGroup/shop", "{status: {observedGeneration: 1}}").await;
    world.apply("{apiVersion: example.com/v1, kind: Endpoint, metadata: {name: first}, spec: {address: a}}").await;
    world.install_crd(&crd(&world.localise("$ID.tests.io"), "Feed", ANYTHING)).await;
    for number in 0..5 {
        world.apply(&format!("{{apiVersion: $ID.tests.io/v1, kind: Feed, metadata: {{name: feed-{number}}}}}")).await;
    }
    world.apply("{apiVersion: tests.io/v1, kind: Gadget, metadata: {name: fed}}").await;
    for (name, data) in [("source", "{a: b}"), ("tiers", "{t0: ''}"), ("target", "{note: theirs}")] {
        world.config_map(name, data).await;
    }
    world.thing("vault", "{source: source, tier: t0, value: 0, version: 0, noted: true}").await;
    for parent in ["WebApp/shop", "Mesh/main", "Workload/login", "Workload/tokens", "Thing/vault", "Gadget/fed"] {
        world.is(parent, "Ready").await;
    }
    world.exists("Secret/feed-4").await;
    world.delete("ConfigMap/ran").await;
    world.gone("ConfigMap/ran").await;
    world.quiet().await;
}

fn vault(spec: &str) -> Step {
    Step::Patch("Thing/vault", format!("{{spec: {{{spec}}}}}"))
}

/// An edit of the examples' objects.
fn everyday(random: &mut Rng) -> Step {
    let (number, flag) = (random.u8(1..4), random.bool());
    match random.u8(..13) {
        0 => Step::Patch("WebApp/shop", format!("{{spec: {{image: 'app:{number}', replicas: {number}}}}}")),
        1 => {
            Step::Patch("WebApp/shop", format!("{{spec: {{env: {{K{number}: {}}}}}}}", if flag { "v" } else { "null" }))
        }
        2 => Step::Patch("WebApp/shop", format!("{{spec: {{retired: {flag}}}}}")),
        3 => Step::Patch("Feature/$ID", format!("{{spec: {{retired: {flag}}}}}")),
        4 => Step::Patch("Mesh/main", format!("{{spec: {{timeoutSeconds: {number}}}}}")),
        5 => Step::Patch("Deployment/shop", "{spec: {replicas: 0}}".into()),
        6 => Step::Patch("ConfigMap/shop", "{data: {GREETING: edited, theirs: kept}}".into()),
        7 => Step::Patch("Slice/$ID-p", "{spec: {endpoints: [], note: kept}}".into()),
        8 => Step::Patch("Endpoint/first", format!("{{spec: {{address: a{number}}}}}")),
        9 => Step::Delete("Service/shop"),
        10 => Step::Delete("Deployment/login"),
        11 => Step::Delete("ConfigMap/settings"),
        _ => Step::Delete("Mesh/main"),
    }
}

/// Steps that tempt a planner to delete, and then those that put things right.
fn hazard(kind: u8, random: &mut Rng) -> (Vec<Step>, Vec<Step>) {
    let tiers = |data: &str| Step::Patch("ConfigMap/tiers", format!("{{data: {{{data}}}}}"));
    match kind {
        0 => (vec![vault("source: typo")], vec![vault("source: source")]),
        // The child is wanted at every moment, but not by any mix of an old and a new value.
        1 => (vec![tiers("t1: ''"), vault("tier: t1"), tiers("t0: null")], vec![]),
        2 => (vec![Step::Freeze(true), vault("value: 1")], vec![Step::Freeze(false)]),
        3 => (vec![vault("version: 1")], vec![]),
        4 => (vec![vault("noted: false")], Vec::from_iter(random.bool().then(|| vault("noted: true")))),
        // The finalizer keeps the kind served for a while after its objects have gone.
        5 => {
            let finalizers = |list| Step::Patch(FEEDS, format!("{{metadata: {{finalizers: {list}}}}}"));
            (vec![finalizers("[example.com/slow]"), Step::Delete(FEEDS)], vec![finalizers("null")])
        }
        6 | 7 => {
            let record = RECORDS[random.usize(..RECORDS.len())];
            (vec![Step::Damage(record, true)], vec![Step::Damage(record, false)])
        }
        _ => (vec![Step::Define(Some(random.usize(..REVISIONS.len())))], vec![Step::Define(None)]),
    }
}

pub fn script(seed: u64) -> Vec<Step> {
    let (mut random, mut steps) = (Rng::with_seed(seed), Vec::<Step>::new());
    while steps.len() < 14 {
        let step = everyday(&mut random);
        // More would be a fight, which is slowed on purpose.
        if steps.iter().filter(|earlier| earlier.target() == step.target()).count() < 3 {
            steps.push(step);
        }
    }
    // Each seed leaves out other kinds, so that a few seeds have them all.
    for kind in (0..11).filter(|kind| u64::from(kind % 4) != seed % 4) {
        let (harm, repair) = hazard(kind, &mut random);
        let start = random.usize(..=steps.len());
        let end = random.usize(start..=steps.len().min(start + 6));
        steps.splice(end..end, repair);
        steps.splice(start..start, harm);
    }
    // A refused write is tried again only minutes later, unless its parent changes.
    steps.push(vault("finished: true"));
    steps
}

impl Step {
    pub fn target(&self) -> Option<&str> {
        if let Self::Patch(target, _) | Self::Delete(target) = self { Some(target) } else { None }
    }

    /// What may be deleted from this step on.
    pub fn allows(&self) -> &'static [&'static str] {
        match self {
            Self::Patch("WebApp/shop", edit) if edit.contains("retired: true") => &["deployments/shop"],
            Self::Patch("Feature/$ID", edit) if edit.contains("true") => &["deployments/login", "deployments/tokens"],
            Self::Patch("Thing/vault", edit) if edit.contains("version") => &["configmaps/versioned"],
            Self::Delete("Mesh/main") => &["validatingwebhookconfigurations/$ID.main", "deployments/main"],
            Self::Define(Some(0)) => &["roles/dropped"],
            _ => &[],
        }
    }

    pub async fn take(&self, world: &World) {
        let policy = || world.policy("freeze", "UPDATE", "configmaps", "request.name != 'plain'", "field is immutable");
        match self {
            Self::Patch(target, edit) => persist(async || world.try_patch(target, edit).await.map(drop)).await,
            Self::Delete(target) => persist(async || world.try_delete(target, &DeleteParams::background()).await).await,
            Self::Define(revision) => {
                let spec = revision.map_or(VAULT.into(), |index| VAULT.replace(REVISIONS[index].0, REVISIONS[index].1));
                world.write("vault.yaml", &things("$ID-vault", &spec));
            }
            Self::Freeze(true) => world.enforce(policy()).await,
            Self::Freeze(false) => world.lift(policy()).await,
            Self::Damage(record, is_spoilt) => persist(async || damage(world, record, *is_spoilt).await).await,
        }
    }
}

async fn damage(world: &World, (target, path, prefix): &Record, is_spoilt: bool) -> kube::Result<()> {
    let object = world.try_get(target).await?;
    let mut texts = path.iter().fold(&object, |value, key| &value[key]).as_object().into_iter().flatten();
    let Some((key, text)) = texts.find(|(key, _)| key.starts_with(prefix)) else { return Ok(()) };
    let text = format!("{}{}", text.as_str().unwrap().trim_end_matches('!'), if is_spoilt { "!" } else { "" });
    let mut patch = path.iter().rev().fold(json!({key: text}), |inner, step| json!({*step: inner}));
    patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
    world.try_patch(target, &patch.to_string()).await.map(drop)
}

/// Tries until the server has taken the request, or has said that there is no such object.
async fn persist(request: impl AsyncFn() -> kube::Result<()>) {
    eventually("a step goes through", async || match request().await {
        Err(kube::Error::Api(status)) if status.is_not_found() && status.details.is_some() => Some(()),
        other => other.ok(),
    })
    .await;
}
