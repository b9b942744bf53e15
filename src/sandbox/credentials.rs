use std::{fs, io, path::Path, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{Error, doing};

pub struct Credentials {
    pub token: String,
    certificate: rcgen::Certificate,
}

#[expect(deprecated, reason = "kube uses ring too, and the downloads are public and checked by hash")]
pub fn tls(roots: RootCerts) -> TlsConfig {
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(roots)
        .build()
}

impl Credentials {
    pub fn write(directory: &Path) -> Result<Self, Error> {
        Self::generate(directory).map_err(doing("make the sandbox's keys"))
    }

    fn generate(directory: &Path) -> io::Result<Self> {
        let server = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "localhost".to_owned()])
            .map_err(io::Error::other)?;
        let accounts = rcgen::KeyPair::generate().map_err(io::Error::other)?;
        // Whoever can read the directory can sign a client certificate with this, to try another user.
        let (mut authority, signer) =
            (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().map_err(io::Error::other)?);
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "clients");
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let token = format!("{:032x}", u128::from_ne_bytes(secret));
        for (name, content) in [
            ("tls.crt", server.cert.pem()),
            ("tls.key", server.signing_key.serialize_pem()),
            ("clients.crt", authority.self_signed(&signer).map_err(io::Error::other)?.pem()),
            ("clients.key", signer.serialize_pem()),
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
        ] {
            fs::write(directory.join(name), content)?;
        }
        Ok(Self { token, certificate: server.cert })
    }

    pub fn certificate(&self) -> Vec<u8> {
        self.certificate.der().to_vec()
    }

    pub fn kubeconfig(&self, url: &str, token: &str) -> String {
        let authority = BASE64_STANDARD.encode(self.certificate.pem());
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": {"server": url, "certificate-authority-data": authority}}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox", "namespace": "default"}}],
        });
        format!("{config:#}\n")
    }

    /// A client that trusts this server alone, and never goes through a proxy.
    pub fn agent(&self) -> ureq::Agent {
        let roots = RootCerts::new_with_certs(&[Certificate::from_der(self.certificate.der()).to_owned()]);
        ureq::Agent::config_builder()
            .tls_config(tls(roots))
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(5)))
            .build()
            .into()
    }
}
