use larder_spec::describe::Catalog;
use resp::{Reply, Value};

use crate::words;

const EVERYTHING: Catalog = Catalog(&|_| true);

/// The reply's words in order, with each aggregate in parentheses.
fn written<T>(write: impl FnOnce(&mut Reply) -> T) -> String {
    fn flatten(value: &Value) -> String {
        match (value.as_items(), value.as_str()) {
            (Some(items), _) => {
                format!("({})", items.iter().map(flatten).collect::<Vec<_>>().join(" "))
            }
            (_, Some(text)) => text.into(),
            _ => value.as_integer().map_or(format!("{value:?}"), |number| number.to_string()),
        }
    }
    let mut reply = Reply::default();
    write(&mut reply);
    let bytes = reply.output.to_vec();
    let (value, len) = Value::decode(&bytes).unwrap();
    assert_eq!(len, bytes.len());
    flatten(&value)
}

#[test]
fn every_usage_parses_and_every_command_is_documented() {
    let docs = written(|reply| EVERYTHING.docs(&[], reply));
    for command in larder_spec::all().map(larder_spec::CommandId::command) {
        assert!(command.summary.ends_with('.'), "{}", command.name);
        assert!(docs.contains(&format!("{} (summary {}", command.name, command.summary)));
    }
}

#[test]
fn a_usage_becomes_a_tree() {
    let docs = written(|reply| EVERYTHING.docs(&words("sort zunion hdel hgetdel"), reply));
    for argument in [
        "(name pattern type pattern display_text pattern token GET flags (optional multiple \
         multiple_token))",
        "(name weight type integer display_text weight token WEIGHTS flags (optional multiple))",
        "(name destination type key display_text destination key_spec_index 2 token STORE",
        "(name aggregate type oneof token AGGREGATE flags (optional) arguments ((name sum",
        "(name fields type block token FIELDS arguments ((name numfields type integer",
    ] {
        assert!(docs.contains(argument), "{argument} is not in {docs}");
    }
}

#[test]
fn help_gives_each_subcommand_with_its_arguments() {
    let help = written(|reply| {
        larder_spec::help(larder_spec::find(b"memory|help").unwrap(), |_| true, reply)
    });
    assert!(help.starts_with("(MEMORY <subcommand> "), "{help}");
    assert!(help.contains("USAGE <key> [SAMPLES <count>]     Estimates"), "{help}");
}

#[test]
fn a_catalog_hides_what_the_server_lacks() {
    let catalog = Catalog(&|id| matches!(id.command().name, "get" | "object" | "object|freq"));
    assert_eq!(written(|reply| catalog.count(reply)), "2");
    assert_eq!(written(|reply| catalog.list(&[], reply)), "(get object object|freq)");
    assert_eq!(written(|reply| catalog.docs(&words("set"), reply)), "()");
    assert!(!written(|reply| catalog.info(&[], reply)).contains("object|encoding"));
}

#[test]
fn a_reply_past_the_limit_becomes_an_error() {
    let mut reply = Reply { limit: 10_000, ..Reply::default() };
    assert!(EVERYTHING.docs(&[&b"client"[..]; 1000], &mut reply).is_err());
    assert!(reply.output.is_empty());
}
