//! Which arguments of a request are keys or channels.
//!
//! Locks and access checks rest on the answer, so where a key spec could be fooled (by a consumer
//! named `STREAMS`, or a second `STORE`), a [`Finder`] reads the options as the handler does.

use crate::{Categories, Command, KeyFlags};

impl Command {
    /// Calls `visit` with the index of each key in `args`, and what the command does with it.
    /// Where the arguments are malformed, it visits the keys before the fault.
    #[inline]
    pub fn for_each_key(&self, args: &[&[u8]], mut visit: impl FnMut(usize, KeyFlags)) {
        self.try_for_each_key(args, &mut visit);
    }

    /// Gives `None` if the arguments are malformed.
    #[inline]
    pub(crate) fn try_for_each_key(
        &self,
        args: &[&[u8]],
        visit: &mut impl FnMut(usize, KeyFlags),
    ) -> Option<()> {
        if !self.accepts(args.len()) {
            return None;
        }
        if let Some(finder) = self.finder {
            return finder.find(self, args, visit);
        }
        for spec in self.key_specs.iter().filter(|spec| !spec.flags.contains(KeyFlags::NOT_KEY)) {
            if let Begin::Index(start) = spec.begin {
                spec.visit_from(start.into(), args, visit)?;
            }
        }
        Some(())
    }

    /// Calls `visit` with the index of each channel that the request publishes or subscribes to,
    /// and whether it is a pattern. Unsubscribing needs no permission, so it is left out.
    pub fn for_each_channel(&self, args: &[&[u8]], mut visit: impl FnMut(usize, bool)) {
        if !self.categories.contains(Categories::PUBSUB) {
            return;
        }
        let (count, are_patterns) = match self.name {
            "publish" | "spublish" => (1, false),
            "subscribe" | "ssubscribe" => (usize::MAX, false),
            "psubscribe" => (usize::MAX, true),
            _ => return,
        };
        (1..args.len()).take(count).for_each(|index| visit(index, are_patterns));
    }
}

/// A run of keys, as COMMAND describes it to clients.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeySpec {
    pub flags: KeyFlags,
    pub begin: Begin,
    pub extent: Extent,
    pub step: u8,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Begin {
    Index(u8),
    /// After a keyword, sought from an index; backwards from the end if that is negative.
    Keyword(&'static str, i8),
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    One,
    Two,
    /// Up to an argument counted from the end, -1 being the last.
    Until(i8),
    /// The first half of the remaining arguments.
    FirstHalf,
    /// The run starts with the number of its keys.
    Counted,
}

pub(crate) const fn at(index: u8, flags: &str) -> KeySpec {
    KeySpec { begin: Begin::Index(index), ..unknown(flags) }
}

pub(crate) const fn after(keyword: &'static str, from: i8, flags: &str) -> KeySpec {
    KeySpec { begin: Begin::Keyword(keyword, from), ..unknown(flags) }
}

pub(crate) const fn unknown(flags: &str) -> KeySpec {
    let flags = KeyFlags::from_words(flags);
    KeySpec { flags, begin: Begin::Unknown, extent: Extent::One, step: 1 }
}

impl KeySpec {
    pub const fn two(self) -> Self {
        Self { extent: Extent::Two, ..self }
    }

    pub const fn until(self, last: i8) -> Self {
        Self { extent: Extent::Until(last), ..self }
    }

    pub const fn first_half(self) -> Self {
        Self { extent: Extent::FirstHalf, ..self }
    }

    pub const fn counted(self) -> Self {
        Self { extent: Extent::Counted, ..self }
    }

    pub const fn step(self, step: u8) -> Self {
        Self { step, ..self }
    }

    pub const fn single_index(&self) -> Option<u8> {
        match (self.begin, self.extent) {
            (Begin::Index(index), Extent::One) if !self.flags.contains(KeyFlags::NOT_KEY) => {
                Some(index)
            }
            _ => None,
        }
    }

    #[inline]
    fn visit_from(
        &self,
        mut index: usize,
        args: &[&[u8]],
        visit: &mut impl FnMut(usize, KeyFlags),
    ) -> Option<()> {
        let step = usize::from(self.step);
        let end = match self.extent {
            Extent::One => index + 1,
            Extent::Two => index + 2,
            Extent::Until(last) => (args.len() + 1).checked_add_signed(last.into())?,
            Extent::FirstHalf => index + args.len().checked_sub(index)? / 2,
            Extent::Counted => {
                let count = usize::try_from(resp::parse_u64(args.get(index)?)?).ok()?;
                index += 1;
                count.checked_sub(1)?.checked_mul(step)?.checked_add(index + 1)?
            }
        };
        if end > args.len() {
            return None;
        }
        while index < end {
            visit(index, self.flags - KeyFlags::INCOMPLETE);
            index += step;
        }
        Some(())
    }
}

/// A command whose keys, or what it does with them, depend on its options.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Finder {
    Set,
    Delex,
    Bitfield,
    Sort,
    SortReadOnly,
    GeoStore,
    Streams,
    Migrate,
}

const READS: KeyFlags = KeyFlags::from_words("RO access");
const OVERWRITES: KeyFlags = KeyFlags::from_words("OW update");
const READS_AND_UPDATES: KeyFlags = KeyFlags::from_words("RW access update");

impl Finder {
    /// `args` satisfies the command's arity.
    fn find(
        self,
        command: &Command,
        args: &[&[u8]],
        visit: &mut impl FnMut(usize, KeyFlags),
    ) -> Option<()> {
        let specs = command.key_specs;
        let is = |index: usize, word: &str| args[index].eq_ignore_ascii_case(word.as_bytes());
        let has_option = |words: &[&str]| {
            let first = command.arity.unsigned_abs() as usize;
            (first..args.len()).any(|index| words.iter().any(|word| is(index, word)))
        };
        let compares = || has_option(&["ifeq", "ifne", "ifdeq", "ifdne"]);
        match self {
            Self::Set if has_option(&["get"]) => visit(1, READS_AND_UPDATES),
            Self::Set if compares() => visit(1, KeyFlags::RW | KeyFlags::UPDATE),
            Self::Set => visit(1, OVERWRITES),
            Self::Delex if compares() => visit(1, KeyFlags::RW | KeyFlags::DELETE),
            Self::Delex => visit(1, KeyFlags::RM | KeyFlags::DELETE),
            Self::Bitfield => {
                let only_reads = options(args, 2, &[("get", 2), ("overflow", 1)]).all(|index| {
                    (is(index, "get") && index + 2 < args.len())
                        || (is(index, "overflow") && index + 1 < args.len())
                });
                visit(1, if only_reads { READS } else { READS_AND_UPDATES });
            }
            Self::SortReadOnly => visit(1, READS),
            Self::Sort => {
                visit(1, READS);
                let store = options(args, 2, &[("limit", 2), ("get", 1), ("by", 1), ("store", 1)])
                    .filter(|&index| is(index, "store") && index + 1 < args.len());
                store.last().into_iter().for_each(|index| visit(index + 1, OVERWRITES));
            }
            Self::GeoStore => {
                visit(1, READS);
                let first = command.arity.unsigned_abs() as usize;
                options(args, first, &[("store", 1), ("storedist", 1)])
                    .filter(|&index| is(index, "store") || is(index, "storedist"))
                    .filter(|index| index + 1 < args.len())
                    .for_each(|index| visit(index + 1, OVERWRITES));
            }
            Self::Streams => {
                let widths = [("group", 2), ("count", 1), ("block", 1), ("claim", 1)];
                let keyword = options(args, 1, &widths).find(|&index| is(index, "streams"))?;
                specs[0].visit_from(keyword + 1, args, visit)?;
            }
            Self::Migrate => {
                let widths = [("auth", 1), ("auth2", 2)];
                match options(args, 6, &widths).find(|&index| is(index, "keys")) {
                    None => specs[0].visit_from(3, args, visit)?,
                    Some(_) if !args[3].is_empty() => return None,
                    Some(keyword) => specs[1].visit_from(keyword + 1, args, visit)?,
                }
            }
        }
        Some(())
    }
}

/// The indexes of the option names from `first` on. `widths` says how many values follow a name.
fn options(args: &[&[u8]], first: usize, widths: &[(&str, usize)]) -> impl Iterator<Item = usize> {
    let next = move |&index: &usize| {
        let name = args.get(index)?;
        let known = widths.iter().find(|(word, _)| name.eq_ignore_ascii_case(word.as_bytes()));
        Some(index + 1 + known.map_or(0, |(_, width)| *width))
    };
    std::iter::successors(Some(first), next).take_while(|&index| index < args.len())
}
