//! Metrics from a page in Prometheus' text format, read line by line.

use futures::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::{
    cluster,
    cluster::Failure,
    model::Quantity,
    snapshot::metrics::{Query, Reading, Readings},
};

const LARGEST_PAGE: usize = 16 << 20;
const LONGEST_LINE: u64 = 64 << 10;

/// One line of a page.
pub struct Sample<'a> {
    pub name: &'a str,
    /// What stands between the braces.
    pub labels: &'a str,
    pub reading: Reading,
}

pub async fn download(
    client: &kube::Client,
    path: &str,
) -> Result<impl AsyncBufRead + Unpin + use<>, Failure> {
    cluster::download(client, path, LARGEST_PAGE).await
}

pub async fn parse(page: impl AsyncBufRead + Unpin, query: &Query) -> Result<Readings, Failure> {
    let mut found = Readings::new();
    each_sample(page, |Sample { name, reading, .. }| {
        if let Some(name) =
            name.strip_prefix(&query.settings.prefix).and_then(|name| query.names.get(name))
        {
            found
                .entry(name.clone())
                .and_modify(|first| *first = Reading::Ambiguous)
                .or_insert(reading);
        }
        Some(())
    })
    .await?;
    for name in &query.names {
        found.entry(name.clone()).or_insert(Reading::Missing);
    }
    Ok(found)
}

/// Every line must be well formed: an error page or half a page must not read as "no such series".
/// `take` gives None for a sample that it finds malformed.
pub async fn each_sample(
    mut page: impl AsyncBufRead + Unpin,
    mut take: impl FnMut(Sample<'_>) -> Option<()>,
) -> Result<(), Failure> {
    let (mut bytes, mut samples) = (Vec::new(), 0);
    for number in 1.. {
        bytes.clear();
        if (&mut page).take(LONGEST_LINE).read_until(b'\n', &mut bytes).await? == 0 {
            break;
        }
        let malformed = |why| Failure::Transport(format!("line {number} {why}"));
        let line = String::from_utf8_lossy(&bytes);
        let line = line
            .strip_suffix('\n')
            .ok_or_else(|| malformed("is cut off, or longer than 64 KiB"))?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() && !line.starts_with('#') {
            let taken = sample(line).and_then(&mut take);
            taken.ok_or_else(|| malformed("is not in Prometheus' text format"))?;
            samples += 1;
        }
        // A page that arrives faster than we read it must not keep a pass waiting.
        tokio::task::consume_budget().await;
    }
    if samples == 0 {
        return Err(Failure::Transport("the page has no series at all".into()));
    }
    Ok(())
}

/// `name{labels} value timestamp`, where the labels and the timestamp are optional.
fn sample(line: &str) -> Option<Sample<'_>> {
    let end = line.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':')?;
    let (name, rest) = line.split_at(end);
    let (labels, rest) = match rest.trim_start().strip_prefix('{') {
        Some(labels) => split_at_brace(labels)?,
        None => ("", rest.strip_prefix([' ', '\t']).filter(|_| !name.is_empty())?),
    };
    let mut words = rest.split_whitespace();
    let text = words.next()?;
    let reading = match text.parse::<f64>().ok()? {
        value if value.is_nan() => Reading::Missing,
        value if value.is_infinite() => Reading::Value(Quantity::infinity(value.total_cmp(&0.0))),
        _ => Reading::Value(text.parse().ok()?),
    };
    let ends =
        words.next().is_none_or(|time| time.parse::<f64>().is_ok()) && words.next().is_none();
    ends.then_some(Sample { name, labels, reading })
}

fn split_at_brace(labels: &str) -> Option<(&str, &str)> {
    let (mut quoted, mut escaped) = (false, false);
    for (place, character) in labels.char_indices() {
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => quoted = !quoted,
            '}' if !quoted => return Some((&labels[..place], &labels[place + 1..])),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;

    use futures::FutureExt;

    use super::*;
    use crate::{snapshot::metrics::Settings, tests::Corpus};

    fn load(page: &str) -> Result<Reading, String> {
        let settings = Settings { prefix: "node_".into(), ..Settings::default() };
        let query = Query { node: "n".into(), names: ["load".to_owned()].into(), settings };
        let readings = parse(page.as_bytes(), &query).now_or_never().unwrap();
        readings
            .map(|mut readings| readings.remove("load").unwrap())
            .map_err(|failure| failure.to_string())
    }

    #[test]
    fn readings() {
        let two = Reading::Value(2.into());
        for (page, expected) in [
            ("node_load 2\n", &two),
            ("\u{feff}# HELP node_load 9\r\n\r\n  node_load\t2.0e+00 1700000000000 \r\n", &two),
            ("node_load{a=\"} 7 \\\" {\",b=\"\\\\\"} 2\nnode_load1 3\nload 4\n", &two),
            ("node_load +Inf\n", &Reading::Value(Quantity::infinity(Ordering::Greater))),
            ("node_load NaN\n", &Reading::Missing),
            ("other 1\n{\"quoted.name\"} 1\n", &Reading::Missing),
            ("node_load{cpu=\"0\"} 1\nnode_load{cpu=\"1\"} NaN\n", &Reading::Ambiguous),
        ] {
            assert_eq!(load(page).as_ref(), Ok(expected), "{page}");
        }
    }

    #[test]
    fn a_malformed_page_has_no_readings_at_all() {
        assert_eq!(load("# HELP nothing\n").unwrap_err(), "the page has no series at all");
        let long = format!("other{{a=\"{}\"}} 1\n", "x".repeat(64 << 10));
        for (rest, why) in [
            ("<html>\n", "not in"),
            ("Service Unavailable\n", "not in"),
            ("{\"json\": 1}\n", "not in"),
            ("other 1 2 3\n", "not in"),
            ("other 1k\n", "not in"),
            ("other{a=\"} 1\n", "not in"),
            ("other 1", "cut off"),
            (&long, "longer than"),
        ] {
            let error = load(&format!("node_load 2\n{rest}")).unwrap_err();
            assert!(error.starts_with("line 2") && error.contains(why), "{error}");
        }
    }

    #[test]
    fn any_page_is_refused_or_has_a_reading() {
        Corpus::of([
            "# HELP a\n«node_load{a=\"}\\\"\"} 1.5e3 17\n»",
            "«other№ +Inf\n»node_load NaN\n",
            "node_«a»{«{»}« »1\n",
            "«\u{feff}»node_load 1\n«\r\n»",
        ])
        .with_pieces("e e- Inf NaN +")
        .rounds(2000)
        .check(|page| load(page).is_ok());
    }
}
