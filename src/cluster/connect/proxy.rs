//! Chooses the proxy for a server as kubectl does.

use std::fmt;

use http::{Uri, uri::Authority};
use percent_encoding::percent_decode_str;

use super::{error::ConnectError, no_proxy};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http,
    Https,
    Socks5,
}

/// It has no `Debug`, and shows itself without its user and password.
#[derive(Clone)]
pub struct Proxy {
    pub protocol: Protocol,
    /// With a port, and without the user.
    pub address: Uri,
    /// The user and the password.
    pub login: Option<(String, String)>,
    setting: &'static str,
}

/// The first of these variables that is not empty.
fn variable(names: [&'static str; 2]) -> Option<(&'static str, String)> {
    names.into_iter().find_map(|name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?)))
}

impl Proxy {
    /// A kubeconfig's `proxy-url` holds for loopback too, and whatever `NO_PROXY` says.
    pub fn choose(server: &Uri, proxy_url: Option<&str>) -> Result<Option<Self>, ConnectError> {
        let is_plain = server.scheme_str() == Some("http");
        let names = if is_plain { ["HTTP_PROXY", "http_proxy"] } else { ["HTTPS_PROXY", "https_proxy"] };
        let named = proxy_url.map(|url| ("the kubeconfig's proxy-url", url.to_owned()));
        let chosen = named.or_else(|| variable(names).filter(|_| !Self::is_bypassed_for(server)));
        let parse = |(setting, url): (_, String)| {
            Self::parse(setting, &url).map_err(|why| ConnectError::Proxy { setting, why })
        };
        chosen.map(parse).transpose()
    }

    pub fn is_bypassed_for(server: &Uri) -> bool {
        no_proxy::exempts(&variable(["NO_PROXY", "no_proxy"]).unwrap_or_default().1, server)
    }

    fn parse(setting: &'static str, url: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let (scheme, protocol, usual_port) = match scheme.to_lowercase().as_str() {
            "http" => ("http", Protocol::Http, 80),
            "https" => ("https", Protocol::Https, 443),
            "socks5" | "socks5h" => ("socks5", Protocol::Socks5, 1080),
            _ => return Err("its scheme is unknown"),
        };
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let place = place.split('/').next().unwrap_or_default();
        let authority = place.parse::<Authority>().ok().filter(|authority| !authority.host().is_empty());
        let host = authority.as_ref().ok_or("it names no valid host")?.host();
        let port: u16 = match place.strip_prefix(host).and_then(|rest| rest.strip_prefix(':')) {
            None | Some("") => usual_port,
            Some(port) => port.parse().map_err(|_| "its port is no number up to 65535")?,
        };
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Ok(Self {
            protocol,
            address: format!("{scheme}://{host}:{port}").parse().map_err(|_| "it names no valid host")?,
            login: login.map(|(user, password)| (decoded(user), decoded(password))),
            setting,
        })
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy {} from {}", self.address.to_string().trim_end_matches('/'), self.setting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_leave_out_its_scheme_and_port_and_hold_any_password() {
        for (url, address, login) in [
            ("proxy.example:3128", "http://proxy.example:3128/", None),
            (" HTTP://proxy.example/ ", "http://proxy.example:80/", None),
            ("https://[2001:db8::1]", "https://[2001:db8::1]:443/", None),
            ("socks5h://me@proxy.example", "socks5://proxy.example:1080/", Some(("me", ""))),
            ("a%5Cb:p@s/s:%25@proxy.example:1", "http://proxy.example:1/", Some((r"a\b", "p@s/s:%"))),
        ] {
            let proxy = Proxy::parse("X", url).unwrap();
            assert_eq!(proxy.address, address);
            assert_eq!(proxy.login, login.map(|(user, password)| (user.to_owned(), password.to_owned())));
        }
        for url in ["ftp://a", "http://", "http://me:secret", "a:65536", "http://me:secret@", "a b", "[::1", ":1"] {
            assert!(Proxy::parse("X", url).is_err(), "{url}");
        }
    }
}
