//! Where a kubeconfig's user gets credentials from.

use std::sync::Arc;

use futures::FutureExt;
use http::{HeaderValue, Request, Response, header::AUTHORIZATION};
use jiff::{SignedDuration, Timestamp};
use kube::{
    Config,
    client::{AuthError, Body, ConfigExt},
    config::AuthInfo,
};
use secrecy::ExposeSecret;
use tower::{BoxError, Layer, ServiceExt};

use super::{
    credential::{self, Credential},
    kubeconfig::{Target, data_or_file},
    oidc::Oidc,
    plugin,
    route::basic_authorization,
};
use crate::cluster::errors::root_cause;

/// The kubelet replaces a pod's token long before it expires, and does not tell.
const READ_FILES_EVERY: SignedDuration = SignedDuration::from_mins(1);

pub struct Source {
    config: Config,
    oidc: Option<tokio::sync::Mutex<Oidc>>,
}

impl Source {
    pub fn new(target: &Target, config: &Config) -> Self {
        let provider = config.auth_info.auth_provider.clone().filter(|provider| provider.name == "oidc");
        Self {
            config: config.clone(),
            oidc: provider.map(|provider| Oidc::new(target.clone(), provider.config).into()),
        }
    }

    pub async fn fetch(self: Arc<Self>) -> Result<Credential, String> {
        let user = &self.config.auth_info;
        let login = user.username.as_ref().filter(|name| !name.is_empty()).zip(user.password.as_ref());
        let soon = Some(Timestamp::now() + READ_FILES_EVERY);
        let with = |header, renew_at| Credential { authorization: Some(header), renew_at, ..Credential::default() };
        let mut found = if let Some(oidc) = &self.oidc {
            oidc.lock().await.fetch().await?
        } else if user.auth_provider.is_some() {
            with(of_other_provider(self.config.clone()).await?, soon)
        } else if let Some((name, password)) = login {
            with(credential::header(basic_authorization(name, password.expose_secret()))?, None)
        } else if let Some(token) = bearer_token(user)? {
            with(credential::bearer(&token)?, soon.filter(|_| user.token_file.is_some()))
        } else if let Some(exec) = user.exec.clone() {
            tokio::task::spawn_blocking(move || plugin::run(&exec)).await.map_err(|_| "the plugin was cut off")??
        } else {
            Credential::default()
        };
        if found.certificate.is_none() {
            let (chain, chain_file) = (user.client_certificate_data.as_deref(), user.client_certificate.as_deref());
            let chain = data_or_file("client-certificate", chain, chain_file)?;
            let key = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
            // As for kubectl, a key alone means nothing.
            let key =
                chain.as_ref().map_or(Ok(None), |_| data_or_file("client-key", key, user.client_key.as_deref()))?;
            found.certificate = credential::certificate(chain.as_deref(), key.as_deref())?;
            found.renew_at = found.renew_at.or(soon.filter(|_| chain_file.is_some() && user.exec.is_none()));
        }
        Ok(found)
    }
}

/// As for kubectl, `token` only stands in for a `tokenFile` that gives nothing.
fn bearer_token(user: &AuthInfo) -> Result<Option<String>, String> {
    let inline = user.token.as_ref().map(|token| token.expose_secret().to_owned()).filter(|token| !token.is_empty());
    match data_or_file("token file", None, user.token_file.as_deref()) {
        Ok(Some(bytes)) if inline.is_none() || !bytes.trim_ascii().is_empty() => {
            Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
        }
        Err(why) if inline.is_none() => Err(why),
        _ => Ok(inline),
    }
}

/// kube still knows `gcp`, which kubectl has dropped. It gives the header only by putting it on a request.
async fn of_other_provider(config: Config) -> Result<HeaderValue, String> {
    let layer = tokio::task::spawn_blocking(move || {
        config.auth_layer().map_err(|error| match error {
            // Its text holds what the command printed.
            kube::Error::Auth(AuthError::AuthExecRun { cmd, .. }) => format!("{cmd} failed"),
            other => root_cause(&other),
        })
    });
    let layer = layer.await.map_err(|_| "the auth provider was cut off")??;
    let echo = tower::service_fn(|request: Request<Body>| {
        std::future::ready(Ok::<_, BoxError>(Response::new(request.headers().get(AUTHORIZATION).cloned())))
    });
    let nothing = "the auth provider gives no token";
    let answer = layer.ok_or(nothing)?.layer(echo).oneshot(Request::new(Body::empty())).boxed();
    Ok(answer.await.ok().and_then(Response::into_body).ok_or(nothing)?)
}
