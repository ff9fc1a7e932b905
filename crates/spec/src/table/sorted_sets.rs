//! Sorted sets.

use crate::command::{Command, command};
use crate::keys::at;

pub(super) const COMMANDS: &[Command] = &[
    command("bzmpop", -5, "7.0.0", "write blocking @sortedset")
        .keys(&[at(2, "RW access delete").counted()])
        .usage("timeout:float numkeys:int key... (MIN|MAX) [COUNT count:int]")
        .summary("ZMPOP that waits for a member."),
    command("bzpopmax", -3, "5.0.0", "write blocking fast @sortedset")
        .keys(&[at(1, "RW access delete").until(-2)])
        .usage("key... timeout:float")
        .summary("Pops the highest member of the first set that has one, or waits."),
    command("bzpopmin", -3, "5.0.0", "write blocking fast @sortedset")
        .keys(&[at(1, "RW access delete").until(-2)])
        .usage("key... timeout:float")
        .summary("Pops the lowest member of the first set that has one, or waits."),
    command("zadd", -4, "1.2.0", "write denyoom fast @sortedset")
        .keys(&[at(1, "RW update")])
        .usage("key [NX|XX] [GT|LT] [CH] [INCR] (score:float member)...")
        .summary("Adds members or changes their scores."),
    command("zcard", 2, "1.2.0", "readonly fast @sortedset")
        .keys(&[at(1, "RO")])
        .usage("key")
        .summary("Counts a sorted set's members."),
    command("zcount", 4, "2.0.0", "readonly fast @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key min:float max:float")
        .summary("Counts the members between two scores."),
    command("zdiff", -3, "6.2.0", "readonly @sortedset")
        .keys(&[at(1, "RO access").counted()])
        .usage("numkeys:int key... [WITHSCORES]")
        .summary("Lists the members of the first sorted set that the others lack."),
    command("zdiffstore", -4, "6.2.0", "write denyoom @sortedset")
        .keys(&[at(1, "OW update"), at(2, "RO access").counted()])
        .usage("destination:key numkeys:int key...")
        .summary("Stores the result of ZDIFF."),
    command("zincrby", 4, "1.2.0", "write denyoom fast @sortedset")
        .keys(&[at(1, "RW access update")])
        .usage("key increment:int member")
        .summary("Adds to a member's score."),
    command("zinter", -3, "6.2.0", "readonly @sortedset")
        .keys(&[at(1, "RO access").counted()])
        .usage(
            "numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE (SUM|MIN|MAX|COUNT)] \
             [WITHSCORES]",
        )
        .summary("Lists the members that are in every sorted set."),
    command("zintercard", -3, "7.0.0", "readonly @sortedset")
        .keys(&[at(1, "RO access").counted()])
        .usage("numkeys:int key... [LIMIT limit:int]")
        .summary("Counts the members that are in every sorted set."),
    command("zinterstore", -4, "2.0.0", "write denyoom @sortedset")
        .keys(&[at(1, "OW update"), at(2, "RO access").counted()])
        .usage(
            "destination:key numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE \
             (SUM|MIN|MAX|COUNT)]",
        )
        .summary("Stores the result of ZINTER."),
    command("zlexcount", 4, "2.8.9", "readonly fast @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key min max")
        .summary("Counts the members between two strings."),
    command("zmpop", -4, "7.0.0", "write @sortedset")
        .keys(&[at(1, "RW access delete").counted()])
        .usage("numkeys:int key... (MIN|MAX) [COUNT count:int]")
        .summary("Pops members from the first sorted set that has any."),
    command("zmscore", -3, "6.2.0", "readonly fast @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key member...")
        .summary("Reads the scores of several members."),
    command("zpopmax", -2, "5.0.0", "write fast @sortedset")
        .keys(&[at(1, "RW access delete")])
        .usage("key [count:int]")
        .summary("Pops the members with the highest scores."),
    command("zpopmin", -2, "5.0.0", "write fast @sortedset")
        .keys(&[at(1, "RW access delete")])
        .usage("key [count:int]")
        .summary("Pops the members with the lowest scores."),
    command("zrandmember", -2, "6.2.0", "readonly @sortedset")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key [count:int [WITHSCORES]]")
        .summary("Picks members of a sorted set at random."),
    command("zrange", -4, "1.2.0", "readonly @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset:int count:int] [WITHSCORES]")
        .summary("Lists the members between two ranks, scores or strings."),
    command("zrangebylex", -4, "2.8.9", "readonly @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key min max [LIMIT offset:int count:int]")
        .deprecated("6.2.0", "ZRANGE")
        .summary("Lists the members between two strings."),
    command("zrangebyscore", -4, "1.0.5", "readonly @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key min:float max:float [WITHSCORES] [LIMIT offset:int count:int]")
        .deprecated("6.2.0", "ZRANGE")
        .summary("Lists the members between two scores."),
    command("zrangestore", -5, "6.2.0", "write denyoom @sortedset")
        .keys(&[at(1, "OW update"), at(2, "RO access")])
        .usage("dst:key src:key min max [BYSCORE|BYLEX] [REV] [LIMIT offset:int count:int]")
        .summary("Stores the result of ZRANGE."),
    command("zrank", -3, "2.0.0", "readonly fast @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key member [WITHSCORE]")
        .summary("Gives a member's position, counting from the lowest score."),
    command("zrem", -3, "1.2.0", "write fast @sortedset")
        .keys(&[at(1, "RW delete")])
        .usage("key member...")
        .summary("Removes members from a sorted set."),
    command("zremrangebylex", 4, "2.8.9", "write @sortedset")
        .keys(&[at(1, "RW delete")])
        .usage("key min max")
        .summary("Removes the members between two strings."),
    command("zremrangebyrank", 4, "2.0.0", "write @sortedset")
        .keys(&[at(1, "RW delete")])
        .usage("key start:int stop:int")
        .summary("Removes the members between two ranks."),
    command("zremrangebyscore", 4, "1.2.0", "write @sortedset")
        .keys(&[at(1, "RW delete")])
        .usage("key min:float max:float")
        .summary("Removes the members between two scores."),
    command("zrevrange", -4, "1.2.0", "readonly @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key start:int stop:int [WITHSCORES]")
        .deprecated("6.2.0", "ZRANGE")
        .summary("Lists the members between two ranks, highest first."),
    command("zrevrangebylex", -4, "2.8.9", "readonly @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key max min [LIMIT offset:int count:int]")
        .deprecated("6.2.0", "ZRANGE")
        .summary("Lists the members between two strings, highest first."),
    command("zrevrangebyscore", -4, "2.2.0", "readonly @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key max:float min:float [WITHSCORES] [LIMIT offset:int count:int]")
        .deprecated("6.2.0", "ZRANGE")
        .summary("Lists the members between two scores, highest first."),
    command("zrevrank", -3, "2.0.0", "readonly fast @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key member [WITHSCORE]")
        .summary("Gives a member's position, counting from the highest score."),
    command("zscan", -3, "2.8.0", "readonly @sortedset")
        .keys(&[at(1, "RO access")])
        .tips("nondeterministic_output")
        .usage("key cursor:int [MATCH pattern:pattern] [COUNT count:int]")
        .summary("Walks a sorted set, a few members at a time."),
    command("zscore", 3, "1.2.0", "readonly fast @sortedset")
        .keys(&[at(1, "RO access")])
        .usage("key member")
        .summary("Reads a member's score."),
    command("zunion", -3, "6.2.0", "readonly @sortedset")
        .keys(&[at(1, "RO access").counted()])
        .usage(
            "numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE (SUM|MIN|MAX|COUNT)] \
             [WITHSCORES]",
        )
        .summary("Lists the members that are in any of the sorted sets."),
    command("zunionstore", -4, "2.0.0", "write denyoom @sortedset")
        .keys(&[at(1, "OW update"), at(2, "RO access").counted()])
        .usage(
            "destination:key numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE \
             (SUM|MIN|MAX|COUNT)]",
        )
        .summary("Stores the result of ZUNION."),
];
