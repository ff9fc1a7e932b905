//! Counts RESP2 replies as their bytes arrive, without building them.

use anyhow::{Result, bail};

#[derive(Default)]
pub struct ReplyCounter {
    /// The bytes of a bulk string that are yet to come.
    to_skip: usize,
    /// The values that the current reply still lacks.
    missing: usize,
    /// A line whose end has not arrived.
    torn_line: Vec<u8>,
    /// Null values seen, at any depth.
    pub nulls: u64,
    /// Negative numbers at any depth, and whole replies that are zero or an empty array.
    pub blanks: u64,
    /// Commands refused for want of memory, which only a server under `maxmemory` does.
    pub refusals: u64,
}

impl ReplyCounter {
    /// Returns how many replies `input` completes. Errors but OOM fail it, at any depth.
    pub fn feed(&mut self, mut input: &[u8]) -> Result<usize> {
        let mut complete = 0;
        loop {
            if self.to_skip > 0 {
                let skipped = self.to_skip.min(input.len());
                input = &input[skipped..];
                self.to_skip -= skipped;
                if self.to_skip > 0 {
                    return Ok(complete);
                }
            } else {
                let Some(end) = input.iter().position(|&byte| byte == b'\n') else {
                    self.torn_line.extend(input);
                    return Ok(complete);
                };
                let (line, rest) = input.split_at(end + 1);
                input = rest;
                if self.torn_line.is_empty() {
                    self.read_line(line)?;
                } else {
                    let mut whole = std::mem::take(&mut self.torn_line);
                    whole.extend(line);
                    self.read_line(&whole)?;
                    whole.clear();
                    self.torn_line = whole;
                }
            }
            complete += usize::from(self.missing == 0 && self.to_skip == 0);
        }
    }

    #[inline(always)]
    fn read_line(&mut self, line: &[u8]) -> Result<()> {
        let number =
            |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + usize::from(digit & 15));
        let is_whole = self.missing == 0;
        self.missing = self.missing.saturating_sub(1);
        match line {
            [b':', b'-', ..] => self.blanks += 1,
            [b':' | b'*', b'0', ..] if is_whole => self.blanks += 1,
            [b'+' | b':', ..] => {}
            [b'$' | b'*', b'-', ..] => self.nulls += 1,
            [b'$', len @ .., b'\r', b'\n'] => self.to_skip = number(len) + 2,
            [b'*', len @ .., b'\r', b'\n'] => self.missing += number(len),
            [b'-', b'O', b'O', b'M', ..] => self.refusals += 1,
            _ => bail!("the server answered {}", line.trim_ascii().escape_ascii()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_is_the_same_wherever_the_stream_is_cut() {
        let stream = b"+OK\r\n$3\r\n-\r\n\r\n*3\r\n*0\r\n$-1\r\n*1\r\n$0\r\n\r\n:-1\r\n*-1\r\n";
        for size in 1..=stream.len() {
            let mut counter = ReplyCounter::default();
            let replies: usize = stream.chunks(size).map(|part| counter.feed(part).unwrap()).sum();
            assert_eq!((replies, counter.nulls), (5, 2), "in parts of {size}");
        }
    }

    #[test]
    fn an_error_inside_a_transaction_fails_the_run() {
        let error = ReplyCounter::default().feed(b"*2\r\n+OK\r\n-ERR no\r\n").unwrap_err();
        assert_eq!(error.to_string(), "the server answered -ERR no");
    }
}
