use spec::CommandId;

use crate::{grouped, table};

pub fn reference() -> String {
    let is_listed = |id: &CommandId| id.is_served() && !id.command().is_container();
    let is_callable_alone = |id: &CommandId| id.is_served() && id.command().accepts(1);
    let listed = spec::all().filter(|id| is_listed(id) || is_callable_alone(id));
    let mut families = grouped(listed.map(|id| (id.command().group, id)));
    families.sort();
    let links = families.iter().map(|(name, _)| format!("[{name}](#{name})"));
    let mut text = format!("\n{}\n", Vec::from_iter(links).join(" · "));
    for (name, mut members) in families {
        members.sort_by_key(|id| id.command().name);
        let heads = ["Command", "What it does", "ACL categories"];
        text += &format!("\n## {name}\n\n{}", table(heads, members.into_iter().map(row)));
    }
    text
}

fn row(id: CommandId) -> [String; 3] {
    let command = id.command();
    let call = format!("{} {}", command.name.to_uppercase().replace('|', " "), command.synopsis());
    let categories = command.categories.iter_names().map(|(name, _)| name.to_lowercase());
    [format!("`{}`", call.trim_end()), command.summary.into(), Vec::from_iter(categories).join(" ")]
}
