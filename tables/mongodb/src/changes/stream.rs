//! One client's place in the feed.

use std::sync::Arc;

use documents::{Context, Doc, Document, Error, Namespace, Pipeline, Result, code, doc, fail};
use store::{Change, ChangeKind, Changes, Feed, Position};

use super::event::{self, Style};
use super::token::Token;
use crate::collection::names;
use crate::cursor::{Pause, Tail};
use crate::error::from_store;
use crate::fields::Fields;
use crate::plan::Interrupt;
use crate::read::Reader;
use crate::server::seq_of;

const ALLOWED_STAGES: [&str; 8] = [
    "$match",
    "$project",
    "$addFields",
    "$set",
    "$unset",
    "$replaceRoot",
    "$replaceWith",
    "$redact",
];

pub struct ChangeStream {
    reader: Reader,
    feed: Feed,
    /// Without a collection it is a database, and without either, all of them.
    database: Option<String>,
    collection: Option<String>,
    style: Style,
    pipeline: Option<Pipeline>,
    changes: Option<Changes>,
    place: Place,
    /// Where it was before the last event.
    previous: Place,
    interrupt: Interrupt,
}

#[derive(Clone, Copy)]
struct Place {
    position: Position,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Open,
    /// What it watches has gone, and the next event says so.
    Invalidated,
    Closed,
}

impl ChangeStream {
    /// `namespace` has an empty collection name for a whole database. `stages` follow
    /// `$changeStream`.
    pub fn open(
        reader: Reader,
        namespace: &Namespace,
        options: Doc,
        stages: Doc,
        context: &Context,
    ) -> Result<Self> {
        let Some(feed) = reader.server().collections.feed().cloned() else {
            fail!(40573, "Change streams are off, since --mongodb-change-retention is 0");
        };
        let mut options = Fields::of("$changeStream", options);
        let style = Style::parse(&mut options)?;
        let is_everything = options.boolean("allChangesForCluster")?.unwrap_or(false);
        let start = start(&mut options)?;
        options.finish()?;
        if is_everything && (namespace.database != "admin" || !namespace.collection.is_empty()) {
            fail!(
                code::INVALID_OPTIONS,
                "allChangesForCluster needs the database 'admin' and no collection"
            );
        }
        if !is_everything && names::is_internal(&namespace.database) {
            fail!(
                code::INVALID_NAMESPACE,
                "$changeStream may not be opened on the internal {} database",
                namespace.database
            );
        }
        let mut stage_names =
            stages.values().filter_map(|stage| Some(stage.as_document()?.first()?.0));
        let pipeline = Pipeline::parse(stages, context)?;
        if let Some(name) = stage_names.find(|name| !ALLOWED_STAGES.contains(name)) {
            fail!(code::ILLEGAL_OPERATION, "{name} is not permitted in a $changeStream pipeline");
        }
        let place = Place {
            position: start.map_or_else(|| feed.latest(), |token| token.position),
            state: State::Open,
        };
        let mut stream = Self {
            database: (!is_everything).then(|| namespace.database.clone()),
            collection: (!namespace.collection.is_empty()).then(|| namespace.collection.clone()),
            pipeline: (!stages.is_empty()).then_some(pipeline),
            changes: None,
            previous: place,
            interrupt: Interrupt::new(context),
            reader,
            feed,
            style,
            place,
        };
        stream.changes = Some(stream.read()?);
        if start.is_some_and(|token| !token.is_invalidation) && stream.resumes_at_its_end()? {
            stream.place.state = State::Invalidated;
        }
        Ok(stream)
    }

    fn read(&self) -> Result<Changes> {
        self.feed.read(self.place.position).map_err(|error| match error {
            store::Error::Trimmed => history_lost(),
            other => from_store(other),
        })
    }

    /// Whether the event that it resumes after is the one that ends it.
    fn resumes_at_its_end(&self) -> Result<bool> {
        let Position { seq, ordinal } = self.place.position;
        let before = match ordinal.checked_sub(1) {
            Some(ordinal) => Position { seq, ordinal },
            None => Position::after(seq.saturating_sub(1)),
        };
        let last = self
            .feed
            .read(before)
            .ok()
            .and_then(|mut changes| changes.next())
            .transpose()
            .map_err(from_store)?;
        Ok(last.is_some_and(|change| {
            change.position() == self.place.position && self.is_ended_by(&change)
        }))
    }

    fn watches(&self, database: &str, collection: Option<&str>) -> bool {
        self.database.as_ref().map_or(!names::is_internal(database), |own| own == database)
            && self.collection.as_ref().is_none_or(|own| Some(&**own) == collection)
    }

    /// Whether an announcement names what it watches, perhaps as the target of a rename.
    fn concerns(&self, change: &Change) -> bool {
        ["ns", "to"]
            .into_iter()
            .filter_map(|field| event::note(change).get(field).as_document())
            .any(|name| {
                self.watches(name.get("db").as_str().unwrap_or_default(), name.get("coll").as_str())
            })
    }

    fn is_ended_by(&self, change: &Change) -> bool {
        let ends = match event::note(change).get("operationType").as_str() {
            Some("drop" | "rename") => self.collection.is_some(),
            Some("dropDatabase") => self.database.is_some(),
            _ => false,
        };
        ends && self.concerns(change)
    }

    fn next_change(&mut self) -> Result<Option<Change>> {
        let mut changes = match self.changes.take() {
            Some(changes) => changes,
            None => self.read()?,
        };
        let change = changes.next().transpose().map_err(from_store)?;
        self.place.position = change.as_ref().map_or_else(|| changes.end(), Change::position);
        self.changes = change.is_some().then_some(changes);
        Ok(change)
    }

    fn next_event(&mut self) -> Result<Option<Document>> {
        if self.place.state == State::Invalidated {
            self.place.state = State::Closed;
            return Ok(Some(event::invalidation(self.token())));
        }
        while self.place.state == State::Open
            && let Some(change) = self.next_change()?
        {
            self.interrupt.poll()?;
            if change.kind() != ChangeKind::Announcement {
                if self.watches(change.namespace(), Some(change.name())) {
                    return self.style.of_row(&change, self.reader.server()).map(Some);
                }
            } else if self.concerns(&change)
                && let Some(event) = self.style.of_announcement(&change)
            {
                if self.is_ended_by(&change) {
                    self.place.state = State::Invalidated;
                }
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    fn transform(&self, event: Document) -> Result<Option<Document>> {
        let Some(pipeline) = &self.pipeline else { return Ok(Some(event)) };
        let input = Box::new(std::iter::once(Ok(event.into())));
        let namespace = names::namespace(self.database.as_deref().unwrap_or("admin"), "");
        let row = pipeline
            .run_on(input, &namespace, Arc::new(self.reader.clone()))?
            .next()
            .transpose()?;
        let token = self.token().to_document();
        if row.as_ref().is_some_and(|row| {
            row.document.as_doc().get("_id").as_document() != Some(token.as_doc())
        }) {
            fail!(
                code::CHANGE_STREAM_FATAL_ERROR,
                "The pipeline changed an event's _id, without which the stream could not resume"
            );
        }
        Ok(row.map(|row| row.document))
    }

    fn token(&self) -> Token {
        Token { position: self.place.position, is_invalidation: self.place.state == State::Closed }
    }
}

fn start(options: &mut Fields) -> Result<Option<Token>> {
    let resume_after = options.document("resumeAfter")?.map(Token::parse).transpose()?;
    let start_after = options.document("startAfter")?.map(Token::parse).transpose()?;
    let before = |time| Token::at(Position::after(seq_of(time).saturating_sub(1)));
    match (resume_after, start_after, options.timestamp("startAtOperationTime")?.map(before)) {
        (Some(token), ..) if token.is_invalidation => {
            fail!(
                code::INVALID_RESUME_TOKEN,
                "resumeAfter cannot take an invalidate event's token: use startAfter"
            );
        }
        (token, None, None) | (None, token, None) | (None, None, token) => Ok(token),
        _ => fail!(40674, "Only one type of resume option is allowed, but multiple were found."),
    }
}

fn history_lost() -> Error {
    let message =
        "The change stream cannot resume: its place is older than --mongodb-change-retention";
    let labels: documents::ArrayBuilder = ["NonResumableChangeStreamError"].into_iter().collect();
    let extra = doc! { "errorLabels": documents::Value::Array(labels.finish().as_doc()) };
    Error::new(code::CHANGE_STREAM_HISTORY_LOST, message).with_extra(extra)
}

impl Tail for ChangeStream {
    fn next(&mut self) -> Result<Option<Document>> {
        self.previous = self.place;
        while let Some(event) = self.next_event()? {
            if let Some(event) = self.transform(event)? {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    fn unread(&mut self) {
        (self.place, self.changes) = (self.previous, None);
    }

    fn is_closed(&self) -> bool {
        self.place.state == State::Closed
    }

    fn more(&self) -> Option<Pause> {
        let (feed, position) = (self.feed.clone(), self.place.position);
        Some(Box::pin(async move { feed.wait(position).await }))
    }

    fn resume_token(&self) -> Option<Document> {
        Some(self.token().to_document())
    }
}
