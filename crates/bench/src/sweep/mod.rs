//! Times every data command of the command table, in every shape, on servers that start once.

mod results;
mod rig;
mod script;
mod shape;
mod trial;
mod workloads;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::results::{Row, Summary};
use self::rig::Rig;
use self::script::{GROUP, Script};
use self::shape::{Layout, Pick, Picker, Shape};
use self::trial::Trial;
use self::workloads::{Data, Workload};
use crate::contender::Contender;

const SAMPLE_TIME: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub struct Options {
    /// Time every data command instead; the filters then name workloads, commands or families
    #[arg(long)]
    pub commands: bool,
    /// The shapes of data in which to time them
    #[arg(long, value_delimiter = ',', default_value = "small,long,large,unpipelined")]
    shapes: Vec<Shape>,
    /// A file for every command's figures
    #[arg(long, value_name = "PATH", requires = "commands")]
    csv: Option<PathBuf>,
}

/// The chosen workloads, with the data that they share.
pub struct Sweep(Vec<(&'static Data, Vec<&'static Workload>)>);

impl Sweep {
    pub fn select(filters: &[String]) -> Result<Self> {
        for filter in filters {
            let is_known =
                workloads::all().flat_map(|data| data.workloads).any(|it| it.answers_to(filter));
            ensure!(is_known, "no workload, command or family is named '{filter}'; see --list");
        }
        let is_chosen = |workload: &&Workload| {
            filters.is_empty() || filters.iter().any(|filter| workload.answers_to(filter))
        };
        let chosen =
            |data: &'static Data| (data, data.workloads.iter().filter(is_chosen).collect());
        Ok(Self(workloads::all().map(chosen).collect()))
    }

    pub fn list(&self) {
        for workload in self.0.iter().flat_map(|(_, workloads)| workloads) {
            println!("{:32} {}", workload.name(), workload.timed);
        }
    }

    pub fn run(
        &self,
        contenders: &[Contender],
        options: &Options,
        rounds: Option<usize>,
        seconds: Option<f64>,
    ) -> Result<()> {
        let create = |path: &PathBuf| {
            let mut file =
                File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
            writeln!(file, "{}", Row::CSV_HEADER)?;
            anyhow::Ok(file)
        };
        let mut session = Session {
            csv: options.csv.as_ref().map(create).transpose()?,
            sample_time: seconds.map_or(Ok(SAMPLE_TIME), Duration::try_from_secs_f64)?,
            rigs: contenders.iter().map(Rig::start).collect::<Result<_>>()?,
            rounds,
            rows: Vec::new(),
            failures: 0,
        };
        for (data, workloads) in &self.0 {
            for stored in [Shape::Small, Shape::Long, Shape::Large] {
                let shapes = options.shapes.iter().filter(|shape| shape.stored() == stored);
                let rows =
                    workloads.iter().flat_map(|it| shapes.clone().map(move |shape| (*it, *shape)));
                let rows = Vec::from_iter(rows.filter(|(workload, shape)| workload.suits(*shape)));
                if !rows.is_empty() {
                    eprintln!("{}, {}", data.name, stored.name());
                    session.measure(data, stored.layout(data.is_collection()), &rows)?;
                }
            }
        }
        print!("{}", Summary(session.rows));
        ensure!(session.failures == 0, "{} of the rows failed", session.failures);
        Ok(())
    }
}

struct Session {
    rigs: Vec<Rig>,
    rounds: Option<usize>,
    sample_time: Duration,
    csv: Option<File>,
    rows: Vec<Row>,
    failures: usize,
}

impl Session {
    fn measure(&mut self, data: &Data, layout: Layout, rows: &[(&Workload, Shape)]) -> Result<()> {
        self.load(data, layout, rows).with_context(|| format!("cannot load {}", data.name))?;
        let mut picker = Picker::new(layout);
        for &(workload, shape) in rows {
            let (command, sample_time) = (workload.command()?.command(), self.sample_time);
            let rigs = having(&mut self.rigs, &[command.name])?;
            if rigs.is_empty() {
                continue;
            }
            let trial =
                Trial { rigs, picker: &mut picker, data, workload, shape, layout, sample_time };
            match trial.run(self.rounds) {
                Ok(rates) => {
                    let row = Row { name: workload.name(), family: command.group, shape, rates };
                    self.csv.iter_mut().try_for_each(|file| writeln!(file, "{}", row.csv()))?;
                    self.rows.push(row);
                }
                Err(error) => {
                    eprintln!("  {}, {} failed: {error:#}", workload.name(), shape.name());
                    self.failures += 1;
                    self.rigs = self.rigs.drain(..).map(Rig::reconnect).collect::<Result<_>>()?;
                }
            }
        }
        Ok(())
    }

    fn load(&mut self, data: &Data, layout: Layout, rows: &[(&Workload, Shape)]) -> Result<()> {
        /// Bounds the encoded requests' memory.
        const KEYS_AT_ONCE: usize = 2000;
        self.rigs.iter_mut().try_for_each(Rig::clear)?;
        let names = rows.iter().map(|(workload, _)| Ok(workload.command()?.command().name));
        let mut rigs = having(&mut self.rigs, &names.collect::<Result<Vec<_>>>()?)?;
        for (text, members) in [(data.create, 1), (data.fill, layout.size), (data.finish, 1)] {
            let script = Script::parse(text, layout)?;
            let mut tens = Vec::from_iter((0..members).step_by(GROUP).filter(|_| !text.is_empty()));
            if data.is_shuffled {
                fastrand::Rng::with_seed(1).shuffle(&mut tens);
            }
            // The collections grow side by side, so that none lies in one piece of memory.
            let picks = tens.into_iter().flat_map(|member| {
                (0..layout.keys).map(move |key| Pick { key, member, nth: 0, serial: key })
            });
            for picks in Vec::from_iter(picks).chunks(KEYS_AT_ONCE) {
                let batch = script.encode(picks, &[])?;
                rigs.iter_mut().try_for_each(|rig| rig.apply(&batch).context(rig.kind.name()))?;
            }
        }
        Rig::settle(&self.rigs)
    }
}

/// The servers that have any of the commands.
fn having<'a>(rigs: &'a mut [Rig], commands: &[&str]) -> Result<Vec<&'a mut Rig>> {
    let mut found = Vec::new();
    for rig in rigs {
        let known: Vec<bool> = commands.iter().map(|name| rig.has(name)).collect::<Result<_>>()?;
        found.extend(known.contains(&true).then_some(rig));
    }
    Ok(found)
}
