//! Guards the library's reading of a compressed transaction.

use std::io::{self, BufRead, Read};

use mysql_async::binlog::EventType;
use mysql_async::binlog::events::{BinlogEventHeader, Event, TransactionPayloadEvent};
use mysql_common::io::ParseBuf;

/// Whether this is a compressed transaction in which an event has another length than it claims.
/// The library hands over the transaction first, and would panic on reaching that event.
pub fn has_wrong_length(event: &Event) -> bool {
    // The library passes over a transaction that it cannot unpack, and the decoder reports that.
    event.header().event_type_raw() == EventType::TRANSACTION_PAYLOAD_EVENT as u8
        && find_wrong_length(event).unwrap_or(false)
}

fn find_wrong_length(event: &Event) -> io::Result<bool> {
    let payload: TransactionPayloadEvent = event.read_event()?;
    let mut events = payload.decompressed()?;
    let mut header = Vec::new();
    while !events.fill_buf()?.is_empty() {
        header.clear();
        events.by_ref().take(BinlogEventHeader::LEN as u64).read_to_end(&mut header)?;
        let Ok(header) = ParseBuf(&header).parse::<BinlogEventHeader>(()) else { return Ok(true) };
        let len = u64::from(header.event_size()).checked_sub(BinlogEventHeader::LEN as u64);
        let Some(len) = len else { return Ok(true) };
        if io::copy(&mut events.by_ref().take(len), &mut io::sink())? < len {
            return Ok(true);
        }
    }
    Ok(false)
}
