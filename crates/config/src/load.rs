//! Reading options from the command line, files and standard input.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use formats::conf::{self, Directive, Line};
use resp::{UnbalancedQuotes, quote, split_words};

use crate::Config;
use crate::option::{OptionSpec, find, is_sensitive, options};
use crate::syntax::{Refusal, Text, WRONG_COUNT, Word, Words};

const SENTINEL_PORT: u16 = 26379;
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_INCLUDE_DEPTH: usize = 32;
/// Bounds the work when files include the same files many times over.
const MAX_FILES: usize = 10_000;

/// What may start a line besides an option's name.
const OTHER_DIRECTIVES: [&str; 3] = ["include", "user", "rename-command"];

/// Why the server cannot start with these options.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct LoadError {
    pub place: Place,
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    CommandLine,
    Line { file: PathBuf, number: usize },
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CommandLine => formatter.write_str("command line"),
            Self::Line { file, number } => write!(formatter, "{}, line {number}", file.display()),
        }
    }
}

impl Place {
    fn error(&self, problem: impl ToString) -> LoadError {
        LoadError { place: self.clone(), problem: problem.to_string() }
    }
}

/// What follows `sentinel` on a line. The sentinel itself gives it a meaning.
pub struct SentinelLine {
    pub place: Place,
    pub words: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Server,
    Sentinel,
}

impl Config {
    /// Reads `[redis.conf] [--option value]… [-]`, the arguments after the program's name. The
    /// file is read first, then standard input if `-` is first or last, then the options.
    pub fn load(args: &[OsString]) -> Result<Config, LoadError> {
        Loader::read_arguments(args, Role::Server)?.finish()
    }

    /// Like [`Config::load`], but the file is required, and may have `sentinel` lines.
    pub fn load_sentinel(args: &[OsString]) -> Result<(Config, Vec<SentinelLine>), LoadError> {
        let mut loader = Loader::read_arguments(args, Role::Sentinel)?;
        if loader.config.file.is_none() {
            return Err(Place::CommandLine.error("a sentinel needs a file, to keep its state in"));
        }
        let lines = std::mem::take(&mut loader.sentinel_lines);
        Ok((loader.finish()?, lines))
    }
}

impl Loader {
    fn read_arguments(args: &[OsString], role: Role) -> Result<Self, LoadError> {
        let here = Place::CommandLine;
        let start_dir = std::env::current_dir()
            .map_err(|error| here.error(format!("cannot find the working directory: {error}")))?;
        let mut loader = Loader::new(start_dir, role);

        let args: Vec<&[u8]> = args.iter().map(|arg| arg.as_bytes()).collect();
        let (args, reads_stdin) = match &args[..] {
            [b"-", rest @ ..] | [rest @ .., b"-"] => (rest, true),
            all => (all, false),
        };
        let overrides = match args {
            [file, rest @ ..] if !file.starts_with(b"-") => {
                let file = loader.resolve(file);
                loader.config.file = Some(file.clone());
                loader.read_file(&file, &here)?;
                rest
            }
            _ => args,
        };
        if reads_stdin {
            let text = read_bounded(io::stdin())
                .map_err(|error| here.error(format!("cannot read standard input: {error}")))?;
            loader.read_text(&text, Path::new("standard input"))?;
        }
        for (name, values) in split_overrides(overrides).map_err(|problem| here.error(problem))? {
            loader.apply(&name, values, &here)?;
        }
        Ok(loader)
    }
}

/// Groups arguments into directives: each `--name` takes the arguments up to the next.
fn split_overrides(args: &[&[u8]]) -> Result<Vec<(String, Words)>, Refusal> {
    let mut directives: Vec<(String, Words)> = Vec::new();
    for &arg in args {
        // An option's first value may itself start with dashes, but a bare `--save` is complete.
        let wants_value =
            directives.last().is_some_and(|(name, values)| values.is_empty() && name != "save");
        match (arg.strip_prefix(b"--").filter(|_| !wants_value), directives.last_mut()) {
            (Some(option), _) => {
                let end = option.iter().position(|byte| matches!(byte, b'=' | b' '));
                let (name, rest) = option.split_at(end.unwrap_or(option.len()));
                let values = match rest {
                    [b'=', value @ ..] => vec![value.to_vec()],
                    _ => split_words(rest).map_err(|error| error.to_string())?,
                };
                directives.push((String::from_utf8_lossy(name).to_ascii_lowercase(), values));
            }
            (None, Some((_, values))) => values.push(arg.to_vec()),
            (None, None) => {
                return Err(format!("unexpected {}; options look like --port 6379", quote(arg)));
            }
        }
    }
    Ok(directives)
}

pub(crate) fn directive(line: Line<'_>) -> Result<Option<Directive<'_>>, UnbalancedQuotes> {
    line.directive(|name| {
        matches!(name, "user" | "rename-command" | "sentinel") || is_sensitive(name)
    })
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MB", MAX_FILE_BYTES >> 20)));
    }
    Ok(text)
}

pub(crate) struct Loader {
    pub config: Config,
    role: Role,
    sentinel_lines: Vec<SentinelLine>,
    /// The options that included files have set, by their main names.
    pub included: HashSet<&'static str>,
    /// The files being read, outermost first.
    open_files: Vec<PathBuf>,
    files_read: usize,
    /// The first `save` replaces the default points, and later ones add to it.
    has_seen_save: bool,
    /// Where each option was set, in order.
    places: Vec<(&'static OptionSpec, Place)>,
}

impl Loader {
    pub fn new(start_dir: PathBuf, role: Role) -> Self {
        let mut config = Config { dir: start_dir.clone(), start_dir, ..Config::default() };
        if role == Role::Sentinel {
            config.port = SENTINEL_PORT;
        }
        Self {
            config,
            role,
            sentinel_lines: Vec::new(),
            included: HashSet::new(),
            open_files: Vec::new(),
            files_read: 0,
            has_seen_save: false,
            places: Vec::new(),
        }
    }

    /// Redis enters `dir` as soon as it reads it, so that later relative paths start there.
    fn resolve(&self, path: &[u8]) -> PathBuf {
        self.config.dir.join(OsStr::from_bytes(path)).components().collect()
    }

    fn read_file(&mut self, path: &Path, named_at: &Place) -> Result<(), LoadError> {
        let text = fs::File::open(path)
            .and_then(read_bounded)
            .map_err(|error| named_at.error(format!("cannot read {}: {error}", path.display())))?;
        // A pipe has no canonical path.
        let identity = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if self.open_files.contains(&identity) {
            return Err(named_at.error(format!("{} includes itself", path.display())));
        }
        self.files_read += 1;
        if self.open_files.len() > MAX_INCLUDE_DEPTH || self.files_read > MAX_FILES {
            let limits = format!("{MAX_INCLUDE_DEPTH} levels or {MAX_FILES} files");
            return Err(named_at.error(format!("the includes go past {limits}")));
        }
        self.open_files.push(identity);
        self.read_text(&text, path)?;
        self.open_files.pop();
        Ok(())
    }

    pub fn read_text(&mut self, text: &[u8], file: &Path) -> Result<(), LoadError> {
        for line in conf::lines(text) {
            let place = Place::Line { file: file.to_owned(), number: line.number };
            if line.text.contains(&0) {
                return Err(
                    place.error("the file holds NUL bytes; if it is UTF-16, save it as UTF-8")
                );
            }
            if let Some(found) = directive(line).map_err(|error| place.error(error))? {
                self.apply(&found.name, found.values, &place)?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, name: &str, values: Words, place: &Place) -> Result<(), LoadError> {
        let applied = match (name, &values[..]) {
            ("include", [pattern]) => return self.include(pattern, place),
            ("user", [_, ..]) => self.add_user(values.clone(), place),
            ("rename-command", [old, new]) => self.rename_command(old, new),
            _ if OTHER_DIRECTIVES.contains(&name) => Err(WRONG_COUNT.into()),
            ("loadmodule", _) => Err("larder cannot load modules; remove this line".into()),
            ("sentinel", _) if self.role == Role::Sentinel => {
                self.sentinel_lines.push(SentinelLine { place: place.clone(), words: values });
                return Ok(());
            }
            ("sentinel", _) => Err("this belongs to a Sentinel; run `larder sentinel`".into()),
            _ => {
                let option = find(name.as_bytes()).ok_or_else(|| place.error(unknown(name)))?;
                self.set(option, &values, place)
            }
        };
        applied.map_err(|reason| {
            let shown = if matches!(name, "user" | "sentinel") || is_sensitive(name) {
                &[]
            } else {
                &values[..]
            };
            let line = conf::format_directive(name, shown);
            place.error(format!("'{}': {reason}", String::from_utf8_lossy(&line)))
        })
    }

    fn set(
        &mut self,
        option: &'static OptionSpec,
        values: &[Vec<u8>],
        place: &Place,
    ) -> Result<(), Refusal> {
        let words = match values {
            [] if option.name != "save" => return Err(WRONG_COUNT.into()),
            // A list may come as one quoted word, which is how a shell passes `--save "60 1"`.
            [list] if option.field.is_list() => split_words(list).map_err(|e| e.to_string())?,
            _ => values.to_vec(),
        };
        match (option.name.as_str(), &words[..]) {
            ("dir", [path]) => self.config.dir = self.resolve(path),
            ("save", _) => {
                let earlier = std::mem::take(&mut self.config.save);
                option.field.read(&mut self.config, &words)?;
                if std::mem::replace(&mut self.has_seen_save, true) && !words.is_empty() {
                    self.config.save.splice(..0, earlier);
                }
            }
            _ => option.field.read(&mut self.config, &words)?,
        }
        if self.is_included(place) {
            self.included.insert(&option.name);
        }
        self.places.push((option, place.clone()));
        Ok(())
    }

    fn is_included(&self, place: &Place) -> bool {
        matches!(place, Place::Line { file, .. } if Some(file) != self.config.file.as_ref())
    }

    fn add_user(&mut self, mut words: Words, place: &Place) -> Result<(), Refusal> {
        if let [line] = &words[..]
            && *place == Place::CommandLine
            && !line.trim_ascii().is_empty()
        {
            words = split_words(line).map_err(|error| error.to_string())?;
        }
        self.config.users.push(words);
        Ok(())
    }

    fn rename_command(&mut self, old: &[u8], new: &[u8]) -> Result<(), Refusal> {
        let name = |word: &[u8]| Text.parse(&word.to_ascii_lowercase());
        self.config.rename_command.push((name(old)?, name(new)?));
        Ok(())
    }

    /// A pattern may match nothing, but a plain name must exist.
    fn include(&mut self, pattern: &[u8], place: &Place) -> Result<(), LoadError> {
        if !pattern.iter().any(|byte| b"*?[".contains(byte)) {
            return self.read_file(&self.resolve(pattern), place);
        }
        let dir = glob::Pattern::escape(&self.config.dir.to_string_lossy());
        let pattern = Path::new(&dir).join(OsStr::from_bytes(pattern));
        let as_a_shell =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let failed =
            |error: &dyn fmt::Display| place.error(format!("{}: {error}", pattern.display()));
        for path in
            glob::glob_with(&pattern.to_string_lossy(), as_a_shell).map_err(|e| failed(&e))?
        {
            self.read_file(&path.map_err(|error| failed(&error))?, place)?;
        }
        Ok(())
    }

    /// Judges values only now, so that a later line or an argument can override an unsafe one.
    fn finish(self) -> Result<Config, LoadError> {
        for (option, place) in self.places.iter().rev() {
            if let Some(reason) = option.unsupported(&self.config) {
                let value = option.value(&self.config);
                return Err(place.error(format!(
                    "'{} {}': {reason}",
                    option.name,
                    value.escape_ascii()
                )));
            }
        }
        Ok(self.config)
    }
}

fn unknown(name: &str) -> String {
    // What follows `=` or `:` may be a password.
    if let Some((before, _)) = name.split_once(['=', ':'])
        && find(before.as_bytes()).is_some()
    {
        return format!("only a space goes between '{before}' and its value");
    }
    let name: String = name.chars().take(64).collect();
    let known = options().iter().flat_map(OptionSpec::names).chain(OTHER_DIRECTIVES);
    let nearest = known.min_by_key(|known| strsim::osa_distance(&name, known)).unwrap_or_default();
    format!("unknown option '{}'; the nearest name is '{nearest}'", name.escape_default())
}
