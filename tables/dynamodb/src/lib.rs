//! DynamoDB's API on the table store.
//!
//! `http` checks a request's `signature` and hands its body to `api`, which parses it (`json`) and
//! calls one of the `operations`. That checks the parameters (`request`, `expression`, `partiql`)
//! against the table's `schema`, and reaches the store through `access`. Items stay in their stored
//! form (`value`) from the request's bytes to the response's.

mod access;
mod api;
mod capacity;
mod error;
mod expression;
pub mod fuzzing;
mod http;
mod json;
mod operations;
mod partiql;
mod request;
mod schema;
mod signature;
mod throttle;
mod value;

use std::sync::Arc;

pub use api::{Api, Response};

#[derive(clap::Args, Clone, Debug, Default)]
#[group(skip)]
pub struct Options {
    /// Throttle each partition key at DynamoDB's 3,000 read and 1,000 write units a second
    #[arg(long)]
    pub dynamodb_throttle: bool,

    /// The region that ARNs and stream records name [default: us-east-1]
    #[arg(long, value_name = "REGION", value_parser = region)]
    pub dynamodb_region: Option<String>,
}

fn region(text: &str) -> Result<String, &'static str> {
    let is_valid = request::constraints::is_name(text);
    is_valid.then(|| text.into()).ok_or("a region has only letters, digits, '-', '_' and '.'")
}

/// Answers DynamoDB's clients until the service stops.
pub async fn serve(service: store::Service, options: Options) -> store::Result<()> {
    let api = Arc::new(Api::open(service.store(), &options)?);
    let shared = service.clone();
    service.accept(move |stream| http::serve(stream, shared.clone(), api.clone())).await;
    Ok(())
}
