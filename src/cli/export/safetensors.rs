//! The safetensors format: a JSON header, and then row-major tensors with no gaps between them.
//!
//! The header comes first but is known last, and readers map tensors in place, which needs them
//! aligned. So they wait in nameless files, sorted by the power of two that divides their length.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Archive;
use super::objects::{Texts, TimeType};
use crate::cli::any_array::Tight;
use crate::{ElementType, Order, Scalar, Text};

pub(super) const METADATA: &str = "__metadata__";

pub(super) struct Safetensors<'a> {
    output: &'a File,
    /// For lengths that are multiples of 8, 4, 2 and 1.
    spools: Vec<Spool>,
    current: usize,
    /// The true type of each tensor that stands for something else.
    stand_ins: BTreeMap<String, String>,
}

struct Spool {
    file: BufWriter<File>,
    tensors: Vec<Tensor>,
}

struct Tensor {
    name: String,
    dtype: &'static str,
    shape: Vec<usize>,
    len: usize,
}

impl<'a> Safetensors<'a> {
    pub(super) fn new(output: &'a File, folder: &Path) -> io::Result<Self> {
        let spool = |_| {
            Ok(Spool { file: BufWriter::new(tempfile::tempfile_in(folder)?), tensors: Vec::new() })
        };
        let spools = (0..4).map(spool).collect::<io::Result<_>>()?;
        Ok(Self { output, spools, current: 0, stand_ins: BTreeMap::new() })
    }

    fn header(&self) -> Result<Vec<u8>> {
        const LONGEST: usize = 100_000_000;
        let mut header = format!("{{{}:{}", json!(METADATA), json!(self.stand_ins)).into_bytes();
        let mut end = 0;
        for Tensor { name, dtype, shape, len } in self.spools.iter().flat_map(|s| &s.tensors) {
            end += len;
            let place = json!({"dtype": dtype, "shape": shape, "data_offsets": [end - len, end]});
            write!(header, ",{}:{place}", json!(name))?;
        }
        header.push(b'}');
        header.resize(header.len().next_multiple_of(8), b' ');
        ensure!(header.len() <= LONGEST, "safetensors cannot list so many arrays; write .npz");
        Ok([&(header.len() as u64).to_le_bytes(), &header[..]].concat())
    }
}

impl Archive for Safetensors<'_> {
    fn begin(&mut self, name: &str, element: ElementType, shape: &[usize], _: Order) -> Result<()> {
        let len = shape.iter().fold(element.size(), |len, &extent| len.saturating_mul(extent));
        let mut tensor = Tensor {
            name: name.to_owned(),
            dtype: dtype(element.scalar),
            shape: shape.into(),
            len,
        };
        if element.complex && element.scalar == Scalar::F32 {
            tensor.dtype = "C64";
        } else if element.complex {
            tensor.shape.push(2);
            self.stand_ins.insert(name.to_owned(), element.to_string());
        }
        self.current = 3_usize.saturating_sub(len.trailing_zeros() as usize);
        self.spools[self.current].tensors.push(tensor);
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.spools[self.current].file.write_all(bytes)?)
    }

    fn add_text(&mut self, name: &str, text: &Text) -> Result<()> {
        let units = Tight::of(text.units(), Order::Row)?;
        self.stand_ins.insert(name.to_owned(), "char".to_owned());
        self.begin(name, units.element(), units.shape(), Order::Row)?;
        self.write(units.as_bytes())
    }

    fn add_strings(&mut self, name: &str, _: &[usize], _: Order, _: Texts) -> Result<bool> {
        self.stand_ins.insert(format!("{name}/units"), "string".to_owned());
        Ok(false)
    }

    fn begin_times(
        &mut self,
        name: &str,
        unit: TimeType,
        shape: &[usize],
        order: Order,
    ) -> Result<()> {
        self.stand_ins.insert(name.to_owned(), unit.name.to_owned());
        self.begin(name, Scalar::I64.into(), shape, order)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let header = self.header()?;
        self.output.write_all(&header)?;
        let mut start = header.len() as u64;
        for spool in self.spools {
            let file = spool.file.into_inner().map_err(io::Error::from)?;
            start += drain(&file, self.output, start)?;
        }
        Ok(())
    }
}

/// Moves a file's bytes into `output` from the back, so that the disk never holds them twice.
fn drain(mut spool: &File, mut output: &File, start: u64) -> io::Result<u64> {
    const STEP: u64 = 64 << 20;
    let len = spool.metadata()?.len();
    for offset in (0..len.div_ceil(STEP)).rev().map(|step| step * STEP) {
        spool.seek(SeekFrom::Start(offset))?;
        output.seek(SeekFrom::Start(start + offset))?;
        io::copy(&mut spool, &mut output)?;
        spool.set_len(offset)?;
    }
    Ok(len)
}

fn dtype(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::Bool => "BOOL",
        Scalar::U8 => "U8",
        Scalar::U16 => "U16",
        Scalar::U32 => "U32",
        Scalar::U64 => "U64",
        Scalar::I8 => "I8",
        Scalar::I16 => "I16",
        Scalar::I32 => "I32",
        Scalar::I64 => "I64",
        Scalar::F16 => "F16",
        Scalar::BF16 => "BF16",
        Scalar::F32 => "F32",
        Scalar::F64 => "F64",
    }
}
