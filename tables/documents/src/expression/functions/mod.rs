//! The operators, a module per family. Adding one takes a line in its family's table.

mod arithmetic;
mod array;
mod binary;
mod binding;
mod convert;
mod logic;
mod object;
mod pattern;
mod set;
mod string;
mod summary;
mod trigonometry;

use std::sync::LazyLock;

use foldhash::HashMap;

use super::call::Function;
use super::date;

const FAMILIES: [&[Function]; 13] = [
    arithmetic::FUNCTIONS,
    array::FUNCTIONS,
    binding::FUNCTIONS,
    convert::FUNCTIONS,
    date::FUNCTIONS,
    date::ARITHMETIC,
    logic::FUNCTIONS,
    object::FUNCTIONS,
    pattern::FUNCTIONS,
    set::FUNCTIONS,
    string::FUNCTIONS,
    summary::FUNCTIONS,
    trigonometry::FUNCTIONS,
];

pub(super) fn find(name: &str) -> Option<&'static Function> {
    static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| {
        FAMILIES.into_iter().flatten().map(|function| (function.name, function)).collect()
    });
    BY_NAME.get(name).copied()
}
