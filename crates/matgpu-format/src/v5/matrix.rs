//! Walks an uncompressed variable: whole, or in shares that threads can take at once.
//!
//! A share finds its start by hopping over the declared lengths of what comes before. Some writers
//! overstate those, so each share checks them for its own values, and fails at a false one.

use std::ops::Range;

use matgpu_core::{Error, Result};

use super::cursor::Cursor;
use super::gaps;
use super::walk::Walk;
use crate::lookups::Key;
use crate::share::{self, Share};
use crate::visitor::{Separate, TopOnly};
use crate::{Landmarks, Limits, Lookups, Navigation, Node, Source, SourceInput, WalkContext};

/// Where an uncompressed variable is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrix(pub(super) Cursor);

/// The values of a variable that start in a range of the file.
#[derive(Clone, Debug)]
pub(crate) struct Values {
    matrix: Matrix,
    bytes: Range<u64>,
}

impl Matrix {
    /// With `pause`, it stops after that many values if much is left, and gives the rest.
    pub(crate) fn walk(
        self,
        source: &dyn Source,
        limits: Limits,
        lookups: &Lookups,
        pause: Option<usize>,
        context: &mut dyn WalkContext,
    ) -> Result<(Node, Option<Share>)> {
        let is_worth_it =
            context.visitor().is_selective() && self.0.remaining() > Landmarks::SPACING;
        let key = Key::Landmarks(self.0.position);
        let landmarks = is_worth_it
            .then(|| lookups.when_repeated(key, || self.survey(source, limits)))
            .flatten();
        let mut walk = Walk::new(context, limits);
        match &landmarks {
            Some(landmarks) => {
                walk.navigation = (Navigation::Follow(landmarks, lookups), self.0.position)
            }
            None => {
                walk.extent.pause =
                    pause.map(|values| (values, self.0.end.saturating_sub(Values::SHORTEST)))
            }
        }
        let node = self.describe(source, &mut walk)?;
        let bytes = walk.extent.bytes.end..walk.extent.wanted_end.min(self.0.end);
        let rest = self.share(bytes, walk.allowance.left());
        Ok((node, walk.extent.has_ended.then_some(rest)))
    }

    pub(super) fn share(self, bytes: Range<u64>, limits: Limits) -> Share {
        Share { values: share::Values::Level5(Values { matrix: self, bytes }), limits }
    }

    /// Its landmarks, and the bytes that they take.
    fn survey(mut self, source: &dyn Source, limits: Limits) -> Result<(Landmarks, usize)> {
        let mut landmarks = Landmarks::default();
        let context = &mut Separate { input: &mut SourceInput::new(source), visitor: &mut TopOnly };
        let mut walk = Walk::new(context, limits);
        walk.navigation.0 = Navigation::Record(&mut landmarks);
        walk.describe(&mut self.0, 0)?;
        walk.finish();
        let bytes = size_of_val(landmarks.as_words());
        Ok((landmarks, bytes))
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

impl Values {
    /// Less would not repay a thread.
    const SHORTEST: u64 = 256 << 10;

    pub(crate) fn divide(&self, most: usize) -> impl Iterator<Item = Self> {
        let Range { start, end } = self.bytes;
        let count = ((end - start) / Self::SHORTEST).clamp(1, most as u64);
        let step = (end - start).div_ceil(count);
        let part = move |first| Self { bytes: first..first + step, ..*self };
        (start..end).step_by(step as usize).map(part)
    }

    pub(crate) fn walk(
        &self,
        source: &dyn Source,
        limits: Limits,
        context: &mut dyn WalkContext,
    ) -> Result<Node> {
        let mut walk = Walk::new(context, limits);
        walk.extent.bytes = self.bytes.clone();
        let node = self.matrix.describe(source, &mut walk)?;
        if walk.extent.has_false_length {
            return Err(Error::corrupt("the length of a value is overstated"));
        }
        Ok(node)
    }
}
