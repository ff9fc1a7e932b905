//! Draws a sequence of commands from the grammar.

use anyhow::Result;
use fastrand::Rng;
use testkit::transcript::Args;

use crate::grammar::{Grammar, Node};
use crate::tolerance::is_comparable;

const CONNECTIONS: [&str; 4] = ["a", "b", "c", "d"];

/// One command in so many has its arguments damaged.
const DAMAGE_ODDS: u32 = 8;

/// What to send, with nothing yet known of the replies.
#[derive(Clone)]
pub struct Plan {
    /// Words for both servers' command lines.
    pub options: Vec<String>,
    /// Whether one more connection subscribes to messages and keyspace events.
    pub listens: bool,
    /// Whether larder gets a connection's consecutive commands in one write.
    pub pipelines: bool,
    /// The protocol of the connection that hears of invalidations, if any command tracks keys.
    pub caches_in_resp3: bool,
    pub commands: Vec<Command>,
}

#[derive(Clone)]
pub struct Command {
    pub connection: &'static str,
    pub args: Args,
}

/// What a plan may draw on.
pub struct Menu<'a> {
    pub grammar: &'a Grammar,
    pub families: &'a [String],
    /// Names of commands to leave out, in capitals.
    pub skipped: &'a [String],
    pub length: usize,
}

impl Plan {
    pub fn draw(menu: &Menu, seed: u64) -> Result<Self> {
        let mut rng = Rng::with_seed(seed);
        // A few families at a time reach deeper states than all of them at once.
        let count = rng.usize(1..=3);
        let families = rng.choose_multiple(menu.families.iter().map(String::as_str), count);
        let mut writer =
            Writer { grammar: menu.grammar, families, rng, lines: vec![], glued: false };
        let options = writer.write("server-options")?.concat();
        let options = options.into_iter().map(String::from_utf8).collect::<Result<_, _>>()?;
        let mut commands = Vec::new();
        let (mut rule, mut connection) = ("opening", CONNECTIONS[0]);
        while commands.len() < menu.length {
            if writer.rng.u32(..4) == 0 {
                connection = CONNECTIONS[writer.rng.usize(..CONNECTIONS.len())];
            }
            for mut args in writer.write(rule)? {
                // Redis reads options only up to a NUL, so such text has to stay in its place.
                if writer.rng.u32(..DAMAGE_ODDS) == 0 && !args.iter().any(|arg| arg.contains(&0)) {
                    writer.damage(&mut args)?;
                }
                let is_skipped = |name: &String| args.iter().any(|arg| arg == name.as_bytes());
                if is_comparable(&args) && !menu.skipped.iter().any(is_skipped) {
                    commands.push(Command { connection, args });
                }
            }
            rule = "step";
        }
        Ok(Self {
            options,
            listens: writer.rng.u32(..3) == 0,
            pipelines: writer.rng.bool(),
            caches_in_resp3: writer.rng.bool(),
            commands,
        })
    }
}

struct Writer<'a> {
    grammar: &'a Grammar,
    /// What the rule `<command>` stands for.
    families: Vec<&'a str>,
    rng: Rng,
    lines: Vec<Args>,
    glued: bool,
}

impl Writer<'_> {
    fn write(&mut self, rule: &str) -> Result<Vec<Args>> {
        self.lines.push(Args::new());
        self.expand(self.grammar.rule(rule)?)?;
        Ok(self.lines.drain(..).filter(|args| !args.is_empty()).collect())
    }

    fn expand(&mut self, node: &Node) -> Result<()> {
        match node {
            Node::Word(word) => self.push(word),
            Node::Number(range) => {
                let number = self.rng.i64(range.clone());
                self.push(number.to_string().as_bytes());
            }
            Node::Rule(name) if name == "command" => {
                let family = self.families[self.rng.usize(..self.families.len())];
                self.expand(self.grammar.rule(family)?)?;
            }
            Node::Rule(name) => self.expand(self.grammar.rule(name)?)?,
            Node::Choice(alternatives) => {
                let mut ticket = self.rng.u32(..alternatives.iter().map(|one| one.0).sum::<u32>());
                for (weight, sequence) in alternatives {
                    if ticket < *weight {
                        return sequence.iter().try_for_each(|node| self.expand(node));
                    }
                    ticket -= weight;
                }
            }
            Node::Optional(inner) if self.rng.u32(..5) < 2 => self.expand(inner)?,
            Node::Optional(_) => {}
            Node::Repeated(inner) | Node::Counted(inner) => {
                let count = [1, 1, 1, 2, 2, 3, 4][self.rng.usize(..7)];
                if matches!(node, Node::Counted(_)) {
                    self.push(count.to_string().as_bytes());
                }
                (0..count).try_for_each(|_| self.expand(inner))?;
            }
            Node::Glue => self.glued = true,
            Node::EndOfCommand => self.lines.push(Args::new()),
        }
        Ok(())
    }

    fn push(&mut self, word: &[u8]) {
        let args = self.lines.last_mut().expect("a line is open");
        match args.last_mut().filter(|_| std::mem::take(&mut self.glued)) {
            Some(last) => last.extend(word),
            None => args.push(word.to_vec()),
        }
    }

    /// Makes one of the mistakes that a client could make. The command's name stays.
    fn damage(&mut self, args: &mut Args) -> Result<()> {
        let junk = self.write("junk")?.concat().concat();
        if args.len() == 1 {
            args.push(junk);
            return Ok(());
        }
        let (at, other) = (self.rng.usize(1..args.len()), self.rng.usize(1..args.len()));
        match self.rng.u32(..10) {
            0 => drop(args.remove(at)),
            1 => args.truncate(at),
            2 => args.swap(at, other),
            3 => args.extend_from_within(at..),
            4 => args.insert(at + 1, junk),
            5 => args[at].make_ascii_lowercase(),
            _ => args[at] = junk,
        }
        Ok(())
    }
}
