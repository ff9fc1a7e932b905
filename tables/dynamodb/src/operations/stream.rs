//! DynamoDB Streams. A stream is one of the store's feeds, shown as a single shard.

use serde_json::json;
use store::{Change, ChangeKind, Feed, Micros, Position};

use super::describe::{LIST_LIMIT, cut_to_limit, key_schema, seconds};
use crate::api::{Api, Call, arn_path};
use crate::error::{Error, Fault, Result, invalid};
use crate::json::Writer;
use crate::request::constraints::{Rule::*, *};
use crate::schema::{SECOND, Stream};
use crate::value::Item;

const MAX_RECORDS: i64 = 1000;
const PAGE_BYTES: usize = 1024 * 1024;
const ITERATOR_LIFE: Micros = 15 * 60 * SECOND;

const ARN: Field = ("StreamArn", &[Required, MinLength(37), MaxLength(1024)]);
const ITERATOR_TYPE: Field = (
    "ShardIteratorType",
    &[Required, OneOf(&["TRIM_HORIZON", "LATEST", "AT_SEQUENCE_NUMBER", "AFTER_SEQUENCE_NUMBER"])],
);
const GET_RECORDS: &[Field] =
    &[("ShardIterator", &[Required]), ("Limit", &[AtLeast(1), AtMost(MAX_RECORDS)])];

pub fn list(call: &mut Call) -> Result<()> {
    check(call.request, &[LIST_LIMIT, ("TableName", NAME)])?;
    let (api, table) = (call.api, call.request.text("TableName")?);
    let after = call.request.text_or_empty("ExclusiveStartStreamArn")?;
    let mut streams = Stream::all(&api.catalog)?;
    streams.retain(|stream| {
        table.is_none_or(|table| table == stream.table)
            && !stream.has_lapsed(api.store.now())
            && *api.arn(&stream.path()) > *after
    });
    if let Some(last) = cut_to_limit(call, &mut streams)? {
        call.out.key("LastEvaluatedStreamArn").text(&api.arn(&last.path()));
    }
    call.out.key("Streams").objects(&streams, |out, stream| {
        out.key("StreamArn").text(&api.arn(&stream.path()));
        out.key("StreamLabel").text(&stream.label());
        out.key("TableName").text(&stream.table);
    });
    Ok(())
}

pub fn describe(call: &mut Call) -> Result<()> {
    check(call.request, &[ARN, LIST_LIMIT])?;
    let (stream, feed) = open(call.api, call.request.text_or_empty("StreamArn")?)?;
    let first = Position { seq: stream.created as u64, ordinal: 0 }.max(feed.oldest());
    let mut range = json!({ "StartingSequenceNumber": sequence_number(first) });
    if let Some(closed) = stream.closed {
        let last = feed.newest().max(Position::after(closed as u64));
        range["EndingSequenceNumber"] = sequence_number(last).into();
    }
    // The one shard has no children, and none comes after it.
    let shard = shard_id(&stream);
    let listed = call.request.text_or_empty("ExclusiveStartShardId")? < shard.as_str()
        && !call.request.has("ShardFilter");
    let shards = listed.then(|| json!({ "ShardId": shard, "SequenceNumberRange": range }));
    call.out.key("StreamDescription").tree(&json!({
        "StreamArn": call.api.arn(&stream.path()),
        "StreamLabel": stream.label(),
        "StreamStatus": if stream.closed.is_some() { "DISABLED" } else { "ENABLED" },
        "StreamViewType": stream.view.name(),
        "CreationRequestDateTime": seconds(stream.created),
        "TableName": stream.table,
        "KeySchema": key_schema(&stream.key),
        "Shards": shards.as_slice(),
    }));
    Ok(())
}

pub fn shard_iterator(call: &mut Call) -> Result<()> {
    let request = call.request;
    check(request, &[ARN, ("ShardId", &[Required]), ITERATOR_TYPE])?;
    let (stream, feed) = open(call.api, request.text_or_empty("StreamArn")?)?;
    if request.text_or_empty("ShardId")? != shard_id(&stream) {
        let message = "Requested resource not found: Shard does not exist";
        return Err(Fault::ResourceNotFound.saying(message));
    }
    let kind = request.text_or_empty("ShardIteratorType")?;
    let number = request.text("SequenceNumber")?.map(parse_sequence_number).transpose()?;
    let after = match (kind, number) {
        ("TRIM_HORIZON", None) => None,
        ("LATEST", None) => Some(feed.latest()),
        ("AFTER_SEQUENCE_NUMBER", Some(position)) => Some(position),
        ("AT_SEQUENCE_NUMBER", Some(position)) => Some(just_before(position)),
        (_, None) => return Err(invalid!("A SequenceNumber is required for {kind}")),
        (_, Some(_)) => return Err(invalid!("A SequenceNumber cannot be given for {kind}")),
    };
    if let Some(position) = after {
        feed.read(position)?;
    }
    call.out.key("ShardIterator").text(&Cursor::text(call.api, &stream, after));
    Ok(())
}

pub fn records(call: &mut Call) -> Result<()> {
    let (api, request) = (call.api, call.request);
    check(request, GET_RECORDS)?;
    let cursor = Cursor::parse(request.text_or_empty("ShardIterator")?)
        .ok_or_else(|| invalid!("Invalid ShardIterator"))?;
    if api.store.now().saturating_sub(cursor.issued) > ITERATOR_LIFE {
        return Err(Fault::ExpiredIterator.saying("The shard iterator has expired"));
    }
    let (stream, feed) = open(api, cursor.arn)?;
    let mut changes = feed.read(cursor.after.unwrap_or_else(|| feed.oldest()))?;

    let (mut room, mut bytes) = (request.integer("Limit")?.unwrap_or(MAX_RECORDS), 0);
    let stopped_at = call.out.key("Records").list(|out| {
        for change in changes.by_ref() {
            let change = change?;
            bytes += out.object(|out| write_record(api, &stream, &change, out))?;
            room -= 1;
            if room == 0 || bytes >= PAGE_BYTES {
                return Ok(Some(change.position()));
            }
        }
        Ok::<_, Error>(None)
    })?;
    // A closed shard may have changes that are not synced yet, and so were not read.
    let is_drained = stream.closed.is_some() && changes.end() >= feed.newest();
    if let Some(next) = stopped_at.or((!is_drained).then(|| changes.end())) {
        call.out.key("NextShardIterator").text(&Cursor::text(api, &stream, Some(next)));
    }
    Ok(())
}

/// Gives the record's size.
fn write_record(api: &Api, stream: &Stream, change: &Change, out: &mut Writer) -> Result<usize> {
    let position = change.position();
    out.key("awsRegion").text(&api.region);
    out.key("eventID").text(&format!("{:024x}{:08x}", position.seq, position.ordinal));
    out.key("eventName").text(match change.kind() {
        ChangeKind::Insert => "INSERT",
        ChangeKind::Delete => "REMOVE",
        _ => "MODIFY",
    });
    out.key("eventSource").text("aws:dynamodb");
    out.key("eventVersion").text("1.1");
    if change.expired() {
        let identity = json!({ "PrincipalId": "dynamodb.amazonaws.com", "Type": "Service" });
        out.key("userIdentity").tree(&identity);
    }
    let keys = stream.key.decode(change.key())?;
    out.key("dynamodb").object(|out| {
        let mut size = keys.as_item().size();
        out.key("Keys").item(keys.as_item());
        for (name, image) in [("NewImage", change.new_data()), ("OldImage", change.old_data())] {
            if let Some(item) = image.map(Item::stored).transpose()? {
                size += item.size();
                out.key(name).item(item);
            }
        }
        out.key("ApproximateCreationDateTime").count((position.seq / SECOND as u64) as usize);
        out.key("SequenceNumber").text(&sequence_number(position));
        out.key("SizeBytes").count(size);
        out.key("StreamViewType").text(stream.view.name());
        Ok(size)
    })
}

fn open(api: &Api, arn: &str) -> Result<(Stream, Feed)> {
    let path = arn_path(arn)?.ok_or_else(|| invalid!("Invalid StreamArn"))?;
    Stream::find(&api.catalog, path, api.store.now())?.zip(api.catalog.feed(path)).ok_or_else(
        || {
            let message = format!("Requested resource not found: Stream: {arn} not found");
            Fault::ResourceNotFound.saying(message)
        },
    )
}

fn shard_id(stream: &Stream) -> String {
    format!("shardId-{:020}-00000000", stream.created / 1000)
}

/// Of fixed width, so that it sorts alike as a number and as text.
fn sequence_number(position: Position) -> String {
    format!("{:020}{:010}", position.seq, position.ordinal)
}

fn parse_sequence_number(text: &str) -> Result<Position> {
    let parse = || {
        let (seq, ordinal) = text.split_at_checked(text.len().checked_sub(10)?)?;
        Some(Position { seq: seq.parse().ok()?, ordinal: ordinal.parse().ok()? })
    };
    parse().ok_or_else(|| invalid!("Invalid SequenceNumber: {text}"))
}

fn just_before(position: Position) -> Position {
    match position.ordinal {
        0 => Position::after(position.seq.saturating_sub(1)),
        // No change has this place. It is the start that DescribeStream gives once trimmed.
        u32::MAX => position,
        ordinal => Position { ordinal: ordinal - 1, ..position },
    }
}

/// A shard iterator. It holds all its own state, and so survives a restart.
struct Cursor<'a> {
    arn: &'a str,
    /// None for the oldest record, wherever that is by the time it is read.
    after: Option<Position>,
    issued: Micros,
}

impl Cursor<'_> {
    fn text(api: &Api, stream: &Stream, after: Option<Position>) -> String {
        let after = after.map(sequence_number).unwrap_or_default();
        format!("{}|1|{after}|{}", api.arn(&stream.path()), api.store.now())
    }

    fn parse(text: &str) -> Option<Cursor<'_>> {
        let [arn, "1", after, issued] = text.splitn(4, '|').collect::<Vec<_>>()[..] else {
            return None;
        };
        let after = if after.is_empty() { None } else { Some(parse_sequence_number(after).ok()?) };
        Some(Cursor { arn, after, issued: issued.parse().ok()? })
    }
}
