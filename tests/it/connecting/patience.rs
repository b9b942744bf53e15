use std::{collections::HashSet, time::Duration};

use crate::support::*;

#[tokio::test]
async fn no_request_comes_back_before_its_retry_after() {
    let run = async |code: u16| {
        let world = World::with(ONE_CHILD).await;
        world.thing("a", "{value: 1}").await;
        // The greeting, discovery, a list, a watch and a write are each put off once.
        let mut left = HashSet::from(["GET /api", "GET /v1", "GET /things", "WATCH /configmaps", "PATCH /a"]);
        let name = |request: &evenkeel::sandbox::faults::Request| {
            let verb = if request.is_watch() { "WATCH" } else { request.method.as_str() };
            format!("{verb} /{}", request.path.rsplit('/').next().unwrap())
        };
        world.proxy.set_rule(move |request| left.remove(&*name(request)).then_some(Fault::PutOff(code, 2)));
        let _engine = world.start_with(&["--watch-namespace", &world.id]).await;
        world.field("ConfigMap/a", "/data/value", "1").await;
        world.requests_until(|all| all.iter().any(|one| name(one) == "WATCH /configmaps" && one.fault.is_none())).await;
        let requests = world.proxy.requests().borrow().clone();
        let put_off: Vec<_> = requests.iter().filter(|request| request.fault.is_some()).collect();
        assert_eq!(put_off.len(), 5);
        for first in put_off {
            let next = requests.iter().find(|next| next.at > first.at && name(next) == name(first)).unwrap();
            assert!(next.at - first.at >= Duration::from_secs(2), "{first:?} and {next:?}");
        }
    };
    tokio::join!(run(429), run(503));
}
