//! A run of a variable's values, which one thread walks while others walk the rest.

use matgpu_core::Result;

use crate::{Limits, Node, Source, WalkContext, v5, v73};

/// Some of the values of a variable, which follow each other in a walk.
#[derive(Clone, Debug)]
pub struct Share {
    pub(crate) values: Values,
    pub(crate) limits: Limits,
}

#[derive(Clone, Debug)]
pub(crate) enum Values {
    Level5(v5::Values),
    Hdf5(v73::Values),
}

impl Share {
    /// Up to `most` even parts. They divide the limits, so that they cannot pass them together.
    pub fn divide(&self, most: usize) -> Vec<Self> {
        let parts: Vec<_> = match &self.values {
            Values::Level5(values) => values.divide(most).map(Values::Level5).collect(),
            Values::Hdf5(values) => values.divide(most).map(Values::Hdf5).collect(),
        };
        let limits = self.limits.divided(parts.len());
        parts.into_iter().map(|values| Self { values, limits }).collect()
    }

    /// Describes its values, inside the containers that lead to them. `context` gives the bytes of `source`.
    ///
    /// A failure may be no fault of the file. Only a walk of the whole variable tells.
    pub fn walk(&self, source: &dyn Source, context: &mut dyn WalkContext) -> Result<Node> {
        match &self.values {
            Values::Level5(values) => values.walk(source, self.limits, context),
            Values::Hdf5(values) => values.walk(source, self.limits, context.visitor()),
        }
    }
}
