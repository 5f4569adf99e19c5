//! The sets of policies for `flood`. Each is built to be costly in another way.

use clap::ValueEnum;
use serde_json::{Value, json};
use testbed::hostile;

/// The annotation that changes.
pub const TICK: &str = "example.com/tick";
/// How many the Node has of its own.
pub const TAINTS: usize = 300;

/// The policies in chains or cycles. The rest select on the end of one.
const LINKS: usize = 600;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Mix {
    /// 256 labels each
    Labels,
    /// As many labels as a policy's own share of memory holds
    Shares,
    /// 16 kB of annotations each
    Annotations,
    /// 62 policies of 256 long labelsFrom
    Huge,
    /// Expressions that use up their budget, on an input that changes
    Costly,
    /// Large regular expressions, on an input that changes
    Regexes,
    /// Each reads all annotations, labels or taints, and sets one of that kind
    Scans,
    /// 64 requirements with many values each
    Selectors,
    /// 8 or 256 start-up taints each: the Node's, guarded ones and ones that come back
    Gates,
    /// Chains of 30, half of them with a timer
    Chains,
    /// Cycles of 5, half of them with a timer
    Cycles,
    /// An error in each `when`, beside 200 labels
    Unreadable,
    /// The same 60 labels, with values that differ
    Conflicts,
    /// 256 labels each, for other nodes
    Elsewhere,
    /// Hostile expressions and all of the above but the huge, interleaved
    Mixed,
    /// 300 policies with a `when` such as people write
    Ordinary,
}

pub fn taint(n: usize) -> Value {
    json!({"key": format!("example.com/t{n}"), "effect": "NoSchedule"})
}

impl Mix {
    pub fn count(self) -> usize {
        match self {
            Self::Huge => 62,
            Self::Ordinary => 300,
            _ => 2000,
        }
    }

    /// Without a `nodeSelector`, it is meant to select the Node.
    pub fn spec(self, n: usize) -> Value {
        let keys = |count: usize, value: &str| {
            Value::from_iter((0..count).map(|k| (format!("example.com/p{n:04}-{k:03}"), value)))
        };
        let conditional = |when: &str| json!({"when": when, "labels": keys(1, "yes")});
        let tick = format!("node.metadata.annotations['{TICK}']");
        match self {
            Self::Labels => json!({"labels": keys(256, &"v".repeat(35))}),
            Self::Shares => json!({"labels": keys(66, &"v".repeat(63))}),
            Self::Annotations => json!({"annotations": keys(1, &"v".repeat(16_000))}),
            Self::Huge => {
                let expression = format!("{tick} != '{}'", "x".repeat(1980));
                json!({"labelsFrom": keys(256, &expression)})
            }
            Self::Costly => conditional(&format!(
                "node.spec.taints.all(a, node.spec.taints.all(b, a.key + b.key != {tick}))"
            )),
            Self::Regexes => {
                let search = format!("{tick}.matches('(?:[a-z]?){{{}}}!')", 20 + n % 200);
                conditional(&format!("!({})", vec![search; 1 + n % 20].join(" || ")))
            }
            Self::Scans => match n % 3 {
                0 => json!({
                    "when": "!node.metadata.annotations.exists(k, k.endsWith('none'))",
                    "annotations": keys(1, "yes"),
                }),
                1 => conditional("!node.metadata.labels.exists(k, k.endsWith('none'))"),
                _ => json!({
                    "when": "!node.spec.taints.exists(t, t.key.endsWith('none'))",
                    "taints": [taint(TAINTS + n)],
                }),
            },
            Self::Selectors => {
                let values = Value::from_iter((0..28).map(|v| format!("v{v:02}")));
                let requirements = Value::from_iter((0..64).map(|k| {
                    let key = format!("cloud.example.com/property-{}", k % 15);
                    json!({"key": key, "operator": "NotIn", "values": values})
                }));
                json!({"nodeSelector": {"matchExpressions": requirements}, "labels": keys(1, "yes")})
            }
            Self::Gates => {
                let gate = |k: usize| match n % 4 {
                    0 | 1 => taint((n + k) % TAINTS),
                    2 => json!({"key": format!("kubernetes.io/t{k}"), "effect": "NoSchedule"}),
                    _ => {
                        json!({"key": format!("t{n}-{k}"), "effect": "NoSchedule", "continuous": true})
                    }
                };
                let gates =
                    Value::from_iter((0..if n.is_multiple_of(4) { 256 } else { 8 }).map(gate));
                json!({"when": "false", "startupTaints": gates})
            }
            Self::Chains | Self::Cycles => {
                let length = if matches!(self, Self::Chains) { 30 } else { 5 };
                let (label, place) = (|n| format!("{self:?}-{n}"), n % length);
                let (key, operator) = match (self, place) {
                    // These come last, so that the links have room.
                    _ if n >= LINKS => (label(n % LINKS - place + length - 1), "Exists"),
                    (Self::Chains, 0) => ("example.com/pool".into(), "Exists"),
                    (_, 0) => (label(n + length - 1), "DoesNotExist"),
                    _ => (label(n - 1), "Exists"),
                };
                json!({
                    "nodeSelector": {"matchExpressions": [{"key": key, "operator": operator}]},
                    "labels": {label(n): "yes"},
                    "when": "true",
                    "setAfter": if n % (2 * length) == length - 1 { "1h" } else { "0s" },
                })
            }
            Self::Unreadable => json!({"when": "1 +", "labels": keys(200, &"v".repeat(50))}),
            Self::Conflicts => {
                let labels = (0..60).map(|k| (format!("example.com/k{k}"), format!("v{n}")));
                json!({"labels": Value::from_iter(labels)})
            }
            Self::Elsewhere => {
                let mut spec = Self::Labels.spec(n);
                spec["nodeSelector"] = json!({"matchLabels": {"example.com/pool": "other"}});
                spec
            }
            Self::Mixed => {
                use Mix::*;
                let mixes = [
                    Chains,
                    Cycles,
                    Costly,
                    Scans,
                    Selectors,
                    Gates,
                    Regexes,
                    Shares,
                    Conflicts,
                    Unreadable,
                    Annotations,
                    Labels,
                    Elsewhere,
                ];
                // In runs that are long enough for a whole chain.
                match mixes.get(n / 30 % (mixes.len() + 1)) {
                    Some(mix) => mix.spec(n),
                    None => conditional(&hostile::expressions(n as u64, 1 + n % 12)[n % 12]),
                }
            }
            Self::Ordinary => conditional(
                &[
                    "conditions.Ready == 'True'",
                    "!node.metadata.annotations.exists(k, k.startsWith('none-N'))",
                    "!node.spec.taints.exists(t, t.key == 'none-N')",
                    "node.metadata.labels['kubernetes.io/os'].matches('^(linux|N)$')",
                    "quantity(node.status.capacity.memory).isGreaterThan(quantity('NMi'))",
                ][n % 5]
                    .replace('N', &n.to_string()),
            ),
        }
    }
}
