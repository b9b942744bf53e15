//! Kubernetes resource quantities, which are exact decimals.

use std::cmp::Ordering;

use serde_json::Value;

/// The API server rounds up to this power of ten.
const SMALLEST_EXPONENT: i64 = -9;

/// The amount that a text such as `500m` or `1.5Gi` stands for. Equal amounts have equal fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quantity {
    is_negative: bool,
    /// From 0 to 9, the most significant first, without a zero at either end. Zero has none.
    digits: Vec<u8>,
    /// The power of ten of the last digit.
    exponent: i64,
}

/// A factor, as a power.
enum Scale {
    Ten(i64),
    Two(u32),
}

impl Scale {
    fn of_unit(unit: &str) -> Option<Self> {
        let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip((-9..).step_by(3));
        let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip((10..).step_by(10));
        let decimal = decimal.map(|(name, power)| (name, Self::Ten(power)));
        let mut all = decimal.chain(binary.map(|(name, power)| (name, Self::Two(power))));
        all.find(|(name, _)| *name == unit).map(|(_, scale)| scale)
    }
}

fn power_of_ten(suffix: &str) -> Option<i64> {
    suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok().map(i64::from)
}

impl Quantity {
    /// Reads what the API server reads, and gives the amount that it would store.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, suffix) = Self::leading_number(text)?;
        Some(number.scaled(Scale::of_unit(suffix).or_else(|| power_of_ten(suffix).map(Scale::Ten))?))
    }

    /// Also reads an exponent before a unit, as in `1e3Mi`, which a template makes by putting a unit after a float.
    pub fn parse_leniently(text: &str) -> Option<Self> {
        Self::parse(text).or_else(|| {
            let (mut number, suffix) = Self::leading_number(text)?;
            let (power, unit) = suffix.split_at(suffix.trim_end_matches(char::is_alphabetic).len());
            number.exponent += power_of_ten(power)?;
            Some(number.scaled(Scale::of_unit(unit)?))
        })
    }

    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Number(number) => Self::parse(&number.to_string()),
            other => Self::parse(other.as_str()?),
        }
    }

    /// The number and what follows it. To the API server, a number without digits is zero.
    fn leading_number(text: &str) -> Option<(Self, &str)> {
        fn split_digits(text: &str) -> (&str, &str) {
            text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()))
        }
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let digits = whole.bytes().chain(fraction.bytes()).map(|digit| digit - b'0').collect();
        Some((Self { is_negative: text.starts_with('-'), digits, exponent: -(fraction.len() as i64) }, suffix))
    }

    fn scaled(mut self, scale: Scale) -> Self {
        match scale {
            Scale::Ten(power) => {
                self.exponent += power;
                self.rounded()
            }
            Scale::Two(power) => {
                self.multiply_and_add(1 << power, 0);
                // The API server cuts an amount with a binary unit down to 64 bits.
                let digits = i64::MAX.to_string().bytes().map(|digit| digit - b'0').collect();
                let (limit, amount) = (Self { is_negative: self.is_negative, digits, exponent: 0 }, self.rounded());
                if amount.size() > limit.size() { limit } else { amount }
            }
        }
    }

    fn multiply_and_add(&mut self, factor: u128, mut carry: u128) {
        for digit in self.digits.iter_mut().rev() {
            carry += u128::from(*digit) * factor;
            (*digit, carry) = ((carry % 10) as u8, carry / 10);
        }
        self.digits.splice(..0, carry.to_string().bytes().map(|digit| digit - b'0'));
    }

    /// Away from zero, so that a request for very little is not one for nothing.
    fn rounded(mut self) -> Self {
        if let Ok(surplus @ 1..) = usize::try_from(SMALLEST_EXPONENT - self.exponent) {
            let cut = self.digits.split_off(self.digits.len().saturating_sub(surplus));
            self.exponent = SMALLEST_EXPONENT;
            self.multiply_and_add(1, cut.iter().any(|digit| *digit != 0).into());
        }
        let Some(first) = self.digits.iter().position(|digit| *digit != 0) else { return Self::default() };
        self.digits.drain(..first);
        while self.digits.pop_if(|digit| *digit == 0).is_some() {
            self.exponent += 1;
        }
        self
    }

    /// Orders amounts without their signs.
    fn size(&self) -> (bool, i64, &[u8]) {
        (!self.digits.is_empty(), self.exponent + self.digits.len() as i64, &self.digits)
    }

    /// An integer if it is whole and fits in 64 bits, or else the nearest float, if there is one.
    pub fn to_json(&self) -> Option<Value> {
        let digits: String = self.digits.iter().map(|digit| char::from(b'0' + digit)).collect();
        let signed = format!("{}0{digits}", if self.is_negative { "-" } else { "" });
        let integer = || {
            let factor = 10_i128.checked_pow(self.exponent.try_into().ok()?)?;
            serde_json::Number::from_i128(signed.parse::<i128>().ok()?.checked_mul(factor)?)
        };
        let float = || serde_json::Number::from_f64(format!("{signed}e{}", self.exponent).parse().ok()?);
        integer().or_else(float).map(Value::Number)
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_size = self.size().cmp(&other.size());
        other.is_negative.cmp(&self.is_negative).then(if self.is_negative { by_size.reverse() } else { by_size })
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn amounts_are_ordered_exactly_however_they_are_written() {
        let ascending = "-9Ei=-9223372036854775807 -1Ki -1k -0.1n=-1n -0=0=0.0Gi=0e-99 1e-2000000000=1n 0.1=100m=.1=1e-1 \
            0.9999999999=1=+1.=001 1.005k=1005 1Ki=1024 9007199254740992=8Pi 9007199254740993 8Ei=9223372036854775807 1e2000000000";
        let ranked =
            ascending.split(' ').enumerate().flat_map(|(rank, same)| same.split('=').map(move |one| (rank, one)));
        for (rank, text) in ranked.clone() {
            for (other_rank, other) in ranked.clone() {
                let (one, two) = (Quantity::parse(text).unwrap(), Quantity::parse(other).unwrap());
                assert_eq!((one.cmp(&two), one == two), (rank.cmp(&other_rank), rank == other_rank), "{text}, {other}");
            }
        }
    }

    #[test]
    fn a_whole_amount_is_an_integer() {
        for (text, expected) in [
            ("4.1M", Some(json!(4_100_000))),
            ("1Ei", Some(json!(1_u64 << 60))),
            ("-9007199254740993", Some(json!(-9_007_199_254_740_993_i64))),
            ("0Gi", Some(json!(0))),
            ("100m", Some(json!(0.1))),
            ("1e30", Some(json!(1e30))),
            ("1e3Ki", Some(json!(1_024_000))),
            ("1e400", None),
            ("1KiB", None),
            ("1é", None),
            ("inf", None),
            ("", None),
        ] {
            assert_eq!(Quantity::parse_leniently(text).and_then(|amount| amount.to_json()), expected, "{text}");
        }
        assert_eq!(Quantity::parse("1e3Ki"), None);
    }
}
