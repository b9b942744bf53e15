//! How the definitions are doing. `approve` and `rollback` find their definition here too.

mod lister;
mod parents;
mod result;
mod survey;
mod text;

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Write},
    time::Duration,
};

pub use self::survey::{Source, find};
use self::{lister::Lister, survey::Survey};
use super::{Error, Outcome, exit_code, output, stop_signal};
use crate::cluster::{Connection, Target};

/// The least time between two looks, so that a busy fleet does not keep a core busy here too.
const PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Definitions from files are found in the engine's namespace, so name that with --namespace.")]
pub struct Args {
    /// Show this definition in full
    name: Option<String>,
    /// Keep showing changes, until Ctrl-C
    #[arg(short, long)]
    watch: bool,
    /// With --watch, JSON takes one line for each change
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    /// Where parents have to be counted, count only those in this namespace; repeatable
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_delimiter = ',')]
    watch_namespaces: Vec<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(args: Args) -> Outcome {
    let connection = Connection::open(&args.target).await?;
    if args.watch {
        let stop = stop_signal()?;
        return tokio::select! {
            outcome = watch(&args, Lister::following(connection)) => outcome,
            () = stop => exit_code(true),
        };
    }
    let survey = look(&args, &mut Lister::once(connection)).await?;
    survey.gaps.iter().for_each(|gap| output::note(gap));
    match args.output {
        Format::Json => output::data(&format!("{:#}\n", json(&args, &survey))),
        Format::Text => output::styled(&page(&args, &survey)),
    }?;
    exit_code(true)
}

async fn look(args: &Args, lister: &mut Lister) -> Result<Survey, Error> {
    let mut survey = Survey::take(lister, args.name.as_deref()).await?;
    survey.count_parents(lister, &args.watch_namespaces).await;
    Ok(survey)
}

fn json(args: &Args, survey: &Survey) -> serde_json::Value {
    match args.name {
        Some(_) => serde_json::json!(survey.definitions.first()),
        None => serde_json::json!(survey),
    }
}

fn page(args: &Args, survey: &Survey) -> String {
    match &survey.definitions[..] {
        [] => text::nothing(&survey.namespace),
        [one] if args.name.is_some() => text::details(one),
        all => text::table(all),
    }
}

async fn watch(args: &Args, mut lister: Lister) -> Outcome {
    let redraws = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    // A wrong name or missing rights should end the command. Later trouble may pass.
    let (mut found, mut shown) = (Ok(look(args, &mut lister).await?), Shown::default());
    loop {
        shown.tell_troubles(found.as_ref().map_or_else(|error: &Error| vec![error.to_string()], |s| s.gaps.clone()));
        let printed = match (&found, args.output) {
            (Err(_), _) => Ok(()),
            (Ok(survey), Format::Json) => shown.print_json(format!("{}\n", json(args, survey))),
            (Ok(survey), Format::Text) if redraws => shown.redraw(page(args, survey)),
            (Ok(survey), Format::Text) => shown.print_changed_lines(survey),
        };
        match printed {
            // A reader such as `head` has had enough.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return exit_code(true),
            other => other.map_err(|error| format!("cannot write the output: {error}"))?,
        }
        tokio::join!(lister.changed(), tokio::time::sleep(PAUSE));
        found = look(args, &mut lister).await;
    }
}

/// What `--watch` has printed, so that it prints only news.
#[derive(Default)]
struct Shown {
    whole: String,
    /// By definition.
    lines: BTreeMap<String, String>,
    troubles: Vec<String>,
}

impl Shown {
    fn tell_troubles(&mut self, troubles: Vec<String>) {
        troubles.iter().filter(|trouble| !self.troubles.contains(trouble)).for_each(|trouble| output::note(trouble));
        self.troubles = troubles;
    }

    fn print_json(&mut self, line: String) -> io::Result<()> {
        if std::mem::replace(&mut self.whole, line) == self.whole {
            return Ok(());
        }
        io::stdout().write_all(self.whole.as_bytes())
    }

    fn redraw(&mut self, page: String) -> io::Result<()> {
        // Moving the cursor up instead would miscount the lines that the terminal has wrapped.
        const CLEAR: &str = "\x1b[H\x1b[J";
        let notes = self.troubles.iter().map(|trouble| output::paint(output::YELLOW, trouble) + "\n");
        let page = page + &notes.collect::<String>();
        if std::mem::replace(&mut self.whole, page) == self.whole {
            return Ok(());
        }
        io::stdout().write_all(CLEAR.as_bytes())?;
        anstream::stdout().write_all(self.whole.as_bytes())
    }

    fn print_changed_lines(&mut self, survey: &Survey) -> io::Result<()> {
        let lines = survey.definitions.iter().map(|one| (one.name.clone(), text::line(one))).collect();
        let before = std::mem::replace(&mut self.lines, lines);
        let changed = self.lines.iter().filter(|(name, line)| before.get(*name) != Some(line));
        // What could not be read this time may still be there.
        let gone = before.keys().filter(|name| survey.gaps.is_empty() && !self.lines.contains_key(*name));
        let gone = gone.map(|name| format!("{}: removed\n", output::plain(name)));
        anstream::stdout().write_all(changed.map(|(_, line)| line.clone()).chain(gone).collect::<String>().as_bytes())
    }
}
