//! Which servers are reached without the environment's proxy, by the rules of Go and so of kubectl.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

/// `list` is the value of `NO_PROXY`. An entry that makes no sense matches nothing.
pub fn exempts(list: &str, server: &Uri) -> bool {
    let host = without_brackets(server.host().unwrap_or_default());
    let address = host.parse().ok().map(|address: IpAddr| address.to_canonical());
    if host == "localhost" || address.is_some_and(|address| address.is_loopback()) {
        return true;
    }
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 }).to_string();
    let host = host.to_lowercase();
    list.to_lowercase().split(',').map(str::trim).any(|entry| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return address.is_some_and(|address| network.contains(&address));
        }
        let (name, only_port) = split_port(entry);
        let is_the_host = match address {
            Some(address) => name.parse().is_ok_and(|named: IpAddr| named.to_canonical() == address),
            None => is_in_domain(&host, name),
        };
        entry == "*" || is_the_host && (only_port.is_empty() || only_port == port)
    })
}

fn without_brackets(host: &str) -> &str {
    host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host)
}

/// The colons of an IPv6 address without brackets set off no port.
fn split_port(entry: &str) -> (&str, &str) {
    match entry.rsplit_once(':') {
        Some((name, port)) if name.ends_with(']') || !name.contains(':') => (without_brackets(name), port),
        _ => (entry, ""),
    }
}

/// `a.io` is that name and all below it. `.a.io` and `*.a.io` are only those below it.
fn is_in_domain(host: &str, domain: &str) -> bool {
    match domain.strip_prefix("*.").or_else(|| domain.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The integration tests compare with kubectl, for the servers that can be had on loopback.
    #[test]
    fn loopback_domains_and_ipv6_addresses_are_told_in_every_spelling() {
        for (list, server, is_exempt) in [
            ("", "https://localhost:6443", true),
            ("", "https://127.9.9.9", true),
            ("", "https://[::1]:6443", true),
            ("", "https://[::ffff:127.0.0.1]", true),
            ("", "https://localhost.example", false),
            ("2001:db8::/32", "https://[2001:db8::1]", true),
            ("2001:db8::/32", "https://[2001:db9::1]", false),
            ("2001:DB8:0::1", "https://[2001:db8::1]:6443", true),
            ("[2001:db8::1]:443", "https://[2001:db8::1]", true),
            ("[2001:db8::1]:443", "https://[2001:db8::1]:6443", false),
            ("0.0.0.0/0", "https://[2001:db8::1]", false),
            ("a.example", "https://k8s.A.example", true),
            ("a.example", "https://k8sa.example", false),
            (".a.example", "https://k8s.a.example", true),
            ("*.a.example:443", "https://k8s.a.example", true),
            ("a.example:80", "http://a.example", true),
            (",, ,:,[,]:,/,:443", "https://a.example.", false),
        ] {
            assert_eq!(exempts(list, &server.parse().unwrap()), is_exempt, "{list} and {server}");
        }
    }
}
