//! Saving the caller's own memory.

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;

use bytemuck::CheckedBitPattern;
use matgpu::{
    ArrayView, Cell, Container, Deflate, ElementType, Error, Fields, Format, Gpu, Limits, Result,
    SaveOptions, Sparse, Struct, Text, Value, element_count, recurse,
};

use crate::boundary::{c_string, choice, items, or_defaults, utf8};
use crate::options::natural;
use crate::status::{guard, matgpu_status};
use crate::transfer::stream_on;
use crate::types::{matgpu_kind, matgpu_type};

/// A variable, cell or field to save. Start from zeros, and set what its kind needs.
#[repr(C)]
pub struct matgpu_variable {
    /// That of a variable or a field.
    pub name: *const c_char,
    /// An array, text, a sparse matrix, a cell array or a struct array.
    pub kind: MaybeUninit<matgpu_kind>,
    /// The length of `shape`. With 0, an array or a struct is 1x1, and a cell array is a row.
    pub rank: usize,
    /// The MATLAB shape. An array with one dimension is a row.
    pub shape: *const usize,
    /// An array's first element. For text, a UTF-8 string or, with a shape, UTF-16 units on the host.
    pub data: *const c_void,
    /// The type of an array. 16-bit floats are saved as singles.
    pub r#type: MaybeUninit<matgpu_type>,
    /// Whether an array's elements are interleaved complex numbers.
    pub is_complex: c_int,
    /// Whether an array's `data` is device memory.
    pub is_on_device: c_int,
    /// For each dimension of an array, the bytes from one index to the next. If null, it is
    /// column-major without gaps.
    pub strides: *const isize,
    /// The length of `children`.
    pub child_count: usize,
    /// The cells, in column-major order. For a struct, every field of the first element, which name
    /// the fields, then those of the second, and so on; or if there are no elements, only names.
    /// For a sparse matrix, three vectors in 0-based CSC form: column starts, rows and values.
    pub children: *const matgpu_variable,
}

/// A version of the file format.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
#[allow(missing_docs)]
pub enum matgpu_save_format {
    /// v7, unless a variable of 2 GiB or `MATGPU_DEFLATE_NONE` needs v7.3.
    MATGPU_SAVE_AUTO,
    MATGPU_SAVE_V4,
    MATGPU_SAVE_V6,
    MATGPU_SAVE_V7,
    MATGPU_SAVE_V73,
}

/// Where arrays are compressed.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
#[allow(missing_docs)]
pub enum matgpu_deflate {
    /// On the GPU for large arrays that are there, and else on the host.
    MATGPU_DEFLATE_AUTO,
    MATGPU_DEFLATE_CPU,
    MATGPU_DEFLATE_GPU,
    /// Nowhere, in v7.3.
    MATGPU_DEFLATE_NONE,
}

/// The options of a save.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct matgpu_save_options {
    /// The version to write.
    pub format: MaybeUninit<matgpu_save_format>,
    /// Where arrays are compressed.
    pub deflate: MaybeUninit<matgpu_deflate>,
    /// The most threads to keep busy, or 0 for all cores.
    pub threads: c_int,
    /// The stream of the current device that wrote the arrays, to wait for it alone. If null, the
    /// save waits for all work on each device that holds an array.
    pub stream: *mut c_void,
    /// Whether to return before the file is on the disk.
    pub skip_sync: c_int,
}

impl matgpu_save_options {
    fn for_save(&self) -> Result<SaveOptions> {
        const FORMATS: [Format; 5] =
            [Format::Auto, Format::V4, Format::V6, Format::V7, Format::V73];
        const PLACES: [Deflate; 4] = [Deflate::Auto, Deflate::Cpu, Deflate::Gpu, Deflate::None];
        let options = SaveOptions::new()
            .format(FORMATS[choice(self.format, "format")? as usize])
            .deflate(PLACES[choice(self.deflate, "deflate")? as usize])
            .wait_for_device(self.stream.is_null())
            .sync(self.skip_sync == 0);
        Ok(if self.threads == 0 {
            options
        } else {
            options.threads(natural(self.threads, "threads")?)
        })
    }
}

// Each of these needs the variable's pointers to follow the header's rules.
impl matgpu_variable {
    unsafe fn value(&self, depth: usize) -> Result<Value<ArrayView<'_>>> {
        if depth > Limits::default().depth {
            return Err(Error::invalid("it is nested too deep, or contains itself"));
        }
        // SAFETY: the caller vouches for the pointers.
        unsafe {
            let shape = items(self.shape, self.rank, "shape")?;
            let children = items(self.children, self.child_count, "children")?;
            let values = |container: Container, children| Self::values(container, children, depth);
            match choice(self.kind, "kind")? {
                matgpu_kind::MATGPU_ARRAY => self.array().map(Value::Array),
                matgpu_kind::MATGPU_TEXT if shape.is_empty() => {
                    Text::new(utf8(self.data.cast(), "the text")?).map(Value::Text)
                }
                matgpu_kind::MATGPU_TEXT => {
                    let count = element_count(shape).unwrap_or(usize::MAX);
                    Text::from_units(shape, items(self.data.cast(), count, "data")?)
                        .map(Value::Text)
                }
                matgpu_kind::MATGPU_SPARSE => {
                    let (Ok(shape), [starts, rows, values]) = (shape.try_into(), children) else {
                        return Err(Error::invalid(
                            "a sparse matrix needs rank 2 and three children",
                        ));
                    };
                    let (column_starts, row_indices) = (starts.array()?, rows.array()?);
                    let values = values.array()?;
                    Ok(Value::Sparse(Box::new(Sparse {
                        shape,
                        column_starts,
                        row_indices,
                        values,
                    })))
                }
                matgpu_kind::MATGPU_CELL => {
                    let shape = if shape.is_empty() { &[1, children.len()] } else { shape };
                    Cell::new(shape, values(Container { shape, fields: None }, children)?)
                        .map(Value::Cell)
                }
                matgpu_kind::MATGPU_STRUCT => {
                    let shape = if shape.is_empty() { &[1, 1] } else { shape };
                    let count = element_count(shape).unwrap_or(usize::MAX);
                    let first = &children[..children.len().div_ceil(count.max(1))];
                    let names = first
                        .iter()
                        .map(|field| utf8(field.name, "a field's name").map(String::from));
                    let names = names.collect::<Result<Vec<_>>>()?;
                    let container =
                        Container { shape, fields: Some(&Fields::new(None, names.clone())) };
                    let values = values(container, if count == 0 { &[] } else { children })?;
                    Struct::new(shape, names, values).map(Value::Struct)
                }
                _ => Err(Error::invalid("an object cannot be saved")),
            }
        }
    }

    unsafe fn values<'a>(
        container: Container,
        children: &'a [Self],
        depth: usize,
    ) -> Result<Vec<Value<ArrayView<'a>>>> {
        let value = |(index, child): (usize, &'a Self)| {
            // SAFETY: the caller vouches for the pointers.
            recurse(|| unsafe { child.value(depth + 1) })
                .map_err(|error| error.within(&container.step(index)))
        };
        children.iter().enumerate().map(value).collect()
    }

    unsafe fn array(&self) -> Result<ArrayView<'_>> {
        let scalar = choice(self.r#type, "type")?.scalar();
        let scalar = scalar.ok_or_else(|| Error::invalid("the array's type is not set"))?;
        let element = ElementType { scalar, complex: self.is_complex != 0 };
        // SAFETY: the caller vouches for the pointers, and for the elements that they describe.
        unsafe {
            let shape = items(self.shape, self.rank, "shape")?;
            let strides =
                (!self.strides.is_null()).then(|| items(self.strides, self.rank, "strides"));
            let (address, has_elements) = (self.data.expose_provenance(), !shape.contains(&0));
            if has_elements && address == 0 {
                return Err(Error::invalid("data is null"));
            }
            let gpu =
                (has_elements && self.is_on_device != 0).then(|| Gpu::holding(address as u64));
            ArrayView::from_raw_parts(
                address,
                element,
                shape,
                strides.transpose()?,
                gpu.transpose()?,
            )
        }
    }
}

/// Saves `count` variables from host or device memory, and blocks. What MATLAB would reject is
/// `MATGPU_INVALID_ARGUMENT`, and a variable too large for the format `MATGPU_LIMIT`. After any
/// failure, the file that was at `filename` is still there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_save(
    filename: *const c_char,
    variables: *const matgpu_variable,
    count: usize,
    options: *const matgpu_save_options,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    guard(|| unsafe {
        let path = OsStr::from_bytes(c_string(filename, "filename")?.to_bytes());
        let (options, mut values) = (or_defaults(options), Vec::new());
        for variable in items(variables, count, "variables")? {
            let name = utf8(variable.name, "a variable's name")?;
            values.push((name, variable.value(0).map_err(|error| error.within(name))?));
        }
        if !options.stream.is_null() {
            stream_on(Gpu::current()?, options.stream).synchronize()?;
        }
        let values = values.iter().map(|(name, value)| (*name, value));
        matgpu::save_mat_with(path, values, &options.for_save()?)
    })
}
