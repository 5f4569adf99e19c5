//! A map of strings in two allocations. As JSON, a kernel's ten thousand options would take five
//! times the memory.

#[derive(Debug, PartialEq)]
pub struct TextMap {
    /// Each name and then its value, in order of name.
    text: Box<str>,
    /// Where each entry's name starts, where its value starts, and where it ends.
    entries: Box<[[u32; 3]]>,
}

impl TextMap {
    /// Of two entries with one name, the later wins. Together they must be smaller than 4 GiB.
    pub fn new(mut entries: Vec<(&str, &str)>) -> Self {
        entries.reverse();
        entries.sort_by_key(|&(name, _)| name);
        entries.dedup_by_key(|&mut (name, _)| name);
        let bytes = entries.iter().map(|(name, value)| name.len() + value.len()).sum();
        let mut text = String::with_capacity(bytes);
        let mut append = |piece| {
            text.push_str(piece);
            text.len() as u32
        };
        let places = entries.iter().map(|&(name, value)| [append(""), append(name), append(value)]);
        Self { entries: places.collect(), text: text.into() }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let place = self.entries.binary_search_by_key(&name, |entry| self.entry(entry).0).ok()?;
        Some(self.entry(&self.entries[place]).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|entry| self.entry(entry))
    }

    fn entry(&self, places: &[u32; 3]) -> (&str, &str) {
        let [start, middle, end] = places.map(|place| place as usize);
        (&self.text[start..middle], &self.text[middle..end])
    }
}

#[test]
fn the_later_of_two_entries_wins_and_a_name_is_matched_whole() {
    let map = TextMap::new(vec![("HZ_100", "y"), ("HZ", "1"), ("É", ""), ("HZ", "100")]);
    assert_eq!(Vec::from_iter(map.iter()), [("HZ", "100"), ("HZ_100", "y"), ("É", "")]);
    assert_eq!(["HZ", "H", "É"].map(|name| map.get(name)), [Some("100"), None, Some("")]);
}
