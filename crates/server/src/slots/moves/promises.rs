//! The offers whose outcome the source does not know yet, in a file beside `nodes.conf`. Each is two
//! lines: the plan, and the offer.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use config::Config;
use parking_lot::Mutex;
use topology::migration::{MoveId, Plan, Promise, Request};

#[derive(Default)]
pub struct Promises(Mutex<BTreeMap<MoveId, String>>);

fn path(config: &Config) -> PathBuf {
    config.dir.join(&config.cluster_config_file).with_added_extension("handover")
}

impl Promises {
    pub fn load(&self, config: &Config) -> io::Result<Vec<(Plan, Promise)>> {
        let text = match fs::read_to_string(path(config)) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text?,
        };
        let parse = |lines: &[&str]| match (Plan::parse(lines[0])?, Request::parse(lines.get(1)?)?)
        {
            (plan, Request::Offer(promise)) => {
                self.0.lock().insert(plan.id, lines.join("\n") + "\n");
                Some((plan, promise))
            }
            _ => None,
        };
        let all: Option<Vec<_>> = Vec::from_iter(text.lines()).chunks(2).map(parse).collect();
        all.ok_or_else(|| io::Error::other(format!("{} is damaged", path(config).display())))
    }

    pub fn save(&self, config: &Config, plan: &Plan, promise: Promise) -> io::Result<()> {
        let mut all = self.0.lock();
        all.insert(plan.id, format!("{plan}\n{}\n", Request::Offer(promise)));
        write(config, &all)
    }

    pub fn forget(&self, config: &Config, plan: &Plan) -> io::Result<()> {
        let mut all = self.0.lock();
        all.remove(&plan.id).map_or(Ok(()), |_| write(config, &all))
    }
}

fn write(config: &Config, all: &BTreeMap<MoveId, String>) -> io::Result<()> {
    config::replace_file(
        &path(config),
        String::from_iter(all.values().map(String::as_str)).as_bytes(),
    )
}
