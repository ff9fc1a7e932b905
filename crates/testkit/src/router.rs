//! A cluster client, and traffic that notices a lost or repeated write.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;

use anyhow::{Context, Result, bail, ensure};
use resp::Value;

use crate::Client;

/// Follows MOVED and ASK among nodes on loopback. Any other error is a failure.
pub struct Router {
    /// The port that last served each slot.
    ports: Vec<u16>,
    clients: HashMap<u16, Client>,
}

impl Router {
    pub fn new(port: u16) -> Self {
        Self { ports: vec![port; spec::SLOT_COUNT], clients: HashMap::new() }
    }

    /// The first argument after the command's name must be a key.
    pub fn call(&mut self, args: &[&str]) -> Result<Value> {
        let slot = usize::from(spec::slot(args[1].as_bytes()));
        let mut asked = None;
        for _ in 0..16 {
            let client = match self.clients.entry(asked.unwrap_or(self.ports[slot])) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let client = Client::connect(*new.key())?;
                    new.insert(client)
                }
            };
            asked.take().map(|_| client.try_call(&["ASKING"])).transpose()?;
            let message = match client.try_call(args)? {
                Value::Error(message) => String::from_utf8(message)?,
                reply => return Ok(reply),
            };
            match (message.split(' ').next(), message.rsplit(':').next().map(str::parse)) {
                (Some("MOVED"), Some(Ok(port))) => self.ports[slot] = port,
                (Some("ASK"), Some(Ok(port))) => asked = Some(port),
                _ => bail!("{args:?}: {message}"),
            }
        }
        bail!("{args:?} is sent round in circles")
    }
}

/// How many keys [`under_traffic`] makes for each of its clients.
pub const COUNTERS: usize = 500;

/// Runs `work` while some clients increment and read counters of their own, all over the slots. It
/// fails if any of them sees an error, or a value that is not what it has written.
pub fn under_traffic<T>(port: u16, clients: usize, work: impl FnOnce() -> T) -> Result<T> {
    /// Also stops the traffic if `work` panics.
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }

    let (is_done, (started, all_started)) = (&AtomicBool::new(false), mpsc::channel::<()>());
    std::thread::scope(|scope| {
        let spawn = |(client, started)| scope.spawn(move || count(port, client, started, is_done));
        let threads = Vec::from_iter(std::iter::repeat_n(started, clients).enumerate().map(spawn));
        // Nothing is sent: this ends when each client has dropped its sender.
        _ = all_started.recv();
        let stop = Stop(is_done);
        let result = work();
        drop(stop);
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().ok().context("a client panicked")?)?;
        Ok(result)
    })
}

fn count(port: u16, client: usize, started: mpsc::Sender<()>, is_done: &AtomicBool) -> Result<()> {
    let (mut router, mut started) = (Router::new(port), Some(started));
    for round in 1.. {
        let is_last = is_done.load(SeqCst);
        for key in (0..COUNTERS).map(|number| format!("counter:{client}:{number}")) {
            let (written, read) = (router.call(&["INCR", &key])?, router.call(&["GET", &key])?);
            let is_right =
                written == Value::Integer(round) && read.as_str() == Some(&round.to_string());
            ensure!(is_right, "{key} should be {round}, but gave {written:?} and {read:?}");
        }
        drop(started.take());
        if is_last {
            break;
        }
    }
    Ok(())
}
