//! Opening a file, and describing what it holds.

use std::ffi::{OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use matgpu::{ElementType, Info, InfoKind, MatFile, Scalar};

use crate::boundary::{CText, answer, c_string, items, out_of_range, release, required, utf8};
use crate::status::matgpu_status;
use crate::types::matgpu_kind::{self, *};
use crate::types::matgpu_type;

/// An open MAT-file of any version.
pub struct matgpu_file {
    pub(crate) file: MatFile,
    names: Vec<CText>,
}

impl matgpu_file {
    fn boxed(file: MatFile) -> *mut Self {
        Box::into_raw(Box::new(Self { names: file.names().map(CText::new).collect(), file }))
    }
}

/// Opens a file and reads its variables' headers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_open(
    filename: *const c_char,
    file: *mut *mut matgpu_file,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(file, || {
            let filename = OsStr::from_bytes(c_string(filename, "filename")?.to_bytes());
            MatFile::open(filename).map(matgpu_file::boxed)
        })
    }
}

/// Opens a MAT-file that is in host memory. The bytes must stay as they are until it is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_open_bytes(
    bytes: *const c_void,
    size_bytes: usize,
    file: *mut *mut matgpu_file,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers. Loaded values do not refer to their file.
    unsafe {
        answer(file, || {
            MatFile::from_bytes(items(bytes.cast::<u8>(), size_bytes, "bytes")?)
                .map(matgpu_file::boxed)
        })
    }
}

/// Closes a file; null is ignored. What was loaded from it stays valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_close(file: *mut matgpu_file) {
    // SAFETY: `matgpu_file::boxed` made it.
    unsafe { release(file) }
}

/// The number of variables.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_variable_count(
    file: *const matgpu_file,
    count: *mut usize,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe { answer(count, || Ok(required(file, "file")?.names.len())) }
}

/// The name of a variable, in file order from 0. It is valid until the file is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_variable_name(
    file: *const matgpu_file,
    index: usize,
    name: *mut *const c_char,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(name, || {
            let names = &required(file, "file")?.names;
            names
                .get(index)
                .map(CText::as_ptr)
                .ok_or_else(|| out_of_range("variable", index, names.len()))
        })
    }
}

/// A description of a value, without its data.
#[repr(C)]
pub struct matgpu_info {
    /// Its path, such as `trials(2).x`, to load it by, unless it goes through a range of cells or elements.
    pub path: *const c_char,
    /// What MATLAB's `class` would say.
    pub class_name: *const c_char,
    /// What it holds.
    pub kind: matgpu_kind,
    /// The type of its numbers, if it has any.
    pub r#type: matgpu_type,
    /// Whether they are complex.
    pub is_complex: c_int,
    /// Whether its data is compressed in the file.
    pub is_compressed: c_int,
    /// The number of dimensions. An opaque object may have none.
    pub rank: usize,
    /// MATLAB's `size`.
    pub shape: *const usize,
    /// The bytes of its own data once loaded, without padding; 0 if that is not known.
    pub size_bytes: usize,
    /// The length of `children`.
    pub child_count: usize,
    /// Its cells or fields, as deep as was asked. Cells that hold `[]` are left out.
    pub children: *const matgpu_info,
    /// Private.
    pub private_: *mut c_void,
}

/// What the pointers in a tree of [`matgpu_info`] lead to.
#[derive(Default)]
struct Described {
    texts: Vec<CText>,
    shapes: Vec<Vec<usize>>,
    children: Vec<Vec<matgpu_info>>,
}

impl Described {
    fn add(&mut self, path: &str, info: Info) -> matgpu_info {
        let (kind, element) = match info.kind {
            InfoKind::Array(element) => (MATGPU_ARRAY, Some(element)),
            InfoKind::Text => (MATGPU_TEXT, Some(ElementType::from(Scalar::U16))),
            InfoKind::Sparse { element, .. } => (MATGPU_SPARSE, Some(element)),
            InfoKind::Cell => (MATGPU_CELL, None),
            InfoKind::Struct { .. } => (MATGPU_STRUCT, None),
            InfoKind::Strings { .. } => (MATGPU_STRING, None),
            InfoKind::Datetime { .. } => (MATGPU_DATETIME, Some(Scalar::I64.into())),
            InfoKind::Duration => (MATGPU_DURATION, Some(Scalar::I64.into())),
            InfoKind::Categorical => (MATGPU_CATEGORICAL, Some(Scalar::I32.into())),
            InfoKind::Enumeration => (MATGPU_ENUMERATION, Some(Scalar::I32.into())),
            InfoKind::Table { .. } => (MATGPU_TABLE, None),
            InfoKind::Map { .. } => (MATGPU_MAP, None),
            InfoKind::Object { .. } => (MATGPU_OBJECT, None),
            InfoKind::ObjectArray => (MATGPU_OBJECT_ARRAY, None),
            _ => (MATGPU_OPAQUE, None),
        };
        let size_bytes = info.bytes().unwrap_or(0);
        let add = |(step, child): (String, Info)| self.add(&[path, &step].concat(), child);
        let children: Vec<_> = info.children.into_iter().map(add).collect();
        let texts = [path, &info.class].map(CText::new);
        let described = matgpu_info {
            path: texts[0].as_ptr(),
            class_name: texts[1].as_ptr(),
            kind,
            r#type: element.map_or(matgpu_type::MATGPU_NO_TYPE, |element| element.scalar.into()),
            is_complex: element.is_some_and(|element| element.complex).into(),
            is_compressed: info.compressed.into(),
            rank: info.shape.len(),
            shape: info.shape.as_ptr(),
            size_bytes,
            child_count: children.len(),
            children: children.as_ptr(),
            private_: ptr::null_mut(),
        };
        self.texts.extend(texts);
        self.shapes.push(info.shape);
        self.children.push(children);
        described
    }
}

/// Describes what is at `path`, and `depth` levels of what is inside it, without loading it.
/// Paths are MATLAB's, 1-based: `A`, `s.data`, `trials(2).x`, `c{3}`, `A(1:2:end,:,5)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_describe(
    file: *const matgpu_file,
    path: *const c_char,
    depth: usize,
    info: *mut matgpu_info,
) -> matgpu_status {
    // SAFETY: the header's rules for pointers.
    unsafe {
        answer(info, || {
            let (file, path) = (&required(file, "file")?.file, utf8(path, "path")?);
            let mut described = Box::<Described>::default();
            let root = described.add(path, file.info(path, depth)?);
            Ok(matgpu_info { private_: Box::into_raw(described).cast(), ..root })
        })
    }
}

/// Frees what `matgpu_describe` gave, children included, and zeroes it. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn matgpu_info_free(info: *mut matgpu_info) {
    // SAFETY: the header's rules for pointers. Only a root has a `Described`.
    unsafe {
        if !info.is_null() && !(*info).private_.is_null() {
            release(info.replace(std::mem::zeroed()).private_.cast::<Described>());
        }
    }
}
