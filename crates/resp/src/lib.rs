//! RESP2 and RESP3, read and written. Knows nothing of commands or sockets.

mod grisu;
mod long_bytes;
mod number;
mod output;
mod reply;
mod request;
mod short_copy;
mod value;
mod words;

pub use long_bytes::{LongBytes, SharedBytes};
pub use number::{DoubleText, parse_f64, parse_i64, parse_u64};
pub use output::Output;
pub use reply::{Mark, Protocol, Replied, Reply};
pub use request::{AwaitedBulk, Limits, Parsed, ProtocolError, RequestParser, write_request};
pub use short_copy::{append_between, append_short, copy_short};
pub use value::{DecodeError, Value};
pub use words::{UnbalancedQuotes, quote, split_words};
