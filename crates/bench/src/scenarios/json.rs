//! JSON documents. The peers have no such type, so they keep each as a string, and a script
//! reaches into it.

use anyhow::Result;

use super::Effort;
use super::data::Data;
use super::memory::Overhead;
use super::speed::{Shape, Workload};
use crate::contender::{Contender, Kind};
use crate::report::{Figure, Section, Target};

/// A request that ends with a document of 209 bytes.
macro_rules! with_order {
    ($start:literal) => {
        concat!(
            $start,
            r#" {"id":1<00000000..99999999>,"paid":false,"total":41.5,"visits":0,"#,
            r#""customer":{"name":"<12b>","email":"<24b>"},"#,
            r#""lines":[{"sku":"<8b>","n":1,"price":12.5},{"sku":"<8b>","n":2,"price":14.5}]}"#
        )
    };
}

const DOCUMENTS: Data = (with_order!("JSON.SET key:<#> $"), 200_000);
const STRINGS: Data = (with_order!("SET key:<#>"), 200_000);

const READ: &str = "return cjson.encode(cjson.decode(redis.call('GET', KEYS[1])).customer.name)";
const INCREMENT: &str = "
    local order = cjson.decode(redis.call('GET', KEYS[1]))
    order.visits = order.visits + 1
    redis.call('SET', KEYS[1], cjson.encode(order))
    return order.visits";
const EVALSHA: &str = "EVALSHA SHA 1 key:0000<000000..200000>";

/// What is measured, larder's request, and the peers'.
#[rustfmt::skip]
const CASES: [(&str, &str, &str, Shape); 4] = [
    ("JSON.GET of a document; GET on the peers", "JSON.GET key:0000<000000..200000>", "GET key:0000<000000..200000>", Shape::Plain),
    ("JSON.SET of a document; SET on the peers", with_order!("JSON.SET key:0000<000000..200000> $"), with_order!("SET key:0000<000000..200000>"), Shape::Plain),
    ("JSON.GET of a path; a script on the peers", "JSON.GET key:0000<000000..200000> $.customer.name", EVALSHA, Shape::Script(READ)),
    ("JSON.NUMINCRBY; a script on the peers", "JSON.NUMINCRBY key:0000<000000..200000> $.visits 1", EVALSHA, Shape::Script(INCREMENT)),
];

pub fn speed(contender: &Contender, effort: &Effort) -> Result<Vec<Figure>> {
    let time = |(what, ours, theirs, their_shape)| {
        let (data, request, shape) = match contender.kind {
            Kind::Larder => (DOCUMENTS, ours, Shape::Plain),
            _ => (STRINGS, theirs, their_shape),
        };
        let workload =
            Workload { what, data, request, depth: 16, target: 1.0, options: &[], shape };
        let figure = workload.prepare(contender)?.time(effort.round_time)?;
        Ok(Figure { target: Target::None, ..figure })
    };
    CASES.into_iter().map(time).collect()
}

pub fn memory(contender: &Contender, _: &Effort) -> Result<Vec<Figure>> {
    let changed = concat!(with_order!("JSON.SET key:<#> $"), "\nJSON.TOGGLE key:<#> $.paid");
    let cases = [
        ("a JSON document as written, beyond its 223 B; a string on the peers", DOCUMENTS),
        ("the same, once changed in place", (changed, DOCUMENTS.1)),
    ];
    let measure = |(what, documents)| {
        let data = if contender.kind == Kind::Larder { documents } else { STRINGS };
        let figure = Overhead { what, data, payload: 223 }.measure(contender)?;
        // Outside the section whose mean has a target.
        Ok(Figure { section: Section::Behaviour, target: Target::None, ..figure })
    };
    cases.into_iter().map(measure).collect()
}
