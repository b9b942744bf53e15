//! Keeps the pages of a watcher's list small. The server counts a page in objects, and one object may be a megabyte.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::{Client, client::Body};

/// A page is held about three times over while it is read.
const MAX_PAGE_BYTES: usize = 12 << 20;
/// What the watcher asks for.
const MAX_OBJECTS: u32 = 500;

/// How many objects the next page may hold.
#[derive(Clone)]
pub struct Pages(Arc<AtomicU32>);

impl Default for Pages {
    fn default() -> Self {
        Self(Arc::new(MAX_OBJECTS.into()))
    }
}

impl Pages {
    /// Gives up on a page as soon as it is too large, and asks for fewer objects.
    pub async fn get(&self, client: &Client, request: http::Request<Body>) -> kube::Result<http::Response<Body>> {
        let head = request.into_parts().0;
        loop {
            let (objects, mut head) = (self.0.load(Ordering::Relaxed), head.clone());
            let uri = head.uri.to_string().replacen(&format!("limit={MAX_OBJECTS}"), &format!("limit={objects}"), 1);
            head.uri = uri.parse().map_err(|error: http::uri::InvalidUri| kube::Error::HttpError(error.into()))?;
            let (head, body) = client.send(http::Request::from_parts(head, Body::empty())).await?.into_parts();
            // An aggregated API may ignore the limit.
            let room = if objects == 1 { usize::MAX } else { MAX_PAGE_BYTES };
            match Limited::new(body, room).collect().await {
                Ok(page) => {
                    let page = page.to_bytes();
                    if page.len() < MAX_PAGE_BYTES / 3 {
                        self.0.store(MAX_OBJECTS.min(2 * objects), Ordering::Relaxed);
                    }
                    return Ok(http::Response::from_parts(head, page.into()));
                }
                Err(error) if error.is::<LengthLimitError>() => self.0.store(objects.div_ceil(8), Ordering::Relaxed),
                Err(error) => return Err(kube::Error::Service(error)),
            }
        }
    }
}
