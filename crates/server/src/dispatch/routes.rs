//! From a command's name to its handler, and to what must be locked for it.

use std::mem;
use std::ops::Index;
use std::sync::LazyLock;

use arrayvec::ArrayVec;
use commands::{Args, Outcome, PartAt};
use config::Config;
use foldhash::HashMap;
use keyspace::{Db, Hint};
use resp::Reply;
use spec::{Categories, Command, CommandId, Flags, ResolveError};

use super::Call;
use crate::shared::Gates;
use crate::{StartError, handlers};

/// The handler of a command that concerns the server or the connection, not just data.
pub type ServerHandler = fn(&mut Call<'_>, Args<'_>, &mut Reply) -> Outcome;

#[derive(Clone, Copy)]
pub struct Binding {
    id: CommandId,
    handler: ServerHandler,
    locking: Option<Locking>,
}

pub const fn bind(name: &str, handler: ServerHandler) -> Binding {
    let id = spec::find(name.as_bytes()).expect("every handler has a description");
    Binding { id, handler, locking: None }
}

impl Binding {
    /// For a handler that needs other locks than its description implies.
    pub const fn locking(self, locking: Locking) -> Self {
        Self { locking: Some(locking), ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Handler {
    Data(commands::Handler),
    Server(ServerHandler),
    /// A container's HELP, which its description supplies.
    Help,
    /// A container without a subcommand, or a command that larder lacks.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locking {
    None,
    /// The one argument that is a key.
    Key(u8),
    Keys,
    /// The token, and then shards as they are met.
    Roam,
}

#[derive(Clone, Copy)]
pub struct Route {
    pub id: CommandId,
    pub command: &'static Command,
    pub handler: Handler,
    pub flags: Flags,
    /// Those that take it off the plain path.
    pub gates: Gates,
    pub locking: Locking,
    pub name_len: u8,
    /// It takes one key's lock for about as long as its request is, so it may run in a group.
    pub is_brief: bool,
    /// It takes any number of keys, as DEL does, and most requests name just one.
    lists_keys: bool,
    part: PartAt,
}

pub struct Routes {
    by_id: &'static [Route],
    /// `rename-command`: new names in lower case, and old ones as nothing.
    renamed: HashMap<Vec<u8>, Option<CommandId>>,
}

static BY_ID: LazyLock<Box<[Route]>> = LazyLock::new(|| {
    let mut by_id: Box<[Route]> = spec::all().map(Route::unbound).collect();
    for binding in commands::bindings() {
        let route = &mut by_id[binding.id.index()];
        (route.handler, route.part) = (Handler::Data(binding.handler), binding.part);
        let is_quick = route.command.categories.intersects(Categories::FAST | Categories::STRING);
        route.is_brief = is_quick && matches!(route.locking, Locking::Key(_));
    }
    for binding in handlers::bindings() {
        let route = &mut by_id[binding.id.index()];
        route.handler = Handler::Server(binding.handler);
        route.is_brief = false;
        route.locking = binding.locking.unwrap_or(route.locking);
    }
    by_id
});

impl Routes {
    pub fn new(config: &Config) -> Result<Self, StartError> {
        let mut renamed = HashMap::default();
        for (old, new) in &config.rename_command {
            let id = spec::find(old.as_bytes());
            let unknown = || StartError::Config(format!("rename-command: no such command '{old}'"));
            renamed.entry(old.to_lowercase().into_bytes()).or_insert(None);
            renamed.insert(new.to_lowercase().into_bytes(), Some(id.ok_or_else(unknown)?));
        }
        renamed.remove(&Vec::new());
        Ok(Self { by_id: &BY_ID, renamed })
    }

    /// Like indexing, without the borrow.
    #[inline(always)]
    pub fn get(&self, id: CommandId) -> &'static Route {
        &self.by_id[id.index()]
    }

    /// Nothing for an empty request, or one that [`Routes::resolve`] refuses.
    #[inline(always)]
    pub fn find(&self, args: &[&[u8]]) -> Option<CommandId> {
        if args.is_empty() { None } else { self.resolve(args).ok() }
    }

    /// The arity is not checked. `args` must not be empty.
    #[inline(always)]
    pub fn resolve(&self, args: &[&[u8]]) -> Result<CommandId, ResolveError> {
        let id =
            if self.renamed.is_empty() { spec::resolve(args) } else { self.resolve_renamed(args) }?;
        match self[id].handler {
            Handler::None => self.resolve_unbound(id, args),
            _ => Ok(id),
        }
    }

    /// Whether the command, or any subcommand of it, can be run.
    pub fn is_implemented(&self, id: CommandId) -> bool {
        let is_bound =
            |route: &Route| matches!(route.handler, Handler::Data(_) | Handler::Server(_));
        let has_bound_child = |parent| {
            self.by_id.iter().any(|route| route.id.parent() == Some(parent) && is_bound(route))
        };
        match self[id].handler {
            Handler::Help => id.parent().is_some_and(has_bound_child),
            Handler::None => has_bound_child(id),
            _ => true,
        }
    }

    /// Whether COMMAND shows it. `rename-command` is there to hide a command, so it hides it here.
    pub fn is_listed(&self, id: CommandId) -> bool {
        let top = id.parent().unwrap_or(id);
        self.is_implemented(id)
            && self.renamed.get(top.command().name.as_bytes()).is_none_or(|new| *new == Some(top))
    }

    #[cold]
    fn resolve_unbound(&self, id: CommandId, args: &[&[u8]]) -> Result<CommandId, ResolveError> {
        match id.parent() {
            // A container on its own goes on to fail the arity check.
            None if self.is_implemented(id) => Ok(id),
            Some(parent) if self.is_implemented(parent) => {
                Err(ResolveError::unknown_subcommand(parent, args[1]))
            }
            _ => Err(ResolveError::unknown_command(args)),
        }
    }

    #[cold]
    fn resolve_renamed(&self, args: &[&[u8]]) -> Result<CommandId, ResolveError> {
        match self.renamed.get(&args[0].to_ascii_lowercase()) {
            None => spec::resolve(args),
            Some(None) => Err(ResolveError::unknown_command(args)),
            Some(Some(id)) => {
                spec::resolve(&[&[id.command().name.as_bytes()], &args[1..]].concat())
            }
        }
    }
}

impl Index<CommandId> for Routes {
    type Output = Route;

    #[inline(always)]
    fn index(&self, id: CommandId) -> &Route {
        &self.by_id[id.index()]
    }
}

impl Route {
    fn unbound(id: CommandId) -> Self {
        let command = id.command();
        let locking = match command.sole_key() {
            _ if command.flags.intersects(Flags::ROAMS | Flags::ALL_SHARDS) => Locking::Roam,
            Some(index) => Locking::Key(index as u8),
            None if command.has_keys() => Locking::Keys,
            None => Locking::None,
        };
        let mut lists_keys = false;
        command.for_each_key(&[b"", b""], |index, _| lists_keys = index == 1);
        Self {
            id,
            command,
            lists_keys,
            handler: if command.name.ends_with("|help") { Handler::Help } else { Handler::None },
            flags: command.flags,
            gates: match command.flags.intersects(Flags::WRITE | Flags::ROAMS) {
                true => Gates::all(),
                false => Gates::all() - Gates::FOR_WRITES,
            },
            locking,
            is_brief: false,
            name_len: 1 + u8::from(id.parent().is_some()),
            part: PartAt::Nowhere,
        }
    }

    #[inline(always)]
    pub fn writes(&self) -> bool {
        self.flags.contains(Flags::WRITE)
    }

    /// Calls `each` with every key of the request.
    #[inline]
    pub fn keys<'a>(&self, args: &[&'a [u8]], mut each: impl FnMut(&'a [u8])) {
        self.command.for_each_key(args, |index, _| each(args[index]));
    }

    /// What to load ahead of running the request, whose arity may be wrong.
    #[inline(always)]
    pub fn hints<'a>(
        &self,
        args: &[&'a [u8]],
        has_long_values: bool,
        mut each: impl FnMut(Hint<'a>),
    ) {
        if let Some(key) = self.sole_key(args) {
            each(Hint { key, part: self.part.of(args, has_long_values) });
            if let Some(part) = self.part.second(args) {
                each(Hint { key, part });
            }
        } else if matches!(self.locking, Locking::Keys | Locking::Roam) {
            let mut keys = ArrayVec::new();
            self.first_keys(args, &mut keys);
            let mut part = self.part.of(args, has_long_values);
            let later = self.part.second(args).unwrap_or(part);
            keys.iter().for_each(|key| each(Hint { key, part: mem::replace(&mut part, later) }));
        }
    }

    #[inline(always)]
    pub fn sole_key<'a>(&self, args: &[&'a [u8]]) -> Option<&'a [u8]> {
        match (self.locking, args) {
            (Locking::Key(index), _) => args.get(usize::from(index)).copied(),
            (Locking::Keys, [_, key]) if self.lists_keys => Some(key),
            _ => None,
        }
    }

    #[inline(never)]
    fn first_keys<'a>(&self, args: &[&'a [u8]], keys: &mut ArrayVec<&'a [u8], { Db::MAX_HINTS }>) {
        self.keys(args, |key| _ = keys.try_push(key));
    }
}
