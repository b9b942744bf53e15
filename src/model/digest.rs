use std::fmt;

use serde::Serialize;
use sha2::{Digest as _, Sha256};

/// The first 128 bits of the SHA-256 of a value's JSON. Digests are stored in clusters, so the method is fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(value: &impl Serialize) -> Self {
        let hash = Sha256::digest(serde_json::to_vec(value).unwrap_or_default());
        Self(std::array::from_fn(|i| hash[i]))
    }

    pub fn parse(hex: &str) -> Option<Self> {
        u128::from_str_radix(hex, 16).ok().map(|bits| Self(bits.to_be_bytes()))
    }

    pub fn first_byte(self) -> u8 {
        self.0[0]
    }

    pub fn bits(self) -> u128 {
        u128::from_be_bytes(self.0)
    }

    /// The first `digits` hexadecimal digits.
    pub fn short(self, digits: usize) -> String {
        self.to_string().chars().take(digits).collect()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.bits())
    }
}

impl Serialize for Digest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
