//! Keeps docs/configuration.md in step with the table of options.

use std::collections::BTreeSet;

use larder_config::{Config, Effect, OptionSpec, options};

const MANUAL: &str = include_str!("../../../../docs/configuration.md");

/// The cells of the table rows under a second-level heading, without the tables' own headings.
fn rows(heading: &str) -> impl Iterator<Item = Vec<&'static str>> {
    let section = MANUAL.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `"));
    rows.map(|row| row.trim_matches('|').split(" | ").map(str::trim).collect())
}

fn names(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

fn assert_lists(heading: &str, reason_of: fn(&OptionSpec) -> Option<&'static str>) {
    let listed: BTreeSet<_> =
        rows(heading).flat_map(|row| names(row[0]).map(move |name| (name, row[1]))).collect();
    let with_reason =
        |option: &'static OptionSpec| Some((option.name.as_str(), reason_of(option)?));
    let expected: BTreeSet<_> = options().iter().filter_map(with_reason).collect();
    assert_eq!(Vec::from_iter(listed.symmetric_difference(&expected)), [&("", ""); 0]);
}

#[test]
fn the_manual_lists_each_option_without_effect_with_its_reason() {
    assert_lists("Options with no effect", |option| match option.effect {
        Effect::None(reason) => Some(reason),
        _ => None,
    });
}

#[test]
fn the_manual_lists_each_option_that_stops_the_start() {
    assert_lists("Options that stop the start", |option| match option.effect {
        Effect::DefaultOnly(reason) => Some(reason),
        _ => None,
    });
}

#[test]
fn the_manual_gives_each_working_option_with_its_default() {
    let defaults = Config::load(&[]).unwrap();
    let mut listed = BTreeSet::new();
    for row in rows("Options\n") {
        let name = names(row[0]).next().unwrap();
        let option = options().iter().find(|option| option.name == name).unwrap();
        assert_eq!(row[0].ends_with('†'), option.is_fixed, "{name}");
        if let Some(default) = names(row[1]).next() {
            let args = [format!("--{name}").into(), default.into()];
            assert_eq!(Config::load(&args).unwrap(), defaults, "{name}");
        }
        listed.insert(name);
    }
    let working = options().iter().filter(|option| option.effect == Effect::Works);
    assert_eq!(listed, working.map(|option| option.name.as_str()).collect());
}
