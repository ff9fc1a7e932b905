use config::{Config, Effect, OptionSpec, options};

use crate::{grouped, table};

pub fn reference() -> String {
    let mut text = String::from("\n## Options\n\n† marks an option that only the start can set.\n");
    let working = options().iter().filter(|option| option.effect == Effect::Works);
    for (topic, members) in grouped(working.map(|option| (option.topic, option))) {
        let rows = members.into_iter().map(row);
        text += &format!("\n### {topic}\n\n{}", table(["Option", "Default", "Meaning"], rows));
    }
    text += "\n## Options that stop the start\n\n\
        Ignoring these would be unsafe, so only their defaults are accepted, at start and by CONFIG SET. \
        `loadmodule` and `sentinel` lines\nalways stop the start.\n\n";
    text += &by_reason(|effect| match effect {
        Effect::DefaultOnly(reason) => Some(reason),
        _ => None,
    });
    text += "\n## Options with no effect\n\n\
        These and their aliases are accepted, shown by CONFIG GET and kept by CONFIG REWRITE, \
        so that existing files and tools work.\n\n";
    text + &by_reason(|effect| match effect {
        Effect::None(reason) => Some(reason),
        _ => None,
    })
}

fn row(option: &OptionSpec) -> [String; 3] {
    let name = format!("`{}`{}", option.name, if option.is_fixed { " †" } else { "" });
    let default = option.varying_default.map_or_else(|| default_of(option), String::from);
    let aliases = option.aliases.iter().map(|alias| format!(" Also named `{alias}`."));
    [name, default, aliases.fold(option.meaning.to_owned(), |text, alias| text + &alias)]
}

fn default_of(option: &OptionSpec) -> String {
    let value = option.value(&Config::default());
    if value.is_empty() {
        return "none".into();
    }
    let words = String::from_utf8_lossy(&value).split(' ').map(with_unit).collect::<Vec<_>>();
    format!("`{}`", words.join(" "))
}

/// Only sizes have defaults that are whole megabytes.
fn with_unit(word: &str) -> String {
    match word.parse::<u64>() {
        Ok(bytes @ 1..) if bytes % (1 << 30) == 0 => format!("{}gb", bytes >> 30),
        Ok(bytes @ 1..) if bytes % (1 << 20) == 0 => format!("{}mb", bytes >> 20),
        _ => word.into(),
    }
}

fn by_reason(reason_of: fn(Effect) -> Option<&'static str>) -> String {
    let named =
        |option: &OptionSpec| Some((reason_of(option.effect)?, format!("`{}`", option.name)));
    let rows = grouped(options().iter().filter_map(named)).into_iter();
    table(["Options", "Reason"], rows.map(|(reason, names)| [names.join(", "), reason.into()]))
}
