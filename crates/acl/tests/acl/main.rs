mod checks;
mod file;
mod log;
mod rules;

use larder_acl::Users;

fn words(line: &str) -> Vec<&[u8]> {
    line.split(' ').map(str::as_bytes).collect()
}

/// The default user, and one named `u` with these rules.
fn users(rules: &str) -> Users {
    let mut users = Users::default();
    users.set(b"u", &words(rules)).unwrap();
    users
}

fn line(users: &Users, name: &str) -> String {
    String::from_utf8(users.get(name.as_bytes()).unwrap().line()).unwrap()
}
