//! Which files a path stands for, and how to copy them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use storage::{Manifest, OnFile};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;

pub struct Files {
    /// In the order in which a server loads them.
    pub paths: Vec<PathBuf>,
    manifest: Option<PathBuf>,
}

impl Files {
    pub fn find(path: &Path) -> Result<Self> {
        let manifest = match path {
            _ if path.is_dir() => manifest_in(path)?,
            _ if is_manifest(path) => path.to_owned(),
            _ => return Ok(Self { paths: vec![path.to_owned()], manifest: None }),
        };
        let mut text = Vec::new();
        let file = File::open(&manifest).on("open", &manifest)?;
        let len = file.take(MAX_MANIFEST_BYTES).read_to_end(&mut text).on("read", &manifest)?;
        ensure!((len as u64) < MAX_MANIFEST_BYTES, "{} is too long", manifest.display());
        let parsed = Manifest::parse(&text)
            .map_err(|problem| anyhow!("cannot read {}: {problem}", manifest.display()))?;
        let paths = parsed.parts().map(|part| manifest.with_file_name(&part.name)).collect();
        Ok(Self { paths, manifest: Some(manifest) })
    }

    /// Copies all the files, but only `len` bytes of the one that is `torn`. Says how many bytes
    /// it left out.
    pub fn copy_without_tail(&self, torn: &Path, len: u64, copy: &Path) -> Result<u64> {
        let metadata = fs::metadata(torn).on("open", torn)?;
        ensure!(metadata.is_file(), "a repair reads twice, so it needs a file and not a pipe");
        if let Some(manifest) = &self.manifest {
            fs::DirBuilder::new().mode(0o750).create(copy).on("create", copy)?;
            // A folder that lacks its manifest cannot be taken for a whole AOF.
            for path in self.paths.iter().chain([manifest]) {
                let target = copy.join(path.file_name().unwrap_or_default());
                copy_start(path, if path == torn { len } else { u64::MAX }, &target)?;
            }
            File::open(copy).and_then(|folder| folder.sync_all()).on("sync", copy)?;
        } else {
            copy_start(torn, len, copy)?;
        }
        Ok(metadata.len().saturating_sub(len))
    }
}

/// Never replaces a file, and leaves no partial one.
fn copy_start(source: &Path, len: u64, target: &Path) -> Result<()> {
    let input = File::open(source).on("open", source)?;
    let mode = input.metadata().on("open", source)?.mode();
    let output = File::options().write(true).create_new(true).mode(mode).open(target);
    let mut output = output.on("create", target)?;
    let copied = io::copy(&mut input.take(len), &mut output).and_then(|_| output.sync_all());
    Ok(copied.inspect_err(|_| _ = fs::remove_file(target)).on("write", target)?)
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "manifest")
}

fn manifest_in(folder: &Path) -> Result<PathBuf> {
    let entries = fs::read_dir(folder).on("list", folder)?.flatten();
    match &Vec::from_iter(entries.map(|entry| entry.path()).filter(|path| is_manifest(path)))[..] {
        [only] => Ok(only.clone()),
        [] => bail!("{} holds no AOF manifest; name a file", folder.display()),
        _ => bail!("{} holds several manifests; name one", folder.display()),
    }
}
