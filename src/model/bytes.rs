//! The base64 of fields that hold bytes, such as a Secret's `data` or a `caBundle`.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
};

/// Reads what Go, and so the API server, reads: line breaks and the spare bits at the end count for nothing.
pub fn decode(text: &str) -> Option<Vec<u8>> {
    const LIKE_GO: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
    LIKE_GO.decode(text.replace(['\r', '\n'], "")).ok()
}
