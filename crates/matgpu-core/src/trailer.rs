//! The end of a zlib stream, as either inflater reports it.

/// What was found at the end of a stream whose every block was valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZlibTrailer {
    /// The inflated length.
    pub len: u64,
    /// The Adler-32 of the inflated bytes.
    pub computed: u32,
    /// The Adler-32 in the trailer, unless that is cut off.
    pub stored: Option<u32>,
    /// The number of bytes after the trailer.
    pub unused: u64,
}

const MODULUS: u64 = 65521;

impl ZlibTrailer {
    /// Whether the stored sum is that of everything after `prefix`, the stream's first bytes.
    pub fn matches_without(&self, prefix: &[u8]) -> bool {
        let (mut sum, mut weighted) = (0, prefix.len() as u64);
        for (index, &byte) in prefix.iter().enumerate() {
            sum += u64::from(byte);
            weighted += u64::from(byte) * (self.len.saturating_sub(index as u64) % MODULUS);
        }
        let less = |half: u32, part: u64| (u64::from(half) + MODULUS - part % MODULUS) % MODULUS;
        let rest = less(self.computed >> 16, weighted) << 16 | less(self.computed & 0xffff, sum);
        self.stored == Some(rest as u32)
    }
}
