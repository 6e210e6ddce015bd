//! Values that were loaded or are to be saved.
//!
//! `A` is the type of their arrays: [`HostArray`] or [`DeviceArray`](crate::DeviceArray).

mod build;
mod objects;

use matgpu_core::{Dims, recurse};
pub use matgpu_core::{element_count, threads};
use matgpu_cuda::HostArray;
pub use matgpu_format::{Container, Fields, quoted_field};

pub use self::objects::*;

/// Anything that a MATLAB variable, cell or field can hold. Later releases may add kinds.
#[derive(Debug)]
#[non_exhaustive]
pub enum Value<A> {
    /// A numeric or logical array.
    Array(A),
    /// A char array, which is always on the host.
    Text(Text),
    /// A sparse matrix.
    Sparse(Box<Sparse<A>>),
    /// A cell array.
    Cell(Cell<A>),
    /// A struct array or an old-style object.
    Struct(Struct<A>),
    /// A `string` array. Like the next four, it is always on the host.
    Strings(Strings),
    /// A `datetime` array.
    Datetime(Times),
    /// A `duration` array.
    Duration(Times),
    /// A `categorical` array.
    Categorical(Categorical),
    /// An array of an enumeration's members.
    Enumeration(Enumeration),
    /// A `table` or `timetable`.
    Table(Table<A>),
    /// A `containers.Map` or `dictionary`.
    Map(Map<A>),
    /// One object of any other class.
    Object(Object<A>),
    /// An array of those.
    ObjectArray(ObjectArray<A>),
    /// A function handle, an object of Java or COM, or one that a warning says cannot be decoded.
    Opaque {
        /// Its MATLAB class.
        class: String,
    },
}

impl<A> Value<A> {
    /// The numeric or logical array, if that is what it is.
    pub fn as_array(&self) -> Option<&A> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    /// Those of a cell or struct array, with the latter's fields.
    pub(crate) fn children(&self) -> Option<(&Children<A>, Option<&Fields>)> {
        match self {
            Self::Cell(cell) => Some((&cell.0, None)),
            _ => self.members().map(|array| (&*array.children, Some(&array.fields))),
        }
    }

    /// The shape and the fields of a cell array or of its [`members`](Self::members), which number
    /// its children.
    pub fn container(&self) -> Option<Container<'_>> {
        self.children().map(|(children, fields)| Container { shape: &children.shape, fields })
    }

    /// The values in a cell or struct array, in the order of their numbers.
    pub fn child_values(&self) -> impl Iterator<Item = &Self> {
        self.children().into_iter().flat_map(|(children, _)| children.iter())
    }

    /// The children with their numbers, but for the `[]` that a load left out. A file can hold
    /// millions of those.
    pub fn assigned(&self) -> &[(usize, Self)] {
        self.children().map_or(&[], |(children, _)| &children.assigned)
    }

    /// The values in a cell or struct array, each with what it adds to a path: `{3}` or `(2).x`.
    pub fn children_with_steps(&self) -> impl Iterator<Item = (String, &Self)> {
        self.children().into_iter().flat_map(|(children, fields)| {
            let container = Container { shape: &children.shape, fields };
            children.iter().enumerate().map(move |(index, child)| (container.step(index), child))
        })
    }

    /// Calls `visit` for everything that holds no other values, at any depth, with its path. `path` is
    /// this value's own.
    pub fn try_for_each_leaf<'a, E>(
        &'a self,
        path: &str,
        visit: &mut impl FnMut(&str, &'a Self) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.children().is_none() {
            return visit(path, self);
        }
        self.children_with_steps().try_for_each(|(step, child)| {
            recurse(|| child.try_for_each_leaf(&(path.to_owned() + &step), visit))
        })
    }

    /// The same tree with every array, those of sparse matrices included, passed through `convert`.
    /// All the `[]` of one container share one array.
    pub fn try_map<B, E>(self, convert: &mut impl FnMut(A) -> Result<B, E>) -> Result<Value<B>, E> {
        Ok(match self {
            Self::Array(array) => Value::Array(convert(array)?),
            Self::Text(text) => Value::Text(text),
            Self::Sparse(sparse) => Value::Sparse(Box::new(Sparse {
                shape: sparse.shape,
                column_starts: convert(sparse.column_starts)?,
                row_indices: convert(sparse.row_indices)?,
                values: convert(sparse.values)?,
            })),
            Self::Cell(cell) => Value::Cell(Cell(cell.0.try_map(convert)?)),
            Self::Opaque { class } => Value::Opaque { class },
            other => other.try_map_members(convert)?,
        })
    }
}

/// Why an opaque value has no data.
pub fn undecodable(class: &str) -> String {
    format!("it is a {class} object, which cannot be decoded")
}

/// A char array, as MATLAB keeps it: UTF-16 units in column-major order.
#[derive(Debug)]
pub struct Text(pub(crate) HostArray);

impl Text {
    /// The units, as an array of `u16` in MATLAB's shape.
    pub fn units(&self) -> &HostArray {
        &self.0
    }

    /// The number of rows. Above two dimensions, page follows page.
    pub fn row_count(&self) -> usize {
        self.0.layout().len().checked_div(self.0.shape()[1]).unwrap_or(0)
    }

    /// The code points of a row. Half of a surrogate pair stays as it is.
    pub fn code_points(&self, row: usize) -> impl Iterator<Item = u32> {
        let (height, width) = (self.0.shape()[0], self.0.shape()[1]);
        let page = &self.unit_slice()[row / height * height * width..][..height * width];
        let decoded = char::decode_utf16(page[row % height..].iter().step_by(height).copied());
        decoded.map(|c| c.map_or_else(|half| half.unpaired_surrogate().into(), u32::from))
    }

    /// The most code points that a row has.
    pub fn longest_row(&self) -> usize {
        let rows = 0..self.row_count();
        match self.unit_slice().iter().any(|unit| (0xd800..0xe000).contains(unit)) {
            true => rows.map(|row| self.code_points(row).count()).max().unwrap_or(0),
            false if rows.is_empty() => 0,
            false => self.0.shape()[1],
        }
    }

    /// A row with its trailing spaces. A Rust string cannot hold half of a surrogate pair, so that
    /// becomes U+FFFD here.
    pub fn row(&self, row: usize) -> String {
        let character = |point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER);
        self.code_points(row).map(character).collect()
    }

    /// Each [`row`](Self::row).
    pub fn rows(&self) -> Vec<String> {
        (0..self.row_count()).map(|row| self.row(row)).collect()
    }

    fn unit_slice(&self) -> &[u16] {
        self.0.as_slice().expect("text is loaded as u16")
    }
}

/// A sparse matrix in 0-based CSC form, validated, as cuSPARSE and SciPy take it: the rows of
/// each column rise, and none is repeated.
///
/// The arrays are contiguous column vectors. Both index arrays are `i32` or both `i64`.
#[derive(Debug)]
pub struct Sparse<A> {
    /// The rows and the columns.
    pub shape: [usize; 2],
    /// Where each column starts in the other two arrays, and then the number of nonzeros.
    pub column_starts: A,
    /// The row of each nonzero.
    pub row_indices: A,
    /// The nonzeros.
    pub values: A,
}

/// A cell array.
#[derive(Debug)]
pub struct Cell<A>(pub(crate) Box<Children<A>>);

impl<A> Cell<A> {
    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The cell with this 0-based, column-major index.
    pub fn get(&self, index: usize) -> Option<&Value<A>> {
        self.0.get(index)
    }

    /// Takes it apart, in the order of [`iter`](Self::iter).
    pub fn into_parts(self) -> Parts<A, impl Iterator<Item = Option<Value<A>>>> {
        self.0.into_parts()
    }

    /// The cells in column-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Value<A>> {
        self.0.iter()
    }
}

/// A struct array, or an old-style object.
#[derive(Debug)]
pub struct Struct<A> {
    pub(crate) fields: Fields,
    pub(crate) children: Box<Children<A>>,
}

impl<A> Struct<A> {
    /// Its MATLAB shape.
    pub fn shape(&self) -> &[usize] {
        &self.children.shape
    }

    /// `struct`, or the class of the object.
    pub fn class(&self) -> &str {
        self.fields.class()
    }

    /// The names in stored order. A repeated one has `#2`, `#3`... from its second use on.
    pub fn field_names(&self) -> &[String] {
        self.fields.names()
    }

    /// A field of the element with this 0-based, column-major index.
    pub fn get(&self, element: usize, field: &str) -> Option<&Value<A>> {
        let first = element.checked_mul(self.field_names().len())?;
        self.children.get(first.checked_add(self.fields.position(field)?)?)
    }

    /// Takes it apart, in the order of [`iter`](Self::iter).
    pub fn into_parts(self) -> Parts<A, impl Iterator<Item = Option<Value<A>>>> {
        self.children.into_parts()
    }

    /// Every field of the first element, then of the second, and so on.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Value<A>> {
        self.children.iter()
    }
}

/// A container's shape, its children with `None` for each `[]`, and the value that those share.
type Parts<A, I> = (Dims, I, Option<Box<Value<A>>>);

/// The values in a container. Those that are `[]` take no memory.
#[derive(Debug)]
pub(crate) struct Children<A> {
    pub shape: Dims,
    pub len: usize,
    /// In order of index.
    pub assigned: Vec<(usize, Value<A>)>,
    /// Stands for all the others, if there are any.
    pub empty: Option<Box<Value<A>>>,
}

impl<A> Children<A> {
    pub(crate) fn get(&self, index: usize) -> Option<&Value<A>> {
        match self.assigned.binary_search_by_key(&index, |&(own, _)| own) {
            Ok(position) => Some(&self.assigned[position].1),
            Err(_) => self.empty.as_deref().filter(|_| index < self.len),
        }
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Value<A>> {
        let mut assigned = self.assigned.iter().peekable();
        (0..self.len).map(move |index| match assigned.next_if(|(own, _)| *own == index) {
            Some((_, value)) => value,
            None => self.empty.as_deref().expect("a gap has an empty value"),
        })
    }

    fn into_parts(self) -> Parts<A, impl Iterator<Item = Option<Value<A>>>> {
        let mut assigned = self.assigned.into_iter().peekable();
        let child = move |index| assigned.next_if(|(own, _)| *own == index).map(|(_, value)| value);
        (self.shape, (0..self.len).map(child), self.empty)
    }

    fn try_map<B, E>(
        self,
        convert: &mut impl FnMut(A) -> Result<B, E>,
    ) -> Result<Box<Children<B>>, E> {
        let assigned = self
            .assigned
            .into_iter()
            .map(|(index, value)| Ok((index, recurse(|| value.try_map(convert))?)))
            .collect::<Result<_, E>>()?;
        let empty = self.empty.map(|value| value.try_map(convert)).transpose()?.map(Box::new);
        Ok(Box::new(Children { shape: self.shape, len: self.len, assigned, empty }))
    }
}
