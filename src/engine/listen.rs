//! Where the HTTP server listens.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    str::FromStr,
};

use socket2::{Domain, Socket, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listen {
    At(SocketAddr),
    /// This port on all addresses, in whichever of IPv4 and IPv6 the machine has.
    Everywhere(u16),
}

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let everywhere = || Some(Self::Everywhere(text.strip_prefix(':')?.parse().ok()?));
        text.parse().ok().map(Self::At).or_else(everywhere).ok_or("expected 127.0.0.1:8080, [::1]:8080 or :8080")
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(address) => address.fmt(f),
            Self::Everywhere(port) => write!(f, ":{port}"),
        }
    }
}

impl Listen {
    pub fn bind(self) -> io::Result<TcpListener> {
        match self {
            Self::At(address) => TcpListener::bind(address),
            Self::Everywhere(port) => {
                or_ipv4(in_both_families((Ipv6Addr::UNSPECIFIED, port).into()), (Ipv4Addr::UNSPECIFIED, port).into())
            }
        }
    }
}

fn in_both_families(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::IPV6, Type::STREAM, None)?;
    // The system's default may be to leave IPv4 out.
    socket.set_only_v6(false)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(128)?;
    Ok(socket.into())
}

/// A kernel without IPv6 fails in several ways. A port that is taken is none of them.
fn or_ipv4(attempt: io::Result<TcpListener>, address: SocketAddr) -> io::Result<TcpListener> {
    match attempt {
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => TcpListener::bind(address),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_alone_means_all_addresses() {
        assert_eq!(":8080".parse(), Ok(Listen::Everywhere(8080)));
        for text in ["0.0.0.0:8080", "[::]:8080", "[::1]:0", ":1"] {
            assert_eq!(text.parse::<Listen>().unwrap().to_string(), text);
        }
        for text in ["8080", ":", ":65536", "::8080", "localhost:8080"] {
            assert!(text.parse::<Listen>().is_err(), "{text}");
        }
    }

    #[test]
    fn ipv4_gets_through_with_and_without_ipv6_but_a_taken_port_is_an_error() {
        let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let with_ipv6 = in_both_families((Ipv4Addr::LOCALHOST.to_ipv6_mapped(), 0).into());
        for attempt in [with_ipv6, Err(io::ErrorKind::Unsupported.into())] {
            let listener = or_ipv4(attempt, loopback).unwrap();
            std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, listener.local_addr().unwrap().port())).unwrap();
        }
        assert!(or_ipv4(Err(io::ErrorKind::AddrInUse.into()), loopback).is_err());
    }
}
