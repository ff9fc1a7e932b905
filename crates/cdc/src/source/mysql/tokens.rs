//! Splits MySQL's SQL into tokens, without its comments.

#[derive(Clone, PartialEq)]
pub enum Token {
    Word(String),
    /// In backticks, or in the double quotes that ANSI_QUOTES makes the same.
    Quoted(String),
    String(String),
    Sign(char),
}

impl Token {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Token::Word(word) if word.eq_ignore_ascii_case(keyword))
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Token::Word(name) | Token::Quoted(name) => Some(name),
            _ => None,
        }
    }
}

pub fn tokens(mut sql: &str) -> impl Iterator<Item = Token> {
    let is_in_word =
        |letter: char| letter.is_alphanumeric() || "_$".contains(letter) || !letter.is_ascii();
    std::iter::from_fn(move || {
        loop {
            sql = sql.trim_start();
            let first = sql.chars().next()?;
            let after = |end: &str| sql.split_once(end).map_or("", |(_, rest)| rest);
            if let Some(rest) = sql.strip_prefix("/*!").or(sql.strip_prefix("/*M!")) {
                // The server runs what a versioned comment holds.
                sql = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
            } else if sql.starts_with("/*") {
                sql = after("*/");
            } else if first == '#'
                || sql.strip_prefix("--").is_some_and(|rest| rest.starts_with(char::is_whitespace))
            {
                sql = after("\n");
            } else if matches!(first, '`' | '"' | '\'') {
                let text = unquote(&mut sql, first);
                return Some(if first == '\'' { Token::String(text) } else { Token::Quoted(text) });
            } else if is_in_word(first) {
                let word;
                (word, sql) =
                    sql.split_at(sql.find(|letter| !is_in_word(letter)).unwrap_or(sql.len()));
                return Some(Token::Word(word.into()));
            } else {
                sql = &sql[1..];
                return Some(Token::Sign(first));
            }
        }
    })
}

fn unquote(sql: &mut &str, quote: char) -> String {
    let (mut letters, mut text) = (sql[1..].chars(), String::new());
    while let Some(letter) = letters.next() {
        if letter == '\\' && quote != '`' {
            text.extend(letters.next().map(|letter| match letter {
                'n' => '\n',
                'r' => '\r',
                '0' => '\0',
                other => other,
            }));
        } else if letter != quote {
            text.push(letter);
        } else if letters.as_str().starts_with(quote) {
            text.extend(letters.next());
        } else {
            break;
        }
    }
    *sql = letters.as_str();
    text
}
