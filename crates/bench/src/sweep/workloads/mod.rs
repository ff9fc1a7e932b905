//! What the sweep sends for each command, in the notation of [`super::script`].
//!
//! A workload leaves its data as it found it. What it uses up is made before, or put back after,
//! and neither step is timed. The few that cannot restore the very same members come last.

mod collections;
mod extensions;
mod streams;
mod strings;

use anyhow::{Context, Result};
use spec::CommandId;

use super::shape::{Layout, Shape};

pub fn all() -> impl Iterator<Item = &'static Data> {
    [strings::DATA, collections::DATA, streams::DATA, extensions::DATA].into_iter().flatten()
}

/// Keys of one type, and the workloads on them.
pub struct Data {
    pub name: &'static str,
    /// Sent once for each key, then for each ten of its members, and then once more for each key.
    pub create: &'static str,
    pub fill: &'static str,
    pub finish: &'static str,
    /// The tens come in no order, as the scores of a leaderboard do.
    pub is_shuffled: bool,
    /// Asks for a key's size.
    pub size: &'static str,
    pub workloads: &'static [Workload],
}

impl Data {
    const EMPTY: Self = Self {
        name: "",
        create: "",
        fill: "",
        finish: "",
        is_shuffled: false,
        size: "EXISTS <k>",
        workloads: &[],
    };

    pub fn is_collection(&self) -> bool {
        !self.fill.is_empty()
    }
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub question: &'static str,
    pub timed: &'static str,
    pub undo: &'static str,
    /// Null, zero, a negative number and an empty array are otherwise signs of an idle workload.
    pub may_be_blank: bool,
    variant: &'static str,
    is_once_per_key: bool,
    skipped: &'static [Shape],
}

const fn time(timed: &'static str) -> Workload {
    Workload {
        question: "",
        timed,
        undo: "",
        may_be_blank: false,
        variant: "",
        is_once_per_key: false,
        skipped: &[],
    }
}

impl Workload {
    /// Sent for every request of a batch, before the batch.
    const fn after(self, question: &'static str) -> Self {
        Self { question, ..self }
    }

    /// Sent for every request of a batch, after the batch and in reverse order.
    const fn undo(self, undo: &'static str) -> Self {
        Self { undo, ..self }
    }

    const fn or_blank(self) -> Self {
        Self { may_be_blank: true, ..self }
    }

    /// Tells it from the command's other workloads, which stand for it unpipelined.
    const fn named(self, variant: &'static str) -> Self {
        Self { variant, ..self }
    }

    /// It uses up a whole key, and not only a member.
    const fn once_per_key(self) -> Self {
        Self { is_once_per_key: true, ..self }
    }

    const fn except(self, skipped: &'static [Shape]) -> Self {
        Self { skipped, ..self }
    }

    pub fn suits(&self, shape: Shape) -> bool {
        !self.skipped.contains(&shape) && (shape != Shape::Unpipelined || self.variant.is_empty())
    }

    /// Then two requests of a batch must not be about the same thing.
    pub fn uses_up(&self) -> bool {
        !self.question.is_empty() || !self.undo.is_empty()
    }

    /// In one batch. It uses up a tenth of the data, unless that is too little to time.
    pub fn most_requests(&self, layout: Layout) -> usize {
        let Layout { keys, size, .. } = layout;
        match self.uses_up() {
            false => usize::MAX,
            true if self.is_once_per_key || size == 1 => (keys / 10).max(keys.min(1600)),
            true => keys * size / 10,
        }
    }

    pub fn command(&self) -> Result<CommandId> {
        let mut words = self.timed.split(' ');
        let first = words.next().unwrap_or_default();
        let subcommand = format!("{first}|{}", words.next().unwrap_or_default());
        let named =
            |name: &str| spec::all().find(|id| id.command().name.eq_ignore_ascii_case(name));
        named(&subcommand)
            .or_else(|| named(first))
            .with_context(|| format!("{first} is no command"))
    }

    pub fn name(&self) -> String {
        let command = self.command().map_or(self.timed, |id| id.command().name).replace('|', "-");
        if self.variant.is_empty() { command } else { format!("{command}:{}", self.variant) }
    }

    pub fn answers_to(&self, filter: &str) -> bool {
        let (name, family) = (self.name(), self.command().ok().map(|id| id.command().group));
        [Some(name.as_str()), name.split(':').next(), family]
            .into_iter()
            .flatten()
            .any(|name| name.eq_ignore_ascii_case(filter))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::script::Script;
    use super::*;

    /// Any other family holds data commands, so a new one needs workloads too.
    const OTHER_FAMILIES: [&str; 7] =
        ["cluster", "connection", "pubsub", "scripting", "sentinel", "server", "transactions"];

    const UNTIMED: [(&str, &str); 6] = [
        ("migrate", "waits for another server; DUMP and RESTORE are its work"),
        ("wait", "waits for replicas"),
        ("waitaof", "waits for the disk"),
        ("tag.apply", "is how one cluster node passes TAG.INVAL to another"),
        ("pfselftest", "is a test, and touches no data"),
        ("object|freq", "needs an LFU policy, and reads the same bits as OBJECT IDLETIME"),
    ];

    fn workloads() -> impl Iterator<Item = &'static Workload> {
        all().flat_map(|data| data.workloads)
    }

    #[test]
    fn every_data_command_has_a_workload() {
        let plain = workloads().filter(|it| it.suits(Shape::Small) && it.suits(Shape::Unpipelined));
        let timed = BTreeSet::from_iter(plain.map(|workload| workload.command().unwrap()));
        let lacking = spec::all().filter(|id| {
            let command = id.command();
            let is_data = !OTHER_FAMILIES.contains(&command.group) && !command.is_container();
            is_data && id.own_name() != "help" && !timed.contains(id)
        });
        let lacking = BTreeSet::from_iter(lacking.map(|id| id.command().name));
        assert_eq!(lacking, BTreeSet::from(UNTIMED.map(|(name, _reason)| name)));
    }

    #[test]
    fn workloads_are_well_formed_and_have_names_of_their_own() {
        let mut names = BTreeSet::new();
        for workload in workloads() {
            assert!(names.insert(workload.name()), "{} stands twice", workload.name());
            for text in [workload.question, workload.timed, workload.undo] {
                Script::parse(text, Shape::Small.layout(true)).unwrap();
            }
        }
    }
}
