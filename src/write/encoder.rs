//! Writes checked variables in one version of the format.

use std::fs::File;

use matgpu_format::write::v5::{self, Dialect};
use matgpu_format::write::v73::{self, Chunks};
use matgpu_format::write::{Part, Sink, v4};

use super::check::{Checked, Data};
use super::pipeline::Cut;
use super::runner::Runner;
use super::{Deflate, Format, SaveOptions, tiles};
use crate::Result;

pub(super) struct Encoder {
    pub format: Format,
    pub runner: Runner,
    pub hdf5: v73::Writer,
}

impl Encoder {
    pub(super) fn write_all(file: &File, checked: &Checked, options: &SaveOptions) -> Result<()> {
        let mut encoder = Self::new(file, checked.format, options)?;
        encoder.add(checked).and_then(|()| encoder.finish())
    }

    /// `format` is not `Auto`.
    pub(super) fn new(file: &File, format: Format, options: &SaveOptions) -> Result<Self> {
        let start = if format == Format::V73 { v73::FRONT_LEN } else { 0 };
        let mut runner = Runner::new(file, start, options)?;
        if matches!(format, Format::V6 | Format::V7) {
            runner.run(|sink| sink.bytes(&v5::file_header()))?;
        }
        Ok(Self { format, runner, hdf5: v73::Writer::default() })
    }

    pub(super) fn add<'a>(&mut self, checked: &Checked<'a>) -> Result<()> {
        let Self { format, runner, hdf5 } = self;
        if *format == Format::V73 {
            let mut contents = v73::Contents::default();
            checked.variables.iter().try_for_each(|(_, item)| contents.add(item))?;
            let chunks = store_chunks(runner, &contents)?;
            runner.run(|sink| hdf5.begin(&contents, chunks, sink))?;
        }
        let is_plain = runner.options.deflate == Deflate::None;
        runner.run(|sink| {
            checked.variables.iter().try_for_each(|(name, item)| match format {
                Format::V4 => v4::variable(name, item, sink),
                Format::V6 => Dialect::V6.variable(name, item, sink),
                Format::V7 if is_plain => Dialect::V7.variable(name, item, sink),
                Format::V7 | Format::Auto => {
                    sink.compressed(|sink| Dialect::V7.variable(name, item, sink))
                }
                Format::V73 => hdf5.variable(name, item, sink),
            })
        })
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        if self.format != Format::V73 {
            return Ok(());
        }
        let front = self.runner.run(|sink| self.hdf5.finish(sink))?;
        self.runner.output.write(0, &front)
    }
}

/// Deflates all the large arrays side by side.
fn store_chunks<'a>(
    runner: &mut Runner,
    contents: &v73::Contents<Data<'a>>,
) -> Result<Vec<Chunks>> {
    if runner.options.deflate == Deflate::None {
        return Ok(Vec::new());
    }
    let arrays = &contents.large_arrays;
    let shapes = arrays.iter().map(|array| tiles::chunk_shape(&array.shape, array.element.size()));
    runner.run(|pipeline| {
        arrays.iter().zip(shapes.clone()).try_for_each(|(array, unit)| {
            let cut =
                Cut { shape: &array.shape, unit, part: Part::Whole, scalar: array.element.scalar };
            pipeline.chunks(array.data.elements(), cut)
        })
    })?;
    let mut stored = runner.take_chunks().into_iter();
    let chunks = arrays.iter().zip(shapes).map(|(array, shape)| {
        let stored = stored.by_ref().take(tiles::count(&array.shape, &shape)).collect();
        Chunks { shape, stored, is_deflated: true }
    });
    Ok(chunks.collect())
}
