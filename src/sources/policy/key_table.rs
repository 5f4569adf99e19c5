//! The keys that a policy names, packed into one string.
//!
//! Every agent keeps every policy, also those that select other nodes or that have no room. As a
//! map of strings, a policy would take several times its size.

use super::keys::{Action, NamedKey};
use crate::model::{Key, Kind, condition::Report};

pub struct KeyTable {
    /// Each row's name and then its value, with nothing between.
    text: Box<str>,
    /// In the order of their keys.
    rows: Box<[Row]>,
}

#[derive(Clone, Copy)]
struct Row {
    start: u32,
    name_end: u32,
    value_end: u32,
    kind: Kind,
    action: Action,
    has_value: bool,
    continuous: bool,
    every_boot: bool,
}

/// A row with its text.
#[derive(Clone, Copy)]
pub struct TableKey<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub action: Action,
    pub value: Option<&'a str>,
    pub continuous: bool,
    pub every_boot: bool,
}

impl TableKey<'_> {
    pub fn key(&self) -> Key {
        Key::new(self.kind, self.name)
    }
}

impl KeyTable {
    pub fn new(mut keys: Vec<NamedKey<'_>>) -> Self {
        keys.sort_by(|a, b| a.key.cmp(&b.key));
        let mut text = String::new();
        let mut append = |part: &str| {
            text.push_str(part);
            u32::try_from(text.len()).expect("no object has 4 GiB")
        };
        let row = |NamedKey { key, action, value, reason, continuous, every_boot, .. }| {
            let fixed = if key.kind() == Kind::Condition {
                // The expression stands in the message's place.
                let (reason, message) =
                    (reason.unwrap_or(Report::TRUE.reason), value.unwrap_or(""));
                Some(Report { reason, message, ..Report::TRUE }.to_string())
            } else {
                value.filter(|_| action == Action::Set).map(|it| key.canonical(it))
            };
            let [start, name_end, value_end] =
                ["", key.name(), fixed.as_deref().or(value).unwrap_or("")].map(&mut append);
            let (kind, has_value) = (key.kind(), fixed.is_some() || value.is_some());
            Row { start, name_end, value_end, kind, action, has_value, continuous, every_boot }
        };
        // Collecting would keep the larger list's memory.
        let mut rows = Vec::with_capacity(keys.len());
        rows.extend(keys.into_iter().map(row));
        Self { rows: rows.into(), text: text.into() }
    }

    pub fn iter(&self) -> impl Iterator<Item = TableKey<'_>> {
        self.rows.iter().map(|row| self.with_text(row))
    }

    pub fn with_action(&self, action: Action) -> impl Iterator<Item = TableKey<'_>> {
        self.rows.iter().filter(move |row| row.action == action).map(|row| self.with_text(row))
    }

    pub fn get(&self, key: &Key) -> Option<TableKey<'_>> {
        let compare =
            |row: &Row| (row.kind, self.with_text(row).name).cmp(&(key.kind(), key.name()));
        Some(self.with_text(&self.rows[self.rows.binary_search_by(compare).ok()?]))
    }

    fn with_text(&self, row: &Row) -> TableKey<'_> {
        let Row { kind, action, continuous, every_boot, .. } = *row;
        let name = &self.text[row.start as usize..row.name_end as usize];
        let value =
            row.has_value.then(|| &self.text[row.name_end as usize..row.value_end as usize]);
        TableKey { kind, name, action, value, continuous, every_boot }
    }
}
