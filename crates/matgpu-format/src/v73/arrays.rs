//! The values that hold data: numeric, logical, char and sparse arrays.

use matgpu_core::{
    ByteOrder, Dims, ElementType, Encoding, Error, Result, Scalar, ShapeText, element_count,
};

use super::elements::Elements;
use super::hdf5::{Dataset, Datatype, MetadataReader, Object, Referent};
use super::pieces::ToVisitor;
use crate::number::natural;
use crate::unicode::{Decoder, rebuild_rows, utf16};
use crate::{ArrayId, Kind, Node, Piece, Role, SparseParts, Stored, Visitor};

/// Describes arrays and gives the visitor the pieces of those that it wants.
pub(super) struct Arrays<'a> {
    pub metadata: &'a MetadataReader<'a>,
    pub visitor: &'a mut dyn Visitor,
}

impl Arrays<'_> {
    /// An array of this MATLAB class, or without one, of its stored type.
    pub(super) fn dense(
        &mut self,
        dataset: Dataset,
        class: Option<Scalar>,
        encoding: Encoding,
    ) -> Result<Node> {
        let element = element_of(class, encoding)?;
        let is_placeholder = element == Scalar::F64.into() && dataset.shape[..] == [0, 0];
        if is_placeholder {
            return Ok(Node::empty());
        }
        let id = self.deliver(Role::Dense, element, &dataset, encoding)?;
        Ok(Node { shape: dataset.shape, kind: Kind::Dense { element, id } })
    }

    pub(super) fn text(&mut self, dataset: Dataset) -> Result<Node> {
        let stored = dataset.real_encoding()?;
        let scalar = match stored.scalar {
            Scalar::U8 | Scalar::I8 => Scalar::U8,
            Scalar::U16 | Scalar::I16 => Scalar::U16,
            _ => return self.wide_text(dataset),
        };
        let id =
            self.deliver(Role::Text, Scalar::U16.into(), &dataset, Encoding { scalar, ..stored })?;
        Ok(Node { shape: dataset.shape, kind: Kind::Text { id } })
    }

    /// Python writers fall back on UTF-32. Even the shape depends on the text, so it is always read.
    fn wide_text(&mut self, dataset: Dataset) -> Result<Node> {
        let (mut shape, count) = (dataset.shape.clone(), dataset.count());
        if count == 0 {
            return self.empty(shape, None);
        }
        let mut elements = Elements::new(self.metadata, dataset)?;
        self.metadata.charge(count.saturating_mul(size_of::<usize>()))?;
        let points = (0..count)
            .map(|index| elements.natural(self.metadata, index))
            .collect::<Result<Vec<_>>>()?;
        let mut decoder = Decoder::default();
        let points = decoder.utf32(points.into_iter().map(|point| point as u64));
        let units = rebuild_rows(&points, &mut shape, utf16);
        let id = self.begin(Role::Text, Scalar::U16.into(), &shape)?;
        if let Some(id) = id {
            decoder.warning.inspect(|warning| self.visitor.warn(Some(id), warning));
            let bytes = units.into_iter().flat_map(u16::to_le_bytes).collect();
            let encoding = Encoding::packed(Scalar::U16.into(), ByteOrder::Little);
            self.visitor.piece(id, Piece::whole(&shape, encoding, Stored::Inline(bytes)))?;
        }
        Ok(Node { shape, kind: Kind::Text { id } })
    }

    /// The shape that a dataset marked as empty holds in place of data.
    pub(super) fn empty_shape(&self, dataset: Dataset) -> Result<Dims> {
        const HIGHEST_RANK: usize = 1 << 10;
        let rank = dataset.count();
        dataset.real_encoding()?;
        if rank > HIGHEST_RANK {
            return Err(Error::corrupt(format!("an empty array claims {rank} dimensions")));
        }
        // Some writers mark a dataset that really has no elements.
        if rank == 0 {
            return Ok(dataset.shape);
        }
        let mut elements = Elements::new(self.metadata, dataset)?;
        let mut shape = (0..rank)
            .map(|axis| elements.natural(self.metadata, axis))
            .collect::<Result<Dims>>()?;
        shape.resize(rank.max(2), 1);
        Ok(shape)
    }

    /// An array without elements, of a numeric class or else of char.
    pub(super) fn empty(&mut self, shape: Dims, class: Option<Scalar>) -> Result<Node> {
        check_empty(&shape)?;
        let kind = match class.map(ElementType::from) {
            Some(element) if element == Scalar::F64.into() && shape[..] == [0, 0] => {
                return Ok(Node::empty());
            }
            Some(element) => Kind::Dense { element, id: self.begin(Role::Dense, element, &shape)? },
            None => Kind::Text { id: self.begin(Role::Text, Scalar::U16.into(), &shape)? },
        };
        Ok(Node { shape, kind })
    }

    pub(super) fn sparse(
        &mut self,
        group: &Object,
        class: Option<Scalar>,
        rows: u64,
    ) -> Result<Node> {
        let metadata = self.metadata;
        let links = group.links(metadata)?;
        let part = |name: &str| match links
            .iter()
            .find(|link| link.name == name)
            .map(|link| link.target)
        {
            Some(Referent::Object(address)) => {
                Ok::<_, Error>(Some(Object::read(metadata, address)?.dataset(metadata)?))
            }
            _ => Ok(None),
        };
        let starts = part("jc")?.filter(|starts| starts.count() > 0);
        let starts =
            starts.ok_or_else(|| Error::corrupt("a sparse matrix lacks its column starts"))?;
        // A matrix of zeros has neither of these.
        let (indices, values) = (part("ir")?, part("data")?);
        let starts_encoding = starts.real_encoding()?;
        let indices_encoding =
            indices.as_ref().map_or(Ok(starts_encoding), Dataset::real_encoding)?;
        let values_encoding = match values.as_ref().map(|values| values.datatype) {
            Some(Datatype::Number(encoding)) => encoding,
            Some(_) => return Err(Error::corrupt("the values of a sparse matrix are not numbers")),
            None => Encoding::packed(class.unwrap_or(Scalar::F64).into(), ByteOrder::Little),
        };
        let element = element_of(class, values_encoding)?;

        let rows = natural(rows as f64)?;
        let columns = starts.count() - 1;
        let nonzeros = Elements::new(metadata, starts.clone())?.natural(metadata, columns)?;
        let [index_count, value_count] =
            [&indices, &values].map(|part| part.as_ref().map_or(0, Dataset::count));
        if nonzeros > index_count.min(value_count) {
            return Err(Error::corrupt(format!(
                "a sparse matrix of {nonzeros} nonzeros stores {index_count} row indices and {value_count} values"
            )));
        }
        let mut parts = None;
        if self.visitor.wants_data() {
            let (role, index) = (
                |are_starts| Role::SparseIndices { are_starts, largest: rows.max(index_count) },
                Scalar::I64.into(),
            );
            parts = Some(Box::new(SparseParts {
                column_starts: self.vector(role(true), index, Some(&starts), starts_encoding)?,
                row_indices: self.vector(role(false), index, indices.as_ref(), indices_encoding)?,
                values: self.vector(
                    Role::SparseValues,
                    element,
                    values.as_ref(),
                    values_encoding,
                )?,
            }));
        }
        let kind = Kind::Sparse { element, nonzeros: Some(nonzeros), parts };
        Ok(Node { shape: Dims::from([rows, columns]), kind })
    }

    /// Delivers a dataset as a column, on whichever axis its writer laid it.
    fn vector(
        &mut self,
        role: Role,
        element: ElementType,
        dataset: Option<&Dataset>,
        encoding: Encoding,
    ) -> Result<ArrayId> {
        let Some(dataset) = dataset else { return self.visitor.array(role, element, &[0, 1]) };
        dataset.check_filters()?;
        let count = dataset.count();
        let axis = dataset.shape.iter().position(|&extent| extent == count);
        let id = self.visitor.array(role, element, &[count, 1])?;
        let mut add = |mut piece: Piece| {
            let axis =
                axis.filter(|&axis| element_count(&piece.extent) == Some(piece.extent[axis]));
            let axis =
                axis.ok_or_else(|| Error::corrupt("a part of a sparse matrix is not a vector"))?;
            piece.origin = Dims::from([piece.origin[axis], 0]);
            piece.extent = Dims::from([piece.extent[axis], 1]);
            self.visitor.piece(id, piece)
        };
        dataset.pieces(self.metadata, encoding, None, &mut add)?;
        Ok(id)
    }

    fn begin(
        &mut self,
        role: Role,
        element: ElementType,
        shape: &[usize],
    ) -> Result<Option<ArrayId>> {
        self.visitor.wants_data().then(|| self.visitor.array(role, element, shape)).transpose()
    }

    fn deliver(
        &mut self,
        role: Role,
        element: ElementType,
        dataset: &Dataset,
        encoding: Encoding,
    ) -> Result<Option<ArrayId>> {
        if !self.visitor.wants_data() {
            return Ok(None);
        }
        dataset.check_filters()?;
        let id = self.visitor.array(role, element, &dataset.shape)?;
        let bounds = self.visitor.bounds(id);
        dataset.pieces(self.metadata, encoding, bounds, &mut ToVisitor(self.visitor, id))?;
        Ok(Some(id))
    }
}

pub(super) fn check_empty(shape: &[usize]) -> Result<()> {
    if shape.contains(&0) {
        return Ok(());
    }
    let shape = ShapeText(shape);
    Err(Error::corrupt(format!("an array is marked as empty, but its shape is {shape}")))
}

fn element_of(class: Option<Scalar>, encoding: Encoding) -> Result<ElementType> {
    let (stored, complex) = (encoding.scalar, encoding.parts[1].is_some());
    let scalar = class.unwrap_or(stored);
    let is_faithful = match scalar {
        Scalar::Bool => !complex,
        _ => scalar.is_float() || stored.fits_in(scalar),
    };
    if !is_faithful {
        let (class, stored) = (scalar.matlab_name(), ElementType { scalar: stored, complex });
        return Err(Error::corrupt(format!("an array of class {class} is stored as {stored}")));
    }
    Ok(ElementType { scalar, complex })
}
