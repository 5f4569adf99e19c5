//! The `checks` input, as data: what a check looks at, what it finds, and which changes matter.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use serde_json::json;

use crate::expr::{self, Type};

/// Of a URL or a path.
pub const LONGEST_TARGET: usize = 512;
/// What a URL's path may have besides letters and digits.
pub const URL_SIGNS: &str = "-._~!$&'()*+,;=:@%/?";

pub const HTTP_RULE: &str = "write a URL like http://127.0.0.1:10248/healthz; \
    the scheme is http, and the host is 127.x.x.x, [::1] or localhost";
pub const TCP_RULE: &str =
    "write an address like 127.0.0.1:6379; the host is 127.x.x.x, [::1] or localhost";
pub const PATH_RULE: &str = "write the host's absolute path, like /run/reboot-required";

/// Equal ones run once, whichever policies have them and under whatever names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Check {
    pub target: Target,
    pub interval: Duration,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// With the path and query to ask for.
    Http(Loopback, String),
    Tcp(Loopback),
    File(PathBuf),
    Filesystem(PathBuf),
}

/// A port on this host. No other address can be put in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loopback {
    /// None stands for `localhost`, which is never looked up.
    ip: Option<IpAddr>,
    port: u16,
}

impl Loopback {
    fn parse(text: &str) -> Option<Self> {
        let (host, digits) = text.rsplit_once(':')?;
        let port = digits.parse().ok().filter(|_| !digits.starts_with(['0', '+']))?;
        let ip = match host {
            "localhost" => None,
            "[::1]" => Some(Ipv6Addr::LOCALHOST.into()),
            _ => Some(host.parse().ok().filter(Ipv4Addr::is_loopback)?.into()),
        };
        Some(Self { ip, port })
    }

    /// To try in order.
    pub fn addresses(self) -> Vec<SocketAddr> {
        let both = || vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        self.ip
            .map_or_else(both, |ip| vec![ip])
            .into_iter()
            .map(|ip| (ip, self.port).into())
            .collect()
    }
}

impl fmt::Display for Loopback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip {
            Some(ip) => SocketAddr::new(ip, self.port).fmt(f),
            None => write!(f, "localhost:{}", self.port),
        }
    }
}

impl Target {
    pub const KINDS: [&str; 4] = ["http", "tcp", "file", "filesystem"];

    /// `kind` is one of [`Self::KINDS`]. An error is the rule that `text` breaks.
    pub fn parse(kind: &str, text: &str) -> Result<Self, &'static str> {
        let path = || {
            let is_valid = text.starts_with('/') && !text.contains(|c: char| c.is_ascii_control());
            is_valid.then(|| PathBuf::from(text)).ok_or(PATH_RULE)
        };
        match kind {
            _ if text.chars().count() > LONGEST_TARGET => Err("it is longer than 512 characters"),
            "http" => Self::http(text).ok_or(HTTP_RULE),
            "tcp" => Loopback::parse(text).map(Self::Tcp).ok_or(TCP_RULE),
            "file" => path().map(Self::File),
            _ => path().map(Self::Filesystem),
        }
    }

    fn http(url: &str) -> Option<Self> {
        let rest = url.strip_prefix("http://")?;
        let (host, path) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
        let address = Loopback::parse(host).or_else(|| Loopback::parse(&format!("{host}:80")))?;
        let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || URL_SIGNS.contains(c));
        is_plain.then(|| Self::Http(address, path.into()))
    }

    /// What expressions find in its result.
    pub fn shape(&self) -> Type {
        match self {
            Self::Http(..) => Type::object([("ok", Type::Bool), ("status", Type::Integer)]),
            Self::Tcp(_) | Self::File(_) => Type::object([("ok", Type::Bool)]),
            Self::Filesystem(_) => {
                let amounts = Room::AMOUNTS.map(|name| (name, Type::Integer));
                Type::object(amounts.into_iter().chain([("readOnly", Type::Bool)]))
            }
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(address, path) => write!(f, "http://{address}{path}"),
            Self::Tcp(address) => write!(f, "tcp {address}"),
            Self::File(path) => write!(f, "file {}", path.display()),
            Self::Filesystem(path) => write!(f, "filesystem {}", path.display()),
        }
    }
}

/// What one run of a check has found.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// The status of the answer, or why there was none.
    Http(Result<u16, String>),
    Tcp(Result<(), String>),
    File {
        exists: bool,
    },
    Filesystem(Room),
    /// The agent could not look. It has the cause and the cure.
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Room {
    pub free_bytes: i64,
    pub free_percent: i64,
    pub free_inodes_percent: i64,
    pub read_only: bool,
}

impl Room {
    pub const AMOUNTS: [&str; 3] = ["freeBytes", "freePercent", "freeInodesPercent"];

    fn amounts(self) -> [i64; 3] {
        [self.free_bytes, self.free_percent, self.free_inodes_percent]
    }
}

impl Reading {
    pub fn ok(&self) -> Option<bool> {
        match self {
            Self::Http(status) => Some(matches!(status, Ok(200..300))),
            Self::Tcp(connected) => Some(connected.is_ok()),
            Self::File { exists } => Some(*exists),
            Self::Filesystem(_) | Self::Unknown(_) => None,
        }
    }

    /// As expressions see it, or why it is unknown.
    pub fn fields(&self) -> Result<serde_json::Value, &str> {
        Ok(match self {
            Self::Http(status) => json!({"ok": self.ok(), "status": status.as_ref().unwrap_or(&0)}),
            Self::Tcp(_) | Self::File { .. } => json!({"ok": self.ok()}),
            Self::Filesystem(room) => {
                let mut fields =
                    serde_json::Value::from_iter(Room::AMOUNTS.into_iter().zip(room.amounts()));
                fields["readOnly"] = room.read_only.into();
                fields
            }
            Self::Unknown(why) => return Err(why),
        })
    }

    pub fn input(&self) -> Result<expr::Value, &str> {
        self.fields().map(|fields| (&fields).into())
    }
}

/// Completes "The check".
impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(Ok(status @ 200..300)) => write!(f, "passes with status {status}"),
            Self::Http(Ok(status)) => write!(f, "fails with status {status}"),
            Self::Http(Err(why)) | Self::Tcp(Err(why)) => write!(f, "fails: {why}"),
            Self::Tcp(Ok(())) => f.write_str("passes"),
            Self::File { exists: true } => f.write_str("finds the file"),
            Self::File { exists: false } => f.write_str("finds no such file"),
            Self::Filesystem(Room { free_bytes, free_percent, free_inodes_percent, read_only }) => {
                let state = if *read_only { ", and it is read-only" } else { "" };
                write!(
                    f,
                    "finds {} MiB free, which is {free_percent}%, and {free_inodes_percent}% of \
                     the inodes{state}",
                    free_bytes >> 20
                )
            }
            Self::Unknown(why) => write!(f, "is unknown: {why}"),
        }
    }
}

/// How expressions use each of a file system's [`Room::AMOUNTS`], which change all the time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interest([AmountUse; 3]);

#[derive(Clone, Debug, Default, PartialEq)]
struct AmountUse {
    thresholds: Vec<f64>,
    /// Whether one does more with it than compare it with a constant.
    is_exact: bool,
}

/// What a new reading calls for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// No expression can have another result.
    None,
    Pass,
    /// A person would call it a change, too.
    PassAndLog,
}

impl Interest {
    /// Notes a use of `field`, or of all fields.
    pub fn add(&mut self, field: Option<&str>, thresholds: Option<&[f64]>) {
        let uses = Room::AMOUNTS.into_iter().zip(&mut self.0);
        for (_, amount) in uses.filter(|(name, _)| field.is_none_or(|field| field == *name)) {
            amount.is_exact |= thresholds.is_none();
            amount.thresholds.extend(thresholds.unwrap_or_default());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            own.is_exact |= other.is_exact;
            own.thresholds.extend(&other.thresholds);
        }
    }

    pub fn impact(&self, old: &Reading, new: &Reading) -> Impact {
        let of_amount = |((old, new), used): ((i64, i64), &AmountUse)| {
            if used.thresholds.iter().any(|&it| ((old as f64) < it) != ((new as f64) < it)) {
                Impact::PassAndLog
            } else if used.is_exact && old != new {
                Impact::Pass
            } else {
                Impact::None
            }
        };
        match (old, new) {
            (Reading::Filesystem(old), Reading::Filesystem(new))
                if old.read_only == new.read_only =>
            {
                let amounts = old.amounts().into_iter().zip(new.amounts()).zip(&self.0);
                amounts.map(of_amount).fold(Impact::None, Impact::max)
            }
            _ if old.fields() == new.fields() => Impact::None,
            _ => Impact::PassAndLog,
        }
    }
}
