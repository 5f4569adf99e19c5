//! Reads and writes the ledger as the text of its annotation.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Entry, Ledger, VERSION, status_records, unknown_keys::UnknownKeys};

#[derive(Debug)]
pub enum Unreadable {
    Damaged(serde_json::Error),
    Newer { version: u64 },
}

impl Ledger {
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            version: std::num::NonZeroU64,
        }
        let header: Header = serde_json::from_str(text).map_err(Unreadable::Damaged)?;
        match header.version.get() {
            VERSION if status_records::may_be_in(text) => {
                Self::parse_rearranged(text).map_err(Unreadable::Damaged)
            }
            VERSION => serde_json::from_str(text)
                .or_else(|error| Self::parse_rearranged(text).map_err(|_| error))
                .map_err(Unreadable::Damaged),
            version => Err(Unreadable::Newer { version }),
        }
    }

    /// The slower way, for a ledger that has status keys or unknown ones.
    fn parse_rearranged(text: &str) -> serde_json::Result<Self> {
        let mut json: Value = serde_json::from_str(text)?;
        status_records::merge(&mut json)?;
        let unknown = UnknownKeys::cut_from(&mut json, &["earlier", "problems"]);
        let entries = json.get_mut("owners").and_then(Value::as_object_mut).into_iter().flatten();
        let fields = ["set", "wanted", "absent", "due", "waiting"];
        let mut by_owner: BTreeMap<String, UnknownKeys> = entries
            .map(|(owner, entry)| (owner.clone(), UnknownKeys::cut_from(entry, &fields)))
            .collect();
        let mut ledger = Self { unknown, ..serde_json::from_value(json)? };
        for (owner, entry) in &mut ledger.owners {
            entry.unknown = by_owner.remove(owner.as_str()).unwrap_or_default();
        }
        Ok(ledger)
    }

    /// The annotation's text. There is none after the last owner and the last unknown key.
    pub fn render(&self) -> Option<String> {
        const INFALLIBLE: &str = "every map in a ledger has string keys";
        if self.unknown_keys().next().is_none() && !self.has_status_keys() {
            return self.exists().then(|| serde_json::to_string(self).expect(INFALLIBLE));
        }
        let mut json = serde_json::to_value(self).expect(INFALLIBLE);
        self.unknown.put_back(&mut json);
        for (owner, entry) in &self.owners {
            entry.unknown.put_back(&mut json["owners"][owner.as_str()]);
        }
        if let Some(Value::Array(notes)) = json.get_mut("problems") {
            // The release that wrote them would spend a write on putting them in order again.
            notes.sort_by_cached_key(|note| {
                ["owner", "reason"].map(|field| note[field].as_str().map(str::to_owned))
            });
        }
        status_records::set_apart(&mut json);
        self.exists().then(|| json.to_string())
    }

    fn has_status_keys(&self) -> bool {
        let noted = self.problems.iter().filter_map(|note| note.key.as_ref());
        let mut keys =
            self.owners.values().flat_map(Entry::keys).chain(self.earlier.keys()).chain(noted);
        keys.any(|key| key.kind().is_of_status())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn any_text_is_unreadable_or_gives_a_ledger_that_reads_back_the_same() {
        Corpus::of([
            r#"{"version":1,"owners":{«"P.g/a№":{"uid":"u","generation":2,"set":{"label:a":"b"}},»
                "P.g/b":{"wanted":{"annotation:a":{"sha256":"0"}},"waiting":["taint:a:NoExecute"]}}}"#,
            r#"{"version":1,"owners":{"P.g/«a»":{"set":{«"label:a№":"b","later:a№":"b",»"label:a":""},
                "absent":[«"label:b",»"taint:a:Later"]}},"earlier":{"label:a":{"value":"«c»"}}}"#,
            r#"{"version":1,"owners":{"P.g/a":{"uid":"u"}},"problems":[
                «{"owner":"P.g/a№","reason":"A","key":"later:a"},{"owner":"P.g/b№","reason":"B"},»
                {"owner":"P.g/a","reason":"KeyTaken","resource":"a/s"}]}"#,
            r#"{"version":1,"owners":{"P.g/a":{"uid":"u"}},"resources":{"owners":{
                «"P.g/b№":{"set":{"resource:a/r":"2"},"orphan":true},»
                "P.g/a":{"wanted":{"resource:a/s":"2"},"absent":["resource:a/t"]}},
                "earlier":{"resource:a/r":{"value":"8","restore":true}}},
                "conditions":{"owners":{"P.g/a":{"set":{"condition:Hot":"True"}}}}}"#,
            r#"{"version":1,"owners":{"P.g/a":{"uid":"u","later":«[»«]»}},«"later№":1,»"last":1}"#,
        ])
        .with_pieces("resource: condition: taint: later:")
        .rounds(2000)
        .check(|text| {
            let Ok(ledger) = Ledger::parse(text) else { return false };
            if let Some(written) = ledger.render() {
                let again = Ledger::parse(&written).unwrap();
                assert_eq!((&again.owners, &again.earlier), (&ledger.owners, &ledger.earlier));
                assert_eq!(again.render(), Some(written));
            }
            ledger.notes([].into_iter(), |_| true).len() <= ledger.problems.len()
        });
    }
}
