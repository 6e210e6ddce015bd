//! Turns a [`StridedCopy`] into the plan that `kernels/place.cu` reads, and chooses its kernel.

use bytemuck::{Pod, Zeroable};
use matgpu_core::{Axis, Conversion, Scalar, StridedCopy};
use smallvec::SmallVec;

// These match the kernels.
pub(super) const THREADS: usize = 256;
pub(super) const MOST_AXES: usize = 8;
pub(super) const MOST_ITEMS: usize = 1 << 30;
const IN_FLIGHT: usize = 8;
const DIRECT_BLOCK_STEPS: usize = 8 * THREADS;

/// One side of a tile is at least this long where the shape allows, so that a warp's accesses coalesce.
const TILE_SIDE: usize = 32;
/// A transpose with a side this short needs no tile: a warp makes only so many runs on that side.
const THIN: usize = 4;

type Axes = SmallVec<Axis, MOST_AXES>;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct DeviceAxis {
    strides: [i64; 2],
    reciprocal: u64,
    count: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct DeviceCopy {
    from: u64,
    to: u64,
    x_count: u32,
    y_count: u32,
    x_rank: u32,
    rank: u32,
    tile_width_log2: u32,
    warps_together: u32,
    spread_count: u32,
    spread_last: u32,
    types: [u32; 3],
    swap: u8,
    source_aligned: u8,
    narrow_size: u8,
    unused: u8,
    spread_strides: [i64; 2],
    axes: [DeviceAxis; MOST_AXES],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Plan {
    pub list: u64,
    pub len: u64,
    pub only: DeviceCopy,
}

// `kernels/place/plan.cuh` has the same sizes.
const _: () = assert!(
    size_of::<DeviceAxis>() == 32 && size_of::<DeviceCopy>() == 336 && size_of::<Plan>() == 352
);

pub(super) const COPY_WORDS: usize = size_of::<DeviceCopy>() / 8;

fn count(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.count).product()
}

fn strides(axis: &Axis) -> [i64; 2] {
    [axis.from_stride as i64, axis.to_stride as i64]
}

impl DeviceCopy {
    /// Both ends of `copy` are addresses.
    pub(super) fn new(copy: &StridedCopy) -> Self {
        let mut axes = Axes::from(copy.axes());
        let Conversion { from, swap, via, to } = copy.conversion;
        let source_bits = axes.iter().fold(copy.from, |bits, axis| bits | axis.from_stride);
        let mut plan = Self {
            from: copy.from as u64,
            to: copy.to as u64,
            types: [from, via.unwrap_or(from), to].map(|scalar| scalar as u32),
            swap: swap.into(),
            source_aligned: source_bits.is_multiple_of(from.size()).into(),
            ..Self::zeroed()
        };
        let x_rank = match arrange_for_tiles(&mut axes, from.size().max(to.size())) {
            Some(x_rank) => x_rank,
            None => plan.spread(&mut axes),
        };
        // Neighbouring lanes should write neighbours, as the cache makes up for scattered reads but not for those.
        if let [short, next, ..] = axes[..]
            && x_rank == axes.len()
            && short.count <= THIN
            && next.to_stride.unsigned_abs() < short.to_stride.unsigned_abs()
        {
            plan.warps_together = short.count as u32;
        }
        let (x_count, y_count) = (count(&axes[..x_rank]), count(&axes[x_rank..]));
        let fills_large_tiles =
            x_count.min(if x_rank < axes.len() { y_count } else { x_count / THREADS }) >= TILE_SIDE;
        let is_narrow = copy.conversion.is_none()
            && from.size() <= 2
            && plan.source_aligned != 0
            && fills_large_tiles;
        plan.narrow_size = if is_narrow { from.size() as u8 } else { 0 };
        let items = plan.tile_items();
        let usual_width = if is_narrow { 2 * TILE_SIDE } else { TILE_SIDE };
        let tile_width = x_count
            .next_power_of_two()
            .min((items / y_count.next_power_of_two()).max(usual_width).min(THREADS));
        plan.tile_width_log2 = tile_width.max(items / THREADS).ilog2();
        [plan.x_count, plan.y_count, plan.x_rank, plan.rank] =
            [x_count, y_count, x_rank, axes.len()].map(|n| n as u32);
        for (slot, axis) in plan.axes.iter_mut().zip(&axes) {
            let count = axis.count as u64;
            *slot = DeviceAxis { strides: strides(axis), reciprocal: u64::MAX / count + 1, count };
        }
        plan
    }

    /// Cuts a long axis into the runs that a thread takes together, and gives the number of axes left.
    fn spread(&mut self, axes: &mut Axes) -> usize {
        let longest = || (0..axes.len()).max_by_key(|&index| axes[index].count);
        if let Some(index) =
            axes.iter().rposition(|axis| axis.count >= 8 * IN_FLIGHT).or_else(longest)
        {
            let whole = axes[index];
            let run = whole.count.div_ceil(IN_FLIGHT);
            (self.spread_count, self.spread_last, self.spread_strides) =
                (run as u32, (whole.count - run) as u32, strides(&whole));
            axes[index].count = run;
            axes.retain(|axis| axis.count > 1);
        }
        axes.len()
    }

    fn tile_items(&self) -> usize {
        IN_FLIGHT * THREADS * 8 / if self.narrow_size > 0 { self.narrow_size.into() } else { 8 }
    }

    pub(super) fn is_tiled(&self) -> bool {
        self.x_rank < self.rank
    }

    pub(super) fn blocks(&self) -> usize {
        let (x_count, y_count, log2) =
            (self.x_count as usize, self.y_count as usize, self.tile_width_log2);
        match self.is_tiled() {
            true => x_count.div_ceil(1 << log2) * y_count.div_ceil(self.tile_items() >> log2),
            false => (x_count + 32 * self.warps_together as usize).div_ceil(DIRECT_BLOCK_STEPS),
        }
    }

    /// All but the unused axes.
    pub(super) fn words(&self) -> &[u64] {
        let unused_words = (MOST_AXES - self.rank as usize) * size_of::<DeviceAxis>() / 8;
        &bytemuck::cast_slice(std::slice::from_ref(self))[..COPY_WORDS - unused_words]
    }
}

/// Moves unchanged runs in the widest words that their alignment allows. In a large copy of narrow
/// items only the destination's counts, and a second copy takes what the words leave of each run.
pub(super) fn in_wide_words(copy: StridedCopy) -> impl Iterator<Item = StridedCopy> {
    const LARGE: usize = 8 << 20;
    let widen = || {
        let (run, outer) = copy.unchanged_runs()?;
        let size = copy.conversion.from.size();
        let to_bits = outer.iter().fold(copy.to, |bits, axis| bits | axis.to_stride as usize);
        let bits =
            outer.iter().fold(to_bits | run | copy.from, |bits, axis| bits | axis.from_stride);
        let gathers = !bits.is_multiple_of(4)
            && to_bits.is_multiple_of(8)
            && run >= 256
            && copy.count() >= LARGE;
        let word = [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64]
            [if gathers { 3 } else { bits.trailing_zeros().min(3) as usize }];
        let part = |start: usize, scalar: Scalar| {
            let step = scalar.size();
            let items =
                Axis { count: (run - start) / step, from_stride: step, to_stride: step as isize };
            let axes = [items].into_iter().chain(outer.iter().copied());
            StridedCopy::new(copy.from + start, copy.to + start, Conversion::none(scalar), axes)
        };
        (word.size() != size).then(|| [part(0, word), part(run - run % word.size(), Scalar::U8)])
    };
    widen().unwrap_or([Some(copy), None]).into_iter().flatten()
}

/// Takes axes in destination order. If the copy needs tiles, it puts first those along which the
/// source is contiguous, and gives their number.
fn arrange_for_tiles(axes: &mut Axes, item_bytes: usize) -> Option<usize> {
    if axes.is_sorted_by_key(|axis| axis.from_stride) {
        return None;
    }
    let mut by_source: SmallVec<usize, MOST_AXES> = (0..axes.len()).collect();
    by_source.sort_by_key(|&index| axes[index].from_stride);
    let shared =
        by_source.iter().zip(0..).take_while(|&(&index, position)| index == position).count();
    if count(&axes[..shared]) * item_bytes >= 64 {
        return None;
    }
    // The axes that make the destination contiguous are kept for y.
    let mut kept = SmallVec::<usize, MOST_AXES>::new();
    for index in (shared..axes.len()).filter(|&index| index != by_source[shared]) {
        if kept.iter().map(|&index| axes[index].count).product::<usize>() < TILE_SIDE {
            kept.push(index);
        }
    }
    let x_rank = by_source.iter().take_while(|index| !kept.contains(index)).count();
    let (x, mut y) = (
        &by_source[..x_rank],
        (0..axes.len()).filter(|index| !by_source[..x_rank].contains(index)),
    );
    let arranged: Axes = x.iter().copied().chain(&mut y).map(|index| axes[index]).collect();
    let (x, y) = arranged.split_at(x_rank);
    if count(y) <= THIN {
        *axes = y.iter().chain(x).copied().collect();
        return None;
    }
    // Only if y's first axis continues the source do neighbouring threads read neighbours.
    let is_thin = count(x) <= THIN && by_source[x_rank] == kept[0];
    *axes = arranged;
    (!is_thin).then_some(x_rank)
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
        DeviceCopy::new(&in_wide_words(copy).next().unwrap())
    }

    #[test]
    fn pitched_bytes_move_in_words_without_tiles() {
        let copy = plan(Scalar::U8, &[1000, 800], Packing::Pitched, Order::Column);
        assert_eq!(
            (copy.is_tiled(), copy.types[0], copy.x_count),
            (false, Scalar::U64 as u32, 125 * 100)
        );
    }

    #[test]
    fn a_tile_follows_the_shape_and_a_thin_transpose_needs_none() {
        let tile_width = |shape| {
            let copy = plan(Scalar::F64, shape, Packing::Linear, Order::Row);
            copy.is_tiled().then_some(1 << copy.tile_width_log2)
        };
        let shapes: [&[usize]; 5] = [&[3, 9000], &[9000, 3], &[7, 9000], &[9000, 7], &[900, 700]];
        assert_eq!(shapes.map(tile_width), [None, None, Some(8), Some(256), Some(32)]);
    }
}
