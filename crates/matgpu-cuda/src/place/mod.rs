//! Runs [`StridedCopy`]s on the GPU, many to a launch.

mod plan;

use matgpu_core::{Result, StridedCopy};

use self::plan::{COPY_WORDS, DeviceCopy, MOST_AXES, MOST_ITEMS, Plan, THREADS, in_wide_words};
use crate::driver::{Kernel, image};
use crate::memory::Block;
use crate::{Gpu, Stream};

pub(crate) fn load_kernels(gpu: Gpu) -> Result<[Kernel; 2]> {
    Kernel::load_all(gpu, &image!("place"), [c"place_direct", c"place_tiled"])
}

/// The copies for one kernel.
#[derive(Default)]
struct List {
    /// The first block of each copy, and its offset in `words`.
    entries: Vec<[u32; 2]>,
    words: Vec<u64>,
    blocks: usize,
    first: Option<DeviceCopy>,
}

/// Launches copies, many to a launch. All its launches must go to one stream.
#[derive(Default)]
pub(crate) struct Placer {
    lists: [List; 2],
    table: Option<Block>,
}

impl Placer {
    /// Bounds the table, and the blocks of a launch.
    const LONGEST_LIST: usize = 1 << 13;
    const MOST_BLOCKS: usize = 1 << 30;

    /// Queues copies whose ends are both addresses.
    ///
    /// # Safety
    ///
    /// The device must be able to read every source and write every destination until `stream` has
    /// run them, and destinations must be aligned for their type.
    pub(crate) unsafe fn launch(
        &mut self,
        stream: &Stream,
        copies: impl IntoIterator<Item = StridedCopy>,
    ) -> Result<()> {
        self.lists = Default::default();
        // SAFETY: the caller vouches for the copies.
        unsafe {
            for copy in copies.into_iter().flat_map(in_wide_words) {
                self.add(stream, copy)?;
            }
            self.flush(stream, 0).and_then(|()| self.flush(stream, 1))
        }
    }

    unsafe fn add(&mut self, stream: &Stream, copy: StridedCopy) -> Result<()> {
        let (rank, count) = (copy.axes().len(), copy.count());
        if rank > MOST_AXES || count > MOST_ITEMS {
            let step = if rank > MOST_AXES {
                1
            } else {
                (MOST_ITEMS / (count / copy.axes()[rank - 1].count)).max(1)
            };
            // SAFETY: the parts are the copy.
            return copy.cut(rank - 1, step).try_for_each(|part| unsafe { self.add(stream, part) });
        }
        let copy = DeviceCopy::new(&copy);
        let kernel = usize::from(copy.is_tiled());
        let list = &mut self.lists[kernel];
        list.entries.push([list.blocks as u32, list.words.len() as u32]);
        list.words.extend_from_slice(copy.words());
        list.blocks += copy.blocks();
        list.first.get_or_insert(copy);
        if list.entries.len() < Self::LONGEST_LIST && list.blocks < Self::MOST_BLOCKS {
            return Ok(());
        }
        // SAFETY: the caller vouches for the copies.
        unsafe { self.flush(stream, kernel) }
    }

    unsafe fn flush(&mut self, stream: &Stream, kernel: usize) -> Result<()> {
        let List { mut entries, words, blocks, first } = std::mem::take(&mut self.lists[kernel]);
        let Some(only) = first else { return Ok(()) };
        let mut plan = Plan { list: 0, len: entries.len() as u64, only };
        let kernel = stream.gpu().place_kernels()?[kernel];
        if entries.len() == 1 {
            // SAFETY: `Plan` is the kernels' struct, and the caller vouches for the copy.
            return unsafe { kernel.launch(stream, blocks, THREADS as u32, &plan) };
        }
        entries.iter_mut().for_each(|[_, word_offset]| *word_offset += plan.len as u32);
        entries.extend_from_slice(bytemuck::cast_slice(&words));
        // A block loads a whole `Copy`, however few axes the last one has.
        let needed = (entries.len() + COPY_WORDS) * 8;
        let table = match self.table.take() {
            Some(table) if table.len() >= needed => table,
            _ => Block::on_device(stream.gpu(), needed.next_power_of_two().max(64 << 10))?,
        };
        let table = self.table.insert(table);
        plan.list = table.address() as u64;
        // SAFETY: as above, and the table has room.
        table.ordered(stream, || unsafe {
            stream.send(table.address(), &entries)?;
            kernel.launch(stream, blocks, THREADS as u32, &plan)
        })
    }
}
