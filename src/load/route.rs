//! Where stored elements go: the copies from a piece to the arrays that want it.

use matgpu_core::{AddressRange, Result, StoredBox, StridedCopy, View};
use matgpu_cuda::Space;
use matgpu_format::ArrayId;
use smallvec::SmallVec;

/// Where the pieces of an array go for one request.
#[derive(Clone)]
pub(super) struct Route {
    pub id: ArrayId,
    pub view: View,
    pub target: AddressRange,
    pub space: Space,
}

impl Route {
    /// The sources of the copies are offsets within the box.
    pub(super) fn copies<'a>(routes: impl Iterator<Item = &'a Self>, stored: StoredBox) -> Copies {
        let mut copies = Copies::new();
        for &Self { ref view, target, space, .. } in routes {
            view.for_each_copy(stored, &mut |copy| copies.push(Routed { copy, target, space }));
        }
        copies
    }
}

/// A copy, and the array that it writes to.
#[derive(Clone, Debug)]
pub(super) struct Routed {
    pub copy: StridedCopy,
    pub target: AddressRange,
    pub space: Space,
}

pub(super) type Copies = SmallVec<Routed, 1>;

/// Cuts copies from a stream, which cannot go back, into parts in the order of their sources.
/// `cut` gives a copy's longest span and widest gap.
pub(super) fn in_stream_order(
    copies: Copies,
    offset: usize,
    cut: impl Fn(&Routed) -> (usize, usize),
    mut take: impl FnMut(Routed) -> Result<()>,
) -> Result<()> {
    let is_alone = copies.len() == 1;
    let mut parts = Vec::new();
    for routed in copies {
        let (longest, widest_gap) = cut(&routed);
        let Routed { copy, target, space } = routed;
        copy.shifted(offset).for_each_read(longest, widest_gap, &mut |copy| {
            if is_alone {
                return take(Routed { copy, target, space });
            }
            parts.push(Routed { copy, target, space });
            Ok(())
        })?;
    }
    parts.sort_by_key(|part| part.copy.from);
    parts.into_iter().try_for_each(take)
}
