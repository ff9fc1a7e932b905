//! Sets.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("sadd", -3, "1.0.0", "write denyoom fast @set")
        .keys(&[at(1, "RW insert")])
        .usage("key member...")
        .summary("Adds members to a set."),
    command("scard", 2, "1.0.0", "readonly fast @set")
        .keys(&[at(1, "RO")])
        .usage("key")
        .summary("Counts a set's members."),
    command("sdiff", -2, "1.0.0", "readonly @set")
        .keys(&[at(1, "RO access").until(-1)])
        .tips("nondeterministic_output_order")
        .usage("key...")
        .summary("Lists the members of the first set that the others lack."),
    command("sdiffstore", -3, "1.0.0", "write denyoom @set")
        .keys(&[at(1, "OW update"), at(2, "RO access").until(-1)])
        .usage("destination:key key...")
        .summary("Stores the result of SDIFF."),
    command("sinter", -2, "1.0.0", "readonly @set")
        .keys(&[at(1, "RO access").until(-1)])
        .tips("nondeterministic_output_order")
        .usage("key...")
        .summary("Lists the members that are in every set."),
    command("sintercard", -3, "7.0.0", "readonly @set")
        .keys(&[at(1, "RO access").counted()])
        .usage("numkeys:int key... [LIMIT limit:int]")
        .summary("Counts the members that are in every set."),
    command("sinterstore", -3, "1.0.0", "write denyoom @set")
        .keys(&[at(1, "OW update"), at(2, "RO access").until(-1)])
        .usage("destination:key key...")
        .summary("Stores the result of SINTER."),
    command("sismember", 3, "1.0.0", "readonly fast @set")
        .keys(&[at(1, "RO")])
        .usage("key member")
        .summary("Tells whether a set has a member."),
    command("smembers", 2, "1.0.0", "readonly @set")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output_order")
        .usage("key")
        .summary("Lists a set's members."),
    command("smismember", -3, "6.2.0", "readonly fast @set")
        .keys(&[at(1, "RO access")])
        .usage("key member...")
        .summary("Tells which of several members a set has."),
    command("smove", 4, "1.0.0", "write fast @set")
        .keys(&[at(1, "RW access delete"), at(2, "RW insert")])
        .usage("source:key destination:key member")
        .summary("Moves a member to another set."),
    command("spop", -2, "1.0.0", "write fast @set")
        .keys(&[at(1, "RW access delete")])
        .tips("nondeterministic_output")
        .usage("key [count:int]")
        .summary("Pops members at random."),
    command("srandmember", -2, "1.0.0", "readonly @set")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key [count:int]")
        .summary("Picks members of a set at random."),
    command("srem", -3, "1.0.0", "write fast @set")
        .keys(&[at(1, "RW delete")])
        .usage("key member...")
        .summary("Removes members from a set."),
    command("sscan", -3, "2.8.0", "readonly @set")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key cursor:int [MATCH pattern:pattern] [COUNT count:int]")
        .summary("Walks a set, a few members at a time."),
    command("sunion", -2, "1.0.0", "readonly @set")
        .keys(&[at(1, "RO access").until(-1)])
        .tips("nondeterministic_output_order")
        .usage("key...")
        .summary("Lists the members that are in any of the sets."),
    command("sunionstore", -3, "1.0.0", "write denyoom @set")
        .keys(&[at(1, "OW update"), at(2, "RO access").until(-1)])
        .usage("destination:key key...")
        .summary("Stores the result of SUNION."),
];
