use larder_acl::Users;

use crate::{line, users};

fn load(users: &mut Users, text: impl AsRef<[u8]>) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let name = file.path().to_str().unwrap();
    users.load_file(file.path()).map_err(|error| error.to_string().replace(name, "FILE"))
}

#[test]
fn saved_users_load_back_the_same() {
    let saved = users("on >secret %RW~* %R~a\"b &c +@read -get +select|0 (~it's +set) ()");
    let mut loaded = Users::default();
    loaded.all_channels_by_default = true;
    load(&mut loaded, saved.file_text()).unwrap();
    assert_eq!(loaded.file_text(), saved.file_text());
}

#[test]
fn a_file_from_any_editor_loads() {
    let mut users = Users::default();
    load(&mut users, "\u{feff}user a  on >pw\r\n\r\n  # note\r\n\tuser b (+get ~k)").unwrap();
    assert!(users.authenticate(b"a", b"pw").is_some());
    assert!(line(&users, "b").ends_with("(~k resetchannels -@all +get)"));
    assert!(users.default_user().is_unrestricted());
}

#[test]
fn tabs_capitals_comments_and_line_endings_change_nothing() {
    let [mut clean, mut typed] = [(); 2].map(|()| Users::default());
    load(&mut clean, "user a on >p#w ~k +get\nuser b off").unwrap();
    load(&mut typed, "#users\rUSER\ta\tON >p#w ~k +GET # the shop\ruser b off\t#").unwrap();
    assert_eq!(typed.file_text(), clean.file_text());
    assert!(load(&mut typed, b"\xff\xfeu\0s\0").unwrap_err().contains("UTF-16"));
}

#[test]
fn a_file_that_leaves_out_the_default_user_keeps_its_password() {
    let mut users = Users::default();
    users.set_default_password(Some(b"secret"));
    load(&mut users, "user a on >pw").unwrap();
    assert!(!users.default_user().is_open());
    assert!(users.authenticate(b"default", b"secret").is_some());
    load(&mut users, "user default on nopass").unwrap();
    assert!(users.default_user().is_open());
}

#[test]
fn loading_keeps_the_connections_of_users_that_remain() {
    let mut users = users("on");
    let old = users.get(b"u").unwrap().clone();
    load(&mut users, "user u off").unwrap();
    let new = users.latest(&old).unwrap().clone();
    load(&mut users, "").unwrap();
    assert!(new.is_stale() && users.latest(&new).is_none());
}

#[test]
fn a_faulty_file_changes_nothing_and_its_passwords_are_not_repeated() {
    let mut users = users("on");
    let before = users.file_text();
    assert_eq!(
        load(&mut users, "wat\nuser a\nuser a\nuser b +wat >top secret <secret\nuser c (+get"),
        Err("ERR FILE:1 should start with user keyword followed by the username. \
             WARNING: Duplicate user 'a' found on line 3. \
             FILE:4: Error in applying operation '+wat': Unknown command or category name in ACL. \
             FILE:4: Syntax error. \
             FILE:5: Unmatched parenthesis in selector definition.\
             WARNING: ACL errors detected, no change to the previously active ACL rules was \
             performed"
            .into())
    );
    assert_eq!(users.file_text(), before);
}

#[test]
fn a_user_line_starts_from_nothing_even_for_default() {
    let mut users = Users::default();
    users.define(b"default", &[b"on".into()]).unwrap();
    assert_eq!(line(&users, "default"), "user default on sanitize-payload resetchannels -@all");
    let error = users.define(b"a", &[b"<secret".into()]).unwrap_err().to_string();
    assert!(error.contains("user a") && !error.contains("secret"), "{error}");
}
