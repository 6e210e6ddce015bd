//! NumPy's formats: one array in an `.npy` file, or many of those in an uncompressed zip.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::iter;

use anyhow::{Result, bail, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::Archive;
use super::objects::{Texts, TimeType};
use super::zip_file::ZipFile;
use crate::{ElementType, Order, Scalar, Text};

pub(super) enum Numpy<'a> {
    Npz(Box<ZipWriter<ZipFile<'a>>>),
    /// With the name of its array, once it has one.
    Npy(BufWriter<&'a File>, Option<String>),
}

impl<'a> Numpy<'a> {
    pub(super) fn npz(file: &'a File) -> Self {
        Self::Npz(Box::new(ZipWriter::new(ZipFile::new(file))))
    }

    pub(super) fn npy(file: &'a File) -> Self {
        Self::Npy(BufWriter::new(file), None)
    }

    /// Starts an array that has `len` bytes after its header.
    fn open(&mut self, name: &str, header: &[u8], len: usize) -> Result<()> {
        match self {
            Self::Npz(zip) => {
                let name = format!("{name}.npy");
                ensure!(name.len() <= u16::MAX.into(), "its path is too long for a zip entry");
                let options = SimpleFileOptions::default()
                    .compression_method(CompressionMethod::Stored)
                    .large_file(header.len().saturating_add(len) >= u32::MAX as usize);
                zip.start_file(name, options)?;
            }
            Self::Npy(..) if name.contains('/') => {
                bail!(
                    "it takes several arrays, as a sparse matrix does, and an .npy file holds one; write .npz"
                )
            }
            Self::Npy(_, Some(first)) => bail!(
                "an .npy file holds one array, and \"{first}\" came first; choose one with --var, or write .npz"
            ),
            Self::Npy(_, first) => *first = Some(name.to_owned()),
        }
        self.write(header)
    }

    /// One row may be most of the memory, so it is widened a part at a time.
    fn write_points(&mut self, points: impl Iterator<Item = u32>) -> Result<()> {
        let mut points = points.peekable();
        while points.peek().is_some() {
            let part: Vec<u32> = points.by_ref().take(1 << 16).collect();
            self.write(bytemuck::cast_slice(&part))?;
        }
        Ok(())
    }
}

impl Archive for Numpy<'_> {
    fn begin(
        &mut self,
        name: &str,
        element: ElementType,
        shape: &[usize],
        order: Order,
    ) -> Result<()> {
        let len = shape.iter().fold(element.size(), |len, &extent| len.saturating_mul(extent));
        self.open(name, &header(&dtype(element)?, shape, order)?, len)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(match self {
            Self::Npz(zip) => zip.write_all(bytes),
            Self::Npy(output, _) => output.write_all(bytes),
        }?)
    }

    fn add_text(&mut self, name: &str, text: &Text) -> Result<()> {
        let (rows, width) = (text.row_count(), text.longest_row().max(1));
        self.open(name, &header(&format!("'<U{width}'"), &[rows], Order::Row)?, rows * width * 4)?;
        let padded = |row| text.code_points(row).chain(iter::repeat(0)).take(width);
        self.write_points((0..rows).flat_map(padded))
    }

    /// Every string is padded to the longest, which must not make a small file into a vast one.
    fn add_strings(
        &mut self,
        name: &str,
        shape: &[usize],
        order: Order,
        texts: Texts,
    ) -> Result<bool> {
        const MOST_PADDED: (usize, usize) = (256 << 20, 32);
        let points = |text: &Option<&[u16]>| {
            let decoded = char::decode_utf16(text.unwrap_or_default().to_vec());
            decoded.map(|c| c.map_or_else(|half| half.unpaired_surrogate().into(), u32::from))
        };
        let lengths = texts.iter().map(|text| points(text).count());
        let (width, total) =
            lengths.fold((1, 0), |(most, sum), len| (len.max(most), sum + len + 1));
        let len = texts.len().saturating_mul(width).saturating_mul(4);
        if len > MOST_PADDED.0.max(4 * total * MOST_PADDED.1) {
            return Ok(false);
        }
        self.open(name, &header(&format!("'<U{width}'"), shape, order)?, len)?;
        self.write_points(
            texts.iter().flat_map(|text| points(text).chain(iter::repeat(0)).take(width)),
        )?;
        Ok(true)
    }

    fn begin_times(
        &mut self,
        name: &str,
        unit: TimeType,
        shape: &[usize],
        order: Order,
    ) -> Result<()> {
        let len = shape.iter().fold(size_of::<i64>(), |len, &extent| len.saturating_mul(extent));
        self.open(name, &header(&format!("'{}'", unit.descriptor), shape, order)?, len)
    }

    fn holds_one_array(&self) -> bool {
        matches!(self, Self::Npy(..))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        match *self {
            Self::Npz(zip) => Ok(zip.finish()?.flush()?),
            Self::Npy(mut output, Some(_)) => Ok(output.flush()?),
            Self::Npy(_, None) => bail!("there is no array to write"),
        }
    }
}

/// A Python literal for the type.
fn dtype(ElementType { scalar, complex }: ElementType) -> Result<String> {
    let letter = match scalar {
        Scalar::BF16 => bail!("NumPy has no bfloat16; write .safetensors, or cast to float32"),
        Scalar::Bool => 'b',
        _ if scalar.is_float() => 'f',
        _ if scalar.is_signed() => 'i',
        _ => 'u',
    };
    let part = format!("'{}{letter}{}'", if scalar.size() == 1 { '|' } else { '<' }, scalar.size());
    Ok(match (complex, scalar) {
        (false, _) => part,
        (true, Scalar::F32 | Scalar::F64) => format!("'<c{}'", 2 * scalar.size()),
        (true, _) => format!("[('real', {part}), ('imag', {part})]"),
    })
}

/// Version 1.0 of the format, padded so that the data is aligned.
fn header(dtype: &str, shape: &[usize], order: Order) -> Result<Vec<u8>> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    const HIGHEST_RANK: usize = 64;
    ensure!(shape.len() <= HIGHEST_RANK, "NumPy allows at most {HIGHEST_RANK} dimensions");
    let is_fortran = if order == Order::Column && shape.len() > 1 { "True" } else { "False" };
    let extents: String = shape.iter().map(|extent| format!("{extent},")).collect();
    let text = format!("{{'descr': {dtype}, 'fortran_order': {is_fortran}, 'shape': ({extents})}}");
    let start = MAGIC.len() + size_of::<u16>();
    let len = (start + text.len() + 1).next_multiple_of(64) - start;
    let padded = format!("{text:0$}\n", len - 1);
    Ok([MAGIC, &(len as u16).to_le_bytes(), padded.as_bytes()].concat())
}
