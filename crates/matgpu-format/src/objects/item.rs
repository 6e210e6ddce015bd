//! Values whose place in the file is known, but whose data has not been read.

use std::borrow::Cow;
use std::sync::Arc;

use matgpu_core::{ByteOrder, Dims, Element, ElementType, Encoding, Error, Scalar};

use super::{ALIAS, Form, Native};
use crate::{Container, Fields, Node, Piece, Role, SharedBytes, Stored};

/// A value inside an object. It is cheap to clone.
#[derive(Clone, Debug)]
pub(crate) enum Item {
    /// MATLAB's `[]`.
    Empty,
    /// A numeric, logical or char array.
    Array(Arc<StoredArray>),
    /// A sparse matrix's description, with its column starts, row indices and values.
    Sparse(Arc<(Node, [Arc<StoredArray>; 3])>),
    Container(Arc<Items>),
    Opaque(Arc<Node>),
    /// What is in this cell of the subsystem.
    Cell(usize),
    /// A reference to one object, with the class that the reference states.
    Object {
        id: u32,
        class: u32,
    },
    /// A reference to any other number of them.
    Objects(Arc<Reference>),
    /// The struct that stands for an array of an enumeration's members.
    Enumeration(Arc<Items>),
    /// A value of this class that cannot be decoded.
    Failed(&'static str, Error),
}

#[derive(Debug)]
pub(crate) struct StoredArray {
    pub role: Role,
    pub element: ElementType,
    pub shape: Dims,
    pieces: Pieces,
    pub warning: Option<&'static str>,
}

#[derive(Debug)]
enum Pieces {
    /// One piece of real numbers in memory. A subsystem may have millions of short arrays, and a
    /// whole [`Piece`] for each would take longer to allocate than they take to load.
    Packed {
        bytes: SharedBytes,
        offset: usize,
        scalar: Scalar,
        order: ByteOrder,
    },
    Listed(Vec<Piece>),
}

impl StoredArray {
    /// One that has no pieces yet.
    pub(super) fn new(role: Role, element: ElementType, shape: &[usize]) -> Self {
        let (shape, pieces) = (shape.into(), Pieces::Listed(Vec::new()));
        Self { role, element, shape, pieces, warning: None }
    }

    pub(super) fn push(&mut self, piece: Piece) {
        let Encoding { scalar, order, .. } = piece.encoding;
        let is_all = !self.element.complex
            && piece.extent == self.shape
            && piece.encoding == Encoding::packed(scalar.into(), order);
        match (&mut self.pieces, piece) {
            (_, piece) if piece.extent.contains(&0) => {}
            (pieces, Piece { stored: Stored::Shared { bytes, offset }, .. }) if is_all => {
                *pieces = Pieces::Packed { bytes, offset, scalar, order };
            }
            (Pieces::Listed(pieces), piece) => {
                pieces.reserve_exact(usize::from(pieces.is_empty()));
                pieces.push(piece);
            }
            (Pieces::Packed { .. }, _) => unreachable!("pieces cover each element once"),
        }
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = Cow<'_, Piece>> {
        let (packed, listed) = match self.pieces {
            Pieces::Packed { ref bytes, offset, scalar, order } => {
                let stored = Stored::Shared { bytes: bytes.clone(), offset };
                let encoding = Encoding::packed(scalar.into(), order);
                (Some(Cow::Owned(Piece::whole(&self.shape, encoding, stored))), &[][..])
            }
            Pieces::Listed(ref pieces) => (None, &pieces[..]),
        };
        packed.into_iter().chain(listed.iter().map(Cow::Borrowed))
    }

    pub(super) fn has_many_pieces(&self) -> bool {
        matches!(&self.pieces, Pieces::Listed(pieces) if pieces.len() > 2)
    }
}

#[derive(Debug)]
pub(crate) struct Reference {
    pub shape: Dims,
    pub ids: Vec<u32>,
    pub class: u32,
}

/// A cell array, a struct array or a decoded object.
#[derive(Debug)]
pub(crate) struct Items {
    pub shape: Dims,
    pub fields: Option<Fields>,
    /// In order of index. Any that is absent is `[]`.
    pub children: Vec<(usize, Item)>,
}

impl Items {
    pub(super) fn container(&self) -> Container<'_> {
        Container { shape: &self.shape, fields: self.fields.as_ref() }
    }

    pub(super) fn child(&self, index: usize) -> Item {
        let found = self.children.binary_search_by_key(&index, |&(own, _)| own);
        found.map_or(Item::Empty, |position| self.children[position].1.clone())
    }

    /// The fields of the first element, with their values.
    pub(super) fn members(&self) -> impl Iterator<Item = (String, Item)> {
        let names = self.fields.iter().flat_map(Fields::names);
        names.enumerate().map(|(index, name)| (name.clone(), self.child(index)))
    }

    pub(super) fn is_single_struct(&self) -> bool {
        self.fields.as_ref().is_some_and(|fields| fields.form().is_none())
            && self.shape.iter().all(|&extent| extent == 1)
    }
}

impl Item {
    pub(super) fn container(
        shape: &[usize],
        fields: Option<Fields>,
        children: impl IntoIterator<Item = Self>,
        alias: Option<Self>,
    ) -> Self {
        let children = children.into_iter().enumerate().chain(alias.map(|item| (ALIAS, item)));
        Self::Container(Arc::new(Items {
            shape: shape.into(),
            fields,
            children: children.collect(),
        }))
    }

    /// One object that has these fields.
    pub(super) fn object(
        class: &str,
        form: Form,
        members: Vec<(String, Self)>,
        alias: Option<Self>,
    ) -> Self {
        let (names, children): (_, Vec<_>) = members.into_iter().unzip();
        Self::container(&[1, 1], Some(Fields::of_object(class, form, names)), children, alias)
    }

    pub(super) fn native(array: Native) -> Self {
        let shape = Dims::from(array.shape());
        let alias = match &array {
            Native::Strings(_) => None,
            Native::Datetime(times) | Native::Duration(times) => {
                Some(Self::numbers(&shape, times.shared_milliseconds()))
            }
            Native::Categorical(array) => Some(Self::numbers(&shape, array.shared_codes())),
            Native::Enumeration(array) => {
                Some(Self::numbers(&shape, array.members().shared_codes()))
            }
        };
        let class = array.class().to_owned();
        let fields = Fields::of_object(&class, Form::Native(array), Vec::new());
        Self::container(&shape, Some(fields), [], alias)
    }

    pub(super) fn numbers<T: Element + bytemuck::Pod>(shape: &[usize], numbers: Arc<[T]>) -> Self {
        struct Bytes<T>(Arc<[T]>);
        impl<T: bytemuck::Pod> AsRef<[u8]> for Bytes<T> {
            fn as_ref(&self) -> &[u8] {
                bytemuck::cast_slice(&self.0)
            }
        }
        let bytes = SharedBytes(Arc::new(Bytes(numbers)));
        Self::whole(Role::Dense, T::TYPE, shape, Stored::Shared { bytes, offset: 0 })
    }

    pub(super) fn text(text: &str) -> Self {
        let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_ne_bytes).collect();
        Self::whole(Role::Text, u16::TYPE, &[1, bytes.len() / 2], Stored::Inline(bytes))
    }

    pub(super) fn logical(truth: bool) -> Self {
        Self::whole(Role::Dense, bool::TYPE, &[1, 1], Stored::Inline(vec![truth.into()]))
    }

    fn whole(role: Role, element: ElementType, shape: &[usize], stored: Stored) -> Self {
        let mut array = StoredArray::new(role, element, shape);
        array.push(Piece::whole(shape, Encoding::packed(element, ByteOrder::NATIVE), stored));
        Self::Array(Arc::new(array))
    }

    /// Whether it is stored as an array without elements.
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Empty => true,
            Self::Array(array) => array.shape.contains(&0),
            Self::Container(items) => items.shape.contains(&0),
            _ => false,
        }
    }

    pub(super) fn as_native(&self) -> Option<&Native> {
        let Self::Container(items) = self else { return None };
        let Form::Native(array) = items.fields.as_ref()?.form()? else { return None };
        Some(array)
    }
}
