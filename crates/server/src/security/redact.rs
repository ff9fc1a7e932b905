//! Keeps passwords and user names out of MONITOR and the command logs.

use std::borrow::Cow;

use spec::CommandId;

const REDACTED: &[u8] = b"(redacted)";

/// A request as others may see it. It goes by the words alone, so the secrets of a request that
/// turns out to be malformed are hidden too.
pub fn redact<'a>(id: CommandId, args: &'a [&'a [u8]]) -> Cow<'a, [&'a [u8]]> {
    let follows = |index: usize, distance: usize, word: &str| {
        index > distance && args[index - distance].eq_ignore_ascii_case(word.as_bytes())
    };
    let is_secret: &dyn Fn(usize) -> bool = match id.command().name {
        "auth" => &|index| index >= 1,
        "acl|setuser" | "acl|getuser" | "acl|deluser" => &|index| index >= 2,
        "hello" => &|index| follows(index, 1, "auth") || follows(index, 2, "auth"),
        "migrate" => &|index| {
            follows(index, 1, "auth") || follows(index, 1, "auth2") || follows(index, 2, "auth2")
        },
        "config|set" => &|index| index > 2 && config::is_sensitive(args[index - 1]),
        _ => return Cow::Borrowed(args),
    };
    (0..args.len()).map(|index| if is_secret(index) { REDACTED } else { args[index] }).collect()
}
