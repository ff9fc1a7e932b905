//! Backups: one commit's view of every tree, as a stream of checksummed blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use crate::engine::{Engine, Folder, Tree};
use crate::record::{Fields, Reader};
use crate::{Error, FORMAT_VERSION, Options, Result, Store};

const MAGIC: &[u8; 16] = b"larder tables\r\n\x1a";
const BLOCK_BYTES: usize = 1 << 20;
/// In the place of a tree's number, marks the last block. That holds the number of entries.
const END: u8 = 0xff;

impl Store {
    /// Writes everything as of one commit, while other writes go on. Gives the number of entries.
    pub fn backup(&self, mut out: impl Write) -> Result<u64> {
        let core = self.core();
        // In this order: what was dropped before the moment is certainly not part of it.
        let kept = core.registry.kept();
        let moment = core.engine.moment();
        let scans = Tree::ALL.map(|tree| (tree, moment.scan_tree(tree)));
        drop(moment);

        out.write_all(MAGIC)?;
        out.write_all(&FORMAT_VERSION.to_le_bytes())?;
        let (mut block, mut entries) = (Vec::new(), 0);
        for (tree, pairs) in scans {
            for pair in pairs {
                let (key, value) = pair?;
                if tree == Tree::Catalog || kept.has(&key) {
                    block.counted(&key).counted(&value);
                    entries += 1;
                }
                if block.len() >= BLOCK_BYTES {
                    write_block(&mut out, tree as u8, &mut block)?;
                }
            }
            write_block(&mut out, tree as u8, &mut block)?;
        }
        write_block(&mut out, END, block.number(entries))?;
        out.flush()?;
        Ok(entries)
    }
}

/// Makes a new data folder from a backup. Until it is whole, no server accepts it.
pub fn restore(backup: impl Read, path: &Path) -> Result<u64> {
    let mut blocks = Blocks::open(backup)?;
    let options = Options { memory_bytes: 64 << 20, ..Options::default() };
    let engine = Engine::open(Folder::for_restore(path)?, &options)?;
    for tree in Tree::ALL {
        let mut files = engine.tree(tree).start_ingestion()?;
        blocks.read_tree(tree, |key, value| Ok(files.write(key, value)?))?;
        files.finish()?;
    }
    let entries = blocks.finish()?;
    engine.folder.finish()?;
    Ok(entries)
}

/// Reads a backup to its end, and gives the number of entries if all is well.
pub fn verify_backup(backup: impl Read) -> Result<u64> {
    let mut blocks = Blocks::open(backup)?;
    Tree::ALL.into_iter().try_for_each(|tree| blocks.read_tree(tree, |_, _| Ok(())))?;
    blocks.finish()
}

fn write_block(out: &mut impl Write, kind: u8, block: &mut Vec<u8>) -> io::Result<()> {
    let len = u32::try_from(block.len()).map_err(io::Error::other)?;
    out.write_all(&[&[kind][..], &len.to_le_bytes(), &checksum(kind, block)].concat())?;
    out.write_all(block)?;
    block.clear();
    Ok(())
}

fn checksum(kind: u8, block: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(kind.into());
    hasher.update(block);
    hasher.finalize().to_le_bytes()
}

struct Blocks<R> {
    input: R,
    /// The block that comes next.
    kind: u8,
    block: Vec<u8>,
    entries: u64,
}

impl<R: Read> Blocks<R> {
    fn open(input: R) -> Result<Self> {
        let mut blocks = Self { input, kind: END, block: Vec::new(), entries: 0 };
        if blocks.array()? != *MAGIC {
            return Err(Error::BadBackup("was not made by `larder tables backup`"));
        }
        if u32::from_le_bytes(blocks.array()?) != FORMAT_VERSION {
            return Err(Error::BadBackup("has the format of a later version"));
        }
        blocks.advance()?;
        Ok(blocks)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        match self.input.read_exact(&mut array) {
            Ok(()) => Ok(array),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(ENDS_EARLY),
            Err(error) => Err(error.into()),
        }
    }

    fn advance(&mut self) -> Result<()> {
        [self.kind] = self.array()?;
        let (len, expected) = (u32::from_le_bytes(self.array()?), self.array()?);
        self.block.clear();
        if self.input.by_ref().take(len.into()).read_to_end(&mut self.block)? < len as usize {
            return Err(ENDS_EARLY);
        }
        if checksum(self.kind, &self.block) != expected {
            return Err(Error::BadBackup("is damaged: a block fails its checksum"));
        }
        Ok(())
    }

    fn read_tree(
        &mut self,
        tree: Tree,
        mut take: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut last = Vec::new();
        while self.kind == tree as u8 {
            let mut fields = Reader(&self.block);
            while !fields.0.is_empty() {
                let (key, value) = (fields.counted()?, fields.counted()?);
                if *key <= *last || key.len() >= u16::MAX.into() {
                    return Err(Error::BadBackup("is damaged: its keys are out of order"));
                }
                key.clone_into(&mut last);
                take(key, value)?;
                self.entries += 1;
            }
            self.advance()?;
        }
        Ok(())
    }

    fn finish(self) -> Result<u64> {
        if self.kind != END || Reader(&self.block).number()? != self.entries {
            return Err(Error::BadBackup("is damaged: blocks are missing or out of order"));
        }
        Ok(self.entries)
    }
}

const ENDS_EARLY: Error = Error::BadBackup("ends early");
