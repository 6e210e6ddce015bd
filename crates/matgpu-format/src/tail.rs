//! Bytes after the last variable of a Level 4 or Level 5 file.

use matgpu_core::Result;

use crate::Source;
use crate::catalog::Listing;
use crate::identify::is_text;

/// More than any block that a file is padded to.
pub(crate) const LONGEST_PADDING: u64 = 64 << 10;

/// What XMODEM and CP/M fill a file's last block with.
const END_OF_FILE: u8 = 0x1a;

/// Whether the bytes from `offset` on cannot be what is left of a variable: they are too few for
/// the `shortest`, or are text or filler. Zeros are neither, as a failed write leaves those.
pub(crate) fn is_harmless(source: &dyn Source, offset: u64, shortest: u64) -> Result<bool> {
    let len = source.size() - offset;
    if !(shortest..=LONGEST_PADDING).contains(&len) {
        return Ok(len < shortest);
    }
    let mut tail = vec![0; len as usize];
    source.read_at(offset, &mut tail)?;
    tail.retain(|&byte| byte != END_OF_FILE);
    Ok(is_text(&tail))
}

/// Why the bytes from `offset` on may be a lost variable, and the remedy.
pub(crate) fn explain(source: &dyn Source, offset: u64) -> Result<String> {
    let len = source.size() - offset;
    let mut front = vec![0; len.min(LONGEST_PADDING) as usize];
    source.read_at(offset, &mut front)?;
    let cause = match front.iter().all(|&byte| byte == 0) {
        true => "start with zeros, as a variable does after a failed write or download",
        false => {
            "are either a damaged variable, or what is left of a longer file that this one was saved over"
        }
    };
    Ok(format!("the last {len} bytes {cause}; the variables before them load by name"))
}

impl Listing {
    pub(crate) fn ignore_tail(&mut self, source: &dyn Source, offset: u64) {
        let len = source.size() - offset;
        self.warnings
            .push(format!("ignored {len} stray bytes after the last variable, at byte {offset}"));
    }
}
