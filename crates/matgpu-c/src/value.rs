//! A loaded value as a plain struct. It is a view into an `Owner`, made when it is asked for.

use std::ffi::{c_char, c_int, c_void};
use std::{mem, ptr};

use matgpu::{DeviceArray, Element, Error, HostArray, Layout, Memory, Result, Value};

use crate::boundary::release;
use crate::owner::{Owner, Values};
use crate::types::matgpu_kind::{self, *};
use crate::types::{matgpu_memory, matgpu_type};

/// Something loaded. Fields that do not apply to its kind are 0.
///
/// Element `(i, j, k)`, from 0, is at `(char *)data + i*strides[0] + j*strides[1] + k*strides[2]`.
#[repr(C)]
pub struct matgpu_value {
    /// What it holds.
    pub kind: matgpu_kind,
    /// The type of its numbers.
    pub r#type: matgpu_type,
    /// Whether they are complex: real and imaginary parts alternate, unless they were split.
    pub is_complex: c_int,
    /// Where `data` is.
    pub memory: matgpu_memory,
    /// The device's number, for device memory.
    pub device: c_int,
    /// What MATLAB's `class` would say.
    pub class_name: *const c_char,
    /// The number of dimensions: at least 2, but 0 for an opaque object.
    pub rank: usize,
    /// MATLAB's `size`.
    pub shape: *const usize,
    /// The elements, or a sparse matrix's nonzeros. You may write to them, unless the kind says not.
    pub data: *mut c_void,
    /// The bytes at `data`, padding included.
    pub size_bytes: usize,
    /// For each dimension, the bytes from one index to the next.
    pub strides: *const usize,
    /// The bytes from one column to the next, or in row order from one row to the next.
    pub pitch_bytes: usize,
    /// The pitch in elements, as cuBLAS wants it.
    pub leading_dimension: usize,
    /// The bytes of one column, or row, without padding: a `cudaPitchedPtr`'s `xsize`.
    pub width_bytes: usize,
    /// The pitches from one slice to the next: a `cudaPitchedPtr`'s `ysize`.
    pub height: usize,
    /// The bytes from a complex element's real part to its imaginary part.
    pub imaginary_offset: usize,
    /// The number of a sparse matrix's nonzeros.
    pub nonzeros: usize,
    /// `MATGPU_INT32` or `MATGPU_INT64`, for the next two. They are in the same memory as `data`.
    pub index_type: matgpu_type,
    /// Where each column starts among the nonzeros, and then their number.
    pub column_starts: *mut c_void,
    /// The row of each nonzero.
    pub row_indices: *mut c_void,
    /// The number of a struct's fields, a table's columns, a map's keys or an object's properties.
    pub field_count: usize,
    /// The number of cells, or of a struct's elements times its fields.
    pub child_count: usize,
    /// Oddities of the file that lost no data, one to a line and safe to print. Usually "".
    pub warnings: *const c_char,
    /// Private.
    pub private_: [*const c_void; 3],
}

/// What a [`matgpu_value`] shows.
#[derive(Clone, Copy)]
pub(crate) enum Shown<'a> {
    /// All the owner's values, as the fields of a struct.
    All,
    Host(&'a Value<HostArray>),
    Device(&'a Value<DeviceArray>),
}

/// A numeric or logical array.
pub(crate) enum Dense<'a> {
    Host(&'a HostArray),
    Device(&'a DeviceArray),
}

impl Owner {
    pub(crate) fn get(&self, index: usize) -> Option<Shown<'_>> {
        match &self.values {
            Values::Host(values) => values.get(index).map(Shown::Host),
            Values::Device(values) => values.get(index).map(Shown::Device),
        }
    }

    /// Hands itself to C, as its value number `only` or else as all its values.
    pub(crate) fn into_value(self, only: Option<usize>) -> matgpu_value {
        let pointer = Box::into_raw(Box::new(self));
        // SAFETY: it lives until `matgpu_free`.
        let owner = unsafe { &*pointer };
        let mut value = owner.view(only.and_then(|index| owner.get(index)).unwrap_or(Shown::All));
        value.private_[TO_FREE] = pointer.cast();
        value
    }

    pub(crate) fn view(&self, shown: Shown) -> matgpu_value {
        // SAFETY: zero is valid for every field.
        let mut view: matgpu_value = unsafe { mem::zeroed() };
        let (class, address) = match shown {
            Shown::All => {
                view.set_container(MATGPU_STRUCT, &[1, 1], self.keys.len());
                view.field_count = self.keys.len();
                ("struct", ptr::null())
            }
            Shown::Host(value) => (view.set(value), ptr::from_ref(value).cast()),
            Shown::Device(value) => (view.set(value), ptr::from_ref(value).cast()),
        };
        (view.class_name, view.warnings) = (self.name(class), self.warnings.as_ptr());
        (view.private_[OWNER], view.private_[SHOWN]) = (ptr::from_ref(self).cast(), address);
        view
    }
}

// The uses of `private_`. Only the value that a load gave has something to free.
const OWNER: usize = 0;
const SHOWN: usize = 1;
const TO_FREE: usize = 2;

/// What host and device arrays have in common.
trait Located {
    /// Its layout, address, memory and device number.
    fn locate(&self) -> (&Layout, *mut c_void, Memory, usize);
}

impl Located for HostArray {
    fn locate(&self) -> (&Layout, *mut c_void, Memory, usize) {
        (self.layout(), self.as_ptr().cast(), self.memory(), 0)
    }
}

impl Located for DeviceArray {
    fn locate(&self) -> (&Layout, *mut c_void, Memory, usize) {
        let address = ptr::without_provenance_mut(self.address() as usize);
        (self.layout(), address, Memory::Gpu, self.gpu().ordinal())
    }
}

impl matgpu_value {
    /// Fills the fields in, and gives the class.
    fn set<'a>(&mut self, value: &'a Value<impl Located>) -> &'a str {
        match value {
            Value::Array(array) => self.set_dense(MATGPU_ARRAY, array),
            Value::Text(text) => {
                self.set_dense(MATGPU_TEXT, text.units());
                "char"
            }
            Value::Sparse(sparse) => {
                self.set_container(MATGPU_SPARSE, &sparse.shape, 0);
                let (indices, row_indices, ..) = sparse.row_indices.locate();
                (self.nonzeros, self.index_type) = (indices.len(), indices.element().scalar.into());
                (self.column_starts, self.row_indices) =
                    (sparse.column_starts.locate().1, row_indices);
                self.set_data(&sparse.values).element().scalar.matlab_name()
            }
            Value::Cell(cell) => {
                self.set_container(MATGPU_CELL, cell.shape(), cell.iter().len());
                "cell"
            }
            Value::Struct(array) => {
                self.set_container(MATGPU_STRUCT, array.shape(), array.iter().len());
                self.field_count = array.field_names().len();
                array.class()
            }
            Value::Opaque { class } => {
                self.kind = MATGPU_OPAQUE;
                class
            }
            object => self.set_classdef(object),
        }
    }

    fn set_classdef<'a, A>(&mut self, value: &'a Value<A>) -> &'a str {
        let (class, shape) = value.classdef().unwrap_or(("unknown", &[]));
        let kind = match value {
            Value::Strings(_) => MATGPU_STRING,
            Value::Datetime(times) => self.set_numbers(MATGPU_DATETIME, times.microseconds()),
            Value::Duration(times) => self.set_numbers(MATGPU_DURATION, times.microseconds()),
            Value::Categorical(array) => self.set_numbers(MATGPU_CATEGORICAL, array.codes()),
            Value::Enumeration(array) => {
                self.set_numbers(MATGPU_ENUMERATION, array.members().codes())
            }
            Value::Table(_) => MATGPU_TABLE,
            Value::Map(_) => MATGPU_MAP,
            Value::Object(_) => MATGPU_OBJECT,
            Value::ObjectArray(_) => MATGPU_OBJECT_ARRAY,
            _ => MATGPU_OPAQUE,
        };
        self.set_container(kind, shape, value.members().map_or(0, |members| members.iter().len()));
        self.field_count = crate::walk::names_in(value).map_or(0, <[_]>::len);
        class
    }

    fn set_numbers<T: Element>(&mut self, kind: matgpu_kind, numbers: &[T]) -> matgpu_kind {
        (self.data, self.size_bytes) = (numbers.as_ptr().cast_mut().cast(), size_of_val(numbers));
        self.r#type = T::TYPE.scalar.into();
        kind
    }

    fn set_container(&mut self, kind: matgpu_kind, shape: &[usize], child_count: usize) {
        (self.kind, self.child_count) = (kind, child_count);
        (self.rank, self.shape) = (shape.len(), shape.as_ptr());
    }

    fn set_data<'a>(&mut self, array: &'a impl Located) -> &'a Layout {
        let (layout, data, memory, device) = array.locate();
        (self.data, self.memory, self.device) = (data, memory.into(), device as c_int);
        (self.r#type, self.is_complex) =
            (layout.element().scalar.into(), layout.element().complex.into());
        self.size_bytes = layout.size_bytes();
        self.imaginary_offset =
            if layout.element().complex { layout.imaginary_offset() } else { 0 };
        layout
    }

    fn set_dense(&mut self, kind: matgpu_kind, array: &impl Located) -> &'static str {
        let layout = self.set_data(array);
        let (shape, strides, axes) = (layout.shape(), layout.strides(), layout.axis_order());
        self.set_container(kind, shape, 0);
        (self.strides, self.pitch_bytes) = (strides.as_ptr(), layout.pitch_bytes());
        self.leading_dimension = layout.leading_dimension();
        self.width_bytes = shape[axes[0]].saturating_mul(strides[axes[0]]);
        let slices_apart =
            axes.get(2).and_then(|&axis| strides[axis].checked_div(self.pitch_bytes));
        self.height = slices_apart.unwrap_or(shape[axes[1]]);
        layout.element().scalar.matlab_name()
    }
}

/// # Safety
///
/// `value` must be null, zeros, or a value that matgpu gave and whose owner is not freed.
pub(crate) unsafe fn open<'a>(value: *const matgpu_value) -> Result<(&'a Owner, Shown<'a>)> {
    // SAFETY: `Owner::view` set these pointers, and all of an owner's values have one type.
    unsafe {
        let private = crate::boundary::required(value, "the value")?.private_;
        let owner = private[OWNER].cast::<Owner>().as_ref();
        let owner = owner.ok_or_else(|| Error::invalid("the value was freed, or never loaded"))?;
        let shown = match owner.values {
            Values::Host(_) => private[SHOWN].cast::<Value<_>>().as_ref().map(Shown::Host),
            Values::Device(_) => private[SHOWN].cast::<Value<_>>().as_ref().map(Shown::Device),
        };
        Ok((owner, shown.unwrap_or(Shown::All)))
    }
}

/// # Safety
///
/// As for [`open`].
pub(crate) unsafe fn dense<'a>(value: *const matgpu_value) -> Result<Dense<'a>> {
    // SAFETY: the caller vouches for the value.
    match unsafe { open(value) }?.1 {
        Shown::Host(Value::Array(array)) => Ok(Dense::Host(array)),
        Shown::Device(Value::Array(array)) => Ok(Dense::Device(array)),
        _ => Err(Error::invalid("the value is not a numeric or logical array")),
    }
}

impl<'a> Dense<'a> {
    pub(crate) fn on_host(self) -> Result<&'a HostArray> {
        let Self::Host(array) = self else {
            return Err(Error::invalid("the array is not on the host"));
        };
        Ok(array)
    }

    pub(crate) fn on_device(self) -> Result<&'a DeviceArray> {
        let Self::Device(array) = self else {
            return Err(Error::invalid("the array is not on a device"));
        };
        Ok(array)
    }
}

/// Frees what a load or an upload gave, with all that is inside it, and zeroes it. It does nothing
/// to null, to zeros, or to a cell or field, which belongs to its load.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_free(value: *mut matgpu_value) {
    // SAFETY: the header's rules for pointers, and `Owner::into_value` made the box.
    unsafe {
        if !value.is_null() && !(*value).private_[TO_FREE].is_null() {
            release(value.replace(mem::zeroed()).private_[TO_FREE].cast::<Owner>().cast_mut());
        }
    }
}
