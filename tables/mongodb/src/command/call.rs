//! What a handler is given, and the steps that many of them share.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use documents::{Builder, Collation, Context, Doc, Namespace, Result, Value, code, doc, fail};
use store::{Snapshot, Table};

use super::common::Common;
use super::concern::Level;
use super::explain::Verbosity;
use crate::collection::{Collection, names};
use crate::connection::Client;
use crate::cursor::{Cursor, FIRST_BATCH, Owner, Pause};
use crate::fields::Fields;
use crate::operation::{Listing, Operation};
use crate::read::{FirstRead, Reader, Setup};
use crate::server::{Server, cluster_time, seq_of};
use crate::session::Session;
use crate::wire::Sequence;
use crate::write::{Scope, Writer};

pub const MAX_STATEMENTS: usize = 100_000;
/// `currentOp` shows a longer command by its name alone.
const MAX_LISTED_BYTES: usize = 1024;
/// Reading all of a collection this small takes less than handing its thread over.
const SMALL_BYTES: u64 = 32 << 10;

pub struct Call<'a> {
    pub server: &'a Arc<Server>,
    pub client: &'a mut Client,
    pub name: &'a str,
    /// The value of the command's first field.
    pub subject: Value<'a>,
    pub body: Doc<'a>,
    pub fields: Fields<'a>,
    pub sequences: &'a [Sequence<'a>],
    pub common: &'a Common<'a>,
    pub scope: Scope<'a>,
    /// The session whose transaction is to be committed or aborted.
    pub ending: Option<&'a mut Session>,
    pub operation: Arc<Operation>,
    /// Set if the command is being explained, not run.
    pub verbosity: Option<Verbosity>,
    /// The handler asks for the reply to be held until all that it wrote or saw is on disk.
    pub needs_sync: bool,
    pub has_write_errors: bool,
    pub waited: Duration,
    /// The handler asks for its reply to be dropped, and to be run again after this.
    pub wait: Option<Wait>,
}

pub struct Wait {
    pub until: Pause,
    pub most: Duration,
}

/// How a cursor's first batch is to be sent.
#[derive(Clone, Copy)]
pub struct Batching {
    pub size: u64,
    pub is_single: bool,
    pub is_patient: bool,
    /// The moment that a snapshot read is at.
    pub at: Option<u64>,
}

impl Batching {
    pub fn of(size: u64) -> Self {
        Self { size, is_single: false, is_patient: false, at: None }
    }
}

impl<'a> Call<'a> {
    pub fn namespace(&self) -> Result<Namespace> {
        Ok(names::namespace(self.common.database, names::collection_name(self.subject)?))
    }

    /// The collection that the command names, if it exists. `collectionUUID` may insist on which.
    pub fn table(&mut self, namespace: &Namespace) -> Result<Option<Table<Collection>>> {
        let table = self.server.collections.get(namespace);
        check_uuid(self.fields.uuid("collectionUUID")?, namespace, table.as_ref())?;
        Ok(table)
    }

    pub fn check_sequences(&self) -> Result<()> {
        let is_known = |name| {
            matches!(
                (self.name, name),
                ("insert", "documents")
                    | ("update", "updates")
                    | ("delete", "deletes")
                    | ("bulkWrite", "ops" | "nsInfo")
            )
        };
        match self.sequences.iter().find(|sequence| !is_known(sequence.name)) {
            Some(unknown) => fail!(
                code::IDL_UNKNOWN_FIELD,
                "{} takes no document sequence named '{}'",
                self.name,
                unknown.name
            ),
            None => Ok(()),
        }
    }

    /// An array of documents, which may have come beside the body.
    pub fn documents(&mut self, name: &str) -> Result<Cow<'a, [Doc<'a>]>> {
        match self.sequences.iter().find(|sequence| sequence.name == name) {
            Some(sequence) => Ok(Cow::Borrowed(&sequence.documents)),
            None => Ok(self
                .fields
                .required(name, Fields::documents)?
                .values()
                .filter_map(Value::as_document)
                .collect()),
        }
    }

    pub fn statements(&mut self, name: &str) -> Result<Cow<'a, [Doc<'a>]>> {
        let statements = self.documents(name)?;
        match statements.len() {
            1..=MAX_STATEMENTS => Ok(statements),
            count => fail!(
                code::INVALID_LENGTH,
                "Write batch sizes must be between 1 and {MAX_STATEMENTS}. Got {count} operations."
            ),
        }
    }

    /// Without a collation of its own, a command has its collection's.
    pub fn context(
        &self,
        collation: Option<Doc>,
        table: Option<&Table<Collection>>,
        variables: Option<Doc>,
    ) -> Result<Context> {
        let collection = table.map(Table::schema);
        let inherited = collection.and_then(|collection| collection.collation.clone());
        let collation =
            match collation.filter(|given| !given.is_empty()).map(Collation::parse).transpose()? {
                Some(own) if own != inherited && collection.is_some_and(Collection::is_view) => {
                    fail!(
                        code::OPTION_NOT_SUPPORTED_ON_VIEW,
                        "Cannot override a view's default collation"
                    );
                }
                own => own.unwrap_or(inherited),
            };
        let mut context = self.server.context(collation, &self.operation);
        if let Some(variables) = variables {
            context.bind(variables)?;
        }
        Ok(context)
    }

    /// The moment that the command reads at, and its cluster time if the client is to be told.
    pub fn snapshot(&self) -> Result<(Snapshot, Option<u64>)> {
        let concern = self.common.read_concern;
        let latest = self.scope.snapshot(self.server);
        if concern.level != Level::Snapshot || self.common.is_in_transaction {
            return Ok((latest, None));
        }
        let time = concern.at.unwrap_or(cluster_time(latest.seq()));
        if time > cluster_time(latest.seq()) {
            fail!(
                code::INVALID_OPTIONS,
                "readConcern atClusterTime value must not be greater than the current clusterTime"
            );
        }
        if seq_of(time) == latest.seq() {
            self.server.snapshots.keep(&latest);
        }
        match self.server.snapshots.find(seq_of(time)) {
            Some(snapshot) => Ok((snapshot, Some(time))),
            None => fail!(
                code::SNAPSHOT_TOO_OLD,
                "atClusterTime must be the time of a snapshot read of the last five minutes"
            ),
        }
    }

    pub fn reader(&self, snapshot: Snapshot, context: &Context, first: FirstRead) -> Reader {
        let setup = Setup {
            snapshot: Some(snapshot),
            context: context.clone(),
            skips_validation: false,
            first,
        };
        Reader::new(self.server, &self.operation, setup)
    }

    pub fn writer(&mut self, skips_validation: bool) -> Writer<'_> {
        Writer {
            server: self.server,
            operation: &self.operation,
            scope: self.scope.reborrow(),
            skips_validation,
        }
    }

    /// Runs work that may take long where it cannot stall other connections, and can be killed.
    /// Work that `is_short` just runs.
    pub fn perform<T>(&mut self, is_short: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        if is_short {
            return work(self);
        }
        let name = self.name;
        let is_shown = self.body.bytes().len() <= MAX_LISTED_BYTES;
        let listing = Listing {
            operation: Arc::clone(&self.operation),
            command: if is_shown {
                self.body.to_owned()
            } else {
                doc! { name: self.subject.as_str().unwrap_or_default() }
            },
            namespace: [self.common.database, self.subject.as_str().unwrap_or("$cmd")].join("."),
            connection: self.client.id,
            peer: self.client.peer,
            started: Instant::now(),
        };
        let server = self.server;
        server.operations.run(listing, || work(self))
    }

    /// Reads `cursor: {batchSize: …}`.
    pub fn batch_size(&mut self) -> Result<Option<u64>> {
        let Some(options) = self.fields.document("cursor")? else { return Ok(None) };
        let mut fields = Fields::of("cursor", options);
        let size = fields.count("batchSize")?;
        fields.finish()?;
        Ok(size)
    }

    /// Writes the first batch, and keeps the cursor if there is more.
    pub fn open_cursor(
        &self,
        mut cursor: Cursor,
        namespace: &str,
        batching: Batching,
        out: &mut Builder,
    ) -> Result<()> {
        out.document("cursor", |out| {
            let (_, is_over) = cursor.fill("firstBatch", batching.size, out)?;
            let id = if is_over || batching.is_single {
                0
            } else {
                self.server.cursors.add(cursor, self.owner(namespace, batching))?
            };
            out.push("id", id)
                .push("ns", namespace)
                .push("atClusterTime", batching.at.map(Value::Timestamp));
            Ok(())
        })
    }

    fn owner(&self, namespace: &str, batching: Batching) -> Owner {
        Owner {
            namespace: namespace.to_owned(),
            user: self.client.user().cloned(),
            session: self.common.session.clone(),
            transaction: self.scope.transaction_number(),
            operation: Arc::clone(&self.operation),
            is_patient: batching.is_patient,
        }
    }
}

pub fn first_batch(size: Option<u64>) -> Batching {
    Batching::of(size.unwrap_or(FIRST_BATCH))
}

pub fn is_small(table: &Table<Collection>) -> bool {
    !table.schema().is_view() && table.usage().bytes <= SMALL_BYTES
}

pub fn check_uuid(
    expected: Option<[u8; 16]>,
    namespace: &Namespace,
    table: Option<&Table<Collection>>,
) -> Result<()> {
    if expected.is_some() && expected != table.map(|table| table.schema().definition.uuid) {
        fail!(
            code::COLLECTION_UUID_MISMATCH,
            "The UUID of {} does not match that specified",
            names::full(namespace)
        );
    }
    Ok(())
}
