//! Plans, requests, answers and marks as lines of words, for the wire, the disk and the log.

use std::fmt;

use super::{Answer, Claim, Mark, Plan, Pledge, Progress, Promise, Request};
use crate::cluster::{NodeId, SLOT_COUNT, SlotSet};

/// No count comes near this, and above it, sums could overflow.
const MAX_NUMBER: u64 = 1 << 62;

fn number(word: &str) -> Option<u64> {
    word.parse().ok().filter(|number| *number < MAX_NUMBER)
}

/// The reverse of `SlotSet`'s `Display`. The ranges must ascend, which bounds the work.
fn slots(text: &str) -> Option<SlotSet> {
    let (mut slots, mut lowest) = (SlotSet::EMPTY, 0);
    for word in text.split(' ') {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
        if first < lowest || last < first || usize::from(last) >= SLOT_COUNT {
            return None;
        }
        (first..=last).for_each(|slot| _ = slots.insert(slot));
        lowest = last + 1;
    }
    Some(slots)
}

impl Plan {
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.splitn(4, ' ');
        let mut id = || NodeId::parse(words.next()?.as_bytes());
        let plan = Self { id: id()?, source: id()?, target: id()?, slots: slots(words.next()?)? };
        (plan.source != plan.target).then_some(plan)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {} {}", self.id, self.source, self.target, self.slots)
    }
}

impl Request {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match Vec::from_iter(text.splitn(4, ' '))[..] {
            ["begin"] => Self::Begin,
            ["data", offset, len] => Self::Data { offset: number(offset)?, len: number(len)? },
            ["offer", len, epoch] => {
                Self::Offer(Promise { stream_len: number(len)?, epoch: number(epoch)? })
            }
            ["abort"] => Self::Abort,
            ["inquire"] => Self::Inquire,
            _ => return None,
        })
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Begin => f.write_str("begin"),
            Self::Data { offset, len } => write!(f, "data {offset} {len}"),
            Self::Offer(Promise { stream_len, epoch }) => write!(f, "offer {stream_len} {epoch}"),
            Self::Abort => f.write_str("abort"),
            Self::Inquire => f.write_str("inquire"),
        }
    }
}

impl Answer {
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once(' ').unwrap_or((text, ""));
        let (first, second) = rest.split_once(' ').unwrap_or((rest, ""));
        Some(match kind {
            "progress" => {
                Self::Progress(Progress { consumed: number(first)?, safe: number(second)? })
            }
            "taken" => Self::Taken { epoch: number(first)?, slots: Box::new(slots(second)?) },
            "behind" => Self::Behind { epoch: number(rest)? },
            "refused" => Self::Refused(rest.into()),
            "unsettled" => Self::Unsettled,
            _ => return None,
        })
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Progress(Progress { consumed, safe }) => write!(f, "progress {consumed} {safe}"),
            Self::Taken { epoch, slots } => write!(f, "taken {epoch} {slots}"),
            Self::Behind { epoch } => write!(f, "behind {epoch}"),
            Self::Refused(reason) => write!(f, "refused {reason}"),
            Self::Unsettled => f.write_str("unsettled"),
        }
    }
}

impl Pledge {
    fn parse(text: &str) -> Option<Self> {
        match text.split_once(' ')? {
            ("offered", plan) => Some(Self::Offered(Plan::parse(plan)?)),
            ("accepted", rest) => {
                let (epoch, plan) = rest.split_once(' ')?;
                Some(Self::Accepted(Plan::parse(plan)?, number(epoch)?))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Pledge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Offered(plan) => write!(f, "offered {plan}"),
            Self::Accepted(plan, epoch) => write!(f, "accepted {epoch} {plan}"),
        }
    }
}

impl Mark {
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.strip_prefix("larder:")?.split_once(' ')?;
        Some(match (kind, &Vec::from_iter(rest.splitn(3, ' '))[..]) {
            ("incoming", _) => Self::Incoming(Plan::parse(rest)?),
            ("whole", _) => Self::Whole(Plan::parse(rest)?),
            ("pledges", _) => {
                Self::Pledges(rest.split_terminator(';').map(Pledge::parse).collect::<Option<_>>()?)
            }
            ("claim", [owner, epoch, ranges]) => Self::Claim(Claim {
                owner: NodeId::parse(owner.as_bytes())?,
                epoch: number(epoch)?,
                slots: slots(ranges)?,
            }),
            _ => return None,
        })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incoming(plan) => write!(f, "larder:incoming {plan}"),
            Self::Whole(plan) => write!(f, "larder:whole {plan}"),
            Self::Pledges(pledges) => {
                f.write_str("larder:pledges ")?;
                pledges.iter().try_for_each(|pledge| write!(f, "{pledge};"))
            }
            Self::Claim(Claim { owner, epoch, slots }) => {
                write!(f, "larder:claim {owner} {epoch} {slots}")
            }
        }
    }
}
