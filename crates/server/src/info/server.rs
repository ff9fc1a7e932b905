//! The sections that say what this server is.

use std::path::Path;

use net::Address;
use nix::sys::resource::UsageWho;
use spec::REDIS_VERSION;

use super::Page;
use crate::observe::system;
use crate::process::Supervisor;

pub fn server(page: &mut Page) {
    let (shared, config) = (page.shared, page.config);
    let gauges = &shared.observer.gauges;
    let uptime = (page.now - gauges.started_at).max(0) / 1000;
    page.field("redis_version", REDIS_VERSION);
    // What Redis shows when its build records no commit, as larder's never does.
    page.field("redis_git_sha1", "00000000");
    page.field("redis_git_dirty", 0);
    page.field("server_name", "larder");
    page.field("larder_version", env!("CARGO_PKG_VERSION"));
    page.field("redis_mode", page.shared.mode());
    page.field_if_known("os", system::description());
    page.field("arch_bits", usize::BITS);
    page.field("multiplexing_api", shared.backend.name());
    page.field("process_id", std::process::id());
    page.field("process_supervised", Supervisor::detect(config.supervised).name());
    page.field("run_id", &gauges.run_id);
    page.field("tcp_port", if config.port == 0 { config.tls_port } else { config.port });
    page.field("server_time_usec", shared.keyspace.clock().unix_micros());
    page.field("uptime_in_seconds", uptime);
    page.field("uptime_in_days", uptime / 86_400);
    page.field("hz", config.hz);
    page.field("configured_hz", config.hz);
    page.field_if_known("executable", std::env::current_exe().ok().as_deref().map(Path::display));
    page.field("config_file", config.file.as_deref().unwrap_or(Path::new("")).display());
    page.field("io_threads_active", u8::from(shared.workers.len() > 1));
    page.field("availability_zone", super::plain(&config.availability_zone));
    for (index, (address, is_tls)) in shared.listeners.addresses().into_iter().enumerate() {
        let description = match address {
            Address::Unix(path) => format!("name=unix,bind={}", path.display()),
            Address::Tcp(address) => {
                let name = if is_tls { "tls" } else { "tcp" };
                format!("name={name},bind={},port={}", address.ip(), address.port())
            }
        };
        page.field(format_args!("listener{index}"), description);
    }
}

pub fn cpu(page: &mut Page) {
    cpu_fields().into_iter().for_each(|(name, seconds)| page.field(name, seconds));
}

pub fn cpu_fields() -> Vec<(String, String)> {
    let mut fields = Vec::new();
    for (whose, suffix) in [(UsageWho::RUSAGE_SELF, ""), (UsageWho::RUSAGE_CHILDREN, "_children")] {
        let times = system::cpu_times(whose).into_iter().flatten();
        for (mode, time) in ["sys", "user"].into_iter().zip(times) {
            fields.push((format!("used_cpu_{mode}{suffix}"), format!("{:.6}", time.as_secs_f64())));
        }
    }
    fields
}
