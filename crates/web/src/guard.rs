//! Who may ask: protected mode, the defences against other sites' pages, and credentials.

use std::net::IpAddr;
use std::sync::Arc;

use acl::{DEFAULT_USER, User};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};

use crate::source::{Login, Source};

pub struct Refusal(pub StatusCode, pub String);

fn refuse<T>(status: StatusCode, reason: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(status, reason.into()))
}

/// The user who is asking.
pub fn admit(
    request: &Parts,
    peer: IpAddr,
    hosts: &[String],
    source: &dyn Source,
) -> Result<Arc<User>, Refusal> {
    if !peer.to_canonical().is_loopback() && source.is_protected() {
        let reason = "larder is running in protected mode: there is no password, so only the \
            loopback interface may connect.";
        return refuse(StatusCode::FORBIDDEN, reason);
    }
    check_host(request, hosts)?;
    if is_from_another_origin(request) {
        return refuse(StatusCode::FORBIDDEN, "A page from another origin may not ask for this.");
    }
    if !matches!(request.method, Method::GET | Method::HEAD) {
        return refuse(StatusCode::METHOD_NOT_ALLOWED, "This port only reads: use GET.");
    }
    match source.log_in(login(request)?.as_ref()) {
        Some(user) => Ok(user),
        None => refuse(StatusCode::UNAUTHORIZED, "Log in with the server's user and password."),
    }
}

/// Refuses a user who may not run the command that tells as much.
pub fn require(user: &User, command: &str) -> Result<(), Refusal> {
    let args = Vec::from_iter(command.split(' ').map(str::as_bytes));
    if spec::resolve(&args).is_ok_and(|id| user.check(id, &args).is_ok()) {
        return Ok(());
    }
    refuse(StatusCode::FORBIDDEN, format!("This needs a user who may run {command}."))
}

fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a [u8]> {
    request.headers.get(name).map(|value| value.as_bytes())
}

/// A site can point its own name at this address, and its pages are then of the same origin as
/// ours. Such a request still carries the site's name.
pub fn check_host(request: &Parts, hosts: &[String]) -> Result<(), Refusal> {
    // Browsers always send it. HAProxy's health checks do not.
    let Some(host) = header(request, "host") else { return Ok(()) };
    let Ok(authority) = Authority::try_from(host) else {
        return refuse(StatusCode::BAD_REQUEST, "The Host header is not a name and a port.");
    };
    let name = authority.host().trim_end_matches('.');
    let is_named = |known: &str| {
        let without_port = known.split_once(':').map_or(known, |(known, _)| known);
        without_port.trim_end_matches('.').eq_ignore_ascii_case(name)
    };
    let is_known = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || is_named("localhost")
        || hosts.iter().any(|known| is_named(known));
    if is_known {
        return Ok(());
    }
    let reason = format!(
        "The name '{name}' is not known here, and could be another site's. Use an IP address, \
         or add the name to the option http-hosts."
    );
    refuse(StatusCode::MISDIRECTED_REQUEST, reason)
}

pub fn is_from_another_origin(request: &Parts) -> bool {
    match header(request, "sec-fetch-site") {
        Some(b"same-origin" | b"none") => false,
        // A link may lead to the dashboard, which then is out of the other page's reach.
        Some(_) => {
            request.uri.path() != "/" || header(request, "sec-fetch-dest") != Some(b"document")
        }
        // Browsers send that header only to HTTPS and to localhost.
        None => header(request, "origin").is_some_and(|origin| {
            let authority = origin.strip_prefix(b"http://").or(origin.strip_prefix(b"https://"));
            authority.is_none() || authority != header(request, "host")
        }),
    }
}

pub fn login(request: &Parts) -> Result<Option<Login>, Refusal> {
    let Some(value) = header(request, "authorization") else { return Ok(None) };
    let decode = || {
        let (scheme, encoded) = str::from_utf8(value).ok()?.split_once(' ')?;
        let pair = STANDARD.decode(encoded.trim()).ok()?;
        let colon = pair.iter().position(|&byte| byte == b':')?;
        let user = if colon == 0 { DEFAULT_USER } else { &pair[..colon] };
        let login = Login { user: user.to_vec(), password: pair[colon + 1..].to_vec() };
        scheme.eq_ignore_ascii_case("basic").then_some(login)
    };
    match decode() {
        None => refuse(StatusCode::UNAUTHORIZED, "Only Basic credentials are understood."),
        login => Ok(login),
    }
}

#[cfg(test)]
mod tests {
    use acl::Users;
    use health::Metrics;

    use super::*;

    struct Open {
        is_protected: bool,
    }

    impl Source for Open {
        fn role(&self) -> &'static str {
            "test"
        }

        fn metrics(&self) -> Option<Metrics> {
            None
        }

        fn is_ready(&self) -> Result<(), String> {
            Ok(())
        }

        fn log_in(&self, login: Option<&Login>) -> Option<Arc<User>> {
            Login::among(login, &Users::default())
        }

        fn is_protected(&self) -> bool {
            self.is_protected
        }
    }

    /// A test's own sockets are all on the loopback interface, so the peer is only named.
    #[test]
    fn protected_mode_admits_only_the_loopback_interface() {
        let (request, ()) = hyper::Request::new(()).into_parts();
        let admits = |peer: &str, is_protected| {
            admit(&request, peer.parse().unwrap(), &[], &Open { is_protected }).is_ok()
        };
        assert!(["127.0.0.1", "::1", "::ffff:127.0.0.1"].iter().all(|peer| admits(peer, true)));
        assert!(!admits("192.0.2.1", true) && !admits("2001:db8::1", true));
        assert!(admits("192.0.2.1", false));
    }
}
