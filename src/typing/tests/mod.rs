mod findings;
mod mutations;
mod soundness;

use std::sync::Arc;

use super::{DefaultBrake, Schemas, check};
use crate::{
    definition::{Diagnostic, Files, Reading, Snapshot, Source},
    program::Part,
};

fn files(texts: &[(&str, &str)]) -> Files {
    let sources = texts.iter().map(|(name, text)| Reading::of((*name).to_owned(), Ok(text.as_bytes())));
    Snapshot::default().with_sources(sources.collect(), &[]).parse()
}

fn diagnostics(files: Files, only: Option<&[Arc<Source>]>, schemas: &Schemas) -> Vec<Diagnostic> {
    check(files, only.map_or(Part::All, Part::Only), schemas, DefaultBrake::Present).diagnostics
}
