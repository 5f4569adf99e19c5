//! Makes a few random changes to a parser's input.

use fastrand::Rng;
use serde_json::{Value, json};

/// What troubles most parsers. Bars separate the pieces.
const PIECES: &str = "| |\t|\n|\r|\0|\u{feff}|é|𝄞|\u{2003}|\"|'|\\|#|=|:|,|.|-|/|(|)|[|]|{|}|0|9|\
                      4294967296|9223372036854775807|99999999999999999999";

/// `pieces` are bits of the parser's own syntax. The result need not be UTF-8.
pub fn mutate(text: &str, pieces: &[&str], rng: &mut Rng) -> Vec<u8> {
    // Most changes to the bytes of JSON would not get past serde_json to our own code.
    if let Ok(mut json @ Value::Object(_)) = text.parse()
        && rng.u8(..4) > 0
    {
        (0..rng.usize(1..3)).for_each(|_| mutate_json(&mut json, pieces, rng));
        return json.to_string().into();
    }
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..3));
        let (end, new) = match rng.u8(..16) {
            0 => (bytes.len(), Vec::new()),
            1 => (end, vec![rng.u8(..)]),
            2 | 3 => (end, Vec::new()),
            4..=6 => (end, stretch(&bytes, rng)),
            7..=12 if !pieces.is_empty() => (end, pieces[rng.usize(..pieces.len())].into()),
            _ => (end, rng.choice(Vec::from_iter(PIECES.split('|'))).unwrap().into()),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

fn stretch(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    bytes.iter().skip(rng.usize(..=bytes.len())).take(rng.usize(1..24)).copied().collect()
}

/// Changes one value or the name of one member, at any depth.
fn mutate_json(json: &mut Value, pieces: &[&str], rng: &mut Rng) {
    let garble = |text: &str, rng: &mut Rng| -> String {
        String::from_utf8_lossy(&mutate(text, pieces, rng)).into()
    };
    match json {
        Value::Object(members) if !members.is_empty() && rng.u8(..12) > 0 => {
            let name = rng.choice(members.keys()).unwrap().clone();
            match rng.u8(..12) {
                0 => drop(members.remove(&name)),
                1 => drop(members.insert(garble(&name, rng), members[&name].clone())),
                _ => mutate_json(&mut members[&name], pieces, rng),
            }
        }
        Value::Array(items) if !items.is_empty() && rng.u8(..6) > 0 => {
            let place = rng.usize(..items.len());
            mutate_json(&mut items[place], pieces, rng);
        }
        Value::String(text) if rng.u8(..3) > 0 => *text = garble(text, rng),
        _ => {
            let others =
                json!([null, true, 0, -1, 1.5, u64::MAX, "", "a", [], {}, [json], {"a": json}]);
            *json = rng.choice(others.as_array().unwrap()).unwrap().clone();
        }
    }
}
