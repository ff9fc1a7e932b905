//! The connection itself.

use crate::command::{Command, command};

pub(super) const COMMANDS: &[Command] = &[
    command("auth", -2, "1.0.0", "noscript loading stale fast no_auth allow_busy @connection")
        .usage("[username] password")
        .summary("Logs the connection in."),
    command("client", -2, "2.4.0", "").summary("Inspects and controls connections."),
    command("client|caching", 3, "6.0.0", "noscript loading stale @connection")
        .usage("(YES|NO)")
        .summary("Says whether to track the keys that the next command reads."),
    command(
        "client|capa",
        -3,
        "8.0.0",
        "noscript loading stale allow_busy valkey_only @connection",
    )
    .usage("capability...")
    .summary("Declares what this client is able to handle."),
    command("client|getname", 2, "2.6.9", "noscript loading stale @connection")
        .summary("Gives this connection's name."),
    command("client|getredir", 2, "6.0.0", "noscript loading stale @connection")
        .summary("Gives the ID of the connection that receives this one's invalidations."),
    command("client|help", 2, "5.0.0", "loading stale @connection")
        .summary("Lists the subcommands."),
    command("client|id", 2, "5.0.0", "noscript loading stale @connection")
        .summary("Gives this connection's ID."),
    command("client|import-source", 3, "8.1.0", "noscript loading stale valkey_only @connection")
        .usage("(ON|OFF)")
        .summary("Marks this connection as the source of an import."),
    command("client|info", 2, "6.2.0", "noscript loading stale @connection")
        .tips("nondeterministic_output")
        .summary("Describes this connection."),
    command("client|kill", -3, "2.4.0", "admin noscript loading stale @connection")
        .usage(
            "ip-port|(ID client-id:int|TYPE (NORMAL|MASTER|SLAVE|REPLICA|PUBSUB)|USER username|\
             ADDR ip-port|LADDR ip-port|SKIPME (YES|NO)|MAXAGE maxage:int)...",
        )
        .summary("Closes the connections that match."),
    command("client|list", -2, "2.4.0", "admin noscript loading stale @connection")
        .tips("nondeterministic_output")
        .usage("[TYPE (NORMAL|MASTER|REPLICA|PUBSUB)] [ID client-id:int...]")
        .summary("Describes the open connections."),
    command("client|no-evict", 3, "7.0.0", "admin noscript loading stale @connection")
        .usage("(ON|OFF)")
        .summary("Exempts this connection from client eviction."),
    command("client|no-touch", 3, "7.2.0", "noscript loading stale @connection")
        .usage("(ON|OFF)")
        .summary("Keeps this connection's reads from counting as use of a key."),
    command("client|pause", -3, "3.0.0", "admin noscript loading stale @connection")
        .usage("timeout:int [WRITE|ALL]")
        .summary("Holds back all commands, or only writes, for a time."),
    command("client|reply", 3, "3.2.0", "noscript loading stale @connection")
        .usage("(ON|OFF|SKIP)")
        .summary("Turns replies on or off, or skips the next one."),
    command("client|setinfo", 4, "7.2.0", "noscript loading stale @connection")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .usage("(LIB-NAME libname|LIB-VER libver)")
        .summary("Records the client library's name or version."),
    command("client|setname", 3, "2.6.9", "noscript loading stale @connection")
        .tips("request_policy:all_nodes response_policy:all_succeeded")
        .usage("connection-name")
        .summary("Names this connection."),
    command("client|tracking", -3, "6.0.0", "noscript loading stale @connection")
        .usage(
            "(ON|OFF) [REDIRECT client-id:int] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] \
             [NOLOOP]",
        )
        .summary("Turns invalidations for client-side caching on or off."),
    command("client|trackinginfo", 2, "6.2.0", "noscript loading stale @connection")
        .summary("Describes how this connection is tracked."),
    command("client|unblock", -3, "5.0.0", "admin noscript loading stale @connection")
        .usage("client-id:int [TIMEOUT|ERROR]")
        .summary("Ends another connection's wait in a blocking command."),
    command("client|unpause", 2, "6.2.0", "admin noscript loading stale @connection")
        .summary("Ends a pause early."),
    command("echo", 2, "1.0.0", "loading stale fast @connection")
        .usage("message")
        .summary("Answers with its argument."),
    command("hello", -1, "6.0.0", "noscript loading stale fast no_auth allow_busy @connection")
        .usage("[protover:int [AUTH username password] [SETNAME clientname]]")
        .summary("Chooses the protocol, optionally logs in, and describes the server."),
    command("ping", -1, "1.0.0", "fast @connection")
        .tips("request_policy:all_shards response_policy:all_succeeded")
        .usage("[message]")
        .summary("Checks that the server answers."),
    command("quit", -1, "1.0.0", "noscript loading stale fast no_auth allow_busy @connection")
        .deprecated("7.2.0", "closing the connection")
        .summary("Closes the connection after the pending replies."),
    command("reset", 1, "6.2.0", "noscript loading stale fast no_auth allow_busy @connection")
        .summary("Makes the connection as it was when new."),
    command("select", 2, "1.0.0", "loading stale fast @connection")
        .usage("index:int")
        .summary("Switches to another numbered database."),
];
