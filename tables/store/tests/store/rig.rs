//! A store in a temporary folder, and a small front end whose rows are words.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use store::*;
use tempfile::TempDir;

pub const START: Micros = 1_800_000_000_000_000;
pub const ONE_SECOND: Duration = Duration::from_secs(1);

/// A row is words such as `tag=red`. An index has an entry for each word that bears its name, and
/// the deadline is the word that the rule names, in seconds from `START`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Words(String);

/// Such as `index=tag unique=mail expires=at feed=all blind=yes`.
pub fn schema(words: &str) -> Words {
    Words(words.into())
}

pub fn values<'a>(data: &'a [u8], name: &'a str) -> impl Iterator<Item = &'a str> {
    let words = data.split(|&byte| byte == b' ').filter_map(|word| str::from_utf8(word).ok());
    words.filter_map(move |word| word.strip_prefix(name)?.strip_prefix('='))
}

impl Words {
    fn get<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        values(self.0.as_bytes(), name)
    }
}

impl Schema for Words {
    fn encode(&self) -> Vec<u8> {
        self.0.clone().into()
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        String::from_utf8(bytes.into()).map(Self).map_err(|error| error.to_string())
    }

    fn layout(&self) -> Layout {
        let specs =
            |kind, unique| self.get(kind).map(move |it| IndexSpec { name: it.into(), unique });
        let feed = |name: &str| FeedSpec {
            name: name.into(),
            retention: 100 * ONE_SECOND,
            old_rows: true,
            new_rows: true,
        };
        Layout {
            indexes: specs("index", false).chain(specs("unique", true)).collect(),
            feed: self.get("feed").next().map(feed),
            deadline_rule: self.get("expires").next().map(String::from),
            blind: self.get("blind").next().is_some(),
            lock_partitions: self.get("partitions").next().is_some(),
        }
    }

    fn index_entries(&self, _: &[u8], data: &[u8], out: &mut Entries) -> Result<(), Refusal> {
        for (place, name) in self.get("index").chain(self.get("unique")).enumerate() {
            for (number, value) in values(data, name).enumerate() {
                if value == "!" {
                    return Err(Refusal::new(std::fmt::Error));
                }
                out.add(place, KeyBuf::new().text(value), &[data.len() as u8]);
                out.mark(place, (number > 0).into());
            }
        }
        Ok(())
    }

    fn deadline(&self, _: &[u8], data: &[u8]) -> Option<Micros> {
        let seconds: Micros = values(data, self.get("expires").next()?).next()?.parse().ok()?;
        Some(START + seconds * 1_000_000)
    }

    /// A row with `then=N` becomes `at=N`, as a row whose cells expire one by one would.
    fn on_due(&self, batch: &mut Batch, table: &AnyTable, row: &Row) -> Result<()> {
        match values(row.data(), "then").next() {
            Some(later) => batch.put(table, row.key(), format!("at={later}").as_bytes()),
            None => batch.delete(table, row.key()),
        }
    }
}

pub struct Rig {
    pub store: Store,
    pub catalog: Catalog<Words>,
    pub clock: Arc<ManualClock>,
    options: Options,
    pub folder: TempDir,
}

pub fn options() -> Options {
    Options { memory_bytes: 32 << 20, reserved_disk_bytes: 0, ..Options::default() }
}

impl Rig {
    pub fn new() -> Self {
        Self::with(options())
    }

    pub fn with(options: Options) -> Self {
        Self::open(TempDir::new().unwrap(), ManualClock::new(START), options)
    }

    pub fn open(folder: TempDir, clock: Arc<ManualClock>, options: Options) -> Self {
        let options = Options { clock: clock.clone(), ..options };
        let store = Store::open(folder.path(), options.clone()).unwrap();
        Self { catalog: store.catalog("words").unwrap(), store, clock, options, folder }
    }

    pub fn reopen(self) -> Self {
        let options = self.options.clone();
        self.reopen_with(options)
    }

    pub fn reopen_with(self, options: Options) -> Self {
        let clock = self.clock.clone();
        Self::open(self.close(), clock, options)
    }

    pub fn close(self) -> TempDir {
        self.folder
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn table(&self, name: &str) -> Table<Words> {
        self.catalog.get("db", name).unwrap()
    }

    /// Creates or alters it.
    pub fn define(&self, name: &str, words: &str) -> Table<Words> {
        let mut edit = self.catalog.edit();
        let table = match self.catalog.get("db", name) {
            Some(table) => edit.alter(&table, schema(words)),
            None => edit.create("db", name, schema(words)),
        };
        edit.commit().unwrap();
        table.unwrap()
    }

    pub fn try_put(&self, name: &str, key: &str, data: impl AsRef<[u8]>) -> Result<Ticket> {
        let table = self.table(name);
        let mut batch = self.store.lock(&table, key.as_bytes());
        batch.put(&table, key.as_bytes(), data.as_ref())?;
        batch.commit()
    }

    pub fn put(&self, name: &str, key: &str, data: impl AsRef<[u8]>) -> Ticket {
        self.try_put(name, key, data).unwrap()
    }

    pub fn delete(&self, name: &str, key: &str) -> Ticket {
        let table = self.table(name);
        let mut batch = self.store.lock(&table, key.as_bytes());
        batch.delete(&table, key.as_bytes()).unwrap();
        batch.commit().unwrap()
    }

    pub fn keys(&self, name: &str) -> Vec<String> {
        rows(&self.store.snapshot(), &self.table(name)).into_keys().collect()
    }

    pub fn pass(&self, seconds: u32) {
        self.clock.advance(seconds * ONE_SECOND);
        self.store.catch_up().unwrap();
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

pub fn rows(snapshot: &Snapshot, table: &AnyTable) -> BTreeMap<String, String> {
    let rows = snapshot.scan(table, &Range::all(), Direction::Forward).map(Result::unwrap);
    rows.map(|row| (text(row.key()), text(row.data()))).collect()
}

/// Each usable index has just the entries of the rows. Gives their numbers.
pub fn assert_indexes_agree(snapshot: &Snapshot, table: &AnyTable) -> Vec<u64> {
    let rows = rows(snapshot, table);
    let check = |index: &Index| {
        let mut expected = Vec::new();
        for (key, data) in &rows {
            let values = values(data.as_bytes(), index.name());
            expected.extend(values.map(|value| (value.to_owned(), key.clone(), data.len() as u8)));
        }
        expected.sort();
        expected.dedup();
        let entries =
            snapshot.scan_index(index, &Range::all(), Direction::Forward).map(Result::unwrap);
        let entries = Vec::from_iter(entries.map(|entry| {
            let value = KeyReader::new(entry.key()).text().unwrap().into_owned();
            (value, text(entry.row_key()), entry.payload()[0])
        }));
        assert_eq!(entries, expected, "{index:?}");
        entries.len() as u64
    };
    table.indexes().iter().filter(|index| snapshot.can_use(index)).map(check).collect()
}

/// Indexes and counts agree with the rows. Nothing may be writing.
pub fn assert_whole(store: &Store, table: &AnyTable) {
    let snapshot = store.snapshot();
    let counts = Vec::from_iter(table.indexes().iter().map(|index| index.usage().count));
    assert_eq!(assert_indexes_agree(&snapshot, table), counts);
    let mut usage = Usage::default();
    for row in snapshot.scan(table, &Range::all(), Direction::Forward).filter(|_| !table.is_blind())
    {
        usage =
            Usage { count: usage.count + 1, bytes: usage.bytes + row.unwrap().data().len() as u64 };
    }
    assert_eq!(table.usage(), usage);
}

pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_done() {
        assert!(started.elapsed() < 120 * ONE_SECOND, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub const ACCOUNTS: usize = 12;
pub const BANK: &str = "index=balance feed=ledger";

/// Moves a unit between two accounts, of which a missing one has nothing, and notes its own name.
pub fn transfer(
    store: &Store,
    bank: &AnyTable,
    random: &mut fastrand::Rng,
    name: &str,
) -> Result<Ticket> {
    let [from, to] = [(); 2].map(|()| format!("account{}", random.usize(..ACCOUNTS)));
    let mut batch = store.lock_all([&from, &to, name].map(|key| bank.lock_id(key.as_bytes())));
    for (key, step) in [(from, -1), (to, 1)] {
        let balance = batch.get(bank, key.as_bytes())?.map_or(0, |row| balance(row.data())) + step;
        batch.put(bank, key.as_bytes(), format!("balance={balance}").as_bytes())?;
    }
    batch.put(bank, name.as_bytes(), b"")?;
    batch.commit()
}

pub fn balance(data: &[u8]) -> i64 {
    values(data, "balance").next().map_or(0, |value| value.parse().unwrap())
}

pub fn total(snapshot: &Snapshot, bank: &AnyTable) -> i64 {
    let accounts = snapshot.scan(bank, &Range::prefix(b"account"), Direction::Forward);
    accounts.map(|row| balance(row.unwrap().data())).sum()
}
