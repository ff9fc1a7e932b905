//! The only way in which other threads reach a worker's connections.

use std::mem::take;

use net::ConnId;
use resp::Reply;

use super::Worker;
use crate::client::Client;
use crate::connection::Connection;
use crate::push::{Push, Recipients};
use crate::shared::Shared;

type Visitor = dyn FnOnce(&mut Worker, &mut Connection) + Send;

pub enum Mail {
    Task(Box<dyn FnOnce(&mut Worker) + Send>),
    /// Work on one connection. It is dropped if the connection has closed.
    Visit(ConnId, Box<Visitor>),
    Push(Push),
}

impl Worker {
    #[inline(always)]
    pub(super) fn read_mail(&mut self) {
        if self.shared.workers[self.index].mailbox.has_mail() || !self.mail.is_empty() {
            self.open_mail();
        }
    }

    fn collect_mail(&mut self) {
        let mut arrived = Vec::new();
        self.shared.workers[self.index].mailbox.take(&mut arrived);
        self.mail.extend(arrived);
    }

    fn open_mail(&mut self) {
        self.collect_mail();
        let mut left = self.mail.len();
        while left > 0
            && let Some(mail) = self.mail.pop_front()
        {
            left -= 1;
            self.mail_searched = None;
            match mail {
                Mail::Task(task) => task(self),
                Mail::Visit(id, _) if self.running.contains(&id) => self.mail.push_back(mail),
                Mail::Visit(id, visit) => _ = self.with_connection(id, visit),
                Mail::Push(first) => {
                    let run = self.take_run(first, left);
                    left -= run.len() - 1;
                    match &run[0].to {
                        Recipients::One(id) => self.deliver(*id, &run),
                        Recipients::Many(ids) => ids.iter().for_each(|id| self.deliver(*id, &run)),
                    }
                }
            }
        }
    }

    /// The pushes at the head of the mail that go to the same connections, each of which can then
    /// be visited once for all of them.
    fn take_run(&mut self, first: Push, most: usize) -> Vec<Push> {
        let mut run = vec![first];
        while run.len() <= most.min(64)
            && let Some(Mail::Push(next)) = self.mail.pop_front_if(
                |mail| matches!(mail, Mail::Push(next) if next.to.is_same(&run[0].to)),
            )
        {
            run.push(next);
        }
        run
    }

    fn deliver(&mut self, id: ConnId, run: &[Push]) {
        let due = run.iter().filter(|push| !push.served.contains(&id));
        if self.running.contains(&id) {
            let alone = |push: &Push| Push {
                frame: push.frame.clone(),
                to: Recipients::One(id),
                served: Default::default(),
            };
            return self.mail.extend(due.map(alone).map(Mail::Push));
        }
        self.with_connection(id, |worker, conn| {
            let mut reply = take(&mut worker.reply);
            reply.protocol = conn.protocol;
            due.for_each(|push| push.frame.write(conn, &mut reply));
            worker.send(conn, &mut reply.output);
            worker.reply = reply;
        });
    }

    /// Writes the pushes that wait for a running connection, so that they precede its next reply.
    pub fn receive_pushes(&mut self, conn: &Connection, reply: &mut Reply) {
        self.collect_mail();
        let searched =
            self.mail_searched.filter(|(id, _)| *id == conn.id).map_or(0, |(_, len)| len);
        for mail in self.mail.range_mut(searched..) {
            if let Mail::Push(push) = mail
                && push.is_due_to(conn.id)
            {
                push.frame.write(conn, reply);
                push.served.push(conn.id);
            }
        }
        self.mail_searched = Some((conn.id, self.mail.len()));
    }
}

impl Shared {
    /// Has the client's worker run `visit` on its connection, between two of its commands.
    pub fn visit(
        &self,
        client: &Client,
        visit: impl FnOnce(&mut Worker, &mut Connection) + Send + 'static,
    ) {
        self.workers[client.worker].mailbox.post(Mail::Visit(client.conn, Box::new(visit)));
    }
}
