//! Finds the definitions in a cluster, and what is stored about each.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::{Deserialize, Serialize};

use super::{lister::Lister, parents::Tally};
use crate::{
    cli::Error,
    cluster::Connection,
    engine::{
        ledger,
        source::{self, Holder},
        standing::{FileStatus, STATUS_KEY, Standing},
    },
    model::{
        EngineClass, GroupKind, Object, Selector, condition,
        names::{self, Slug},
    },
    plan::Record,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Source {
    #[default]
    Reconciler,
    File,
}

/// One definition. This is the form of `-o json`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub name: String,
    pub source: Source,
    /// That of a `Reconciler`, unless it is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<EngineClass>,
    /// The parents' kind.
    pub parent: String,
    /// `None` if no engine has said so of the definition as it is now.
    pub ready: Option<bool>,
    pub stalled: bool,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub standing: Standing,
    /// The namespace in which it was found, unless it is a `Reconciler`.
    #[serde(skip)]
    pub found_in: Option<String>,
    /// The kinds among which its parents have yet to be counted.
    #[serde(skip)]
    pub uncounted: BTreeSet<GroupKind>,
}

#[derive(Serialize)]
pub struct Survey {
    pub definitions: Vec<Overview>,
    /// What could not be read.
    pub gaps: Vec<String>,
    /// Where the records of definitions from files were looked for.
    #[serde(skip)]
    pub namespace: String,
}

/// The ConfigMaps of one definition.
#[derive(Default)]
struct Records {
    ledger: Option<Object>,
    state: Option<Object>,
}

/// The definition of this name, without counting its parents.
pub async fn find(connection: &Connection, name: &str) -> Result<Overview, Error> {
    Ok(Survey::take(&mut Lister::once(connection.clone()), Some(name)).await?.definitions.remove(0))
}

impl Survey {
    /// With a name, it holds exactly that definition.
    pub async fn take(lister: &mut Lister, name: Option<&str>) -> Result<Self, Error> {
        let (namespace, wanted) = (lister.connection.namespace().to_owned(), name.map(Slug::new));
        let is_wanted = |slug: &Slug| wanted.as_ref().is_none_or(|wanted| wanted == slug);
        let (mut objects, mut records, mut gaps) = (BTreeMap::new(), BTreeMap::<Slug, Records>::new(), vec![]);

        let keep = |object: Object| _ = objects.insert(Slug::new(object.name()), object);
        if let Err(failure) = lister.each(&source::cluster::kind().id, None, &Selector::default(), keep).await {
            gaps.push(format!("cannot list Reconcilers: {failure}"));
        }
        objects.retain(|slug, _| is_wanted(slug));
        // A Reconciler that runs says all that there is to say.
        if name.is_none() || !objects.values().any(has_been_run) {
            let keep = |object: Object| match object.label(names::DEFINITION_LABEL).map(Slug::new).filter(is_wanted) {
                Some(slug) if object.name() == slug.ledger() => records.entry(slug).or_default().ledger = Some(object),
                Some(slug) if object.name() == slug.state() => records.entry(slug).or_default().state = Some(object),
                _ => {}
            };
            if let Err(failure) = lister.each(&ledger::kind().id, Some(&namespace), &of_no_parent()?, keep).await {
                gaps.push(format!("cannot look for definitions from files in the namespace {namespace}: {failure}"));
            }
        }

        let mut definitions = vec![];
        for (slug, records) in records {
            if !objects.get(&slug).is_some_and(has_been_run)
                && let Some(overview) = of_file(&slug, &records, &mut gaps)
            {
                objects.remove(&slug);
                let name = name.map_or(overview.name, str::to_owned);
                definitions.push(Overview { name, found_in: Some(namespace.clone()), ..overview });
            }
        }
        definitions.extend(objects.values().map(|object| of_reconciler(object, &mut gaps)));
        definitions.sort_by(|a, b| a.name.cmp(&b.name));
        match name {
            _ if definitions.is_empty() && !gaps.is_empty() => Err(gaps.join("\n").into()),
            Some(name) if definitions.is_empty() => Err(format!(
                "there is no Reconciler `{name}`, and no record of such a definition in the namespace {namespace}; \
                 for one from a file, name the engine's namespace with --namespace"
            )
            .into()),
            _ => Ok(Self { definitions, gaps, namespace }),
        }
    }

    /// Without `namespaces`, in the whole cluster.
    pub async fn count_parents(&mut self, lister: &mut Lister, namespaces: &[String]) {
        let kinds: BTreeSet<_> = self.definitions.iter().flat_map(|one| one.uncounted.iter().cloned()).collect();
        let mut tallies: Vec<_> = self.definitions.iter().map(|_| Some(Tally::default())).collect();
        let now = jiff::Timestamp::now();
        for id in &kinds {
            let of_kind = |(_, one): &(usize, &Overview)| one.uncounted.contains(id);
            let concerned = self.definitions.iter().enumerate().filter(of_kind);
            let concerned: Vec<_> = concerned.map(|(index, one)| (index, Slug::new(&one.name))).collect();
            let count = |object: Object| {
                for (index, slug) in &concerned {
                    tallies[*index].iter_mut().for_each(|tally| tally.add(&object, slug, now));
                }
            };
            if let Err(failure) = lister.each_within(id, namespaces, count).await {
                self.gaps.push(format!("cannot count the parents of the kind {id}: {failure}"));
                concerned.iter().for_each(|(index, _)| tallies[*index] = None);
            }
        }
        for (one, tally) in self.definitions.iter_mut().zip(tallies).filter(|(one, _)| !one.uncounted.is_empty()) {
            one.standing.parents = tally.and_then(Tally::finish);
        }
    }
}

/// Children have the definition's label too.
fn of_no_parent() -> Result<Selector, String> {
    let terms = [(names::DEFINITION_LABEL, "Exists"), (names::PARENT_LABEL, "DoesNotExist")]
        .map(|(key, operator)| LabelSelectorRequirement { key: key.into(), operator: operator.into(), values: None });
    Selector::new(&LabelSelector { match_expressions: Some(terms.into()), match_labels: None })
}

/// If not, an engine may run a file of the same name in its place.
fn has_been_run(reconciler: &Object) -> bool {
    condition(reconciler, "Ready").is_some()
}

fn of_reconciler(object: &Object, gaps: &mut Vec<String>) -> Overview {
    let (name, status) = (object.name().to_owned(), &object["status"]);
    let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
    let standing = Option::deserialize(status).unwrap_or_else(|error| {
        gaps.push(format!(
            "cannot read the status of the Reconciler {name}, which a newer engine may have written: {error}"
        ));
        None
    });
    let (parent, standing) = (text(&object["spec"]["parent"]["kind"]), standing.unwrap_or_default());
    let class = EngineClass::of_spec(&object["spec"]).unwrap_or_default();
    let silence = match Holder::of(object).map(|holder| holder.class) {
        Some(holder) if holder != class => {
            format!("the engine of the class {holder} has not let it go, and none of the class {class} has taken it")
        }
        _ if class.is_default() => "no engine has reported on its latest spec yet".to_owned(),
        _ => format!("no engine of the class {class} has reported on its latest spec yet; is one running?"),
    };
    let class = Some(class).filter(|class| !class.is_default());
    let overview = Overview { name, source: Source::Reconciler, class, parent, standing, ..Overview::default() };
    match condition(object, "Ready").filter(|_| status["observedGeneration"].as_i64() == object.generation()) {
        Some(ready) => Overview {
            ready: Some(ready["status"] == "True"),
            stalled: condition(object, "Stalled").is_some_and(|stalled| stalled["status"] == "True"),
            reason: text(&ready["reason"]),
            message: text(&ready["message"]),
            ..overview
        },
        None => Overview { message: silence, ..overview },
    }
}

/// `None` if the definition has been removed, or is not from a file.
fn of_file(slug: &Slug, Records { ledger, state }: &Records, gaps: &mut Vec<String>) -> Option<Overview> {
    let mut unreadable = |object: &Object, why: String| gaps.push(format!("cannot read {}: {why}", object.reference()));
    let record = ledger.as_ref().map(|ledger| {
        Record::read(ledger).map_err(|damage| unreadable(ledger, damage.to_string())).unwrap_or_default()
    });
    if record.as_ref().is_some_and(|record| record.released) {
        return None;
    }
    let status = state.as_ref().and_then(|state| {
        let text = state["data"][STATUS_KEY].as_str()?;
        serde_json::from_str(text).map_err(|error| unreadable(state, error.to_string())).ok()
    });
    let overview = Overview { source: Source::File, ..Overview::default() };
    if let Some(FileStatus { definition: name, parent, ready, stalled, reason, message, standing }) = status {
        return Some(Overview { name, parent, ready: Some(ready), stalled, reason, message, standing, ..overview });
    }
    let uncounted = record?.parents;
    Some(Overview {
        name: slug.as_str().to_owned(),
        parent: Vec::from_iter(uncounted.iter().map(|id| id.kind.as_str())).join(","),
        message: "only its engine's log tells whether it runs; the parents are counted by their own status".to_owned(),
        uncounted,
        ..overview
    })
}
