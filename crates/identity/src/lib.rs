//! HELLO, AUTH, CLIENT and ACL: their grammar, replies and error texts, which the server, Sentinel
//! and the proxy share. Each role keeps its own connections, and carries out what is parsed here.

mod accounts;
mod clients;
mod login;

pub use accounts::{Accounts, acl_command};
pub use clients::{
    Facts, Kill, Kind, LibraryField, Listing, client_name, library_info, unblocks_with_error,
};
pub use login::{Greeting, WRONG_PASSWORD, credentials};

/// The text of an error reply, from its code on.
pub type Refusal = Vec<u8>;

type Words<'a> = &'a [&'a [u8]];

const SYNTAX: &str = "ERR syntax error";

fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

/// A message that ends with a client's word in quotes.
fn quoting(message: &str, word: &[u8]) -> Refusal {
    [message.as_bytes(), b" '", word, b"'"].concat()
}
