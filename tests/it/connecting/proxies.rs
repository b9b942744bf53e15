use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::{kubeconfig, server_address, status};
use crate::support::{
    tunnel::{Tunnel, closed_port},
    *,
};

/// Go takes neither for loopback, though both lead there.
const NAME: &str = "LOCALHOST";
const ADDRESS: &str = "0.0.0.0";

#[tokio::test]
async fn a_proxy_is_used_when_and_as_kubectl_uses_it() {
    let world = World::new().await;
    let server = server_address(&world);
    let tunnel = Tunnel::to(server).await;
    let fill = |text: &str| text.replace("$P", &tunnel.address.to_string()).replace("$N", &server.port().to_string());
    let (direct, anonymous, logged_in) = (None, Some(""), Some("me:p@ss/"));
    for (host, proxy_url, variables, expected) in [
        (NAME, "", "HTTPS_PROXY=http://$P", anonymous),
        (NAME, "", "HTTPS_PROXY=;https_proxy=me:p%40ss%2F@$P", logged_in),
        (NAME, "", "HTTPS_PROXY=socks5://me:p%40ss%2F@$P", logged_in),
        (NAME, "", "HTTP_PROXY=$P;ALL_PROXY=$P", direct),
        ("127.0.0.1", "", "HTTPS_PROXY=$P", direct),
        ("localhost", "", "HTTPS_PROXY=ftp://$P", direct),
        (NAME, "", "HTTPS_PROXY=$P;no_proxy=, a b,,10.0.0.0/99, LocalHost:$N ,", direct),
        (NAME, "", "HTTPS_PROXY=$P;NO_PROXY=.localhost,*.localhost,host,localhost:1,a localhost;no_proxy=*", anonymous),
        (NAME, "", "HTTPS_PROXY=$P;NO_PROXY=a,*", direct),
        (ADDRESS, "", "HTTPS_PROXY=$P;NO_PROXY=0.1.2.3/8", direct),
        (ADDRESS, "", "HTTPS_PROXY=$P;NO_PROXY=0.0.0.0:$N", direct),
        (ADDRESS, "", "HTTPS_PROXY=$P;NO_PROXY=0.0.0.0:1,1.0.0.0/8,::/0", anonymous),
        ("127.0.0.1", "http://$P", "HTTPS_PROXY=other:word@$P;NO_PROXY=*", anonymous),
        ("127.0.0.1", "https://me:p%40ss%2F@$P", "NO_PROXY=,", logged_in),
        ("127.0.0.1", "socks5://$P", "NO_PROXY=127.0.0.1", anonymous),
    ] {
        let path = kubeconfig(&world, &format!("https://{host}:{}", server.port()), |cluster, _| {
            let own = BASE64_STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap()).unwrap();
            cluster["certificate-authority-data"] =
                BASE64_STANDARD.encode([&own, tunnel.certificate.as_bytes()].concat()).into();
            (cluster["proxy-url"], cluster["tls-server-name"]) = (fill(proxy_url).into(), "127.0.0.1".into());
        });
        let mut kubectl = std::process::Command::new(evenkeel::sandbox::locate("kubectl").unwrap());
        kubectl
            .env_clear()
            .env("HOME", world.directory.path().join(".home"))
            .args(["get", "--raw=/api", "--kubeconfig"])
            .arg(&path);
        for mut command in [kubectl, status(&world, &path)] {
            command.envs(fill(variables).split(';').filter_map(|pair| pair.split_once('=')));
            let what = format!("{command:?} for {host} with `{proxy_url}`");
            let output = execute(command).await;
            assert_eq!((output.code, tunnel.take_login().as_deref()), (Some(0), expected), "{what}: {}", output.stderr);
        }
    }
}

#[tokio::test]
async fn the_engine_works_through_a_proxy_as_every_identity() {
    let world = World::with(&format!("{ONE_CHILD}\n    serviceAccount: {{namespace: $ID, name: tenant}}")).await;
    world.kubectl("create rolebinding tenant --clusterrole=cluster-admin --serviceaccount=$ID:tenant").await.exits(0);
    // Nothing answers at the server's address, so whatever went around the proxy would fail.
    let (tunnel, (_socket, nowhere)) = (Tunnel::to(server_address(&world)).await, closed_port());
    let path = kubeconfig(&world, &format!("https://{nowhere}"), |cluster, _| {
        cluster["proxy-url"] = format!("http://{}", tunnel.address).into();
    });
    let _engine = Engine::spawn(&path, &world.id, &[world.rules(), "--leader-elect"]);
    world.thing("a", "{value: 1}").await;
    world.is("Thing/a", "Ready").await;
}

#[tokio::test]
async fn a_bad_or_dead_proxy_is_named_without_its_password() {
    let (world, (_socket, dead)) = (World::new().await, closed_port());
    let path = kubeconfig(&world, &format!("https://{NAME}:{}", server_address(&world).port()), |_, _| {});
    // The number in this message differs between systems.
    let refused = std::net::TcpStream::connect(dead).unwrap_err();
    for (url, expected) in [
        (format!("me:secret@{dead}"), format!("{refused}, through the proxy http://{dead} from https_proxy")),
        (format!("socks5://me:secret@{dead}"), format!("through the proxy socks5://{dead} from https_proxy")),
        (format!("ftp://me:secret@{dead}"), "cannot use the proxy in https_proxy: its scheme is unknown".into()),
        ("http://me:secret".into(), "cannot use the proxy in https_proxy: its port is no number".into()),
    ] {
        let mut command = status(&world, &path);
        command.env("https_proxy", url);
        let said = execute(command).await.exits(1).stderr;
        assert!(said.contains(&expected) && !said.contains("secret") && said.lines().count() == 1, "{said}");
    }
}
