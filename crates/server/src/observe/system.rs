//! What the operating system knows of this process and its machine.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::{TimeVal, TimeValLike};
use nix::sys::utsname::uname;

/// The system's name, release and architecture.
pub fn description() -> Option<String> {
    let names = uname().ok()?;
    Some(
        [names.sysname(), names.release(), names.machine()]
            .map(|name| name.to_string_lossy())
            .join(" "),
    )
}

/// The same until the machine restarts.
pub fn boot_id() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

pub fn resident_bytes() -> Option<usize> {
    memory_stats::memory_stats().map(|stats| stats.physical_mem)
}

pub fn machine_bytes() -> Option<usize> {
    // SAFETY: it only reads a setting.
    let setting = |name| usize::try_from(unsafe { libc::sysconf(name) }).ok();
    setting(libc::_SC_PHYS_PAGES)?.checked_mul(setting(libc::_SC_PAGESIZE)?)
}

/// How much more the process could take, by the machine's memory and its cgroup's limit.
pub fn available_bytes() -> Option<usize> {
    let read = |path| std::fs::read_to_string(path).ok();
    let number = |text: &str| text.split_whitespace().next()?.parse::<usize>().ok();
    let kilobytes =
        read("/proc/meminfo").and_then(|text| number(text.split_once("MemAvailable:")?.1));
    let limit = read("/sys/fs/cgroup/memory.max")
        .or_else(|| read("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    let in_cgroup = limit.and_then(|text| Some(number(&text)?.saturating_sub(resident_bytes()?)));
    kilobytes.map(|count| count.saturating_mul(1024)).into_iter().chain(in_cgroup).min()
}

/// The time spent in the kernel, and outside it.
pub fn cpu_times(whose: UsageWho) -> Option<[Duration; 2]> {
    let usage = getrusage(whose).ok()?;
    let duration = |time: TimeVal| Duration::from_micros(time.num_microseconds().unsigned_abs());
    Some([usage.system_time(), usage.user_time()].map(duration))
}
