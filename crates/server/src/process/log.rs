//! Writes `tracing` events as Redis and Valkey write their logs.
//!
//! `tracing`'s warn, info, debug and trace are their warning, notice, verbose and debug.

use std::ffi::CString;
use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write as _};
use std::path::Path;
use std::process;
use std::sync::{Arc, OnceLock};

use chrono::Local;
use config::{Config, LogFormat, LogLevel, LogTimestampFormat, SyslogFacility};
use parking_lot::RwLock;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// Unset in a server that is embedded in another program, which then owns the logging.
static SETTINGS: OnceLock<RwLock<Arc<Config>>> = OnceLock::new();

pub fn install(config: &Config) -> io::Result<()> {
    config.logfile.as_deref().map(open).transpose()?;
    if config.syslog_enabled {
        open_syslog(config)?;
    }
    let logger = Logger(SETTINGS.get_or_init(|| RwLock::new(Arc::new(config.clone()))));
    tracing::subscriber::set_global_default(logger).map_err(io::Error::other)
}

pub fn reconfigure(config: &Arc<Config>) {
    if let Some(settings) = SETTINGS.get() {
        *settings.write() = config.clone();
        tracing::callsite::rebuild_interest_cache();
    }
}

pub fn is_on_stdout() -> bool {
    SETTINGS.get().is_some_and(|settings| settings.read().logfile.is_none())
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

fn level_of(metadata: &Metadata) -> LogLevel {
    match *metadata.level() {
        Level::ERROR | Level::WARN => LogLevel::Warning,
        Level::INFO => LogLevel::Notice,
        Level::DEBUG => LogLevel::Verbose,
        Level::TRACE => LogLevel::Debug,
    }
}

struct Logger(&'static RwLock<Arc<Config>>);

impl Subscriber for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && level_of(metadata) >= self.0.read().loglevel
    }

    fn event(&self, event: &Event) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        // A message may quote a client, which must not be able to forge a line.
        let message = message.replace(char::is_control, " ");
        let (config, level) = (self.0.read().clone(), level_of(event.metadata()));
        let line = format_line(&config, level, &message);
        // Opening the file for each line lets it be rotated without a signal. A log that cannot be
        // written has nowhere to say so.
        _ = match &config.logfile {
            Some(path) => open(path).and_then(|mut file| file.write_all(line.as_bytes())),
            None => io::stdout().write_all(line.as_bytes()),
        };
        if config.syslog_enabled {
            write_syslog(level, &message);
        }
    }

    // Spans are never enabled.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// What each line says that the process is.
#[derive(Clone, Copy)]
pub enum Role {
    Primary,
    Replica,
    Sentinel,
    Proxy,
}

static ROLE: RwLock<Role> = RwLock::new(Role::Primary);

pub fn set_role(role: Role) {
    *ROLE.write() = role;
}

fn format_line(config: &Config, level: LogLevel, message: &str) -> String {
    let now = Local::now();
    let time = match config.log_timestamp_format {
        LogTimestampFormat::Legacy => now.format("%d %b %Y %H:%M:%S%.3f").to_string(),
        LogTimestampFormat::Iso8601 => now.format("%Y-%m-%dT%H:%M:%S%.3f%:z").to_string(),
        LogTimestampFormat::Milliseconds => now.timestamp_millis().to_string(),
    };
    let (pid, name) = (process::id(), level.name());
    let quoted = || message.replace('\\', r"\\").replace('"', r#"\""#);
    let (letter, role) = match *ROLE.read() {
        Role::Primary => ('M', "primary"),
        Role::Replica => ('S', "replica"),
        Role::Sentinel => ('X', "sentinel"),
        Role::Proxy => ('P', "proxy"),
    };
    match config.log_format {
        LogFormat::Legacy => {
            let mark = ['.', '-', '*', '#'][level as usize];
            format!("{pid}:{letter} {time} {mark} {message}\n")
        }
        LogFormat::Logfmt => format!(
            "pid={pid} role={role} timestamp=\"{time}\" level={name} message=\"{}\"\n",
            quoted()
        ),
        LogFormat::Json => format!(
            "{{\"pid\":{pid},\"role\":\"{role}\",\"timestamp\":\"{time}\",\"level\":\"{name}\",\"message\":\"{}\"}}\n",
            quoted()
        ),
    }
}

fn open_syslog(config: &Config) -> io::Result<()> {
    let facility = match config.syslog_facility {
        SyslogFacility::User => libc::LOG_USER,
        SyslogFacility::Local0 => libc::LOG_LOCAL0,
        SyslogFacility::Local1 => libc::LOG_LOCAL1,
        SyslogFacility::Local2 => libc::LOG_LOCAL2,
        SyslogFacility::Local3 => libc::LOG_LOCAL3,
        SyslogFacility::Local4 => libc::LOG_LOCAL4,
        SyslogFacility::Local5 => libc::LOG_LOCAL5,
        SyslogFacility::Local6 => libc::LOG_LOCAL6,
        SyslogFacility::Local7 => libc::LOG_LOCAL7,
    };
    let ident = CString::new(config.syslog_ident.as_str())?.into_raw();
    // SAFETY: syslog keeps the pointer, and the string is never freed.
    unsafe { libc::openlog(ident, libc::LOG_PID, facility) };
    Ok(())
}

fn write_syslog(level: LogLevel, message: &str) {
    let priority =
        [libc::LOG_DEBUG, libc::LOG_INFO, libc::LOG_NOTICE, libc::LOG_WARNING][level as usize];
    if let Ok(message) = CString::new(message) {
        // SAFETY: the format takes exactly one string, which outlives the call.
        unsafe { libc::syslog(priority, c"%s".as_ptr(), message.as_ptr()) };
    }
}
