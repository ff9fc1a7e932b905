//! Keeps passwords and user names out of MONITOR and the command logs.

use std::borrow::Cow;

use spec::CommandId;

const REDACTED: &[u8] = b"(redacted)";

/// A request as others may see it. It goes by the words alone, so the secrets of a request that
/// turns out to be malformed are hidden too.
pub fn redact<'a>(id: CommandId, request: &'a [&'a [u8]]) -> Cow<'a, [&'a [u8]]> {
    let (start, id) = innermost(id, request);
    let (outer, args) = request.split_at(start);
    let follows = |index: usize, distance: usize, word: &str| {
        index > distance && args[index - distance].eq_ignore_ascii_case(word.as_bytes())
    };
    let is_secret: &dyn Fn(usize) -> bool = match id.map(|id| id.command().name) {
        // It may be a misspelt or renamed command that has secrets.
        None | Some("auth") => &|index| index >= 1,
        Some("acl|setuser" | "acl|getuser" | "acl|deluser") => &|index| index >= 2,
        Some("hello") => &|index| follows(index, 1, "auth") || follows(index, 2, "auth"),
        Some("migrate") => &|index| {
            follows(index, 1, "auth") || follows(index, 1, "auth2") || follows(index, 2, "auth2")
        },
        Some("config|set") => &|index| index > 2 && config::is_sensitive(args[index - 1]),
        _ => return Cow::Borrowed(request),
    };
    let shown = (0..args.len()).map(|index| if is_secret(index) { REDACTED } else { args[index] });
    outer.iter().copied().chain(shown).collect()
}

/// Some commands ask about another, which they quote. Gives where the innermost one starts, and
/// which it is, if it is known.
fn innermost(id: CommandId, request: &[&[u8]]) -> (usize, Option<CommandId>) {
    let (mut start, mut id) = (0, Some(id));
    loop {
        let own_words = match id.map(|id| id.command().name) {
            Some("acl|dryrun") => 3,
            Some("command|getkeys" | "command|getkeysandflags") => 2,
            _ => return (start, id),
        };
        if start + own_words >= request.len() {
            return (start, id);
        }
        start += own_words;
        id = spec::resolve(&request[start..]).ok();
    }
}
