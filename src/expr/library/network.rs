//! IP addresses and networks, which are read as strictly as in Kubernetes.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Function, global, method, strings::only};
use crate::expr::{
    budget::Budget,
    error::{Fault, quoted},
    value::{Computed, Val},
};

/// The steps for reading an address. A text that is too long for one is given up early.
const PARSING: usize = 8;

pub const FUNCTIONS: &[Function] = &[
    global("ip", 1..=1, |arguments, budget| address(only(arguments)?, budget).map(Val::Ip)),
    global("cidr", 1..=1, |arguments, budget| network(only(arguments)?, budget).map(Val::Cidr)),
    global("isIP", 1..=1, |arguments, budget| {
        budget.spend(PARSING)?;
        Ok(Val::Bool(parse_address(only(arguments)?).is_some()))
    }),
    global("isCIDR", 1..=1, |arguments, budget| {
        budget.spend(PARSING)?;
        Ok(Val::Bool(parse_network(only(arguments)?).is_some()))
    }),
    global("ip.isCanonical", 1..=1, |arguments, budget| {
        let text = only(arguments)?;
        budget.spend(PARSING)?;
        Ok(Val::Bool(address(text, budget)?.to_string() == text))
    }),
    method("family", 1..=1, |arguments, _| match arguments {
        [Val::Ip(address)] => Ok(Val::Int(if address.is_ipv4() { 4 } else { 6 })),
        _ => Err(Fault::Mismatch),
    }),
    method("isUnspecified", 1..=1, |arguments, _| test(arguments, IpAddr::is_unspecified)),
    method("isLoopback", 1..=1, |arguments, _| test(arguments, IpAddr::is_loopback)),
    method("isLinkLocalUnicast", 1..=1, |arguments, _| test(arguments, is_link_local)),
    method("isLinkLocalMulticast", 1..=1, |arguments, _| {
        test(arguments, |address| match address {
            IpAddr::V4(address) => address.octets().starts_with(&[224, 0, 0]),
            IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
        })
    }),
    method("isGlobalUnicast", 1..=1, |arguments, _| {
        // Private ranges count, as they do in Kubernetes.
        test(arguments, |address| {
            !(address.is_unspecified()
                || address.is_loopback()
                || address.is_multicast()
                || is_link_local(address)
                || matches!(address, IpAddr::V4(address) if address.is_broadcast()))
        })
    }),
    method("containsIP", 2..=2, |arguments, budget| {
        Ok(Val::Bool(match arguments {
            [Val::Cidr(outer), Val::Ip(inner)] => outer.contains(inner),
            [Val::Cidr(outer), Val::String(inner)] => outer.contains(&address(inner, budget)?),
            _ => return Err(Fault::Mismatch),
        }))
    }),
    method("containsCIDR", 2..=2, |arguments, budget| {
        Ok(Val::Bool(match arguments {
            [Val::Cidr(outer), Val::Cidr(inner)] => outer.contains(inner),
            [Val::Cidr(outer), Val::String(inner)] => outer.contains(&network(inner, budget)?),
            _ => return Err(Fault::Mismatch),
        }))
    }),
    method("ip", 1..=1, |arguments, _| Ok(Val::Ip(receiver(arguments)?.addr()))),
    method("masked", 1..=1, |arguments, _| Ok(Val::Cidr(receiver(arguments)?.trunc()))),
    method("prefixLength", 1..=1, |arguments, _| {
        Ok(Val::Int(receiver(arguments)?.prefix_len().into()))
    }),
];

fn receiver(arguments: &[Val]) -> Result<&IpNet, Fault> {
    let [Val::Cidr(network)] = arguments else { return Err(Fault::Mismatch) };
    Ok(network)
}

fn test(arguments: &[Val], holds: fn(&IpAddr) -> bool) -> Computed {
    let [Val::Ip(address)] = arguments else { return Err(Fault::Mismatch) };
    Ok(Val::Bool(holds(address)))
}

fn is_link_local(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

fn address(text: &str, budget: &mut Budget) -> Result<IpAddr, Fault> {
    budget.spend(PARSING)?;
    parse_address(text).ok_or_else(|| format!("{} is not an IP address", quoted(text)).into())
}

fn network(text: &str, budget: &mut Budget) -> Result<IpNet, Fault> {
    budget.spend(PARSING)?;
    parse_network(text).ok_or_else(|| format!("{} is not a CIDR", quoted(text)).into())
}

/// An IPv4 address inside an IPv6 one is refused, because programs disagree on its family.
fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

/// ipnet's own parser takes leading zeros, which some programs read as octal.
fn parse_network(text: &str) -> Option<IpNet> {
    let (address, length) = text.split_once('/')?;
    let bits = length.parse().ok().filter(|bits: &u8| bits.to_string() == length)?;
    IpNet::new(parse_address(address)?, bits).ok()
}
