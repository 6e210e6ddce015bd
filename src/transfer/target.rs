//! The memory that copies write to.

use std::marker::PhantomData;
use std::{ptr, sync::Arc};

use matgpu_core::{AddressRange, Axis, Conversion, Layout, Result, StridedCopy};
use matgpu_cuda::{Arena, DeviceArray, Inflater, RawArray, Space};
use smallvec::SmallVec;

use super::Array;
use crate::{LoadOptions, MemoryBudget};

/// An array that is being filled through its [`target`](Self::target).
pub(crate) struct UnfilledArray {
    raw: Owner,
    space: Space,
    /// Who inflates its data, if that is compressed.
    pub inflater: Option<Inflater>,
}

enum Owner {
    /// With its targets.
    Shared(Arc<RawArray>),
    /// It has no target, which spares each of millions of short arrays an allocation.
    Alone(RawArray),
}

impl UnfilledArray {
    /// A real host array without gaps, in column-major order, to [`fill`](Self::fill) in one step.
    pub(crate) fn short(arena: &mut Arena, layout: Arc<Layout>) -> Result<Self> {
        let space = arena.space();
        assert!(!matches!(space, Space::Device(_)));
        Ok(Self { raw: Owner::Alone(arena.allocate(layout)?), space, inflater: None })
    }

    /// Sets every element of a [`short`](Self::short) array, from one every `stride` bytes.
    pub(crate) fn fill(&mut self, bytes: &[u8], stride: usize, conversion: Conversion) {
        let Owner::Alone(raw) = &self.raw else { unreachable!("only a short array is filled so") };
        let (target, count) = (raw.target(), raw.layout().len());
        if conversion.is_none() && stride == conversion.to.size() {
            let (from, to) =
                (&bytes[..target.len], ptr::with_exposed_provenance_mut(target.address));
            // SAFETY: the range is this array, in host memory, and nothing else refers to it.
            return unsafe { ptr::copy_nonoverlapping(from.as_ptr(), to, target.len) };
        }
        let axis = Axis { count, from_stride: stride, to_stride: conversion.to.size() as isize };
        if let Some(copy) = StridedCopy::new(0, 0, conversion, [axis]) {
            assert!(copy.source_span() <= bytes.len());
            // SAFETY: as above, and `aim` checks that the copy is within the array.
            unsafe { matgpu_core::place(&target.aim(copy), bytes) };
        }
    }

    /// An array in memory of its own, if that is within the options' limit.
    pub(crate) fn new(space: Space, layout: Layout, options: &LoadOptions) -> Result<Self> {
        Self::arena_for(space, &layout, options)?
            .allocate_alone(layout)
            .map(|raw| Self::of(raw, space))
    }

    /// As [`new`](Self::new), with zeros wherever nothing is written.
    pub(crate) fn zeros(space: Space, layout: Layout, options: &LoadOptions) -> Result<Self> {
        Self::arena_for(space, &layout, options)?
            .allocate_zeros(layout)
            .map(|raw| Self::of(raw, space))
    }

    pub(crate) fn in_arena(arena: &mut Arena, layout: impl Into<Arc<Layout>>) -> Result<Self> {
        arena.allocate(layout).map(|raw| Self::of(raw, arena.space()))
    }

    fn arena_for(space: Space, layout: &Layout, options: &LoadOptions) -> Result<Arena> {
        let on_host = !matches!(space, Space::Device(_));
        MemoryBudget::for_load(options.memory_limit).spend(layout.size_bytes(), on_host)?;
        Ok(Arena::new(space, options.thread_count()))
    }

    fn of(raw: RawArray, space: Space) -> Self {
        Self { raw: Owner::Shared(Arc::new(raw)), space, inflater: None }
    }

    pub(crate) fn layout(&self) -> &Layout {
        match &self.raw {
            Owner::Shared(raw) => raw.layout(),
            Owner::Alone(raw) => raw.layout(),
        }
    }

    pub(crate) fn target(&self) -> Target<'static> {
        let Owner::Shared(raw) = &self.raw else { unreachable!("a short array has no target") };
        Target {
            range: raw.target(),
            space: self.space,
            owner: Some(raw.clone()),
            borrow: PhantomData,
        }
    }

    /// The array, once every copy to it has run or been abandoned.
    ///
    /// # Panics
    ///
    /// If a target of it is left.
    pub(crate) fn finish<A: Array>(self) -> A {
        self.finish_front(None).expect("only a cut can fail")
    }

    /// As [`finish`](Self::finish), and cuts a column vector to `len` elements.
    pub(crate) fn finish_front<A: Array>(self, len: Option<usize>) -> Result<A> {
        let mut raw = match self.raw {
            Owner::Shared(raw) => Arc::into_inner(raw).expect("no copy to it is still queued"),
            Owner::Alone(raw) => raw,
        };
        raw.inflater = self.inflater;
        len.map(|len| raw.truncate(len)).transpose()?;
        // SAFETY: every write goes through a target, and none is left.
        Ok(unsafe { A::from_filled(raw) })
    }
}

/// Memory that stays allocated, and that nothing reads, for as long as this lives.
#[derive(Clone, Debug)]
pub(crate) struct Target<'a> {
    pub(super) range: AddressRange,
    pub(super) space: Space,
    owner: Option<Arc<RawArray>>,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Target<'a> {
    /// Host memory of any type. A copy writes only valid values of the type that it converts to.
    pub(crate) fn on_host<T: Copy>(items: &'a mut [T], space: Space) -> Self {
        assert!(!matches!(space, Space::Device(_)));
        let range = AddressRange {
            address: items.as_mut_ptr().expose_provenance(),
            len: size_of_val(items),
        };
        Self { range, space, owner: None, borrow: PhantomData }
    }

    /// The caller waits for matgpu's earlier work on the array.
    pub(crate) fn on_device(array: &'a DeviceArray) -> Self {
        Self {
            range: array.target(),
            space: Space::Device(array.gpu()),
            owner: None,
            borrow: PhantomData,
        }
    }

    pub(crate) fn space(&self) -> Space {
        self.space
    }

    /// `len` of its bytes from `offset`.
    pub(crate) fn part(&self, offset: usize, len: usize) -> Self {
        assert!(len == 0 || offset + len <= self.range.len);
        Self { range: AddressRange { address: self.range.address + offset, len }, ..self.clone() }
    }
}

/// The targets of copies that are queued.
#[derive(Default)]
pub(super) struct HeldTargets(Vec<Arc<RawArray>>);

impl HeldTargets {
    pub(super) fn hold(&mut self, target: &Target) -> AddressRange {
        let is_new = |owner: &&Arc<_>| self.0.last().is_none_or(|last| !Arc::ptr_eq(last, owner));
        let owner = target.owner.as_ref().filter(is_new).cloned();
        self.0.extend(owner);
        target.range
    }
}

/// A copy whose destination is an offset in its target.
#[derive(Clone, Debug)]
pub(crate) struct TargetedCopy<'a> {
    pub copy: StridedCopy,
    pub target: Target<'a>,
}

impl TargetedCopy<'_> {
    /// A part of this copy.
    pub(crate) fn with(&self, copy: StridedCopy) -> Self {
        Self { copy, target: self.target.clone() }
    }
}

pub(crate) type Copies<'a> = SmallVec<TargetedCopy<'a>, 1>;

/// Cuts copies from a stream, which cannot go back, into parts in the order of their sources.
/// `cut` gives the longest span and the widest gap for a copy to that space.
pub(crate) fn in_source_order<'a>(
    copies: Copies<'a>,
    cut: impl Fn(Space) -> (usize, usize),
    mut take: impl FnMut(TargetedCopy<'a>) -> Result<()>,
) -> Result<()> {
    let is_alone = copies.len() == 1;
    let mut parts = Vec::new();
    for TargetedCopy { copy, target } in copies {
        let (longest, widest_gap) = cut(target.space);
        if is_alone && copy.source_span() <= longest.min(widest_gap) {
            return take(TargetedCopy { copy, target });
        }
        copy.for_each_read(longest, widest_gap, &mut |copy| {
            let part = TargetedCopy { copy, target: target.clone() };
            if is_alone {
                return take(part);
            }
            parts.push(part);
            Ok(())
        })?;
    }
    parts.sort_by_key(|part| part.copy.from);
    parts.into_iter().try_for_each(take)
}
