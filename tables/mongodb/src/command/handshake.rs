//! How a driver learns what the server is, and logs in.

use documents::{Builder, Doc, MAX_DOCUMENT_BYTES, Result, Value, code, doc, fail};

use super::call::{Call, MAX_STATEMENTS, Wait};
use crate::connection::Login;
use crate::fields::Fields;
use crate::scram::{self, MECHANISM};
use crate::server::{WIRE_VERSION, cluster_time};
use crate::session::SESSION_LIFETIME;
use crate::wire::MAX_MESSAGE_BYTES;

/// A monitor that has hung up is noticed only when it is answered.
const MAX_AWAIT_MILLIS: u64 = 60_000;
/// The first term's. The one member is never elected again.
const ELECTION_ID: [u8; 12] = [0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 1];

/// Drivers add fields to it as they please, so unknown ones are let pass. Neither compression nor
/// a speculative login is taken up, which the protocol allows.
pub fn hello(call: &mut Call, out: &mut Builder) -> Result<()> {
    if call.fields.flag("loadBalanced")? == Some(true) {
        fail!(code::COMMAND_NOT_SUPPORTED, "larder does not support the option 'loadBalanced'");
    }
    await_change(call)?;
    let server = call.server;
    out.push(if call.name == "hello" { "isWritablePrimary" } else { "ismaster" }, true);
    out.push("helloOk", call.fields.flag("helloOk")?.filter(|is_asked| *is_asked));
    out.push(
        "topologyVersion",
        &doc! { "processId": Value::ObjectId(server.process_id), "counter": 0i64 },
    );
    if let Some(name) = &server.options.mongodb_replica_set {
        let (me, seq) = (own_address(call), server.store().snapshot().seq());
        let (time, date) = (
            doc! { "ts": Value::Timestamp(cluster_time(seq)), "t": 1i64 },
            Value::Date((seq / 1000).cast_signed()),
        );
        out.array("hosts", |hosts| _ = hosts.push(&me));
        out.push("setName", name)
            .push("setVersion", 1)
            .push("secondary", false)
            .push("primary", &me)
            .push("me", &me);
        out.push("electionId", Value::ObjectId(ELECTION_ID));
        out.push("lastWrite", &doc! { "opTime": &time, "lastWriteDate": date, "majorityOpTime": &time, "majorityWriteDate": date });
    }
    out.push("maxBsonObjectSize", MAX_DOCUMENT_BYTES as i32)
        .push("maxMessageSizeBytes", MAX_MESSAGE_BYTES as i32);
    out.push("maxWriteBatchSize", MAX_STATEMENTS as i32)
        .push("localTime", Value::Date(server.now_millis()));
    out.push("logicalSessionTimeoutMinutes", (SESSION_LIFETIME.as_secs() / 60) as i32);
    out.push("connectionId", Value::integer(call.client.id.cast_signed()));
    out.push("minWireVersion", 0).push("maxWireVersion", WIRE_VERSION).push("readOnly", false);
    let is_name = |user: Value| matches!(user, Value::String(_) | Value::Document(_)).then_some(());
    // It is the same for any name, so that it does not tell who exists.
    if call.fields.typed("saslSupportedMechs", "[string, object]", is_name)?.is_some()
        && server.users.is_some()
    {
        out.array("saslSupportedMechs", |mechanisms| _ = mechanisms.push(MECHANISM));
    }
    Ok(())
}

/// A monitor asks to be answered when the topology changes. It never does, so its time runs out.
fn await_change(call: &mut Call) -> Result<()> {
    let (known, millis) =
        (call.fields.document("topologyVersion")?, call.fields.count("maxAwaitTimeMS")?);
    let (known, millis) = match (known, millis) {
        (None, None) => return Ok(()),
        (Some(known), Some(millis)) => (known, millis),
        _ => fail!(
            31368,
            "A request must have both 'topologyVersion' and 'maxAwaitTimeMS', or neither"
        ),
    };
    let is_current =
        matches!(known.get("processId"), Value::ObjectId(id) if id == call.server.process_id);
    if is_current && call.waited.is_zero() {
        let most = std::time::Duration::from_millis(millis.min(MAX_AWAIT_MILLIS));
        call.wait = Some(Wait { until: Box::pin(std::future::pending()), most });
    }
    Ok(())
}

pub fn own_address(call: &Call) -> String {
    let mut local = call.client.local;
    local.set_ip(local.ip().to_canonical());
    call.server.options.mongodb_advertise.clone().unwrap_or_else(|| local.to_string())
}

pub fn ping(call: &mut Call, _: &mut Builder) -> Result<()> {
    call.fields.finish()
}

pub fn whats_my_uri(call: &mut Call, out: &mut Builder) -> Result<()> {
    out.push("you", &call.client.peer.to_string());
    Ok(())
}

pub fn sasl_start(call: &mut Call, out: &mut Builder) -> Result<()> {
    let mechanism = call.fields.required("mechanism", Fields::string)?;
    let Some(users) = &call.server.users else {
        fail!(
            code::AUTHENTICATION_FAILED,
            "Authentication failed: this server has no users, and needs no login"
        );
    };
    if mechanism != MECHANISM {
        fail!(
            code::MECHANISM_UNAVAILABLE,
            "larder does not support the mechanism {mechanism}: use {MECHANISM}"
        );
    }
    let (challenge, answer) = users.challenge(payload(call)?)?;
    call.client.login = Login::Challenged(challenge);
    write_step(false, &answer, out);
    Ok(())
}

/// The exchange always ends with the server's proof, as `skipEmptyExchange` asks. A client that
/// goes on to the empty step is answered too.
pub fn sasl_continue(call: &mut Call, out: &mut Builder) -> Result<()> {
    let payload = payload(call)?;
    if call.client.user().is_some() && payload.is_empty() {
        write_step(true, "", out);
        return Ok(());
    }
    let (Login::Challenged(challenge), Some(users)) =
        (std::mem::replace(&mut call.client.login, Login::None), &call.server.users)
    else {
        fail!(code::PROTOCOL_ERROR, "No SASL session state found");
    };
    let (name, proof) = users.verify(challenge, payload)?;
    call.client.login =
        Login::User { name: name.into(), database: call.common.database.to_owned() };
    write_step(true, &proof, out);
    Ok(())
}

fn payload<'a>(call: &mut Call<'a>) -> Result<&'a [u8]> {
    if let Value::Binary(_, bytes) = call.fields.take("payload") {
        Ok(bytes)
    } else {
        Err(scram::failed())
    }
}

fn write_step(is_done: bool, payload: &str, out: &mut Builder) {
    out.push("conversationId", 1)
        .push("done", is_done)
        .push("payload", Value::Binary(0, payload.as_bytes()));
}

pub fn logout(call: &mut Call, _: &mut Builder) -> Result<()> {
    call.client.login = Login::None;
    Ok(())
}

/// Every user may do everything, which MongoDB calls the role `root`.
pub fn connection_status(call: &mut Call, out: &mut Builder) -> Result<()> {
    let shows_privileges = call.fields.flag("showPrivileges")?.unwrap_or(false);
    call.fields.finish()?;
    let user = match &call.client.login {
        Login::User { name, database } => Some(doc! { "user": &**name, "db": database }),
        _ => None,
    };
    out.document("authInfo", |out| {
        out.array("authenticatedUsers", |users| users.extend(&user));
        out.array("authenticatedUserRoles", |roles| {
            roles.extend(&user.map(|_| doc! { "role": "root", "db": "admin" }))
        });
        out.push(
            "authenticatedUserPrivileges",
            shows_privileges.then_some(Value::Array(Doc::EMPTY)),
        );
    });
    Ok(())
}
