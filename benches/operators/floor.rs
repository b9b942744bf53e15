//! No operator at all: one list, then the four writes for each parent, and no watch.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use crate::hand_written::{App, reconcile};

pub async fn run() -> crate::Result {
    let client = kube::Client::try_default().await?;
    let apps = kube::Api::<App>::all(client.clone()).list(&Default::default()).await?;
    let client = Arc::new(client);
    stream::iter(apps)
        .map(Ok)
        .try_for_each_concurrent(crate::CONCURRENCY, async |app| {
            reconcile(Arc::new(app), client.clone()).await.map(drop)
        })
        .await?;
    // It stays, so that it can be measured.
    std::future::pending().await
}
