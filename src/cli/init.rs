use std::{fs, io::Write, path::PathBuf};

use super::{Outcome, SchemaKind, exit_code, output};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write; it is made if need be
    #[arg(default_value = ".")]
    directory: PathBuf,
}

pub fn run(args: &Args) -> Outcome {
    let files = [
        ("reconciler.yaml", include_str!("starter/reconciler.yaml").to_owned()),
        ("sample.yaml", include_str!("starter/sample.yaml").to_owned()),
        ("test.yaml", include_str!("starter/test.yaml").to_owned()),
        (".schemas/reconciler.json", SchemaKind::Reconciler.text()),
        (".schemas/test.json", SchemaKind::Test.text()),
    ];
    let files = files.map(|(name, content)| (args.directory.join(name), content));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(format!("{} exists, so nothing was written; name another directory", path.display()).into());
    }
    for (path, content) in &files {
        let written = fs::create_dir_all(args.directory.join(".schemas"))
            .and_then(|()| fs::File::create_new(path)?.write_all(content.as_bytes()));
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        output::data(&format!("{} created\n", path.display()))?;
    }
    let directory = args.directory.display();
    output::aside(&format!(
        "\nNext:\n  evenkeel check {directory}\n  evenkeel render {directory}\n  evenkeel test {directory}\n  evenkeel run --sandbox {directory}\n"
    ));
    exit_code(true)
}
