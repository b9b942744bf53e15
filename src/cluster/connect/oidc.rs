//! A kubeconfig's `oidc` auth provider.
//!
//! Many providers take each refresh token only once. So the new one goes back into the kubeconfig, or kubectl would be
//! logged out, and the file is read again before each refresh, since kubectl may have used up the one from the start.

use std::{collections::HashMap, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{Request, header};
use http_body_util::BodyExt;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    credential::{self, Credential},
    kubeconfig::{self, Target},
    proxy::Proxy,
    route::{Route, basic_authorization},
    write_back::{self, Replacement},
};
use crate::cluster::errors::root_cause;

const DEADLINE: Duration = Duration::from_secs(30);
/// A token with less time left might not last for a command.
const WORTH_USING: SignedDuration = SignedDuration::from_secs(10);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    id_token: String,
    refresh_token: String,
}

pub struct Oidc {
    target: Target,
    settings: HashMap<String, String>,
    /// As the kubeconfig last had them.
    stored: Tokens,
    newest: Tokens,
}

impl Oidc {
    pub fn new(target: Target, settings: HashMap<String, String>) -> Self {
        Self { target, settings, stored: Tokens::default(), newest: Tokens::default() }
    }

    fn setting(&self, key: &str) -> &str {
        self.settings.get(key).map_or("", String::as_str)
    }

    pub async fn fetch(&mut self) -> Result<Credential, String> {
        let is_news = self.read_again();
        let is_usable = !self.newest.id_token.is_empty()
            && expiry(&self.newest.id_token).is_none_or(|end| Timestamp::now() + WORTH_USING < end);
        if !(is_news && is_usable || self.newest.refresh_token.is_empty()) {
            let tokens = self.refresh().await.map_err(|why| format!("the OIDC provider gives no new token: {why}"))?;
            self.keep(tokens);
        }
        let token = &self.newest.id_token;
        Ok(Credential { authorization: Some(credential::bearer(token)?), ..Credential::default() }
            .expiring(expiry(token)))
    }

    /// Takes each token that someone else has stored meanwhile, and tells whether there is a new ID token.
    fn read_again(&mut self) -> bool {
        let provider = self.target.load().ok().and_then(|context| context.config.auth_info.auth_provider);
        // The context may have been pointed at another provider, whose tokens are not for this cluster.
        let is_ours = |theirs: &HashMap<String, String>| {
            ["idp-issuer-url", "client-id"].iter().all(|key| theirs.get(*key) == self.settings.get(*key))
        };
        if let Some(provider) = provider.filter(|provider| is_ours(&provider.config)) {
            self.settings = provider.config;
        }
        let [id_token, refresh_token] = ["id-token", "refresh-token"].map(|key| self.setting(key).to_owned());
        let found = Tokens { id_token, refresh_token };
        // One that has stayed as it was may be used up, since its successor could not be stored.
        if found.refresh_token != self.stored.refresh_token {
            self.newest.refresh_token.clone_from(&found.refresh_token);
        }
        let is_news = found.id_token != self.stored.id_token && found.id_token != self.newest.id_token;
        if is_news {
            self.newest.id_token.clone_from(&found.id_token);
        }
        self.stored = found;
        is_news
    }

    fn keep(&mut self, Tokens { id_token, refresh_token }: Tokens) {
        self.newest.id_token = id_token;
        if !refresh_token.is_empty() {
            self.newest.refresh_token = refresh_token;
        }
        let replacements = [
            Replacement { key: "id-token", old: &self.stored.id_token, new: &self.newest.id_token },
            Replacement { key: "refresh-token", old: &self.stored.refresh_token, new: &self.newest.refresh_token },
        ];
        if let Err(error) = write_back::store(&self.target.files(), &replacements) {
            tracing::warn!(%error, "cannot store the new OIDC tokens in the kubeconfig; kubectl may need a new login");
        }
    }

    async fn refresh(&self) -> Result<Tokens, String> {
        #[derive(Deserialize)]
        struct Discovery {
            token_endpoint: String,
        }
        let issuer = self.setting("idp-issuer-url").trim_end_matches('/');
        let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
        let Discovery { token_endpoint } = self.ask(discovery, String::new()).await?;
        let [id, secret, token] =
            [self.setting("client-id"), self.setting("client-secret"), &self.newest.refresh_token]
                .map(|text| utf8_percent_encode(text, RESERVED).to_string());
        let post = || Request::post(&token_endpoint).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        let form = format!("grant_type=refresh_token&refresh_token={token}");
        // Providers differ in where they want the client to name itself.
        let in_header = post().header(header::AUTHORIZATION, basic_authorization(&id, &secret));
        let tokens: Tokens = match self.ask(in_header, form.clone()).await {
            Err(_) if secret.is_empty() => self.ask(post(), format!("{form}&client_id={id}")).await?,
            Err(_) => self.ask(post(), format!("{form}&client_id={id}&client_secret={secret}")).await?,
            Ok(tokens) => tokens,
        };
        Some(tokens).filter(|tokens| !tokens.id_token.is_empty()).ok_or_else(|| "its answer has no id_token".into())
    }

    /// No error quotes the answer, which may hold a token.
    async fn ask<T: DeserializeOwned>(&self, head: http::request::Builder, body: String) -> Result<T, String> {
        const AUTHORITY: &str = "idp-certificate-authority";
        let request = head.body(body.into()).map_err(|_| "its address is no URL")?;
        let (url, mut config) = (request.uri().to_string(), kube::Config::new(request.uri().clone()));
        let (data, path) = (self.setting("idp-certificate-authority-data"), self.setting(AUTHORITY));
        config.root_cert = kubeconfig::authorities(AUTHORITY, Some(data), Some(path))?;
        let route = Proxy::choose(request.uri(), None).and_then(|proxy| Route::to(&config, proxy));
        let pool = route.map_err(|error| error.to_string())?.pool(None);
        let exchange = async {
            let response = pool.request(request).await.map_err(|error| root_cause(&error))?;
            if !response.status().is_success() {
                return Err(format!("it answered {}; try logging in again", response.status().as_u16()));
            }
            let body = response.into_body().collect().await.map_err(|error| root_cause(&error))?.to_bytes();
            serde_json::from_slice(&body).map_err(|_| "its answer cannot be read".to_owned())
        };
        let answer = tokio::time::timeout(DEADLINE, exchange).await;
        answer.unwrap_or_else(|_| Err("no answer before the deadline".into())).map_err(|why| format!("{url}: {why}"))
    }
}

fn expiry(token: &str) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Claims {
        exp: f64,
    }
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Claims>(&claims).ok()?.exp as i64).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_used_refresh_token_that_is_still_stored_does_not_come_back() {
        let directory = tempfile::tempdir().unwrap();
        let target = Target { kubeconfig: Some(directory.path().join("gone")), ..Target::default() };
        let stored =
            |id: &str| HashMap::from([("id-token".into(), id.into()), ("refresh-token".into(), "used".into())]);
        let mut oidc = Oidc::new(target, stored("first"));
        assert!(oidc.read_again());
        oidc.keep(Tokens { id_token: "second".into(), refresh_token: "good".into() });
        assert!(!oidc.read_again());
        oidc.settings = stored("third");
        assert!(oidc.read_again());
        assert_eq!([oidc.newest.id_token, oidc.newest.refresh_token], ["third", "good"]);
    }
}
