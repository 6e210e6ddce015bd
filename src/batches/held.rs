//! Samples that are held in host memory, for good or for one window.

use std::sync::Arc;

use matgpu_core::{Error, Layout, Order, Printable, Result, Scalar};
use matgpu_cuda::{HostArray, Space};

use super::dataset::is_about_one_file;
use super::files::{self, MOST_OPEN, Part, Read, Run};
use super::{Dataset, stack};
use crate::transfer::UnfilledArray;
use crate::{LoadOptions, Value};

/// What each part's samples are aligned to.
const ALIGNMENT: usize = 256;

/// One [`Part`], loaded.
pub(super) struct Held {
    pub run: Run,
    pub data: Data,
    /// Those of its file, which go with every batch that uses it.
    pub warnings: Vec<String>,
}

pub(super) enum Data {
    /// Numeric samples, one after another from `offset`.
    Stack { memory: Arc<HostArray>, offset: usize, sample: Layout },
    /// Anything else, as a load gives it.
    Value(Value<HostArray>),
}

/// A part's value, unless it filled memory, and its warnings.
type Outcome = Result<(Option<Value<HostArray>>, Vec<String>)>;

/// A numeric part's offset in the allocation, and its layout.
type Place = Option<(usize, Layout)>;

/// The one allocation for all numeric parts.
pub(super) struct Allocation {
    pub host: Space,
    /// That within each sample.
    pub order: Order,
    pub least_bytes: usize,
}

/// Loads the parts, which come file by file. A bad file spoils only its own.
pub(super) fn load(
    dataset: &Dataset,
    parts: &[Part],
    Allocation { host, order, least_bytes }: Allocation,
    options: &LoadOptions,
) -> Result<Vec<Result<Held>>> {
    let mut len = 0_usize;
    let mut place = |part: &Part| -> Result<_> {
        let stored = dataset.stored(part.file, part.variable);
        let Some(element) = stored.element else { return Ok(None) };
        let layout = stack::stacked(element, &stored.shape, part.run.count, order)?;
        let offset = len;
        len = len.saturating_add(layout.size_bytes().next_multiple_of(ALIGNMENT));
        Ok(Some((offset, layout)))
    };
    let places = parts.iter().map(&mut place).collect::<Result<Vec<_>>>()?;
    let bytes = Layout::tight(Scalar::U8.into(), &[len.max(least_bytes), 1])?;
    let memory = UnfilledArray::new(host, bytes, options)?;

    let read = |(part, place): (&Part, &Place)| -> Result<Read> {
        let Some((offset, layout)) = place else { return Ok((*part, None)) };
        let layout = stack::move_axis(layout, 0, dataset.axis(part.variable).unwrap_or(0))?;
        Ok((*part, Some((memory.target().part(*offset, layout.size_bytes()), layout))))
    };
    let reads = parts.iter().zip(&places).map(read).collect::<Result<Vec<_>>>()?;
    let outcomes = read_around_bad_files(dataset, &reads, host, options)?;
    drop(reads);

    let memory = Arc::new(memory.finish::<HostArray>());
    let hold = |((part, place), outcome): ((&Part, Place), Outcome)| {
        let (value, warnings) = outcome?;
        let data = match place {
            Some((offset, layout)) => {
                let sample = stack::corner(&layout, 1, &layout.shape()[1..])?;
                Data::Stack { memory: memory.clone(), offset, sample }
            }
            None => Data::Value(value.expect("a read without memory gives a value")),
        };
        Ok(Held { run: part.run, data, warnings })
    };
    Ok(parts.iter().zip(places).zip(outcomes).map(hold).collect())
}

/// Many files are one load. Only if that fails are they read one by one.
fn read_around_bad_files(
    dataset: &Dataset,
    reads: &[Read],
    host: Space,
    options: &LoadOptions,
) -> Result<Vec<Outcome>> {
    let attempt = |reads: &[Read]| -> Result<Result<Vec<Outcome>, Error>> {
        let read =
            files::with_warnings(options, |options| files::read(dataset, reads, host, options));
        let (mut values, warnings) = match read {
            Ok((values, warnings)) => (values.into_iter(), warnings),
            Err(error) if is_about_one_file(&error) => return Ok(Err(error)),
            Err(error) => return Err(error),
        };
        let outcome = |(part, memory): &Read| {
            let prefix = format!("{}: ", Printable(&dataset.file_name(part.file)));
            let own = warnings.iter().filter(|text| text.starts_with(&prefix));
            Ok((memory.is_none().then(|| values.next()).flatten(), own.cloned().collect()))
        };
        Ok(Ok(reads.iter().map(outcome).collect()))
    };
    let by_file: Vec<_> = reads.chunk_by(|one, next| one.0.file == next.0.file).collect();
    let mut outcomes = Vec::with_capacity(reads.len());
    for together in by_file.chunks(MOST_OPEN) {
        let count: usize = together.iter().map(|reads| reads.len()).sum();
        if let Ok(all) = attempt(&reads[outcomes.len()..][..count])? {
            outcomes.extend(all);
            continue;
        }
        for reads in together {
            match attempt(reads)? {
                Ok(own) => outcomes.extend(own),
                Err(error) => outcomes.extend(reads.iter().map(|_| Err(error.clone()))),
            }
        }
    }
    Ok(outcomes)
}
