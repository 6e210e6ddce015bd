//! Level 4 files: a run of matrices, each a 20-byte header, a name and the numbers.

mod sparse;

use matgpu_core::{ByteOrder, Dims, ElementType, Encoding, Error, Result, Scalar, ShapeText};

use crate::catalog::{Entry, Listing, Location};
use crate::number::unsigned;
use crate::source::check_range;
use crate::visitor::TopOnly;
use crate::{Input, Kind, Limits, Node, Piece, Role, Source, SourceInput, Stored, Visitor, tail};

const HEADER_LEN: usize = 20;
const LONGEST_NAME: u32 = 4 << 10;
/// The stored types, by the tens digit of the type word.
const SCALARS: [Scalar; 6] =
    [Scalar::F64, Scalar::F32, Scalar::I32, Scalar::I16, Scalar::U16, Scalar::U8];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Class {
    Numeric,
    Text,
    Sparse,
}

/// A matrix as its header describes it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix {
    class: Class,
    scalar: Scalar,
    order: ByteOrder,
    /// The name of a number format other than IEEE.
    foreign_format: Option<&'static str>,
    shape: [usize; 2],
    is_complex: bool,
    /// Where the numbers start.
    offset: u64,
}

/// `None` unless the file starts with a sound header and name. There is no magic number to go by.
pub(crate) fn list(source: &dyn Source, limits: Limits) -> Result<Option<Listing>> {
    let mut input = SourceInput::new(source);
    let mut listing = Listing::default();
    let mut offset = 0;
    while offset < source.size() {
        let (name, matrix) = match read_header(&mut input, source.size(), offset)? {
            Some(found) => found,
            None if offset == 0 => break,
            None => {
                report_tail(source, offset, &mut listing)?;
                break;
            }
        };
        let head = check_range(source.size(), matrix.offset, matrix.len())
            .and_then(|()| matrix.walk(source, &mut TopOnly));
        listing.entries.push(Entry { name, head, offset, location: Location::Level4(matrix) });
        limits.check_variables(listing.entries.len())?;
        offset = matrix.offset.saturating_add(matrix.len());
    }
    Ok((offset > 0).then_some(listing))
}

fn read_header(
    input: &mut SourceInput,
    size: u64,
    offset: u64,
) -> Result<Option<(String, Matrix)>> {
    let name_offset = offset + HEADER_LEN as u64;
    if name_offset > size {
        return Ok(None);
    }
    let bytes = input.bytes(offset, HEADER_LEN)?;
    let parsed = [ByteOrder::Little, ByteOrder::Big]
        .into_iter()
        .find_map(|order| Matrix::parse(bytes, order, name_offset));
    let Some(matrix) = parsed.filter(|matrix| matrix.offset <= size) else { return Ok(None) };
    let padded = input.bytes(name_offset, (matrix.offset - name_offset) as usize)?;
    let name = padded.split(|&byte| byte == 0).next().unwrap_or_default();
    let is_name = !name.is_empty() && !name.iter().any(u8::is_ascii_control);
    Ok(is_name.then(|| (String::from_utf8_lossy(name).into_owned(), matrix)))
}

/// Tells padding after the last matrix from a header that is cut or damaged.
fn report_tail(source: &dyn Source, offset: u64, listing: &mut Listing) -> Result<()> {
    let mut start = vec![0; (source.size() - offset).min(HEADER_LEN as u64) as usize];
    source.read_at(offset, &mut start)?;
    let is_blank = start.iter().all(|&byte| byte == 0);
    // A header has zeros, and one with a name has more bytes.
    let shortest = if is_blank { HEADER_LEN as u64 + 1 } else { 0 };
    if tail::is_harmless(source, offset, shortest)? {
        listing.ignore_tail(source, offset);
        return Ok(());
    }
    let cut = check_range(source.size(), offset, HEADER_LEN as u64).err();
    let error = cut.unwrap_or(Error::corrupt(tail::explain(source, offset)?));
    listing.damage.push(error.at(offset));
    Ok(())
}

impl Matrix {
    fn parse(header: &[u8], order: ByteOrder, name_offset: u64) -> Option<Self> {
        let [digits, rows, columns, imaginary, name_len] =
            std::array::from_fn(|word| unsigned(&header[4 * word..][..4], order) as u32);
        let foreign_format = match (digits / 1000, order) {
            (0, ByteOrder::Little) | (1, ByteOrder::Big) => None,
            (2, _) => Some("VAX D-float"),
            (3, _) => Some("VAX G-float"),
            (4, _) => Some("Cray"),
            _ => return None,
        };
        let scalar = *SCALARS.get(digits as usize % 1000 / 10)?;
        let class = *[Class::Numeric, Class::Text, Class::Sparse].get(digits as usize % 10)?;
        let is_sound =
            rows.max(columns) <= i32::MAX as u32 && imaginary <= 1 && name_len <= LONGEST_NAME;
        is_sound.then_some(Self {
            class,
            scalar,
            order,
            foreign_format,
            shape: [rows as usize, columns as usize],
            // A sparse table keeps imaginary parts in a column of its own, whatever the flag says.
            is_complex: imaginary == 1 && class != Class::Sparse,
            offset: name_offset + u64::from(name_len),
        })
    }

    /// The bytes of the real parts, saturating.
    fn plane_len(&self) -> u64 {
        (self.shape[0] as u64 * self.shape[1] as u64).saturating_mul(self.scalar.size() as u64)
    }

    fn len(&self) -> u64 {
        self.plane_len().saturating_mul(1 + u64::from(self.is_complex))
    }

    pub(crate) fn walk(&self, source: &dyn Source, visitor: &mut dyn Visitor) -> Result<Node> {
        let described = match (self.foreign_format, self.class) {
            (Some(format), _) => Err(Error::unsupported(format!(
                "its numbers are in {format} format, and only IEEE can be read; save it again from MATLAB"
            ))),
            (_, Class::Sparse) => sparse::describe(self, source, visitor),
            (_, Class::Text) if self.is_complex => Err(Error::corrupt(format!(
                "{} characters are marked as complex",
                ShapeText(&self.shape)
            ))),
            (_, Class::Text) => {
                self.deliver(Role::Text, Scalar::U16.into(), visitor, |id| Kind::Text { id })
            }
            (_, Class::Numeric) if !self.is_complex && visitor.wants_stored_types() => {
                let element = self.scalar.into();
                self.deliver(Role::Dense, element, visitor, |id| Kind::Dense { element, id })
            }
            (_, Class::Numeric) if self.shape == [0, 0] && !self.is_complex => Ok(Node::empty()),
            (_, Class::Numeric) => {
                let element = ElementType { scalar: Scalar::F64, complex: self.is_complex };
                self.deliver(Role::Dense, element, visitor, |id| Kind::Dense { element, id })
            }
        };
        described.map_err(|error| error.at(self.offset))
    }

    fn deliver(
        &self,
        role: Role,
        element: ElementType,
        visitor: &mut dyn Visitor,
        kind: impl FnOnce(Option<usize>) -> Kind,
    ) -> Result<Node> {
        let id =
            visitor.wants_data().then(|| visitor.array(role, element, &self.shape)).transpose()?;
        if let Some(id) = id.filter(|_| self.plane_len() > 0) {
            let mut plane = |encoding, offset| {
                visitor.piece(id, Piece::whole(&self.shape, encoding, Stored::Plain { offset }))
            };
            plane(Encoding::packed(self.scalar.into(), self.order), self.offset)?;
            if self.is_complex {
                plane(
                    Encoding::imaginary(self.scalar, self.order),
                    self.offset + self.plane_len(),
                )?;
            }
        }
        Ok(Node { shape: Dims::from(&self.shape[..]), kind: kind(id) })
    }
}
