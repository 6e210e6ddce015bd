//! A run of the file that one thread gathers, deflates and writes.

use matgpu_cuda::Gather;

use crate::Gpu;

pub(super) enum Segment<'a> {
    Bytes(Vec<u8>),
    Array(Gather<'a>),
}

impl Segment<'_> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Array(gather) => gather.len(),
        }
    }
}

/// What a job's bytes become.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Packaging {
    /// They stay as they are.
    #[default]
    Plain,
    /// Part of a v7 variable's zlib stream. Only the host makes the first and the last part.
    Stream { opens: bool, closes: bool },
    /// v7.3 chunks of `len` bytes each.
    Chunks { len: usize, is_deflated: bool },
}

impl Packaging {
    pub(super) fn is_deflated(self) -> bool {
        matches!(self, Self::Stream { .. } | Self::Chunks { is_deflated: true, .. })
    }
}

#[derive(Default)]
pub(super) struct Job<'a> {
    pub segments: Vec<Segment<'a>>,
    pub len: usize,
    pub packaging: Packaging,
    pub has_8_bit_elements: bool,
    /// The GPU that deflates its one array, and the size of an element.
    pub deflater: Option<(Gpu, usize)>,
}

impl<'a> Job<'a> {
    pub(super) fn push_bytes(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        match self.segments.last_mut() {
            Some(Segment::Bytes(last)) => last.extend(bytes),
            _ => self.segments.push(Segment::Bytes(bytes.to_vec())),
        }
    }

    pub(super) fn push_array(&mut self, gather: Gather<'a>, element_size: usize) {
        self.len += gather.len();
        self.has_8_bit_elements |= element_size == 1;
        self.segments.push(Segment::Array(gather));
    }
}
