use std::path::PathBuf;

use super::{Outcome, default_brake::DefaultBrake, exit_code, output, rules};
use crate::{
    definition::{self, Format, Level, Role, Snapshot},
    program::{lack_of_brake, scenario},
};

#[derive(clap::Args)]
pub struct Args {
    /// Definitions, with their tests and any CRDs to check them against
    #[arg(required = true)]
    rules: Vec<PathBuf>,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    default: DefaultBrake,
}

pub fn run(args: &Args) -> Outcome {
    let mut rules = rules::inspect(&args.rules, &Snapshot::read(&args.rules));
    // Going without a brake is a choice, so the other commands do not repeat this.
    for loaded in rules.definitions.iter().filter(|_| args.default.brake.is_none()) {
        let finding = loaded.program.as_ref().and_then(|program| lack_of_brake(program, &loaded.document.value));
        rules.diagnostics.extend(finding.map(|finding| loaded.document.locate(finding)));
    }
    let of_tests = rules.files.with_role(Role::Test).flat_map(|document| scenario::read(document, &rules).1);
    rules.diagnostics.extend(of_tests.collect::<Vec<_>>());
    output::styled(&definition::report(&rules.diagnostics, args.format))?;
    let warnings = rules.diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Warning).count();
    if args.format == Format::Text {
        let counts = [
            (rules.definitions.len(), "definition"),
            (rules.diagnostics.len() - warnings, "error"),
            (warnings, "warning"),
        ];
        let [definitions, errors, warnings] = counts.map(|(number, noun)| output::count(number, noun));
        output::styled(&format!("{definitions} checked: {errors}, {warnings}\n"))?;
    }
    exit_code(!rules.has(Level::Suspect))
}
