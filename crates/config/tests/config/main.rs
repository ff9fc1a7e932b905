mod access;
mod load;
mod rewrite;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use larder_config::{Config, LoadError};

/// A folder of configuration files, whose main one is redis.conf.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(text: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("redis.conf", text);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    fn text(&self) -> String {
        fs::read_to_string(self.path("redis.conf")).unwrap()
    }

    /// Appends a line that includes `pattern` in this folder.
    fn include(&self, pattern: &str) {
        let line = format!("include {}\n", self.path(pattern).display());
        self.write("redis.conf", self.text() + &line);
    }

    fn load(&self, args: &[&str]) -> Result<Config, LoadError> {
        let file = self.path("redis.conf").into_os_string();
        Config::load(&Vec::from_iter([file].into_iter().chain(args.iter().map(OsString::from))))
    }
}

fn value(config: &Config, name: &str) -> String {
    String::from_utf8(config.get([name]).remove(0).1).unwrap()
}
