//! For `larder-parsers`. hyper splits a request up; the query and the headers' values are read here.

use hyper::Request;

use crate::dashboard::Frame;
use crate::guard::{check_host, is_from_another_origin, login};

#[allow(clippy::type_complexity)]
pub const PARSERS: &[(&str, fn(&[u8]), &[&[u8]])] = &[(
    "http-request",
    request,
    &[
        b"/state?seconds=60&width=4000&a\n[::1]:80\nBasic YTpi\nhttp://[::1]:80",
        b"/\nCache.Example.:9121\nbasic  OmI= \nhttps://a\ncross-site\ndocument",
    ],
)];

const HEADERS: [&str; 5] = ["host", "authorization", "origin", "sec-fetch-site", "sec-fetch-dest"];

/// The first line is the target, and the others are the values of `HEADERS`.
fn request(input: &[u8]) {
    let mut lines = input.split(|byte| *byte == b'\n');
    let start = Request::builder().uri(lines.next().unwrap_or_default());
    let head = HEADERS.iter().zip(lines).fold(start, |head, (name, it)| head.header(*name, it));
    let Ok((request, ())) = head.body(()).map(Request::into_parts) else { return };
    _ = Frame::parse(request.uri.query().unwrap_or_default());
    _ = check_host(&request, &["cache.example:1".into()]);
    is_from_another_origin(&request);
    if let Ok(Some(login)) = login(&request) {
        assert!(!login.user.is_empty() && !login.user.contains(&b':'));
    }
}
