//! The attributes with which MATLAB says what an HDF5 object is.

use matgpu_core::{Result, Scalar};

use super::hdf5::{Attribute, AttributeValue, MetadataReader, Object};

const OLD_OBJECT: u64 = 2;
const CLASSDEF_OBJECT: u64 = 3;

pub(super) enum Class {
    /// A field of a struct array, a part of a sparse matrix, or plain HDF5.
    Absent,
    Numeric(Scalar),
    Char,
    Cell,
    /// A struct, or an old-style object of this class.
    Struct(Option<String>),
    /// A reference to an object of this class, or an enumeration.
    Classdef(String),
    Opaque(String),
}

pub(super) struct Attributes {
    pub class: Class,
    /// The data is not the value but its shape.
    pub is_empty: bool,
    pub sparse_rows: Option<u64>,
    /// The field names in order.
    pub fields: Option<AttributeValue>,
}

impl Attributes {
    pub(super) fn read(metadata: &MetadataReader, object: &Object) -> Result<Self> {
        let mut found =
            Self { class: Class::Absent, is_empty: false, sparse_rows: None, fields: None };
        let (mut class, mut object_kind) = (None, 0);
        object.attributes(metadata, "MATLAB_", |Attribute { name, value }| {
            match (name.as_str(), value) {
                ("MATLAB_class", value) => class = Some(value),
                ("MATLAB_fields", value) => found.fields = Some(value),
                ("MATLAB_empty", flag) => {
                    found.is_empty = !matches!(flag, AttributeValue::Integer(0))
                }
                ("MATLAB_sparse", AttributeValue::Integer(rows)) => found.sparse_rows = Some(rows),
                ("MATLAB_object_decode", AttributeValue::Integer(kind)) => object_kind = kind,
                _ => {}
            }
        })?;
        found.class = match class {
            Some(AttributeValue::Text(name)) => {
                Class::new(&String::from_utf8_lossy(&name), object_kind)
            }
            // This is how h5py stores a `str`.
            Some(AttributeValue::Sequences(ids)) => {
                Class::new(&metadata.strings(&ids)?.concat(), object_kind)
            }
            _ => Class::Absent,
        };
        Ok(found)
    }
}

impl Class {
    fn new(padded_name: &str, object_kind: u64) -> Self {
        let name = padded_name.split('\0').next().unwrap_or_default().trim_end();
        match (name, object_kind) {
            (_, OLD_OBJECT) => Self::Struct(Some(name.to_owned())),
            (_, CLASSDEF_OBJECT) => Self::Classdef(name.to_owned()),
            (_, 1..) => Self::Opaque(name.to_owned()),
            ("canonical empty", _) => Self::Numeric(Scalar::F64),
            ("char", _) => Self::Char,
            ("cell", _) => Self::Cell,
            ("struct", _) => Self::Struct(None),
            _ => Scalar::all()
                .find(|scalar| scalar.matlab_name() == name)
                .map_or_else(|| Self::Opaque(name.to_owned()), Self::Numeric),
        }
    }
}
