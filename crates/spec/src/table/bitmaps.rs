//! Strings as arrays of bits.

use crate::command::{Command, command};
use crate::keys::{Finder, at};

pub(super) const COMMANDS: &[Command] = &[
    command("bitcount", -2, "2.6.0", "readonly @bitmap")
        .keys(&[at(1, "RO access")])
        .usage("key [start:int end:int [BYTE|BIT]]")
        .summary("Counts the bits that are set."),
    command("bitfield", -2, "3.2.0", "write denyoom @bitmap")
        .keys(&[at(1, "RW access update variable_flags")])
        .finder(Finder::Bitfield)
        .usage(
            "key [GET encoding offset:int|[OVERFLOW (WRAP|SAT|FAIL)] (SET encoding offset:int \
             value:int|INCRBY encoding offset:int increment:int)]...",
        )
        .summary("Reads, writes and increments integers of any width in a string."),
    command("bitfield_ro", -2, "6.0.0", "readonly fast @bitmap")
        .keys(&[at(1, "RO access")])
        .usage("key [GET encoding offset:int]...")
        .summary("Reads integers of any width from a string."),
    command("bitop", -4, "2.6.0", "write denyoom @bitmap")
        .keys(&[at(2, "OW update"), at(3, "RO access").until(-1)])
        .usage("(AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE) destkey:key key...")
        .summary("Combines strings bit by bit and stores the result."),
    command("bitpos", -3, "2.8.7", "readonly @bitmap")
        .keys(&[at(1, "RO access")])
        .usage("key bit:int [start:int [end:int [BYTE|BIT]]]")
        .summary("Finds the first bit that is set, or clear."),
    command("getbit", 3, "2.2.0", "readonly fast @bitmap")
        .keys(&[at(1, "RO access")])
        .usage("key offset:int")
        .summary("Reads one bit."),
    command("setbit", 4, "2.2.0", "write denyoom @bitmap")
        .keys(&[at(1, "RW access update")])
        .usage("key offset:int value:int")
        .summary("Writes one bit and answers with the old one."),
];
