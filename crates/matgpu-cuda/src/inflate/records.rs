//! What the host and the kernels tell each other. `kernels/inflate/records.cuh` explains each struct.

use bytemuck::{Pod, Zeroable};

pub(super) const SEGMENT_BYTES: usize = 12 << 10;
pub(super) const TILE_BYTES: usize = 8 << 10;
pub(super) const TILE_SIZE: usize = 20;
pub(super) const BLOCK_CODE_SIZE: usize = 328;
pub(super) const NO_START: u32 = u32::MAX;
pub(super) const NOWHERE: u64 = u64::MAX;

pub(super) const FIND_WARPS: usize = 4;
pub(super) const DECODE_WARPS: usize = 1;
pub(super) const TILE_WARPS: usize = 4;
pub(super) const RESOLVE_THREADS: usize = 256;

pub(super) mod phase {
    pub(crate) const ZLIB_HEADER: u32 = 0;
    pub(crate) const BLOCK_HEADER: u32 = 1;
    pub(crate) const SYMBOLS: u32 = 2;
    pub(crate) const TRAILER: u32 = 3;
}

pub(super) mod stop {
    pub(crate) const JOINED: u32 = 1;
    pub(crate) const FINISHED: u32 = 2;
    pub(crate) const STARVED: u32 = 3;
    pub(crate) const CROWDED: u32 = 4;
    pub(crate) const SERIAL: u32 = 5;
}

macro_rules! records {
    ($(#[size = $size:literal] struct $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        const _: () = assert!(size_of::<$name>() == $size);
        #[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
        #[repr(C)]
        pub(super) struct $name { $(pub $field: $type),* }
    )*};
}

records! {
    #[size = 16]
    struct Ring { words: usize, word_mask: u32, first_word: u32 }
    #[size = 20]
    struct Segment { base: u32, start: u32, limit: u32, phase: u32, limit_ends_stream: u32 }
    #[size = 24]
    struct Outcome { end: u32, bytes: u32, stop: u32, phase: u32, next: u32, trailer: u32 }
    #[size = 8]
    struct Counters { tokens: u32, tiles: u32 }
    #[size = 96]
    struct Round {
        ring: Ring,
        segments: usize,
        outcomes: usize,
        paused_codes: usize,
        resumed_code: usize,
        used: usize,
        tokens: usize,
        tiles: usize,
        capacity: Counters,
        segment_count: u32,
        patience_bits: u32,
        reach: u32,
        unused: u32,
    }
    #[size = 24]
    struct Placement { position: u64, stream_position: u64, stream: u64 }
    #[size = 24]
    struct Sums { plain: u64, weighted: u64, fault: u64 }
    #[size = 88]
    struct Slice {
        ring: Ring,
        tokens: usize,
        tiles: usize,
        placements: usize,
        links: usize,
        output: usize,
        sums: usize,
        base: u64,
        begin: u32,
        end: u32,
        tile_count: u32,
        unused: u32,
    }
}

const MODULUS: u64 = 65521;

impl std::iter::Sum for Sums {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |total, one| Self {
            plain: total.plain + one.plain,
            weighted: total.weighted + one.weighted,
            fault: total.fault | one.fault,
        })
    }
}

impl Sums {
    /// Those of the same bytes, were they `distance` nearer to the start of their stream.
    pub(super) fn moved_back(self, distance: u64) -> Self {
        let excess = distance % MODULUS * (self.plain % MODULUS) % MODULUS;
        Self { weighted: self.weighted % MODULUS + MODULUS - excess, ..self }
    }

    /// The Adler-32 of `len` bytes, from their sum and their sum weighted by position.
    pub(super) fn adler32(&self, len: u64) -> u32 {
        let low = (1 + self.plain) % MODULUS;
        let high = (len % MODULUS * low + MODULUS - self.weighted % MODULUS) % MODULUS;
        (high << 16 | low) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sums_give_the_adler32() {
        let text = b"Wikipedia".map(u64::from);
        let sums = Sums {
            plain: text.iter().sum(),
            weighted: text.iter().zip(0..).map(|(byte, at)| byte * at).sum(),
            fault: 0,
        };
        assert_eq!(sums.adler32(9), 0x11e6_0398);
    }
}
