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

/// Whether a request starts with this because it is HTTP. A web page can make a browser post to any
/// port, with commands in the body, so such a connection must be closed.
pub fn is_http(first_word: &[u8]) -> bool {
    is(first_word, "post") || is(first_word, "host:")
}

/// For a command of a RESP2 subscriber, whose replies could be taken for messages.
pub fn only_listening(command: &str) -> Refusal {
    format!(
        "ERR Can't execute '{command}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
         RESET are allowed in this context"
    )
    .into()
}

fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

/// A message that ends with a client's word in quotes.
fn quoting(message: &str, word: &[u8]) -> Refusal {
    [message.as_bytes(), b" '", word, b"'"].concat()
}
