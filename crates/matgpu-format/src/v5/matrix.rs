//! Walks an uncompressed variable: whole, or in shares that threads can take at once.
//!
//! A share finds its start by hopping over the declared lengths of what comes before. Some writers
//! overstate those, so each share checks them for its own values, and fails at a false one.

use std::ops::Range;

use matgpu_core::{Error, Result};

use super::cursor::Cursor;
use super::gaps;
use super::walk::Walk;
use crate::{Limits, Node, Source, WalkContext};

/// Where an uncompressed variable is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix(pub(super) Cursor);

/// The values of a variable that start in a range of the file.
#[derive(Clone, Debug)]
pub struct Share {
    matrix: Matrix,
    bytes: Range<u64>,
    limits: Limits,
}

impl Matrix {
    /// With `pause`, it stops after that many values if much is left, and gives the rest.
    pub(crate) fn walk(
        self,
        source: &dyn Source,
        limits: Limits,
        pause: Option<usize>,
        context: &mut dyn WalkContext,
    ) -> Result<(Node, Option<Share>)> {
        let mut walk = Walk::new(context, limits);
        walk.extent.pause =
            pause.map(|values| (values, self.0.end.saturating_sub(Share::SHORTEST)));
        let node = self.describe(source, &mut walk)?;
        let bytes = walk.extent.bytes.end..walk.extent.wanted_end.min(self.0.end);
        let rest = Share { matrix: self, bytes, limits: walk.allowance.left() };
        Ok((node, walk.extent.has_ended.then_some(rest)))
    }

    fn describe(mut self, source: &dyn Source, walk: &mut Walk) -> Result<Node> {
        let node = walk.describe(&mut self.0, 0)?;
        if !walk.stopped_early && node.container().is_some() {
            gaps::check_no_child(source, self.0)?;
            gaps::check_unused(source, self.0.order, self.0.position..self.0.end)?;
        }
        Ok(node)
    }
}

impl Share {
    /// Less would not repay a thread.
    const SHORTEST: u64 = 256 << 10;

    /// Up to `most` even parts. They divide the limits, so that they cannot pass them together.
    pub fn divide(&self, most: usize) -> Vec<Self> {
        let Range { start, end } = self.bytes;
        let count = ((end - start) / Self::SHORTEST).clamp(1, most as u64);
        let step = (end - start).div_ceil(count);
        let limits = self.limits.divided(count as usize);
        let part = |first| Self { bytes: first..first + step, limits, ..*self };
        (start..end).step_by(step as usize).map(part).collect()
    }

    /// Describes its values, inside the containers that lead to them. `context` gives the file's bytes.
    ///
    /// A failure may be no fault of the file. Only a walk of the whole variable tells.
    pub fn walk(&self, source: &dyn Source, context: &mut dyn WalkContext) -> Result<Node> {
        let mut walk = Walk::new(context, self.limits);
        walk.extent.bytes = self.bytes.clone();
        let node = self.matrix.describe(source, &mut walk)?;
        if walk.extent.has_false_length {
            return Err(Error::corrupt("the length of a value is overstated"));
        }
        Ok(node)
    }
}
