//! Samples that are one file each.

use std::path::PathBuf;

use matgpu_core::{Error, ErrorKind, Layout, Result, ShapeText};
use matgpu_cuda::Space;

use super::Samples;
use super::stack::{self, Sample};
use crate::sys::descriptors::Quota;
use crate::transfer::UnfilledArray;
use crate::{LoadOptions, MatFile, read};

pub(super) struct Files {
    paths: Vec<PathBuf>,
    /// Those of the first file, one for each selection.
    samples: Vec<Sample>,
}

impl Files {
    pub(super) fn new(paths: Vec<PathBuf>, options: &LoadOptions) -> Result<Self> {
        let first = paths.first().ok_or_else(|| Error::invalid("the loader was given no files"))?;
        let first = MatFile::open(first)?;
        let sample = |selection| Ok(Sample::of(&first, selection)?.0);
        let samples = options.selections.iter().map(sample).collect::<Result<_>>()?;
        Ok(Self { paths, samples })
    }

    /// Fails if the file's arrays cannot be stacked with the first file's.
    fn check_alike(&self, file: &MatFile, options: &LoadOptions) -> Result<()> {
        for (selection, wanted) in options.selections.iter().zip(&self.samples) {
            let (found, _) = Sample::of(file, selection)?;
            let fits =
                Layout::tight(wanted.element, &wanted.shape)?.with_singletons_of(&found.shape);
            if fits.is_none() || found.element != wanted.element {
                let [found, wanted] = [&found, wanted]
                    .map(|sample| format!("{} {}", ShapeText(&sample.shape), sample.element));
                let first = self.paths[0].display();
                let error = Error::invalid(format!("it is {found}, but it is {wanted} in {first}"));
                return Err(error.within(&selection.path).in_file(file.name()));
            }
        }
        Ok(())
    }
}

impl Samples for Files {
    fn count(&self) -> usize {
        self.paths.len()
    }

    fn stack(
        &self,
        indices: &[usize],
        space: Space,
        options: &LoadOptions,
    ) -> Result<Vec<UnfilledArray>> {
        let allocate = |sample: &Sample| sample.allocate(indices.len(), space, options);
        let stacks = self.samples.iter().map(allocate).collect::<Result<Vec<_>>>()?;
        let descriptors = Quota::up_to(indices.len().min(64));
        let files_per_load = descriptors.count().max(1);
        for (number, group) in indices.chunks(files_per_load).enumerate() {
            let paths: Vec<_> = group.iter().map(|&index| &self.paths[index]).collect();
            let files = MatFile::open_many(&paths, options.threads)?;
            let mut requests = Vec::new();
            for (file, position) in files.iter().zip(number * files_per_load..) {
                for (selection, stack) in options.selections.iter().zip(&stacks) {
                    requests.push(stack::request(
                        file,
                        selection,
                        (stack, position..position + 1),
                        0,
                    )?);
                }
            }
            if let Err(error) = read::fill(requests, options) {
                // The load's own message speaks of buffers, which the caller never saw.
                if error.kind() == ErrorKind::InvalidArgument {
                    files.iter().try_for_each(|file| self.check_alike(file, options))?;
                }
                return Err(error);
            }
        }
        Ok(stacks)
    }
}
