//! Runs the target that `LARDER_PARSER` names under libFuzzer, in the working directory. Without the
//! variable, it lists the targets.
//!
//! A panic does not end the run. The shortest input for each place that panics is kept in a file.
#![no_main]

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::{env, fs, panic, process};

static RUN: OnceLock<fn(&[u8])> = OnceLock::new();

thread_local! {
    /// The latest panic's place and message.
    static PANIC: RefCell<(String, String)> = RefCell::default();
    static SHORTEST: RefCell<HashMap<String, usize>> = RefCell::default();
}

libfuzzer_sys::fuzz_target!(init: choose_target(), |input: &[u8]| {
    if panic::catch_unwind(|| RUN.wait()(input)).is_err() {
        keep(input);
    }
});

fn choose_target() {
    let targets = parsers::targets();
    let Ok(name) = env::var("LARDER_PARSER") else {
        targets.iter().for_each(|target| println!("{}", target.name));
        process::exit(0);
    };
    let target = targets.iter().find(|target| target.name == name).expect("a target has the name");
    RUN.get_or_init(|| target.run);
    fs::create_dir_all("corpus").expect("the folder can be written");
    for (number, seed) in target.seeds.iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).expect("the folder can be written");
    }
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|at| format!("{}-{}", at.file(), at.line()));
        PANIC.set((place.unwrap_or_default().replace('/', "-"), panic.to_string()));
    }));
}

fn keep(input: &[u8]) {
    let (place, message) = PANIC.take();
    SHORTEST.with_borrow_mut(|shortest| {
        if shortest.get(&place).is_none_or(|len| input.len() < *len) {
            let report = format!("{message}\nb\"{}\"\n", input.escape_ascii());
            fs::write(format!("panic-{place}"), report).expect("the folder can be written");
            shortest.insert(place, input.len());
        }
    });
}
