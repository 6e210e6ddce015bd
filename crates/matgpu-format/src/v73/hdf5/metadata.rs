//! Cached and metered reads of HDF5 metadata.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, iter};

use hdf5_reader::io::Cursor;
use hdf5_reader::storage::{Storage, StorageBuffer};
use hdf5_reader::superblock::{self, HDF5_MAGIC};
use matgpu_core::{Error, ErrorKind};

use super::heap::GlobalHeap;
use super::{LibraryError, Result, damaged};
use crate::source::check_range;
use crate::{Lookups, Source};

const BLOCK_LEN: usize = 4 << 10;
const CACHED_BLOCKS: usize = 128;
/// One walk may read this much metadata, plus the file's size this many times. Only structures
/// that are shared over and over come near that.
const BUDGET: (u64, u64) = (256 << 20, 32);

/// What the start of an HDF5 file says about the rest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Superblock {
    /// The file offset of address 0.
    pub(crate) base: u64,
    /// The address of the root group.
    pub(crate) root: u64,
    /// The size that the file had when it was closed.
    pub(crate) file_size: u64,
    offset_size: u8,
    length_size: u8,
}

impl Superblock {
    /// The offset of the signature, which follows a user block of 0, 512, 1024... bytes.
    pub(crate) fn find(source: &dyn Source) -> matgpu_core::Result<Option<u64>> {
        let offsets = iter::successors(Some(0_u64), |offset| Some(offset.checked_mul(2)?.max(512)));
        let mut signature = [0; HDF5_MAGIC.len()];
        for offset in offsets.take_while(|offset| offset + 8 <= source.size()) {
            source.read_at(offset, &mut signature)?;
            if signature == HDF5_MAGIC {
                return Ok(Some(offset));
            }
        }
        Ok(None)
    }

    pub(crate) fn read(source: &dyn Source, base: u64) -> Result<Self> {
        const SHORTEST_FILE: u64 = 100;
        check_range(source.size(), base, SHORTEST_FILE)?;
        let mut bytes = [0; SHORTEST_FILE as usize];
        source.read_at(base, &mut bytes)?;
        let parsed = superblock::Superblock::parse(&mut Cursor::new(&bytes))?;
        let superblock::Superblock { offset_size, length_size, eof_address, .. } = parsed;
        if ![offset_size, length_size].iter().all(|size| matches!(size, 2 | 4 | 8)) {
            return Err(damaged("addresses are not 2, 4 or 8 bytes long"));
        }
        let root = parsed.root_object_header_address()?;
        // The user block may have been cut off since the file was written.
        let field = [24, 28].get(usize::from(parsed.version)).map_or(12, |&offset| offset);
        let written_base = Cursor::new(&bytes[field..]).read_offset(offset_size)?;
        let file_size = eof_address.saturating_sub(written_base.saturating_sub(base));
        Ok(Self { base, root, file_size, offset_size, length_size })
    }
}

/// One walk's view of an HDF5 file, by address.
pub(crate) struct MetadataReader<'a> {
    pub(crate) source: &'a dyn Source,
    /// For a walk that wants only a part of its variable.
    pub(crate) lookups: Option<&'a Lookups>,
    pub(crate) offset_size: u8,
    pub(super) length_size: u8,
    base: u64,
    /// The library wants `Sync`. No other thread sees this, so the locks are never contended.
    state: Mutex<State>,
    pub(super) global_heap: Mutex<GlobalHeap>,
}

struct State {
    blocks: [Option<(u64, Arc<[u8]>)>; CACHED_BLOCKS],
    budget: u64,
}

impl<'a> MetadataReader<'a> {
    pub(crate) fn new(source: &'a dyn Source, superblock: &Superblock) -> Self {
        let &Superblock { base, offset_size, length_size, .. } = superblock;
        let budget = source.size().saturating_mul(BUDGET.1).saturating_add(BUDGET.0);
        let state = Mutex::new(State { blocks: [const { None }; CACHED_BLOCKS], budget });
        Self {
            source,
            lookups: None,
            offset_size,
            length_size,
            base,
            state,
            global_heap: Mutex::default(),
        }
    }

    /// The file offset of an address, saturating.
    pub(crate) fn offset(&self, address: u64) -> u64 {
        self.base.saturating_add(address)
    }

    /// The file offset of `len` bytes at an address, if the file holds them.
    pub(crate) fn locate(&self, address: u64, len: u64) -> matgpu_core::Result<u64> {
        let offset = self.offset(address);
        check_range(self.source.size(), offset, len).map(|()| offset)
    }

    /// `None` for the address that stands for "not allocated".
    pub(super) fn defined(&self, address: u64) -> Option<u64> {
        (!Cursor::is_undefined_offset(address, self.offset_size)).then_some(address)
    }

    /// Counts metadata that is read or built other than through [`bytes`](Self::bytes).
    pub(crate) fn charge(&self, len: usize) -> Result<()> {
        Ok(lock(&self.state).charge(len)?)
    }

    /// Tells the source of headers or nodes that are about to be read, one after the other.
    pub(crate) fn will_read(&self, addresses: impl Iterator<Item = u64>) {
        let blocks = |address| {
            let start = self.offset(address) / BLOCK_LEN as u64 * BLOCK_LEN as u64;
            start..start.saturating_add(2 * BLOCK_LEN as u64)
        };
        self.source.will_read(&mut addresses.map(blocks));
    }

    pub(super) fn bytes(&self, address: u64, len: usize) -> Result<StorageBuffer> {
        let offset = self.locate(address, len as u64)?;
        let mut state = lock(&self.state);
        state.charge(len)?;
        if len == 0 || len > BLOCK_LEN {
            let mut bytes = vec![0; len];
            self.source.read_at(offset, &mut bytes)?;
            return Ok(StorageBuffer::from_vec(bytes));
        }
        let (index, start) = (offset / BLOCK_LEN as u64, offset as usize % BLOCK_LEN);
        let first = state.block(self.source, index)?;
        if start + len <= BLOCK_LEN {
            return Ok(StorageBuffer::from_shared(first, start, len)?);
        }
        let second = state.block(self.source, index + 1)?;
        Ok(StorageBuffer::from_vec([&first[start..], &second[..start + len - BLOCK_LEN]].concat()))
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn charge(&mut self, len: usize) -> matgpu_core::Result<()> {
        self.budget = self.budget.checked_sub(len as u64).ok_or_else(|| {
            let message = "it refers to the same stored values so often that it would expand to \
                           many times the size of the file";
            Error::new(ErrorKind::Limit, message)
        })?;
        Ok(())
    }

    fn block(&mut self, source: &dyn Source, index: u64) -> Result<Arc<[u8]>> {
        let slot = &mut self.blocks[index as usize % CACHED_BLOCKS];
        if let Some((_, block)) = slot.as_ref().filter(|(cached, _)| *cached == index) {
            return Ok(block.clone());
        }
        let offset = index * BLOCK_LEN as u64;
        let len = (source.size() - offset).min(BLOCK_LEN as u64) as usize;
        let evicted = slot.take().map(|(_, block)| block).filter(|block| block.len() == len);
        let mut block = evicted.unwrap_or_else(|| iter::repeat_n(0, len).collect());
        source.read_at(offset, Arc::make_mut(&mut block))?;
        Ok(slot.insert((index, block)).1.clone())
    }
}

impl Storage for MetadataReader<'_> {
    fn len(&self) -> u64 {
        self.source.size() - self.base
    }

    fn read_range(&self, address: u64, len: usize) -> hdf5_reader::error::Result<StorageBuffer> {
        self.bytes(address, len).map_err(|fault| LibraryError::Io(io::Error::other(fault.0)))
    }
}
