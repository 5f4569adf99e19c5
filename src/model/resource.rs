//! Extended resources: their names, and their amounts, which are equal if they are as quantities.

use super::Quantity;

pub const NAME_RULE: &str = "a resource's name is a lower-case DNS name that does not start with \
    'requests.', a '/', then 1 to 63 letters, digits, '-', '_' or '.' that start and end with a \
    letter or digit";
pub const AMOUNT_RULE: &str = "an amount is a whole number that is not negative, such as 2 or 16Gi";

/// What a kubelet leaves of every extended resource when it registers on a fresh disk.
pub const ZEROED: &str = "0";
/// A quota on a resource has this before the resource's name, and must be a valid key too.
pub const QUOTA_PREFIX: &str = "requests.";

/// The built-in resources, such as `cpu` and `hugepages-2Mi`, have no prefix. They are no keys.
pub fn is_extended(name: &str) -> bool {
    name.contains('/')
}

/// The amount as the API server prints a decimal quantity: `2k` for 2000, and `1024` for 1Ki.
/// None if it is no quantity, is negative, or is more than the scheduler can count.
pub fn canonical(amount: &str) -> Option<String> {
    let nanos = u128::try_from(amount.parse::<Quantity>().ok()?.to_nanos()?).ok()?;
    // The API server rounds up to thousandths too.
    let mut number = nanos.div_ceil(1_000_000);
    i64::try_from(number / 1000).ok()?;
    if number == 0 {
        return Some(ZEROED.into());
    }
    for suffix in ["m", "", "k", "M", "G", "T", "P"] {
        if number % 1000 != 0 {
            return Some(format!("{number}{suffix}"));
        }
        number /= 1000;
    }
    Some(format!("{number}E"))
}

/// Whether `amount` is canonical, and one that the API server takes for the resource `name`.
pub fn is_amount(name: &str, amount: &str) -> bool {
    // Only in Kubernetes' own domain may a resource have a fraction.
    canonical(amount).is_some_and(|it| it == amount)
        && (!amount.ends_with('m') || name.contains("kubernetes.io/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_quantities_have_one_spelling() {
        for (spellings, expected) in [
            (&["2000", "2k", "2e3", "+02000.0", "2000000m"][..], Some("2k")),
            (&["1Ki", "1024"], Some("1024")),
            (&["0", "-0", "0Gi"], Some("0")),
            (&["1.5", "1499001u"], Some("1500m")),
            (&["9E"], Some("9E")),
            (&["", "two", "-1", "1K", " 1", "8Ei", "1e99"], None),
        ] {
            for spelling in spellings {
                assert_eq!(canonical(spelling).as_deref(), expected, "{spelling}");
            }
            assert_eq!(expected.and_then(canonical).as_deref(), expected);
        }
    }

    #[test]
    fn a_fraction_is_an_amount_only_in_the_domain_of_kubernetes() {
        assert!(is_amount("feature.node.kubernetes.io/a", "1500m"));
        assert!(!is_amount("example.com/a", "1500m"));
    }
}
