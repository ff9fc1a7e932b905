//! Regular expressions in filters, with their compiling and matching paid for.

use foldhash::HashMap;
use regex_automata::meta::{Config, Regex};
use regex_syntax::hir::{Hir, HirKind, Look};

use super::{at_most, bad_path};
use crate::value::text_size;
use crate::{JsonError, Query};

const MAX_LEN: usize = 256;
const MAX_COMPILED_BYTES: usize = 1 << 20;
const STEPS_TO_COMPILE: u64 = 20_000;
/// Folding the case of one large Unicode class takes as long as thousands of steps.
const STEPS_TO_COMPILE_A_BYTE: u64 = 3_000;

#[derive(Clone, Copy)]
pub(super) enum Extent {
    Anywhere,
    Whole,
}

/// What a command has compiled, for each `Extent`. An invalid pattern is `None`, and never matches.
#[derive(Default)]
pub(crate) struct Patterns(Option<Box<[ByPattern; 2]>>);

type ByPattern = HashMap<Box<str>, Option<Compiled>>;

struct Compiled {
    regex: Regex,
    width: u64,
}

impl Query<'_, '_> {
    pub(super) fn is_match(
        &mut self,
        text: &str,
        pattern: &str,
        extent: Extent,
    ) -> Result<bool, JsonError> {
        at_most(MAX_LEN, "bytes in a regular expression", pattern.len())?;
        if !self.compiled(extent).contains_key(pattern) {
            self.spend(STEPS_TO_COMPILE + STEPS_TO_COMPILE_A_BYTE * pattern.len() as u64)?;
            let compiled = compile(pattern, extent)?;
            self.spend(compiled.as_ref().map_or(0, |it| text_size(it.regex.memory_usage())))?;
            self.compiled(extent).insert(pattern.into(), compiled);
        }
        let width = self.compiled(extent)[pattern].as_ref().map_or(0, |compiled| compiled.width);
        self.spend(text_size(pattern.len()) + width.saturating_mul(text.len() as u64) / 8)?;
        let compiled = self.compiled(extent)[pattern].as_ref();
        Ok(compiled.is_some_and(|compiled| compiled.regex.is_match(text)))
    }

    fn compiled(&mut self, extent: Extent) -> &mut ByPattern {
        &mut self.patterns().0.get_or_insert_default()[extent as usize]
    }
}

fn compile(pattern: &str, extent: Extent) -> Result<Option<Compiled>, JsonError> {
    let mut parser = regex_syntax::ParserBuilder::new().nest_limit(32).build();
    let Ok(mut syntax) = parser.parse(pattern) else { return Ok(None) };
    if let Extent::Whole = extent {
        syntax = Hir::concat(vec![Hir::look(Look::Start), syntax, Hir::look(Look::End)]);
    }
    let config = Config::new().nfa_size_limit(Some(MAX_COMPILED_BYTES));
    let regex = Regex::builder().configure(config).build_from_hir(&syntax);
    let regex = regex.map_err(|_| bad_path("a regular expression repeats too much"))?;
    Ok(Some(Compiled { regex, width: width(&syntax) }))
}

/// At how many places in the pattern a search can be at once. At worst, each byte of the text is
/// tried against them all.
fn width(syntax: &Hir) -> u64 {
    match syntax.kind() {
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Repetition(repeated) => {
            let copies = repeated.max.unwrap_or(repeated.min).max(1);
            width(&repeated.sub).saturating_mul(copies.into())
        }
        kind => kind.subs().iter().map(width).fold(0, u64::saturating_add).max(1),
    }
}
