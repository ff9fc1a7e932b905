//! The libraries of FUNCTION LOAD, and their functions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use resp::Reply;
use smallvec::SmallVec;

use crate::interpreter::{Interpreter, Purpose};
use crate::vm::Anchor;
use crate::{BadCommand, Failure, Host, Runnable, ScriptFlags, shebang};

pub struct Libraries {
    interpreter: Option<Box<Interpreter>>,
    max_bytes: usize,
    by_name: BTreeMap<Vec<u8>, Library>,
    /// By their names in lower case.
    functions: HashMap<Vec<u8>, Arc<Function>>,
}

pub struct Library {
    pub name: Vec<u8>,
    /// With its shebang: all that is needed to load it again.
    pub source: Vec<u8>,
    pub functions: Vec<Arc<Function>>,
}

pub struct Function {
    pub name: Vec<u8>,
    pub description: Option<Vec<u8>>,
    pub flags: ScriptFlags,
    pub(crate) body: Anchor,
}

/// What becomes of the libraries that are loaded already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    /// All stay, and a new library with the name of one is an error.
    Refuse,
    /// The same, in the words of FUNCTION RESTORE.
    Append,
    /// Those with the name of a new library go.
    Replace,
    /// All go.
    Flush,
}

impl Libraries {
    pub(crate) fn new(max_bytes: usize) -> Self {
        let (by_name, functions) = Default::default();
        Self { interpreter: None, max_bytes, by_name, functions }
    }

    /// Loads all of the libraries or none, and gives their names. Each one's body may run for
    /// `patience`, or else for as long as it likes.
    pub fn load(
        &mut self,
        sources: &[&[u8]],
        on_conflict: OnConflict,
        patience: Option<Duration>,
    ) -> Result<Vec<Vec<u8>>, Failure> {
        let mut staged = BTreeMap::new();
        let outcome = sources.iter().try_for_each(|source| {
            let library = self.build(source, &staged, on_conflict, patience)?;
            staged.insert(library.name.clone(), library);
            Ok(())
        });
        if let Err(failure) = outcome.and_then(|()| self.check_functions(&staged, on_conflict)) {
            staged.into_values().for_each(|library| self.release(library));
            return Err(failure);
        }

        let names: Vec<_> = staged.keys().cloned().collect();
        let leaving = match on_conflict {
            OnConflict::Flush => &self.by_name.keys().cloned().collect(),
            _ => &names,
        };
        leaving.iter().for_each(|name| _ = self.delete(name));
        let functions = staged.values().flat_map(|library| &library.functions);
        self.functions.extend(functions.map(|it| (it.name.to_ascii_lowercase(), it.clone())));
        self.by_name.extend(staged);
        Ok(names)
    }

    /// Says whether the library existed.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        let Some(library) = self.by_name.remove(name) else { return false };
        for function in &library.functions {
            self.functions.remove(&function.name.to_ascii_lowercase());
        }
        self.release(library);
        true
    }

    pub fn flush(&mut self) {
        *self = Self::new(self.max_bytes);
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Library> {
        self.by_name.values()
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    /// The function with this name, in any case.
    #[inline]
    pub fn runnable(&mut self, name: &[u8]) -> Option<Runnable<'_>> {
        let key: SmallVec<[u8; 64]> = name.iter().map(u8::to_ascii_lowercase).collect();
        let Function { name, flags, body, .. } = &**self.functions.get(&*key)?;
        let interpreter = self.interpreter.as_mut()?;
        Some(Runnable { interpreter, body: *body, name, flags: Some(*flags) })
    }

    /// The memory of the Lua state.
    pub fn vm_bytes(&self) -> usize {
        self.interpreter.as_ref().map_or(0, |interpreter| interpreter.used_bytes())
    }

    /// The memory of the sources and their index.
    pub fn cache_bytes(&self) -> usize {
        let sources = self.iter().map(|library| size_of::<Library>() + library.source.len());
        sources.sum::<usize>() + self.functions.len() * size_of::<Function>()
    }

    fn build(
        &mut self,
        source: &[u8],
        staged: &BTreeMap<Vec<u8>, Library>,
        on_conflict: OnConflict,
        patience: Option<Duration>,
    ) -> Result<Library, Failure> {
        let (name, code) = shebang::parse_library(source)?;
        let is_taken = on_conflict == OnConflict::Refuse && self.by_name.contains_key(&name);
        if is_taken || staged.contains_key(&name) {
            return Err(Failure::err([b"Library '", &name[..], b"' already exists"].concat()));
        }
        let interpreter = self.interpreter();
        let body = interpreter.compile(code, c"@user_function", "Error compiling function")?;
        let deadline = patience.map(|patience| Instant::now() + patience);
        let registered = interpreter.register(body, &mut Loading { deadline });
        interpreter.release([body]);
        let functions: Vec<_> = registered?.into_values().map(Arc::new).collect();
        if functions.is_empty() {
            return Err(Failure::err("No functions registered"));
        }
        Ok(Library { name, source: source.to_vec(), functions })
    }

    /// No two functions may have one name once `staged` is in.
    fn check_functions(
        &self,
        staged: &BTreeMap<Vec<u8>, Library>,
        on_conflict: OnConflict,
    ) -> Result<(), Failure> {
        let taken = staged.keys().find(|name| self.by_name.contains_key(*name));
        if let Some(name) = taken.filter(|_| on_conflict == OnConflict::Append) {
            return Err(Failure::err([b"Library ", &name[..], b" already exists"].concat()));
        }
        let key = |function: &Arc<Function>| function.name.to_ascii_lowercase();
        let replaced = staged.keys().filter_map(|name| self.by_name.get(name));
        let freed: foldhash::HashSet<_> = replaced.flat_map(|it| &it.functions).map(key).collect();
        let mut claimed = foldhash::HashSet::default();
        for function in staged.values().flat_map(|library| &library.functions) {
            let key = key(function);
            let stays = on_conflict != OnConflict::Flush && !freed.contains(&key);
            if stays && self.functions.contains_key(&key) || !claimed.insert(key) {
                let message = [b"Function ", &function.name[..], b" already exists"];
                return Err(Failure::err(message.concat()));
            }
        }
        Ok(())
    }

    fn release(&mut self, library: Library) {
        self.interpreter().release(library.functions.iter().map(|function| function.body));
    }

    fn interpreter(&mut self) -> &mut Interpreter {
        self.interpreter.get_or_insert_with(|| Interpreter::new(Purpose::Libraries, self.max_bytes))
    }
}

/// The host of a library's body, which may not reach the server.
struct Loading {
    deadline: Option<Instant>,
}

impl Host for Loading {
    fn call(&mut self, _: &[&[u8]], _: &mut Reply) -> Result<(), Vec<u8>> {
        Err(b"ERR commands cannot be called while a library loads".to_vec())
    }

    fn is_permitted(&mut self, _: &[&[u8]]) -> Result<bool, BadCommand> {
        Ok(false)
    }

    fn set_logged(&mut self, _: bool) {}

    fn should_stop(&mut self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }
}
