//! Gives loaded arrays one type, wherever they are.

use std::collections::HashMap;
use std::ops::Deref;

use crate::{
    Arrangement, DeviceArray, HostArray, Inflater, Layout, Memory, MemoryBudget, Order, Result,
    Space, Texture, Value, Variables,
};

/// By the address of the array that each is a copy of.
pub(super) type Textures = HashMap<u64, Texture>;

/// The variables of each file, ready for use.
pub(super) enum Loaded {
    Host(Vec<Variables<HostArray>>),
    Device(Vec<Variables<DeviceArray>>, Textures),
}

/// What one file gave.
pub(super) struct Contents {
    pub values: Vec<(String, Value<AnyArray>)>,
    pub warnings: Vec<String>,
}

impl Loaded {
    pub(super) fn into_contents(self) -> Vec<Contents> {
        fn hold<A>(files: Vec<Variables<A>>, mut hold: impl FnMut(A) -> AnyArray) -> Vec<Contents> {
            let mut hold_value = |(path, value): (String, Value<A>)| {
                let Ok(value) = value.try_map::<_, std::convert::Infallible>(&mut |a| Ok(hold(a)));
                (path, value)
            };
            let contents = |variables: Variables<A>| Contents {
                warnings: variables.warnings().to_vec(),
                values: variables.into_iter().map(&mut hold_value).collect(),
            };
            files.into_iter().map(contents).collect()
        }
        match self {
            Self::Host(files) => hold(files, AnyArray::Host),
            Self::Device(files, mut textures) => hold(files, |array| {
                // An empty array may share its address with the next.
                let key = (!array.layout().is_empty()).then(|| array.address());
                let texture = key.and_then(|key| textures.remove(&key)).map(Box::new);
                AnyArray::Device(array, texture)
            }),
        }
    }
}

/// An array in any destination.
pub(super) enum AnyArray {
    Host(HostArray),
    /// With its copy in a texture, if that is the layout.
    Device(DeviceArray, Option<Box<Texture>>),
}

impl AnyArray {
    pub(super) fn layout(&self) -> &Layout {
        match self {
            Self::Host(array) => array.layout(),
            Self::Device(array, _) => array.layout(),
        }
    }

    pub(super) fn memory(&self) -> Memory {
        match self {
            Self::Host(array) => array.memory(),
            Self::Device(..) => Memory::Gpu,
        }
    }

    pub(super) fn inflater(&self) -> Option<Inflater> {
        match self {
            Self::Host(array) => array.inflater(),
            Self::Device(array, _) => array.inflater(),
        }
    }

    /// The elements on the host, without padding and with complex parts interleaved.
    pub(super) fn tight(&self, order: Order) -> Result<Tight<'_>> {
        match self {
            Self::Host(array) => Tight::of(array, order),
            Self::Device(array, texture) => {
                let copied = texture.as_ref().and_then(|texture| texture.array());
                let copied = copied.map(|c| c.to_device(array.gpu().stream()?)).transpose()?;
                let array = copied.as_ref().unwrap_or(array);
                array.download_as(Space::Pageable, order).map(Tight::Owned)
            }
        }
    }
}

/// A host array without padding, copied only if it had to be.
pub(super) enum Tight<'a> {
    Borrowed(&'a HostArray),
    Owned(HostArray),
}

impl<'a> Tight<'a> {
    pub(super) fn of(array: &'a HostArray, order: Order) -> Result<Self> {
        let arrangement = Arrangement { order, ..Arrangement::default() };
        if array.layout().arrangement() == arrangement {
            return Ok(Self::Borrowed(array));
        }
        MemoryBudget::new("load", "load fewer variables or a slice")
            .keep(array.layout().data_bytes())?;
        array.rearranged(Space::Pageable, arrangement, None).map(Self::Owned)
    }
}

impl Deref for Tight<'_> {
    type Target = HostArray;

    fn deref(&self) -> &HostArray {
        match self {
            Self::Borrowed(array) => array,
            Self::Owned(array) => array,
        }
    }
}

/// The number of leaves, and their bytes without padding.
pub(super) fn totals(value: &Value<AnyArray>) -> (usize, usize) {
    let container = match value {
        Value::Array(array) => return (1, array.layout().data_bytes()),
        Value::Text(text) => return (1, text.units().layout().data_bytes()),
        Value::Sparse(matrix) => {
            let parts = [&matrix.column_starts, &matrix.row_indices, &matrix.values];
            return (1, parts.iter().map(|part| part.layout().data_bytes()).sum());
        }
        _ if let Some(array) = value.to_native() => return (1, array.bytes()),
        _ => value.container(),
    };
    let Some(container) = container else { return (1, 0) };
    let empties = (container.child_count() - value.assigned().len(), 0);
    let each = value.assigned().iter().map(|(_, child)| totals(child));
    each.fold(empties, |sum, one| (sum.0 + one.0, sum.1 + one.1))
}
