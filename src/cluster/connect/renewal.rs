//! Keeps one credential fresh for all clients of a process.
//!
//! A renewal is a task of its own. So it begins while the old credential still serves, and no request that is cut off
//! takes it along.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::{sync::watch, time::Instant};

use super::credential::Credential;
use crate::cluster::backoff;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

type Fetch = Box<dyn Fn() -> BoxFuture<'static, Result<Credential, String>> + Send + Sync>;

pub struct Renewal {
    fetch: Fetch,
    state: watch::Sender<State>,
}

struct State {
    current: Arc<Credential>,
    /// The server has answered it with a 401.
    is_refused: bool,
    is_renewing: bool,
    /// Why the last renewal gave nothing.
    failure: Option<String>,
    /// How many renewals in a row have failed, or have given what was soon refused.
    setbacks: u32,
    not_before: Instant,
}

fn has_passed(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| time <= Timestamp::now())
}

impl State {
    fn is_usable(&self) -> bool {
        !self.is_refused && !has_passed(self.current.expires_at)
    }

    fn is_due(&self) -> bool {
        (self.is_refused || has_passed(self.current.renew_at)) && !self.is_renewing && self.not_before <= Instant::now()
    }

    fn finish(&mut self, outcome: Result<Credential, String>) {
        let is_setback = outcome.is_err() || self.is_refused && self.not_before.elapsed() < 2 * LONGEST_PAUSE;
        self.setbacks = if is_setback { self.setbacks.saturating_add(1) } else { 0 };
        self.not_before = Instant::now() + backoff(SHORTEST_PAUSE, LONGEST_PAUSE, self.setbacks);
        self.is_renewing = false;
        match outcome {
            Ok(renewed) => (self.current, self.is_refused, self.failure) = (Arc::new(renewed), false, None),
            Err(error) if self.failure.as_ref() == Some(&error) => {}
            Err(error) => {
                tracing::warn!(error, "cannot renew the credentials; still trying");
                self.failure = Some(error);
            }
        }
    }
}

impl Renewal {
    pub async fn start(fetch: Fetch) -> Result<Arc<Self>, String> {
        let (current, not_before) = (Arc::new(fetch().await?), Instant::now());
        let state = State { current, is_refused: false, is_renewing: false, failure: None, setbacks: 0, not_before };
        Ok(Arc::new(Self { fetch, state: watch::Sender::new(state) }))
    }

    /// It waits only if the present one has expired or was refused.
    pub async fn current(self: &Arc<Self>) -> Arc<Credential> {
        let begin = |state: &mut State| state.is_due() && !std::mem::replace(&mut state.is_renewing, true);
        if self.state.send_if_modified(begin) {
            let this = self.clone();
            tokio::spawn(async move {
                let outcome = (this.fetch)().await;
                this.state.send_modify(|state| state.finish(outcome));
            });
        }
        _ = self.state.subscribe().wait_for(|state| state.is_usable() || !state.is_renewing).await;
        // After a failed renewal this is the old one, and only the server knows whether it still takes that.
        self.state.borrow().current.clone()
    }

    /// What to try after the server has refused this one, if there is anything else.
    pub async fn instead_of(self: &Arc<Self>, refused: &Credential) -> Result<Option<Arc<Credential>>, String> {
        self.state.send_modify(|state| state.is_refused |= state.current.is_same_as(refused));
        let current = self.current().await;
        if current.is_same_as(refused) {
            self.state.borrow().failure.clone().map_or(Ok(None), Err)
        } else {
            Ok(Some(current))
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::sync::{Mutex, mpsc};

    use super::*;
    use crate::cluster::connect::credential::bearer;

    fn token(text: &str) -> Credential {
        Credential { authorization: Some(bearer(text).unwrap()), ..Credential::default() }
    }

    /// Each fetch waits for the next outcome that the test sends.
    async fn starting_with(first: Credential) -> (Arc<Renewal>, mpsc::UnboundedSender<Result<Credential, String>>) {
        let (sender, outcomes) = mpsc::unbounded_channel();
        let outcomes = Arc::new(Mutex::new(outcomes));
        sender.send(Ok(first)).ok();
        let fetch = move || outcomes.clone().lock_owned().then(async |mut next| next.recv().await.unwrap()).boxed();
        (Renewal::start(Box::new(fetch)).await.unwrap(), sender)
    }

    #[tokio::test]
    async fn no_request_waits_for_a_slow_renewal_while_the_old_credential_lasts() {
        let (renewal, source) = starting_with(Credential { renew_at: Some(Timestamp::MIN), ..token("old") }).await;
        for _ in 0..3 {
            assert!(renewal.current().now_or_never().unwrap().is_same_as(&token("old")));
            tokio::task::yield_now().await;
        }
        source.send(Ok(token("new"))).ok();
        renewal.state.subscribe().wait_for(|state| !state.is_renewing).await.unwrap();
        assert!(renewal.current().await.is_same_as(&token("new")));
    }

    #[tokio::test]
    async fn a_renewal_outlives_the_request_that_began_it_and_serves_all_who_were_refused() {
        let (renewal, source) = starting_with(token("old")).await;
        assert!(renewal.instead_of(&token("old")).now_or_never().is_none());
        source.send(Ok(token("new"))).ok();
        for _ in 0..3 {
            assert!(renewal.instead_of(&token("old")).await.unwrap().unwrap().is_same_as(&token("new")));
        }
    }

    #[tokio::test]
    async fn a_refusal_tells_why_the_renewal_failed() {
        let (renewal, source) = starting_with(token("old").expiring(Some(Timestamp::UNIX_EPOCH))).await;
        source.send(Err("it is down".into())).ok();
        assert_eq!(renewal.instead_of(&token("old")).await.err().unwrap(), "it is down");
    }
}
