//! The `series` input, as data: the samples of a few metrics with their labels, from each endpoint.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Answer, Input, Snapshot,
    metrics::{Query, Settings},
};
use crate::{expr, model::settings::Url};

/// Besides `metrics.url`.
pub const MOST_URLS: usize = 8;
/// Of one name, on all endpoints together.
pub const MOST_SAMPLES: usize = 4096;

/// What one endpoint has of each name that it was asked for.
pub type Page = BTreeMap<String, Samples>;

#[derive(Clone, Debug, PartialEq)]
pub enum Samples {
    /// Of `{labels, value}`.
    List(expr::Value),
    TooMany,
    /// An endpoint that has the name, or may have it, has not answered.
    Unknown,
}

impl Samples {
    pub fn list(samples: impl IntoIterator<Item = expr::Value>) -> Self {
        Self::List(expr::Value::list(samples.into_iter().map(|it| (it, false)), None))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::List(list) if list.items().next().is_none())
    }
}

impl Settings {
    /// With no endpoint there is one `None`. Only an agent answers for that, so a command, which
    /// is never told the URLs, does not take their lack for a mistake.
    fn endpoints(&self) -> Vec<Option<&Url>> {
        let urls = BTreeSet::from_iter(self.url.iter().chain(&self.urls));
        if urls.is_empty() { vec![None] } else { urls.into_iter().map(Some).collect() }
    }

    pub fn has_endpoint(&self) -> bool {
        self.url.is_some() || !self.urls.is_empty()
    }

    /// Each endpoint has a feed, and fails by itself.
    pub fn series_inputs(&self, node: &str, names: &BTreeSet<&str>) -> Vec<Input> {
        let input = |url: Option<&Url>| {
            let settings = Self { url: url.cloned(), urls: Vec::new(), ..self.clone() };
            let names = names.iter().map(ToString::to_string).collect();
            Input::Series(Query { names, node: node.into(), settings })
        };
        self.endpoints().into_iter().map(input).collect()
    }
}

impl Snapshot {
    /// The samples of `name` on all endpoints, in the order of their URLs.
    pub fn series(&self, settings: &Settings, name: &str) -> Samples {
        let (mut lists, mut has_silent_endpoint) = (Vec::new(), false);
        for url in settings.endpoints() {
            let answers = self.answers.iter().filter_map(|(input, answer)| match input {
                Input::Series(query) if query.settings.url.as_ref() == url => {
                    answer.as_ref().filter(|_| query.names.contains(name))
                }
                _ => None,
            });
            let samples = answers.clone().find_map(|answer| match answer {
                Answer::Series(page) => page.get(name),
                _ => None,
            });
            match samples {
                Some(samples) if samples.is_empty() => {}
                Some(Samples::List(list)) => lists.push(list),
                Some(other) => return other.clone(),
                // It is down, and may have the name by now.
                None if answers.count() > 0 => has_silent_endpoint = true,
                None => return Samples::Unknown,
            }
        }
        let all = || lists.iter().flat_map(|list| list.items());
        match lists[..] {
            [] if has_silent_endpoint => Samples::Unknown,
            [list] => Samples::List(list.clone()),
            _ if all().count() > MOST_SAMPLES => Samples::TooMany,
            _ => Samples::list(all()),
        }
    }
}
