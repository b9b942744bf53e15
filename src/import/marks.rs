//! Finds where a document relies on the labels that its tool puts on objects. A takeover removes those.

use super::report::Report;
use crate::{
    definition::Written,
    model::{Predecessor, names::MANAGED_BY},
};

/// A selector that names such a label would select other objects afterwards, and so could delete children.
pub fn check_labels(report: &Report, tool: Predecessor, spec: Written<'_>) {
    Search { report, tool, sets_manager: sets_manager(spec, tool.id()) }.visit(spec, false);
}

/// A label that a template sets stays, and a selector may be meant for that one.
fn sets_manager(written: Written<'_>, name: &str) -> bool {
    written.key() == "labels" && written.text_of(MANAGED_BY) == Some(name)
        || written.entries().chain(written.items()).any(|part| sets_manager(part, name))
}

struct Search<'a> {
    report: &'a Report,
    tool: Predecessor,
    sets_manager: bool,
}

/// How a part of a document bears on the tool's labels.
enum Reliance {
    None,
    Possible,
    Certain,
}

impl Search<'_> {
    fn names_a_label(&self, text: &str) -> bool {
        self.tool.label_prefixes().iter().any(|prefix| text.contains(prefix))
    }

    /// Of a test that compares [`MANAGED_BY`] with these values. With none, it asks whether the label is there.
    fn on_manager(&self, values: &[&str]) -> Reliance {
        if values.contains(&self.tool.id()) && !self.sets_manager {
            Reliance::Certain
        } else if values.is_empty()
            || values.iter().any(|value| *value == self.tool.id() || value.contains(['*', '?', '{']))
        {
            Reliance::Possible
        } else {
            Reliance::None
        }
    }

    fn reliance(&self, written: Written<'_>, is_in_selector: bool) -> Reliance {
        let text = written.text().unwrap_or_default();
        let query = text.split_once("labelSelector=").map_or("", |(_, query)| query);
        match written.key() {
            _ if self.names_a_label(query) || query.contains(&format!("{MANAGED_BY}={}", self.tool.id())) => {
                Reliance::Certain
            }
            _ if !is_in_selector && (self.names_a_label(text) || text.contains(MANAGED_BY)) => Reliance::Possible,
            _ if !is_in_selector => Reliance::None,
            key if self.names_a_label(key) || self.names_a_label(text) => Reliance::Certain,
            MANAGED_BY => self.on_manager(&[text]),
            _ if written.text_of("key") == Some(MANAGED_BY) => {
                self.on_manager(&written.items_of("values").filter_map(Written::text).collect::<Vec<_>>())
            }
            _ => Reliance::None,
        }
    }

    fn visit(&self, written: Written<'_>, is_in_selector: bool) {
        let label = || format!("a label of {}, which the engine does not keep up", self.tool);
        match self.reliance(written, is_in_selector) {
            Reliance::Certain => {
                self.report.refuse(written, format!("this selects by {}; use a label of your own", label()))
            }
            Reliance::Possible => {
                let what = format!(
                    "this may read {}; if that decides whether a child is wanted, a takeover can delete it",
                    label()
                );
                self.report.note(written, what);
            }
            Reliance::None => {}
        }
        let is_selector = is_in_selector || written.key().to_lowercase().ends_with("selector");
        written.entries().chain(written.items()).for_each(|part| self.visit(part, is_selector));
    }
}
