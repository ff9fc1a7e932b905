//! What transcripts cannot show. The replies of scripts are checked in `tests/transcripts/`.

mod libraries;
mod limits;

use larder_scripting::{BadCommand, Engine, Host, Runnable};
use resp::{Reply, Value};

/// Answers every command with its own arguments, and kills a script after so many polls.
struct Echo {
    polls_left: usize,
}

impl Host for Echo {
    fn call(&mut self, args: &[&[u8]], reply: &mut Reply) -> Result<(), Vec<u8>> {
        reply.bulks(args);
        Ok(())
    }

    fn is_permitted(&mut self, _: &[&[u8]]) -> Result<bool, BadCommand> {
        Ok(true)
    }

    fn set_logged(&mut self, _: bool) {}

    fn should_stop(&mut self) -> bool {
        self.polls_left = self.polls_left.saturating_sub(1);
        self.polls_left == 0
    }
}

fn run(script: Runnable<'_>, args: &[&[u8]]) -> Result<Value, String> {
    let mut reply = Reply::default();
    match script.run(&[], args, &mut Echo { polls_left: 500 }, &mut reply) {
        Ok(_) => Ok(Value::decode(&reply.output.to_vec()).unwrap().0),
        Err(failure) => Err(String::from_utf8_lossy(&failure.message).into()),
    }
}

fn eval(engine: &mut Engine, source: &str, args: &[&[u8]]) -> Result<Value, String> {
    let (sha, _) = engine.scripts.cache(source.as_bytes()).unwrap();
    run(engine.scripts.runnable(&sha).unwrap(), args)
}
