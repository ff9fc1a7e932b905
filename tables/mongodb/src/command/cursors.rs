//! `getMore` and `killCursors`.

use std::time::Duration;

use documents::{Builder, Result, Value, code, fail};

use super::call::{Call, Wait};
use crate::collection::names;
use crate::cursor::{Cursor, Owner, Source};
use crate::fields::{Fields, wrong_type};

const DEFAULT_WAIT: Duration = Duration::from_secs(1);

pub fn get_more(call: &mut Call, out: &mut Builder) -> Result<()> {
    let id = Fields::only("getMore", call.subject).required("getMore", long)?;
    let collection =
        names::collection_name(call.fields.required("collection", Fields::string)?.into())?;
    let size = call.fields.count("batchSize")?.filter(|size| *size > 0).unwrap_or(u64::MAX);
    // Another member of a replica set would say which election it knows of.
    long(&mut call.fields, "term")?;
    call.fields.finish()?;
    let namespace = [call.common.database, ".", collection].concat();

    let cursors = &call.server.cursors;
    let mut cursor;
    (cursor, call.operation) =
        cursors.take(id, |owner| check_owner(call, owner, id, &namespace))?;
    if call.common.max_time.is_some() && more(&cursor).is_none() {
        cursors.give_back(id, cursor);
        fail!(
            code::BAD_VALUE,
            "cannot set maxTimeMS on getMore command for a non-awaitData cursor"
        );
    }
    let filled = check_collection(call, &cursor).and_then(|()| {
        call.perform(cursor.is_short(size), |_| {
            out.document("cursor", |out| {
                let (count, is_over) = cursor.fill("nextBatch", size, out)?;
                out.push("id", if is_over { 0 } else { id }).push("ns", &namespace);
                Ok((count, is_over))
            })
        })
    });
    let Ok((count, false)) = filled else {
        cursors.kill(id, |_| true);
        return filled.map(drop);
    };
    let most = call.common.max_time.unwrap_or(DEFAULT_WAIT).saturating_sub(call.waited);
    if count == 0 && !most.is_zero() {
        call.wait = more(&cursor).map(|until| Wait { until, most });
    }
    cursors.give_back(id, cursor);
    Ok(())
}

fn more(cursor: &Cursor) -> Option<crate::cursor::Pause> {
    if let Source::Tail(tail) = &cursor.source { tail.more() } else { None }
}

fn long(fields: &mut Fields, name: &str) -> Result<Option<i64>> {
    fields.typed(
        name,
        "long",
        |value| if let Value::Long(number) = value { Some(number) } else { None },
    )
}

fn check_owner(call: &Call, owner: &Owner, id: i64, namespace: &str) -> Result<()> {
    if owner.user.as_ref() != call.client.user() {
        fail!(code::UNAUTHORIZED, "cursor id {id} was not created by the authenticated user");
    }
    if owner.namespace != namespace {
        fail!(
            code::UNAUTHORIZED,
            "Requested getMore on namespace '{namespace}', but cursor belongs to {}",
            owner.namespace
        );
    }
    let (code, difference) = match (
        &owner.session,
        &call.common.session,
        owner.transaction,
        call.scope.transaction_number(),
    ) {
        (None, Some(_), ..) => (50736, "outside any session"),
        (Some(_), None, ..) => (50737, "in a session"),
        (own, given, ..) if own != given => (50738, "in another session"),
        (.., None, Some(_)) => (50739, "outside any transaction"),
        (.., Some(_), None) => (50740, "in a transaction"),
        (.., own, given) if own != given => (50741, "in another transaction"),
        _ => return Ok(()),
    };
    fail!(code, "Cannot run getMore on cursor {id}, which was created {difference}")
}

fn check_collection(call: &Call, cursor: &Cursor) -> Result<()> {
    let Some(old) = cursor.table.as_ref().filter(|table| !table.is_current()) else {
        return Ok(());
    };
    match call.server.collections.by_id(old.id()) {
        Some(now) if names::of_table(&now) == names::of_table(old) => Ok(()),
        _ => fail!(
            code::QUERY_PLAN_KILLED,
            "the collection {} was dropped or renamed",
            names::of_table(old)
        ),
    }
}

pub fn kill_cursors(call: &mut Call, out: &mut Builder) -> Result<()> {
    call.namespace()?;
    let mut ids = Vec::new();
    for (place, id) in call.fields.required("cursors", Fields::array)?.iter() {
        match id {
            Value::Long(id) => ids.push(id),
            Value::Null => {}
            _ => return Err(wrong_type("killCursors.cursors", place, id, "long")),
        }
    }
    call.fields.finish()?;
    let is_own = |owner: &Owner| owner.user.as_ref() == call.client.user();
    let (killed, missing): (Vec<i64>, Vec<i64>) =
        ids.into_iter().partition(|id| call.server.cursors.kill(*id, is_own));
    let lists = [
        ("cursorsKilled", killed),
        ("cursorsNotFound", missing),
        ("cursorsAlive", vec![]),
        ("cursorsUnknown", vec![]),
    ];
    lists.into_iter().for_each(|(name, ids)| out.array(name, |out| out.extend(ids)));
    Ok(())
}
