//! The first line of a script or a library, such as `#!lua flags=no-writes`.

use crate::Failure;

bitflags::bitflags! {
    /// What a script or a function declares about itself.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 2;
        const ALLOW_STALE = 4;
        const NO_CLUSTER = 8;
        const ALLOW_CROSS_SLOT_KEYS = 16;
    }
}

impl ScriptFlags {
    /// What a script declares, if it has a valid shebang.
    pub fn of_source(source: &[u8]) -> Option<Self> {
        parse_script(source).ok()?.0
    }

    /// As scripts spell them.
    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_lowercase().replace('_', "-"))
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        Self::all().iter().find(|flag| flag.names().any(|own| own.as_bytes() == name))
    }
}

struct Shebang<'a> {
    engine: Vec<u8>,
    options: Vec<Vec<u8>>,
    /// Starts with the shebang's line break, so that lines keep their numbers.
    code: &'a [u8],
}

fn split<'a>(source: &'a [u8], unended: &str, unquoted: &str) -> Result<Shebang<'a>, Failure> {
    let end = memchr::memchr(b'\n', source).ok_or_else(|| Failure::err(unended))?;
    let mut options = resp::split_words(&source[..end]).map_err(|_| Failure::err(unquoted))?;
    let engine = options.remove(0).split_off(2);
    Ok(Shebang { engine, options, code: &source[end..] })
}

fn naming(start: &str, name: &[u8]) -> Failure {
    Failure::err([start.as_bytes(), name].concat())
}

/// A script's flags, if it has a shebang, and its code.
pub fn parse_script(source: &[u8]) -> Result<(Option<ScriptFlags>, &[u8]), Failure> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let shebang = split(source, "Invalid script shebang", "Invalid engine in script shebang")?;
    if shebang.engine != b"lua" {
        return Err(naming("Unexpected engine in script shebang: #!", &shebang.engine));
    }
    let mut flags = ScriptFlags::empty();
    for option in &shebang.options {
        let names = option.strip_prefix(b"flags=");
        let names = names.ok_or_else(|| naming("Unknown lua shebang option: ", option))?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            let unknown = || naming("Unexpected flag in script shebang: ", name);
            flags |= ScriptFlags::named(name).ok_or_else(unknown)?;
        }
    }
    Ok((Some(flags), shebang.code))
}

/// A library's name and its code.
pub fn parse_library(source: &[u8]) -> Result<(Vec<u8>, &[u8]), Failure> {
    if !source.starts_with(b"#!") {
        return Err(Failure::err("Missing library metadata"));
    }
    let shebang = split(source, "Invalid library metadata", "Invalid library metadata")?;
    let mut name = None;
    for option in &shebang.options {
        let value =
            option.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="));
        let (_, value) = value.ok_or_else(|| naming("Invalid metadata value given: ", option))?;
        if name.replace(value).is_some() {
            let message = "Invalid metadata value, name argument was given multiple times";
            return Err(Failure::err(message));
        }
    }
    let name = name.ok_or_else(|| Failure::err("Library name was not given"))?;
    check_name(name)?;
    if !shebang.engine.eq_ignore_ascii_case(b"lua") {
        return Err(Failure::err([b"Engine '", &shebang.engine[..], b"' not found"].concat()));
    }
    Ok((name.to_vec(), shebang.code))
}

/// For the names of both libraries and functions.
pub fn check_name(name: &[u8]) -> Result<(), Failure> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(Failure::err(
            "Library names can only contain letters, numbers, or underscores(_) and must be at \
             least one character long",
        ));
    }
    Ok(())
}
