//! The enums that describe a value.

use bytemuck::CheckedBitPattern;
use matgpu::{Memory, Scalar};

use self::{matgpu_memory::*, matgpu_type::*};

/// What a variable, cell or field holds. Later releases may add kinds, so give a `switch` a `default`.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
pub enum matgpu_kind {
    /// A numeric or logical array.
    MATGPU_ARRAY,
    /// A char array: UTF-16 units, column-major, always on the host.
    MATGPU_TEXT,
    /// A sparse matrix in 0-based CSC form, validated, as `cusparseCreateCsc` takes it.
    MATGPU_SPARSE,
    /// A cell array.
    MATGPU_CELL,
    /// A struct array or an old-style object.
    MATGPU_STRUCT,
    /// A function handle, an object of Java or COM, or one that a warning says cannot be decoded.
    MATGPU_OPAQUE,
    /// A string array. `matgpu_text` gives each element.
    MATGPU_STRING,
    /// A datetime array: int64 microseconds since 1970, with `INT64_MIN` for NaT. Like the next three,
    /// its `data` is on the host, column-major without gaps or `strides`, and must not be written to.
    MATGPU_DATETIME,
    /// A duration array: int64 microseconds, with `INT64_MIN` for NaN.
    MATGPU_DURATION,
    /// A categorical array: int32 codes for `matgpu_category`, with -1 for undefined.
    MATGPU_CATEGORICAL,
    /// An array of an enumeration's members, likewise.
    MATGPU_ENUMERATION,
    /// A table or timetable, whose fields are its columns. Row times come first.
    MATGPU_TABLE,
    /// A containers.Map or dictionary, whose fields are named by its keys.
    MATGPU_MAP,
    /// One object of any other class, whose fields are its properties.
    MATGPU_OBJECT,
    /// An array of those, which are its children.
    MATGPU_OBJECT_ARRAY,
    /// No kind. It keeps room in the type for those of later releases.
    MATGPU_KIND_LIMIT = 0x7fff_ffff,
}

/// The type of a number, or of each part of a complex one. A bool is one byte, 0 or 1.
#[derive(Clone, Copy, PartialEq, CheckedBitPattern)]
#[repr(C)]
#[allow(missing_docs)]
pub enum matgpu_type {
    MATGPU_NO_TYPE,
    MATGPU_BOOL,
    MATGPU_UINT8,
    MATGPU_UINT16,
    MATGPU_UINT32,
    MATGPU_UINT64,
    MATGPU_INT8,
    MATGPU_INT16,
    MATGPU_INT32,
    MATGPU_INT64,
    MATGPU_FLOAT16,
    MATGPU_BFLOAT16,
    MATGPU_FLOAT32,
    MATGPU_FLOAT64,
}

const SCALARS: [(matgpu_type, Scalar); 13] = [
    (MATGPU_BOOL, Scalar::Bool),
    (MATGPU_UINT8, Scalar::U8),
    (MATGPU_UINT16, Scalar::U16),
    (MATGPU_UINT32, Scalar::U32),
    (MATGPU_UINT64, Scalar::U64),
    (MATGPU_INT8, Scalar::I8),
    (MATGPU_INT16, Scalar::I16),
    (MATGPU_INT32, Scalar::I32),
    (MATGPU_INT64, Scalar::I64),
    (MATGPU_FLOAT16, Scalar::F16),
    (MATGPU_BFLOAT16, Scalar::BF16),
    (MATGPU_FLOAT32, Scalar::F32),
    (MATGPU_FLOAT64, Scalar::F64),
];

impl matgpu_type {
    pub(crate) fn scalar(self) -> Option<Scalar> {
        SCALARS.iter().find(|pair| pair.0 == self).map(|pair| pair.1)
    }
}

impl From<Scalar> for matgpu_type {
    fn from(scalar: Scalar) -> Self {
        SCALARS.iter().find(|pair| pair.1 == scalar).map_or(MATGPU_NO_TYPE, |pair| pair.0)
    }
}

/// Where data is and, on the host, how it is locked.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum matgpu_memory {
    /// Ordinary host memory.
    MATGPU_MEMORY_PAGEABLE,
    /// Locked by `mlock`. CUDA does not know that it is.
    MATGPU_MEMORY_MLOCK,
    /// Locked by `cudaHostAlloc`, for every device.
    MATGPU_MEMORY_HOST_ALLOC,
    /// Huge pages locked by `cudaHostRegister`, for every device.
    MATGPU_MEMORY_REGISTER,
    /// Device memory.
    MATGPU_MEMORY_DEVICE,
}

impl From<Memory> for matgpu_memory {
    fn from(memory: Memory) -> Self {
        match memory {
            Memory::Pageable => MATGPU_MEMORY_PAGEABLE,
            Memory::Mlock => MATGPU_MEMORY_MLOCK,
            Memory::HostAlloc => MATGPU_MEMORY_HOST_ALLOC,
            Memory::Register => MATGPU_MEMORY_REGISTER,
            Memory::Gpu => MATGPU_MEMORY_DEVICE,
        }
    }
}
