//! What is particular to Linux.

pub(crate) mod descriptors;
pub(crate) mod memory;
pub(crate) mod pipe;
pub(crate) mod prefetch;
pub(crate) mod replace;
pub(crate) mod shared;
pub(crate) mod stamp;
