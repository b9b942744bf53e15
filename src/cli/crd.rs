use std::path::PathBuf;

use super::{Outcome, exit_code, output, rules};
use crate::{definition::yaml, engine::source};

#[derive(clap::Args)]
pub struct Args {
    /// Print instead the `parent.crd` of these definitions, for an engine that may not write CRDs
    rules: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Outcome {
    if args.rules.is_empty() {
        return output::data(&source::crds().map(|crd| yaml::to_string(&crd)).join("---\n")).and(exit_code(true));
    }
    let rules = rules::load(&args.rules)?;
    let crds: Vec<_> =
        rules.programs().filter_map(|program| program.parent.crd.as_ref()).map(output::object_yaml).collect();
    if crds.is_empty() {
        return Err("none of these definitions has `parent.crd`".into());
    }
    output::data(&crds.join("---\n")).and(exit_code(true))
}
