//! Compares evenkeel with other operators on a real API server. docs/performance.md has the method.
//!
//! `cargo bench -- compare [PARENTS] [CONTENDER]...`, `growth [TEXT]`, `rest [PARENTS]`, `judging [PARENTS]`,
//! `churn [MINUTES]`, `authoring` or `editing`. With `ROUNDS=N`, `compare` measures each contender N times.
//! `EVENKEEL=PATH` measures another build than the one of this checkout.

mod authoring;
mod churn;
mod compare;
mod editing;
mod floor;
mod growth;
mod hand_written;
mod judging;
mod plot;
mod rest;
mod rig;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Parents in flight, for every contender.
const CONCURRENCY: usize = 16;

/// The program that is measured.
fn evenkeel() -> std::process::Command {
    std::process::Command::new(std::env::var_os("EVENKEEL").unwrap_or_else(|| env!("CARGO_BIN_EXE_evenkeel").into()))
}

#[tokio::main]
async fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["compare"] => compare::run(1000, &[]).await,
        ["compare", parents, ref chosen @ ..] => compare::run(parents.parse()?, chosen).await,
        ["growth"] => growth::run("").await,
        ["growth", chosen] => growth::run(chosen).await,
        ["rest"] => rest::run(50_000).await,
        ["rest", parents] => rest::run(parents.parse()?).await,
        ["judging"] => judging::run(10_000).await,
        ["judging", parents] => judging::run(parents.parse()?).await,
        ["churn"] => churn::run(15).await,
        ["churn", minutes] => churn::run(minutes.parse()?).await,
        ["authoring"] => authoring::run(),
        ["editing"] => editing::run(),
        // The contenders that are written in Rust are this same program.
        ["as-floor"] => floor::run().await,
        ["as-kube-rs"] => hand_written::run().await,
        _ => Err("expected compare [PARENTS] [CONTENDER]..., growth [TEXT], rest [PARENTS], judging [PARENTS], \
             churn [MINUTES], authoring or editing"
            .into()),
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2].midpoint(samples[(samples.len() - 1) / 2])
}
