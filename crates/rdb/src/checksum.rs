//! The CRC64 that ends files and payloads.

use crc_fast::{CrcAlgorithm::Crc64Redis, Digest};

use crate::Version;
use crate::format::opcode;

/// A running checksum. For [`footer`], it covers all that follows the header.
#[derive(Clone)]
pub struct Checksum(Digest);

impl Default for Checksum {
    fn default() -> Self {
        Self(Digest::new(Crc64Redis))
    }
}

impl Checksum {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut checksum = Self::default();
        checksum.update(bytes);
        checksum
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Goes on as if it had been shown the bytes that `later` has seen.
    pub fn append(&mut self, later: &Self) {
        self.0.combine(&later.0);
    }

    pub(crate) fn bytes(&self) -> [u8; 8] {
        self.0.finalize().to_le_bytes()
    }
}

/// The checksum of all of `bytes`, which is quicker than a running one.
pub(crate) fn of_whole(bytes: &[u8]) -> [u8; 8] {
    crc_fast::checksum(Crc64Redis, bytes).to_le_bytes()
}

/// A stored checksum of zero means that none was computed.
pub(crate) fn agrees(stored: [u8; 8], computed: [u8; 8]) -> bool {
    stored == [0; 8] || stored == computed
}

/// The end of a file that starts with `version`'s header. The header comes into the checksum only
/// here, so a writer may settle the version after everything else.
pub fn footer(version: Version, after_header: Option<&Checksum>) -> [u8; 9] {
    let mut footer = [0; 9];
    footer[0] = opcode::END;
    if let Some(after_header) = after_header {
        let mut whole = Checksum::of(&version.header());
        whole.append(after_header);
        whole.update(&[opcode::END]);
        footer[1..].copy_from_slice(&whole.bytes());
    }
    footer
}
