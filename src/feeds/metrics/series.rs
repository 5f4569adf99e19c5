//! Keeps the samples of a few names from a page, with their labels, in bounded memory.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::AsyncBufRead;

use super::prometheus::{Sample, each_sample};
use crate::{
    cluster::Failure,
    expr::Value,
    snapshot::{
        metrics::Reading,
        series::{MOST_SAMPLES, Page, Samples},
    },
};

/// For all names of one page, counted as [`SAMPLE_BYTES`] says.
const MOST_BYTES: usize = 4 << 20;
/// About what a sample takes in memory, and each of its labels besides its text.
const SAMPLE_BYTES: usize = 192;
const LABEL_BYTES: usize = 64;

/// The samples of one name.
#[derive(Default)]
struct Kept {
    samples: Vec<Value>,
    /// One copy of each text, because most labels repeat from one sample to the next.
    texts: BTreeSet<Arc<str>>,
    bytes: usize,
    is_too_many: bool,
}

impl Kept {
    fn add(&mut self, labels: &BTreeMap<String, String>, number: f64) {
        self.bytes += SAMPLE_BYTES + LABEL_BYTES * labels.len();
        let labels = labels.iter().map(|(name, value)| (self.share(name), self.share(value)));
        let labels = Value::shared_map(labels);
        let members = [(self.share("labels"), labels), (self.share("value"), number.into())];
        self.samples.push(Value::shared_map(members));
        if self.samples.len() > MOST_SAMPLES {
            self.give_up();
        }
    }

    fn share(&mut self, text: &str) -> Value {
        let shared = self.texts.get(text).cloned().unwrap_or_else(|| {
            self.bytes += text.len();
            text.into()
        });
        self.texts.insert(shared.clone());
        shared.into()
    }

    /// Drops every sample, because an expression would take the ones that are left for all.
    fn give_up(&mut self) {
        *self = Self { is_too_many: true, ..Self::default() };
    }
}

pub async fn parse(
    page: impl AsyncBufRead + Unpin,
    names: &BTreeSet<String>,
) -> Result<Page, Failure> {
    let mut all = BTreeMap::from_iter(names.iter().map(|name| (name.clone(), Kept::default())));
    let mut bytes = 0;
    each_sample(page, |Sample { name, labels: text, reading }| {
        let kept = all.get_mut(name).filter(|kept| !kept.is_too_many);
        if let (Some(kept), Reading::Value(number)) = (kept, reading) {
            bytes -= kept.bytes;
            kept.add(&labels(text)?, number.to_f64());
            bytes += kept.bytes;
            // The largest goes, so that a policy which names a huge metric costs no other its own.
            while bytes > MOST_BYTES {
                let largest = all.values_mut().max_by_key(|kept| kept.bytes)?;
                bytes -= largest.bytes;
                largest.give_up();
            }
        }
        Some(())
    })
    .await?;
    let samples =
        |it: Kept| if it.is_too_many { Samples::TooMany } else { Samples::list(it.samples) };
    Ok(all.into_iter().map(|(name, kept)| (name, samples(kept))).collect())
}

/// `a="b",c="d"`, perhaps with a last comma. A name may be in quotes too.
fn labels(text: &str) -> Option<BTreeMap<String, String>> {
    let (mut labels, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        let (name, after) = quoted(rest).or_else(|| {
            let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
            (end > 0).then(|| (rest[..end].to_owned(), &rest[end..]))
        })?;
        let (value, after) = quoted(after.trim_start().strip_prefix('=')?.trim_start())?;
        if labels.insert(name, value).is_some() {
            return None;
        }
        rest = match after.trim_start() {
            "" => "",
            more => more.strip_prefix(',')?.trim_start(),
        };
    }
    Some(labels)
}

/// The string at the start of `text`, and what follows it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut letters) = (String::new(), text.strip_prefix('"')?.chars());
    loop {
        match letters.next()? {
            '"' => return Some((value, letters.as_str())),
            '\\' => match letters.next()? {
                'n' => value.push('\n'),
                letter @ ('"' | '\\') => value.push(letter),
                other => value.extend(['\\', other]),
            },
            letter => value.push(letter),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::tests::Corpus;

    async fn load(page: &str) -> Result<Page, String> {
        let names = ["a", "b", "c"].map(String::from).into();
        parse(page.as_bytes(), &names).await.map_err(|failure| failure.to_string())
    }

    const PAGE: &str = "\u{feff}# HELP a\r\n\r\na{x=\"1\", \"y.z\" = \"é \\\"}\\\\\\n\\x2d\",} 2 17\r\n\
        a{} 3\na{x=\"2\"} NaN\nb 1e3\nother{x=\"1\"} 4\n";

    #[tokio::test]
    async fn only_the_named_samples_are_kept_each_with_its_labels() {
        let labels = json!({"x": "1", "y.z": "é \"}\\\n\\x2d"});
        let expected = [
            json!([{"labels": labels, "value": 2.0}, {"labels": {}, "value": 3.0}]),
            json!([{"labels": {}, "value": 1000.0}]),
            json!([]),
        ];
        let found = Vec::from_iter(load(PAGE).await.unwrap().into_values());
        assert_eq!(found, expected.map(|list| Samples::List((&list).into())));
        for bad in ["x", "x=1", "x=\"1\" y=\"2\"", "x=\"1\",x=\"2\"", "=\"1\"", ","] {
            assert!(
                load(&format!("a{{{bad}}} 1\n")).await.unwrap_err().contains("line 1 is not"),
                "{bad}"
            );
        }
    }

    #[tokio::test]
    async fn a_name_past_a_limit_has_no_samples_and_costs_no_other_its_own() {
        let lines = |name: &str, count: usize, width: usize| {
            String::from_iter((0..count).map(|n| format!("{name}{{x=\"{n:width$}\"}} 1\n")))
        };
        let page = lines("a", MOST_SAMPLES, 1)
            + &lines("b", MOST_SAMPLES + 1, 1)
            + &lines("c", 70, 60_000);
        let page = load(&page).await.unwrap();
        assert!(matches!(&page["a"], Samples::List(list) if list.items().count() == MOST_SAMPLES));
        assert_eq!([&page["b"], &page["c"]], [&Samples::TooMany; 2]);
    }

    #[test]
    fn any_page_is_refused_or_answers_for_each_name() {
        Corpus::of([
            PAGE,
            "«a{x=\"№\"} 1\n»",
            "«b 1\n»",
            "a{«x№=\"1\",»} 1\n",
            "a{x=\"«\\\"»\"} 1\n",
        ])
        .rounds(2000)
        .check(|page| {
            let read = load(page).now_or_never().unwrap();
            read.inspect(|page| assert_eq!(page.len(), 3)).is_ok()
        });
    }
}
