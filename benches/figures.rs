//! Samples, and what `/proc` says of a process.

use std::{fmt, fs, time::Duration};

use anyhow::{Context, Result};

#[derive(Clone, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn add(&mut self, sample: f64) {
        self.0.push(sample);
        self.0.sort_by(f64::total_cmp);
    }

    /// In milliseconds.
    pub fn add_time(&mut self, time: Duration) {
        self.add(time.as_secs_f64() * 1000.0);
    }

    pub fn quantile(&self, share: f64) -> f64 {
        let place = share * (self.0.len() - 1) as f64;
        f64::midpoint(self.0[place.floor() as usize], self.0[place.ceil() as usize])
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }
}

/// The median and the quartiles.
impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(usize::from(self.median() < 100.0));
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| self.quantile(share));
        write!(f, "{median:.digits$} ({low:.digits$}–{high:.digits$})")
    }
}

pub fn status(process: u32, field: &str) -> Result<usize> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)).context("no such field")?;
    Ok(line.trim_matches(|c: char| !c.is_ascii_digit()).parse()?)
}

pub fn mebibytes(process: u32, field: &str) -> Result<f64> {
    Ok(status(process, field)? as f64 / 1024.0)
}

/// On a processor, by the threads that it has now.
pub fn busy(process: u32) -> Result<Duration> {
    let threads = fs::read_dir(format!("/proc/{process}/task"))?.map(|thread| {
        let times = fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(Duration::from_nanos(times.split(' ').next().context("no time")?.parse()?))
    });
    threads.sum()
}

/// The same for this process's children that have ended, to a hundredth of a second.
pub fn busy_children() -> Result<Duration> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    // `cutime` and `cstime` are the 16th and 17th field. The second is the name, in brackets.
    let fields = stat.rsplit(") ").next().context("no name")?.split(' ').skip(13).take(2);
    Ok(Duration::from_millis(10 * fields.map(str::parse::<u64>).sum::<Result<u64, _>>()?))
}

/// What each of its descriptors leads to.
pub fn descriptors(process: u32) -> Result<Vec<String>> {
    let links = fs::read_dir(format!("/proc/{process}/fd"))?.flatten();
    Ok(links
        .filter_map(|link| Some(fs::read_link(link.path()).ok()?.display().to_string()))
        .collect())
}

pub fn connections(process: u32) -> Result<usize> {
    let (own, table) = (descriptors(process)?, fs::read_to_string("/proc/net/tcp")?);
    let inodes = table.lines().filter_map(|line| line.split_whitespace().nth(9));
    Ok(inodes.filter(|inode| own.contains(&format!("socket:[{inode}]"))).count())
}
