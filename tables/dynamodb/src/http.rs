//! One connection: AWS's JSON protocol over HTTP/1.1.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue, ORIGIN};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use store::{Service, Stream};

use crate::api::{Api, Response};
use crate::error::{Error, Fault, Result};
use crate::operations;
use crate::signature::{KeyCache, Signed};

const MAX_BODY_BYTES: usize = 16 * 1024 * 1024;

const TARGET: HeaderName = HeaderName::from_static("x-amz-target");
const CHECKSUM: HeaderName = HeaderName::from_static("x-amz-crc32");
const REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");

struct Connection {
    service: Service,
    api: Arc<Api>,
    keys: KeyCache,
    /// The next request's id. It starts at random.
    next_id: AtomicU64,
}

pub async fn serve(stream: Stream, service: Service, api: Arc<Api>) {
    let next_id = AtomicU64::new(uuid::Uuid::new_v4().as_u64_pair().1);
    let connection = &Connection { service, api, keys: KeyCache::default(), next_id };
    let answer = hyper::service::service_fn(move |request| async move {
        Ok::<_, Infallible>(connection.answer(request).await)
    });
    let mut http = http1::Builder::new();
    // Reads end when the server is stopping, and a request under way must still be answered.
    http.half_close(true);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), answer).await {
        tracing::debug!("a DynamoDB connection ended: {error}");
    }
}

impl Connection {
    async fn answer(&self, request: Request<Incoming>) -> hyper::Response<Full<Bytes>> {
        let (head, body) = request.into_parts();
        let (response, content_type) = if matches!(head.method, Method::GET | Method::HEAD) {
            // What load balancers ask of DynamoDB.
            (Response { status: 200, body: b"healthy: larder".into() }, "text/plain")
        } else {
            (self.call(&head, body).await, "application/x-amz-json-1.0")
        };
        let checksum = crc32fast::hash(&response.body);
        let mut reply = hyper::Response::new(Full::from(response.body));
        *reply.status_mut() = StatusCode::from_u16(response.status).unwrap_or_default();
        let headers = reply.headers_mut();
        // In the map that the request had, which saves making one.
        *headers = head.headers;
        headers.clear();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.insert(CHECKSUM, checksum.into());
        headers.insert(REQUEST_ID, self.next_id.fetch_add(1, Relaxed).into());
        reply
    }

    async fn call(&self, head: &Parts, body: Incoming) -> Response {
        let started = Instant::now();
        let target = head.headers.get(TARGET).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let operation = operations::find(target);
        let name = operation.as_ref().map_or("unknown", |operation| operation.name);
        let (response, bytes) = match (self.admit(head, body).await, operation) {
            (Ok(body), Ok(operation)) => (self.api.perform(operation, &body).await, body.len()),
            (Err(error), _) | (_, Err(error)) => (error.into(), 0),
        };
        // Sizes only, since the bodies are users' data.
        let summary = || format!("{name}: {bytes} bytes in, {} out", response.body.len());
        self.service.record(name, started, response.status == 200, summary);
        response
    }

    /// The body of a request that may be served.
    async fn admit(&self, head: &Parts, body: Incoming) -> Result<Bytes> {
        let users = self.service.credentials();
        if !users.is_empty() {
            let signed = Signed::read(head, users, &self.keys, self.api.store.now())?;
            let body = read_body(body).await?;
            return signed.verify(&body).map(|()| body);
        }
        // A web page can reach a loopback port by pointing its own name at it.
        if head.headers.contains_key(ORIGIN) {
            let message = "Requests from web pages are refused unless credentials are configured";
            return Err(Fault::AccessDenied.saying(message));
        }
        read_body(body).await
    }
}

async fn read_body(body: Incoming) -> Result<Bytes> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(Fault::Serialization.saying(format!("The body was cut short: {error}"))),
    }
}

fn too_large() -> Error {
    Fault::RequestEntityTooLarge.saying(format!("Request size exceeded {MAX_BODY_BYTES} bytes"))
}
