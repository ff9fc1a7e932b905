//! The four ways in which commands give a deadline.

use crate::{CommandError, FromArg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeForm {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl TimeForm {
    /// From EX, PX, EXAT or PXAT, in capitals.
    #[inline]
    pub fn from_keyword(word: &[u8]) -> Option<Self> {
        match word {
            b"EX" => Some(Self::Seconds),
            b"PX" => Some(Self::Millis),
            b"EXAT" => Some(Self::UnixSeconds),
            b"PXAT" => Some(Self::UnixMillis),
            _ => None,
        }
    }

    /// Unix time in milliseconds, unless that overflows.
    #[inline]
    pub fn deadline(self, amount: i64, now: i64) -> Option<i64> {
        match self {
            Self::Seconds => amount.checked_mul(1000)?.checked_add(now),
            Self::Millis => amount.checked_add(now),
            Self::UnixSeconds => amount.checked_mul(1000),
            Self::UnixMillis => Some(amount),
        }
    }

    /// As SET and its relatives read it: the amount must be positive.
    #[inline]
    pub fn parse_positive(self, arg: &[u8], now: i64, command: &str) -> Result<i64, CommandError> {
        let amount = i64::from_arg(arg)?;
        let deadline = self.deadline(amount, now).filter(|_| amount > 0);
        deadline.ok_or_else(|| CommandError::invalid_expire_time(command))
    }
}
