//! DynamoDB's operations as a function from a request's body to a response's. Knows no HTTP.

use store::{Catalog, Store, Ticket};

use crate::Options;
use crate::capacity::{Detail, Meter};
use crate::error::{Error, Fault, Result};
use crate::json::{Object, Tape, Writer};
use crate::operations::{self, Operation};
use crate::schema::{Definition, Table};
use crate::throttle::Throttle;

/// The one that AWS's documentation uses for examples.
const ACCOUNT: &str = "123456789012";
const DEFAULT_REGION: &str = "us-east-1";
/// DynamoDB has only one for its tables.
pub const NAMESPACE: &str = "";

pub struct Api {
    pub(crate) store: Store,
    pub(crate) catalog: Catalog<Definition>,
    pub(crate) region: String,
    throttle: Option<Throttle>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// JSON.
    pub body: Vec<u8>,
}

/// One request on its way to a response.
pub struct Call<'a> {
    pub api: &'a Api,
    pub request: Object<'a>,
    pub out: Writer,
    pub meter: Meter<'a>,
    /// What must be on disk before the client hears the outcome, whatever that is.
    pub ticket: Option<Ticket>,
}

impl Api {
    pub fn open(store: &Store, options: &Options) -> store::Result<Api> {
        Ok(Api {
            store: store.clone(),
            catalog: store.catalog("dynamodb")?,
            region: options.dynamodb_region.as_deref().unwrap_or(DEFAULT_REGION).into(),
            throttle: options.dynamodb_throttle.then(Throttle::default),
        })
    }

    /// `target` is an `X-Amz-Target` header, such as `DynamoDB_20120810.PutItem`.
    pub async fn call(&self, target: &str, body: &[u8]) -> Response {
        match operations::find(target) {
            Ok(operation) => self.perform(operation, body).await,
            Err(error) => error.into(),
        }
    }

    pub(crate) async fn perform(&self, operation: &Operation, body: &[u8]) -> Response {
        let mut ticket = None;
        let outcome = self.evaluate(operation, body, &mut ticket);
        if let Some(ticket) = ticket
            && let Err(error) = ticket.await
        {
            return Error::from(error).into();
        }
        outcome.map_or_else(Response::from, |out| Response { status: 200, body: out.finish() })
    }

    fn evaluate(
        &self,
        operation: &Operation,
        body: &[u8],
        ticket: &mut Option<Ticket>,
    ) -> Result<Writer> {
        let tape = Tape::parse(body)?;
        let request = tape.root()?;
        let detail = match request.text("ReturnConsumedCapacity")? {
            Some("TOTAL") => Detail::Total,
            Some("INDEXES") => Detail::Indexes,
            _ => Detail::None,
        };
        let meter = Meter::new(detail, self.throttle.as_ref().map(|it| (it, self.store.now())));
        let mut call = Call { api: self, request, out: Writer::default(), meter, ticket: None };
        let outcome = (operation.run)(&mut call);
        *ticket = call.ticket;
        outcome.map(|()| call.out)
    }

    /// For operations on items, whose error does not name the table.
    pub(crate) fn table(&self, name: &str) -> Result<Table> {
        self.catalog.get(NAMESPACE, name).ok_or_else(Error::not_found)
    }

    /// For operations on tables, whose error does.
    pub(crate) fn named_table(&self, name: &str) -> Result<Table> {
        self.catalog.get(NAMESPACE, name).ok_or_else(|| {
            let message = format!("Requested resource not found: Table: {name} not found");
            Fault::ResourceNotFound.saying(message)
        })
    }

    /// `path` is a table's name, which an index's or a stream's part may follow.
    pub(crate) fn arn(&self, path: &str) -> String {
        format!("arn:aws:dynamodb:{}:{ACCOUNT}:table/{path}", self.region)
    }
}

/// The path that [`Api::arn`] was given, or none if this is not the ARN of a table or its part.
pub fn arn_path(arn: &str) -> Result<Option<&str>> {
    let ["arn", _, "dynamodb", _, account, resource] = arn.splitn(6, ':').collect::<Vec<_>>()[..]
    else {
        return Ok(None);
    };
    if account != ACCOUNT {
        let message = format!("Access is denied: {arn} belongs to another account than {ACCOUNT}");
        return Err(Fault::AccessDenied.saying(message));
    }
    Ok(resource.strip_prefix("table/"))
}

impl Call<'_> {
    /// A write can be read before it is synced. An answer that promises to be current waits for
    /// that, so that a crash cannot take back what it showed.
    pub fn wait_for_what_was_read(&mut self) {
        self.ticket = Some(self.api.store.ticket());
    }
}

impl From<Error> for Response {
    fn from(error: Error) -> Response {
        let mut out = Writer::default();
        error.write(&mut out);
        Response { status: error.fault().status(), body: out.finish() }
    }
}
