//! The arguments of the commands that take `FIELDS count field…`. Redis has three grammars for
//! them, each with its own errors.

use std::ops::RangeInclusive;

use collections::hash::Field;

use crate::deadline::TimeForm;
use crate::{Args, CommandError, FromArg, Keyword};

const FIELDS_MISPLACED: CommandError =
    CommandError::fixed("ERR Mandatory argument FIELDS is missing or not at the right position");
const FIELDS_MISSING: CommandError = CommandError::fixed("ERR missing FIELDS argument");
const FIELDS_REPEATED: CommandError =
    CommandError::fixed("ERR FIELDS keyword specified multiple times");
const FIELDS_CUT_SHORT: CommandError =
    CommandError::fixed("ERR FIELDS requires at least numfields and one field argument");
const COUNT_NOT_POSITIVE: CommandError =
    CommandError::fixed("ERR Number of fields must be a positive integer");
const COUNT_TOO_LOW: CommandError =
    CommandError::fixed("ERR Parameter `numFields` should be greater than 0");
const COUNT_INVALID: CommandError = CommandError::fixed("ERR invalid number of fields");
const COUNT_MISMATCH: CommandError =
    CommandError::fixed("ERR The `numfields` parameter must match the number of arguments");
const TOO_FEW_FIELDS: CommandError = CommandError::fixed("ERR wrong number of arguments");
const TIME_MISSING: CommandError = CommandError::fixed("ERR missing expire time");
const TIME_NEGATIVE: CommandError = CommandError::fixed("ERR invalid expire time, must be >= 0");
const TWO_CONDITIONS: CommandError = CommandError::fixed("ERR Multiple condition flags specified");
const TWO_FIELD_CONDITIONS: CommandError =
    CommandError::fixed("ERR Only one of FXX or FNX arguments can be specified");

const FIELD_COUNTS: RangeInclusive<i64> = 1..=i32::MAX as i64;

/// For HTTL and its relatives, HPERSIST and HGETDEL, which take nothing else.
pub fn parse_fields_only<'a>(mut args: Args<'a>) -> Result<&'a [&'a [u8]], CommandError> {
    if !args.eat("FIELDS") {
        return Err(FIELDS_MISPLACED);
    }
    let count = args.integer_or(1..=i64::MAX, COUNT_NOT_POSITIVE)?;
    if count as usize == args.len() { Ok(args.rest()) } else { Err(COUNT_MISMATCH) }
}

/// The arguments of HEXPIRE and its relatives.
pub struct ExpireOptions<'a> {
    pub deadline: i64,
    pub condition: Option<Condition>,
    pub names: &'a [&'a [u8]],
}

impl<'a> ExpireOptions<'a> {
    pub fn parse(mut args: Args<'a>, form: TimeForm, now: i64) -> Result<Self, CommandError> {
        let deadline = parse_deadline(args.bytes()?, form, now, args)?;
        let (mut names, mut condition, mut conditions_clash) = (None, None, false);
        while let Some(arg) = args.optional() {
            let word = Keyword::new(arg);
            if &*word == b"FIELDS" {
                if names.is_some() {
                    return Err(FIELDS_REPEATED);
                }
                if args.len() < 2 {
                    return Err(FIELDS_CUT_SHORT);
                }
                let count = args.integer_or(FIELD_COUNTS, COUNT_TOO_LOW)?;
                names = Some(args.take(count as usize).ok_or(TOO_FEW_FIELDS)?);
            } else {
                let given = Condition::from_keyword(&word).ok_or_else(|| unknown_argument(arg))?;
                conditions_clash |= condition.replace(given).is_some_and(|other| other != given);
            }
        }
        let names = names.ok_or(FIELDS_MISSING)?;
        if conditions_clash { Err(TWO_CONDITIONS) } else { Ok(Self { deadline, condition, names }) }
    }
}

/// When a field's deadline may be replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    HasNone,
    HasOne,
    Later,
    Earlier,
}

impl Condition {
    fn from_keyword(word: &[u8]) -> Option<Self> {
        match word {
            b"NX" => Some(Self::HasNone),
            b"XX" => Some(Self::HasOne),
            b"GT" => Some(Self::Later),
            b"LT" => Some(Self::Earlier),
            _ => None,
        }
    }

    pub fn allows(self, old: Option<i64>, new: i64) -> bool {
        match self {
            Self::HasNone => old.is_none(),
            Self::HasOne => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Earlier => old.is_none_or(|old| new < old),
        }
    }
}

/// The arguments of HGETEX and HSETEX.
pub struct ExOptions<'a> {
    pub lifetime: Option<Lifetime>,
    /// FXX or FNX.
    pub fields_must_exist: Option<bool>,
    /// Valkey's XX or NX.
    pub key_must_exist: Option<bool>,
    /// Names for HGETEX, and names and values for HSETEX.
    pub fields: &'a [&'a [u8]],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Keep,
    Persist,
    Until(i64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExCommand {
    Get,
    Set,
}

impl<'a> ExOptions<'a> {
    pub fn parse(mut args: Args<'a>, command: ExCommand, now: i64) -> Result<Self, CommandError> {
        let is_set = command == ExCommand::Set;
        let (timeless_word, timeless, args_per_field) = match command {
            ExCommand::Get => ("PERSIST", Lifetime::Persist, 1),
            ExCommand::Set => ("KEEPTTL", Lifetime::Keep, 2),
        };
        let mut options =
            Self { lifetime: None, fields_must_exist: None, key_must_exist: None, fields: &[] };
        while let Some(arg) = args.optional() {
            let word = Keyword::new(arg);
            let form = TimeForm::from_keyword(&word);
            match &*word {
                b"FIELDS" if !options.fields.is_empty() => return Err(FIELDS_REPEATED),
                b"FIELDS" if args.is_empty() => return Err(CommandError::arity(&name_of(args))),
                b"FIELDS" => {
                    let count = args.integer_or(FIELD_COUNTS, COUNT_INVALID)? as usize;
                    options.fields = args.take(count * args_per_field).ok_or(TOO_FEW_FIELDS)?;
                }
                b"FXX" | b"FNX" if is_set => {
                    if options.fields_must_exist.replace(&*word == b"FXX").is_some() {
                        return Err(TWO_FIELD_CONDITIONS);
                    }
                }
                b"XX" | b"NX" if is_set => {
                    let must_exist = &*word == b"XX";
                    if options.key_must_exist.replace(must_exist) == Some(!must_exist) {
                        return Err(CommandError::SYNTAX);
                    }
                }
                word if form.is_none() && word != timeless_word.as_bytes() => {
                    return Err(unknown_argument(arg));
                }
                _ if options.lifetime.is_some() => {
                    return Err(CommandError::new(format!(
                        "ERR Only one of EX, PX, EXAT, PXAT or {timeless_word} arguments can be \
                         specified"
                    )));
                }
                _ => {
                    let until = form.map(|form| {
                        parse_deadline(args.optional().ok_or(TIME_MISSING)?, form, now, args)
                    });
                    options.lifetime = Some(until.transpose()?.map_or(timeless, Lifetime::Until));
                }
            }
        }
        if options.fields.is_empty() { Err(FIELDS_MISSING) } else { Ok(options) }
    }
}

fn parse_deadline(arg: &[u8], form: TimeForm, now: i64, args: Args) -> Result<i64, CommandError> {
    let amount = i64::from_arg(arg)?;
    if amount < 0 {
        return Err(TIME_NEGATIVE);
    }
    let deadline = form.deadline(amount, now).filter(|&deadline| deadline <= Field::MAX_DEADLINE);
    deadline.ok_or_else(|| CommandError::invalid_expire_time(&name_of(args)))
}

fn name_of(args: Args) -> String {
    String::from_utf8_lossy(args.all()[0]).to_ascii_lowercase()
}

fn unknown_argument(arg: &[u8]) -> CommandError {
    CommandError::new([b"ERR unknown argument: ", arg].concat())
}
