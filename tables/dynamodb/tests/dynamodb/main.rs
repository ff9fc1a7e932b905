//! The API without HTTP, on a clock that the tests move. `tests/tables/dynamodb` has the SDKs.

mod expiry;
mod limits;
mod mutations;
mod numbers;
mod statements;
mod throttling;

use std::sync::Arc;
use std::time::Duration;

use dynamodb::{Api, Options};
use serde_json::{Value, json};
use store::{ManualClock, Store};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// In seconds since the epoch.
const START: i64 = 1_800_000_000;

/// A store with a table `things`, keyed by `pk` and `sk`, with a global index `owners` on `who`.
struct Rig {
    api: Api,
    store: Store,
    clock: Arc<ManualClock>,
    runtime: Runtime,
    _folder: TempDir,
}

impl Rig {
    fn new() -> Rig {
        Rig::with(&Options::default())
    }

    fn with(options: &Options) -> Rig {
        let (folder, clock) = (TempDir::new().unwrap(), ManualClock::new(START * 1_000_000));
        let settings =
            store::Options { clock: clock.clone(), reserved_disk_bytes: 0, ..Default::default() };
        let store = Store::open(folder.path(), settings).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let api = Api::open(&store, options).unwrap();
        let rig = Rig { api, store, clock, runtime, _folder: folder };
        let defined = [("pk", "S"), ("sk", "N"), ("who", "S")]
            .map(|(name, kind)| json!({ "AttributeName": name, "AttributeType": kind }));
        let role = |name, role| json!({ "AttributeName": name, "KeyType": role });
        let index = json!({
            "IndexName": "owners",
            "KeySchema": [role("who", "HASH")],
            "Projection": { "ProjectionType": "KEYS_ONLY" },
        });
        let table = json!({
            "AttributeDefinitions": defined,
            "KeySchema": [role("pk", "HASH"), role("sk", "RANGE")],
            "GlobalSecondaryIndexes": [index],
            "BillingMode": "PAY_PER_REQUEST",
        });
        rig.ok("CreateTable", table);
        rig
    }

    /// An error is given as its type and its message.
    fn send(&self, target: &str, body: &[u8]) -> Result<Value, String> {
        let response = self.runtime.block_on(self.api.call(target, body));
        let body: Value = serde_json::from_slice(&response.body).unwrap();
        if response.status == 200 {
            return Ok(body);
        }
        assert_eq!(response.status, 400, "{body}");
        let kind = body["__type"].as_str().unwrap().split_once('#').unwrap().1;
        let message = body["message"].as_str().or(body["Message"].as_str()).unwrap();
        Err(format!("{kind}: {message}"))
    }

    /// Adds the table's name.
    fn call(&self, operation: &str, mut request: Value) -> Result<Value, String> {
        request["TableName"] = "things".into();
        self.send(&format!("DynamoDB_20120810.{operation}"), request.to_string().as_bytes())
    }

    #[track_caller]
    fn ok(&self, operation: &str, request: Value) -> Value {
        self.call(operation, request).unwrap()
    }

    #[track_caller]
    fn refuses(&self, operation: &str, request: Value, words: &str) {
        assert_refused(self.call(operation, request), words);
    }

    fn advance(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
    }
}

#[track_caller]
fn assert_refused(outcome: Result<Value, String>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.contains(words), "{error}");
}

fn key(pk: &str, sk: impl ToString) -> Value {
    json!({ "pk": { "S": pk }, "sk": { "N": sk.to_string() } })
}

/// An item with one attribute besides its key.
fn item(pk: &str, sk: impl ToString, name: &str, value: Value) -> Value {
    let mut item = key(pk, sk);
    item[name] = value;
    item
}
