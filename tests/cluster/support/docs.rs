//! The examples in the manual, which the tests run as they stand.

use serde_json::Value;

use super::objects;

/// The code blocks of one language in a page.
pub fn blocks_in(text: &str, language: &str) -> Vec<String> {
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

/// The object of this name among a page's examples.
pub fn example_in(page: &str, name: &str) -> Value {
    let mut all = blocks_in(page, "yaml").into_iter().flat_map(|block| objects(&block));
    all.find(|it| it["metadata"]["name"] == name).expect(name)
}

pub fn recipe(name: &str) -> Value {
    example_in(include_str!("../../../docs/guides/recipes.md"), name)
}
