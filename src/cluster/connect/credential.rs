//! What proves the user's identity for a while. No error here quotes its input.

use std::sync::Arc;

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use rustls::{
    InconsistentKeys,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

/// The most time that a renewal gets before the old credential expires.
const HEAD_START: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Default)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<Arc<CertifiedKey>>,
    pub renew_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

impl Credential {
    pub fn expiring(self, expires_at: Option<Timestamp>) -> Self {
        let ahead = |end: Timestamp| (end.duration_since(Timestamp::now()) / 2).clamp(SignedDuration::ZERO, HEAD_START);
        Self { renew_at: expires_at.map(|end| end - ahead(end)), expires_at, ..self }
    }

    pub fn chain(&self) -> &[CertificateDer<'static>] {
        self.certificate.as_ref().map_or(&[], |certificate| &certificate.cert)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.authorization == other.authorization && self.chain() == other.chain()
    }
}

pub fn header(text: String) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::try_from(text).map_err(|_| "the token holds a character that no header may")?;
    value.set_sensitive(true);
    Ok(value)
}

pub fn bearer(token: &str) -> Result<HeaderValue, String> {
    header(format!("Bearer {}", token.trim()))
}

/// Both are PEM.
pub fn certificate(chain: Option<&[u8]>, key: Option<&[u8]>) -> Result<Option<Arc<CertifiedKey>>, String> {
    let (chain, key) = match (chain, key) {
        (Some(chain), Some(key)) => (chain, key),
        (None, None) => return Ok(None),
        _ => return Err("a client certificate and its key are needed together".into()),
    };
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty()).ok_or("the client certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the client key is not PEM, or is encrypted")?;
    let provider = CryptoProvider::get_default().ok_or("TLS is not set up")?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|_| "the client key is not RSA of 2048 bits or more, P-256, P-384 or Ed25519")?;
    let certified = CertifiedKey::new(chain, key);
    // rustls cannot parse a certificate of version 1, which the server accepts. So only a proven mismatch counts.
    if certified.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err("the client key does not belong to the client certificate".into());
    }
    Ok(Some(Arc::new(certified)))
}
