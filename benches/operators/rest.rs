//! evenkeel alone, with very many parents that need nothing: its memory, and what a restart costs.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    Result,
    rig::{Rig, parent},
};

const PATIENCE: Duration = Duration::from_secs(600);

fn get(address: SocketAddr, path: &str) -> std::io::Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address)?, String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut answer).map(|_| answer)
}

/// The seconds from `start` until the answer holds the text.
async fn wait_for(address: SocketAddr, path: &str, text: &str, start: Instant) -> Result<f64> {
    while !get(address, path).is_ok_and(|answer| answer.contains(text)) {
        if start.elapsed() > PATIENCE {
            return Err(format!("{path} never held {text}").into());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(start.elapsed().as_secs_f64())
}

pub async fn run(parents: usize) -> Result {
    let mut rig = Rig::start().await?;
    let spec = json!({"image": "app:1", "message": "hello"});
    rig.apply_all((0..parents).map(|number| parent(&format!("p{number}"), spec.clone()))).await?;
    let operator = rig.spawn(&mut rig.evenkeel(include_str!("app.yaml"))?)?;
    let first = rig.settle(4 * parents).await?;
    let (time, resting, peak) =
        (first.seconds_since(operator.started), operator.mebibytes("VmRSS")?, operator.mebibytes("VmHWM")?);
    println!(
        "{parents} parents: {} writes in {time:.0} s, RSS {resting:.0} MiB at rest and {peak:.0} at the peak",
        first.writes
    );
    drop(operator);

    for _ in 0..3 {
        let (address, started) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?, Instant::now());
        let operator = rig.spawn(rig.evenkeel(include_str!("app.yaml"))?.arg(format!("--listen={address}")))?;
        let ready = wait_for(address, "/readyz", "200 OK", started).await?;
        // No pod runs here, so no parent gets further.
        let checked = wait_for(address, "/metrics", &format!("state=\"progressing\"}} {parents}\n"), started).await?;
        let (writes, cpu) = (rig.settle(0).await?.writes, operator.cpu_at_rest().await?);
        let (resting, peak) = (operator.mebibytes("VmRSS")?, operator.mebibytes("VmHWM")?);
        println!(
            "restart: ready in {ready:.1} s, every parent checked in {checked:.1} s, {cpu:.1} s of CPU, {writes} writes, \
             RSS {resting:.0} MiB at rest and {peak:.0} at the peak"
        );
    }
    Ok(())
}
