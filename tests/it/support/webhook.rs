//! A mutating admission webhook on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivatePkcs8KeyDer};
use serde_json::{Value, json};

/// Serves the JSON patch that `mutate` gives for each object. Returns the webhook's `clientConfig`.
#[expect(deprecated, reason = "it takes the one provider that is built in")]
pub fn serve(mutate: fn(&Value) -> Value) -> Value {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config =
        ServerConfig::builder().with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key.into());
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            std::thread::spawn(move || answer(BufReader::new(stream), mutate));
        }
    });
    json!({"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())})
}

fn answer(mut stream: BufReader<StreamOwned<ServerConnection, TcpStream>>, mutate: fn(&Value) -> Value) -> Option<()> {
    let headers: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut body = vec![0; headers.iter().find_map(|line| line.strip_prefix("Content-Length: "))?.parse().ok()?];
    stream.read_exact(&mut body).ok()?;
    let mut review: Value = serde_json::from_slice(&body).ok()?;
    let request = review["request"].take();
    let patch = BASE64_STANDARD.encode(mutate(&request["object"]).to_string());
    review["response"] = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    let (stream, length) = (stream.get_mut(), review.to_string().len());
    let response = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{review}"
    );
    stream.write_all(response.as_bytes()).and_then(|()| stream.flush()).ok()
}
