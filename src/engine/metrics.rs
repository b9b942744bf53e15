//! The Prometheus metrics. Labels hold definitions and fixed words, never parents.

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::standing::{Phase, Standing};
use crate::{cluster::Stats, plan::Health};

type ByDefinition = [(&'static str, String); 1];
type ByDefinitionAnd = [(&'static str, String); 2];

pub const RESULTS: [&str; 4] = ["done", "waiting", "retry", "panic"];

pub struct Metrics {
    registry: Registry,
    reconciles: Family<ByDefinitionAnd, Counter>,
    durations: Family<ByDefinition, Histogram, fn() -> Histogram>,
    parents: Family<ByDefinitionAnd, Gauge>,
    pub writes: Family<ByDefinition, Counter>,
    pub conflicts: Family<ByDefinition, Counter>,
    pub skipped_writes: Family<ByDefinition, Counter>,
    pub warnings: Family<ByDefinition, Counter>,
    pub contested: Family<ByDefinition, Gauge>,
    definition_ready: Family<ByDefinition, Gauge>,
    rollout: Family<ByDefinitionAnd, Gauge>,
    brake_tripped: Family<ByDefinition, Gauge>,
    approval_pending: Family<ByDefinition, Gauge>,
    pub queue_depth: Gauge,
    pub leader: Gauge,
    pub tasks: Gauge,
    pub source_errors: Gauge,
}

pub fn of(definition: &str) -> ByDefinition {
    [("definition", definition.to_owned())]
}

fn of_and(definition: &str, label: &'static str, value: &str) -> ByDefinitionAnd {
    [("definition", definition.to_owned()), (label, value.to_owned())]
}

impl Metrics {
    pub fn new(stats: &Stats) -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("evenkeel");
        let into = &mut registry;
        add(into, "api_requests", "Requests to the API server; code 0 is no answer", stats.requests.clone());
        add(into, "watches", "Open watches, by whether their caches can be used", stats.watches.clone());
        add(into, "watch_errors", "Failed lists and broken watches", stats.watch_errors.clone());
        add(into, "task_restarts", "Tasks that panicked and were begun again", stats.restarts.clone());
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 10));
        Self {
            reconciles: add(into, "reconciles", "Passes over a parent", Family::default()),
            durations: add(
                into,
                "reconcile_duration_seconds",
                "How long a pass took",
                Family::new_with_constructor(histogram),
            ),
            parents: add(into, "parents", "Parents, by the outcome of their last pass", Family::default()),
            writes: add(into, "writes", "Writes that the server accepted", Family::default()),
            conflicts: add(
                into,
                "conflicts",
                "Writes that met a newer object, and were planned again",
                Family::default(),
            ),
            skipped_writes: add(
                into,
                "skipped_writes",
                "Children that a pass found as rendered, and sent nothing for",
                Family::default(),
            ),
            warnings: add(into, "api_warnings", "Warnings from the API server", stats.warnings.clone()),
            contested: add(into, "contested_children", "Objects that another writer keeps changing", Family::default()),
            definition_ready: add(into, "definition_ready", "1 while the definition runs", Family::default()),
            rollout: add(into, "rollout", "1 for the phase that the definition's rollout is in", Family::default()),
            brake_tripped: add(into, "brake_tripped", "1 while the brake holds deletes back", Family::default()),
            approval_pending: add(into, "approval_pending", "1 while something waits for approval", Family::default()),
            queue_depth: add(into, "queue_depth", "Parents that wait for a pass", Gauge::default()),
            tasks: add(into, "tasks", "Live tasks: watches, passes and connections", Gauge::default()),
            leader: add(into, "leader", "1 while this process may write", Gauge::default()),
            source_errors: add(into, "source_errors", "Errors in the definitions as last loaded", Gauge::default()),
            registry,
        }
    }

    pub fn record_pass(&self, definition: &str, result: &str, took: std::time::Duration) {
        self.reconciles.get_or_create(&of_and(definition, "result", result)).inc();
        self.durations.get_or_create(&of(definition)).observe(took.as_secs_f64());
    }

    /// Also starts the definition's counters, since Prometheus sees no increase in a series that begins at 1.
    pub fn show_readiness(&self, definition: &str, is_ready: bool) {
        let labels = of(definition);
        self.definition_ready.get_or_create(&labels).set(is_ready.into());
        self.counters().iter().for_each(|family| _ = family.get_or_create(&labels).get());
    }

    fn counters(&self) -> [&Family<ByDefinition, Counter>; 4] {
        [&self.writes, &self.conflicts, &self.skipped_writes, &self.warnings]
    }

    pub fn count_parent(&self, definition: &str, health: Health, by: i64) {
        self.parents.get_or_create(&of_and(definition, "state", health.name())).inc_by(by);
    }

    /// Replaces the series that tell how each definition stands.
    pub fn show_standings<'a>(&self, standings: impl Iterator<Item = (&'a str, &'a Standing)>) {
        self.rollout.clear();
        self.brake_tripped.clear();
        self.approval_pending.clear();
        for (definition, Standing { rollout, brake, pending_approval, .. }) in standings {
            for phase in Phase::ALL {
                let is_current = rollout.as_ref().is_some_and(|rollout| rollout.phase == phase);
                self.rollout.get_or_create(&of_and(definition, "phase", &format!("{phase:?}"))).set(is_current.into());
            }
            self.brake_tripped.get_or_create(&of(definition)).set(brake.is_some().into());
            self.approval_pending.get_or_create(&of(definition)).set(pending_approval.is_some().into());
        }
    }

    pub fn forget(&self, definition: &str) {
        RESULTS.iter().for_each(|result| _ = self.reconciles.remove(&of_and(definition, "result", result)));
        Health::ALL.iter().for_each(|health| _ = self.parents.remove(&of_and(definition, "state", health.name())));
        let labels = of(definition);
        self.durations.remove(&labels);
        self.counters().iter().for_each(|family| _ = family.remove(&labels));
        [&self.contested, &self.definition_ready].iter().for_each(|family| _ = family.remove(&labels));
    }

    /// In Prometheus' own text format, which every scraper and promtool read. It differs from the OpenMetrics that the
    /// crate writes in one way: a counter's comments name it with its `_total`.
    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode_registry(&mut text, &self.registry).ok();
        let counters: Vec<_> = text
            .lines()
            .filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"))
            .map(str::to_owned)
            .collect();
        counters.iter().fold(text, |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total ")))
    }
}
