//! Arithmetic on IPv4 and IPv6 networks, under the names that Terraform gives it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use minijinja::Value;

use super::helpers::{Outcome, invalid};

/// A network, for the helper whose name its messages bear.
struct Network {
    helper: &'static str,
    net: IpNet,
}

/// Stricter than ipnet, which reads `010.0.0.0` as decimal where other programs read it as octal.
fn parse(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
    Some(IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()?.trunc())
}

/// The greatest number that fits in so many bits.
fn greatest(bits: u8) -> u128 {
    u128::MAX.checked_shr(128 - u32::from(bits)).unwrap_or(0)
}

impl Network {
    fn new(helper: &'static str, text: &str) -> Outcome<Self> {
        let refusal = || invalid(format!("{helper}: expected a network such as 10.0.0.0/16 or fd00::/56"));
        Ok(Self { helper, net: parse(text).ok_or_else(refusal)? })
    }

    fn refuse(&self, why: &str) -> minijinja::Error {
        invalid(format!("{}: {why}", self.helper))
    }

    fn host_bits(&self) -> u8 {
        self.net.max_prefix_len() - self.net.prefix_len()
    }

    /// The offset must fit in the host bits.
    fn address(&self, offset: u128) -> IpAddr {
        match self.net.network() {
            IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() | offset as u32).into(),
            IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() | offset).into(),
        }
    }

    fn integer(&self, value: &Value) -> Outcome<i128> {
        let number = Some(value).filter(|value| value.is_number()).and_then(|value| value.clone().try_into().ok());
        number.ok_or_else(|| self.refuse(&format!("expected a whole number, found {}", value.kind())))
    }

    /// How many bits a subnet's prefix is longer by.
    fn new_bits(&self, value: &Value) -> Outcome<u8> {
        let bits = u8::try_from(self.integer(value)?).ok().filter(|bits| *bits <= self.host_bits());
        bits.ok_or_else(|| self.refuse("the prefix cannot be made longer by that many bits"))
    }

    fn subnet(&self, offset: u128, new_bits: u8) -> String {
        format!("{}/{}", self.address(offset), self.net.prefix_len() + new_bits)
    }
}

/// A negative number counts from the end, so -1 is the last address.
pub fn host(prefix: &str, number: &Value) -> Outcome<String> {
    let network = Network::new("cidrhost", prefix)?;
    let (number, last) = (network.integer(number)?, greatest(network.host_bits()));
    let offset = u128::try_from(number).ok().or_else(|| last.checked_sub(number.unsigned_abs() - 1));
    let offset = offset.filter(|offset| *offset <= last);
    Ok(network.address(offset.ok_or_else(|| network.refuse("the network has no host of that number"))?).to_string())
}

pub fn subnet(prefix: &str, new_bits: &Value, number: &Value) -> Outcome<String> {
    let network = Network::new("cidrsubnet", prefix)?;
    let new_bits = network.new_bits(new_bits)?;
    let number = u128::try_from(network.integer(number)?).ok().filter(|number| *number <= greatest(new_bits));
    let number = number.ok_or_else(|| network.refuse("the subnet's number does not fit in the new bits"))?;
    Ok(network.subnet(number.checked_shl((network.host_bits() - new_bits).into()).unwrap_or(0), new_bits))
}

/// Subnets one after the other, each at the next address that its size allows.
pub fn subnets(prefix: &str, new_bits: &[Value]) -> Outcome {
    let network = Network::new("cidrsubnets", prefix)?;
    let (mut free, mut subnets) = (Some(0_u128), vec![]);
    for bits in new_bits {
        let bits = network.new_bits(bits)?;
        let span = greatest(network.host_bits() - bits);
        let first = free.and_then(|free| free.checked_add(span)).map(|end| end & !span);
        let first = first.filter(|first| *first <= greatest(network.host_bits()));
        let first =
            first.ok_or_else(|| network.refuse(&format!("no room is left for subnet {}", subnets.len() + 1)))?;
        subnets.push(Value::from(network.subnet(first, bits)));
        free = (first | span).checked_add(1);
    }
    Ok(subnets.into())
}

pub fn netmask(prefix: &str) -> Outcome<String> {
    let network = Network::new("cidrnetmask", prefix)?;
    match network.net {
        IpNet::V4(net) => Ok(net.netmask().to_string()),
        IpNet::V6(_) => Err(network.refuse("only an IPv4 network has a netmask")),
    }
}

/// An address of the other family is simply not in it, so one rule can go through a dual-stack list.
pub fn contains(prefix: &str, inner: &str) -> Outcome<bool> {
    let network = Network::new("cidrcontains", prefix)?;
    let inner = inner.parse::<IpAddr>().ok().map(IpNet::from).or_else(|| parse(inner));
    Ok(network.net.contains(&inner.ok_or_else(|| network.refuse("expected an address or a network to look for"))?))
}
