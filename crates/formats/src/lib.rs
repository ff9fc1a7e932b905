//! The syntax of configuration files.

pub mod conf;

/// A mistake in a TOML file, by its line. The line and the strings that serde quotes are left out,
/// since either may hold a password.
pub fn describe_mistake(text: &str, span: Option<std::ops::Range<usize>>, message: &str) -> String {
    let before = text.bytes().take(span.map_or(0, |span| span.start));
    let line = 1 + before.filter(|&byte| byte == b'\n').count();
    match (message.find("string \""), message.rfind('"')) {
        (Some(start), Some(end)) => {
            format!("line {line}: {}string{}", &message[..start], &message[end + 1..])
        }
        _ => format!("line {line}: {message}"),
    }
}
