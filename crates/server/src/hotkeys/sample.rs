//! The dashboard's hot keys. Each time it asks, the next few hundred commands are counted, and then
//! the gate opens again. So a busy server pays no more than a quiet one, and HOTKEYS stays free.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use web::HotKey;

use super::ranking::Ranking;
use crate::dispatch::Route;
use crate::shared::{Gates, Shared};

const COMMANDS_IN_A_BURST: u64 = 500;
const BURST_KEPT_FOR: Duration = Duration::from_secs(10);
/// More than are shown, since a user may not see them all.
const KEYS_REPORTED: usize = 64;
/// A key with a smaller share was only met by chance.
const LEAST_SHARE: f64 = 0.001;

/// The newest is last.
#[derive(Default)]
pub struct Bursts(VecDeque<Burst>);

struct Burst {
    started: Instant,
    commands: u64,
    uses: Ranking,
}

impl Shared {
    /// Reports on the recent bursts, and starts another.
    pub fn sample_hot_keys(&self) -> Vec<HotKey> {
        self.forget_old_bursts();
        // Workers must not wait while the rankings are merged.
        let Bursts(mut bursts) = std::mem::take(&mut *self.hot_keys.bursts.lock());
        let commands: u64 = bursts.iter().map(|burst| burst.commands).sum();
        let hot_keys = Ranking::top(bursts.iter().map(|burst| &burst.uses), KEYS_REPORTED)
            .into_iter()
            .map(|(key, uses)| HotKey { key: key.to_vec(), share: uses as f64 / commands as f64 })
            .filter(|hot| hot.share >= LEAST_SHARE)
            .collect();

        bursts.push_back(Burst { started: Instant::now(), commands: 0, uses: Ranking::default() });
        let mut shared_bursts = self.hot_keys.bursts.lock();
        *shared_bursts = Bursts(bursts);
        self.set_gates(Gates::KEY_SAMPLE, true);
        hot_keys
    }

    pub fn forget_old_bursts(&self) {
        let mut bursts = self.hot_keys.bursts.lock();
        bursts.0.retain(|burst| burst.started.elapsed() < BURST_KEPT_FOR);
        if bursts.0.is_empty() && self.gates().contains(Gates::KEY_SAMPLE) {
            self.set_gates(Gates::KEY_SAMPLE, false);
        }
    }

    pub(super) fn add_to_burst(&self, route: &Route, args: &[&[u8]]) {
        let mut bursts = self.hot_keys.bursts.lock();
        let Some(burst) = bursts.0.back_mut() else { return };
        if burst.commands < COMMANDS_IN_A_BURST {
            burst.commands += 1;
            route.keys(args, |key| burst.uses.add(key, 1));
        }
        if burst.commands == COMMANDS_IN_A_BURST {
            self.set_gates(Gates::KEY_SAMPLE, false);
        }
    }
}
