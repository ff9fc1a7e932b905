//! The versioned JSON in which checkpoints and positions are stored, and the files that hold it.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::config::Config;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    state: T,
}

pub fn encode(state: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { version: VERSION, state }).expect("states are plain data")
}

pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let Versioned::<&RawValue> { version, state } = serde_json::from_slice(json)?;
    ensure!(version == VERSION, "it has version {version}, and this larder reads {VERSION}");
    Ok(serde_json::from_str(state.get())?)
}

pub struct StateFile(PathBuf);

impl StateFile {
    pub fn new(config: &Config, reader: &str) -> StateFile {
        StateFile(config.state_dir.join(format!("{}.{reader}.json", config.name)))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let state = match fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map_err(Into::into).and_then(|json| decode(&json).map(Some)),
        };
        state.with_context(|| format!("cannot read {}", self.0.display()))
    }

    /// A crash leaves the old state or the new one.
    pub fn write(&self, state: &impl Serialize) -> Result<()> {
        let folder = self.0.parent().unwrap_or(Path::new("."));
        let write = || {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&encode(state))?;
            file.as_file().sync_all()?;
            file.persist(&self.0)?;
            File::open(folder)?.sync_all()
        };
        write().with_context(|| format!("cannot write {} (see state_dir)", self.0.display()))
    }
}
