//! Lists.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("blmove", 6, "6.2.0", "write denyoom blocking @list")
        .keys(&[at(1, "RW access delete"), at(2, "RW insert")])
        .usage("source:key destination:key (LEFT|RIGHT) (LEFT|RIGHT) timeout:float")
        .summary("LMOVE that waits for an element."),
    command("blmpop", -5, "7.0.0", "write blocking @list")
        .keys(&[at(2, "RW access delete").counted()])
        .usage("timeout:float numkeys:int key... (LEFT|RIGHT) [COUNT count:int]")
        .summary("LMPOP that waits for an element."),
    command("blpop", -3, "2.0.0", "write blocking @list")
        .keys(&[at(1, "RW access delete").until(-2)])
        .usage("key... timeout:float")
        .summary("Pops the head of the first list that has one, waiting if none does."),
    command("brpop", -3, "2.0.0", "write blocking @list")
        .keys(&[at(1, "RW access delete").until(-2)])
        .usage("key... timeout:float")
        .summary("Pops the tail of the first list that has one, waiting if none does."),
    command("brpoplpush", 4, "2.2.0", "write denyoom blocking @list")
        .keys(&[at(1, "RW access delete"), at(2, "RW insert")])
        .usage("source:key destination:key timeout:float")
        .deprecated("6.2.0", "BLMOVE")
        .summary("RPOPLPUSH that waits for an element."),
    command("lindex", 3, "1.0.0", "readonly @list")
        .keys(&[at(1, "RO access")])
        .usage("key index:int")
        .summary("Reads the element at a position."),
    command("linsert", 5, "2.2.0", "write denyoom @list")
        .keys(&[at(1, "RW insert")])
        .usage("key (BEFORE|AFTER) pivot element")
        .summary("Inserts an element next to another."),
    command("llen", 2, "1.0.0", "readonly fast @list")
        .keys(&[at(1, "RO")])
        .usage("key")
        .summary("Counts a list's elements."),
    command("lmove", 5, "6.2.0", "write denyoom @list")
        .keys(&[at(1, "RW access delete"), at(2, "RW insert")])
        .usage("source:key destination:key (LEFT|RIGHT) (LEFT|RIGHT)")
        .summary("Moves an element from an end of one list to an end of another."),
    command("lmpop", -4, "7.0.0", "write @list")
        .keys(&[at(1, "RW access delete").counted()])
        .usage("numkeys:int key... (LEFT|RIGHT) [COUNT count:int]")
        .summary("Pops elements from the first list that has any."),
    command("lpop", -2, "1.0.0", "write fast @list")
        .keys(&[at(1, "RW access delete")])
        .usage("key [count:int]")
        .summary("Pops elements from the head."),
    command("lpos", -3, "6.0.6", "readonly @list")
        .keys(&[at(1, "RO access")])
        .usage("key element [RANK rank:int] [COUNT num-matches:int] [MAXLEN len:int]")
        .summary("Finds the positions of an element."),
    command("lpush", -3, "1.0.0", "write denyoom fast @list")
        .keys(&[at(1, "RW insert")])
        .usage("key element...")
        .summary("Pushes elements at the head."),
    command("lpushx", -3, "2.2.0", "write denyoom fast @list")
        .keys(&[at(1, "RW insert")])
        .usage("key element...")
        .summary("Pushes elements at the head, if the list exists."),
    command("lrange", 4, "1.0.0", "readonly @list")
        .keys(&[at(1, "RO access")])
        .usage("key start:int stop:int")
        .summary("Reads the elements between two positions."),
    command("lrem", 4, "1.0.0", "write @list")
        .keys(&[at(1, "RW delete")])
        .usage("key count:int element")
        .summary("Removes occurrences of an element."),
    command("lset", 4, "1.0.0", "write denyoom @list")
        .keys(&[at(1, "RW update")])
        .usage("key index:int element")
        .summary("Replaces the element at a position."),
    command("ltrim", 4, "1.0.0", "write @list")
        .keys(&[at(1, "RW delete")])
        .usage("key start:int stop:int")
        .summary("Keeps only the elements between two positions."),
    command("rpop", -2, "1.0.0", "write fast @list")
        .keys(&[at(1, "RW access delete")])
        .usage("key [count:int]")
        .summary("Pops elements from the tail."),
    command("rpoplpush", 3, "1.2.0", "write denyoom @list")
        .keys(&[at(1, "RW access delete"), at(2, "RW insert")])
        .usage("source:key destination:key")
        .deprecated("6.2.0", "LMOVE")
        .summary("Moves the tail of one list to the head of another."),
    command("rpush", -3, "1.0.0", "write denyoom fast @list")
        .keys(&[at(1, "RW insert")])
        .usage("key element...")
        .summary("Pushes elements at the tail."),
    command("rpushx", -3, "2.2.0", "write denyoom fast @list")
        .keys(&[at(1, "RW insert")])
        .usage("key element...")
        .summary("Pushes elements at the tail, if the list exists."),
];
