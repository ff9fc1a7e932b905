//! The only way in which other threads reach a worker's connections.

use net::ConnId;

use super::Worker;
use crate::connection::Connection;

pub enum Mail {
    Task(Box<dyn FnOnce(&mut Worker) + Send>),
    /// Work on one connection. It is dropped if the connection has closed.
    Visit(ConnId, Box<dyn FnOnce(&mut Worker, &mut Connection) + Send>),
}

impl Worker {
    #[inline(always)]
    pub(super) fn read_mail(&mut self) {
        if self.shared.workers[self.index].mailbox.has_mail() || !self.mail.is_empty() {
            self.open_mail();
        }
    }

    fn open_mail(&mut self) {
        let mut arrived = Vec::new();
        self.shared.workers[self.index].mailbox.take(&mut arrived);
        self.mail.extend(arrived);
        for _ in 0..self.mail.len() {
            match self.mail.pop_front() {
                Some(Mail::Task(task)) => task(self),
                Some(mail @ Mail::Visit(id, _)) if self.running.contains(&id) => {
                    self.mail.push_back(mail);
                }
                Some(Mail::Visit(id, visit)) => _ = self.with_connection(id, visit),
                None => break,
            }
        }
    }
}

impl crate::shared::Shared {
    /// Has the client's worker run `visit` on its connection, between two of its commands.
    pub fn visit(
        &self,
        client: &crate::client::Client,
        visit: impl FnOnce(&mut Worker, &mut Connection) + Send + 'static,
    ) {
        self.workers[client.worker].mailbox.post(Mail::Visit(client.conn, Box::new(visit)));
    }
}
