//! The latest requests that asked to be traced, which `system_traces` shows.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;
use store::Micros;

const KEPT: usize = 256;
const QUERY_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Trace {
    pub id: Vec<u8>,
    pub client: IpAddr,
    pub request: &'static str,
    pub parameters: Vec<(&'static str, String)>,
    pub started: Micros,
    /// Each with the time since the start. The last is the end of the request.
    pub events: Vec<(Duration, String)>,
}

impl Trace {
    pub fn note_query(&mut self, text: &str) {
        self.parameters.push(("query", text[..text.floor_char_boundary(QUERY_BYTES)].into()));
    }
}

#[derive(Default)]
pub struct Traces(Mutex<VecDeque<Trace>>);

impl Traces {
    pub fn add(&self, trace: Trace) {
        let mut traces = self.0.lock();
        traces.truncate(KEPT - 1);
        traces.push_front(trace);
    }

    pub fn all(&self) -> VecDeque<Trace> {
        self.0.lock().clone()
    }
}
