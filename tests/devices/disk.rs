//! A loop device over a sparse file, and the real tools that format it.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{LazyLock, Mutex},
};

use tempfile::NamedTempFile;
use testbed::HiddenFile;

const SIZE: u64 = 32 << 20;

/// A device that is being swapped must not be found free.
static ATTACHING: Mutex<()> = Mutex::new(());
pub static TOOLS: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| testbed::disk_tools().unwrap());

/// Runs a shell script, and returns its output.
#[track_caller]
pub fn sh(script: &str) -> String {
    let output = shell(script).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    // LVM then reads and writes nothing in /etc.
    command.args(["-ec", script]).envs(TOOLS.clone()).env("LVM_SYSTEM_DIR", "");
    command
}

/// A shell script that uses a disk. It prints a line once it does, and goes on until its input is
/// closed, which dropping this does.
pub struct User(Child);

impl User {
    pub fn start(script: &str) -> Self {
        let mut child = shell(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        assert!(line.is_some(), "{script}");
        Self(child)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

/// An attached loop device.
pub struct Loop {
    pub path: String,
    /// The kernel detaches the device when this closes, however the test ends.
    _handle: HiddenFile,
}

impl Loop {
    /// `script` attaches it, and prints its path.
    pub fn attach(script: &str) -> Self {
        let _turn = ATTACHING.lock().unwrap();
        Self::attach_in_turn(script)
    }

    fn attach_in_turn(script: &str) -> Self {
        let path = sh(script);
        let handle = HiddenFile::new(File::open(&path).unwrap()).unwrap();
        sh(&format!("losetup --detach {path}"));
        Self { path, _handle: handle }
    }
}

pub struct Disk {
    pub path: String,
    file: NamedTempFile,
    device: Option<Loop>,
}

impl Disk {
    pub fn blank() -> Self {
        let file = NamedTempFile::new().unwrap();
        file.as_file().set_len(SIZE).unwrap();
        let mut disk = Self { path: String::new(), file, device: None };
        let _turn = ATTACHING.lock().unwrap();
        disk.attach("--find --show");
        disk
    }

    pub fn ext4() -> Self {
        let disk = Self::blank();
        format(&disk.path, "old");
        disk
    }

    /// A GPT with one partition, which has ext4.
    pub fn partitioned() -> Self {
        let disk = Self::blank();
        sh(&format!("echo ,16M | sfdisk --quiet --label gpt {0}; partx --update {0}", disk.path));
        format(&disk.partition(), "old");
        disk
    }

    pub fn partition(&self) -> String {
        format!("{}p1", self.path)
    }

    fn attach(&mut self, how: &str) {
        let script = format!("losetup --partscan {how} {}", self.file.path().display());
        self.path = self.device.insert(Loop::attach_in_turn(&script)).path.clone();
    }

    /// Another device with the same bytes, like a second path to a disk in a storage network.
    pub fn second_path(&self) -> Loop {
        Loop::attach(&format!("losetup --find --show {}", self.file.path().display()))
    }

    pub fn grow(&self) {
        self.file.as_file().set_len(2 * SIZE).unwrap();
        sh(&format!("losetup --set-capacity {}", self.path));
    }

    /// Puts an exact copy in its place, under the same name.
    pub fn swap(&mut self, options: &str) {
        let (_turn, copy) = (ATTACHING.lock().unwrap(), NamedTempFile::new().unwrap());
        fs::write(&copy, self.bytes()).unwrap();
        (self.device, self.file) = (None, copy);
        let attached = format!("/sys/block/{}/loop", self.path.trim_start_matches("/dev/"));
        testbed::until("it is detached", || Ok(!fs::exists(&attached)?)).unwrap();
        self.attach(&format!("{options} --show {}", self.path));
    }

    pub fn bytes(&self) -> Vec<u8> {
        File::open(&self.path).unwrap().sync_all().unwrap();
        fs::read(&self.file).unwrap()
    }

    /// What blkid finds, such as `ext4` or `gpt`.
    pub fn content(&self) -> String {
        sh(&format!("blkid -p -s TYPE -s PTTYPE -o value {} || [ $? = 2 ]", self.path))
    }
}

/// Makes an ext4 file system whose file `data` has `text`.
pub fn format(device: &str, text: &str) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("data"), text).unwrap();
    sh(&format!("mkfs.ext4 -qF -d {} {device}", folder.path().display()));
}

pub fn read(device: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().display();
    sh(&format!("mount -o ro {device} {place}; cat {place}/data; umount {place}"))
}

/// Makes a volume group with the tag that upstream gives its own.
pub fn make_volume_group(name: &str, device: &str) {
    lvm(&format!("vgcreate --addtag @lvms {name} {device}"), device);
}

/// Runs an LVM command that sees only `devices`, which are separated by commas.
pub fn lvm(command: &str, devices: &str) {
    let config = "global { activation=0 } backup { backup=0 archive=0 }";
    sh(&format!("lvm {command} -y --nolocking --config '{config}' --devices {devices}"));
}
