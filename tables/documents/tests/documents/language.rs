//! The parts of the language that the differential fuzzer does not generate.

use documents::{Context, Update, describe_update, text};

use crate::{code_of, filter, json};

fn matches(query: &str, doc: &str) -> bool {
    filter(query).unwrap().matches(json(doc).as_doc()).unwrap()
}

#[test]
fn a_schema_says_which_rule_failed() {
    let schema = "{'$jsonSchema': {'required': ['n'], 'additionalProperties': false,
        'properties': {'n': {'bsonType': 'int', 'minimum': 1}, 'tags': {'uniqueItems': true}}}}";
    assert!(matches(schema, "{'n': 1, 'tags': [1, 2]}"));
    for broken in ["{}", "{'n': 0}", "{'n': 1.5}", "{'n': 1, 'tags': [1, 1.0]}", "{'n': 1, 'x': 1}"]
    {
        assert!(!matches(schema, broken), "{broken}");
    }
    let details = filter(schema).unwrap().explain_failure(json("{}").as_doc()).to_string();
    assert!(details.contains(r#"missingProperties: [ "n" ]"#), "{details}");
}

#[test]
fn a_polygon_may_span_the_antimeridian_and_have_holes() {
    let rings = "[[[170, -10], [-170, -10], [-170, 10], [170, 10], [170, -10]],
        [[174, -1], [176, -1], [176, 1], [174, 1], [174, -1]]]";
    let area = |operator| {
        format!(
            "{{'at': {{'{operator}': {{'$geometry': {{'type': 'Polygon', 'coordinates': {rings}}}}}}}}}"
        )
    };
    assert!(matches(&area("$geoWithin"), "{'at': [-179, 0]}"));
    assert!(!matches(&area("$geoWithin"), "{'at': [175, 0]}"));
    assert!(!matches(&area("$geoWithin"), "{'at': [0, 0]}"));
    let across = "{'at': {'type': 'LineString', 'coordinates': [[179, -20], [179, 20]]}}";
    assert!(matches(&area("$geoIntersects"), across) && !matches(&area("$geoWithin"), across));
}

#[test]
fn a_degree_of_the_equator_is_111_kilometres() {
    let query =
        filter("{'at': {'$near': {'$geometry': {'type': 'Point', 'coordinates': [0, 0]}}}}")
            .unwrap();
    let (path, near) = query.near().unwrap();
    let metres = near.nearest(json("{'at': [[5, 5], [1, 0]]}").as_doc(), path).unwrap().0;
    assert_eq!(metres.round(), 111_319.0);
}

#[test]
fn text_search_stems_and_takes_phrases_and_negations() {
    let index = text::Index::parse(json("{'weights': {'title': 2}}").as_doc()).unwrap();
    let finds = |search: &str| {
        let mut query = filter(&format!("{{'$text': {{'$search': '{search}'}}}}")).unwrap();
        query.bind_text(&index).unwrap();
        query.matches(json("{'title': 'Running the cafés', 'other': 'tea'}").as_doc()).unwrap()
    };
    assert!(finds("runs") && finds("CAFE tea") && finds(r#"\"running the\""#));
    assert!(!finds("tea") && !finds("the") && !finds("run -cafe") && !finds(r#"\"the running\""#));
}

#[test]
fn patterns_read_as_in_pcre() {
    assert!(matches("{'s': {'$regex': '^a$'}}", r"{'s': 'a\n'}"));
    assert!(!matches(r"{'s': {'$regex': '\\w'}}", "{'s': 'é'}"));
    assert!(matches(r"{'s': {'$regex': '^\\Q.*\\E[[]'}}", "{'s': '.*['}"));
}

#[test]
fn a_change_is_described_by_its_paths() {
    let (old, new) =
        (json("{'a': {'b': 1, 'c': 2}, 'd': [1]}"), json("{'a': {'b': 3}, 'd': [1, 2]}"));
    let expected =
        "{'updatedFields': {'a.b': 3, 'd.1': 2}, 'removedFields': ['a.c'], 'truncatedArrays': []}";
    assert_eq!(describe_update(old.as_doc(), new.as_doc()), json(expected));
}

#[test]
fn what_is_not_supported_is_named() {
    for (query, name) in [
        ("{'$where': 'true'}", "$where"),
        ("{'$expr': {'$function': {}}}", "$function"),
        ("{'a': {'$nope': 1}}", "$nope"),
    ] {
        assert!(filter(query).unwrap_err().message().contains(name));
    }
    assert_eq!(
        code_of(Update::parse((&json("{'$nope': {}}")).into(), None, &Context::default())),
        9
    );
}
