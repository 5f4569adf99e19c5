//! A number as Kubernetes or Prometheus writes it, compared exactly.

use std::{cmp::Ordering, iter, str::FromStr};

/// In bytes. Neither Kubernetes nor Prometheus prints a number this long.
const LONGEST: usize = 400;

/// `0.digits` times ten to the power of `exponent`. Each number has one form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quantity {
    /// How it compares to zero.
    sign: Ordering,
    exponent: i64,
    /// With no zero at either end.
    digits: Vec<u8>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a number")]
pub struct NotANumber;

impl Quantity {
    pub fn infinity(sign: Ordering) -> Self {
        Self { sign, exponent: i64::MAX, digits: vec![1] }
    }

    /// The nearest float.
    pub fn to_f64(&self) -> f64 {
        let digits: String = self.digits.iter().map(|digit| char::from(b'0' + digit)).collect();
        let size: f64 = format!("0.{digits}0e{}", self.exponent).parse().unwrap_or(f64::INFINITY);
        if self.sign.is_lt() { -size } else { size }
    }

    /// In billionths, rounded away from zero as Kubernetes does. None if that overflows.
    pub fn to_nanos(&self) -> Option<i128> {
        let places = usize::try_from(self.exponent.checked_add(9)?.max(0)).ok()?;
        let mut kept = self.digits.iter().chain(iter::repeat(&0)).take(places);
        let size =
            kept.try_fold(0i128, |n, &digit| n.checked_mul(10)?.checked_add(digit.into()))?;
        let size = size.checked_add((self.digits.len() > places).into())?;
        Some(if self.sign.is_lt() { -size } else { size })
    }

    /// `digits` times ten to the power of `scale`.
    fn new(negative: bool, mut digits: Vec<u8>, scale: i64) -> Self {
        digits.drain(..digits.iter().take_while(|&&digit| digit == 0).count());
        let exponent = scale + digits.len() as i64;
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        match (digits.is_empty(), negative) {
            (true, _) => Self { sign: Ordering::Equal, exponent: 0, digits },
            (false, true) => Self { sign: Ordering::Less, exponent, digits },
            (false, false) => Self { sign: Ordering::Greater, exponent, digits },
        }
    }
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        let digits = number.unsigned_abs().to_string().bytes().map(|byte| byte - b'0').collect();
        Self::new(number < 0, digits, 0)
    }
}

impl FromStr for Quantity {
    type Err = NotANumber;

    fn from_str(text: &str) -> Result<Self, NotANumber> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end =
            unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if text.len() > LONGEST || fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(NotANumber);
        }
        let mut digits: Vec<u8> =
            whole.bytes().chain(fraction.bytes()).map(|byte| byte - b'0').collect();

        let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        let power = if let Some(place) = place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
            3 * (place as i64 - 3)
        } else if let Some(place) = place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            multiply(&mut digits, 1 << (10 * (place + 1)));
            0
        } else {
            let power = suffix.strip_prefix(['e', 'E']).ok_or(NotANumber)?;
            power.parse::<i32>().map_err(|_| NotANumber)?.into()
        };
        Ok(Self::new(text.starts_with('-'), digits, power - fraction.len() as i64))
    }
}

/// `factor` is at most 2^60, so ten times it still fits the carry.
fn multiply(digits: &mut Vec<u8>, factor: u64) {
    // Room for the digits that the product gains.
    digits.splice(..0, [0; 19]);
    let mut carry = 0;
    for digit in digits.iter_mut().rev() {
        let product = u64::from(*digit) * factor + carry;
        (*digit, carry) = ((product % 10) as u8, product / 10);
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign.is_lt() { size.reverse() } else { size })
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering::{Equal, Greater, Less};

    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn against_a_target() {
        for (text, target, expected) in [
            ("1500m", 1, Greater),
            ("1500m", 2, Less),
            ("2000m", 2, Equal),
            ("1n", 0, Greater),
            ("-1u", 0, Less),
            ("-0.0", 0, Equal),
            ("+007.", 7, Equal),
            (".5k", 500, Equal),
            ("-1500m", -1, Less),
            ("1.5Ki", 1536, Equal),
            ("8Ei", i64::MAX, Greater),
            ("-8Ei", i64::MIN, Equal),
            ("1E", 1_000_000_000_000_000_000, Equal),
            ("1E3", 1000, Equal),
            ("1.234e+09", 1_234_000_000, Equal),
            ("1e-2000000000", 0, Greater),
            // A float would call these two equal.
            ("9007199254740993", 9_007_199_254_740_992, Greater),
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().cmp(&target.into()), expected, "{text}");
        }
        assert!(Quantity::infinity(Less) < "-1e2000000000".parse().unwrap());
    }

    #[test]
    fn it_agrees_with_integer_arithmetic() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut any = || {
            let (number, (suffix, nanos)) = (
                rng.i128(-2100..2100),
                rng.choice([
                    ("u", 1_000),
                    ("m", 1_000_000),
                    ("", 1_000_000_000),
                    ("Ki", 1_024_000_000_000),
                    ("e-9", 1),
                ])
                .unwrap(),
            );
            (format!("{number}{suffix}").parse::<Quantity>().unwrap(), number * nanos)
        };
        for _ in 0..20_000 {
            let (a, b) = (any(), any());
            assert_eq!((a.0.cmp(&b.0), a.0 == b.0), (a.1.cmp(&b.1), a.1 == b.1), "{a:?} {b:?}");
        }
    }

    #[test]
    fn billionths_round_away_from_zero_and_never_wrap() {
        for (text, expected) in [
            ("0e2000000000", Some(0)),
            ("1.5", Some(1_500_000_000)),
            ("1.1n", Some(2)),
            ("-1e-2000000000", Some(-1)),
            ("999Ei", Some((999 << 60) * 1_000_000_000)),
            (&format!("{}n", i128::MAX), Some(i128::MAX)),
            (&format!("{}.1n", i128::MAX), None),
            ("1e2000000000", None),
        ] {
            assert_eq!(text.parse::<Quantity>().unwrap().to_nanos(), expected, "{text}");
        }
    }

    #[test]
    fn what_is_no_number() {
        for text in [
            "",
            "-",
            ".",
            "m",
            "1.2.3",
            "1K",
            "1 ",
            "--1",
            "1e",
            "1e1.5",
            "0x10",
            "1e99999999999",
            &"1".repeat(401),
        ] {
            assert_eq!(text.parse::<Quantity>(), Err(NotANumber), "{text}");
        }
    }

    #[test]
    fn any_text_is_no_quantity_or_one_with_a_stable_spelling() {
        use crate::model::resource::canonical;
        Corpus::of(["-«1».«5»Ki", "«0»12e«0»3", "+0.«0»1E", "1500m", "8Ei"])
            .with_pieces("e E e- Ki Ei n + 2147483647")
            .up_to(LONGEST)
            .rounds(2000)
            .check(|text| {
                let Ok(number) = text.parse::<Quantity>() else { return false };
                assert_eq!(number.to_f64().is_sign_negative(), number < 0.into());
                assert!(canonical(text).is_none_or(|it| canonical(&it) == Some(it)));
                true
            });
    }
}
