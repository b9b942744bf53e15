//! Runs `check` on an imported definition, and tells its findings at the lines that they came from.

use super::{
    expr::{Expr, Node},
    report::in_order,
};
use crate::{
    definition::{Diagnostic, Document, Level, Location, Reading, Written},
    program::Part,
    typing::{self, DefaultBrake, Schemas},
};

pub fn verify(definition: &Expr, text: &str, crds: &[Document]) -> Vec<Diagnostic> {
    let reading = Reading::of("the imported definition".into(), Ok(text.as_bytes()));
    let mut files = reading.parse();
    let printed = files.documents.first().cloned();
    files.documents.extend_from_slice(crds);
    let findings = typing::check(files, Part::All, &Schemas::default(), DefaultBrake::Absent).diagnostics;
    let findings = findings.into_iter().filter(|finding| finding.source == reading.source);
    let traced = findings.map(|finding| {
        let inner = printed.as_ref().zip(finding.span.as_ref());
        let inner = inner.and_then(|(printed, span)| origin(definition, printed.written(), span.start));
        let Some(at) = inner.or(definition.origin.as_ref()) else { return finding };
        let level = if finding.level == Level::Warning { Level::Warning } else { Level::Error };
        Diagnostic { hint: finding.hint, ..Diagnostic::at(at, level, format!("after the import, {}", finding.message)) }
    });
    traced.collect()
}

/// Of the innermost value that was printed at this byte, and has one.
fn origin<'a>(value: &'a Expr, printed: Written<'_>, byte: usize) -> Option<&'a Location> {
    let parts: Vec<_> = match value.node() {
        Node::Map(entries) => entries.iter().map(|(_, inner)| inner).zip(in_order(printed)).collect(),
        Node::List(items) => items.iter().zip(printed.items()).collect(),
        _ => vec![],
    };
    let holder = parts.into_iter().rfind(|(_, part)| part.key_location().span.start <= byte);
    holder.and_then(|(inner, part)| origin(inner, part, byte)).or(value.origin.as_ref())
}
