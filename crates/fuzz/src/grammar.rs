//! The grammar of commands. `grammar/common.txt` explains its notation.

use std::collections::HashMap;
use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::vec;

use anyhow::{Context, Result, bail, ensure};
use resp::split_words;

#[derive(Default)]
pub struct Grammar {
    rules: HashMap<String, Node>,
}

pub enum Node {
    Word(Vec<u8>),
    Number(RangeInclusive<i64>),
    Rule(String),
    /// Sequences with their weights.
    Choice(Vec<(u32, Vec<Node>)>),
    Optional(Box<Node>),
    Repeated(Box<Node>),
    /// The number of repetitions, and then the repetitions.
    Counted(Box<Node>),
    /// Joins the next word to the last one.
    Glue,
    EndOfCommand,
}

impl Grammar {
    /// Adds the rules of one file. A rule goes on over indented lines.
    pub fn add(&mut self, text: &str) -> Result<()> {
        let lines: Vec<_> =
            text.lines().filter(|line| !line.starts_with("# ") && *line != "#").collect();
        for rule in lines.join("\n").replace("\n ", " ").lines().filter(|rule| !rule.is_empty()) {
            let (name, body) = rule.split_once(" =").with_context(|| format!("no rule: {rule}"))?;
            let node = choice(&mut tokens(body).into_iter().peekable(), None);
            let node = node.with_context(|| format!("in the rule {name}"))?;
            ensure!(self.rules.insert(name.into(), node).is_none(), "{name} is defined twice");
        }
        Ok(())
    }

    pub fn rule(&self, name: &str) -> Result<&Node> {
        self.rules.get(name).with_context(|| format!("no rule is named {name}"))
    }
}

type Tokens<'a> = Peekable<vec::IntoIter<&'a str>>;

fn tokens(text: &str) -> Vec<&str> {
    const PUNCTUATION: [char; 9] = ['(', ')', '[', ']', '{', '}', '|', '^', ';'];
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let len = match rest.as_bytes() {
            [b'"', ..] => rest[1..].find('"').map(|end| end + 2),
            [b'#', b'{', ..] => Some(2),
            _ if rest.starts_with(PUNCTUATION) => Some(1),
            _ => rest.find(|letter| letter == ' ' || PUNCTUATION.contains(&letter)),
        };
        let (token, after) = rest.split_at(len.unwrap_or(rest.len()));
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

/// Reads alternatives up to the closing bracket `end`, or to the end of the rule.
fn choice(tokens: &mut Tokens, end: Option<&str>) -> Result<Node> {
    let mut alternatives = Vec::new();
    loop {
        let weight = tokens.peek().and_then(|token| token.strip_suffix(':')?.parse().ok());
        if weight.is_some() {
            tokens.next();
        }
        let mut sequence = Vec::new();
        while let Some(token) = tokens.next_if(|token| !matches!(*token, "|" | ")" | "]" | "}")) {
            sequence.push(element(token, tokens)?);
        }
        alternatives.push((weight.unwrap_or(1), sequence));
        match tokens.next() {
            Some("|") => {}
            closer if closer == end => return Ok(Node::Choice(alternatives)),
            _ => bail!("the brackets do not match"),
        }
    }
}

fn element(token: &str, tokens: &mut Tokens) -> Result<Node> {
    let rule = token.strip_prefix('<').and_then(|name| name.strip_suffix('>'));
    let range =
        token.split_once("..").and_then(|(low, high)| low.parse().ok().zip(high.parse().ok()));
    Ok(match token {
        "(" => choice(tokens, Some(")"))?,
        "[" => Node::Optional(choice(tokens, Some("]"))?.into()),
        "{" => Node::Repeated(choice(tokens, Some("}"))?.into()),
        "#{" => Node::Counted(choice(tokens, Some("}"))?.into()),
        "^" => Node::Glue,
        ";" => Node::EndOfCommand,
        _ if let Some(name) = rule => Node::Rule(name.into()),
        _ if let Some((low, high)) = range => Node::Number(low..=high),
        _ => Node::Word(split_words(token.as_bytes())?.concat()),
    })
}
