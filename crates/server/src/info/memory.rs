//! Where the memory goes, for INFO and MEMORY.

use collections::heap;
use keyspace::Survey;

use super::Page;
use crate::observe::{Peak, system};
use crate::shared::Shared;

/// All in bytes.
pub struct MemoryUse {
    pub used: usize,
    pub peak: Peak,
    pub resident: Option<usize>,
    pub startup: usize,
    pub clients: usize,
    /// What the server needs besides keys and values.
    pub overhead: usize,
    /// Memory that causes no eviction.
    pub exempt: usize,
    /// The pages of larder's own heap, and the holes in them.
    pub heap_held: usize,
    pub heap_wasted: usize,
}

impl MemoryUse {
    pub fn measure(shared: &Shared, survey: &Survey) -> Self {
        let (gauges, used) = (&shared.observer.gauges, heap::usage::used_bytes());
        let (clients, exempt) = (shared.client_bytes(), shared.keyspace.exempt_bytes());
        let tables: usize = survey.table_bytes.values().sum();
        Self {
            used,
            peak: gauges.note_memory(used, shared.keyspace.clock().unix_ms()),
            resident: system::resident_bytes(),
            startup: gauges.startup_bytes,
            clients,
            overhead: (gauges.startup_bytes + clients + exempt + tables).min(used),
            exempt,
            heap_held: heap::held_bytes(),
            heap_wasted: heap::wasted_bytes(),
        }
    }

    pub fn dataset(&self) -> usize {
        self.used - self.overhead
    }

    /// What has been allocated since the start.
    pub fn net(&self) -> usize {
        self.used.saturating_sub(self.startup)
    }

    pub fn dataset_percent(&self) -> f64 {
        100.0 * ratio(self.dataset(), self.net())
    }

    pub fn peak_percent(&self) -> f64 {
        100.0 * ratio(self.used, self.peak.bytes)
    }

    /// How far resident memory exceeds used memory, as a ratio and in bytes.
    pub fn fragmentation(&self) -> Option<(f64, i64)> {
        self.resident
            .map(|resident| (ratio(resident, self.used), resident as i64 - self.used as i64))
    }
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// A size in Redis's style: `900B`, `1.50K`.
pub fn human(bytes: u64) -> String {
    match bytes.checked_ilog2().unwrap_or(0) / 10 {
        power @ 1..=5 => {
            let unit = ['K', 'M', 'G', 'T', 'P'][power as usize - 1];
            format!("{:.2}{unit}", bytes as f64 / (1_u64 << (10 * power)) as f64)
        }
        _ => format!("{bytes}B"),
    }
}

impl Page<'_> {
    fn size(&mut self, name: &str, bytes: u64) {
        self.field(name, bytes);
        self.field(format_args!("{name}_human"), human(bytes));
    }
}

fn scripts(page: &mut Page) {
    let lua = page.shared.scripting.figures();
    page.size("used_memory_lua", lua.script_vm_bytes as u64);
    page.field("used_memory_vm_eval", lua.script_vm_bytes);
    page.field("used_memory_scripts_eval", lua.script_cache_bytes);
    page.field("number_of_cached_scripts", lua.scripts);
    page.field("number_of_functions", lua.functions);
    page.field("number_of_libraries", lua.libraries);
    page.field("used_memory_vm_functions", lua.library_vm_bytes);
    page.size("used_memory_vm_total", (lua.script_vm_bytes + lua.library_vm_bytes) as u64);
    page.field("used_memory_functions", lua.library_cache_bytes);
    page.size("used_memory_scripts", (lua.script_cache_bytes + lua.library_cache_bytes) as u64);
}

pub(super) fn memory(page: &mut Page) {
    let memory = MemoryUse::measure(page.shared, page.survey);
    page.size("used_memory", memory.used as u64);
    if let Some(resident) = memory.resident {
        page.size("used_memory_rss", resident as u64);
    }
    page.size("used_memory_peak", memory.peak.bytes as u64);
    page.field("used_memory_peak_time", memory.peak.at / 1000);
    page.field("used_memory_peak_perc", format_args!("{:.2}%", memory.peak_percent()));
    page.field("used_memory_overhead", memory.overhead);
    page.field("used_memory_startup", memory.startup);
    page.field("used_memory_dataset", memory.dataset());
    page.field("used_memory_dataset_perc", format_args!("{:.2}%", memory.dataset_percent()));
    if let Some(machine) = system::machine_bytes() {
        page.size("total_system_memory", machine as u64);
    }
    scripts(page);
    page.size("maxmemory", page.config.maxmemory);
    page.field("maxmemory_policy", page.config.maxmemory_policy.name());
    page.field("heap_held_bytes", memory.heap_held);
    page.field("heap_wasted_bytes", memory.heap_wasted);
    page.field("compression_dictionaries", compression::dictionary_count());
    if let Some((ratio, bytes)) = memory.fragmentation() {
        page.decimal("mem_fragmentation_ratio", ratio);
        page.field("mem_fragmentation_bytes", bytes);
    }
    page.field("mem_not_counted_for_evict", memory.exempt);
    page.field("mem_clients_normal", memory.clients);
    page.field("mem_allocator", "larder+jemalloc");
    let (pending, freed) = page.shared.keyspace.lazy_frees();
    page.field("lazyfree_pending_objects", pending);
    page.field("lazyfreed_objects", freed);
}
