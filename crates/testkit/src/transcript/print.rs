//! Writes cases as the text that they are read from.

use std::fmt::{self, Display};

use resp::quote;

use super::{Action, Authority, Case, Step};

impl Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "== {}", self.name)?;
        match self.authority {
            Authority::Redis => {}
            Authority::Valkey => writeln!(out, "~ decided by valkey")?,
            Authority::Larder => writeln!(out, "~ decided by larder")?,
        }
        if !self.options.is_empty() {
            writeln!(out, "~ server {}", command_line(&self.options))?;
        }
        for step in &self.steps {
            writeln!(out, "{}", step.request_line())?;
            if let Some(reply) = &step.expected {
                writeln!(out, "{reply}")?;
            }
        }
        Ok(())
    }
}

impl Step {
    /// The step without its reply.
    pub fn request_line(&self) -> String {
        let name = &self.connection;
        match &self.action {
            Action::Call(args) => format!("{name}> {}", command_line(args)),
            Action::Poll(args) => format!("{name}?> {}", command_line(args)),
            Action::Send(args) => format!("{name}>> {}", command_line(args)),
            Action::SendRaw(bytes) => format!("{name}!> {}", quote(bytes)),
            Action::Read => format!("{name}<"),
            Action::Repeat(count, args) => format!("~ repeat {count} {}", command_line(args)),
            Action::AwaitBlocked(count) => format!("~ blocked {count}"),
            Action::Close => format!("~ close {name}"),
            Action::Advance(by) => format!("~ advance {}ms", by.as_millis()),
        }
    }
}

/// Words in redis-cli's quoting, with quotes only where they are needed.
pub fn command_line(words: &[impl AsRef<[u8]>]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
    let spell = |word: &[u8]| {
        if !word.is_empty() && word.iter().all(is_plain) {
            String::from_utf8_lossy(word).into_owned()
        } else {
            quote(word)
        }
    };
    words.iter().map(|word| spell(word.as_ref())).collect::<Vec<_>>().join(" ")
}
