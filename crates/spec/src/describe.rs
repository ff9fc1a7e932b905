//! The replies of COMMAND and its subcommands.

use resp::{Replied, Reply};

use crate::keys::{Begin, Extent, KeySpec};
use crate::usage::{Argument, Kind};
use crate::{Categories, Command, CommandId, Flags, KeyFlags, all, find, glob, resolve};

/// Nothing has been written if it is an error.
pub type Answer = Result<Replied, &'static str>;

/// The commands that a server admits to having: those for which the function is true.
/// Each method takes the arguments after the subcommand's name.
#[derive(Clone, Copy)]
pub struct Catalog<'a>(pub &'a dyn Fn(CommandId) -> bool);

impl Catalog<'_> {
    pub fn count(self, reply: &mut Reply) -> Replied {
        reply.count(self.top_level().len())
    }

    /// COMMAND INFO. With no names it is also plain COMMAND.
    pub fn info(self, names: &[&[u8]], reply: &mut Reply) -> Answer {
        let ids: Vec<_> = match names {
            [] => self.top_level().into_iter().map(Some).collect(),
            _ => names.iter().map(|name| self.find(name)).collect(),
        };
        write_bounded(Reply::array, ids, reply, |id, reply| match id {
            Some(id) => self.write_info(id, reply),
            None => reply.null(),
        })
    }

    pub fn docs(self, names: &[&[u8]], reply: &mut Reply) -> Answer {
        let ids = match names {
            [] => self.top_level(),
            _ => names.iter().filter_map(|name| self.find(name)).collect(),
        };
        write_bounded(Reply::map, ids, reply, |id, reply| self.write_docs(id, reply))
    }

    pub fn list(self, filter: &[&[u8]], reply: &mut Reply) -> Answer {
        let is = |arg: &[u8], word: &str| arg.eq_ignore_ascii_case(word.as_bytes());
        let mut commands: Vec<_> = all().filter(|id| self.0(*id)).map(CommandId::command).collect();
        match *filter {
            [] => {}
            [by, kind, _] if is(by, "filterby") && is(kind, "module") => commands.clear(),
            [by, kind, name] if is(by, "filterby") && is(kind, "aclcat") => {
                let category = Categories::named(name).unwrap_or_default();
                commands.retain(|command| command.categories.intersects(category));
            }
            [by, kind, pattern] if is(by, "filterby") && is(kind, "pattern") => {
                commands.retain(|command| glob::matches(pattern, command.name.as_bytes(), true));
            }
            _ => return Err("ERR syntax error"),
        }
        Ok(reply.bulks(commands.iter().map(|command| command.name)))
    }

    /// COMMAND GETKEYS.
    pub fn keys(self, request: &[&[u8]], reply: &mut Reply) -> Answer {
        Ok(reply.bulks(self.find_keys(request)?.iter().map(|(index, _)| request[*index])))
    }

    /// COMMAND GETKEYSANDFLAGS.
    pub fn keys_and_flags(self, request: &[&[u8]], reply: &mut Reply) -> Answer {
        let keys = self.find_keys(request)?;
        Ok(keys.iter().fold(reply.array(keys.len()), |_, (index, flags)| {
            reply.array(2);
            reply.bulk(request[*index]);
            write_names(flags.names(), reply)
        }))
    }

    fn find_keys(self, request: &[&[u8]]) -> Result<Vec<(usize, KeyFlags)>, &'static str> {
        let id = resolve(request).ok().filter(|id| self.0(*id));
        let command = id.ok_or("ERR Invalid command specified")?.command();
        if !command.has_keys() {
            return Err("ERR The command has no key arguments");
        }
        if !command.accepts(request.len()) {
            return Err("ERR Invalid number of arguments specified for command");
        }
        let mut keys = Vec::new();
        let walk = command.try_for_each_key(request, &mut |index, flags| keys.push((index, flags)));
        if (walk.is_none() || keys.is_empty()) && !command.flags.contains(Flags::NO_MANDATORY_KEYS)
        {
            return Err("ERR Invalid arguments specified for command");
        }
        Ok(keys)
    }

    fn find(self, name: &[u8]) -> Option<CommandId> {
        find(name).filter(|id| self.0(*id))
    }

    fn top_level(self) -> Vec<CommandId> {
        all().filter(|id| id.parent().is_none() && self.0(*id)).collect()
    }

    fn subcommands(self, id: CommandId) -> Vec<CommandId> {
        id.subcommands().filter(|id| self.0(*id)).collect()
    }

    fn write_info(self, id: CommandId, reply: &mut Reply) -> Replied {
        let command = id.command();
        let range = KeyRange::of(command);
        reply.array(10);
        reply.bulk(command.name);
        reply.integer(command.arity.into());
        let mut flags: Vec<_> = command.flags.names().collect();
        if range.misses_keys {
            flags.push("movablekeys".into());
        }
        write_names(flags, reply);
        for number in [range.first, range.last, range.step] {
            reply.integer(number);
        }
        write_names(command.categories.names().map(|name| format!("@{name}")), reply);
        reply.counted(Reply::set, |reply| {
            command.tips.split_whitespace().map(|tip| reply.bulk(tip)).count()
        });
        reply.set(command.key_specs.len());
        command.key_specs.iter().for_each(|spec| write_key_spec(spec, reply));

        let subcommands = self.subcommands(id);
        let header = match subcommands.len() {
            0 => reply.set(0),
            len => reply.array(len),
        };
        subcommands.into_iter().fold(header, |_, id| self.write_info(id, reply))
    }

    fn write_docs(self, id: CommandId, reply: &mut Reply) -> Replied {
        let command = id.command();
        reply.bulk(command.name);
        Fields::map(reply, |fields| {
            fields.add("summary").bulk(command.summary);
            fields.add("since").bulk(command.since);
            fields.add("group").bulk(command.group);
            fields.add_flags(
                "doc_flags",
                &[
                    ("deprecated", command.deprecation.is_some()),
                    ("syscmd", command.flags.contains(Flags::SYSCMD)),
                ],
            );
            if let Some((since, successor)) = command.deprecation {
                fields.add("deprecated_since").bulk(since);
                fields.add("replaced_by").bulk(successor);
            }
            write_arguments(&command.arguments(), fields);
            let subcommands = self.subcommands(id);
            if !subcommands.is_empty() {
                fields.add("subcommands").map(subcommands.len());
                for id in subcommands {
                    self.write_docs(id, fields.reply);
                }
            }
        })
    }
}

/// A few bytes of request name kilobytes of reply, so this gives up at the reply's limit.
fn write_bounded<T>(
    header: fn(&mut Reply, usize) -> Replied,
    items: Vec<T>,
    reply: &mut Reply,
    write: impl Fn(T, &mut Reply) -> Replied,
) -> Answer {
    let mark = reply.mark();
    let replied = header(reply, items.len());
    for item in items {
        if reply.is_full() {
            reply.rewind(mark);
            return Err("ERR the reply would be larger than the client's output buffer may be");
        }
        write(item, reply);
    }
    Ok(replied)
}

/// The first key, last key and step that COMMAND gave before it had key specs.
#[derive(Default)]
struct KeyRange {
    first: i64,
    last: i64,
    step: i64,
    misses_keys: bool,
}

impl KeyRange {
    fn of(command: &Command) -> Self {
        let mut range = Self::default();
        for spec in command.key_specs {
            let (first, last) = match (spec.begin, spec.extent) {
                (Begin::Index(index), Extent::One) => (index.into(), index.into()),
                (Begin::Index(index), Extent::Two) => (index.into(), i64::from(index) + 1),
                (Begin::Index(index), Extent::Until(last)) => (index.into(), last.into()),
                _ => {
                    range.misses_keys = true;
                    continue;
                }
            };
            if range.first == 0 {
                range = Self { first, last, step: spec.step.into(), ..range };
            } else if first == range.last + 1 {
                range.last = last;
            } else {
                range.misses_keys = true;
            }
        }
        range
    }
}

fn write_key_spec(spec: &KeySpec, reply: &mut Reply) {
    reply.map(3);
    reply.bulk("flags");
    write_names(spec.flags.names(), reply);

    reply.bulk("begin_search");
    match spec.begin {
        Begin::Index(index) => write_step("index", None, &[("index", index.into())], reply),
        Begin::Keyword(keyword, from) => {
            write_step("keyword", Some(keyword), &[("startfrom", from.into())], reply);
        }
        Begin::Unknown => write_step("unknown", None, &[], reply),
    }

    reply.bulk("find_keys");
    let step = ("keystep", spec.step.into());
    let range = |last, limit| [("lastkey", last), step, ("limit", limit)];
    let (kind, numbers): (_, &[_]) = match spec.extent {
        _ if matches!(spec.begin, Begin::Unknown) => ("unknown", &[]),
        Extent::One => ("range", &range(0, 0)),
        Extent::Two => ("range", &range(1, 0)),
        Extent::Until(last) => ("range", &range(last.into(), 0)),
        Extent::FirstHalf => ("range", &range(-1, 2)),
        Extent::Counted => ("keynum", &[("keynumidx", 0), ("firstkey", 1), step]),
    };
    write_step(kind, None, numbers, reply);
}

/// One of the two steps of a key spec.
fn write_step(kind: &str, keyword: Option<&str>, numbers: &[(&str, i64)], reply: &mut Reply) {
    Fields::map(reply, |step| {
        step.add("type").bulk(kind);
        Fields::map(step.add("spec"), |fields| {
            if let Some(keyword) = keyword {
                fields.add("keyword").bulk(keyword);
            }
            for (name, number) in numbers {
                fields.add(name).integer(*number);
            }
        });
    });
}

fn write_arguments(arguments: &[Argument], parent: &mut Fields) {
    if arguments.is_empty() {
        return;
    }
    parent.add("arguments").array(arguments.len());
    for argument in arguments {
        Fields::map(parent.reply, |fields| {
            fields.add("name").bulk(&argument.name);
            fields.add("type").bulk(match argument.kind {
                Kind::Value(name) => name,
                Kind::Key(_) => "key",
                Kind::PureToken => "pure-token",
                Kind::OneOf => "oneof",
                Kind::Block => "block",
            });
            if argument.children.is_empty() {
                fields.add("display_text").bulk(&argument.name);
            }
            if let Kind::Key(spec) = argument.kind {
                fields.add("key_spec_index").count(spec);
            }
            if let Some(token) = argument.token {
                fields.add("token").bulk(token.trim_matches('"'));
            }
            fields.add_flags(
                "flags",
                &[
                    ("optional", argument.optional),
                    ("multiple", argument.multiple),
                    ("multiple_token", argument.multiple_token),
                ],
            );
            write_arguments(&argument.children, fields);
        });
    }
}

fn write_names(names: impl IntoIterator<Item: AsRef<[u8]>>, reply: &mut Reply) -> Replied {
    reply.counted(Reply::set, |reply| names.into_iter().map(|name| reply.simple(name)).count())
}

/// A map that counts its fields as they are added.
struct Fields<'a> {
    reply: &'a mut Reply,
    len: usize,
}

impl Fields<'_> {
    fn map(reply: &mut Reply, write: impl FnOnce(&mut Fields)) -> Replied {
        reply.counted(Reply::map, |reply| {
            let mut fields = Fields { reply, len: 0 };
            write(&mut fields);
            fields.len
        })
    }

    /// Writes the name; the caller writes the value.
    fn add(&mut self, name: &str) -> &mut Reply {
        self.len += 1;
        self.reply.bulk(name);
        self.reply
    }

    /// Adds the set of flags that are true, unless it is empty.
    fn add_flags(&mut self, name: &str, flags: &[(&str, bool)]) {
        let mut set = flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).peekable();
        if set.peek().is_some() {
            write_names(set, self.add(name));
        }
    }
}
