//! The options whose value has parts.

use crate::syntax::{
    Refusal, Syntax, Text, WRONG_COUNT, Word, Words, must_be_one_of, parse_size, single_word, word,
};

/// The spelling that belongs to the value's type.
pub(crate) struct Compound;

/// Save once `changes` writes have been made and `seconds` have passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub seconds: u64,
    pub changes: u64,
}

impl SavePoint {
    pub(crate) fn defaults() -> Vec<Self> {
        [(3600, 1), (300, 100), (60, 10_000)]
            .map(|(seconds, changes)| Self { seconds, changes })
            .into()
    }
}

impl Syntax<Vec<SavePoint>> for Compound {
    const IS_LIST: bool = true;

    fn read(&self, words: &[Vec<u8>], points: &mut Vec<SavePoint>) -> Result<(), Refusal> {
        let point = |pair: &[Vec<u8>]| {
            let seconds = resp::parse_u64(&pair[0]).filter(|&seconds| seconds > 0)?;
            Some(SavePoint { seconds, changes: resp::parse_u64(pair.get(1)?)? })
        };
        *points =
            words.chunks(2).map(point).collect::<Option<_>>().ok_or("Invalid save parameters")?;
        Ok(())
    }

    fn write(&self, points: &Vec<SavePoint>) -> Vec<Words> {
        points.iter().map(|point| vec![word(point.seconds), word(point.changes)]).collect()
    }
}

/// A client is dropped when its unsent replies pass `hard` bytes, or stay above `soft` bytes for
/// `soft_seconds`. A size of zero sets no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferLimit {
    pub hard: usize,
    pub soft: usize,
    pub soft_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputBufferLimits {
    pub normal: BufferLimit,
    pub replica: BufferLimit,
    pub pubsub: BufferLimit,
}

impl Default for OutputBufferLimits {
    fn default() -> Self {
        Self {
            normal: BufferLimit { hard: 0, soft: 0, soft_seconds: 0 },
            replica: BufferLimit { hard: 256 << 20, soft: 64 << 20, soft_seconds: 60 },
            pubsub: BufferLimit { hard: 32 << 20, soft: 8 << 20, soft_seconds: 60 },
        }
    }
}

impl Syntax<OutputBufferLimits> for Compound {
    const IS_LIST: bool = true;

    fn read(&self, words: &[Vec<u8>], limits: &mut OutputBufferLimits) -> Result<(), Refusal> {
        let (groups, []) = words.as_chunks::<4>() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, seconds] in groups {
            let limit = match &class.to_ascii_lowercase()[..] {
                b"normal" => &mut limits.normal,
                b"replica" | b"slave" => &mut limits.replica,
                b"pubsub" => &mut limits.pubsub,
                _ => Err("Invalid client class specified in buffer limit configuration.")?,
            };
            let size = |word| usize::try_from(parse_size(word)?).ok();
            let (Some(hard), Some(soft), Some(soft_seconds)) =
                (size(hard), size(soft), resp::parse_u64(seconds))
            else {
                Err("Error in hard, soft or soft_seconds setting in buffer limit configuration.")?
            };
            *limit = BufferLimit { hard, soft, soft_seconds };
        }
        Ok(())
    }

    fn write(&self, limits: &OutputBufferLimits) -> Vec<Words> {
        let line = |(class, limit): (&str, BufferLimit)| {
            vec![word(class), word(limit.hard), word(limit.soft), word(limit.soft_seconds)]
        };
        [("normal", limits.normal), ("slave", limits.replica), ("pubsub", limits.pubsub)]
            .map(line)
            .into()
    }
}

/// The memory that all clients' buffers may take together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientMemory {
    Bytes(u64),
    /// Of `maxmemory`.
    Percent(u64),
}

impl ClientMemory {
    /// Zero is no limit.
    pub fn bytes(self, maxmemory: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => maxmemory / 100 * percent,
        }
    }
}

single_word! { impl Compound => ClientMemory; }

impl Word<ClientMemory> for Compound {
    fn parse(&self, word: &[u8]) -> Result<ClientMemory, Refusal> {
        match word.strip_suffix(b"%").and_then(resp::parse_u64) {
            Some(0) => Ok(ClientMemory::Bytes(0)),
            Some(percent @ ..=100) => Ok(ClientMemory::Percent(percent)),
            Some(_) => Err("percentage argument must be less or equal to 100".into()),
            None => parse_size(word)
                .map(ClientMemory::Bytes)
                .ok_or_else(|| "argument must be a memory or percent value".into()),
        }
    }

    fn format(&self, value: &ClientMemory) -> Vec<u8> {
        match value {
            ClientMemory::Bytes(bytes) => word(bytes),
            ClientMemory::Percent(percent) => word(format_args!("{percent}%")),
        }
    }
}

/// The classes of keyspace notifications that are on, by their letters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyspaceEvents(u32);

impl KeyspaceEvents {
    const LETTERS: &[u8] = b"g$lshzxetdanocKEmSTIV";
    /// The letters that `A` stands for.
    const ALL: &[u8] = b"g$lshzxetda";

    pub fn contains(self, letter: u8) -> bool {
        Self::bit(letter).is_some_and(|bit| self.0 & bit != 0)
    }

    /// The letters that are on, with `A` spelled out.
    pub fn letters(self) -> impl Iterator<Item = u8> {
        Self::LETTERS.iter().copied().filter(move |&letter| self.contains(letter))
    }

    fn bit(letter: u8) -> Option<u32> {
        Self::LETTERS.iter().position(|&known| known == letter).map(|at| 1 << at)
    }

    fn abbreviated(self) -> Vec<u8> {
        let letters = Vec::from_iter(self.letters());
        letters
            .strip_prefix(Self::ALL)
            .map_or_else(|| letters.clone(), |rest| [b"A", rest].concat())
    }
}

impl Syntax<KeyspaceEvents> for Compound {
    fn read(&self, words: &[Vec<u8>], events: &mut KeyspaceEvents) -> Result<(), Refusal> {
        let bits = |letter| match letter {
            b'A' => Some((1 << KeyspaceEvents::ALL.len()) - 1),
            _ => KeyspaceEvents::bit(letter),
        };
        let all = words[0].iter().try_fold(0, |all, &letter| Some(all | bits(letter)?));
        events.0 = all.ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.")?;
        Ok(())
    }

    fn write(&self, events: &KeyspaceEvents) -> Vec<Words> {
        vec![vec![events.abbreviated()]]
    }

    fn show(&self, events: &KeyspaceEvents) -> Vec<u8> {
        let mut letters = events.abbreviated();
        // Redis leaves these out beside `A`, although `A` does not include them.
        if letters.starts_with(b"A") {
            letters.retain(|letter| !b"noc".contains(letter));
        }
        letters
    }
}

/// The SHUTDOWN options that a signal stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShutdownFlags {
    pub save: bool,
    pub nosave: bool,
    pub now: bool,
    pub force: bool,
}

impl Syntax<ShutdownFlags> for Compound {
    const IS_LIST: bool = true;

    fn read(&self, words: &[Vec<u8>], flags: &mut ShutdownFlags) -> Result<(), Refusal> {
        let unknown = || must_be_one_of(["default", "save", "nosave", "now", "force"]);
        *flags = ShutdownFlags::default();
        for word in words {
            match &word.to_ascii_lowercase()[..] {
                b"save" => flags.save = true,
                b"nosave" => flags.nosave = true,
                b"now" => flags.now = true,
                b"force" => flags.force = true,
                // Valkey's two change nothing outside a cluster.
                b"default" | b"safe" | b"failover" => {}
                _ => return Err(unknown()),
            }
        }
        if flags.save && flags.nosave {
            return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
        }
        if words.is_empty() { Err(unknown()) } else { Ok(()) }
    }

    fn write(&self, flags: &ShutdownFlags) -> Vec<Words> {
        let names = [
            (*flags == ShutdownFlags::default(), "default"),
            (flags.save, "save"),
            (flags.nosave, "nosave"),
            (flags.now, "now"),
            (flags.force, "force"),
        ];
        vec![names.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| word(name)).collect()]
    }
}

/// What CLUSTER SLOT-STATS reports besides the number of keys.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotMetrics {
    pub cpu: bool,
    pub net: bool,
    pub memory: bool,
}

impl Syntax<SlotMetrics> for Compound {
    const IS_LIST: bool = true;

    fn read(&self, words: &[Vec<u8>], metrics: &mut SlotMetrics) -> Result<(), Refusal> {
        let unknown = || must_be_one_of(["no", "yes", "cpu", "net", "mem"]);
        *metrics = SlotMetrics::default();
        for word in words {
            match &word.to_ascii_lowercase()[..] {
                b"yes" => *metrics = SlotMetrics { cpu: true, net: true, memory: true },
                b"cpu" => metrics.cpu = true,
                b"net" => metrics.net = true,
                b"mem" => metrics.memory = true,
                b"no" => {}
                _ => return Err(unknown()),
            }
        }
        if words.is_empty() { Err(unknown()) } else { Ok(()) }
    }

    fn write(&self, &SlotMetrics { cpu, net, memory }: &SlotMetrics) -> Vec<Words> {
        let names = [(cpu, "cpu"), (net, "net"), (memory, "mem")];
        vec![match (cpu, net, memory) {
            (true, true, true) => vec![word("yes")],
            (false, false, false) => vec![word("no")],
            _ => names.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| word(name)).collect(),
        }]
    }
}

/// The addresses to listen on. A leading `-` marks one that may be missing.
pub(crate) struct Addresses;

impl Syntax<Vec<String>> for Addresses {
    const IS_LIST: bool = true;

    fn read(&self, words: &[Vec<u8>], addresses: &mut Vec<String>) -> Result<(), Refusal> {
        if words.len() > 16 {
            return Err("Too many bind addresses specified.".into());
        }
        *addresses = words.iter().map(|word| Text.parse(word)).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn write(&self, addresses: &Vec<String>) -> Vec<Words> {
        vec![addresses.iter().map(word).collect()]
    }
}

pub(crate) struct Percentiles;

impl Syntax<Vec<f64>> for Percentiles {
    const IS_LIST: bool = true;

    fn read(&self, words: &[Vec<u8>], percentiles: &mut Vec<f64>) -> Result<(), Refusal> {
        let percentile = |word: &Vec<u8>| match resp::parse_f64(word) {
            Some(percentile @ 0.0..=100.0) => Ok(percentile),
            Some(_) => {
                Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
            }
            None => Err("Invalid latency-tracking-info-percentiles parameters"),
        };
        *percentiles = words.iter().map(percentile).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn write(&self, percentiles: &Vec<f64>) -> Vec<Words> {
        vec![percentiles.iter().map(|percentile| word((percentile * 1e6).round() / 1e6)).collect()]
    }
}

/// The scores of a primary, a replica and a forked child.
pub(crate) struct OomScores;

impl Syntax<[i32; 3]> for OomScores {
    const IS_LIST: bool = true;

    fn read(&self, words: &[Vec<u8>], scores: &mut [i32; 3]) -> Result<(), Refusal> {
        if words.len() != scores.len() {
            return Err(WRONG_COUNT.into());
        }
        for (score, word) in scores.iter_mut().zip(words) {
            let Some(value @ -2000..=2000) = resp::parse_i64(word) else {
                Err("Invalid oom-score-adj-values, elements must be between -2000 and 2000.")?
            };
            *score = value as i32;
        }
        Ok(())
    }

    fn write(&self, scores: &[i32; 3]) -> Vec<Words> {
        vec![scores.map(word).into()]
    }
}

/// Any words, kept as they are.
pub(crate) struct AnyWords;

impl Syntax<Words> for AnyWords {
    const IS_LIST: bool = true;

    fn read(&self, words: &[Vec<u8>], value: &mut Words) -> Result<(), Refusal> {
        *value = words.to_vec();
        Ok(())
    }

    fn write(&self, value: &Words) -> Vec<Words> {
        vec![value.clone()]
    }
}

/// A host and a port, or `no one`.
pub(crate) struct Primary;

impl Syntax<Option<(String, u16)>> for Primary {
    const IS_LIST: bool = true;

    fn read(&self, words: &[Vec<u8>], primary: &mut Option<(String, u16)>) -> Result<(), Refusal> {
        let [host, port] = words else { return Err(WRONG_COUNT.into()) };
        *primary = if host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one") {
            None
        } else {
            let port = resp::parse_u64(port).and_then(|port| port.try_into().ok());
            Some((Text.parse(host)?, port.ok_or("Invalid master port")?))
        };
        Ok(())
    }

    fn write(&self, primary: &Option<(String, u16)>) -> Vec<Words> {
        primary.iter().map(|(host, port)| vec![word(host), word(port)]).collect()
    }
}
