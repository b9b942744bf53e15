use std::path::PathBuf;

use super::{Outcome, exit_code, output};
use crate::{
    definition::{self, Format, Level, Snapshot},
    import,
};

#[derive(clap::Args)]
pub struct Args {
    /// Files or directories with kro's or Kyverno's documents, and the CRDs of any custom kinds; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Outcome {
    let imported = import::import(&Snapshot::read(&args.files).parse());
    output::data(&imported.definitions.join("---\n"))?;
    output::aside(&definition::report(&imported.diagnostics, Format::Text));
    let warnings = imported.diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Warning).count();
    let errors = imported.diagnostics.len() - warnings;
    if imported.recognised == 0 && errors == 0 {
        return Err("found no ResourceGraphDefinition, ClusterPolicy, Policy or GeneratingPolicy".into());
    }
    let counts = [(imported.definitions.len(), "definition"), (errors, "error"), (warnings, "warning")];
    let [definitions, errors_text, warnings] = counts.map(|(number, noun)| output::count(number, noun));
    output::aside(&format!("{definitions} imported: {errors_text}, {warnings}\n"));
    exit_code(errors == 0)
}
