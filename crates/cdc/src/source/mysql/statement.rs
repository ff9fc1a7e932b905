//! What a statement in the binlog may have changed. In doubt, it says too much.

use super::tokens::{Token, tokens};
use crate::change::{Cause, split_name};

/// Enough for every keyword that comes before the name of what is defined.
const HEAD_TOKENS: usize = 24;

pub enum Statement {
    Begin,
    End,
    XaStart,
    /// These three hold the transaction's ID, as written.
    XaEnd(String),
    XaCommit(String),
    XaRollback(String),
    Harmless,
    Changes(Cause, Vec<String>),
}

/// `known` are the tables that matter, and `database` is the statement's default.
pub fn classify<'a>(sql: &str, database: &str, known: impl Iterator<Item = &'a str>) -> Statement {
    let head = Vec::from_iter(own_tokens(sql).take(HEAD_TOKENS));
    let word =
        |index: usize| head.get(index).and_then(Token::name).unwrap_or("").to_ascii_uppercase();
    let xid = || sql.splitn(3, ' ').nth(2).unwrap_or("").to_owned();
    let cause = match (word(0).as_str(), word(1).as_str()) {
        ("BEGIN", _) => return Statement::Begin,
        ("COMMIT", _) | ("ROLLBACK", "") => return Statement::End,
        ("XA", "START") => return Statement::XaStart,
        ("XA", "END") => return Statement::XaEnd(xid()),
        ("XA", "COMMIT") => return Statement::XaCommit(xid()),
        ("XA", "ROLLBACK") => return Statement::XaRollback(xid()),
        ("" | "SAVEPOINT" | "GRANT" | "REVOKE" | "FLUSH" | "ANALYZE" | "OPTIMIZE", _) => {
            return Statement::Harmless;
        }
        // A stored function can write anywhere, and rolling back to a savepoint undoes logged rows.
        ("SELECT" | "DO" | "CALL" | "ROLLBACK", _) => {
            return Statement::Changes(Cause::Statement, known.map(Into::into).collect());
        }
        ("TRUNCATE", _) => Cause::Truncate,
        ("CREATE" | "ALTER" | "DROP" | "RENAME", _) => {
            let objects = [
                "TABLE",
                "TABLES",
                "DATABASE",
                "SCHEMA",
                "INDEX",
                "TEMPORARY",
                "VIEW",
                "TRIGGER",
                "PROCEDURE",
                "FUNCTION",
                "EVENT",
                "USER",
                "ROLE",
            ];
            let object =
                head.iter().find_map(|token| objects.into_iter().find(|name| token.is(name)));
            match object {
                Some("DATABASE" | "SCHEMA") => {
                    let is_named = |table: &&str| mentions(&head, "", "", split_name(table).0);
                    return Statement::Changes(
                        Cause::Schema,
                        known.filter(is_named).map(Into::into).collect(),
                    );
                }
                Some("TABLE" | "TABLES") | None => Cause::Schema,
                Some(_) => return Statement::Harmless,
            }
        }
        _ => Cause::Statement,
    };
    // CREATE TABLE only reads the tables after its first.
    let is_create = word(0) == "CREATE";
    let is_past_name =
        |token: &Token| *token == Token::Sign('(') || token.is("LIKE") || token.is("SELECT");
    let all = own_tokens(sql).take_while(|token| !(is_create && is_past_name(token)));
    let all =
        Vec::from_iter(all.filter(|token| token.name().is_some() || *token == Token::Sign('.')));
    let is_named = |name: &&str| {
        let (own_database, table) = split_name(name);
        mentions(&all, database, own_database, table)
    };
    Statement::Changes(cause, known.filter(is_named).map(Into::into).collect())
}

/// For a statement that comes without the events around it.
pub fn tables_named<'a>(
    sql: &str,
    database: &str,
    known: impl Iterator<Item = &'a str>,
) -> (Cause, Vec<String>) {
    match classify(sql, database, known) {
        Statement::Changes(cause, tables) => (cause, tables),
        _ => (Cause::Schema, Vec::new()),
    }
}

/// MariaDB logs a statement with the `SET STATEMENT … FOR` in front of it.
fn own_tokens(sql: &str) -> impl Iterator<Item = Token> {
    let mut head = tokens(sql);
    let has_prefix =
        ["SET", "STATEMENT"].iter().all(|word| head.next().is_some_and(|token| token.is(word)));
    tokens(sql).skip_while(move |token| has_prefix && !token.is("FOR")).skip(has_prefix.into())
}

/// A statement is logged in its client's character set, so a name that is not UTF-8 may be any.
fn may_be(written: &str, name: &str) -> bool {
    written.eq_ignore_ascii_case(name)
        || (!name.is_ascii() && written.contains(char::REPLACEMENT_CHARACTER))
}

fn mentions(tokens: &[Token], default: &str, database: &str, table: &str) -> bool {
    let is = |token: &Token, name: &str| token.name().is_some_and(|own| may_be(own, name));
    tokens.iter().enumerate().any(|(index, token)| {
        is(token, table)
            && match &tokens[..index] {
                [.., qualifier, Token::Sign('.')] => is(qualifier, database),
                _ => default.eq_ignore_ascii_case(database),
            }
    })
}
