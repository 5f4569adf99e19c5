//! The examples in the manual, which the tests run as they stand.

use serde_json::Value;

use super::objects;

/// The code blocks of one language in a page.
pub fn blocks_in(text: &str, language: &str) -> Vec<String> {
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

/// The object of this name among the recipes.
pub fn recipe(name: &str) -> Value {
    let blocks = blocks_in(include_str!("../../../docs/guides/recipes.md"), "yaml");
    blocks
        .iter()
        .flat_map(|block| objects(block))
        .find(|it| it["metadata"]["name"] == name)
        .unwrap()
}
