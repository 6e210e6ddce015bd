//! What the threads of one load share, and what each has for itself.

use matgpu_core::{Arrangement, Packing};
use matgpu_cuda::{Arena, Space};

use crate::progress::Monitor;
use crate::transfer::Stage;
use crate::{LoadOptions, MemoryBudget};

pub(super) struct Load<'a> {
    pub options: &'a LoadOptions,
    pub threads: usize,
    pub space: Space,
    pub arrangement: Arrangement,
    pub budget: MemoryBudget,
    pub monitor: Monitor<'a>,
    /// Whether data is only verified, not kept.
    pub discards: bool,
}

impl<'a> Load<'a> {
    pub(super) fn new(space: Space, options: &'a LoadOptions) -> Self {
        let on_device = matches!(space, Space::Device(_));
        let packing =
            options.packing.unwrap_or(if on_device { Packing::Pitched } else { Packing::Linear });
        Self {
            options,
            threads: options.thread_count(),
            space,
            arrangement: Arrangement {
                packing,
                order: options.order,
                split_complex: options.split_complex,
            },
            budget: MemoryBudget::for_load(options.memory_limit),
            monitor: Monitor::new(options),
            discards: false,
        }
    }

    /// Text stays on the host when the rest goes to a device.
    pub(super) fn text_space(&self) -> Space {
        if matches!(self.space, Space::Device(_)) { Space::Pageable } else { self.space }
    }

    pub(super) fn worker<'t>(&self) -> Worker<'t> {
        let [numbers, text] =
            [self.space, self.text_space()].map(|space| Arena::new(space, self.threads));
        Worker { stage: Stage::default(), arenas: Arenas { numbers, text } }
    }
}

/// What one thread keeps from variable to variable.
pub(super) struct Worker<'a> {
    pub stage: Stage<'a>,
    pub arenas: Arenas,
}

pub(super) struct Arenas {
    pub numbers: Arena,
    pub text: Arena,
}
