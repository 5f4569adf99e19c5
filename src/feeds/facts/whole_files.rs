//! Decides which files of one read of a folder were whole. No I/O, no clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::host::facts::{inotify::Changes, local::Files};

/// How long a file may go without a whole read before that is a problem.
pub const WRITING: Duration = Duration::from_secs(10);

/// What happened in the folder around one read.
#[derive(Default)]
pub struct Activity {
    /// The files that were half written when the read began, and since when.
    pub open: BTreeMap<String, Instant>,
    pub during: Changes,
    /// In the moment after it. The kernel shows a change before it announces that.
    pub after: Changes,
}

#[derive(Default)]
pub struct WholeFiles {
    /// The last result.
    before: Option<Files>,
    /// The files that changed around the last read, and since when each has had no whole one.
    changing: BTreeMap<String, Instant>,
}

impl WholeFiles {
    /// Gives each file that may be half written its earlier content. With no earlier read, or after
    /// [`WRITING`], such a file counts as unreadable.
    pub fn sift(&mut self, mut files: Files, activity: &Activity, now: Instant) -> Files {
        let Activity { open, during, after } = activity;
        let changed = [during, after].into_iter().flat_map(|it| it.edited.union(&it.replaced));
        let was_changing = std::mem::take(&mut self.changing);
        for name in BTreeSet::from_iter(changed.chain(open.keys())) {
            let earlier = self.before.as_ref().map(|before| before.get(name));
            let is_whole = match files.get(name) {
                _ if open.contains_key(name) || during.edited.contains(name) => false,
                content if earlier == Some(content) => true,
                Some(Ok(_)) if !after.edited.contains(name) => true,
                // A writer that never rests leaves only reads between two of its writes. What it
                // does before the kernel announces the next is to empty the file.
                Some(Ok(content)) => was_changing.contains_key(name) && !content.bytes.is_empty(),
                Some(Err(_)) | None => false,
            };
            let began = [open.get(name), was_changing.get(name)].into_iter().flatten().min();
            let since = began.copied().filter(|_| !is_whole).unwrap_or(now);
            self.changing.insert(name.clone(), since);
            let content = match earlier {
                _ if is_whole => continue,
                Some(earlier) if now - since < WRITING => earlier.cloned(),
                _ => Some(Err("a program has begun to write it, and has not closed it".into())),
            };
            match content {
                Some(content) => files.insert(name.clone(), content),
                None => files.remove(name),
            };
        }
        self.before.insert(files).clone()
    }

    /// When the next half written file becomes a problem.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.changing.values().map(|&since| since + WRITING).filter(|&due| due > now).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each read is a second, what was read (`-` for no file), and what happened around it.
    fn results(reads: &[(u64, &str, &str)]) -> String {
        let (start, mut whole) = (Instant::now(), WholeFiles::default());
        let results = reads.iter().map(|&(second, text, events)| {
            let named = |event| BTreeSet::from_iter(events.contains(event).then(|| "f".to_owned()));
            let now = start + Duration::from_secs(second);
            let activity = Activity {
                open: named("open").into_iter().map(|name| (name, now)).collect(),
                during: Changes {
                    edited: named("during"),
                    replaced: named("rename"),
                    everything: false,
                },
                after: Changes { edited: named("after"), ..Changes::default() },
            };
            let files =
                Files::from_iter((text != "-").then(|| ("f".into(), Ok(Vec::from(text).into()))));
            match whole.sift(files, &activity, now).remove("f") {
                Some(Ok(content)) => String::from_utf8(content.bytes).unwrap(),
                Some(Err(_)) => "unreadable".into(),
                None => "-".into(),
            }
        });
        Vec::from_iter(results).join(" ")
    }

    #[test]
    fn a_file_is_followed_or_unreadable_and_never_half_read_or_stale() {
        for (reads, expected) in [
            (&[(0, "a", "rename"), (1, "b", "rename"), (20, "c", "rename")][..], "a b c"),
            (&[(0, "a", ""), (1, "-", "rename"), (2, "b", "")], "a a b"),
            (&[(0, "a", ""), (1, "b", "open rename")], "a a"),
            (&[(0, "a", ""), (1, "b", "after"), (2, "c", "after"), (3, "", "after")], "a a c c"),
            (
                &[(0, "a", ""), (1, "b", "during"), (11, "c", "open"), (12, "d", "")],
                "a a unreadable d",
            ),
            (&[(0, "a", "open")], "unreadable"),
            (&[(0, "-", ""), (1, "-", "after"), (20, "-", "after")], "- - -"),
        ] {
            assert_eq!(results(reads), expected, "{reads:?}");
        }
    }
}
