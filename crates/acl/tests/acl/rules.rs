use crate::{line, users, words};

/// The SHA-256 of `abc`.
const HASH: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

#[test]
fn rules_are_listed_without_those_that_were_overruled() {
    let rules = "%R~a %W~a %r~b &c &c +get|FOO +select|0 -select +CONFIG|get -@READ +@read (+ping)";
    assert_eq!(
        line(&users(rules), "u"),
        "user u off sanitize-payload ~a %R~b resetchannels &c -@all +get|foo -select +config|get \
         +@read (resetchannels -@all +ping)"
    );
    assert_eq!(
        line(&users("on >abc allkeys allchannels +get +@all -get"), "u"),
        format!("user u on sanitize-payload #{HASH} ~* &* +@all -get")
    );
    assert_eq!(line(&users("on >abc ~* (+get) reset"), "u"), line(&users(""), "u"));
}

#[test]
fn a_bad_rule_changes_nothing() {
    let mut users = users("~* &*");
    let before = line(&users, "u");
    for (rule, error) in [
        ("wat", "Syntax error"),
        ("(%~a)", "Syntax error"),
        ("(on)", "Syntax error"),
        ("+get|", "Syntax error"),
        ("+get|a\nb", "Syntax error"),
        ("+@wat", "Unknown command or category"),
        ("-get|a", "Unknown command or category"),
        ("+config|wat", "Unknown command or category"),
        ("+config|get|a", "Allowing first-arg of a subcommand"),
        ("~a", "'allkeys' flag"),
        ("&a", "'allchannels' flag"),
        ("<a", "does not exist"),
        ("#abc", "exactly 64 characters"),
        (&format!("#{}", HASH.to_uppercase()), "exactly 64 characters"),
        ("(+get ~a", "Unmatched parenthesis in acl selector starting at '(+get'."),
    ] {
        let message = users.set(b"u", &words(&format!("on {rule}"))).unwrap_err().to_string();
        assert!(message.contains(error), "{rule}: {message}");
        assert_eq!(line(&users, "u"), before);
    }
    assert!(users.set(b"a b", &["on"]).is_err());
}

#[test]
fn logging_in_needs_an_enabled_user_and_one_of_its_passwords() {
    let accepts = |rules: &str, password: &str| {
        users(rules).authenticate(b"u", password.as_bytes()).is_some()
    };
    assert!(accepts("on >a >b", "a"));
    assert!(accepts(&format!("on #{HASH}"), "abc"));
    assert!(accepts("on nopass", "anything"));
    assert!(!accepts("on", ""));
    assert!(!accepts("on >a", "A"));
    assert!(!accepts("off >a", "a"));
    assert!(!accepts("on nopass >a", "b"));
    assert!(!accepts(&format!("on >abc >b !{HASH}"), "abc"));
}

#[test]
fn a_change_makes_the_old_version_stale() {
    let mut users = users("+@all ~* &*");
    let old = users.get(b"u").unwrap().clone();
    assert!(old.is_unrestricted());

    users.set(b"u", &["-get"]).unwrap();
    assert!(old.is_stale() && !old.is_unrestricted());
    let new = users.latest(&old).unwrap().clone();
    assert!(!new.is_stale() && !new.is_unrestricted());

    assert_eq!(users.delete(&words("u nobody")).unwrap(), 1);
    users.set(b"u", &["on"]).unwrap();
    assert!(new.is_stale() && users.latest(&new).is_none());
    assert!(users.delete(&words("u default")).is_err() && users.get(b"u").is_some());
}

#[test]
fn generated_passwords_hold_the_bits_asked_for() {
    assert_eq!(larder_acl::generate_password(5).unwrap().len(), 2);
    assert_eq!(larder_acl::generate_password(4096).unwrap().len(), 1024);
    assert_ne!(
        larder_acl::generate_password(256).unwrap(),
        larder_acl::generate_password(256).unwrap()
    );
    assert!([-1, 0, 4097].iter().all(|bits| larder_acl::generate_password(*bits).is_err()));
}
