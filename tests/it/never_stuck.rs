//! Guarantees 6 to 10: every failure has a way out.

use std::time::Duration;

use crate::support::*;

#[tokio::test]
async fn a_conflict_or_a_doubtful_write_leads_to_a_fresh_read() {
    let world = World::with(ONE_CHILD).await;
    let _engine = world.start_with(&["--reconcile-timeout=5s"]).await;
    // No event about a child will come, so only a read can tell what happened.
    world.proxy.set_lag("configmaps", PATIENCE * 2);
    let faults = [
        (Fault::FailAfter(500), 1),
        (Fault::ResetAfter, 1),
        (Fault::HangAfter, 1),
        (Fault::Refuse(409), 2),
        (Fault::Refuse(503), 2),
        (Fault::Reset, 2),
    ];
    for (number, (fault, writes)) in faults.into_iter().enumerate() {
        let (name, create, read) =
            (format!("p{number}"), format!("PATCH configmaps/p{number}"), format!("GET configmaps/p{number}"));
        world.take_requests();
        world.fail(&create, fault, 1);
        world.thing(&name, "{value: 1}").await;
        world.is(&format!("Thing/{name}"), "Ready").await;
        let requests: Vec<_> =
            world.take_requests().iter().map(describe).filter(|request| request.contains("configmaps")).collect();
        assert_eq!(requests, [create.as_str(), &read, &create][..writes + 1], "{fault:?}");
    }

    world.take_writes().await;
    world.patch("ConfigMap/p0", "{metadata: {labels: {unseen: edit}}}").await;
    world.delete("ConfigMap/p1").await;
    for name in ["p0", "p1"] {
        world.thing(name, "{value: 2}").await;
        world.field(&format!("ConfigMap/{name}"), "/data/value", "2").await;
        world.is(&format!("Thing/{name}"), "Ready").await;
        let statuses = world.take_writes().await.into_iter().filter(|write| write.ends_with("status")).count();
        assert_eq!(statuses, 1, "an ordinary conflict does not show in status");
    }
}

#[tokio::test]
async fn failures_back_off_and_only_a_relevant_change_cuts_that_short() {
    let world = World::with(&format!(
        "{ONE_CHILD}
      - id: other
        object: {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: other}}}}"
    ))
    .await;
    let _engine = world.start().await;
    world.fail("PATCH configmaps/a", Fault::Refuse(500), usize::MAX);
    world.thing("a", "{value: 1}").await;
    assert!(world.is("Thing/a", "Reconciled=False/ApplyFailed").await.contains("injected fault 500"));
    let attempts = |requests: &[evenkeel::sandbox::faults::Request]| -> Vec<_> {
        requests.iter().filter(|request| request.fault.is_some()).map(|request| request.at).collect()
    };
    let noise = async {
        for number in 0.. {
            world.patch("ServiceAccount/other", &format!("{{metadata: {{labels: {{noise: 'n{number}'}}}}}}")).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        () = noise => {}
        () = world.requests_until(|requests| attempts(requests).len() >= 6) => {}
    }
    let requests = world.take_requests();
    for (step, pair) in attempts(&requests).windows(2).enumerate() {
        assert!(pair[1] - pair[0] >= Duration::from_millis(150 << step), "attempt {step} came early");
    }
    assert_eq!(
        requests.iter().filter(|request| describe(request).ends_with("status")).count(),
        1,
        "the message is stable"
    );

    world.proxy.heal();
    world.thing("a", "{value: 2}").await;
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn what_only_a_person_can_fix_is_stalled_and_retried_slowly() {
    let world = World::with(ONE_CHILD).await;
    let _engine = world.start().await;
    world.fail("PATCH configmaps/a", Fault::Refuse(422), 1);
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Stalled=True/Invalid").await;
    world.is("Thing/a", "Ready").await;
    let attempts: Vec<_> =
        world.take_requests().into_iter().filter(|request| describe(request) == "PATCH configmaps/a").collect();
    assert!(attempts.len() == 2 && attempts[1].at - attempts[0].at >= Duration::from_secs(3));
}

#[tokio::test]
async fn a_429_pauses_every_parent_of_its_definition() {
    let world = World::with(ONE_CHILD).await;
    let _engine = world.start_with(&["--concurrency=1"]).await;
    world.take_requests();
    world.fail("PATCH configmaps", Fault::Refuse(429), 3);
    for number in 0..5 {
        world.thing(&format!("p{number}"), "{value: 1}").await;
    }
    for number in 0..5 {
        world.is(&format!("Thing/p{number}"), "Ready").await;
    }
    let requests = world.take_requests();
    let pauses: Vec<_> =
        requests.windows(2).filter(|pair| pair[0].fault.is_some()).map(|pair| pair[1].at - pair[0].at).collect();
    assert!(pauses.len() == 3 && pauses.iter().all(|pause| *pause >= Duration::from_secs(1)), "{pauses:?}");
}

#[tokio::test]
async fn a_pass_that_outlasts_its_timeout_says_so_and_recovers() {
    let world = World::with(ONE_CHILD).await;
    let _engine = world.start_with(&["--reconcile-timeout=2s"]).await;
    world.fail("PATCH configmaps/a", Fault::Hang, usize::MAX);
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Reconciled=False/Timeout").await;
    world.proxy.heal();
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn a_relist_notices_what_changed_and_what_vanished() {
    let world = World::with(ONE_CHILD).await;
    let _engine = world.start().await;
    for (name, cut) in [("a", Proxy::expire_watches as fn(&Proxy)), ("b", Proxy::drop_watches)] {
        let (thing, child) = (format!("Thing/{name}"), format!("ConfigMap/{name}"));
        world.thing(name, "{value: 1}").await;
        world.is(&thing, "Ready").await;
        world.quiet().await;
        world.proxy.set_lag("", PATIENCE * 2);
        world.delete(&child).await;
        world.thing(&format!("{name}-unseen"), "{value: 1}").await;
        world.quiet().await;
        assert!(world.get(&child).await.is_null());
        world.proxy.heal();
        cut(&world.proxy);
        world.exists(&child).await;
        world.is(&format!("{thing}-unseen"), "Ready").await;
    }
}

#[tokio::test]
async fn a_crd_that_is_deleted_and_made_again_is_picked_up() {
    let world = World::with(
        "
        children:
          - id: part
            object: {apiVersion: example.com/v1, kind: Part, metadata: {name: $NAME}}",
    )
    .await;
    let part = crd("example.com", "Part", ANYTHING);
    world.install_crd(&part).await;
    let _engine = world.start().await;
    world.thing("a", "{}").await;
    world.is("Thing/a", "Ready").await;
    world.delete("CustomResourceDefinition/parts.example.com").await;
    world.gone("CustomResourceDefinition/parts.example.com").await;
    world.is("Thing/a", "Ready=False/KindNotServed").await;
    world.install_crd(&part).await;
    world.exists("Part/a").await;
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn a_bad_parent_a_forbidden_kind_and_a_missing_kind_affect_nothing_else() {
    let world = World::with(ONE_CHILD).await;
    let other = |name: &str, object: &str| {
        things(name, &format!("\nchildren: [{{id: x, object: {{{object}, metadata: {{name: x}}}}}}]"))
            .replace("Thing", "Gadget")
    };
    world.write("forbidden.yaml", &other("$ID-forbidden", "apiVersion: v1, kind: Secret"));
    world.write("missing.yaml", &other("$ID-missing", "apiVersion: example.com/v1, kind: Nothing"));
    world.fail("secrets", Fault::Refuse(403), usize::MAX);
    let engine = world.start().await;
    world.thing("bad", "{value: {nested: map}}").await;
    world.thing("empty", "{}").await;
    world.thing("good", "{value: 1}").await;
    world.is("Thing/good", "Ready").await;
    world.is("Thing/bad", "Stalled=True/Invalid").await;
    assert_eq!(world.is("Thing/empty", "Stalled=True/RenderError").await, "child config: parent.spec.value is missing");
    assert_eq!(
        engine.lines_with("a right is missing: grant get, list and watch; `evenkeel rbac` prints the role").len(),
        1
    );
}
