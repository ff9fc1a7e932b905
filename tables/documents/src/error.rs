//! Errors with MongoDB's codes, which drivers and applications act on.

use std::borrow::Cow;
use std::fmt;

use crate::{Doc, Document};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`Error`] with a code and a formatted message.
#[macro_export]
macro_rules! fail {
    ($code:expr, $($message:tt)+) => {
        return Err($crate::Error::formatted($code, format_args!($($message)+)))
    };
}

/// Boxed, so that a `Result` is no wider than its value.
#[derive(Clone, Debug)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    code: i32,
    message: String,
    extra: Option<Document>,
}

impl Error {
    #[cold]
    pub fn new(code: i32, message: impl Into<String>) -> Error {
        Error(Box::new(Parts { code, message: message.into(), extra: None }))
    }

    #[cold]
    pub fn formatted(code: i32, message: fmt::Arguments) -> Error {
        Error::new(code, message.to_string())
    }

    pub fn code(&self) -> i32 {
        self.0.code
    }

    /// MongoDB calls a code that has no name of its own "Location" and the number.
    pub fn code_name(&self) -> Cow<'static, str> {
        match code::name(self.code()) {
            Some(name) => name.into(),
            None => format!("Location{}", self.code()).into(),
        }
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Fields that go beside the code in a reply, such as `keyValue` or `errInfo`.
    pub fn extra(&self) -> Option<Doc<'_>> {
        self.0.extra.as_ref().map(Document::as_doc)
    }

    pub fn with_extra(mut self, extra: Document) -> Error {
        self.0.extra = Some(extra);
        self
    }

    pub fn with_code(mut self, code: i32) -> Error {
        self.0.code = code;
        self
    }

    pub fn context(mut self, context: impl fmt::Display) -> Error {
        self.0.message = format!("{context} :: caused by :: {}", self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// The codes that have names. The others are written as numbers where they arise.
pub mod code {
    macro_rules! codes {
        ($($constant:ident = $number:literal $name:literal,)+) => {
            $(pub const $constant: i32 = $number;)+

            pub(super) fn name(code: i32) -> Option<&'static str> {
                match code {
                    $($number => Some($name),)+
                    _ => None,
                }
            }
        };
    }

    codes! {
        INTERNAL_ERROR = 1 "InternalError",
        BAD_VALUE = 2 "BadValue",
        NO_SUCH_KEY = 4 "NoSuchKey",
        GRAPH_CONTAINS_CYCLE = 5 "GraphContainsCycle",
        UNKNOWN_ERROR = 8 "UnknownError",
        FAILED_TO_PARSE = 9 "FailedToParse",
        USER_NOT_FOUND = 11 "UserNotFound",
        UNSUPPORTED_FORMAT = 12 "UnsupportedFormat",
        UNAUTHORIZED = 13 "Unauthorized",
        TYPE_MISMATCH = 14 "TypeMismatch",
        OVERFLOW = 15 "Overflow",
        INVALID_LENGTH = 16 "InvalidLength",
        PROTOCOL_ERROR = 17 "ProtocolError",
        AUTHENTICATION_FAILED = 18 "AuthenticationFailed",
        ILLEGAL_OPERATION = 20 "IllegalOperation",
        INVALID_BSON = 22 "InvalidBSON",
        ALREADY_INITIALIZED = 23 "AlreadyInitialized",
        LOCK_TIMEOUT = 24 "LockTimeout",
        NAMESPACE_NOT_FOUND = 26 "NamespaceNotFound",
        INDEX_NOT_FOUND = 27 "IndexNotFound",
        PATH_NOT_VIABLE = 28 "PathNotViable",
        FILE_NOT_OPEN = 38 "FileNotOpen",
        FILE_STREAM_FAILED = 39 "FileStreamFailed",
        CONFLICTING_UPDATE_OPERATORS = 40 "ConflictingUpdateOperators",
        CURSOR_NOT_FOUND = 43 "CursorNotFound",
        NO_MATCHING_DOCUMENT = 47 "NoMatchingDocument",
        NAMESPACE_EXISTS = 48 "NamespaceExists",
        MAX_TIME_MS_EXPIRED = 50 "MaxTimeMSExpired",
        DOLLAR_PREFIXED_FIELD_NAME = 52 "DollarPrefixedFieldName",
        INVALID_ID_FIELD = 53 "InvalidIdField",
        NOT_SINGLE_VALUE_FIELD = 54 "NotSingleValueField",
        INVALID_DB_REF = 55 "InvalidDBRef",
        EMPTY_FIELD_NAME = 56 "EmptyFieldName",
        DOTTED_FIELD_NAME = 57 "DottedFieldName",
        COMMAND_NOT_FOUND = 59 "CommandNotFound",
        WRITE_CONCERN_TIMEOUT = 64 "WriteConcernTimeout",
        IMMUTABLE_FIELD = 66 "ImmutableField",
        CANNOT_CREATE_INDEX = 67 "CannotCreateIndex",
        INDEX_ALREADY_EXISTS = 68 "IndexAlreadyExists",
        INVALID_OPTIONS = 72 "InvalidOptions",
        INVALID_NAMESPACE = 73 "InvalidNamespace",
        NO_REPLICATION_ENABLED = 76 "NoReplicationEnabled",
        UNKNOWN_REPL_WRITE_CONCERN = 79 "UnknownReplWriteConcern",
        INDEX_OPTIONS_CONFLICT = 85 "IndexOptionsConflict",
        INDEX_KEY_SPECS_CONFLICT = 86 "IndexKeySpecsConflict",
        SHUTDOWN_IN_PROGRESS = 91 "ShutdownInProgress",
        OPERATION_FAILED = 96 "OperationFailed",
        UNSATISFIABLE_WRITE_CONCERN = 100 "UnsatisfiableWriteConcern",
        WRITE_CONFLICT = 112 "WriteConflict",
        COMMAND_NOT_SUPPORTED = 115 "CommandNotSupported",
        CONFLICTING_OPERATION_IN_PROGRESS = 117 "ConflictingOperationInProgress",
        DOCUMENT_VALIDATION_FAILURE = 121 "DocumentValidationFailure",
        NOT_A_REPLICA_SET = 123 "NotAReplicaSet",
        COMMAND_FAILED = 125 "CommandFailed",
        CAPPED_POSITION_LOST = 136 "CappedPositionLost",
        CURSOR_IN_USE = 143 "CursorInUse",
        EXCEEDED_MEMORY_LIMIT = 146 "ExceededMemoryLimit",
        INCOMPATIBLE_COLLATION_VERSION = 161 "IncompatibleCollationVersion",
        VIEW_DEPTH_LIMIT_EXCEEDED = 165 "ViewDepthLimitExceeded",
        COMMAND_NOT_SUPPORTED_ON_VIEW = 166 "CommandNotSupportedOnView",
        OPTION_NOT_SUPPORTED_ON_VIEW = 167 "OptionNotSupportedOnView",
        INVALID_PIPELINE_OPERATOR = 168 "InvalidPipelineOperator",
        CANNOT_INDEX_PARALLEL_ARRAYS = 171 "CannotIndexParallelArrays",
        QUERY_PLAN_KILLED = 175 "QueryPlanKilled",
        AMBIGUOUS_INDEX_KEY_PATTERN = 181 "AmbiguousIndexKeyPattern",
        INVALID_INDEX_SPECIFICATION_OPTION = 197 "InvalidIndexSpecificationOption",
        CANNOT_BUILD_INDEX_KEYS = 201 "CannotBuildIndexKeys",
        INVALID_UUID = 207 "InvalidUUID",
        INCOMPLETE_TRANSACTION_HISTORY = 217 "IncompleteTransactionHistory",
        ILLEGAL_OP_MSG_FLAG = 223 "IllegalOpMsgFlag",
        QUERY_FEATURE_NOT_ALLOWED = 224 "QueryFeatureNotAllowed",
        TRANSACTION_TOO_OLD = 225 "TransactionTooOld",
        MAX_SUB_PIPELINE_DEPTH_EXCEEDED = 232 "MaxSubPipelineDepthExceeded",
        CURSOR_KILLED = 237 "CursorKilled",
        NOT_IMPLEMENTED = 238 "NotImplemented",
        SNAPSHOT_TOO_OLD = 239 "SnapshotTooOld",
        CONVERSION_FAILURE = 241 "ConversionFailure",
        SNAPSHOT_UNAVAILABLE = 246 "SnapshotUnavailable",
        NO_SUCH_TRANSACTION = 251 "NoSuchTransaction",
        TRANSACTION_COMMITTED = 256 "TransactionCommitted",
        TRANSACTION_TOO_LARGE = 257 "TransactionTooLarge",
        INVALID_RESUME_TOKEN = 260 "InvalidResumeToken",
        TOO_MANY_LOGICAL_SESSIONS = 261 "TooManyLogicalSessions",
        OPERATION_NOT_SUPPORTED_IN_TRANSACTION = 263 "OperationNotSupportedInTransaction",
        INDEX_BUILD_ABORTED = 276 "IndexBuildAborted",
        CHANGE_STREAM_FATAL_ERROR = 280 "ChangeStreamFatalError",
        CHANGE_STREAM_HISTORY_LOST = 286 "ChangeStreamHistoryLost",
        CHECKSUM_MISMATCH = 288 "ChecksumMismatch",
        NO_QUERY_EXECUTION_PLANS = 291 "NoQueryExecutionPlans",
        QUERY_EXCEEDED_MEMORY_LIMIT_NO_DISK_USE_ALLOWED = 292 "QueryExceededMemoryLimitNoDiskUseAllowed",
        API_VERSION_ERROR = 322 "APIVersionError",
        API_STRICT_ERROR = 323 "APIStrictError",
        MECHANISM_UNAVAILABLE = 334 "MechanismUnavailable",
        UNSUPPORTED_OP_QUERY_COMMAND = 352 "UnsupportedOpQueryCommand",
        CANNOT_CONVERT_INDEX_TO_UNIQUE = 359 "CannotConvertIndexToUnique",
        COLLECTION_UUID_MISMATCH = 361 "CollectionUUIDMismatch",
        BSON_OBJECT_TOO_LARGE = 10334 "BSONObjectTooLarge",
        DUPLICATE_KEY = 11000 "DuplicateKey",
        INTERRUPTED = 11601 "Interrupted",
        MERGE_STAGE_NO_MATCHING_DOCUMENT = 13113 "MergeStageNoMatchingDocument",
        DATABASE_DIFFER_CASE = 13297 "DatabaseDifferCase",
        OUT_OF_DISK_SPACE = 14031 "OutOfDiskSpace",
        KEY_TOO_LONG = 17280 "KeyTooLong",
        IDL_DUPLICATE_FIELD = 40413 "IDLDuplicateField",
        IDL_FAILED_TO_PARSE = 40414 "IDLFailedToParse",
        IDL_UNKNOWN_FIELD = 40415 "IDLUnknownField",
    }
}
