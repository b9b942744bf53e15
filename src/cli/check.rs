use std::path::PathBuf;

use super::{Outcome, default_brake::DefaultBrake, exit_code, output, rules};
use crate::{
    definition::{self, Format, Level, Role, Snapshot},
    program::Part,
    typing::{self, Schemas},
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
    let brake = if args.default.brake.is_some() { typing::DefaultBrake::Present } else { typing::DefaultBrake::Absent };
    let mut rules = typing::check(Snapshot::read(&args.rules).parse(), Part::All, &Schemas::default(), brake);
    // Those who keep a library can check it without the definitions that use it.
    let libraries = rules.files.with_role(Role::Library).count();
    if libraries == 0 {
        rules::require_definition(&args.rules, &mut rules);
    }
    output::styled(&definition::report(&rules.diagnostics, args.format))?;
    let warnings = rules.diagnostics.iter().filter(|diagnostic| diagnostic.level == Level::Warning).count();
    if args.format == Format::Text {
        let counts = [
            (rules.definitions.len(), "definition"),
            (rules.diagnostics.len() - warnings, "error"),
            (warnings, "warning"),
        ];
        let [definitions, errors, warnings] = counts.map(|(number, noun)| output::count(number, noun));
        let libraries = match libraries {
            0 => String::new(),
            1 => " and 1 library".into(),
            several => format!(" and {several} libraries"),
        };
        output::styled(&format!("{definitions}{libraries} checked: {errors}, {warnings}\n"))?;
    }
    exit_code(!rules.has(Level::Suspect))
}
