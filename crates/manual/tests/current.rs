use config::{Effect, options};

#[test]
fn the_references_agree_with_the_code() {
    for page in larder_manual::pages().unwrap() {
        let path = page.path.display();
        assert!(page.on_disk == page.current, "{path} is stale: run `cargo run -p larder-manual`");
    }
}

#[test]
fn every_working_option_has_a_topic_and_a_meaning() {
    for option in options().iter().filter(|option| option.effect == Effect::Works) {
        assert!(!option.topic.is_empty() && !option.meaning.is_empty(), "{}", option.name);
    }
}
