//! Every parser that larder has, as a function that takes any bytes and must not panic. Where it
//! can, a function also uses what was parsed, and checks that it is written and read back the same.
//!
//! A crate whose parsers are private lists them in its own `fuzzing::PARSERS`.

mod cluster;
mod data;
mod files;
mod lua;
mod protocol;
mod replica;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Valid inputs to start from, and those that once failed.
    pub seeds: Vec<Vec<u8>>,
}

type Listed = (&'static str, fn(&[u8]), &'static [&'static [u8]]);

pub fn targets() -> Vec<Target> {
    let lists: &[&[Listed]] = &[
        protocol::PARSERS,
        files::PARSERS,
        lua::PARSERS,
        cluster::PARSERS,
        replica::PARSERS,
        admin::fuzzing::PARSERS,
        doctor::fuzzing::PARSERS,
        web::fuzzing::PARSERS,
        server::fuzzing::PARSERS,
        sentinel::fuzzing::PARSERS,
        proxy::fuzzing::PARSERS,
        cdc::fuzzing::PARSERS,
        store::fuzzing::PARSERS,
        dynamodb::fuzzing::PARSERS,
        documents::fuzzing::PARSERS,
        mongodb::fuzzing::PARSERS,
        cql::fuzzing::PARSERS,
    ];
    let listed = lists.concat().into_iter().map(|(name, run, seeds)| Target {
        name,
        run,
        seeds: seeds.iter().map(|seed| seed.to_vec()).collect(),
    });
    listed.chain(data::targets()).chain([cluster::bus_target()]).collect()
}

fn lines(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|byte| *byte == b'\n')
}

fn borrowed(words: &[Vec<u8>]) -> Vec<&[u8]> {
    words.iter().map(Vec::as_slice).collect()
}
