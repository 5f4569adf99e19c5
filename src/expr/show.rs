//! Values as CEL text, for people.

use std::fmt::{self, Write};

use super::value::Val;

/// Text that stops growing at a limit. A value that repeats its parts is cheap to make, but vast.
struct Bounded {
    text: String,
    room: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        let fitting = &more[..more.floor_char_boundary(self.room)];
        self.text += fitting;
        self.room -= fitting.len();
        if fitting.len() == more.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

/// What does not fit in `most_bytes` becomes `...`.
pub fn show(value: &Val, most_bytes: usize) -> String {
    let mut out = Bounded { text: String::new(), room: most_bytes };
    let end = if spell(value, &mut out).is_ok() { "" } else { "..." };
    out.text + end
}

fn spell(value: &Val, out: &mut Bounded) -> fmt::Result {
    match value {
        Val::Null => out.write_str("null"),
        Val::Bool(flag) => write!(out, "{flag}"),
        Val::Int(number) => write!(out, "{number}"),
        Val::Uint(number) => write!(out, "{number}u"),
        Val::Double(number) if number.is_finite() => write!(out, "{number:?}"),
        Val::Double(number) => write!(out, "double('{number}')"),
        Val::String(text) => {
            out.write_char('\'')?;
            text.chars().try_for_each(|c| match c {
                '\'' | '\\' => write!(out, "\\{c}"),
                _ if c.is_control() => write!(out, "\\u{:04x}", u32::from(c)),
                _ => out.write_char(c),
            })?;
            out.write_char('\'')
        }
        Val::List(items) => row(['[', ']'], items, out, spell),
        Val::Map(map) => row(['{', '}'], map.entries(), out, |(key, value), out| {
            spell(key, out)?;
            out.write_str(": ")?;
            spell(value, out)
        }),
        Val::Optional(None) => out.write_str("optional.none()"),
        Val::Optional(Some(inner)) => {
            out.write_str("optional.of(")?;
            spell(inner, out)?;
            out.write_char(')')
        }
        Val::Quantity(quantity) => write!(out, "quantity('{quantity}')"),
        Val::Version(version) => write!(out, "semver('{version}')"),
        Val::Ip(address) => write!(out, "ip('{address}')"),
        Val::Cidr(network) => write!(out, "cidr('{network}')"),
        Val::Pattern(_) => out.write_str("a pattern"),
        Val::Unknown(_) => out.write_str("unknown"),
    }
}

fn row<T>(
    [open, close]: [char; 2],
    items: &[T],
    out: &mut Bounded,
    spell: fn(&T, &mut Bounded) -> fmt::Result,
) -> fmt::Result {
    out.write_char(open)?;
    for (place, item) in items.iter().enumerate() {
        out.write_str(if place == 0 { "" } else { ", " })?;
        spell(item, out)?;
    }
    out.write_char(close)
}
