//! Go's regular expressions. Their syntax is nearly that of our engine, but the two read some text
//! differently: `[a&&b]`, `\<`, `a{,2}` and `\Q.\E`, for example. So a pattern is spelt anew.

use super::error::Error;
use crate::expr::{Budget, MOST_BYTES, Pattern, quoted};

const MOST_REPEATS: u32 = 1000;
/// Go's `\s` has no vertical tab.
const SPACES: &str = r"\t\n\f\r ";

pub fn compile(pattern: &str, budget: &mut Budget) -> Result<Pattern, Error> {
    let bad = |why| Error::Invalid(format!("bad regular expression {}: {why}", quoted(pattern)));
    if pattern.len() > MOST_BYTES {
        return Err(bad("it is longer than 2 KiB"));
    }
    let translated = Translator { rest: pattern, out: String::new() }.run().map_err(bad)?;
    Ok(Pattern::new(&translated, budget)?)
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
}

type Translated<T = ()> = Result<T, &'static str>;

impl Translator<'_> {
    fn run(mut self) -> Translated<String> {
        let mut follows_repeat = false;
        while !self.rest.is_empty() {
            let repeat = self.repeat_length()?;
            if repeat > 0 && follows_repeat {
                return Err("a repetition is repeated");
            }
            follows_repeat = repeat > 0;
            if follows_repeat {
                self.copy(repeat);
                self.copy(usize::from(self.rest.starts_with('?')));
            } else {
                self.atom()?;
            }
        }
        Ok(self.out)
    }

    /// Zero if no repetition starts here. A brace that starts none is an ordinary character.
    fn repeat_length(&self) -> Translated<usize> {
        if self.rest.starts_with(['*', '+', '?']) {
            return Ok(1);
        }
        let Some((counts, _)) = self.rest.strip_prefix('{').and_then(|it| it.split_once('}'))
        else {
            return Ok(0);
        };
        let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
        let is_count = |text: &str| {
            text == "0" || !text.starts_with('0') && text.bytes().all(|it| it.is_ascii_digit())
        };
        if least.is_empty() || !is_count(least) || !is_count(most) {
            return Ok(0);
        }
        let fits =
            |text: &str| text.is_empty() || text.parse().is_ok_and(|n: u32| n <= MOST_REPEATS);
        if fits(least) && fits(most) { Ok(counts.len() + 2) } else { Err("a count is over 1000") }
    }

    fn atom(&mut self) -> Translated {
        if self.eat(r"\Q") {
            let (text, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.out += &regex_lite::escape(text);
            self.rest = rest;
        } else if self.eat(r"\s") {
            self.out += &format!("[{SPACES}]");
        } else if self.eat(r"\S") {
            self.out += &format!("[^{SPACES}]");
        } else if self.is_at_escape("AzbBdDwW") {
            self.copy(2);
        } else if self.rest.starts_with("(?") {
            self.group()?;
        } else if self.rest.starts_with('[') {
            self.class()?;
        } else if self.rest.starts_with(['(', ')', '|', '^', '$', '.']) {
            self.copy(1);
        } else {
            self.character()?;
        }
        Ok(())
    }

    fn group(&mut self) -> Translated {
        let is_named = self.rest.starts_with("(?P<") || self.rest.starts_with("(?<");
        let after_flags = self.rest[2..].trim_start_matches(['i', 'm', 's', 'U', '-']);
        let end = match is_named {
            true => self.rest.find('>'),
            false => {
                after_flags.starts_with([':', ')']).then(|| self.rest.len() - after_flags.len())
            }
        };
        self.copy(end.ok_or("Go has no such group or flag")? + 1);
        Ok(())
    }

    fn class(&mut self) -> Translated {
        self.copy(if self.rest.starts_with("[^") { 2 } else { 1 });
        // The first member may be a closing bracket.
        loop {
            let named = self.rest.strip_prefix("[:").and_then(|rest| rest.find(":]"));
            if let Some(length) = named {
                let name = self.rest[2..2 + length].trim_start_matches('^');
                let known = "alnum alpha ascii blank cntrl digit graph lower print punct space \
                             upper word xdigit";
                known.split(' ').find(|it| *it == name).ok_or("there is no such class")?;
                self.copy(length + 4);
            } else if self.eat(r"\s") {
                self.out += SPACES;
            } else if self.is_at_escape("dDwWS") {
                self.copy(2);
            } else {
                self.character()?;
                if self.rest.starts_with('-') && !self.rest.starts_with("-]") {
                    self.copy(1);
                    self.character()?;
                }
            }
            if self.rest.starts_with(']') {
                self.copy(1);
                return Ok(());
            }
        }
    }

    /// One that stands for itself, escaped or not.
    fn character(&mut self) -> Translated {
        let character = match self.next().ok_or("a [ is not closed")? {
            '\\' => self.escaped()?,
            other => other,
        };
        self.out += &regex_lite::escape(character.encode_utf8(&mut [0; 4]));
        Ok(())
    }

    fn escaped(&mut self) -> Translated<char> {
        const BAD: &str = "Go has no such escape";
        let code = |digits: &str, radix| {
            let is_plain = digits.chars().all(|it| it.is_digit(radix));
            u32::from_str_radix(digits, radix).ok().filter(|_| is_plain).and_then(char::from_u32)
        };
        let octal = self.rest.bytes().take(3).take_while(|it| matches!(it, b'0'..=b'7')).count();
        // A single digit would refer back to a group.
        if octal > 1 || self.rest.starts_with('0') {
            let digits;
            (digits, self.rest) = self.rest.split_at(octal);
            return code(digits, 8).ok_or(BAD);
        }
        Ok(match self.next().ok_or("it ends in a backslash")? {
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            'x' => {
                let split = match self.eat("{") {
                    true => self.rest.split_once('}'),
                    false => self.rest.split_at_checked(2),
                };
                let digits;
                (digits, self.rest) = split.ok_or(BAD)?;
                code(digits, 16).ok_or(BAD)?
            }
            'p' | 'P' => return Err("nodeward has no Unicode classes such as \\pL"),
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => other,
            _ => return Err(BAD),
        })
    }

    fn is_at_escape(&self, letters: &str) -> bool {
        self.rest.strip_prefix('\\').is_some_and(|rest| rest.starts_with(|it| letters.contains(it)))
    }

    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn copy(&mut self, bytes: usize) {
        let (text, rest) = self.rest.split_at(bytes);
        self.out += text;
        self.rest = rest;
    }
}
