use larder_scripting::{Engine, OnConflict};
use resp::Value;

use crate::run;

fn library(name: &str, function: &str, result: i64) -> Vec<u8> {
    let body = format!("redis.register_function('{function}', function() return {result} end)");
    format!("#!lua name={name}\n{body}").into()
}

fn load(engine: &mut Engine, sources: &[Vec<u8>], on_conflict: OnConflict) -> bool {
    let sources = Vec::from_iter(sources.iter().map(Vec::as_slice));
    engine.libraries.load(&sources, on_conflict, None).is_ok()
}

fn results(engine: &mut Engine) -> [Option<i64>; 3] {
    [b"f", b"g", b"h"].map(|name| {
        let result = run(engine.libraries.runnable(name)?, &[]);
        result.as_ref().ok().and_then(Value::as_integer)
    })
}

#[test]
fn several_libraries_load_together_or_not_at_all() {
    let engine = &mut Engine::default();
    assert!(load(engine, &[library("a", "f", 1), library("b", "g", 2)], OnConflict::Refuse));

    let broken = b"#!lua name=d\nerror()".to_vec();
    assert!(!load(engine, &[library("c", "h", 3), broken], OnConflict::Flush));
    assert!(!load(engine, &[library("c", "h", 3), library("a", "f", 4)], OnConflict::Refuse));
    assert!(!load(engine, &[library("c", "h", 3), library("d", "H", 4)], OnConflict::Replace));
    assert!(!load(engine, &[library("a", "g", 3)], OnConflict::Replace));
    assert_eq!(results(engine), [Some(1), Some(2), None]);

    assert!(load(engine, &[library("a", "g", 3), library("b", "f", 4)], OnConflict::Replace));
    assert_eq!(results(engine), [Some(4), Some(3), None]);
    assert!(load(engine, &[library("c", "f", 5)], OnConflict::Flush));
    assert_eq!(results(engine), [Some(5), None, None]);
}

#[test]
fn sources_rebuild_the_libraries_elsewhere() {
    let (original, copy) = (&mut Engine::default(), &mut Engine::default());
    assert!(load(original, &[library("a", "f", 1), library("b", "h", 2)], OnConflict::Refuse));
    let sources = Vec::from_iter(original.libraries.iter().map(|library| library.source.clone()));
    assert!(load(copy, &sources, OnConflict::Refuse));
    assert_eq!(results(copy), [Some(1), None, Some(2)]);
}

#[test]
fn a_body_that_runs_out_of_memory_leaves_other_libraries_working() {
    let engine = &mut Engine::with_memory_limit(1 << 19);
    let uses_globals =
        b"#!lua name=a\nredis.register_function('f', function() return math.abs(-1) end)";
    assert!(load(engine, &[uses_globals.to_vec()], OnConflict::Refuse));
    let greedy = b"#!lua name=b\nlocal chain while true do chain = {chain} end";
    assert!(!load(engine, &[greedy.to_vec()], OnConflict::Refuse));
    assert_eq!(results(engine), [Some(1), None, None]);
}
