//! `supervised`: tells systemd or upstart how the server is doing.

use std::env;

use config::Supervised;
use sd_notify::NotifyState;
use signal_hook::consts::SIGSTOP;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Supervisor {
    None,
    Systemd,
    Upstart,
}

impl Supervisor {
    /// A supervisor counts only if its variable shows that it started this process.
    pub fn detect(wanted: Supervised) -> Self {
        let is_present = |which, variable| {
            (wanted == which || wanted == Supervised::Auto) && env::var_os(variable).is_some()
        };
        if is_present(Supervised::Upstart, "UPSTART_JOB") {
            Self::Upstart
        } else if is_present(Supervised::Systemd, "NOTIFY_SOCKET") {
            Self::Systemd
        } else {
            Self::None
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "no",
            Self::Systemd => "systemd",
            Self::Upstart => "upstart",
        }
    }

    pub fn announce_ready(self) {
        match self {
            Self::None => {}
            Self::Systemd => {
                notify(&[NotifyState::Status("Ready to accept connections"), NotifyState::Ready])
            }
            // Upstart takes a stopped job to be ready, and continues it.
            Self::Upstart => _ = signal_hook::low_level::raise(SIGSTOP),
        }
    }

    pub fn announce_stopping(self) {
        if self == Self::Systemd {
            notify(&[NotifyState::Stopping]);
        }
    }
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(false, states) {
        tracing::warn!("Cannot notify systemd: {error}");
    }
}
