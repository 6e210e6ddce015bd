//! The place of one variable's seek index, which one thread builds while the others wait.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::{process, thread, time::Duration};

use matgpu_core::Result;
use matgpu_format::zlib::{IndexBuilder, SeekIndex};

use crate::sys::memory::available_memory;
use crate::sys::shared::{self, SharedSlot};

/// The states of a slot. Any other is the id of the process that is building its index.
const EMPTY: u64 = 0;
const SHARED: u64 = u64::MAX;
const UNINDEXABLE: u64 = u64::MAX - 1;

/// Of all the indexes that this process has built and still has.
static ALL_BYTES: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Slot {
    shared: Option<SharedSlot>,
    own_state: AtomicU64,
    index: OnceLock<SeekIndex>,
    bytes: AtomicUsize,
    was_looked_into: AtomicBool,
}

pub(crate) enum Lookup<'a> {
    Ready(&'a SeekIndex),
    /// The caller is to build it.
    Missing(Claim<'a>),
    BeingBuilt,
    Unindexable,
}

impl Slot {
    pub(super) fn new(shared: Option<SharedSlot>) -> Self {
        let (own_state, bytes) = (AtomicU64::new(EMPTY), AtomicUsize::new(0));
        Self {
            shared,
            own_state,
            index: OnceLock::new(),
            bytes,
            was_looked_into: AtomicBool::new(false),
        }
    }

    fn state(&self) -> &AtomicU64 {
        self.shared.as_ref().map_or(&self.own_state, SharedSlot::word)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(SeqCst)
    }

    /// Notes a look into the variable, and says whether there was one before.
    pub(crate) fn is_repeated(&self) -> bool {
        self.was_looked_into.swap(true, SeqCst)
    }

    pub(crate) fn ready(&self) -> Option<&SeekIndex> {
        if self.index.get().is_none() && self.state().load(SeqCst) == SHARED {
            let _ = self.index.set(SeekIndex::new(self.shared.clone()?));
        }
        self.index.get()
    }

    pub(crate) fn look_up(&self) -> Lookup<'_> {
        let (state, me) = (self.state().load(SeqCst), u64::from(process::id()));
        if let Some(index) = self.ready() {
            return Lookup::Ready(index);
        }
        let will_come = || {
            state == me
                || state == SHARED
                || self.shared.is_some() && shared::is_running(state as u32)
        };
        match state {
            UNINDEXABLE => Lookup::Unindexable,
            1.. if will_come() => Lookup::BeingBuilt,
            _ => match self.state().compare_exchange(state, me, SeqCst, SeqCst) {
                Ok(_) => Lookup::Missing(Claim { slot: self, next_state: EMPTY }),
                Err(_) => Lookup::BeingBuilt,
            },
        }
    }

    /// As [`look_up`](Self::look_up), once no one else is building it. The caller must hold no claim.
    pub(crate) fn wait(&self, poll: impl Fn() -> Result<()>) -> Result<Lookup<'_>> {
        loop {
            match self.look_up() {
                Lookup::BeingBuilt => poll().map(|()| thread::sleep(Duration::from_micros(500)))?,
                lookup => return Ok(lookup),
            }
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        ALL_BYTES.fetch_sub(self.bytes(), SeqCst);
    }
}

/// The duty to build a slot's index. Dropping it passes that on.
pub(crate) struct Claim<'a> {
    slot: &'a Slot,
    next_state: u64,
}

impl Claim<'_> {
    /// The bytes of data for each byte of checkpoints. It doubles whenever indexes take another
    /// sixteenth of the memory, so that those of a data set of any size fit.
    pub(crate) fn ratio(&self) -> u64 {
        IndexBuilder::LEAST_RATIO
            << (ALL_BYTES.load(SeqCst) / (available_memory() / 16).max(1)).min(7)
    }

    pub(crate) fn publish(mut self, bytes: Vec<u8>) {
        let slot = self.slot;
        [&slot.bytes, &ALL_BYTES].iter().for_each(|count| _ = count.fetch_add(bytes.len(), SeqCst));
        match &slot.shared {
            Some(shared) if shared.write(&bytes) => self.next_state = SHARED,
            _ => _ = slot.index.set(SeekIndex::new(bytes)),
        }
    }

    /// For a stream that only the serial inflater takes.
    pub(crate) fn give_up(mut self) {
        self.next_state = UNINDEXABLE;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.slot.state().store(self.next_state, SeqCst);
    }
}
