//! What the Rust functions of one running script share.

use resp::Reply;

use crate::registration::Registered;
use crate::stdlib::{JsonSettings, Random};
use crate::vm::Result;
use crate::{Failure, Host};

/// Whatever a script can set lives here, so that the next script finds the defaults.
pub struct Session<'a> {
    pub host: &'a mut dyn Host,
    /// Where commands write their replies, in the protocol of `redis.setresp`.
    pub replies: &'a mut Reply,
    pub random: &'a mut Random,
    /// Takes over from `random` after `math.randomseed`.
    pub seeded: Option<Random>,
    pub json: JsonSettings,
    pub has_tuned_collector: bool,
    /// While a library loads: the functions that it has registered.
    pub registered: Option<Registered>,
    is_stopped: bool,
}

impl<'a> Session<'a> {
    #[inline]
    pub fn new(host: &'a mut dyn Host, replies: &'a mut Reply, random: &'a mut Random) -> Self {
        Self {
            host,
            replies,
            random,
            seeded: None,
            json: JsonSettings::DEFAULT,
            has_tuned_collector: false,
            registered: None,
            is_stopped: false,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Lets the server have a turn, and fails if the script must stop.
    pub fn poll(&mut self) -> Result<()> {
        self.is_stopped = self.is_stopped || self.host.should_stop();
        self.check_running()
    }

    #[inline]
    pub fn check_running(&self) -> Result<()> {
        match (self.is_stopped, &self.registered) {
            (false, _) => Ok(()),
            (true, None) => Err(Failure::err("Script killed by user with SCRIPT KILL...").into()),
            (true, Some(_)) => Err(Failure::err("FUNCTION LOAD timeout").into()),
        }
    }
}
