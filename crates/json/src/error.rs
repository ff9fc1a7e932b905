use crate::MAX_DEPTH;

/// The texts are those that clients see, after `ERR`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("{0}")]
    Syntax(String),
    #[error("JSON may nest at most {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("invalid path: {0}")]
    BadPath(String),
    #[error("a path may have at most {limit} {what}")]
    PathPastLimit { limit: usize, what: &'static str },
    #[error("the path takes too much work for a document of this size")]
    TooCostly,
    #[error("wrong static path")]
    NotStatic,
    #[error("index out of bounds")]
    OutOfBounds,
    #[error("numeric overflow")]
    Overflow,
    #[error("result is not a number")]
    NotFinite,
    #[error("value out of range for {0}")]
    OutOfRange(&'static str),
}
