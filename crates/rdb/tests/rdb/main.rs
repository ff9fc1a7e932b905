//! Files and payloads, written and read back. `tests/peers` at the root does so with Redis and Valkey.

mod compressed;
mod damage;
mod files;
mod samples;

use std::io::BufRead;

use collections::Entry;
use config::Config;
use larder_rdb::{Checksum, Error, HEADER_LEN, Reader, Record, Version, Writer, footer};

fn config(options: &str) -> Config {
    Config::load(&Vec::from_iter(options.split_whitespace().map(Into::into))).unwrap()
}

fn file(version: Version, body: &[u8]) -> Vec<u8> {
    let mut checksum = Checksum::default();
    checksum.update(body);
    [&version.header(), body, &footer(version, Some(&checksum))].concat()
}

fn save(entries: &[Entry], config: &Config) -> Vec<u8> {
    let (mut writer, mut out) = (Writer::new(config), Vec::new());
    writer.header(&mut out);
    entries.iter().for_each(|entry| writer.entry(&mut out, 0, entry, None));
    file(writer.version(), &out[HEADER_LEN..])
}

fn records(input: impl BufRead, verify_checksum: bool) -> Result<Vec<Record>, Error> {
    let (mut reader, mut all) = (Reader::new(input, verify_checksum)?, Vec::new());
    while let Some(batch) = reader.next_batch()? {
        for record in batch.records(&samples::DEFAULTS) {
            all.push(record?);
        }
    }
    Ok(all)
}

fn entries(records: Vec<Record>) -> Vec<Entry> {
    let entry = |record| if let Record::Key { entry, .. } = record { Some(entry) } else { None };
    records.into_iter().filter_map(entry).collect()
}

fn load(input: impl BufRead) -> Result<Vec<Entry>, Error> {
    records(input, true).map(entries)
}
