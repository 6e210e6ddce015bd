//! The threads that read one epoch ahead of its consumer.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{mem, process};

use matgpu_core::{Error, Result};

use super::collate;
use super::inflate::InflatePolicy;
use super::sample::InMemory;
use super::window::Window;
use super::{Batch, Loader};
use crate::{Array, Inflate, LoadOptions};

/// The batches of one epoch, in order. A batch that fails gives an error that names the file, and
/// the next can still be taken. Dropping the epoch stops its threads.
#[derive(Debug)]
pub struct Epoch<A> {
    /// Readers take the batches in turn, and each holds its own until it is taken.
    readers: Vec<Receiver<Result<Batch<A>>>>,
    threads: Vec<JoinHandle<()>>,
    taken: usize,
    count: usize,
    is_stopped: Arc<AtomicBool>,
    process: u32,
    inflate: Arc<InflatePolicy>,
    /// When the consumer got its last batch, and when it asked for the next.
    delivered: Option<Instant>,
    asked: Option<Instant>,
}

/// What the threads of an epoch share.
struct Shared {
    loader: Loader,
    indices: Vec<usize>,
    readers: usize,
}

impl<A: Array + 'static> Epoch<A> {
    pub(super) fn start(loader: &Loader, indices: Vec<usize>) -> Result<Self> {
        let count = indices.len().div_ceil(loader.batches.size);
        let readers = loader.batches.prefetch.min(count);
        let mut epoch = Self {
            readers: Vec::new(),
            threads: Vec::new(),
            taken: 0,
            count,
            is_stopped: Arc::default(),
            process: process::id(),
            inflate: loader.inflate.clone(),
            delivered: None,
            asked: None,
        };
        let loader = Loader { options: epoch.stopping(&loader.options), ..loader.clone() };
        let shared = Arc::new(Shared { loader, indices, readers });
        let (mut window_senders, mut turn) = (Vec::new(), mpsc::channel().1);
        for number in 0..readers {
            let (batches, receiver) = mpsc::sync_channel(0);
            let (window_sender, windows) = mpsc::sync_channel(0);
            let (next_turn, after) = mpsc::channel();
            let turns = (mem::replace(&mut turn, after), next_turn);
            let shared = shared.clone();
            epoch.spawn(move || shared.read_batches(number, turns, &windows, &batches))?;
            epoch.readers.push(receiver);
            window_senders.push(window_sender);
        }
        if !shared.loader.memory.buffered.is_empty() {
            epoch.spawn(move || shared.read_windows(window_senders))?;
        }
        Ok(epoch)
    }

    fn spawn(&mut self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        self.threads.push(thread::Builder::new().name("matgpu-loader".to_owned()).spawn(work)?);
        Ok(())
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

impl Shared {
    fn options(&self) -> LoadOptions {
        let Loader { options, inflate, .. } = &self.loader;
        options.clone().inflate(inflate.choose(options.inflate))
    }

    /// Every reader gets every window. The next is read once all have taken this one, and so have
    /// let go of the one before.
    fn read_windows(&self, mut readers: Vec<SyncSender<Arc<Window>>>) {
        let groups = self.loader.memory.groups.as_ref().expect("buffered variables have groups");
        let mut start = 0;
        while start < self.indices.len() && !readers.is_empty() {
            // The consumer has nothing to do until the first is read.
            let options = if start == 0 { self.loader.options.clone() } else { self.options() };
            let window =
                Arc::new(Window::read(&self.loader, groups, (&self.indices, start), &options));
            start = window.positions.end;
            readers.retain(|reader| reader.send(window.clone()).is_ok());
        }
    }

    /// Reads every `readers`-th batch. Where cores are what limits them, the first batches are read
    /// one after another on all cores, so that the consumer waits for one and not for all.
    fn read_batches<A: Array>(
        &self,
        number: usize,
        (turn, next_turn): (Receiver<()>, Sender<()>),
        windows: &Receiver<Arc<Window>>,
        batches: &SyncSender<Result<Batch<A>>>,
    ) {
        let Self { loader, indices, readers } = self;
        let has_windows = !loader.memory.buffered.is_empty();
        let takes_turns = !has_windows && self.options().inflate == Inflate::Cpu;
        let mut next_turn = takes_turns.then_some(next_turn);
        if takes_turns {
            let _ = turn.recv();
        }
        let mut held = Vec::new();
        let own = indices.chunks(loader.batches.size).enumerate().skip(number).step_by(*readers);
        for (batch, indices) in own {
            let start = batch * loader.batches.size;
            if has_windows && !advance(&mut held, start..start + indices.len(), windows) {
                return;
            }
            let sharers = if next_turn.is_some() { 1 } else { *readers };
            let options = self.options().threads(loader.options.thread_count().div_ceil(sharers));
            let memory = InMemory { plan: Some(&loader.memory), windows: &held, start };
            let Loader { dataset, paddings, space, .. } = loader;
            let read = collate::batch(dataset, indices, &memory, paddings, *space, &options);
            next_turn = None;
            held.drain(..held.len().saturating_sub(1));
            if batches.send(read).is_err() {
                return;
            }
        }
    }
}

/// Makes `held` the windows that cover these positions, unless no more come.
fn advance(
    held: &mut Vec<Arc<Window>>,
    positions: Range<usize>,
    windows: &Receiver<Arc<Window>>,
) -> bool {
    loop {
        held.retain(|window| window.positions.end > positions.start);
        if held.last().is_some_and(|window| window.positions.end >= positions.end) {
            return true;
        }
        let Ok(window) = windows.recv() else { return false };
        held.push(window);
    }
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
        let asked = *self.asked.get_or_insert_with(Instant::now);
        let batch = match self.readers[self.taken % self.readers.len()].recv_timeout(timeout) {
            Ok(batch) => batch,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => panic!("a thread of the loader panicked"),
        };
        if let Some(delivered) = self.delivered.replace(Instant::now()) {
            self.inflate.record(asked - delivered, asked.elapsed());
        }
        (self.taken, self.asked) = (self.taken + 1, None);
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
        let (readers, threads) = (mem::take(&mut self.readers), mem::take(&mut self.threads));
        if self.is_forked() {
            return mem::forget((readers, threads));
        }
        self.is_stopped.store(true, Relaxed);
        drop(readers);
        // A panic has been printed already.
        threads.into_iter().for_each(|thread| _ = thread.join());
    }
}
