//! Commands that end transactions and sessions.

use documents::{Builder, Doc, Result, Value, code, doc, fail};
use foldhash::HashSet;
use store::Transaction;

use super::call::Call;
use crate::error::from_store;
use crate::fields::Fields;
use crate::session::{SESSION_LIFETIME, Session, SessionId};
use crate::write::{Outcome, recall};

/// The statement number under which a commit leaves its receipt.
const COMMIT: u32 = u32::MAX;

/// The session and number of the transaction that is to end.
fn ending<'a>(call: &mut Call<'a>) -> Result<(&'a mut Session, &'a SessionId, i64)> {
    call.fields.document("recoveryToken")?;
    call.fields.finish()?;
    match (call.ending.take(), &call.common.session, call.common.number) {
        (Some(session), Some(id), Some(number)) => Ok((session, id, number)),
        _ => fail!(code::COMMAND_FAILED, "{} must be run within a transaction", call.name),
    }
}

pub fn commit_transaction(call: &mut Call, _: &mut Builder) -> Result<()> {
    let ((session, id, number), server) = (ending(call)?, call.server);
    let commit = |mut transaction: Transaction| -> store::Result<()> {
        if transaction.has_writes() {
            let receipt = Outcome::default().to_receipt(number);
            transaction.remember(
                server.collections.receipts(),
                &id.receipt_key(COMMIT),
                &receipt,
                SESSION_LIFETIME,
            )?;
        }
        transaction.commit().map(drop)
    };
    match session.commit(number, |transaction| commit(transaction).map_err(from_store)) {
        // After a restart, only the receipt knows. Without it, the driver would run it all again.
        Err(error) if error.code() == code::NO_SUCH_TRANSACTION => {
            match recall(server, id, COMMIT)? {
                Some((committed, _)) if committed == number => Ok(()),
                _ => Err(error),
            }
        }
        result => result,
    }
}

pub fn abort_transaction(call: &mut Call, _: &mut Builder) -> Result<()> {
    let (session, _, number) = ending(call)?;
    session.transaction(number)?;
    session.abort();
    Ok(())
}

/// A session needs no starting: the server meets it with its first transaction or retryable write.
pub fn start_session(_: &mut Call, out: &mut Builder) -> Result<()> {
    out.push("id", &doc! { "id": Value::Binary(4, uuid::Uuid::new_v4().as_bytes()) });
    out.push("timeoutMinutes", (SESSION_LIFETIME.as_secs() / 60) as i32);
    Ok(())
}

fn listed<'a>(call: &Call<'a>) -> Result<impl Iterator<Item = Doc<'a>> + use<'a>> {
    call.fields.finish()?;
    let mut subject = Fields::only(call.name, call.subject);
    Ok(subject.required(call.name, Fields::documents)?.values().filter_map(Value::as_document))
}

fn listed_sessions(call: &Call) -> Result<HashSet<SessionId>> {
    listed(call)?.map(|lsid| SessionId::parse(lsid, call.client.user())).collect()
}

fn end(call: &Call, is_ended: impl Fn(&SessionId) -> bool) {
    call.server.cursors.kill_all(|owner| owner.session.as_ref().is_some_and(&is_ended));
    call.server.sessions.end(&is_ended);
}

pub fn refresh_sessions(call: &mut Call, _: &mut Builder) -> Result<()> {
    let ids = listed_sessions(call)?;
    ids.iter().for_each(|id| call.server.sessions.refresh(id));
    call.server.cursors.refresh(|owner| owner.session.as_ref().is_some_and(|id| ids.contains(id)));
    Ok(())
}

pub fn end_sessions(call: &mut Call, _: &mut Builder) -> Result<()> {
    let ids = listed_sessions(call)?;
    end(call, |id| ids.contains(id));
    Ok(())
}

/// An empty list stands for all of the user's own.
pub fn kill_sessions(call: &mut Call, _: &mut Builder) -> Result<()> {
    let ids = listed_sessions(call)?;
    end(call, |id| ids.contains(id) || (ids.is_empty() && id.user.as_ref() == call.client.user()));
    Ok(())
}

/// An empty list stands for all users.
pub fn kill_all_sessions(call: &mut Call, _: &mut Builder) -> Result<()> {
    let mut names = Vec::new();
    for user in listed(call)? {
        let mut fields = Fields::of("killAllSessions", user);
        names.push(fields.required("user", Fields::string)?);
        fields.required("db", Fields::string)?;
        fields.finish()?;
    }
    end(call, |id| {
        names.is_empty() || id.user.as_deref().is_some_and(|name| names.contains(&name))
    });
    Ok(())
}
