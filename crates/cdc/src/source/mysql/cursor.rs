//! Follows a reader's place in the binlog, and which commits it has not yet seen in the database.

use crate::position::{BinlogOffset, GtidSet, Place};

pub enum Gtid {
    Mysql { origin: String, number: u64 },
    Mariadb { domain: u32, server: u32, sequence: u64 },
    Anonymous,
}

pub struct Cursor {
    /// After the last whole transaction.
    pub place: Place,
    /// After the last event.
    pub offset: BinlogOffset,
    /// The GTIDs of the batch.
    pub unseen: Place,
    /// Inside the last transaction that began, so any later offset is past its commit.
    pub unseen_offset: BinlogOffset,
    open: Option<Gtid>,
}

impl Cursor {
    pub fn at(place: Place) -> Cursor {
        let offset = match &place {
            Place::Binlog(offset) => offset.clone(),
            _ => BinlogOffset::default(),
        };
        Cursor {
            unseen: place.clone(),
            place,
            offset,
            unseen_offset: BinlogOffset::default(),
            open: None,
        }
    }

    /// The first ROTATE comes before the event that says whether a checksum ends it.
    pub fn enter_first_file(&mut self, rotate: &[u8]) {
        let name = rotate.get(8..).unwrap_or_default();
        let is_name = |name: &&[u8]| {
            let number = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
            number.len() >= 6 && number.iter().all(u8::is_ascii_digit)
        };
        let without_checksum = name.get(..name.len().saturating_sub(4)).filter(is_name);
        self.offset.file = String::from_utf8_lossy(without_checksum.unwrap_or(name)).into_owned();
    }

    pub fn is_in_transaction(&self) -> bool {
        self.open.is_some()
    }

    /// Events inside a compressed transaction have no offset of their own.
    pub fn pass(&mut self, end_of_event: u64) {
        self.offset.offset = self.offset.offset.max(end_of_event);
    }

    pub fn begin(&mut self, gtid: Gtid) {
        add(&mut self.unseen, &gtid);
        self.unseen_offset.clone_from(&self.offset);
        self.open = Some(gtid);
    }

    /// Also after an event that belongs to no transaction.
    pub fn end(&mut self) {
        if let Some(gtid) = self.open.take() {
            add(&mut self.place, &gtid);
        }
        if let Place::Binlog(offset) = &mut self.place {
            offset.clone_from(&self.offset);
        }
    }

    pub fn start_batch(&mut self) {
        if let Place::MysqlGtids(set) = &mut self.unseen {
            *set = GtidSet::default();
            self.open.iter().for_each(|gtid| add(&mut self.unseen, gtid));
        }
    }
}

fn add(place: &mut Place, gtid: &Gtid) {
    match (place, gtid) {
        (Place::MysqlGtids(set), Gtid::Mysql { origin, number }) => {
            set.add(origin, *number, *number)
        }
        (Place::MariadbGtids(last), Gtid::Mariadb { domain, server, sequence }) => {
            last.insert(*domain, (*server, *sequence));
        }
        _ => {}
    }
}
