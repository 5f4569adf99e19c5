//! Names in messages: the path of a field, and hints for a name that is misspelt.

/// The known name that `name` may be a slip for.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing is quadratic, and no name is this long.
    let name = name.get(..name.len().min(40))?.to_ascii_lowercase();
    let alike = |known: &str| strsim::jaro_winkler(&name, &known.to_ascii_lowercase());
    let best = known.map(|known| (alike(known), known)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (best.0 > 0.8).then_some(best.1)
}

/// "; did you mean X?", or else all the choices.
pub fn suggest<'a>(given: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match nearest(given, known.clone()) {
        Some(best) => format!("; did you mean {best}?"),
        None => format!("; it can be {}", known.collect::<Vec<_>>().join(", ")),
    }
}

/// The path of the member `name` of `field`, as messages show it. A name that no key could have is
/// cut short, because the path of everything under it repeats it.
pub fn member(field: &str, name: &str) -> String {
    const LONGEST: usize = 400;
    let dot = if field.is_empty() { "" } else { "." };
    let more = if name.len() > LONGEST { "..." } else { "" };
    [field, dot, &name[..name.floor_char_boundary(LONGEST)], more].concat()
}
