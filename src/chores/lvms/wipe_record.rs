//! What this host remembers of one LVMVolumeGroup, in `stateDir`. `docs/sources/lvms.md` is the
//! format's contract.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{ErrorKind, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::host::{block::Identity, disk_tools::Signature};

const VERSION: u64 = 1;
/// Far above 256 devices with 128 signatures each, which is what ZFS leaves.
const LARGEST: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u64,
    /// Only for a person who reads the file. The agent finds a record by the UID in its path.
    pub volume_group: String,
    pub state: State,
    /// When it came into that state.
    pub time: Timestamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Target>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Written before a wipe. Any of the devices may or may not be erased.
    Wiping,
    Wiped,
    /// A device was in the volume group already.
    Adopted,
    /// The marker was on the object, whoever wrote it.
    Seen,
}

/// A device to be wiped, as it was before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// As the object lists it.
    pub path: String,
    pub device: PathBuf,
    #[serde(flatten)]
    pub identity: Identity,
    pub signatures: Vec<Signature>,
    /// Where its partitions start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<u64>,
    /// A hash of the areas that any use of the device changes, with the signatures left out.
    pub sha256: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it is damaged ({0})")]
    Damaged(serde_json::Error),
    #[error("it has format {0}, which is newer than this release reads")]
    Newer(u64),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Record {
    /// The record that follows `old`. It keeps the devices, and fields that this release does not know.
    pub fn after(old: Option<Self>, volume_group: &str, state: State) -> Self {
        let (devices, rest) = old.map(|old| (old.devices, old.rest)).unwrap_or_default();
        let time = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
        Self { version: VERSION, volume_group: volume_group.to_owned(), state, time, devices, rest }
    }

    /// Whether no wipe is left to do, so that the node may put its marker on the object.
    pub fn is_finished(&self) -> bool {
        self.state != State::Wiping
    }

    fn parse(bytes: &[u8]) -> Result<Self, Unusable> {
        #[derive(Deserialize)]
        struct Header {
            version: std::num::NonZeroU64,
        }
        match serde_json::from_slice::<Header>(bytes).map_err(Unusable::Damaged)?.version.get() {
            VERSION => serde_json::from_slice(bytes).map_err(Unusable::Damaged),
            newer => Err(Unusable::Newer(newer)),
        }
    }
}

/// One object's folder.
#[derive(Clone)]
pub struct Store(PathBuf);

/// The right to write the record and to wipe. Other agents on the host wait for it.
pub struct Locked {
    store: Store,
    file: File,
}

impl Store {
    pub fn new(state_dir: &Path, uid: &str) -> Self {
        // The API server makes UUIDs, but nothing else keeps a slash out of this path.
        Self(state_dir.join("lvms").join(uid.replace(['/', '.'], "_")))
    }

    pub fn path(&self) -> PathBuf {
        self.0.join("record.json")
    }

    pub fn read(&self) -> Result<Option<Record>, Unusable> {
        let file = match File::open(self.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut bytes = Vec::new();
        file.take(LARGEST).read_to_end(&mut bytes)?;
        Record::parse(&bytes).map(Some)
    }

    /// None while someone else has the lock.
    pub fn lock(&self) -> Result<Option<Locked>> {
        make_folder(&self.0)?;
        let path = self.0.join("lock");
        let file = File::options().create(true).truncate(false).read(true).write(true).open(&path);
        let file = file.with_context(|| path.display().to_string())?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Locked { store: self.clone(), file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context(path.display().to_string()),
        }
    }
}

impl Locked {
    pub fn share(&self) -> Result<File> {
        Ok(self.file.try_clone()?)
    }

    /// After a crash at any point there is the old record or the new one, whole.
    pub fn write(&self, record: &Record) -> Result<()> {
        let (path, draft) = (self.store.path(), self.store.0.join("record.draft"));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(format!("{}\n", serde_json::to_string_pretty(record)?).as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.store.0)?.sync_all()
        };
        write().with_context(|| path.display().to_string())
    }

    /// Removes a `Wiping` record if nothing was erased. wipefs saves each signature in `backups`
    /// before it erases it, and only an empty folder can be removed. A failure does no harm.
    pub fn withdraw_if_unused(&self, backups: &Path) {
        let _ = fs::remove_dir(backups).and_then(|()| fs::remove_file(self.store.path()));
    }

    /// Keeps a damaged record for a person to read.
    pub fn set_aside(&self) -> Result<()> {
        let path = self.store.path();
        fs::rename(&path, path.with_extension("damaged")).context(path.display().to_string())
    }

    /// The folder for the backups of the wipe that began at `time`.
    pub fn backups(&self, time: Timestamp) -> Result<PathBuf> {
        let folder = self.store.0.join(format!("backup-{}", time.strftime("%Y%m%dT%H%M%SZ")));
        make_folder(&folder).map(|()| folder)
    }
}

/// Makes `folder` and its parents, and syncs them so that they survive a loss of power.
fn make_folder(folder: &Path) -> Result<()> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    let make = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        folder.ancestors().skip(1).take(missing).try_for_each(|up| File::open(up)?.sync_all())
    };
    make().with_context(|| folder.display().to_string())
}

/// wipefs does not wait for its backups to reach the disk.
pub fn sync_files(folder: &Path) -> Result<()> {
    let sync = || {
        fs::read_dir(folder)?.try_for_each(|entry| File::open(entry?.path())?.sync_all())?;
        File::open(folder)?.sync_all()
    };
    sync().with_context(|| folder.display().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    fn documented() -> &'static str {
        let page = include_str!("../../../docs/sources/lvms.md");
        page.split_once("```json\n").unwrap().1.split_once("```").unwrap().0
    }

    #[test]
    fn a_stored_record_and_the_documented_one_are_read_and_written_whole() {
        assert_whole(include_str!("../../../tests/fixtures/wipe-record-1.json"));
        assert_whole(documented());
    }

    fn assert_whole(text: &str) {
        let record = Record::parse(text.as_bytes()).unwrap();
        assert_eq!(
            (record.state, &*record.devices[0].signatures[0].bytes),
            (State::Wiped, &[0x53, 0xef][..])
        );
        assert_eq!(serde_json::to_value(record).unwrap(), text.parse::<Value>().unwrap());
    }

    #[test]
    fn no_part_of_a_record_reads_as_a_record_or_as_none() {
        let text = documented().trim_end().as_bytes();
        for length in 0..text.len() {
            assert!(
                matches!(Record::parse(&text[..length]), Err(Unusable::Damaged(_))),
                "{length}"
            );
        }
        assert!(matches!(Record::parse(br#"{"version": 2}"#), Err(Unusable::Newer(2))));
    }

    #[test]
    fn a_later_release_s_fields_survive_a_change_of_state() {
        let later = documented().replacen('{', r#"{"added": 1,"#, 1);
        let old = Record::parse(later.as_bytes()).unwrap();
        let next = serde_json::to_value(Record::after(Some(old), "g", State::Seen)).unwrap();
        assert_eq!(next["added"], 1);
    }

    #[test]
    fn the_lock_lasts_as_long_as_any_share_of_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(&folder.path().join("state"), "uid");
        let share = store.lock().unwrap().unwrap().share().unwrap();
        assert!(store.lock().unwrap().is_none());
        drop(share);
        let record = Record::after(None, "g", State::Seen);
        // Another test's child has a share too, until it has started its program.
        let lock =
            std::iter::repeat_with(|| store.lock().unwrap()).take(1_000_000).flatten().next();
        lock.unwrap().write(&record).unwrap();
        assert_eq!(store.read().unwrap(), Some(record));
    }

    #[test]
    fn any_file_is_unusable_or_gives_a_record_that_reads_back_the_same() {
        Corpus::of([
            documented(),
            r#"{"version":1,"volumeGroup":"«g»","state":"wiping","time":"2030-01-01T00:00:00Z",
                "devices":[«{"path":"/a№","device":"/b","size":1,"signatures":[],"sha256":""},»
                {"path":"/a","device":"/b","size":1,"sha256":"","partitions":[«1,»2],
                 "signatures":[{"type":"a","offset":1,"bytes":"«53ef»"}]}]}"#,
            r#"{"version":1,"volumeGroup":"g","state":"seen","time":"2030-01-01T00:00:00Z",
                "later":«[»«]»}"#,
        ])
        .check_bytes(|bytes| {
            let Ok(record) = Record::parse(bytes) else { return false };
            assert_eq!(Record::parse(&serde_json::to_vec(&record).unwrap()).unwrap(), record);
            true
        });
    }
}
