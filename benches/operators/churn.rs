//! evenkeel alone, under parents that come and go for a long time.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    Result,
    rig::{Requests, Rig, parent},
};

/// 200 parents at a time, each under a name that is never used again: five times a second one comes, one is edited and
/// one goes with its children.
pub async fn run(minutes: u64) -> Result {
    const ALIVE: usize = 200;
    let mut rig = Rig::start().await?;
    let operator = rig.spawn(&mut rig.evenkeel(include_str!("app.yaml"))?)?;
    let (started, mut ticks, mut sizes, mut requests) =
        (Instant::now(), tokio::time::interval(Duration::from_millis(200)), vec![], Requests::default());
    for number in 0.. {
        ticks.tick().await;
        for (number, message) in [(number, "new"), (number - number.min(ALIVE / 2), "edited")] {
            rig.apply(&parent(&format!("p{number}"), json!({"image": "app:1", "message": message}))).await?;
        }
        // There is no garbage collector here.
        for (api_version, kind) in
            [("bench.example.com/v1", "App"), ("v1", "ConfigMap"), ("v1", "ServiceAccount"), ("apps/v1", "Deployment")]
        {
            if number >= ALIVE {
                rig.api(api_version, kind).delete(&format!("p{}", number - ALIVE), &Default::default()).await?;
            }
        }
        if started.elapsed().as_secs() / 60 > sizes.len() as u64 {
            sizes.push(format!("{:.1}", operator.mebibytes("VmRSS")?));
            rig.count(&mut requests)?;
        }
        if sizes.len() as u64 >= minutes {
            println!(
                "{number} parents and {} writes; RSS in MiB after each minute: {}",
                requests.writes,
                sizes.join(", ")
            );
            break;
        }
    }
    Ok(())
}
