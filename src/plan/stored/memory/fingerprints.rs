//! A flag for each of many objects, in under five bytes each whatever their names are.
//!
//! An object is known by 48 bits of a hash. One that was put in is always found. Among 20,000, another is mistaken
//! for one of them once in 14 billion times.
//!
//! The text is base64 of the count, the entries and a checksum. Each entry is the hash followed by the flag. They are
//! sorted, and only the gaps between them are written, in a Rice code: the high bits of a gap in unary, and the low
//! ones as they are.

use std::{collections::BTreeMap, iter};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};

use crate::model::{Digest, ObjectRef};

const HASH_BITS: u32 = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(ObjectRef { kind, namespace, name }: &ObjectRef) -> Self {
        Self((Digest::of(&(&kind.group, &kind.kind, namespace, name)).bits() >> (u128::BITS - HASH_BITS)) as u64)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprints(pub BTreeMap<Fingerprint, bool>);

/// About the length of the average gap, which keeps the unary parts short.
fn low_bits(count: u32) -> u32 {
    HASH_BITS + 1 - count.max(1).ilog2()
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let hash = Sha256::digest(bytes);
    std::array::from_fn(|index| hash[index])
}

impl Fingerprints {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn encode(&self) -> Vec<u8> {
        let count = self.0.len() as u32;
        let (low, mut bits, mut last) = (low_bits(count), vec![], 0);
        for (fingerprint, flag) in &self.0 {
            let entry = fingerprint.0 << 1 | u64::from(*flag);
            let gap = entry - std::mem::replace(&mut last, entry);
            bits.extend(iter::repeat_n(1, (gap >> low) as usize).chain([0]));
            bits.extend((0..low).rev().map(|place| (gap >> place) as u8 & 1));
        }
        bits.resize(bits.len().next_multiple_of(8), 0);
        let mut bytes = count.to_be_bytes().to_vec();
        bytes.extend(bits.chunks(8).map(|byte| byte.iter().fold(0, |byte, bit| byte << 1 | bit)));
        bytes.extend(checksum(&bytes));
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (bytes, _) = bytes.split_last_chunk().filter(|(bytes, stored)| checksum(bytes) == **stored)?;
        let (count, bytes) = bytes.split_first_chunk().map(|(count, rest)| (u32::from_be_bytes(*count), rest))?;
        let mut bits = bytes.iter().flat_map(|byte| (0..8).rev().map(move |place| u64::from(byte >> place & 1)));
        let mut entry = 0_u64;
        let entries = (0..count).map(|_| {
            let high = bits.position(|bit| bit == 0)? as u64;
            let gap = (0..low_bits(count)).try_fold(high, |gap, _| Some(gap.checked_mul(2)? | bits.next()?))?;
            entry = entry.checked_add(gap).filter(|entry| entry >> (HASH_BITS + 1) == 0)?;
            Some((Fingerprint(entry >> 1), entry & 1 == 1))
        });
        entries.collect::<Option<_>>().map(Self)
    }
}

impl Serialize for Fingerprints {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(self.encode()))
    }
}

impl<'de> Deserialize<'de> for Fingerprints {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).ok();
        bytes.and_then(|bytes| Self::decode(&bytes)).ok_or_else(|| de::Error::custom("its fingerprints were altered"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::GroupKind;

    #[test]
    fn the_stored_form_never_changes() {
        let job = |name: &str| ObjectRef {
            kind: GroupKind::new("batch", "Job"),
            namespace: Some("n".into()),
            name: name.into(),
        };
        let flags = Fingerprints(
            [("a", true), ("b", false), ("c", true)].map(|(name, flag)| (Fingerprint::of(&job(name)), flag)).into(),
        );
        let text = r#""AAAAA155kMgfHKXWroa1PRHsKw75ReD8j2AY""#;
        assert_eq!(serde_json::to_string(&flags).unwrap(), text);
        assert_eq!(serde_json::from_str::<Fingerprints>(text).unwrap(), flags);
    }
}
