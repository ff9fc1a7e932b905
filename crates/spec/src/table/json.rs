//! JSON documents. Each version is that of the module in which Redis first had the command.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("json.arrappend", -4, "1.0.0", "write denyoom module @json")
        .keys(&[at(1, "RW update")])
        .usage("key path value...")
        .summary("Appends values to arrays in a document."),
    command("json.arrindex", -4, "1.0.0", "readonly module @json")
        .keys(&[at(1, "RO access")])
        .usage("key path value [start:int [stop:int]]")
        .summary("Finds a value in arrays in a document."),
    command("json.arrinsert", -5, "1.0.0", "write denyoom module @json")
        .keys(&[at(1, "RW update")])
        .usage("key path index:int value...")
        .summary("Inserts values into arrays in a document."),
    command("json.arrlen", -2, "1.0.0", "readonly module @json")
        .keys(&[at(1, "RO access")])
        .usage("key [path]")
        .summary("Counts the elements of arrays in a document."),
    command("json.arrpop", -2, "1.0.0", "write module @json")
        .keys(&[at(1, "RW access delete")])
        .usage("key [path [index:int]]")
        .summary("Removes and returns an element of arrays in a document."),
    command("json.arrtrim", 5, "1.0.0", "write module @json")
        .keys(&[at(1, "RW delete")])
        .usage("key path start:int stop:int")
        .summary("Cuts arrays in a document down to a range."),
    command("json.clear", -2, "2.0.0", "write module @json")
        .keys(&[at(1, "RW delete")])
        .usage("key [path]")
        .summary("Empties arrays and objects in a document, and zeroes numbers."),
    command("json.debug", -2, "1.0.0", "module @json").summary("Inspects how a document is kept."),
    command("json.debug|help", 2, "1.0.0", "readonly module @json")
        .summary("Lists the subcommands."),
    command("json.debug|memory", -3, "1.0.0", "readonly module @json")
        .keys(&[at(2, "RO access")])
        .usage("key [path]")
        .summary("Tells how many bytes values in a document take."),
    command("json.del", -2, "1.0.0", "write module @json")
        .keys(&[at(1, "RW delete")])
        .usage("key [path]")
        .summary("Deletes values from a document."),
    command("json.forget", -2, "1.0.0", "write module @json")
        .keys(&[at(1, "RW delete")])
        .usage("key [path]")
        .summary("Is another name for JSON.DEL."),
    command("json.get", -2, "1.0.0", "readonly module @json")
        .keys(&[at(1, "RO access")])
        .usage("key [INDENT indent] [NEWLINE newline] [SPACE space] [path]...")
        .summary("Reads a document, or values in it, as JSON."),
    command("json.merge", 4, "2.6.0", "write denyoom module @json")
        .keys(&[at(1, "RW update")])
        .usage("key path value")
        .summary("Applies a merge patch to values in a document."),
    command("json.mget", -3, "1.0.0", "readonly module @json")
        .keys(&[at(1, "RO access").until(-2)])
        .usage("key... path")
        .summary("Reads one path in several documents."),
    command("json.mset", -4, "2.6.0", "write denyoom module @json")
        .keys(&[at(1, "RW update").until(-1).step(3)])
        .usage("(key path value)...")
        .summary("Writes values in several documents, all or none."),
    command("json.numincrby", 4, "1.0.0", "write module @json")
        .keys(&[at(1, "RW access update")])
        .usage("key path value:float")
        .summary("Adds to numbers in a document."),
    command("json.nummultby", 4, "1.0.0", "write module @json")
        .keys(&[at(1, "RW access update")])
        .usage("key path value:float")
        .summary("Multiplies numbers in a document."),
    command("json.objkeys", -2, "1.0.0", "readonly module @json")
        .keys(&[at(1, "RO access")])
        .usage("key [path]")
        .summary("Lists the names in a document's objects."),
    command("json.objlen", -2, "1.0.0", "readonly module @json")
        .keys(&[at(1, "RO access")])
        .usage("key [path]")
        .summary("Counts the members of objects in a document."),
    command("json.resp", -2, "1.0.0", "readonly module @json")
        .keys(&[at(1, "RO access")])
        .usage("key [path]")
        .summary("Reads values in a document as nested arrays."),
    command("json.set", -4, "1.0.0", "write denyoom module @json")
        .keys(&[at(1, "RW update")])
        .usage("key path value [NX|XX] [FPHA (FP16|BF16|FP32|FP64)]")
        .summary("Writes a document, or values in it."),
    command("json.strappend", -3, "1.0.0", "write denyoom module @json")
        .keys(&[at(1, "RW update")])
        .usage("key [path] value")
        .summary("Appends to strings in a document."),
    command("json.strlen", -2, "1.0.0", "readonly module @json")
        .keys(&[at(1, "RO access")])
        .usage("key [path]")
        .summary("Counts the bytes of strings in a document."),
    command("json.toggle", 3, "2.0.0", "write module @json")
        .keys(&[at(1, "RW access update")])
        .usage("key path")
        .summary("Flips booleans in a document."),
    command("json.type", -2, "1.0.0", "readonly module @json")
        .keys(&[at(1, "RO access")])
        .usage("key [path]")
        .summary("Names the types of values in a document."),
];
