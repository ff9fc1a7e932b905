//! Requests that are encoded once, and then only have their numbers patched.
//!
//! A template is commands, one a line, whose words may hold these:
//!
//! | field | stands for |
//! |---|---|
//! | `<000..500>` | a random number from the range, with as many digits as its start |
//! | `<~000..500>` | the same by Zipf's law: the nth most popular number comes 1/n as often |
//! | `<+9>` | the previous field's number plus 9, with as many digits |
//! | `<#>`, `<#8>` | the count of requests made so far, in ten digits or in eight |
//! | `<32b>` | 32 fixed bytes that do not compress |

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

const COUNTER_DIGITS: usize = 10;
/// Stands where a digit will go while the commands are encoded.
const DIGIT: u8 = 0;

#[derive(Clone, Debug)]
enum Source {
    Random(Range<u64>),
    Skewed(Range<u64>),
    PreviousPlus(u64),
    Counter,
}

#[derive(Clone, Debug)]
struct Field {
    source: Source,
    digits: Range<usize>,
}

/// A pipeline of copies of one request, which may be several commands.
pub struct Template {
    bytes: Vec<u8>,
    request_len: usize,
    fields: Vec<Field>,
    commands: usize,
    counter: u64,
    rng: Rng,
}

impl Template {
    pub fn new(text: &str, depth: usize) -> Result<Self> {
        let (mut request, mut sources) = (Vec::new(), Vec::new());
        for line in text.lines() {
            let words = line.split_whitespace().map(|word| expand(word, &mut sources));
            let words: Vec<_> =
                words.collect::<Result<_>>().with_context(|| format!("in '{line}'"))?;
            resp::write_request(&mut request, &words);
        }
        let mut gaps = (0..request.len()).filter(|&at| request[at] == DIGIT);
        let place = |(source, width): (Source, usize)| {
            let end = gaps.nth(width - 1).expect("every field left its gap") + 1;
            Field { source, digits: end - width..end }
        };
        Ok(Self {
            fields: sources.into_iter().map(place).collect(),
            bytes: request.repeat(depth),
            request_len: request.len(),
            commands: text.lines().count(),
            counter: 0,
            rng: Rng::with_seed(1),
        })
    }

    /// Makes its random numbers differ from those of a template that has run before it.
    pub fn reseed(&mut self) {
        self.rng = self.rng.fork();
    }

    /// The replies that one request gets.
    pub fn commands(&self) -> usize {
        self.commands
    }

    /// The next `count` requests, up to the depth.
    pub fn next(&mut self, count: usize) -> &[u8] {
        let batch = &mut self.bytes[..count * self.request_len];
        for request in batch.chunks_exact_mut(self.request_len) {
            let mut number = 0;
            for field in &self.fields {
                number = match &field.source {
                    Source::Random(range) => self.rng.u64(range.clone()),
                    Source::Skewed(range) => skewed(&mut self.rng, range),
                    Source::PreviousPlus(step) => number + step,
                    Source::Counter => self.counter,
                };
                write_digits(&mut request[field.digits.clone()], number);
            }
            self.counter += 1;
        }
        batch
    }
}

/// Popular numbers are scattered over the range, so that their data is too.
fn skewed(rng: &mut Rng, range: &Range<u64>) -> u64 {
    const PRIME: u64 = 2_147_483_647;
    let len = range.end - range.start;
    let rank = (len as f64).powf(rng.f64()) as u64;
    range.start + rank * PRIME % len
}

fn write_digits(digits: &mut [u8], mut number: u64) {
    let (odd, pairs) = digits.as_rchunks_mut::<2>();
    for pair in pairs.iter_mut().rev() {
        let low = (number % 100) as u8;
        *pair = [b'0' + low / 10, b'0' + low % 10];
        number /= 100;
    }
    odd.fill(b'0' + (number % 10) as u8);
}

/// Replaces a word's fields by gaps, and notes each one's source and width.
fn expand(word: &str, sources: &mut Vec<(Source, usize)>) -> Result<Vec<u8>> {
    let mut parts = word.split('<');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let (field, after) = part.split_once('>').context("a field is not closed")?;
        if let Some(len) = field.strip_suffix('b') {
            let mut rng = Rng::with_seed(1);
            bytes.extend((0..len.parse()?).map(|_: usize| rng.alphanumeric() as u8));
        } else {
            let (source, width) = match field.split_once("..") {
                Some((marked, end)) => {
                    let start = marked.trim_start_matches('~');
                    let source = if start == marked { Source::Random } else { Source::Skewed };
                    let range = start.parse()?..end.parse()?;
                    ensure!(range.end <= 10_u64.pow(start.len() as u32), "the range is too wide");
                    (source(range), start.len())
                }
                None if field == "#" => (Source::Counter, COUNTER_DIGITS),
                None if let Some(width) = field.strip_prefix('#') => {
                    (Source::Counter, width.parse()?)
                }
                None => {
                    let (_, width) = sources.last().context("no field comes before")?;
                    (Source::PreviousPlus(field.parse()?), *width)
                }
            };
            sources.push((source, width));
            bytes.resize(bytes.len() + width, DIGIT);
        }
        bytes.extend(after.bytes());
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_patched_in_every_request() {
        let mut template = Template::new("A k<#>\nB <107..108><+9>x", 2).unwrap();
        let mut expected = Vec::new();
        for key in ["k0000000001", "k0000000002"] {
            resp::write_request(&mut expected, &["A", key]);
            resp::write_request(&mut expected, &["B", "107116x"]);
        }
        template.next(1);
        assert_eq!(template.next(2), expected);
    }
}
