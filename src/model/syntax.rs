//! Kubernetes' syntax for keys, values and object names.

use super::{Key, Kind, resource};

pub const KEY_RULE: &str = "a key is an optional lower-case DNS name and '/', then 1 to 63 \
    letters, digits, '-', '_' or '.' that start and end with a letter or digit";
pub const VALUE_RULE: &str = "a value is empty, or up to 63 letters, digits, '-', '_' or '.' \
    that start and end with a letter or digit";
pub const RESERVED_KEY: &str = "nodeward keeps this key for itself";

pub fn is_key(key: &Key) -> bool {
    let Some((prefix, name)) = key.name().split_once('/') else {
        return key.kind() != Kind::Resource && is_name_part(key.name());
    };
    is_name_part(name)
        && match key.kind() {
            // The API server lower-cases an annotation's key before it checks it.
            Kind::Annotation => is_dns_name(&prefix.to_ascii_lowercase()),
            Kind::Label | Kind::Condition | Kind::Taint(_) => is_dns_name(prefix),
            Kind::Resource => {
                !prefix.starts_with(resource::QUOTA_PREFIX)
                    && is_dns_name(&format!("{}{prefix}", resource::QUOTA_PREFIX))
            }
        }
}

pub fn is_value(key: &Key, value: &str) -> bool {
    match key.kind() {
        Kind::Annotation | Kind::Condition => true,
        Kind::Label | Kind::Taint(_) => value.is_empty() || is_name_part(value),
        Kind::Resource => resource::is_amount(key.name(), value),
    }
}

/// What [`is_key`] asks of a key of this kind.
pub fn key_rule(kind: Kind) -> &'static str {
    if kind == Kind::Resource { resource::NAME_RULE } else { KEY_RULE }
}

/// What [`is_value`] asks of a value of this kind.
pub fn value_rule(kind: Kind) -> &'static str {
    if kind == Kind::Resource { resource::AMOUNT_RULE } else { VALUE_RULE }
}

/// An RFC 1123 subdomain, as a Node's name and a key's prefix must be.
pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253
        && !text.bytes().any(|byte| byte.is_ascii_uppercase())
        && text.split('.').all(|part| is_alphanumeric_around(part, b"-"))
}

/// Whether `domain` is `parent` or one of its subdomains.
pub fn is_within(domain: &str, parent: &str) -> bool {
    domain.strip_suffix(parent).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
}

/// What may follow a key's prefix. A label's value has the same syntax.
fn is_name_part(text: &str) -> bool {
    text.len() <= 63 && is_alphanumeric_around(text, b"-_.")
}

/// Letters and digits, and the bytes of `inside` anywhere but at an end.
fn is_alphanumeric_around(text: &str, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.last().is_some_and(u8::is_ascii_alphanumeric)
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || inside.contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys() {
        let longest = format!("{}/{}", "a".repeat(253), "b".repeat(63));
        for good in ["a", "A_b.c-9", "example.com/a", "1.2/Z", &longest] {
            assert!(is_key(&Key::label(good)), "{good}");
        }
        let (long_prefix, long_name) = (format!("a{longest}"), format!("{longest}b"));
        for bad in [
            "",
            "/a",
            "a/",
            "a/b/c",
            "-a",
            "a.",
            "a b",
            "é",
            "a_b/c",
            "a..b/c",
            "a-.b/c",
            "Example.com/a",
            "a\n",
            &long_prefix,
            &long_name,
        ] {
            assert!(!is_key(&Key::label(bad)), "{bad}");
        }
        assert!(is_key(&Key::annotation("Example.com/a")));
    }

    #[test]
    fn values() {
        let label = Key::label("a");
        for good in ["", "1.10", "a_B-c", &"x".repeat(63)] {
            assert!(is_value(&label, good), "{good}");
        }
        for bad in [" ", "a b", "a/b", "_a", &"x".repeat(64)] {
            assert!(!is_value(&label, bad), "{bad}");
            assert!(is_value(&Key::annotation("a"), bad), "{bad}");
        }
    }
}
