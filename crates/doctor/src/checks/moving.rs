//! What a Redis or Valkey server uses that larder lacks.

use config::{Config, Effect};
use health::Info;
use spec::{Categories, Flags};

use super::{Check, list};
use crate::node::Node;
use crate::report::Report;
use crate::sample::Sample;

/// Without a look at these, there is no verdict.
pub const COMMANDS_IN_USE: &str = "the commands in use";
/// As TYPE names them. larder has its own formats for the probabilistic types.
const LOADABLE_TYPES: [&str; 7] = ["string", "list", "set", "zset", "hash", "stream", "ReJSON-RL"];
/// Tools ask these of any server, and do without an answer.
const PROBES: [&str; 3] = ["module", "module|list", "module|help"];
/// The last versions whose files larder is known to read.
const NEWEST: [(&str, [u32; 2]); 2] = [("redis", [8, 8]), ("valkey", [9, 1])];

pub fn examine(node: &Node, sample: &Sample, report: &mut Report) {
    if node.is_larder() {
        return;
    }
    let info = node.info();
    if info.records("cmdstat_").next().is_none() {
        report.gap(COMMANDS_IN_USE, node, "INFO has no commandstats");
    }
    let mut block = |detail: String, advice| report.warn(Check::Move, node, detail, advice);

    let served = |name: &str| spec::find(name.as_bytes()).filter(|id| id.is_served());
    let is_missing = |name: &str| !PROBES.contains(&name) && served(name).is_none();
    let is_probabilistic = |name: &str| {
        served(name).map(|id| id.command()).is_some_and(|command| {
            command.flags.contains(Flags::MODULE) && !command.categories.contains(Categories::JSON)
        })
    };
    if let Some(missing) = commands_in_use(&info, is_missing) {
        let advice = "Keep the data that they use on this server, or stop using them.";
        block(format!("larder lacks these commands: {missing}."), advice);
    }
    if let Some(used) = commands_in_use(&info, is_probabilistic) {
        let detail = format!("larder has these commands, but cannot load their keys: {used}.");
        block(detail, "Delete those keys before the move, and fill them again on larder.");
    }

    let foreign = sample.types.iter().filter(|(kind, _)| !LOADABLE_TYPES.contains(&kind.as_str()));
    if let Some(types) = list(foreign.map(|(kind, key)| format!("{kind} (as in {key})"))) {
        let advice =
            "Delete these keys or move them away first, since one of them stops a load or a sync.";
        block(format!("larder cannot load these types: {types}."), advice);
    }

    let defaults = Config::default();
    for option in config::options() {
        if let (Effect::DefaultOnly(why), Some(value)) = (option.effect, node.option(&option.name))
            && value.as_bytes() != option.value(&defaults)
        {
            let detail = format!("`{} {value}` is set, and {why}.", option.name);
            block(detail, "Do without it, and take it out of the configuration.");
        }
    }

    let (product, version) = node.product();
    let release = Vec::from_iter(version.split('.').take(2).map_while(|it| it.parse::<u32>().ok()));
    if NEWEST.iter().any(|(name, newest)| *name == product && release[..] > newest[..]) {
        let detail =
            format!("{product} {version} is newer than larder, which may not read its files.");
        block(detail, "Try one of its RDB files with `larder inspect --check`.");
    }

    // Redis lists its vector sets as a module, and Valkey its Lua.
    let modules = info.records("module").filter_map(|(_, module)| module.get("name"));
    let modules = modules.filter(|name| !["vectorset", "lua"].contains(name)).map(String::from);
    if let Some(modules) = list(modules) {
        let why = format!(
            "{modules}; try an RDB file with `larder inspect --check`, and drop `loadmodule`"
        );
        report.gap("what modules save besides keys", node, why);
    }
}

fn commands_in_use(info: &Info, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    list(info.records("cmdstat_").filter_map(|(name, stats)| {
        let calls = stats.number("calls").filter(|calls| *calls > 0.0 && is_wanted(name))?;
        Some(format!("{} (calls: {calls})", name.to_uppercase().replace('|', " ")))
    }))
}
