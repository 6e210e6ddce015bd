//! The threads that read one epoch ahead of its consumer.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::{mem, process, time::Duration};

use matgpu_core::{Error, Result};

use super::{Batch, Loader};
use crate::{Array, LoadOptions, Value, Variables};

/// The batches of one epoch, in order. A batch that fails gives an error that names the file, and
/// the next can still be taken. Dropping the epoch stops its threads.
#[derive(Debug)]
pub struct Epoch<A> {
    /// They take the batches in turn, and each holds its own until it is taken.
    readers: Vec<Reader<A>>,
    taken: usize,
    count: usize,
    is_stopped: Arc<AtomicBool>,
    process: u32,
}

type Reader<A> = (Receiver<Result<Batch<A>>>, JoinHandle<()>);

impl<A: Array + 'static> Epoch<A> {
    pub(super) fn start(loader: &Loader, indices: Vec<usize>) -> Result<Self> {
        let size = loader.batches.size;
        let count = indices.len().div_ceil(size);
        let cores = loader.options.thread_count();
        let readers = loader.batches.prefetch.min(count).max(1);
        let mut epoch = Self {
            readers: Vec::new(),
            taken: 0,
            count,
            is_stopped: Arc::default(),
            process: process::id(),
        };
        let options = epoch.stopping(&loader.options).threads(cores.div_ceil(readers));
        let shared = Arc::new((Loader { options, ..loader.clone() }, indices));
        for reader in 0..readers {
            let ((sender, receiver), shared) = (mpsc::sync_channel(0), shared.clone());
            let read = move || {
                let (loader, indices) = &*shared;
                let mut own = indices.chunks(size).skip(reader).step_by(readers);
                let _ = own.try_for_each(|indices| sender.send(read(loader, indices)));
            };
            let thread = thread::Builder::new().name("matgpu-loader".to_owned()).spawn(read)?;
            epoch.readers.push((receiver, thread));
        }
        Ok(epoch)
    }

    /// Options whose loads are cancelled when the epoch is dropped.
    fn stopping(&self, options: &LoadOptions) -> LoadOptions {
        let (is_stopped, callback) = (self.is_stopped.clone(), options.on_progress.clone());
        options.clone().on_progress(move |progress| match &callback {
            _ if is_stopped.load(Relaxed) => ControlFlow::Break(()),
            Some(callback) => callback(progress),
            None => ControlFlow::Continue(()),
        })
    }
}

fn read<A: Array>(loader: &Loader, indices: &[usize]) -> Result<Batch<A>> {
    let (sender, warnings) = mpsc::channel();
    let options = loader.options.clone().on_warning(move |text| _ = sender.send(text.to_owned()));
    let stacks = loader.samples.stack(indices, loader.space, &options)?;
    let mut warnings: Vec<_> = warnings.try_iter().collect();
    warnings.dedup();
    let mut variables = Variables::new(loader.options.selections.len(), warnings);
    for (selection, stack) in loader.options.selections.iter().zip(stacks) {
        let array = stack.finish();
        variables.push(selection.path.clone(), Value::Array(array), Vec::new());
    }
    Ok(Batch { indices: indices.to_vec(), variables })
}

impl<A> Epoch<A> {
    /// The next batch, unless it is not ready within `timeout` or none is left. `len` tells which.
    pub fn next_within(&mut self, timeout: Duration) -> Option<Result<Batch<A>>> {
        if self.taken == self.count {
            return None;
        }
        if self.is_forked() {
            self.taken = self.count;
            let message = "the epoch was started before this process was forked; start another";
            return Some(Err(Error::invalid(message)));
        }
        let batch = match self.readers[self.taken % self.readers.len()].0.recv_timeout(timeout) {
            Ok(batch) => batch,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => panic!("a thread of the loader panicked"),
        };
        self.taken += 1;
        Some(batch)
    }

    /// A forked process has none of the threads.
    fn is_forked(&self) -> bool {
        self.process != process::id()
    }
}

impl<A> Iterator for Epoch<A> {
    type Item = Result<Batch<A>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_within(Duration::MAX)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count - self.taken, Some(self.count - self.taken))
    }
}

impl<A> ExactSizeIterator for Epoch<A> {}

impl<A> Drop for Epoch<A> {
    fn drop(&mut self) {
        let readers = mem::take(&mut self.readers);
        if self.is_forked() {
            return mem::forget(readers);
        }
        self.is_stopped.store(true, Relaxed);
        for (receiver, thread) in readers {
            drop(receiver);
            // A panic has been printed already.
            let _ = thread.join();
        }
    }
}
