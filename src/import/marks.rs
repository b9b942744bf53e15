//! Finds where a document relies on the labels that its tool puts on objects. A takeover removes those.

use super::report::Report;
use crate::{definition::Written, model::Predecessor};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// A selector that names such a label would select other objects afterwards, and so could delete children.
pub fn check_labels(report: &Report, tool: Predecessor, spec: Written<'_>) {
    Search { report, tool, name: &tool.to_string().to_lowercase() }.visit(spec, false);
}

struct Search<'a> {
    report: &'a Report,
    tool: Predecessor,
    /// The tool's value for [`MANAGED_BY`].
    name: &'a str,
}

impl Search<'_> {
    fn names_a_label(&self, text: &str) -> bool {
        self.tool.label_prefixes().iter().any(|prefix| text.contains(prefix))
    }

    /// As an entry of `matchLabels`, or an item of `matchExpressions`.
    fn selects_by_manager(&self, written: Written<'_>) -> bool {
        written.key() == MANAGED_BY && written.text() == Some(self.name)
            || written.text_of("key") == Some(MANAGED_BY)
                && written.items_of("values").any(|value| value.text() == Some(self.name))
    }

    fn visit(&self, written: Written<'_>, is_in_selector: bool) {
        let (tool, text) = (self.tool, written.text().unwrap_or_default());
        let is_in_text = self.names_a_label(text);
        if is_in_selector && (is_in_text || self.names_a_label(written.key()) || self.selects_by_manager(written)) {
            let why = format!("this selects by a label of {tool}, which a takeover removes; use a label of your own");
            return self.report.refuse(written, why);
        }
        if is_in_text || text.contains(MANAGED_BY) && !is_in_selector {
            self.report.note(written, format!("this may read a label of {tool}, which a takeover removes"));
        }
        let is_selector = is_in_selector || written.key().to_lowercase().ends_with("selector");
        written.entries().chain(written.items()).for_each(|part| self.visit(part, is_selector));
    }
}
