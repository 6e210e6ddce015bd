//! Where stored elements go: the copies from a piece to the arrays that want it.

use matgpu_core::{StoredBox, View};
use matgpu_format::ArrayId;

use crate::transfer::{Copies, Target, TargetedCopy};

/// Where the pieces of an array go for one request.
#[derive(Clone)]
pub(crate) struct Route<'a> {
    pub id: ArrayId,
    pub view: View,
    pub target: Target<'a>,
}

impl<'a> Route<'a> {
    /// The copies from a box that is stored at `offset`.
    pub(super) fn copies<'r>(
        routes: impl Iterator<Item = &'r Self>,
        stored: StoredBox,
        offset: usize,
    ) -> Copies<'a>
    where
        'a: 'r,
    {
        let mut copies = Copies::new();
        for Self { view, target, .. } in routes {
            view.for_each_copy(stored, &mut |copy| {
                copies.push(TargetedCopy { copy: copy.shifted(offset), target: target.clone() });
            });
        }
        copies
    }
}
