//! The load generator, on one thread. At full load each connection sends a pipeline, waits for all
//! of its replies, and sends the next.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use testkit::PATIENCE;

use crate::link::{Endpoint, Link, READ_SIZE};
use crate::replies::ReplyCounter;
use crate::template::Template;

/// When a run stops sending. It always waits for the replies that it is owed.
#[derive(Clone, Copy)]
pub enum Until {
    Time(Duration),
    Requests(u64),
}

pub struct Tally {
    pub operations: u64,
    /// Nanoseconds from sending a pipeline to its last reply.
    pub latency: Histogram<u64>,
}

impl Tally {
    fn new() -> Result<Self> {
        Ok(Self { operations: 0, latency: Histogram::new(3)? })
    }

    /// The 50th, 99th and 99.9th, in milliseconds.
    pub fn percentiles(&self) -> [f64; 3] {
        [50.0, 99.0, 99.9].map(|percent| self.latency.value_at_percentile(percent) as f64 / 1e6)
    }
}

/// Encoded requests, each of the same number of commands.
pub trait Requests {
    /// The replies that one request gets.
    fn commands(&self) -> usize;
    fn next(&mut self, count: usize) -> &[u8];
}

impl Requests for Template {
    fn commands(&self) -> usize {
        self.commands()
    }

    fn next(&mut self, count: usize) -> &[u8] {
        self.next(count)
    }
}

struct Connection {
    link: Link,
    /// The template that is in flight, and its requests, unanswered commands and time of sending.
    turn: usize,
    requests: usize,
    awaited: usize,
    sent_at: Instant,
}

impl Connection {
    fn send(&mut self, template: &mut impl Requests) -> Result<()> {
        self.awaited = self.requests * template.commands();
        let bytes = template.next(self.requests);
        self.sent_at = Instant::now();
        self.link.send(bytes)
    }

    /// Reads what has arrived, and says whether that ends the round trip.
    fn receive(&mut self, buffer: &mut [u8]) -> Result<bool> {
        self.link.flush()?;
        let replies = self.link.receive(buffer)?;
        ensure!(replies <= self.awaited, "the server sent a reply too many");
        self.awaited -= replies;
        Ok(replies > 0 && self.awaited == 0)
    }
}

pub struct Load<R = Template> {
    poll: Poll,
    connections: Vec<Connection>,
    /// An operation is one request from each of these, each in a round trip of its own.
    turns: Vec<R>,
    depth: usize,
    buffer: Vec<u8>,
}

impl Load {
    pub fn reseed(&mut self) {
        self.turns.iter_mut().for_each(Template::reseed);
    }

    pub fn connect(
        endpoint: &Endpoint,
        turns: &[&str],
        connections: usize,
        depth: usize,
    ) -> Result<Self> {
        let turns = turns.iter().map(|text| Template::new(text, depth)).collect::<Result<_>>()?;
        Ok(Self { turns, depth, ..Self::idle(endpoint, connections)? })
    }
}

impl<R: Requests> Load<R> {
    /// Connections that are yet to be [assigned](Self::assign) their requests.
    pub fn idle(endpoint: &Endpoint, connections: usize) -> Result<Self> {
        let poll = Poll::new()?;
        let connect = |index| {
            let link = Link::connect(endpoint)?;
            let interests = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut SourceFd(&link.fd()), Token(index), interests)?;
            Ok(Connection { link, turn: 0, requests: 0, awaited: 0, sent_at: Instant::now() })
        };
        Ok(Self {
            connections: (0..connections).map(connect).collect::<Result<_>>()?,
            turns: Vec::new(),
            buffer: vec![0; READ_SIZE],
            poll,
            depth: 0,
        })
    }

    pub fn assign(&mut self, turns: Vec<R>, depth: usize) {
        (self.turns, self.depth) = (turns, depth);
    }

    /// One of the counts of replies, over all connections.
    pub fn total(&self, pick: fn(&ReplyCounter) -> u64) -> u64 {
        self.connections.iter().map(|connection| pick(&connection.link.replies)).sum()
    }

    pub fn run(&mut self, until: Until) -> Result<Tally> {
        let (started, depth) = (Instant::now(), self.depth as u64);
        let mut tally = Tally::new()?;
        // Starts a connection's next operations, if any are left to make.
        let mut begin = |connection: &mut Connection, first: &mut R, now: Instant| {
            let count = match until {
                Until::Time(time) if now - started < time => depth,
                Until::Time(_) => 0,
                Until::Requests(total) => depth.min(total - tally.operations),
            };
            tally.operations += count;
            (connection.turn, connection.requests) = (0, count as usize);
            if count == 0 { Ok(false) } else { connection.send(first).map(|()| true) }
        };

        let mut active = 0;
        for connection in &mut self.connections {
            active += usize::from(begin(connection, &mut self.turns[0], started)?);
        }
        let mut events = Events::with_capacity(self.connections.len());
        let mut last_reply = started;
        while active > 0 {
            // Never sleeping spares the server the cost of waking this core, which a client on
            // another machine would not cause.
            self.poll.poll(&mut events, Some(Duration::ZERO))?;
            ensure!(
                !events.is_empty() || last_reply.elapsed() < PATIENCE,
                "the server stopped answering"
            );
            for event in &events {
                let connection = &mut self.connections[event.token().0];
                if !connection.receive(&mut self.buffer)? {
                    continue;
                }
                last_reply = Instant::now();
                tally.latency.record((last_reply - connection.sent_at).as_nanos() as u64)?;
                connection.turn += 1;
                if let Some(template) = self.turns.get_mut(connection.turn) {
                    connection.send(template)?;
                } else if !begin(connection, &mut self.turns[0], last_reply)? {
                    active -= 1;
                }
            }
        }
        Ok(tally)
    }

    /// Sends `rate` single requests a second, each on the connection that has been idle longest.
    /// Latency counts from when a request was due, so a stall counts for all that it holds up.
    pub fn run_paced(&mut self, rate: u32, time: Duration) -> Result<Tally> {
        let (started, mut tally) = (Instant::now(), Tally::new()?);
        let (mut idle, mut due) = (VecDeque::from_iter(0..self.connections.len()), started);
        let mut events = Events::with_capacity(self.connections.len());
        while due < started + time || idle.len() < self.connections.len() {
            if due < started + time
                && due <= Instant::now()
                && let Some(at) = idle.pop_front()
            {
                let connection = &mut self.connections[at];
                connection.requests = 1;
                connection.send(&mut self.turns[0])?;
                connection.sent_at = due;
                due += Duration::from_secs(1) / rate;
            }
            self.poll.poll(&mut events, Some(Duration::ZERO))?;
            ensure!(started.elapsed() < time + PATIENCE, "the server stopped answering");
            for Token(at) in events.iter().map(|event| event.token()) {
                let connection = &mut self.connections[at];
                if connection.receive(&mut self.buffer)? {
                    tally.latency.record(connection.sent_at.elapsed().as_nanos() as u64)?;
                    tally.operations += 1;
                    idle.push_back(at);
                }
            }
        }
        Ok(tally)
    }
}

/// Sends `count` requests as quickly as the server takes them.
pub fn fill(endpoint: &Endpoint, template: &str, count: u64) -> Result<()> {
    // One connection keeps the order, and so gives every server the same data.
    Load::connect(endpoint, &[template], 1, 500)?.run(Until::Requests(count)).map(drop)
}

/// A publisher and its subscribers. An operation is one message delivered.
pub struct FanOut {
    /// The publisher comes first. Every link gets one reply for each message.
    links: Vec<Link>,
    publish: Template,
    depth: usize,
    buffer: Vec<u8>,
}

impl FanOut {
    pub fn connect(
        endpoint: &Endpoint,
        publish: &str,
        subscribe: &str,
        subscribers: usize,
        depth: usize,
    ) -> Result<Self> {
        let mut buffer = vec![0; READ_SIZE];
        let mut links = vec![Link::connect(endpoint)?];
        for _ in 0..subscribers {
            let mut link = Link::connect(endpoint)?;
            link.send(Template::new(subscribe, 1)?.next(1))?;
            await_replies(&mut link, 1, &mut buffer)?;
            links.push(link);
        }
        Ok(Self { links, publish: Template::new(publish, depth)?, depth, buffer })
    }

    pub fn run(&mut self, time: Duration) -> Result<Tally> {
        let (started, mut tally) = (Instant::now(), Tally::new()?);
        while started.elapsed() < time {
            let sent_at = Instant::now();
            self.links[0].send(self.publish.next(self.depth))?;
            for link in &mut self.links {
                await_replies(link, self.depth, &mut self.buffer)?;
            }
            tally.latency.record(sent_at.elapsed().as_nanos() as u64)?;
            tally.operations += (self.depth * (self.links.len() - 1)) as u64;
        }
        Ok(tally)
    }
}

/// One connection after another, each for one request.
pub struct Visits {
    endpoint: Endpoint,
    request: Template,
    buffer: Vec<u8>,
}

impl Visits {
    pub fn new(endpoint: &Endpoint, request: &str) -> Result<Self> {
        let (request, buffer) = (Template::new(request, 1)?, vec![0; READ_SIZE]);
        Ok(Self { endpoint: endpoint.clone(), request, buffer })
    }

    pub fn run(&mut self, time: Duration) -> Result<Tally> {
        let (started, mut tally) = (Instant::now(), Tally::new()?);
        while started.elapsed() < time {
            let dialed_at = Instant::now();
            let mut link = Link::connect(&self.endpoint)?;
            link.send(self.request.next(1))?;
            await_replies(&mut link, 1, &mut self.buffer)?;
            tally.latency.record(dialed_at.elapsed().as_nanos() as u64)?;
            tally.operations += 1;
            link.close()?;
        }
        Ok(tally)
    }
}

fn await_replies(link: &mut Link, count: usize, buffer: &mut [u8]) -> Result<()> {
    let (started, mut received) = (Instant::now(), 0);
    while received < count {
        ensure!(started.elapsed() < PATIENCE, "the server stopped answering");
        link.flush()?;
        received += link.receive(buffer)?;
    }
    Ok(())
}
