//! What it costs to judge a revision for very many parents, and to roll out an edit that affects ten of them.

use std::time::Duration;

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::{
    Result,
    rig::{Rig, parent},
};

const STATE: &str = "evenkeel-state.app";
const ROLLOUT: &str = "  rollout: {steps: [{approve: true}], soak: 0s}\n";

async fn wait_for(rig: &Rig, reason: &str) -> Result<Value> {
    for _ in 0..3000 {
        let state = rig.api("v1", "ConfigMap").get(STATE).await?;
        let status: Value = serde_json::from_str(state.data["data"]["status"].as_str().unwrap_or("{}"))?;
        if status["reason"] == reason {
            return Ok(status);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(format!("the definition never got to {reason}").into())
}

pub async fn run(parents: usize) -> Result {
    let mut rig = Rig::start().await?;
    let spec = |number| json!({"image": "app:1", "message": if number < 10 { "old" } else { "hello" }});
    rig.apply_all((0..parents).map(|number| parent(&format!("p{number}"), spec(number)))).await?;
    let rules = format!("{}{ROLLOUT}", include_str!("app.yaml"));
    let operator = rig.spawn(&mut rig.evenkeel(&rules)?)?;
    rig.settle(4 * parents).await?;
    let (at_rest, resting) = (operator.cpu_at_rest().await?, operator.mebibytes("VmRSS")?);

    operator.reset_peak()?;
    let edited = rules.replace("parent.spec.message", "parent.spec.message | replace('old', 'new')");
    std::fs::write(rig.file("rules.yaml"), edited)?;
    let status = wait_for(&rig, "AwaitingApproval").await?;
    let (judged, requests) = (operator.cpu_at_rest().await?, rig.settle(0).await?);
    println!(
        "judging {parents} parents: {} affected, {:.1} s of CPU, {} reads, {} writes, RSS {resting:.0} MiB before and \
         {:.0} at the peak",
        status["rollout"]["affected"],
        judged - at_rest,
        requests.reads,
        requests.writes,
        operator.mebibytes("VmHWM")?
    );

    let approval = Patch::Merge(json!({"data": {"approve": status["pendingApproval"]}}));
    rig.api("v1", "ConfigMap").patch(STATE, &PatchParams::default(), &approval).await?;
    wait_for(&rig, "Running").await?;
    let (rolled, requests) = (operator.cpu_at_rest().await?, rig.settle(0).await?);
    println!(
        "rolling it out: {:.1} s of CPU, {} reads, {} writes, RSS {:.0} MiB at the peak",
        rolled - judged,
        requests.reads,
        requests.writes,
        operator.mebibytes("VmHWM")?
    );
    Ok(())
}
