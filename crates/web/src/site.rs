//! What each path answers.

use std::net::IpAddr;
use std::sync::Arc;

use http_body_util::Full;
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{ALLOW, CONNECTION, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;

use crate::dashboard::{Dashboard, Frame};
use crate::guard::{Refusal, admit, require};
use crate::source::Source;

type Response = hyper::Response<Full<Bytes>>;

const TEXT: &str = "text/plain; charset=utf-8";
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

const ASSETS: [(&str, &str, &str); 4] = [
    ("/", "text/html; charset=utf-8", include_str!("../assets/index.html")),
    ("/dashboard.css", "text/css; charset=utf-8", include_str!("../assets/dashboard.css")),
    ("/dashboard.js", "text/javascript; charset=utf-8", include_str!("../assets/dashboard.js")),
    ("/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// The page loads only its own files, and no other page may frame, embed or keep hold of it.
const ALWAYS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub struct Site {
    source: Arc<dyn Source>,
    hosts: Vec<String>,
    dashboard: Dashboard,
}

impl Site {
    pub fn new(source: Arc<dyn Source>, hosts: Vec<String>) -> Self {
        Self { dashboard: Dashboard::new(source.clone()), source, hosts }
    }

    pub fn source(&self) -> &dyn Source {
        &*self.source
    }

    pub fn keep_history(&self) {
        self.dashboard.keep_history();
    }

    pub fn answer(&self, request: &Parts, peer: IpAddr) -> Response {
        self.try_answer(request, peer).unwrap_or_else(|Refusal(status, reason)| {
            let mut response = plain(status, &reason);
            let (name, value) = match status {
                StatusCode::UNAUTHORIZED => {
                    (WWW_AUTHENTICATE, "Basic realm=\"larder\", charset=\"UTF-8\"")
                }
                StatusCode::METHOD_NOT_ALLOWED => (ALLOW, "GET, HEAD"),
                _ => (CONNECTION, "close"),
            };
            response.headers_mut().insert(name, HeaderValue::from_static(value));
            response
        })
    }

    fn try_answer(&self, request: &Parts, peer: IpAddr) -> Result<Response, Refusal> {
        let user = admit(request, peer, &self.hosts, self.source())?;
        let unavailable = |reason: String| Refusal(StatusCode::SERVICE_UNAVAILABLE, reason);
        let stuck = || unavailable("The process is too busy to report on itself.".into());
        Ok(match request.uri.path() {
            "/healthz" => plain(StatusCode::OK, "alive"),
            "/readyz" => {
                self.source.is_ready().map_err(unavailable)?;
                plain(StatusCode::OK, "ready")
            }
            "/metrics" => {
                require(&user, "INFO")?;
                typed(PROMETHEUS_TEXT, self.dashboard.measure().ok_or_else(stuck)?.to_string())
            }
            "/state" => {
                require(&user, "INFO")?;
                let frame = Frame::parse(request.uri.query().unwrap_or_default())
                    .map_err(|reason| Refusal(StatusCode::BAD_REQUEST, reason))?;
                let state = self.dashboard.state(&user, frame).ok_or_else(stuck)?;
                typed("application/json", state.to_string())
            }
            "/rules.yml" => typed(TEXT, health::alerts::prometheus_rules()),
            path => match ASSETS.iter().find(|(name, ..)| *name == path) {
                Some(&(_, content_type, text)) => typed(content_type, text),
                None => plain(StatusCode::NOT_FOUND, "Try /, /metrics, /healthz or /readyz."),
            },
        })
    }
}

pub fn plain(status: StatusCode, line: &str) -> Response {
    let mut response = typed(TEXT, format!("{line}\n"));
    *response.status_mut() = status;
    response
}

fn typed(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    for (name, value) in ALWAYS {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}
