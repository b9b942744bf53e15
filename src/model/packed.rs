//! The JSON of an object, compressed. A large top-level field is kept once, however many objects have it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

/// The length from which a field is shared. A dictionary does as much for shorter ones, and also for similar ones.
const SHARED_FROM: usize = 1 << 10;
const SHARED_BESIDE_DICTIONARY_FROM: usize = 16 << 10;

/// The fields that are in use, by their SHA-256.
static FIELDS: Mutex<BTreeMap<[u8; 32], Weak<Field>>> = Mutex::new(BTreeMap::new());

#[derive(Debug)]
struct Field {
    hash: [u8; 32],
    compressed: Box<[u8]>,
}

impl Field {
    fn of(json: &[u8]) -> Arc<Self> {
        let hash = Sha256::digest(json).into();
        let known = FIELDS.lock().get(&hash).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let field = Arc::new(Self { hash, compressed: compress(json, &[]) });
            FIELDS.lock().insert(hash, Arc::downgrade(&field));
            field
        })
    }
}

impl Drop for Field {
    fn drop(&mut self) {
        let mut fields = FIELDS.lock();
        // Another thread may have made the same field anew.
        if fields.get(&self.hash).is_some_and(|field| field.strong_count() == 0) {
            fields.remove(&self.hash);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Packed {
    rest: Box<[u8]>,
    /// In order, each with the place in the rest that it was cut from.
    shared: Box<[(usize, Arc<Field>)]>,
}

fn compress(bytes: &[u8], dictionary: &[u8]) -> Box<[u8]> {
    compress_prepend_size_with_dict(bytes, dictionary).as_slice().into()
}

fn decompress(bytes: &[u8], dictionary: &[u8]) -> Vec<u8> {
    decompress_size_prepended_with_dict(bytes, dictionary).expect("it was compressed here, with this dictionary")
}

impl Packed {
    pub fn new(json: &[u8], dictionary: &[u8]) -> Self {
        let least = if dictionary.is_empty() { SHARED_FROM } else { SHARED_BESIDE_DICTIONARY_FROM };
        let fields = (json.len() > least).then(|| serde_json::from_slice::<BTreeMap<String, &RawValue>>(json).ok());
        // No two objects have the same metadata.
        let fields = fields.flatten().into_iter().flatten().filter(|(key, _)| key != "metadata");
        let mut large: Vec<_> = fields.map(|(_, raw)| raw.get().as_bytes()).filter(|raw| raw.len() >= least).collect();
        if large.is_empty() {
            return Self { rest: compress(json, dictionary), shared: Box::default() };
        }
        large.sort_by_key(|field| field.as_ptr());
        let (mut rest, mut shared, mut done) = (vec![], vec![], 0);
        for field in large {
            let start = field.as_ptr().addr() - json.as_ptr().addr();
            rest.extend_from_slice(&json[done..start]);
            shared.push((rest.len(), Field::of(field)));
            done = start + field.len();
        }
        rest.extend_from_slice(&json[done..]);
        Self { rest: compress(&rest, dictionary), shared: shared.into() }
    }

    /// It takes the dictionary that it was made with.
    pub fn json(&self, dictionary: &[u8]) -> Vec<u8> {
        let rest = decompress(&self.rest, dictionary);
        if self.shared.is_empty() {
            return rest;
        }
        let fields: Vec<_> = self.shared.iter().map(|(_, field)| decompress(&field.compressed, &[])).collect();
        let (mut pieces, mut done) = (vec![], 0);
        for ((place, _), field) in self.shared.iter().zip(&fields) {
            pieces.extend([&rest[std::mem::replace(&mut done, *place)..*place], field]);
        }
        pieces.push(&rest[done..]);
        pieces.concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_fields_are_kept_once_and_only_while_they_are_in_use() {
        let bulk = |seed| format!("{seed}-{}", "packed ".repeat(3000));
        let json = |name| format!(r#"{{"z": "{}", "metadata":{{"name":"{name}"}}, "a":["{}"] }}"#, bulk(0), bulk(name));
        let (one, other) = (Packed::new(json(1).as_bytes(), b"name"), Packed::new(json(2).as_bytes(), &[]));
        assert_eq!([one.json(b"name"), other.json(&[])], [json(1).into_bytes(), json(2).into_bytes()]);
        assert_eq!([0, 1].map(|index| Arc::ptr_eq(&one.shared[index].1, &other.shared[index].1)), [true, false]);
        let hash = one.shared[0].1.hash;
        drop(one);
        assert!(FIELDS.lock().contains_key(&hash));
        drop(other);
        assert!(!FIELDS.lock().contains_key(&hash));
    }
}
