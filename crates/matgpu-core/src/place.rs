//! Runs a [`StridedCopy`] on the host.

use std::ptr;

use smallvec::SmallVec;

use crate::convert::{Number, with_number};
use crate::{Axis, Conversion, Scalar, StridedCopy};

/// A tile's source and destination both stay in the first-level cache.
const TILE_BYTES: usize = 8 << 10;
/// A loop shorter than this is not worth being the innermost.
const SHORT_LOOP: usize = 16;

/// Runs `copy` from `source`. Its destination is an address, as [`AddressRange::aim`](crate::AddressRange::aim) makes it.
///
/// # Safety
///
/// The bytes that the copy writes must be writable host memory of one allocation, whose
/// provenance is exposed, and nothing else may use them during the call.
///
/// # Panics
///
/// If the copy would read outside `source`.
pub unsafe fn place(copy: &StridedCopy, source: &[u8]) {
    let from = source[copy.from..][..copy.source_span()].as_ptr();
    let to = ptr::with_exposed_provenance_mut(copy.to);
    let (item, axes) = match copy.unchanged_runs() {
        Some((len, outer)) => (Item::Bytes(len), outer),
        None => (Item::Converted(copy.conversion), copy.axes()),
    };
    let mut axes = SmallVec::<Axis, 4>::from(axes);
    if axes.is_empty() {
        axes.push(Axis { count: 1, from_stride: 0, to_stride: 0 });
    }
    // SAFETY: the slicing above checked the source, and the caller vouches for the destination.
    unsafe { tiles(item, from, to, &mut axes) }
}

/// What the innermost loop moves at each step.
#[derive(Clone, Copy)]
enum Item {
    Bytes(usize),
    Converted(Conversion),
}

// Every function below requires that all the items which its axes reach from `from` are readable,
// and all that they reach from `to` are writable.

/// Halves the copy until one loop order suits both sides or the rest fits in cache.
unsafe fn tiles(item: Item, from: *const u8, to: *mut u8, axes: &mut [Axis]) {
    let size = match item {
        Item::Bytes(len) => len,
        Item::Converted(conversion) => conversion.from.size().max(conversion.to.size()),
    };
    let in_step = axes[0].count >= SHORT_LOOP
        && axes.iter().all(|axis| axis.from_stride >= axes[0].from_stride);
    let bytes = axes.iter().map(|axis| axis.count).product::<usize>() * size;
    if in_step || size >= 64 || bytes <= TILE_BYTES {
        let longest = (0..axes.len()).max_by_key(|&index| axes[index].count).unwrap_or(0);
        let inner = if axes[0].count >= SHORT_LOOP { 0 } else { longest };
        axes.swap(0, inner);
        // SAFETY: the same items, in another order.
        unsafe { loops(item, from, to, axes) };
        return axes.swap(0, inner);
    }
    let width =
        |axis: &Axis| (axis.count - 1) * axis.to_stride.unsigned_abs().min(axis.from_stride).max(1);
    let widest = (0..axes.len()).max_by_key(|&index| width(&axes[index])).unwrap_or(0);
    let axis = axes[widest];
    let half = axis.count.next_power_of_two() / 2;
    // SAFETY: the two halves reach the same items as the whole.
    unsafe {
        axes[widest].count = half;
        tiles(item, from, to, axes);
        axes[widest].count = axis.count - half;
        let (from, to) = advance(from, to, axis, half);
        tiles(item, from, to, axes);
    }
    axes[widest] = axis;
}

#[inline]
fn advance(from: *const u8, to: *mut u8, axis: Axis, steps: usize) -> (*const u8, *mut u8) {
    (
        from.wrapping_add(steps * axis.from_stride),
        to.wrapping_offset(steps as isize * axis.to_stride),
    )
}

unsafe fn loops(item: Item, from: *const u8, to: *mut u8, axes: &[Axis]) {
    // SAFETY: each call gets a part of the items that `axes` reach.
    unsafe {
        match (axes, item) {
            (&[axis], Item::Bytes(len)) => move_items(len, from, to, axis),
            (&[axis], Item::Converted(conversion)) => convert_items(conversion, from, to, axis),
            ([inner @ .., outer], _) => {
                for step in 0..outer.count {
                    let (from, to) = advance(from, to, *outer, step);
                    loops(item, from, to, inner);
                }
            }
            ([], _) => {}
        }
    }
}

unsafe fn move_items(len: usize, from: *const u8, to: *mut u8, axis: Axis) {
    // SAFETY: every arm moves `len` bytes at each step of `axis`.
    unsafe {
        match len {
            1 => map(from, to, axis, |item: u8| item),
            2 => map(from, to, axis, |item: u16| item),
            4 => map(from, to, axis, |item: u32| item),
            8 => map(from, to, axis, |item: u64| item),
            16 => map(from, to, axis, |item: u128| item),
            _ => (0..axis.count)
                .map(|step| advance(from, to, axis, step))
                .for_each(|(from, to)| to.copy_from_nonoverlapping(from, len)),
        }
    }
}

/// Swapping and passing through the class are rare, so each is a pass of its own over a buffer.
unsafe fn convert_items(conversion: Conversion, from: *const u8, to: *mut u8, axis: Axis) {
    const STEP: usize = 256;
    let Conversion { from: stored, swap, via, to: wanted } = conversion;
    // SAFETY: each pass covers at most `STEP` items of at most 8 bytes, in a buffer or along `axis`.
    unsafe {
        match (swap, via) {
            (false, None) => return cast(stored, wanted, from, to, axis),
            (true, None) if stored == wanted => {
                return reverse_bytes(stored.size(), from, to, axis);
            }
            _ => {}
        }
        let mut buffer = [0_u64; STEP];
        let buffer = buffer.as_mut_ptr().cast::<u8>();
        for first in (0..axis.count).step_by(STEP) {
            let (from, to) = advance(from, to, axis, first);
            let inwards = Axis { count: STEP.min(axis.count - first), to_stride: 8, ..axis };
            let (middle, rest) = match swap {
                true => (stored, Conversion { swap: false, ..conversion }),
                false => (
                    via.unwrap_or(stored),
                    Conversion { from: via.unwrap_or(stored), via: None, ..conversion },
                ),
            };
            if swap {
                reverse_bytes(stored.size(), from, buffer, inwards);
            } else {
                cast(stored, middle, from, buffer, inwards);
            }
            convert_items(
                rest,
                buffer,
                to,
                Axis { from_stride: 8, to_stride: axis.to_stride, ..inwards },
            );
        }
    }
}

unsafe fn reverse_bytes(size: usize, from: *const u8, to: *mut u8, axis: Axis) {
    // SAFETY: every arm moves `size` bytes at each step of `axis`.
    unsafe {
        match size {
            2 => map(from, to, axis, u16::swap_bytes),
            4 => map(from, to, axis, u32::swap_bytes),
            _ => map(from, to, axis, u64::swap_bytes),
        }
    }
}

unsafe fn cast(stored: Scalar, wanted: Scalar, from: *const u8, to: *mut u8, axis: Axis) {
    // SAFETY: the types have the sizes of the scalars, and every bit pattern of them is valid.
    unsafe {
        with_number!(stored, S => with_number!(wanted, T => map(from, to, axis, |item: S| T::from_wide(item.to_wide()))))
    }
}

#[inline(never)]
unsafe fn map<S, T>(from: *const u8, to: *mut u8, axis: Axis, convert: impl Fn(S) -> T) {
    let run = |axis: Axis| {
        for step in 0..axis.count {
            let (from, to) = advance(from, to, axis, step);
            // SAFETY: this step is within `axis`, and neither access needs alignment.
            unsafe { to.cast::<T>().write_unaligned(convert(from.cast::<S>().read_unaligned())) };
        }
    };
    // Constant strides let the compiler use vector instructions.
    let contiguous =
        Axis { from_stride: size_of::<S>(), to_stride: size_of::<T>() as isize, ..axis };
    if axis == contiguous { run(contiguous) } else { run(axis) }
}
