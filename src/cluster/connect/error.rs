#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no kubeconfig found: pass --kubeconfig, set KUBECONFIG, or try `evenkeel run --sandbox`")]
    NoKubeconfig,
    #[error("cannot use the kubeconfig: {0}; check it with `kubectl config view`")]
    Kubeconfig(String),
    /// It never quotes the value, in which a password may stand anywhere once the syntax is wrong.
    #[error("cannot use the proxy in {setting}: {why}; expected [http|https|socks5://][USER:PASSWORD@]HOST[:PORT]")]
    Proxy { setting: &'static str, why: &'static str },
    #[error("cannot get credentials: {0}")]
    Credentials(String),
    #[error(
        "cannot reach the API server at {server}: {why}; check that the cluster is up and that the context is the right one"
    )]
    Unreachable { server: String, why: String },
    #[error(
        "the API server at {0} does not accept these credentials: log in again, or renew the token in the kubeconfig"
    )]
    Unauthorized(String),
}
