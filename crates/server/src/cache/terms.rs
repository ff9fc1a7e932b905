//! Keeps the [`Term`] of fencing tokens: in a small file beside the RDB, in the log, and in
//! snapshots. A server that grants no lock writes none of these.

use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use keyspace::Hooks;
use storage::{Draft, FileReader, OnFile, with_suffix};
use topology::terms::Term;

use crate::persistence::Fields;
use crate::shared::Shared;

/// With the version of the format. The term's number follows, in the file and in an ECHO.
const PREFIX: &str = "larder:term:1 ";
const FIELD: &str = "larder-fence-term";
const MAX_FILE_BYTES: u64 = 64;

/// The latest term that this node has begun or heard of.
#[derive(Default)]
pub struct Terms(AtomicU64);

fn parse(number: &[u8]) -> Option<Term> {
    Term::new(resp::parse_u64(number)?)
}

impl Terms {
    pub fn latest(&self) -> u64 {
        self.0.load(SeqCst)
    }

    fn note(&self, term: Option<Term>) {
        self.0.fetch_max(term.unwrap_or_default().number(), SeqCst);
    }

    /// For an ECHO that is being replayed.
    pub fn note_echo(&self, text: &[u8]) {
        self.note(text.strip_prefix(PREFIX.as_bytes()).and_then(parse));
    }

    pub fn note_fields(&self, fields: &Fields) {
        self.note(
            fields.iter().find(|(name, _)| name == FIELD.as_bytes()).and_then(|it| parse(&it.1)),
        );
    }

    pub fn field(&self) -> Option<(&'static str, String)> {
        Some(self.latest()).filter(|term| *term > 0).map(|term| (FIELD, term.to_string()))
    }
}

impl Shared {
    pub fn keep_terms(self: &Arc<Self>) {
        let shared = Arc::downgrade(self);
        self.keyspace.fencing().draw_terms_from(Box::new(move || {
            shared.upgrade().ok_or("the server is stopping")?.begin_term()
        }));
    }

    /// This waits for the disk with a shard held, once in 16 million locks.
    fn begin_term(&self) -> Result<Range<i64>, String> {
        let config = self.keyspace.config();
        let path = with_suffix(&config.dir.join(&config.dbfilename), ".term");
        let epoch = match self.cluster {
            Some(_) => self.read_cluster(|cluster| cluster.epoch_of(cluster.myself())),
            None => self.read_replication(|node| node.elected_in()),
        };
        // Servers that save nothing may share a folder, and so this file.
        let _alone = self.persistence.disk.claim(&path).map_err(|error| error.to_string())?;
        self.terms.note(self.read_term(&path)?);
        let term = Term::new(self.terms.latest()).and_then(|latest| latest.next(epoch));
        let term = term.ok_or("there are no tokens left")?;
        let text = format!("{PREFIX}{}", term.number());
        let written = Draft::new(&self.persistence.disk, &path).and_then(|mut draft| {
            draft.append(format!("{text}\n").as_bytes())?;
            draft.publish(&path)
        });
        written.map_err(|error| error.to_string())?;
        self.terms.note(Some(term));
        if self.keyspace.hooks().contains(Hooks::LOG) {
            self.keyspace.log().append_remark(&["ECHO", &text]);
        }
        Ok(term.tokens())
    }

    fn read_term(&self, path: &Path) -> Result<Option<Term>, String> {
        let mut text = Vec::new();
        let read = match self.persistence.disk.open(path, false) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.and_then(|file| {
                FileReader { file, offset: 0 }.take(MAX_FILE_BYTES).read_to_end(&mut text)
            }),
        };
        read.on("read", path).map_err(|error| error.to_string())?;
        let term = text.trim_ascii().strip_prefix(PREFIX.as_bytes()).and_then(parse);
        term.map(Some).ok_or_else(|| format!("{} is damaged", path.display()))
    }
}
