//! A process's CPU time and memory, as Linux reports them.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// User and system time, of all threads, including those that have ended.
#[cfg(target_os = "linux")]
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call only writes to the local that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid.cast_signed(), &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    anyhow::ensure!(is_read, "cannot read the CPU clock of process {pid}");
    Ok(Duration::new(time.tv_sec.try_into()?, time.tv_nsec.try_into()?))
}

#[cfg(not(target_os = "linux"))]
pub fn cpu_time(_pid: u32) -> Result<Duration> {
    anyhow::bail!("the benchmark needs Linux")
}

/// The CPU time of the thread that has this name.
pub fn thread_cpu_time(pid: u32, name: &str) -> Result<Duration> {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten().map(|it| it.path());
    let thread = threads
        .find(|it| fs::read_to_string(it.join("comm")).is_ok_and(|comm| comm.trim_end() == name))
        .with_context(|| format!("process {pid} has no thread named {name}"))?;
    let figures = fs::read_to_string(thread.join("schedstat"))?;
    Ok(Duration::from_nanos(figures.split(' ').next().unwrap_or_default().parse()?))
}

/// Waits for the upkeep that loading data has set off, such as rehashing and compaction.
pub fn await_upkeep(cpu_time: impl Fn() -> Result<Duration>) -> Result<()> {
    /// Longer than the pause between any server's rounds of upkeep.
    const WATCH: Duration = Duration::from_millis(120);
    for _ in 0..25 {
        let before = cpu_time()?;
        std::thread::sleep(WATCH);
        if cpu_time()? - before < WATCH / 30 {
            break;
        }
    }
    Ok(())
}

/// Whether any thread is on a core, or waits for one.
pub fn is_running(pid: u32) -> Result<bool> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    let mut states = threads.filter_map(|it| fs::read_to_string(it.path().join("stat")).ok());
    Ok(states.any(|state| state.contains(") R ")))
}

pub fn resident_bytes(pid: u32) -> Result<f64> {
    bytes_in(&format!("/proc/{pid}/status"), "VmRSS:")
}

pub fn peak_resident_bytes(pid: u32) -> Result<f64> {
    bytes_in(&format!("/proc/{pid}/status"), "VmHWM:")
}

/// The memory that a process's forked children hold and no longer share with it.
pub fn copied_bytes(pid: u32) -> Result<f64> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?;
    // A child that has just ended has no figures, and holds nothing.
    let private = |child| bytes_in(&format!("/proc/{child}/smaps_rollup"), "Private_Dirty:").ok();
    Ok(children.split_whitespace().filter_map(private).sum())
}

fn bytes_in(path: &str, label: &str) -> Result<f64> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let kilobytes = text.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"));
    Ok(kilobytes.with_context(|| format!("{path} has no {label}"))?.trim().parse::<f64>()? * 1024.0)
}
