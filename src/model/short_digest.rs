//! A hash that is short enough for a person to type, and for tens of thousands to fit in one ConfigMap.

use std::{collections::BTreeSet, fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Digest;

const BYTES: usize = 6;

/// The first 48 bits of a [`Digest`], written as 12 hexadecimal digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ShortDigest([u8; BYTES]);

impl ShortDigest {
    pub fn of(value: &impl Serialize) -> Self {
        Digest::of(value).into()
    }
}

impl From<Digest> for ShortDigest {
    fn from(digest: Digest) -> Self {
        let bytes = digest.bits().to_be_bytes();
        Self(std::array::from_fn(|index| bytes[index]))
    }
}

impl fmt::Display for ShortDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for ShortDigest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_hex = text.len() == 2 * BYTES && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        let bits = u64::from_str_radix(text, 16).ok().filter(|_| is_hex).ok_or("expected 12 hexadecimal digits")?;
        Ok(Self(std::array::from_fn(|index| bits.to_be_bytes()[8 - BYTES + index])))
    }
}

impl Serialize for ShortDigest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ShortDigest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// A set that is stored as base64, in eight characters for each member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShortDigests(pub BTreeSet<ShortDigest>);

impl ShortDigests {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Serialize for ShortDigests {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(Vec::from_iter(self.0.iter().flat_map(|one| one.0))))
    }
}

impl<'de> Deserialize<'de> for ShortDigests {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        match bytes.as_chunks() {
            (members, []) => Ok(Self(members.iter().copied().map(ShortDigest).collect())),
            _ => Err(de::Error::custom("a list of hashes is cut short")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_never_change() {
        let one = ShortDigest::of(&"a");
        assert_eq!(one.to_string(), Digest::of(&"a").short(12));
        assert_eq!(one.to_string().parse(), Ok(one));
        let set = ShortDigests(["000000000001", "ffffffffffff"].map(|text| text.parse().unwrap()).into());
        assert_eq!(serde_json::to_string(&set).unwrap(), r#""AAAAAAAB////////""#);
        assert_eq!(serde_json::from_str::<ShortDigests>(r#""AAAAAAAB////////""#).unwrap(), set);
        assert!(serde_json::from_str::<ShortDigests>(r#""AAAAAAAB////""#).is_err());
        for wrong in ["", "+0000000000a", "00000000000g", "0000000000001"] {
            assert!(wrong.parse::<ShortDigest>().is_err(), "{wrong}");
        }
    }
}
