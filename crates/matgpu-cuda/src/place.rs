//! Runs [`StridedCopy`]s on the GPU: turns them into the plans that `kernels/place.cu` reads.

use bytemuck::{Pod, Zeroable};
use matgpu_core::{Axis, Conversion, Result, Scalar, StridedCopy};
use smallvec::SmallVec;

use crate::driver::Kernel;
use crate::memory::Block;
use crate::{Gpu, Stream};

// These match the kernels.
const THREADS: usize = 256;
const MOST_AXES: usize = 8;
const DIRECT_BLOCK_ITEMS: usize = 8192;
const TILE_ITEMS: usize = 2048;
const MOST_ITEMS: usize = 1 << 30;

/// One side of a tile is at least this long where the shape allows, so that a warp's accesses coalesce.
const TILE_SIDE: usize = 32;

pub(crate) fn load_kernels(gpu: Gpu) -> Result<[Kernel; 2]> {
    Kernel::load_all(gpu, include_str!("../kernels/place.ptx"), [c"place_direct", c"place_tiled"])
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct DeviceAxis {
    from_stride: i64,
    to_stride: i64,
    reciprocal: u64,
    count: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct DeviceCopy {
    from: u64,
    to: u64,
    x_count: u32,
    y_count: u32,
    x_rank: u32,
    rank: u32,
    tile_width: u32,
    tile_height: u32,
    types: [u32; 3],
    swap: u32,
    source_aligned: u32,
    unused: u32,
    axes: [DeviceAxis; MOST_AXES],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Plan {
    list: u64,
    len: u64,
    only: DeviceCopy,
}

const COPY_WORDS: usize = size_of::<DeviceCopy>() / 8;

impl DeviceCopy {
    /// Both ends of `copy` are addresses.
    fn new(copy: &StridedCopy) -> Self {
        let mut axes = SmallVec::<[Axis; MOST_AXES]>::from_slice(copy.axes());
        let Conversion { from, swap, via, to } = copy.conversion;
        let x_rank = arrange_for_tiles(&mut axes, from.size().max(to.size()));
        let count = |axes: &[Axis]| axes.iter().map(|axis| axis.count).product::<usize>();
        let (x_count, y_count) = (count(&axes[..x_rank]), count(&axes[x_rank..]));
        let tile_width = x_count.min(THREADS).min((TILE_ITEMS / y_count).max(TILE_SIDE));
        let source_bits = axes.iter().fold(copy.from, |bits, axis| bits | axis.from_stride);
        let mut device_axes = [DeviceAxis::zeroed(); MOST_AXES];
        for (slot, axis) in device_axes.iter_mut().zip(&axes) {
            let count = axis.count as u64;
            let (from_stride, to_stride) = (axis.from_stride as i64, axis.to_stride as i64);
            *slot = DeviceAxis { from_stride, to_stride, reciprocal: u64::MAX / count + 1, count };
        }
        Self {
            from: copy.from as u64,
            to: copy.to as u64,
            x_count: x_count as u32,
            y_count: y_count as u32,
            x_rank: x_rank as u32,
            rank: axes.len() as u32,
            tile_width: tile_width as u32,
            tile_height: y_count.min(THREADS).min(TILE_ITEMS / tile_width) as u32,
            types: [from, via.unwrap_or(from), to].map(|scalar| scalar as u32),
            swap: swap.into(),
            source_aligned: source_bits.is_multiple_of(from.size()).into(),
            unused: 0,
            axes: device_axes,
        }
    }

    fn is_tiled(&self) -> bool {
        self.x_rank < self.rank
    }

    fn blocks(&self) -> usize {
        match self.is_tiled() {
            true => {
                self.x_count.div_ceil(self.tile_width) as usize
                    * self.y_count.div_ceil(self.tile_height) as usize
            }
            false => (self.x_count as usize).div_ceil(DIRECT_BLOCK_ITEMS),
        }
    }

    fn words(&self) -> &[u64] {
        let unused_words = (MOST_AXES - self.rank as usize) * size_of::<DeviceAxis>() / 8;
        &bytemuck::cast_slice(std::slice::from_ref(self))[..COPY_WORDS - unused_words]
    }
}

/// Moves unchanged runs in the widest words that their alignment allows.
fn in_wide_words(copy: StridedCopy) -> StridedCopy {
    let Some((run, outer)) = copy.unchanged_runs() else { return copy };
    let bits = outer.iter().fold(run | copy.from | copy.to, |bits, axis| {
        bits | axis.from_stride | axis.to_stride as usize
    });
    let word =
        [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][bits.trailing_zeros().min(3) as usize];
    let words = Axis {
        count: run / word.size(),
        from_stride: word.size(),
        to_stride: word.size() as isize,
    };
    StridedCopy::new(
        copy.from,
        copy.to,
        Conversion::none(word),
        [words].iter().chain(outer).copied(),
    )
    .expect("the run is not empty")
}

/// If the copy transposes, puts first the axes along which the source is contiguous, and gives
/// their number. Otherwise it gives the number of all axes. They come in destination order.
fn arrange_for_tiles(axes: &mut SmallVec<[Axis; MOST_AXES]>, item_bytes: usize) -> usize {
    let mut by_source: SmallVec<[usize; MOST_AXES]> = (0..axes.len()).collect();
    by_source.sort_by_key(|&index| axes[index].from_stride);
    let shared =
        by_source.iter().zip(0..).take_while(|&(&index, position)| index == position).count();
    let shared_bytes = axes[..shared].iter().map(|axis| axis.count).product::<usize>() * item_bytes;
    if shared == axes.len() || shared_bytes >= 64 {
        return axes.len();
    }
    // The axes that make the destination contiguous are kept for y.
    let mut kept = SmallVec::<[usize; MOST_AXES]>::new();
    for index in (shared..axes.len()).filter(|&index| index != by_source[shared]) {
        if kept.iter().map(|&index| axes[index].count).product::<usize>() < TILE_SIDE {
            kept.push(index);
        }
    }
    let mut x = SmallVec::<[usize; MOST_AXES]>::new();
    for &index in by_source.iter().take_while(|index| !kept.contains(index)) {
        x.push(index);
    }
    let y = (0..axes.len()).filter(|index| !x.contains(index));
    *axes = x.iter().copied().chain(y).map(|index| axes[index]).collect();
    x.len()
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
            for copy in copies {
                self.add(stream, in_wide_words(copy))?;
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
        if entries.len() > 1 {
            entries.iter_mut().for_each(|[_, word_offset]| *word_offset += plan.len as u32);
            entries.extend_from_slice(bytemuck::cast_slice(&words));
            // A block loads a whole `Copy`, however few axes the last one has.
            let needed = (entries.len() + COPY_WORDS) * 8;
            let table = match self.table.take() {
                Some(table) if table.len() >= needed => table,
                _ => Block::on_device(stream.gpu(), needed.next_power_of_two().max(64 << 10))?,
            };
            plan.list = self.table.insert(table).address() as u64;
            // SAFETY: the table has room, and the launch that last read it is earlier on this stream.
            unsafe { stream.send(plan.list as usize, &entries) }?;
        }
        // SAFETY: `Plan` is the kernels' struct, and the caller vouches for the copies.
        unsafe {
            stream.gpu().place_kernels()?[kernel].launch(stream, blocks, THREADS as u32, &plan)
        }
    }
}

#[cfg(test)]
mod tests {
    use matgpu_core::{Arrangement, Layout, Order, Packing, PitchRules};

    use super::*;

    fn plan(scalar: Scalar, shape: &[usize], packing: Packing, order: Order) -> DeviceCopy {
        let arrangement = Arrangement { packing, order, split_complex: false };
        let to = Layout::new(scalar.into(), shape, arrangement, PitchRules::default()).unwrap();
        let copy = StridedCopy::between(&Layout::tight(scalar.into(), shape).unwrap(), &to)
            .unwrap()
            .unwrap();
        DeviceCopy::new(&in_wide_words(copy))
    }

    #[test]
    fn pitched_bytes_move_in_words_without_tiles() {
        let copy = plan(Scalar::U8, &[1000, 700], Packing::Pitched, Order::Column);
        assert_eq!(
            (copy.is_tiled(), copy.types[0], copy.x_count),
            (false, Scalar::U64 as u32, 125 * 700)
        );
    }

    #[test]
    fn thin_transposes_get_long_tiles() {
        let tile = |shape| {
            let copy = plan(Scalar::F64, shape, Packing::Linear, Order::Row);
            (copy.tile_width, copy.tile_height)
        };
        assert_eq!(
            [tile(&[3, 9000]), tile(&[9000, 3]), tile(&[900, 700])],
            [(3, 256), (256, 3), (32, 64)]
        );
    }
}
