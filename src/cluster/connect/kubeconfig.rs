//! Reads where the cluster is and who the user is.
//!
//! kube's own loader also chooses the proxy. It refuses a `NO_PROXY` that kubectl takes, and lets it overrule
//! `proxy-url`, so the context is looked up here.

use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;
use kube::{
    Config,
    config::{Kubeconfig, KubeconfigError},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::error::ConnectError;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Target {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context in the kubeconfig
    #[arg(long)]
    pub context: Option<String>,
    /// The namespace of named objects, and of the engine's own records [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,
}

pub struct Context {
    /// There is none in a pod.
    pub name: Option<String>,
    pub config: Config,
    pub proxy_url: Option<String>,
}

impl Target {
    /// The kubeconfig's files, of which there are none in a pod.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(paths)) => std::env::split_paths(&paths).collect(),
            (None, None) => {
                Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists()))
            }
        }
    }

    pub(super) fn load(&self) -> Result<Context, ConnectError> {
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None if !self.files().is_empty() => Kubeconfig::read(),
            None if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                let config =
                    Config::incluster().map_err(|error| ConnectError::Kubeconfig(format!("in a pod, {error}")));
                return Ok(Context { name: None, config: config?, proxy_url: None });
            }
            None => return Err(ConnectError::NoKubeconfig),
        };
        let kubeconfig = kubeconfig.map(|kubeconfig| self.without_empty_paths(kubeconfig));
        let context = kubeconfig.map_err(first_line).and_then(|kubeconfig| select(kubeconfig, self.context.clone()));
        context.map_err(ConnectError::Kubeconfig)
    }

    /// An empty path means none, but kube has resolved it to the directory of its file.
    fn without_empty_paths(&self, mut kubeconfig: Kubeconfig) -> Kubeconfig {
        let empty: Vec<_> = self.files().iter().filter_map(|file| Some(file.parent()?.join(""))).collect();
        let clusters = kubeconfig.clusters.iter_mut().filter_map(|one| one.cluster.as_mut());
        let users = kubeconfig.auth_infos.iter_mut().filter_map(|one| one.auth_info.as_mut());
        let of_users =
            users.flat_map(|user| [&mut user.client_certificate, &mut user.client_key, &mut user.token_file]);
        for path in clusters.map(|cluster| &mut cluster.certificate_authority).chain(of_users) {
            path.take_if(|path| empty.iter().any(|empty| empty.as_os_str() == path.as_str()));
        }
        kubeconfig
    }
}

/// A parser's excerpt of the file may show a token.
fn first_line(error: KubeconfigError) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

/// A login in it is dropped, since it is never sent and messages name the server. No error quotes the text.
fn server_url(text: &str) -> Result<Uri, String> {
    let is_http = |scheme: &str| ["https", "http"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
    let parts = text.split_once("://").filter(|(scheme, _)| is_http(scheme));
    let (scheme, rest) = parts.ok_or("`server` must begin with https:// or http://")?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let address = authority.rsplit_once('@').map_or(authority, |(_, address)| address).trim_end_matches(':');
    let url: Uri =
        format!("{scheme}://{address}{path}").parse().map_err(|error| format!("`server` is no URL: {error}"))?;
    // A password with a slash in it ends up as the port.
    let is_sound = url.host().is_some_and(|host| !host.is_empty() && (host == address || url.port().is_some()));
    is_sound.then_some(url).ok_or_else(|| "`server` is no URL: its host or port is invalid".into())
}

fn select(file: Kubeconfig, name: Option<String>) -> Result<Context, String> {
    let name = name.or(file.current_context).ok_or("it has no current context")?;
    let context = file.contexts.into_iter().find(|one| one.name == name).and_then(|one| one.context);
    let context = context.ok_or_else(|| format!("it has no context `{name}`"))?;
    let cluster = file.clusters.into_iter().find(|one| one.name == context.cluster).and_then(|one| one.cluster);
    let cluster = cluster.ok_or_else(|| format!("it has no cluster `{}`", context.cluster))?;
    let user = file.auth_infos.into_iter().find(|one| Some(&one.name) == context.user.as_ref());

    let server = cluster.server.as_deref().ok_or("its cluster has no `server`")?;
    let mut config = Config::new(server_url(server)?);
    config.auth_info = user.and_then(|user| user.auth_info).unwrap_or_default();
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some((&cluster).try_into().map_err(first_line)?);
    }
    let (data, path) = (cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref());
    config.root_cert = authorities("certificate-authority", data, path)?;
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    Ok(Context { name: Some(name), config, proxy_url: cluster.proxy_url.filter(|url| !url.is_empty()) })
}

/// What a kubeconfig gives either in base64 under `KEY-data`, or as a file under `KEY`.
pub fn data_or_file(key: &str, data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    match (data.filter(|data| !data.is_empty()), path.filter(|path| !path.is_empty())) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map(Some)
            .map_err(|_| format!("`{key}-data` is not base64")),
        (None, Some(path)) => {
            std::fs::read(path).map(Some).map_err(|error| format!("cannot read the {key} {path}: {error}"))
        }
        (None, None) => Ok(None),
    }
}

/// The certificates to trust, in DER. `None` stands for those of the system.
pub fn authorities(key: &str, data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<Vec<u8>>>, String> {
    let Some(pem) = data_or_file(key, data, path)? else { return Ok(None) };
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|one| one.map(|der| der.to_vec()));
    certificates.collect::<Result<_, _>>().map(Some).map_err(|_| format!("the {key} is not PEM"))
}
