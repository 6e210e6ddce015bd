//! The pipeline, which is the same for every version and destination.
//!
//! Each variable that is asked for is a [`Task`]. Walking it allocates its arrays and plans the
//! copies that fill them (`plan`). A compressed v7 variable is filled during that walk, as its
//! stream is inflated on the CPU (`cpu_stream`) or the GPU (`on_gpu`). The walk of any other (`shares`)
//! leaves `reads` and `chunks` for all threads (`jobs`). At the end the arrays are arranged as values
//! (`assemble`).

mod ahead;
mod assemble;
mod choose;
mod chunks;
mod cpu_stream;
pub(crate) mod gather;
mod jobs;
mod monitor;
mod on_gpu;
mod pace;
mod plan;
mod reads;
mod route;
mod shares;
mod sparse;
mod stage;

use std::cmp::Reverse;
use std::collections::HashMap;

use matgpu_core::{
    AddressRange, Arrangement, Error, Layout, Packing, Result, Scalar, ZlibTrailer, threads,
};
use matgpu_cuda::{Arena, HostArray, Space};
use matgpu_format::{CompressedVariable, Entry, Expected};

pub use self::assemble::Array;
pub(crate) use self::assemble::children_within;
use self::choose::Workload;
use self::monitor::Monitor;
use self::plan::Walked;
use self::stage::Stage;
use crate::budget::MemoryBudget;
use crate::path::{self, Step};
use crate::{LoadOptions, MatFile, Selection, Value};

/// One path to load from one file.
pub(crate) struct Request<'a> {
    pub file: &'a MatFile,
    pub path: String,
    pub entry: &'a Entry,
    pub steps: Vec<Step>,
    pub cast: Option<Scalar>,
    /// The caller's memory, if it is not to be allocated.
    pub buffer: Option<Box<(AddressRange, Layout)>>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(file: &'a MatFile, selection: &Selection) -> Result<Self> {
        let (entry, steps) = path::parse(file.catalog(), &selection.path)
            .map_err(|error| error.in_file(file.name()))?;
        Ok(Self {
            file,
            path: selection.path.clone(),
            entry,
            steps,
            cast: selection.cast,
            buffer: None,
        })
    }

    pub(crate) fn whole(file: &'a MatFile, entry: &'a Entry) -> Self {
        Self { file, path: entry.name.clone(), entry, steps: Vec::new(), cast: None, buffer: None }
    }
}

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
    Load::new(space, options).run(requests)
}

pub(crate) fn check_array_type<A: Array>(space: Space) -> Result<()> {
    if A::IS_ON_DEVICE != matches!(space, Space::Device(_)) {
        return Err(Error::invalid(
            "a load gives device arrays in a device's space, and host arrays in any other",
        ));
    }
    Ok(())
}

/// Loads into the requests' buffers.
///
/// # Safety
///
/// Each buffer must be memory in `space` that holds its layout and is borrowed exclusively.
pub(crate) unsafe fn fill(
    requests: Vec<Request>,
    space: Space,
    options: &LoadOptions,
) -> Result<()> {
    let load = Load::new(space, options);
    let tasks = tasks(&requests)?;
    let mut warnings: Vec<_> = tasks
        .chunk_by(|one, next| std::ptr::eq(one.file, next.file))
        .flat_map(|same| same[0].file.named_warnings())
        .collect();
    for (mut walked, task) in load.transfer(&tasks)?.into_iter().zip(&tasks) {
        assemble::check_buffers(task, &walked)?;
        warnings.extend(task.take_warnings(&mut walked));
    }
    warnings.iter().for_each(|warning| options.warn(warning));
    Ok(())
}

/// Decodes and verifies without keeping the data, and gives the warnings.
pub(crate) fn discard(requests: Vec<Request>, options: &LoadOptions) -> Result<Vec<String>> {
    let loaded = Load { discards: true, ..Load::new(Space::Pageable, options) }
        .run::<HostArray>(requests)?;
    Ok(loaded.into_iter().flat_map(|loaded| loaded.warnings).collect())
}

/// One variable and every request for a part of it. It is walked, and inflated, once.
struct Task<'a> {
    file: &'a MatFile,
    entry: &'a Entry,
    /// Each with its position among all requests.
    requests: Vec<(usize, &'a Request<'a>)>,
}

impl Task<'_> {
    /// Says which file and variable an error is in.
    fn locate(&self, error: Error) -> Error {
        let is_damage = error.kind() == matgpu_core::ErrorKind::Corrupt;
        let error = error.within(&self.entry.name).in_file(self.file.name());
        if is_damage { error.at(self.entry.offset) } else { error }
    }

    fn take_warnings(&self, walked: &mut Walked) -> Vec<String> {
        let word = |(id, text): (Option<_>, _)| {
            let steps = id.map_or_default(|id| assemble::path_to(&walked.node, id));
            self.file.warning(&format!("{}{steps}", self.entry.name), text)
        };
        walked.warnings.drain(..).map(word).collect()
    }

    /// Whether its stream is inflated to the end. Only that shows a variable hidden by a damaged
    /// length, so a whole variable's always is.
    fn reads_to_end(&self, options: &LoadOptions) -> bool {
        !options.skips_checksum || self.requests.iter().any(|(_, request)| request.steps.is_empty())
    }

    fn verify(
        &self,
        options: &LoadOptions,
        expected: Expected,
        ending: ZlibTrailer,
        walked: &mut Walked,
    ) -> Result<()> {
        let stream = self.stream().expect("only a stream has an ending");
        stream.check_lengths(self.file.catalog().source(), expected, ending)?;
        if !options.skips_checksum {
            walked.warnings.extend(stream.check_sum(ending)?.map(|text| (None, text)));
        }
        Ok(())
    }

    fn stream(&self) -> Option<&CompressedVariable> {
        self.entry.stream()
    }
}

fn tasks<'a>(requests: &'a [Request<'a>]) -> Result<Vec<Task<'a>>> {
    let mut tasks = Vec::with_capacity(requests.len());
    let mut positions = HashMap::with_capacity(requests.len());
    for (index, request) in requests.iter().enumerate() {
        let entry = request.entry;
        let position = *positions.entry(std::ptr::from_ref(entry)).or_insert(tasks.len());
        if position == tasks.len() {
            let task = Task { file: request.file, entry, requests: Vec::with_capacity(1) };
            entry.head.as_ref().map_err(|error| task.locate(error.clone()))?;
            tasks.push(task);
        }
        tasks[position].requests.push((index, request));
    }
    Ok(tasks)
}

/// What the threads of one load share.
struct Load<'a> {
    options: &'a LoadOptions,
    threads: usize,
    arrangement: Arrangement,
    arena: Arena,
    /// Text stays on the host when the rest goes to a device.
    text_arena: Option<Arena>,
    budget: MemoryBudget,
    monitor: Monitor<'a>,
    discards: bool,
}

impl<'a> Load<'a> {
    fn new(space: Space, options: &'a LoadOptions) -> Self {
        let on_device = matches!(space, Space::Device(_));
        let packing =
            options.packing.unwrap_or(if on_device { Packing::Pitched } else { Packing::Linear });
        let threads = options.thread_count();
        Self {
            options,
            threads,
            arrangement: Arrangement {
                packing,
                order: options.order,
                split_complex: options.split_complex,
            },
            arena: Arena::new(space, threads),
            text_arena: on_device.then(|| Arena::new(Space::Pageable, threads)),
            budget: MemoryBudget::for_load(options.memory_limit),
            monitor: Monitor::new(options),
            discards: false,
        }
    }

    fn run<A: Array>(&self, requests: Vec<Request>) -> Result<Vec<Loaded<A>>> {
        const BYTES_PER_REQUEST: usize = 1536;
        self.budget.keep(requests.len() * BYTES_PER_REQUEST)?;
        let mut values: Vec<_> = requests.iter().map(|_| None).collect();
        let tasks = tasks(&requests)?;
        for (task, mut walked) in tasks.iter().zip(self.transfer(&tasks)?) {
            for (number, &(index, _)) in task.requests.iter().enumerate() {
                // SAFETY: `transfer` has finished every write.
                let value = unsafe { assemble::value(self, task, number, &mut walked) }
                    .map_err(|error| task.locate(error))?;
                values[index] = Some((value, task.take_warnings(&mut walked)));
            }
        }
        drop(tasks);
        let loaded = requests.into_iter().zip(values.into_iter().flatten());
        Ok(loaded
            .map(|(request, (value, warnings))| Loaded { path: request.path, value, warnings })
            .collect())
    }

    /// Walks every task and fills its arrays.
    fn transfer(&self, tasks: &[Task]) -> Result<Vec<Walked>> {
        let filled = self
            .walk_all(tasks)
            .and_then(|mut walked| jobs::run_all(self, tasks, &mut walked).map(|()| walked));
        // A change to a file explains any damage that was found in it.
        tasks
            .chunk_by(|one, next| std::ptr::eq(one.file, next.file))
            .try_for_each(|same| same[0].file.check_unchanged())?;
        filled
    }

    fn walk_all(&self, tasks: &[Task]) -> Result<Vec<Walked>> {
        let workload = |tasks: &mut dyn Iterator<Item = &Task>| -> Workload {
            tasks.filter_map(Task::stream).map(CompressedVariable::sizes).collect()
        };
        self.monitor.expect(tasks.iter().filter_map(Task::stream).map(|stream| stream.len).sum());
        let mut walked: Vec<Option<Walked>> = tasks.iter().map(|_| None).collect();
        let mut refusals = on_gpu::GpuFallback::default();
        if let Some(gpu) = choose::gpu_for(self, &workload(&mut tasks.iter()))? {
            refusals = on_gpu::walk_streams(self, gpu, tasks, &mut walked)?;
        }

        // The longest go first, so that no thread starts one when the others are nearly done.
        // Short ones stay in the order of the file.
        let mut rest: Vec<_> = (0..tasks.len()).filter(|&index| walked[index].is_none()).collect();
        rest.sort_by_key(|&index| {
            Reverse(tasks[index].stream().map_or(0, |stream| stream.len >> 16))
        });
        let left = workload(&mut rest.iter().map(|&index| &tasks[index]));
        let threads = left.threads(rest.len()).min(self.threads);
        let walk = |queue: &threads::Queue| {
            let mut stage = Stage::default();
            let walk_one = |index: usize| {
                let task = &tasks[index];
                let walked = match task.stream() {
                    Some(stream) => {
                        let helpers = left.helpers(stream.sizes(), self.threads);
                        cpu_stream::walk(self, task, stream, helpers, &mut stage)
                    }
                    None => shares::walk(self, task, self.threads / threads, &mut stage),
                };
                Ok((index, walked.map_err(|error| task.locate(error))?))
            };
            let done =
                queue.map(|position| rest[position]).map(walk_one).collect::<Result<Vec<_>>>()?;
            stage.finish().map(|()| done)
        };
        for (index, one) in
            threads::drain(threads, rest.len(), || self.monitor.poll(), walk)?.into_iter().flatten()
        {
            walked[index] = Some(one);
        }
        refusals.check(self)?;
        Ok(walked.into_iter().flatten().collect())
    }
}
