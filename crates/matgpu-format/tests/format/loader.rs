//! A slow and plain loader, which also asserts what readers promise about their pieces.

use std::ops::Range;

use matgpu_core::{ByteOrder, ElementType, Error, ErrorKind, Result, Scalar, element_count};
use matgpu_format::filters::Unfilter;
use matgpu_format::zlib::StreamInput;
use matgpu_format::{
    ArrayId, Catalog, Entry, Input, Node, Piece, Role, Source, SourceInput, Stored, Visitor,
    WalkContext,
};

/// An array as little-endian column-major bytes.
pub(crate) struct Array {
    pub element: ElementType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
    /// How many pieces gave each part of each element.
    pub writes: Vec<u8>,
}

/// Keeps every array, up to `room` bytes in all.
pub(crate) struct Loader<'a> {
    pub arrays: Vec<Array>,
    pub pieces: Vec<Piece>,
    pub bounds: Option<Vec<Range<usize>>>,
    room: usize,
    source: &'a dyn Source,
    input: SourceInput<'a>,
}

/// Loads a whole variable, taking no more than `room` bytes.
pub(crate) fn load(catalog: &Catalog, entry: &Entry, room: usize) -> Result<(Node, Vec<Array>)> {
    let (node, arrays) = match entry.stream().filter(|_| entry.head.is_ok()) {
        None => {
            let mut loader = Loader::new(catalog.source(), room);
            (catalog.walk(entry, &mut loader)?, loader.arrays)
        }
        Some(stream) => {
            let input = || StreamInput::new(catalog.source(), stream.offset, stream.len);
            let ending = input()?.finish(room as u64)?;
            let mut inflated = vec![0; ending.len as usize];
            input()?.read_exact(0, &mut inflated)?;
            let mut loader = Loader::new(&inflated, room);
            let (node, expected) =
                stream.walk(&mut loader, catalog.limits(), matgpu_format::Navigation::Plain)?;

            stream.check_lengths(catalog.source(), expected, ending)?;
            stream.check_sum(ending)?;
            (node, loader.arrays)
        }
    };
    let is_covered = |array: &Array| array.writes.iter().all(|&count| count == 1);
    assert!(arrays.iter().all(is_covered), "the pieces of {} leave gaps or overlap", entry.name);
    Ok((node, arrays))
}

fn take(room: &mut usize, len: Option<usize>) -> Result<usize> {
    let len = len.filter(|len| len <= room);
    let len = len.ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "too large for a test"))?;
    *room -= len;
    Ok(len)
}

impl<'a> Loader<'a> {
    pub(crate) fn new(source: &'a dyn Source, room: usize) -> Self {
        let input = SourceInput::new(source);
        Self { arrays: Vec::new(), pieces: Vec::new(), bounds: None, room, source, input }
    }

    fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; take(&mut { self.room }, Some(len))?];
        self.source.read_at(offset, &mut bytes).map(|()| bytes)
    }

    fn decode(&mut self, piece: &Piece) -> Result<Vec<u8>> {
        let (bytes, expected_len) = match &piece.stored {
            Stored::Plain { offset } => return self.read(*offset, piece.decoded_len()),
            Stored::Filtered { offset, len, filters } => {
                let mut bytes = vec![0; take(&mut self.room, Some(piece.decoded_len()))?];
                Unfilter::default().decode(&self.read(*offset, *len)?, filters, &mut bytes)?;
                return Ok(bytes);
            }
            Stored::Shared { .. } => unreachable!("this loader wants no objects"),
            Stored::Inline(bytes) => (bytes, piece.decoded_len()),
            Stored::Repeated(bytes) => (bytes, piece.encoding.stride),
        };
        assert_eq!(bytes.len(), expected_len);
        Ok(bytes.clone())
    }
}

impl WalkContext for Loader<'_> {
    fn input(&mut self) -> &mut dyn Input {
        &mut self.input
    }

    fn visitor(&mut self) -> &mut dyn Visitor {
        self
    }
}

impl Visitor for Loader<'_> {
    fn wants_data(&self) -> bool {
        true
    }

    fn array(&mut self, _role: Role, element: ElementType, shape: &[usize]) -> Result<ArrayId> {
        let len = element_count(shape).and_then(|count| count.checked_mul(element.size()));
        let bytes = vec![0; take(&mut self.room, len)?];
        let writes = vec![0; bytes.len() / element.scalar.size()];
        self.arrays.push(Array { element, shape: shape.to_vec(), bytes, writes });
        Ok(self.arrays.len() - 1)
    }

    fn bounds(&self, _id: ArrayId) -> Option<Vec<Range<usize>>> {
        self.bounds.clone()
    }

    fn piece(&mut self, id: ArrayId, piece: Piece) -> Result<()> {
        let decoded = self.decode(&piece)?;
        let Array { element, shape, bytes, writes } = &mut self.arrays[id];
        let Piece { origin, extent, encoding, stored } = &piece;
        assert!(origin.len() == shape.len() && extent.len() == shape.len());
        let clipped: Vec<_> =
            (0..shape.len()).map(|axis| extent[axis].min(shape[axis] - origin[axis])).collect();
        let stride = if matches!(stored, Stored::Repeated(_)) { 0 } else { encoding.stride };
        for mut rest in 0..element_count(&clipped).unwrap() {
            let (mut from, mut to, mut strides) = (0, 0, (stride, 1));
            for axis in 0..shape.len() {
                from += rest % clipped[axis] * strides.0;
                to += (rest % clipped[axis] + origin[axis]) * strides.1;
                strides = (strides.0 * extent[axis], strides.1 * shape[axis]);
                rest /= clipped[axis];
            }
            for (part, offset) in encoding.parts.iter().enumerate() {
                let Some(offset) = offset else { continue };
                assert!(part == 0 || element.complex);
                let (slot, size) =
                    ((to << u8::from(element.complex)) + part, element.scalar.size());
                let number = &decoded[from + offset..][..encoding.scalar.size()];
                let bits = convert(number, encoding.order, encoding.scalar, element.scalar);
                bytes[slot * size..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
                writes[slot] += 1;
            }
        }
        self.pieces.push(piece);
        Ok(())
    }
}

fn convert(number: &[u8], order: ByteOrder, from: Scalar, to: Scalar) -> u64 {
    let mut word = [0; 8];
    word[..number.len()].copy_from_slice(number);
    if order == ByteOrder::Big {
        word[..number.len()].reverse();
    }
    let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * number.len());
    let integer = if from.is_signed() {
        ((bits << unused) as i64 >> unused).into()
    } else {
        i128::from(bits)
    };
    let float = match from {
        Scalar::F64 => f64::from_bits(bits),
        Scalar::F32 => f32::from_bits(bits as u32).into(),
        _ => integer as f64,
    };
    match to {
        Scalar::Bool => (float != 0.0).into(),
        _ if from == to => bits,
        Scalar::F64 => float.to_bits(),
        Scalar::F32 => (float as f32).to_bits().into(),
        _ if from.is_float() => float as i64 as u64,
        _ => integer as u64,
    }
}

/// Loads the middle of a dense variable, which must be as it is in `whole`, and gives the pieces.
pub(crate) fn load_middle(catalog: &Catalog, entry: &Entry, whole: &Array) -> Result<Vec<Piece>> {
    let bounds: Vec<_> =
        whole.shape.iter().map(|&size| size / 3..size - size / 2 + size / 8).collect();
    let mut loader = Loader::new(catalog.source(), usize::MAX);
    loader.bounds = Some(bounds.clone());
    catalog.walk(entry, &mut loader)?;
    let (part, size) = (&loader.arrays[0], whole.element.scalar.size());
    for slot in 0..whole.writes.len() {
        let mut rest = slot >> u8::from(whole.element.complex);
        let is_wanted = bounds.iter().zip(&whole.shape).all(|(range, size)| {
            let position = rest % size;
            rest /= size;
            range.contains(&position)
        });
        if is_wanted {
            assert_eq!(part.writes[slot], 1, "{}", entry.name);
            assert_eq!(part.bytes[slot * size..][..size], whole.bytes[slot * size..][..size]);
        }
    }
    Ok(loader.pieces)
}
