//! A consumer's changes to its group. They depend on the clock, so each is logged as a command that
//! does not.

use collections::stream::{Consumer, Group, StreamId};
use keyspace::{Edit, Event};

/// A consumer at work in its group.
pub struct Visit<'a, 'e> {
    pub group: &'a mut Group,
    edit: &'a mut Edit<'e>,
    names: Names<'a>,
}

#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub key: &'a [u8],
    pub group: &'a [u8],
    pub consumer: &'a [u8],
}

impl<'a, 'e> Visit<'a, 'e> {
    /// Notes that the consumer was seen, and creates it if it is new.
    pub fn begin(group: &'a mut Group, edit: &'a mut Edit<'e>, names: Names<'a>) -> Self {
        if group.see_consumer(names.consumer, edit.now()) {
            edit.changed_unseen(1);
            edit.notify(Event::stream("xgroup-createconsumer"));
            edit.log(&[b"XGROUP", &b"CREATECONSUMER"[..], names.key, names.group, names.consumer]);
        }
        Self { group, edit, names }
    }

    pub fn now(&self) -> i64 {
        self.edit.now()
    }

    pub fn consumer(&self) -> &Consumer {
        self.group.consumer(self.names.consumer).expect("the visit began with it")
    }

    /// Makes `id` pending for the consumer.
    pub fn assign(&mut self, id: StreamId, delivered_at: i64, deliveries: i64) {
        let Names { key, group, consumer } = self.names;
        self.group.assign(id, consumer, delivered_at, deliveries);
        self.edit.changed_unseen(1);
        if self.edit.is_logging() {
            let (id, last_id) = (id.text(), self.group.last_id.text());
            let (mut time, mut count) = (itoa::Buffer::new(), itoa::Buffer::new());
            #[rustfmt::skip]
            self.edit.log(&[
                b"XCLAIM", key, group, consumer, b"0", id.as_ref(),
                b"TIME", time.format(delivered_at).as_bytes(),
                b"RETRYCOUNT", count.format(deliveries).as_bytes(),
                b"FORCE", b"JUSTID", b"LASTID", last_id.as_ref(),
            ]);
        }
    }

    /// Delivers a pending message once more.
    pub fn redeliver(&mut self, id: StreamId) {
        let deliveries = self.group.pending(id).map_or(0, |pending| pending.deliveries);
        self.assign(id, self.now(), deliveries.saturating_add(1));
    }

    /// Notes that the consumer was given a message that it did not have.
    pub fn mark_active(&mut self) {
        let now = self.now();
        if let Some(consumer) = self.group.consumer_mut(self.names.consumer) {
            consumer.active_at = Some(now);
        }
    }

    /// Drops a pending ID whose message is gone.
    pub fn forget(&mut self, id: StreamId) {
        if self.group.acknowledge(id) {
            self.edit.changed_unseen(1);
            self.edit.log(&[b"XACK", self.names.key, self.names.group, id.text().as_ref()]);
        }
    }

    /// Records how far the group has now read.
    pub fn save_position(&mut self) {
        self.edit.changed_unseen(1);
        if self.edit.is_logging() {
            let Names { key, group, .. } = self.names;
            let (id, mut digits) = (self.group.last_id.text(), itoa::Buffer::new());
            let read =
                digits.format(self.group.entries_read.map_or(-1, u64::cast_signed)).as_bytes();
            self.edit.log(&[
                &b"XGROUP"[..],
                b"SETID",
                key,
                group,
                id.as_ref(),
                b"ENTRIESREAD",
                read,
            ]);
        }
    }
}
