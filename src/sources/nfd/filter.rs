//! The keys that NFD would not write, whatever a rule says.

use crate::model::{Key, Kind, Reason, syntax};

const FEATURE_DOMAIN: &str = "feature.node.kubernetes.io";
/// Only labels may be in this one.
const PROFILE_DOMAIN: &str = "profile.node.kubernetes.io";
/// The parts of `kubernetes.io` that are NFD's, each with its subdomains.
pub const DOMAINS: [&str; 2] = [FEATURE_DOMAIN, PROFILE_DOMAIN];
const MOST_ANNOTATION_BYTES: usize = 1024;

/// Why a key is dropped. Each completes a sentence that ends in "but".
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("that is no valid key: {}", syntax::key_rule(*.0))]
    BadKey(Kind),
    #[error("that is no valid value: {}", syntax::value_rule(*.0))]
    BadValue(Kind),
    #[error("a taint's key needs a prefix, such as {FEATURE_DOMAIN}/")]
    NoPrefix,
    #[error("NFD may not write such a key under kubernetes.io. Put it under {FEATURE_DOMAIN}")]
    Reserved,
    #[error("its value is longer than {MOST_ANNOTATION_BYTES} bytes")]
    TooLong,
}

impl Refusal {
    pub fn reason(self) -> Reason {
        if self == Self::Reserved { Reason::KEY_GUARDED } else { Reason::INVALID_KEY }
    }
}

/// `value` is none where it is not known yet.
pub fn check(key: &Key, value: Option<&str>) -> Result<(), Refusal> {
    let (domain, _) = key.name().split_once('/').ok_or(Refusal::NoPrefix)?;
    // Unlike the API server, NFD refuses capitals in an annotation's prefix too.
    if !syntax::is_key(key) || !syntax::is_dns_name(domain) {
        return Err(Refusal::BadKey(key.kind()));
    }
    let is_ours = syntax::is_within(domain, FEATURE_DOMAIN)
        || key.kind() == Kind::Label && syntax::is_within(domain, PROFILE_DOMAIN);
    match value {
        _ if syntax::is_within(domain, "kubernetes.io") && !is_ours => Err(Refusal::Reserved),
        Some(value) if !syntax::is_value(key, &key.canonical(value)) => {
            Err(Refusal::BadValue(key.kind()))
        }
        Some(value) if value.len() > MOST_ANNOTATION_BYTES => Err(Refusal::TooLong),
        _ => Ok(()),
    }
}
