//! Reads a file of YAML documents in memory that follows its size. The parser's own limits start
//! again with each document, so they alone let a small file expand without bound.

use std::{
    fs::File,
    io::{Cursor, Read},
    iter::Sum,
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Error, Options, UserMessageFormatter};

/// How deep lists and maps may nest. A Node's field managers reach 12.
pub const DEEPEST: usize = 48;
/// How far aliases may expand a file beyond one value, and one byte of text, for each of its bytes.
const SPARE: Size = Size { values: 100_000, text: 16 << 20 };
/// A broken document has no size to count, but takes time to expand.
const MOST_ERRORS: usize = 100;

/// What a file may hold, with its aliases expanded.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Such as "a configuration file".
    pub subject: &'static str,
    pub mebibytes: usize,
    pub values: usize,
}

#[derive(Clone, Copy)]
pub struct Size {
    /// Keys, scalars, lists and maps.
    values: usize,
    /// The bytes of its strings.
    text: usize,
}

impl Size {
    /// Of a list or a map with these keys and values.
    pub fn around(parts: impl Iterator<Item = Self>) -> Self {
        parts.chain([Self::of_text("")]).sum()
    }

    fn of_text(text: &str) -> Self {
        Self { values: 1, text: text.len() }
    }

    fn less(self, other: Self) -> Option<Self> {
        let values = self.values.checked_sub(other.values)?;
        Some(Self { values, text: self.text.checked_sub(other.text)? })
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        let add = |a: Self, b: Self| Self { values: a.values + b.values, text: a.text + b.text };
        sizes.fold(Self { values: 0, text: 0 }, add)
    }
}

/// What a document can be read as.
pub trait Measured: DeserializeOwned {
    fn size(&self) -> Size;
}

impl Measured for Value {
    fn size(&self) -> Size {
        match self {
            Self::Array(items) => Size::around(items.iter().map(Self::size)),
            Self::Object(members) => members.size(),
            plain => Size::of_text(plain.as_str().unwrap_or_default()),
        }
    }
}

impl Measured for serde_json::Map<String, Value> {
    fn size(&self) -> Size {
        Size::around(self.iter().flat_map(|(key, value)| [Size::of_text(key), value.size()]))
    }
}

/// What aliases may still expand to. Files that are kept together share one, or a folder of small
/// files could do what one file cannot.
pub struct Allowance(Size);

impl Default for Allowance {
    fn default() -> Self {
        Self(SPARE)
    }
}

pub struct YamlFile {
    reader: Box<dyn Read>,
    bytes: usize,
    limits: Limits,
}

impl YamlFile {
    pub fn open(file: File, limits: Limits) -> Result<Self> {
        match file.metadata()? {
            // Files in /proc claim to be empty.
            about if about.is_file() && about.len() > 0 => {
                Self::new(Box::new(file), about.len().try_into()?, limits)
            }
            _ => Self::buffer(file, limits),
        }
    }

    /// For a stream, whose size shows only at its end.
    pub fn buffer(stream: impl Read, limits: Limits) -> Result<Self> {
        let (mut bytes, most) = (Vec::new(), (limits.mebibytes as u64) << 20);
        let size = stream.take(most + 1).read_to_end(&mut bytes).context("cannot read it")?;
        Self::new(Box::new(Cursor::new(bytes)), size, limits)
    }

    fn new(reader: Box<dyn Read>, bytes: usize, limits: Limits) -> Result<Self> {
        let Limits { subject, mebibytes, .. } = limits;
        ensure!(bytes <= mebibytes << 20, "{subject} has at most {mebibytes} MiB");
        Ok(Self { reader, bytes, limits })
    }

    /// Each document, or a line and what is wrong there. Nothing follows a breach of a limit.
    pub fn documents<'a, T: Measured + 'a>(
        &'a mut self,
        mut options: Options,
        Allowance(allowance): &'a mut Allowance,
    ) -> impl Iterator<Item = Result<T, (Option<u64>, String)>> + 'a {
        let Limits { subject, mebibytes, values } = self.limits;
        let mut room = Size { values, text: mebibytes << 20 };
        *allowance = [*allowance, Size { values: self.bytes, text: self.bytes }].into_iter().sum();
        options.with_snippet = false;
        options.alias_limits.max_total_replayed_events = SPARE.values;
        options.budget = serde_saphyr::budget! {
            max_reader_input_bytes: Some(room.text),
            max_total_scalar_bytes: room.text.min(allowance.text),
            max_nodes: values,
            max_events: values * 2,
            max_depth: DEEPEST,
            // The parser keeps a copy of a value for each anchor around it.
            max_recorded_anchor_events: SPARE.values * 2,
            max_recorded_anchor_bytes: SPARE.text,
            enforce_alias_anchor_ratio: false,
        };
        let breach = move || {
            format!(
                "{subject} has at most {mebibytes} MiB and {values} values, nested at most \
                 {DEEPEST} deep, and its aliases repeat at most {}",
                SPARE.values
            )
        };
        let mut documents = serde_saphyr::read_with_options::<_, T>(&mut self.reader, options);
        let mut errors_left = MOST_ERRORS;
        std::iter::from_fn(move || {
            let line = match (errors_left > 0).then(|| documents.next())?? {
                Ok(document) => {
                    let size = document.size();
                    if let Some(left) = room.less(size).zip(allowance.less(size)) {
                        (room, *allowance) = left;
                        return Some(Ok(document));
                    }
                    None
                }
                Err(error) => {
                    errors_left -= 1;
                    let line = error.location().map(|place| place.line());
                    let words = error.render_with_formatter(&UserMessageFormatter);
                    if let Error::IOError { cause } = error {
                        return Some(Err((None, format!("cannot read it: {cause}"))));
                    }
                    // The parser has many words for a limit, and none says what the limit is.
                    if !words.contains("too complex") && !words.contains("recursion limit") {
                        return Some(Err((line, words)));
                    }
                    line
                }
            };
            errors_left = 0;
            Some(Err((line, breach())))
        })
    }
}
