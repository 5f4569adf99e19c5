//! A policy's `checks`: their rules, and which of them its expressions use.

use std::{collections::BTreeMap, time::Duration};

use schemars::Schema;
use serde_json::{Value, json};

use super::rules::{Rule, TIME_PATTERN, at_most};
use crate::{
    expr::{self, Budget, Expression, Input, Path, Type},
    model::{settings::Timeout, spelling::member},
    snapshot::checks::{
        Check, HTTP_RULE, Interest, LONGEST_TARGET, PATH_RULE, TCP_RULE, Target, URL_SIGNS,
    },
    sources::schema::{
        add_rule,
        check::{Flaw, members},
        each_element, property, set,
    },
};

pub const MOST_IN_POLICY: usize = 32;
const LONGEST_NAME: usize = 63;
const NAME_RULE: &str =
    "a check's name starts with a letter, and has at most 63 letters, digits, '_' and '-'";
const ONE_KIND: &str = "give exactly one of http, tcp, file and filesystem";

/// A field of a check that is a time.
struct Time {
    name: &'static str,
    least: Duration,
    default: Duration,
    rule: &'static str,
}

const INTERVAL: Time = Time {
    name: "interval",
    least: Duration::from_secs(1),
    default: Duration::from_secs(15),
    rule: "an interval is from 1s to 24h, and is written like 15s or 5m",
};
const TIMEOUT: Time = Time {
    name: "timeout",
    least: Duration::from_millis(100),
    default: Duration::from_secs(5),
    rule: "a timeout is from 100ms to 24h, and is written like 500ms or 5s",
};

pub const RULE: Rule = Rule {
    crd: |spec| {
        let checks = property(spec, "checks");
        set(checks, json!({"maxProperties": MOST_IN_POLICY}));
        let name = format!("^[A-Za-z][-A-Za-z0-9_]{{0,{}}}$", LONGEST_NAME - 1);
        add_rule(checks, &format!("self.all(k, k.matches('{name}'))"), NAME_RULE);
        each_element(checks, add_to_check);
    },
    check: |spec, _| {
        let all = || members(&spec["checks"], "spec.checks");
        let mut flaws = at_most(MOST_IN_POLICY, all().count(), "checks", "spec.checks");
        flaws.extend(all().filter_map(|(field, name, check)| parse(&field, name, check).err()));
        flaws
    },
};

fn add_to_check(check: &mut Schema) {
    let kinds = Target::KINDS.map(|kind| format!("(has(self.{kind}) ? 1 : 0)"));
    add_rule(check, &format!("{} == 1", kinds.join(" + ")), ONE_KIND);
    let host = r"(localhost|\[::1\]|127(\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3})";
    let port =
        "([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])";
    let path = r"^/[^\x00-\x1f\x7f]*$".to_owned();
    for (kind, pattern, rule) in [
        ("http", format!("^http://{host}(:{port})?(/[{URL_SIGNS}A-Za-z0-9]*)?$"), HTTP_RULE),
        ("tcp", format!("^{host}:{port}$"), TCP_RULE),
        ("file", path.clone(), PATH_RULE),
        ("filesystem", path, PATH_RULE),
    ] {
        set(
            property(check, kind),
            json!({"title": rule, "maxLength": LONGEST_TARGET, "pattern": pattern}),
        );
    }
    for Time { name, least, rule, .. } in [INTERVAL, TIMEOUT] {
        let (time, least) = (property(check, name), Timeout(least));
        set(time, json!({"title": rule, "maxLength": 25, "pattern": TIME_PATTERN}));
        let cel =
            format!("duration(self) >= duration('{least}') && duration(self) <= duration('24h')");
        add_rule(time, &cel, rule);
    }
}

fn parse(field: &str, name: &str, check: &Value) -> Result<Check, Flaw> {
    let flaw =
        |field: &str, rule| Flaw::new(field, format!("check {}: {rule}", expr::quoted(name)));
    let is_name = name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if !is_name {
        return Err(flaw(field, NAME_RULE));
    }
    let given = Vec::from_iter(Target::KINDS.into_iter().filter(|kind| !check[kind].is_null()));
    let [kind] = given[..] else { return Err(flaw(field, ONE_KIND)) };
    let target = Target::parse(kind, check[kind].as_str().unwrap_or_default());
    let time = |Time { name, least, default, rule }| match &check[name] {
        Value::Null => Ok(default),
        given => (Timeout::try_from(given.clone()).ok().map(|time| time.0))
            .filter(|time| *time >= least)
            .ok_or_else(|| flaw(&member(field, name), rule)),
    };
    Ok(Check {
        target: target.map_err(|rule| flaw(&member(field, kind), rule))?,
        interval: time(INTERVAL)?,
        timeout: time(TIMEOUT)?,
    })
}

/// A policy's checks by name. One that breaks a rule is None, and [`RULE`] says why.
#[derive(Default)]
pub struct Checks(BTreeMap<String, Option<Check>>);

/// A check that an expression reads. The others never run.
pub struct Used {
    pub name: String,
    pub check: Check,
    pub interest: Interest,
}

impl Checks {
    /// `spec` may be malformed.
    pub fn of(spec: &Value) -> Self {
        let all = members(&spec["checks"], "").take(MOST_IN_POLICY + 1);
        Self(all.map(|(_, name, check)| (name.into(), parse("", name, check).ok())).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The type of the input `checks`.
    pub fn shape(&self) -> Type {
        let shape =
            |check: &Option<Check>| check.as_ref().map_or(Type::Any, |it| it.target.shape());
        Type::declared(self.0.iter().map(|(name, check)| (name.clone(), shape(check))))
    }

    /// Refuses a misspelt name or field, which under `has()` or `?` would silently be false.
    pub fn verify(&self, expression: &Expression) -> Result<(), String> {
        for Path { input, keys } in expression.paths().iter().filter(|it| it.input == Input::Checks)
        {
            let (depth, message) =
                match (keys.first().map(|name| (name, self.0.get(name))), keys.get(1)) {
                    _ if self.0.is_empty() => {
                        (0, "there are no checks here; a policy has its own in spec.checks".into())
                    }
                    (Some((name, None)), _) => {
                        (1, expr::unknown("check", name, &Vec::from_iter(self.names())))
                    }
                    (Some((name, Some(Some(check)))), Some(field)) => {
                        let fields = check.target.shape().fields();
                        if fields.contains(&field.as_str()) {
                            continue;
                        }
                        (2, expr::unknown(&format!("field of checks.{name}"), field, &fields))
                    }
                    _ => continue,
                };
            let path = Path { input: *input, keys: keys[..depth].into() };
            return Err(expression.error_at(&path, message).to_string());
        }
        Ok(())
    }

    /// Each expression comes with its field, which an error names.
    pub fn used_by<'a>(
        &self,
        expressions: impl IntoIterator<Item = (String, &'a Expression)>,
    ) -> Result<Vec<Used>, String> {
        let (mut interests, mut budget) = (BTreeMap::<_, Interest>::new(), Budget::default());
        for (field, expression) in expressions {
            self.verify(expression).map_err(|why| format!("{field}: {why}"))?;
            for (Path { keys, .. }, thresholds) in expression.thresholds(Input::Checks, &mut budget)
            {
                for name in self.names().filter(|name| keys.first().is_none_or(|it| it == name)) {
                    let field = keys.get(1).map(String::as_str);
                    interests.entry(name).or_default().add(field, thresholds.as_deref());
                }
            }
        }
        let used = |(name, interest): (&str, _)| {
            Some(Used { name: name.into(), check: self.0.get(name)?.clone()?, interest })
        };
        Ok(interests.into_iter().filter_map(used).collect())
    }
}
