//! The cache of EVAL's scripts.

use foldhash::HashMap;

use crate::interpreter::{Interpreter, Purpose};
use crate::vm::Anchor;
use crate::{Failure, Runnable, ScriptFlags, shebang};

/// How many scripts that came by EVAL are kept. Clients that build a new script for each call would
/// otherwise fill the memory.
const MAX_EVICTABLE: usize = 500;

/// A script's SHA-1 in lower-case hexadecimal, or 40 bytes that a client gave for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sha([u8; 40]);

impl Sha {
    pub fn of(source: &[u8]) -> Self {
        let digest = sha1_smol::Sha1::from(source).digest().bytes();
        let nibble = |at: usize| digest[at / 2] >> (4 - at % 2 * 4) & 15;
        Self(std::array::from_fn(|at| b"0123456789abcdef"[usize::from(nibble(at))]))
    }

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut sha = Self(text.try_into().ok()?);
        sha.0.make_ascii_lowercase();
        Some(sha)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

pub struct Scripts {
    interpreter: Option<Box<Interpreter>>,
    max_bytes: usize,
    by_sha: HashMap<Sha, Script>,
    /// Those that SCRIPT LOAD has not named.
    evictable: Vec<Sha>,
    source_bytes: usize,
    uses: u64,
}

struct Script {
    source: Box<[u8]>,
    flags: Option<ScriptFlags>,
    body: Anchor,
    last_use: u64,
}

impl Scripts {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self {
            interpreter: None,
            max_bytes,
            by_sha: HashMap::default(),
            evictable: Vec::new(),
            source_bytes: 0,
            uses: 0,
        }
    }

    /// Keeps the script until the cache is flushed.
    pub fn load(&mut self, source: &[u8]) -> Result<Sha, Failure> {
        let sha = Sha::of(source);
        self.insert(sha, source)?;
        self.evictable.retain(|other| *other != sha);
        Ok(sha)
    }

    /// Keeps the script for as long as it is among the most recently used. Also says whether another
    /// one made way for it.
    pub fn cache(&mut self, source: &[u8]) -> Result<(Sha, bool), Failure> {
        let sha = Sha::of(source);
        let is_new = self.insert(sha, source)?;
        let evicts = is_new && self.evictable.len() == MAX_EVICTABLE;
        if evicts {
            self.evict();
        }
        self.evictable.extend(is_new.then_some(sha));
        Ok((sha, evicts))
    }

    /// Counts as a use.
    #[inline]
    pub fn runnable<'a>(&'a mut self, sha: &'a Sha) -> Option<Runnable<'a>> {
        let script = self.by_sha.get_mut(sha)?;
        self.uses += 1;
        script.last_use = self.uses;
        let interpreter = self.interpreter.as_mut()?;
        Some(Runnable { interpreter, body: script.body, name: sha.as_bytes(), flags: script.flags })
    }

    /// What a script declares, if it is cached and has a shebang.
    pub fn flags(&self, sha: &Sha) -> Option<ScriptFlags> {
        self.by_sha.get(sha)?.flags
    }

    pub fn source(&self, sha: &Sha) -> Option<&[u8]> {
        self.by_sha.get(sha).map(|script| &*script.source)
    }

    pub fn count(&self) -> usize {
        self.by_sha.len()
    }

    /// The memory of the Lua state.
    pub fn vm_bytes(&self) -> usize {
        self.interpreter.as_ref().map_or(0, |interpreter| interpreter.used_bytes())
    }

    /// The memory of the sources and their index.
    pub fn cache_bytes(&self) -> usize {
        self.source_bytes + self.by_sha.capacity() * size_of::<(Sha, Script)>()
    }

    pub fn flush(&mut self) {
        *self = Self::new(self.max_bytes);
    }

    /// Says whether the script is new.
    fn insert(&mut self, sha: Sha, source: &[u8]) -> Result<bool, Failure> {
        if self.by_sha.contains_key(&sha) {
            return Ok(false);
        }
        let (flags, code) = shebang::parse_script(source)?;
        let context = "Error compiling script (new function)";
        let body = self.interpreter().compile(code, c"@user_script", context)?;
        self.by_sha.insert(sha, Script { source: source.into(), flags, body, last_use: self.uses });
        self.source_bytes += source.len();
        Ok(true)
    }

    /// A search through so few costs less than the compilation that called for it.
    fn evict(&mut self) {
        let last_use = |&at: &usize| self.by_sha[&self.evictable[at]].last_use;
        let oldest = (0..self.evictable.len()).min_by_key(last_use);
        if let Some(script) = oldest.and_then(|at| self.by_sha.remove(&self.evictable.remove(at))) {
            self.source_bytes -= script.source.len();
            self.interpreter().release([script.body]);
        }
    }

    fn interpreter(&mut self) -> &mut Interpreter {
        self.interpreter.get_or_insert_with(|| Interpreter::new(Purpose::Scripts, self.max_bytes))
    }
}
