use std::{fmt, ops::Range, str::FromStr};

use super::{Selector, names};

const BUCKETS: u16 = 256;

/// One of `count` equal runs of hash buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shard {
    index: u16,
    count: u16,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    fn buckets(self) -> Range<u16> {
        let start = |index: u16| (u32::from(index) * u32::from(BUCKETS) / u32::from(self.count)) as u16;
        start(self.index)..start(self.index + 1)
    }

    pub fn index(self) -> u16 {
        self.index
    }

    pub fn count(self) -> u16 {
        self.count
    }

    /// The first shard also writes what belongs to no parent.
    pub fn is_first(self) -> bool {
        self.index == 0
    }

    pub fn holds(self, namespace: Option<&str>, name: &str) -> bool {
        self == Self::WHOLE || self.buckets().contains(&names::bucket(namespace, name).into())
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.buckets().start < other.buckets().end && other.buckets().start < self.buckets().end
    }

    /// Selects the children of this shard's parents.
    pub fn children(self) -> Selector {
        let buckets = self.buckets().filter(|_| self != Self::WHOLE).map(|bucket| bucket.to_string());
        Selector::label(names::BUCKET_LABEL, buckets.collect())
    }
}

impl FromStr for Shard {
    type Err = String;

    /// The index may be a StatefulSet's pod name, which ends in it.
    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text
            .split_once('/')
            .and_then(|(index, count)| Some((index.rsplit('-').next()?.parse().ok()?, count.parse().ok()?)));
        match parts {
            Some((index, count)) if index < count && count <= BUCKETS && !text.starts_with('-') => {
                Ok(Self { index, count })
            }
            _ => Err(format!("expected I/N, with I from 0 to N-1 and N at most {BUCKETS}")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shards_of_one_count_cover_each_bucket_once() {
        for count in [1, 2, 3, 7, 100, 256] {
            let buckets: Vec<_> = (0..count).flat_map(|index| Shard { index, count }.buckets()).collect();
            assert_eq!(buckets, (0..BUCKETS).collect::<Vec<_>>());
        }
    }

    #[test]
    fn reads_an_index_or_a_pod_name() {
        assert_eq!("evenkeel-2/3".parse(), Ok(Shard { index: 2, count: 3 }));
        for wrong in ["3/3", "0/0", "1", "-1/3", "0/257"] {
            assert!(wrong.parse::<Shard>().is_err(), "{wrong}");
        }
    }
}
