//! Small inputs that ask for unbounded work.

use documents::{Context, Update, code, doc};

use crate::{code_of, filter, json};

#[test]
fn a_pattern_that_backtracks_without_end_is_linear_or_fails() {
    let text = doc! { "s": &("a".repeat(5000) + "!") };
    let search =
        |pattern| filter(&format!("{{'s': {{'$regex': '{pattern}'}}}}"))?.matches(text.as_doc());
    assert!(!search("^(a+)+$").unwrap());
    assert!(search("(?<=a)!").unwrap());
    assert_eq!(code_of(search(r"^(a|aa)+\\1$")), 51156);
    assert_eq!(code_of(search("((a{999}){999}){999}")), 51091);
}

#[test]
fn a_computed_value_cannot_grow_without_end() {
    let reduce = |step| {
        format!(
            "{{'$expr': {{'$reduce': {{'input': {{'$range': [0, 300]}}, 'initialValue': 'x', 'in': {step}}}}}}}"
        )
    };
    let failure = |step| code_of(filter(&reduce(step)).unwrap().matches(doc! {}.as_doc()));
    assert_eq!(failure("['$$value']"), code::OVERFLOW);
    assert_eq!(failure("{'$concat': ['$$value', '$$value']}"), 16493);
    assert_eq!(
        code_of(filter("{'$expr': {'$range': [0, 2000000000]}}")),
        code::EXCEEDED_MEMORY_LIMIT
    );
}

#[test]
fn an_update_cannot_pad_an_array_without_end() {
    let update =
        Update::parse((&json("{'$set': {'a.2000000000': 1}}")).into(), None, &Context::default());
    assert_eq!(
        code_of(update.unwrap().apply(json("{'a': []}").as_doc(), &filter("{}").unwrap())),
        34
    );
}
