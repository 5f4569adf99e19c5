//! Hints for a name that is misspelt.

/// The known name that `name` may be a slip for.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing is quadratic, and no name is this long.
    let name = name.get(..name.len().min(40))?.to_ascii_lowercase();
    let alike = |known: &str| strsim::jaro_winkler(&name, &known.to_ascii_lowercase());
    let best = known.map(|known| (alike(known), known)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best.0 > 0.8).then_some(best.1)
}
