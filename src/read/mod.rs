//! Loading, which is the same for every version and destination.
//!
//! A request flows one way:
//!
//! 1. `request` groups the paths by variable, each of which becomes a task.
//! 2. `walk` goes through each variable once, and `plan` allocates what the paths want and turns its
//!    stored pieces into copies. Those from a v7 stream without an index run as it goes by.
//! 3. `fill` runs all the other copies, in any order and on any thread.
//! 4. `assemble` arranges the arrays as values.
//!
//! `estimate` chooses where to inflate. Only `crate::transfer` touches the arrays' memory.

#![forbid(unsafe_code)]

mod announce;
mod assemble;
mod context;
mod estimate;
mod fill;
mod gpu;
mod plan;
mod request;
mod sparse;
mod sparse_columns;
mod walk;

use matgpu_core::{Error, Result};
use matgpu_cuda::{HostArray, Space};
use matgpu_format::zlib::IndexedInput;
use matgpu_format::{Entry, Navigation, Node, Separate, Visitor};

use self::context::Load;
use self::plan::Walked;
pub(crate) use self::request::Request;
use self::request::Task;
use crate::objects::faults;
use crate::{Array, LoadOptions, MatFile, Value};

/// What one [`Request`] gave.
pub(crate) struct Loaded<A> {
    pub path: String,
    pub value: Value<A>,
    pub warnings: Vec<String>,
}

/// Loads into new arrays, and gives a value for each request.
pub(crate) fn allocate<A: Array>(
    requests: Vec<Request>,
    space: Space,
    options: &LoadOptions,
) -> Result<Vec<Loaded<A>>> {
    check_array_type::<A>(space)?;
    load_values(&Load::new(space, options), requests)
}

pub(crate) fn check_array_type<A: Array>(space: Space) -> Result<()> {
    (A::IS_ON_DEVICE == matches!(space, Space::Device(_))).ok_or_else(|| {
        Error::invalid(
            "a load gives device arrays in a device's space, and host arrays in any other",
        )
    })
}

/// Loads into the requests' buffers, which must all be on the host or all on one device.
pub(crate) fn fill(requests: Vec<Request>, options: &LoadOptions) -> Result<()> {
    let load = Load::new(request::common_space(&requests)?, options);
    let tasks = Task::group(&requests)?;
    let mut warnings: Vec<_> =
        request::files(&tasks).flat_map(|file| file.named_warnings()).collect();
    for (mut walked, task) in run(&load, &tasks)?.into_iter().zip(&tasks) {
        assemble::check_buffers(task, &walked)?;
        warnings.extend(walked.take_warnings(task));
    }
    warnings.iter().for_each(|warning| options.warn(warning));
    Ok(())
}

/// Decodes and verifies without keeping the data, and gives the warnings.
pub(crate) fn discard(requests: Vec<Request>, options: &LoadOptions) -> Result<Vec<String>> {
    let load = Load { discards: true, ..Load::new(Space::Pageable, options) };
    Ok(load_values::<HostArray>(&load, requests)?
        .into_iter()
        .flat_map(|loaded| loaded.warnings)
        .collect())
}

/// Walks a variable for its description alone. A second look into a stream indexes it.
pub(crate) fn describe(file: &MatFile, entry: &Entry, visitor: &mut dyn Visitor) -> Result<Node> {
    let (catalog, slot) = (file.catalog(), file.indexes().slot(entry));
    if slot.is_some_and(|slot| slot.is_repeated() && slot.ready().is_none()) {
        let options = LoadOptions::new();
        // Damage further on is no reason to refuse a description.
        let _ = walk::all(
            &Load::new(Space::Pageable, &options),
            &[Task { file, entry, requests: Vec::new() }],
        );
    }
    let node = match entry.stream().zip(slot.and_then(|slot| slot.ready())) {
        Some((stream, index)) => {
            let context =
                &mut Separate { input: &mut IndexedInput::new(index, catalog.source()), visitor };
            stream
                .walk(
                    context,
                    catalog.limits(),
                    Navigation::Follow(index.landmarks(), catalog.lookups()),
                )?
                .0
        }
        None => catalog.walk(entry, visitor)?,
    };
    file.indexes().keep();
    Ok(node)
}

fn load_values<A: Array>(load: &Load, requests: Vec<Request>) -> Result<Vec<Loaded<A>>> {
    const BYTES_PER_REQUEST: usize = 1536;
    load.budget.keep(requests.len() * BYTES_PER_REQUEST)?;
    let mut values: Vec<_> = requests.iter().map(|_| None).collect();
    let tasks = Task::group(&requests)?;
    for (task, mut walked) in tasks.iter().zip(run(load, &tasks)?) {
        let mut faults = match walked.has_objects {
            true => faults::warnings(task.file, &task.entry.name, &walked.node, load.discards)?,
            false => Vec::new(),
        };
        for (number, &(position, request)) in task.requests.iter().enumerate() {
            let value = match sparse_columns::named_by(request, &walked) {
                Ok(Some(columns)) => sparse_columns::load(load, request, &columns)
                    .map(|matrix| Value::Sparse(Box::new(matrix))),
                Ok(None) => assemble::value(load, task, number, &mut walked),
                Err(error) => Err(error),
            };
            let value = value.map_err(|error| task.locate(error))?;
            let mut warnings = walked.take_warnings(task);
            warnings.append(&mut faults);
            values[position] = Some((value, warnings));
        }
    }
    drop(tasks);
    let loaded = requests.into_iter().zip(values.into_iter().flatten());
    Ok(loaded
        .map(|(request, (value, warnings))| Loaded { path: request.path, value, warnings })
        .collect())
}

/// Walks every task and fills its arrays.
fn run<'a>(load: &'a Load, tasks: &'a [Task]) -> Result<Vec<Walked<'a>>> {
    let filled = walk::all(load, tasks)
        .and_then(|mut walked| fill::all(load, tasks, &mut walked).map(|()| walked));
    // A change to a file explains any damage that was found in it.
    request::files(tasks).try_for_each(|file| file.check_unchanged())?;
    tasks
        .iter()
        .filter(|task| !task.wants_whole_variable())
        .for_each(|task| task.file.indexes().keep());
    filled
}
