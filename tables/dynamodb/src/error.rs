//! DynamoDB's errors. SDKs choose an exception, and whether to retry, by the type and the status.

use crate::json::Writer;
use crate::value::ItemBuf;

pub type Result<T> = std::result::Result<T, Error>;

/// Boxed, so that the results on the request path stay small.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    fault: Fault,
    message: String,
    /// The item that failed a condition, if the client asked for it.
    item: Option<ItemBuf>,
    /// What became of each action of a cancelled transaction.
    reasons: Vec<Option<Error>>,
    is_misfit: bool,
}

/// Each is named as in DynamoDB, less "Exception".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    AccessDenied,
    ConditionalCheckFailed,
    DuplicateItem,
    ExpiredIterator,
    IdempotentParameterMismatch,
    IncompleteSignature,
    InternalServerError,
    InvalidSignature,
    LimitExceeded,
    MissingAuthenticationToken,
    ProvisionedThroughputExceeded,
    RequestEntityTooLarge,
    ResourceInUse,
    ResourceNotFound,
    Serialization,
    TransactionCanceled,
    TrimmedDataAccess,
    UnknownOperation,
    UnrecognizedClient,
    Validation,
}

impl Fault {
    pub fn saying(self, message: impl Into<String>) -> Error {
        let message = message.into();
        Error(Box::new(Details {
            fault: self,
            message,
            item: None,
            reasons: Vec::new(),
            is_misfit: false,
        }))
    }

    pub fn status(self) -> u16 {
        match self {
            Fault::InternalServerError => 500,
            Fault::RequestEntityTooLarge => 413,
            _ => 400,
        }
    }

    fn type_name(self) -> String {
        let namespace = match self {
            Fault::Validation => "com.amazon.coral.validate",
            Fault::AccessDenied
            | Fault::IncompleteSignature
            | Fault::InvalidSignature
            | Fault::MissingAuthenticationToken
            | Fault::RequestEntityTooLarge
            | Fault::Serialization
            | Fault::UnknownOperation
            | Fault::UnrecognizedClient => "com.amazon.coral.service",
            _ => "com.amazonaws.dynamodb.v20120810",
        };
        let suffix = if self == Fault::InternalServerError { "" } else { "Exception" };
        format!("{namespace}#{self:?}{suffix}")
    }

    /// The name of this fault where it befell one action of a transaction or a batch.
    fn code(self) -> String {
        if self == Fault::Validation { "ValidationError".into() } else { format!("{self:?}") }
    }
}

/// A `ValidationException` with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::error::Fault::Validation.saying(format!($($message)*)) };
}

/// A `ValidationException` with the preamble that DynamoDB gives many of them.
macro_rules! invalid_parameter {
    ($($message:tt)*) => {
        $crate::error::invalid!(
            "One or more parameter values were invalid: {}",
            format_args!($($message)*)
        )
    };
}

pub(crate) use {invalid, invalid_parameter};

impl Error {
    pub fn condition_failed(item: Option<ItemBuf>) -> Error {
        let mut error = Fault::ConditionalCheckFailed.saying("The conditional request failed");
        error.0.item = item;
        error
    }

    pub fn cancelled(reasons: Vec<Option<Error>>) -> Error {
        let code = |reason: &Option<Error>| match reason {
            Some(error) => error.fault().code(),
            None => "None".into(),
        };
        let codes = reasons.iter().map(code).collect::<Vec<_>>().join(", ");
        let mut error = Fault::TransactionCanceled.saying(format!(
            "Transaction cancelled, please refer cancellation reasons for specific reasons \
             [{codes}]"
        ));
        error.0.reasons = reasons;
        error
    }

    pub fn not_found() -> Error {
        Fault::ResourceNotFound.saying("Requested resource not found")
    }

    pub fn nested_too_deeply() -> Error {
        invalid!("Nesting Levels have exceeded supported limits")
    }

    pub fn fault(&self) -> Fault {
        self.0.fault
    }

    /// Marks a key that is missing or of the wrong type. That cancels a transaction, where other
    /// faults in a request refuse it outright.
    pub fn misfit(mut self) -> Error {
        self.0.is_misfit = true;
        self
    }

    pub fn is_misfit(&self) -> bool {
        self.0.is_misfit
    }

    /// Says where a validation failed. Other faults keep their words.
    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Error {
        if self.0.fault == Fault::Validation {
            self.0.message = reword(&self.0.message);
        }
        self
    }

    /// Writes the members of an error response.
    pub fn write(&self, out: &mut Writer) {
        let Details { fault, message, item, reasons, .. } = &*self.0;
        out.key("__type").text(&fault.type_name());
        let capitalised = matches!(
            fault,
            Fault::Serialization | Fault::TransactionCanceled | Fault::IdempotentParameterMismatch
        );
        out.key(if capitalised { "Message" } else { "message" }).text(message);
        if let Some(item) = item {
            out.key("Item").item(item.as_item());
        }
        if !reasons.is_empty() {
            out.key("CancellationReasons").objects(reasons, |out, reason| match reason {
                Some(error) => error.write_as_reason(out),
                None => out.key("Code").text("None"),
            });
        }
    }

    /// Writes the members that report this error for one action among several.
    pub fn write_as_reason(&self, out: &mut Writer) {
        out.key("Code").text(&self.0.fault.code());
        out.key("Message").text(&self.0.message);
        if let Some(item) = &self.0.item {
            out.key("Item").item(item.as_item());
        }
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Error {
        match error {
            store::Error::Dropped => Error::not_found(),
            store::Error::Trimmed => Fault::TrimmedDataAccess.saying(
                "The operation attempted to read past the oldest stream record in a shard.",
            ),
            other => Fault::InternalServerError.saying(other.to_string()),
        }
    }
}
