//! Help, hints and completions, all from the tables of commands and options.

use std::collections::BTreeSet;

use spec::CommandId;

pub fn resolve(words: &[Vec<u8>]) -> Option<CommandId> {
    spec::resolve(&Vec::from_iter(words.iter().take(2).map(Vec::as_slice))).ok()
}

fn served() -> impl Iterator<Item = CommandId> {
    spec::all().filter(|id| id.is_served())
}

fn families() -> BTreeSet<String> {
    served().map(|id| format!("@{}", id.command().group)).collect()
}

/// `topic` is a command, a container or `@family`.
pub fn help(topic: &[Vec<u8>]) -> String {
    let family = topic.first().and_then(|word| word.strip_prefix(b"@"));
    let wanted = resolve(topic);
    let is_wanted = |id: &CommandId| match family {
        Some(family) => family.eq_ignore_ascii_case(id.command().group.as_bytes()),
        None => wanted.is_some() && (wanted == Some(*id) || wanted == id.parent()),
    };
    let entries = String::from_iter(served().filter(is_wanted).map(|id| {
        let command = id.command();
        let call = command.name.to_uppercase().replace('|', " ") + " " + &command.synopsis();
        format!("{}\n    {}\n", call.trim_end(), command.summary)
    }));
    if !entries.is_empty() {
        return entries;
    }
    format!(
        "help COMMAND shows a command's arguments, and help @FAMILY a whole family's:\n    {}\n\
        Tab completes a word, and Ctrl-R searches the history. quit or Ctrl-D leaves.\n",
        Vec::from_iter(families()).join(" ")
    )
}

/// The arguments that may still follow these words.
pub fn hint(words: &[Vec<u8>]) -> Option<String> {
    let id = resolve(words)?;
    let mut typed = &words[1 + usize::from(id.parent().is_some())..];
    let synopsis = id.command().synopsis();
    let mut parts = top_level_parts(&synopsis);
    while let Some(first) = parts.first()
        && !first.contains([' ', '[', '|', '.'])
        && typed.split_off_first().is_some()
    {
        parts.remove(0);
    }
    let was_typed = |token: &str| typed.iter().any(|it| it.eq_ignore_ascii_case(token.as_bytes()));
    parts.retain(|part| part.ends_with("...") || !tokens(part).any(was_typed));
    Some(parts.join(" ")).filter(|hint| !hint.is_empty())
}

/// Splits at the spaces outside all brackets.
fn top_level_parts(synopsis: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_gap = |letter: char| {
        depth += i32::from("[(".contains(letter)) - i32::from("])".contains(letter));
        letter == ' ' && depth == 0
    };
    synopsis.split(is_gap).filter(|part| !part.is_empty()).collect()
}

/// The fixed words of a synopsis.
fn tokens(synopsis: &str) -> impl Iterator<Item = &str> {
    let words = synopsis.split([' ', '[', ']', '(', ')', '|', '.']);
    words.filter(|word| word.starts_with(|letter: char| letter.is_ascii_uppercase()))
}

/// The words that start with `start` and may follow `before`, in the letter case of `start`.
pub fn completions(before: &[Vec<u8>], start: &str) -> Vec<String> {
    let names_under = |parent| served().filter(move |id| id.parent() == parent);
    let own_name = |id: CommandId| id.own_name().to_owned();
    let is_help = before.first().is_some_and(|word| word.eq_ignore_ascii_case(b"help"));
    let before = &before[usize::from(is_help)..];
    let mut words: BTreeSet<String> = match resolve(before) {
        None if before.is_empty() => {
            let own = if is_help { families() } else { ["help".to_owned()].into() };
            names_under(None).map(own_name).chain(own).collect()
        }
        None => return Vec::new(),
        Some(id) if id.command().is_container() => names_under(Some(id)).map(own_name).collect(),
        Some(id) if matches!(id.command().name, "config|get" | "config|set") => {
            config::options().iter().map(|option| option.name.clone()).collect()
        }
        Some(id) => tokens(&id.command().synopsis()).map(str::to_lowercase).collect(),
    };
    words.retain(|word| word.starts_with(&start.to_lowercase()));
    let is_upper = start.contains(|letter: char| letter.is_ascii_uppercase());
    words.into_iter().map(|word| if is_upper { word.to_uppercase() } else { word }).collect()
}
