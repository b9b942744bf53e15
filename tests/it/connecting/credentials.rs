use std::{convert::Infallible, fs, path::PathBuf, sync::Arc};

use base64::{
    Engine as _,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use rcgen::{KeyPair, PublicKeyData, SigningKey};

use super::{kubeconfig, status};
use crate::support::{tunnel::tls_server, *};

/// It uses three clients: the engine's own, the account's, and under `--leader-elect` the election's.
async fn with_an_account() -> World {
    let world = World::with(&format!("{ONE_CHILD}\n    serviceAccount: {{namespace: $ID, name: tenant}}")).await;
    world.kubectl("create rolebinding tenant --clusterrole=cluster-admin --serviceaccount=$ID:tenant").await.exits(0);
    world.thing("a", "{value: 1}").await;
    world
}

/// A plugin that prints what [`offer`] has last been given, and counts its runs.
fn with_plugin(world: &World, server: &str, script: &str) -> PathBuf {
    let script = format!("cd {}; echo >> .runs; {script}", world.rules());
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script]});
    kubeconfig(world, server, |_, user| *user = json!({"exec": exec}))
}

const PRINT: &str = "/bin/cat .credential";

fn offer(world: &World, status: Value) {
    world.write(".credential", &json!({"kind": "ExecCredential", "status": status}).to_string());
}

fn runs(world: &World) -> usize {
    fs::read(world.directory.path().join(".runs")).unwrap().len()
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, short @ ..128] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [vec![tag], length, content].concat()
}

/// A client certificate of version 1 and its key, in PEM. It is put together here, since rcgen and newer versions of
/// openssl make only version 3.
fn certificate(world: &World, group: &str) -> (String, String) {
    const SEQUENCE: u8 = 0x30;
    const COMMON_NAME: u8 = 3;
    const ORGANISATION: u8 = 10;
    let part = |id: u8, text: &str| {
        der(0x31, &[&der(SEQUENCE, &[&der(6, &[&[0x55, 4, id]]), &der(0x0c, &[text.as_bytes()])])])
    };
    let ecdsa_with_sha384 = der(SEQUENCE, &[&der(6, &[&[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 3]])]);
    let (serial, key) = (der(2, &[&[1]]), KeyPair::generate().unwrap());
    let issuer = der(SEQUENCE, &[&part(COMMON_NAME, "clients")]);
    let validity = der(SEQUENCE, &[&der(0x17, &[b"200101000000Z"]), &der(0x18, &[b"29990101000000Z"])]);
    let subject = der(SEQUENCE, &[&part(ORGANISATION, group), &part(COMMON_NAME, "someone")]);
    let body =
        der(SEQUENCE, &[&serial, &ecdsa_with_sha384, &issuer, &validity, &subject, &key.subject_public_key_info()]);
    let signer =
        KeyPair::from_pem(&fs::read_to_string(world.sandbox.directory().join("clients.key")).unwrap()).unwrap();
    let signature = der(3, &[&[0], &signer.sign(&body).unwrap()]);
    let whole = BASE64_STANDARD.encode(der(SEQUENCE, &[&body, &ecdsa_with_sha384, &signature]));
    (format!("-----BEGIN CERTIFICATE-----\n{whole}\n-----END CERTIFICATE-----\n"), key.serialize_pem())
}

#[tokio::test]
async fn a_client_certificate_of_version_1_and_a_token_file_with_a_newline_log_in() {
    let world = World::new().await;
    let (chain, key) = certificate(&world, "system:masters");
    world.write(".key", &key);
    world.write(".token", &format!("{}\n", world.sandbox.token()));
    for given in [
        json!({"client-certificate-data": BASE64_STANDARD.encode(chain), "client-key": ".key"}),
        json!({"tokenFile": ".token"}),
    ] {
        execute(status(&world, &kubeconfig(&world, &world.sandbox.url(), |_, user| *user = given))).await.exits(0);
    }
}

#[tokio::test]
async fn empty_stale_and_spare_settings_are_passed_over_as_by_kubectl() {
    let world = World::new().await;
    let token = world.sandbox.token();
    world.write(".key", &certificate(&world, "nobodies").1);
    world.write(".token", token);
    offer(&world, json!({"token": token, "expirationTimestamp": "9999-12-31T23:59:59Z"}));
    execute(status(&world, &with_plugin(&world, &world.sandbox.url(), PRINT))).await.exits(0);
    for given in [
        json!({"token": "stale", "tokenFile": ".token"}),
        json!({"token": token, "client-key": ".key"}),
        json!({"token": token, "username": "", "password": "", "tokenFile": "", "client-certificate": ""}),
    ] {
        let path = kubeconfig(&world, &world.sandbox.url(), |cluster, user| {
            *cluster =
                json!({"server": cluster["server"], "certificate-authority": "", "insecure-skip-tls-verify": true});
            *user = given;
        });
        execute(status(&world, &path)).await.exits(0);
    }
}

#[tokio::test]
async fn no_message_quotes_a_password_in_the_servers_address() {
    let world = World::new().await;
    for (start, expected) in [
        ("https://me:secret@", "does not accept these credentials"),
        ("https://127.0.0.1:secret/x@", "`server` is no URL"),
        ("me:secret@", "must begin with https://"),
        ("", "must begin with https://"),
    ] {
        let path = kubeconfig(&world, &world.sandbox.url(), |cluster, user| {
            cluster["server"] = world.sandbox.url().replace("https://", start).into();
            *user = json!({"token": "wrong"});
        });
        let said = execute(status(&world, &path)).await.exits(1).stderr;
        assert!(said.contains(expected) && !said.contains("secret"), "{said}");
    }
}

#[tokio::test]
async fn a_slow_plugin_is_named_in_the_log_and_still_heard() {
    let world = World::with(ONE_CHILD).await;
    world.thing("a", "{value: 1}").await;
    offer(&world, json!({"token": world.sandbox.token()}));
    let script = format!("while [ -e .runs ] && [ ! -e .go ]; do /bin/sleep 0.1; done; {PRINT}");
    let engine = Engine::spawn(&with_plugin(&world, &world.sandbox.url(), &script), &world.id, &[world.rules()]);
    engine.logs("still waiting for credentials").await;
    world.write(".go", "");
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn a_plugins_token_or_certificate_is_renewed_for_every_client_as_it_expires() {
    let run = async |is_token: bool| {
        let world = with_an_account().await;
        let proof = |token: &str, group: &str, expiry: jiff::Timestamp| {
            let (chain, key) = certificate(&world, group);
            let by_certificate = json!({"clientCertificateData": chain, "clientKeyData": key});
            let mut status = if is_token { json!({"token": token}) } else { by_certificate };
            status["expirationTimestamp"] = expiry.to_string().into();
            status
        };
        // The server knows this user, who may do nothing. So no 401 tells the engine to ask again.
        offer(&world, proof(&world.token("nobody").await, "nobodies", jiff::Timestamp::now()));
        let path = with_plugin(&world, &world.sandbox.url(), PRINT);
        let engine = Engine::spawn(&path, &world.id, &[world.rules(), "--leader-elect"]);
        engine.logs("cannot list resource \\\"leases\\\"").await;
        offer(&world, proof(world.sandbox.token(), "system:masters", "2999-01-01T00:00:00Z".parse().unwrap()));
        world.is("Thing/a", "Ready").await;
    };
    tokio::join!(run(true), run(false));
}

#[tokio::test]
async fn a_401_runs_the_plugin_once_for_all_clients_and_fails_no_request() {
    let world = with_an_account().await;
    let token = world.token("engine").await;
    world
        .kubectl("create clusterrolebinding $ID --clusterrole=cluster-admin --serviceaccount=$ID:engine")
        .await
        .exits(0);
    offer(&world, json!({"token": token}));
    let path = with_plugin(&world, &world.proxy.url, PRINT);
    let engine = Engine::spawn(&path, &world.id, &[world.rules(), "--leader-elect"]);
    world.is("Thing/a", "Ready").await;
    assert_eq!(runs(&world), 1);

    // Only the new token has any rights from now on.
    offer(&world, json!({"token": world.sandbox.token()}));
    world.fail("PATCH configmaps/a", Fault::Refuse(401), 1);
    world.thing("a", "{value: 2}").await;
    world.field("ConfigMap/a", "/data/value", "2").await;
    world.delete("ClusterRoleBinding/$ID").await;
    world.take_requests();
    world.thing("a", "{value: 3}").await;
    world.field("ConfigMap/a", "/data/value", "3").await;
    world.requests_until(|all| all.iter().any(|one| one.path.contains("/leases/") && one.code == Some(200))).await;
    assert_eq!((runs(&world), engine.lines_with("injected fault")), (2, vec![]));
}

#[tokio::test]
async fn a_stale_credential_at_the_start_is_replaced_and_a_broken_plugin_is_not_quoted() {
    let world = World::new().await;
    let (chain, key) = certificate(&world, "system:masters");
    offer(&world, json!({"clientCertificateData": chain, "clientKeyData": key}));
    let stale_at_first = format!(r#"[ -e .ran ] && exec {PRINT}; : > .ran; echo '{{"status": {{"token": "old"}}}}'"#);
    execute(status(&world, &with_plugin(&world, &world.sandbox.url(), &stale_at_first))).await.exits(0);
    for (script, expected) in [
        (r#"echo '{"status": {"token": "secret"}}'; exit 3"#, "the plugin /bin/sh failed with exit status: 3"),
        (r#"echo '{"status": "secret"'"#, "printed no ExecCredential"),
        (r#"echo '{"status": {"token": "secret", "expirationTimestamp": "secret"}}'"#, "not RFC 3339"),
        (r#"printf %s '{"status": {"token": "a\nsecret"}}'"#, "a character that no header may"),
        (r#"echo '{"status": {"clientCertificateData": "secret", "clientKeyData": "secret"}}'"#, "is not PEM"),
        (r#"echo '{"status": {"token": "secret"}}'"#, "does not accept these credentials"),
    ] {
        let said = execute(status(&world, &with_plugin(&world, &world.sandbox.url(), script))).await.exits(1).stderr;
        assert!(said.contains(expected) && !said.contains("secret") && said.lines().count() == 1, "{said}");
    }
}

/// An OIDC provider that takes each refresh token once: `r:0`, then `r:1`. It wants the client's name in the body.
/// Gives its URL, its certificate, and how many tokens it has issued.
async fn provider(id_tokens: Vec<String>) -> (String, String, Arc<Mutex<usize>>) {
    let (listener, (tls, certificate)) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), tls_server());
    let (url, issued) = (format!("https://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(0)));
    let known = (url.clone(), id_tokens, issued.clone());
    let service = hyper::service::service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let ((url, id_tokens, issued), (head, body)) = (known.clone(), request.into_parts());
        async move {
            let (form, mut issued) = (body.collect().await.unwrap().to_bytes(), issued.lock());
            let has = |pair: &str| form.split(|byte| *byte == b'&').any(|one| one == pair.as_bytes());
            let (code, answer) = match head.uri.path() {
                "/.well-known/openid-configuration" => (200, json!({"token_endpoint": format!("{url}/token")})),
                "/token" if has(&format!("refresh_token=r%3A{issued}")) && has("client_id=kube") => {
                    *issued += 1;
                    (
                        200,
                        json!({"access_token": "unused", "id_token": id_tokens[*issued - 1], "refresh_token": format!("r:{issued}")}),
                    )
                }
                _ => (400, json!({"error": "invalid_grant", "error_description": "secret"})),
            };
            Ok::<_, Infallible>(http::Response::builder().status(code).body(answer.to_string()).unwrap())
        }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = hyper_util::rt::TokioIo::new(tls.accept(stream).await.unwrap());
            tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, service.clone()));
        }
    });
    (url, certificate, issued)
}

#[tokio::test]
async fn oidc_tokens_are_refreshed_once_and_in_turn_with_kubectl() {
    let world = with_an_account().await;
    // A service account's token is a JWT that the server takes.
    let id_tokens = vec![world.token("one").await, world.token("two").await, world.token("three").await];
    let binding = "create clusterrolebinding $ID --clusterrole=cluster-admin --group=system:serviceaccounts:$ID";
    world.kubectl(binding).await.exits(0);
    let (issuer, authority, issued) = provider(id_tokens.clone()).await;
    let expired = format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#));
    let write = |refresh_token: &str| {
        let config = json!({
            "idp-issuer-url": issuer, "idp-certificate-authority-data": BASE64_STANDARD.encode(&authority),
            "client-id": "kube", "id-token": expired, "refresh-token": refresh_token,
        });
        kubeconfig(&world, &world.proxy.url, |_, user| {
            *user = json!({"auth-provider": {"name": "oidc", "config": config}})
        })
    };
    let said = execute(status(&world, &write("secret"))).await.exits(1).stderr;
    assert!(said.contains("it answered 400; try logging in again") && !said.contains("secret"), "{said}");

    let path = write("r:0");
    let before = fs::read_to_string(&path).unwrap();
    let _engine = Engine::spawn(&path, &world.id, &[world.rules(), "--leader-elect"]);
    world.is("Thing/a", "Ready").await;
    let after = before.replace(&expired, &id_tokens[0]).replace("r:0", "r:1");
    assert_eq!((*issued.lock(), fs::read_to_string(&path).unwrap()), (1, after.clone()));

    // kubectl sends no credentials without TLS. It uses up the stored token, and stores the next.
    fs::write(&path, after.replace(&id_tokens[0], &expired).replace(&world.proxy.url, &world.sandbox.url())).unwrap();
    let mut kubectl = std::process::Command::new(evenkeel::sandbox::locate("kubectl").unwrap());
    kubectl
        .env_clear()
        .env("HOME", world.directory.path().join(".home"))
        .args(["get", "--raw=/api", "--kubeconfig"])
        .arg(&path);
    execute(kubectl).await.exits(0);
    assert_eq!(*issued.lock(), 2);
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(&id_tokens[1], &expired)).unwrap();
    world.fail("PATCH configmaps/a", Fault::Refuse(401), 1);
    world.thing("a", "{value: 2}").await;
    world.field("ConfigMap/a", "/data/value", "2").await;
    assert!(*issued.lock() == 3 && fs::read_to_string(&path).unwrap().contains(r#"refresh-token: "r:3""#));
}
