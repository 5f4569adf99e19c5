//! What commands print. Text passes through [`printable`], so nothing from a cluster or a file can
//! drive the terminal. Colour is used only on a terminal, and not with `NO_COLOR`.

use std::{
    fmt::Display,
    io::{ErrorKind, Write},
    process::ExitCode,
};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::{platform::stderr_is_the_journal, telemetry::log::printable};

pub const PLAIN: Style = Style::new();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub const STRONG: Style = Style::new().bold();

#[derive(Args)]
pub struct Output {
    /// The form of the report
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
}

impl Output {
    pub fn print<T: Serialize>(&self, report: &T, text: impl FnOnce(&T) -> Page) -> Result<()> {
        match self.format {
            Format::Text => text(report).print(),
            Format::Json => Page::json(report)?.print(),
            Format::Yaml => Page::yaml(report)?.print(),
        }
    }
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn json(report: &impl Serialize) -> Result<Self> {
        // serde_json escapes the control codes below the space, but not those above.
        let mut text = String::new();
        for character in serde_json::to_string_pretty(report)?.chars().chain(['\n']) {
            match character {
                '\u{7f}'..='\u{9f}' => text += &format!("\\u{:04x}", character as u32),
                _ => text.push(character),
            }
        }
        Ok(Self(text))
    }

    /// The serialiser escapes every control code, because YAML allows none in a file.
    pub fn yaml(report: &impl Serialize) -> Result<Self> {
        Ok(Self(serde_saphyr::to_string(report)?))
    }

    /// For text of our own making.
    pub fn verbatim(text: String) -> Self {
        Self(text)
    }

    pub fn line(&mut self, style: Style, text: &str) {
        self.0 += &format!("{style}{}{style:#}\n", printable(text));
    }

    /// Separates what follows from what there is.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// One line for each item, with `prefix` in front.
    pub fn lines(&mut self, style: Style, prefix: &str, items: impl IntoIterator<Item: Display>) {
        items.into_iter().for_each(|item| self.line(style, &format!("{prefix}{item}")));
    }

    /// As kubectl prints one. With no rows there is no heading either.
    pub fn table<const N: usize>(
        &mut self,
        heading: [&str; N],
        rows: impl IntoIterator<Item = (Style, [String; N])>,
    ) {
        let mut rows = rows.into_iter().peekable();
        let heading = rows.peek().map(|_| (STRONG, heading.map(str::to_owned)));
        self.columns(heading.into_iter().chain(rows));
    }

    pub fn columns<const N: usize>(&mut self, rows: impl Iterator<Item = (Style, [String; N])>) {
        let rows: Vec<_> = rows.map(|(style, row)| (style, row.map(|c| printable(&c)))).collect();
        let width = |n: usize| rows.iter().map(|(_, row)| row[n].chars().count()).max();
        let widths: [_; N] = std::array::from_fn(|n| width(n).unwrap_or(0) + 3);
        for (style, row) in &rows {
            let line: String =
                row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            self.0 += &format!("{style}{}{style:#}\n", line.trim_end());
        }
    }

    pub fn print(&self) -> Result<()> {
        let mut out = anstream::stdout().lock();
        match out.write_all(self.0.as_bytes()).and_then(|()| out.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            result => Ok(result?),
        }
    }
}

/// Prints objects of our own making, as all that a command does.
pub fn yaml(objects: impl IntoIterator<Item: Serialize>) -> Result<ExitCode> {
    let documents = objects.into_iter().map(|object| serde_saphyr::to_string(&object));
    Page(documents.collect::<Result<Vec<_>, _>>()?.join("---\n")).print()?;
    Ok(ExitCode::SUCCESS)
}

pub fn error(text: &str) {
    // Under systemd, this prefix is the entry's priority.
    aside(BAD, if stderr_is_the_journal() { "<3>error: " } else { "error: " }, text);
}

pub fn warning(text: &str) {
    aside(NOTABLE, "warning: ", text);
}

pub fn progress(text: &str) {
    aside(PLAIN, "", text);
}

fn aside(style: Style, label: &str, text: &str) {
    let _ = writeln!(anstream::stderr(), "{style}{label}{style:#}{}", printable(text));
}
