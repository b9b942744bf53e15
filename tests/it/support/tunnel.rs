//! A forward proxy on loopback. Whatever it is asked for, it leads to one address.

use std::{io, net::SocketAddr, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket, TcpStream},
};
use tokio_rustls::TlsAcceptor;

const TLS_HANDSHAKE: u8 = 22;
const SOCKS_VERSION: u8 = 5;

/// It speaks HTTP, HTTPS and SOCKS 5 on one port.
pub struct Tunnel {
    pub address: SocketAddr,
    /// In PEM.
    pub certificate: String,
    logins: Arc<Mutex<Vec<String>>>,
}

/// For 127.0.0.1, with its certificate in PEM.
#[expect(deprecated, reason = "it takes the one provider that is built in")]
pub fn tls_server() -> (TlsAcceptor, String) {
    let mut parameters = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    parameters.distinguished_name.push(rcgen::DnType::CommonName, "a test's server");
    let key = rcgen::KeyPair::generate().unwrap();
    let (certificate, key) = (parameters.self_signed(&key).unwrap(), PrivatePkcs8KeyDer::from(key.serialize_der()));
    let config =
        ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate.der().clone()], key.into());
    (Arc::new(config.unwrap()).into(), certificate.pem())
}

/// Bound but not listening, so that connections are refused and the port stays ours.
pub fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

impl Tunnel {
    pub async fn to(upstream: SocketAddr) -> Self {
        let (listener, (tls, certificate)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), tls_server());
        let tunnel = Self { address: listener.local_addr().unwrap(), certificate, logins: Arc::default() };
        let logins = tunnel.logins.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, logins) = (tls.clone(), logins.clone());
                tokio::spawn(async move {
                    let mut first = [0];
                    stream.peek(&mut first).await?;
                    match first {
                        [TLS_HANDSHAKE] => relay(tls.accept(stream).await?, upstream, &logins).await,
                        _ => relay(stream, upstream, &logins).await,
                    }
                });
            }
        });
        tunnel
    }

    /// The `user:password` of the last connection since the last call, which is empty if it gave none.
    pub fn take_login(&self) -> Option<String> {
        std::mem::take(&mut *self.logins.lock()).pop()
    }
}

async fn relay(
    client: impl AsyncRead + AsyncWrite + Unpin,
    upstream: SocketAddr,
    logins: &Mutex<Vec<String>>,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let is_socks = client.fill_buf().await?.first() == Some(&SOCKS_VERSION);
    let login = if is_socks { greet_by_socks(&mut client).await? } else { greet_by_http(&mut client).await? };
    logins.lock().push(login);
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await?).await.map(drop)
}

async fn greet_by_http(client: &mut (impl AsyncBufRead + AsyncWrite + Unpin)) -> io::Result<String> {
    let (mut line, mut login) = (String::new(), vec![]);
    while client.read_line(&mut line).await? > 2 {
        if line.to_lowercase().starts_with("proxy-authorization: basic ") {
            login = BASE64_STANDARD.decode(line.split_whitespace().last().unwrap()).unwrap();
        }
        line.clear();
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    client.flush().await?;
    Ok(String::from_utf8(login).unwrap())
}

async fn greet_by_socks(client: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<String> {
    const PASSWORD: u8 = 2;
    async fn counted(client: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; client.read_u8().await?.into()];
        client.read_exact(&mut bytes).await.map(|_| bytes)
    }
    client.read_u8().await?;
    let (has_password, mut login) = (counted(client).await?.contains(&PASSWORD), vec![]);
    client.write_all(&[SOCKS_VERSION, if has_password { PASSWORD } else { 0 }]).await?;
    if has_password {
        client.read_u8().await?;
        login = [counted(client).await?, counted(client).await?].join(&b':');
        client.write_all(&[1, 0]).await?;
    }
    // The request ends in its kind of address, then an IPv4 address or a name, and the port.
    match client.read_u32().await? & 0xff {
        1 => _ = client.read_u32().await?,
        _ => _ = counted(client).await?,
    }
    client.read_u16().await?;
    client.write_all(&[SOCKS_VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    Ok(String::from_utf8(login).unwrap())
}
