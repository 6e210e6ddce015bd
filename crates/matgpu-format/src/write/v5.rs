//! Level 5, which `save -v6` writes as it is and `save -v7` compresses a variable at a time.

use matgpu_core::{ByteSize, Error, ErrorKind, Result, Scalar, ShapeText, recurse};

use super::{Array, Children, Item, Part, Sink};
use crate::Fields;
use crate::v5::spec::{
    self, CELL, CHAR, COMPLEX, DOUBLE, LOGICAL, MI_COMPRESSED, MI_INT8, MI_INT32, MI_MATRIX,
    MI_UINT32, MI_UTF8, MI_UTF16, NUMBERS, OBJECT, SPARSE, STRUCT,
};

const LARGEST: usize = i32::MAX as usize;
/// What `[]` takes, with its tag.
const EMPTY_LEN: usize = (spec::TAG_LEN + spec::EMPTY_LEN) as usize;

/// The start of the file.
pub fn file_header() -> Vec<u8> {
    super::header::file_header(false)
}

/// What precedes a variable's zlib stream of `len` bytes.
pub fn compressed_tag(len: u64) -> Result<[u8; 8]> {
    let len = u32::try_from(len).map_err(|_| too_large(len as usize))?;
    Ok(tag(MI_COMPRESSED, len as usize))
}

/// The two dialects of Level 5. They differ in text, besides compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Text is 16-bit numbers.
    V6,
    /// Text is UTF-8 if it is ASCII, and else UTF-16.
    V7,
}

impl Dialect {
    /// Fails with [`ErrorKind::Limit`] if the variable is too large for MATLAB, or with
    /// `up_to_4_gib` for its tag.
    pub fn check<D>(self, name: &str, item: &Item<D>, up_to_4_gib: bool) -> Result<()> {
        match self.matrix_len(name, item)? {
            ..=LARGEST => Ok(()),
            len if up_to_4_gib && u32::try_from(len - 8).is_ok() => Ok(()),
            len => Err(too_large(len)),
        }
    }

    /// Writes a variable that has passed [`check`](Self::check), uncompressed.
    pub fn variable<D>(self, name: &str, item: &Item<D>, sink: &mut impl Sink<D>) -> Result<()> {
        let len = self.matrix_len(name, item)?;
        let flags = |class, array: &Array<D>| {
            let (is_logical, is_complex) =
                (array.element.scalar == Scalar::Bool, array.element.complex);
            class | (u32::from(is_logical) * LOGICAL) | (u32::from(is_complex) * COMPLEX)
        };
        let flags = match item {
            Item::Dense(array) => [flags(codes(array.element.scalar).0, array), 0],
            Item::Text { .. } => [CHAR, 0],
            // MATLAB refuses a matrix that has room for no nonzeros.
            Item::Sparse(matrix) => {
                [flags(SPARSE, &matrix.values), matrix.values.count().max(1) as u32]
            }
            Item::Container(children) => match &children.fields {
                Some(fields) if fields.object_class().is_some() => [OBJECT, 0],
                Some(_) => [STRUCT, 0],
                None => [CELL, 0],
            },
        };
        sink.bytes(&matrix_header(len, flags, item.shape(), name))?;
        if let Item::Container(children) = item {
            return self.children(children, sink);
        }
        self.data(item).try_for_each(|data| {
            let len = data.len();
            let tag = data_tag(data.data_type, len);
            sink.bytes(&tag[..if is_small(len) { 4 } else { 8 }])?;
            sink.elements(data.array, data.part, data.scalar)?;
            sink.bytes(&[0; 8][..padding(len)])
        })
    }

    fn children<D>(self, children: &Children<D>, sink: &mut impl Sink<D>) -> Result<()> {
        if let Some(fields) = &children.fields {
            let width = name_width(fields);
            let padded = |name: &String| format!("{name:\0<width$}");
            let mut bytes = Vec::new();
            if let Some(class) = fields.object_class() {
                push_element(&mut bytes, MI_INT8, class.as_bytes());
            }
            push_element(&mut bytes, MI_INT32, &(width as u32).to_le_bytes());
            let names: String = fields.names().iter().map(padded).collect();
            push_element(&mut bytes, MI_INT8, names.as_bytes());
            sink.bytes(&bytes)?;
        }
        let (class, data_type) = codes(Scalar::F64);
        let mut empty = matrix_header(EMPTY_LEN, [class, 0], &[0, 0], "");
        push_element(&mut empty, data_type, &[]);
        children.iter().try_for_each(|child| match child {
            Some(child) => recurse(|| self.variable("", child, sink)),
            None => sink.bytes(&empty),
        })
    }

    /// The data elements of anything but a container.
    fn data<D>(self, item: &Item<D>) -> impl Iterator<Item = Data<'_, D>> {
        let whole = |array, scalar, data_type| Data { array, part: Part::Whole, scalar, data_type };
        let (first, numbers) = match item {
            Item::Dense(array) => ([None, None], Some(array)),
            Item::Text { units, is_ascii } => {
                let text = match (self, is_ascii) {
                    (Self::V6, _) => whole(units, Scalar::U16, codes(Scalar::U16).1),
                    (Self::V7, true) => whole(units, Scalar::U8, MI_UTF8),
                    (Self::V7, false) => whole(units, Scalar::U16, MI_UTF16),
                };
                ([Some(text), None], None)
            }
            Item::Sparse(matrix) => {
                let indices = [&matrix.row_indices, &matrix.column_starts];
                (
                    indices.map(|array| Some(whole(array, Scalar::I32, MI_INT32))),
                    Some(&matrix.values),
                )
            }
            Item::Container(_) => ([None, None], None),
        };
        let planes = numbers.into_iter().flat_map(|array| {
            let (scalar, parts) = (array.element.scalar, Part::planes(array.element.complex));
            parts.iter().map(move |&part| Data { array, part, scalar, data_type: codes(scalar).1 })
        });
        first.into_iter().flatten().chain(planes)
    }

    /// The bytes of a matrix with its tag, saturating.
    fn matrix_len<D>(self, name: &str, item: &Item<D>) -> Result<usize> {
        let shape = item.shape();
        if shape.iter().any(|&extent| extent > LARGEST) {
            let shape = ShapeText(shape);
            let message = format!("v6 and v7 cannot state the shape {shape}; use format 7.3");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let header = 8 + element_len(8) + element_len(4 * shape.len()) + element_len(name.len());
        let Item::Container(children) = item else {
            let each = self.data(item).map(|data| element_len(data.len()));
            return Ok(each.fold(header, usize::saturating_add));
        };
        let names = children.fields.as_ref().map_or(0, |fields| {
            let class = fields.object_class().map_or(0, |class| element_len(class.len()));
            class + element_len(4) + element_len(name_width(fields) * fields.names().len())
        });
        let gaps = children.container().child_count() - children.assigned.len();
        let own = gaps.saturating_mul(EMPTY_LEN).saturating_add(header + names);
        children.assigned.iter().try_fold(own, |sum, (index, child)| {
            let len = recurse(|| self.matrix_len("", child));
            let len = len.map_err(|error| error.within(&children.container().step(*index)))?;
            Ok(sum.saturating_add(len))
        })
    }
}

/// One data element that holds an array's scalars.
struct Data<'a, D> {
    array: &'a Array<D>,
    part: Part,
    scalar: Scalar,
    data_type: u32,
}

impl<D> Data<'_, D> {
    fn len(&self) -> usize {
        self.array.count().saturating_mul(self.scalar.size())
    }
}

fn too_large(len: usize) -> Error {
    let size = ByteSize(len as u64);
    let message =
        format!("it takes {size}, and v6 and v7 hold under 2 GiB in a variable; use format 7.3");
    Error::new(ErrorKind::Limit, message)
}

/// The class of an array of these, and the type of its data.
fn codes(scalar: Scalar) -> (u32, u32) {
    let stored = match scalar {
        Scalar::F16 | Scalar::BF16 => Scalar::F32,
        Scalar::Bool => Scalar::U8,
        other => other,
    };
    let (class, (_, data_type)) =
        (DOUBLE..).zip(NUMBERS).find(|(_, number)| number.0 == stored).expect("it is listed");
    (class, data_type)
}

/// MATLAB runs names together unless each has room for a NUL.
fn name_width(fields: &Fields) -> usize {
    fields.names().iter().map(String::len).max().unwrap_or(0) + 1
}

fn matrix_header(len: usize, flags: [u32; 2], shape: &[usize], name: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(64);
    bytes.extend(tag(MI_MATRIX, len - 8));
    push_element(&mut bytes, MI_UINT32, flags.map(u32::to_le_bytes).as_flattened());
    let extents: Vec<_> = shape.iter().map(|&extent| (extent as u32).to_le_bytes()).collect();
    push_element(&mut bytes, MI_INT32, extents.as_flattened());
    push_element(&mut bytes, MI_INT8, name.as_bytes());
    bytes
}

fn push_element(bytes: &mut Vec<u8>, data_type: u32, payload: &[u8]) {
    let len = payload.len();
    bytes.extend(&data_tag(data_type, len)[..if is_small(len) { 4 } else { 8 }]);
    bytes.extend(payload);
    bytes.extend(&[0; 8][..padding(len)]);
}

fn tag(data_type: u32, len: usize) -> [u8; 8] {
    (u64::from(data_type) | (len as u64) << 32).to_le_bytes()
}

/// That of a small element has only four bytes.
fn data_tag(data_type: u32, len: usize) -> [u8; 8] {
    if is_small(len) { tag(data_type | (len as u32) << 16, 0) } else { tag(data_type, len) }
}

/// Whether a payload shares eight bytes with its tag.
fn is_small(len: usize) -> bool {
    (1..=4).contains(&len)
}

fn padding(len: usize) -> usize {
    if is_small(len) { 4 - len } else { len.wrapping_neg() % 8 }
}

fn element_len(len: usize) -> usize {
    if is_small(len) { 8 } else { len.saturating_add(8 + padding(len)) }
}
