//! `math.random` on POSIX's 48-bit generator, so that a seed gives Redis's numbers on any machine.

use crate::vm::{Exit, Fault, Frame, Native, Result};

pub const MATH: &[(&str, Native)] = &[("random", random), ("randomseed", randomseed)];

pub struct Random(u64);

impl Default for Random {
    fn default() -> Self {
        Self::from_seed(0x1234_abcd)
    }
}

impl Random {
    fn from_seed(seed: u32) -> Self {
        Self(u64::from(seed) << 16 | 0x330e)
    }

    /// From 0 up to, but not including, 1.
    fn fraction(&mut self) -> f64 {
        const MAX: u64 = i32::MAX as u64;
        self.0 = self.0.wrapping_mul(0x5_deec_e66d).wrapping_add(11) & ((1 << 48) - 1);
        ((self.0 >> 17) % MAX) as f64 / MAX as f64
    }
}

fn random(lua: &mut Frame<'_>) -> Result<Exit> {
    let fraction =
        lua.session(|session| session.seeded.as_mut().unwrap_or(session.random).fraction());
    let (low, high) = match lua.arg_count() {
        0 => return lua.give(fraction),
        1 => (1, lua.integer_arg(1)? as i32),
        2 => (lua.integer_arg(1)? as i32, lua.integer_arg(2)? as i32),
        _ => return Err(Fault::new("wrong number of arguments")),
    };
    if low > high {
        return Err(Fault::argument(lua.arg_count(), "interval is empty"));
    }
    let (low, high) = (f64::from(low), f64::from(high));
    lua.give((fraction * (high - low + 1.0)).floor() + low)
}

fn randomseed(lua: &mut Frame<'_>) -> Result<Exit> {
    let seed = lua.integer_arg(1)? as u32;
    lua.session(|session| session.seeded = Some(Random::from_seed(seed)));
    lua.give_all(&[])
}
