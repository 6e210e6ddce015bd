//! Scoped threads that wait a moment for more work before they end. Starting a thread takes as
//! long as reading half a megabyte, and waking one a tenth of that.
//!
//! A common pool would not do: it outlives a `fork` only in name, and makes a short load queue
//! behind a long one.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::{io, mem, process, time::Duration};

use super::CacheLock;

/// After a longer pause, starting threads again is no part of the time worth saving.
const PATIENCE: Duration = Duration::from_millis(100);

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Runs jobs that borrow for `'env`, each on a thread of its own.
pub struct Scope<'env> {
    busy: RefCell<Vec<Worker>>,
    invariant: PhantomData<&'env mut &'env ()>,
}

/// Lends `lead` a scope, and waits for all its jobs. If one panicked, so does this.
pub fn scope<'env, T>(lead: impl FnOnce(&Scope<'env>) -> T) -> T {
    lead(&Scope { busy: RefCell::default(), invariant: PhantomData })
}

impl<'env> Scope<'env> {
    /// Starts `job`, or drops it if the system has no more threads.
    pub fn spawn(&self, job: impl FnOnce() + Send + 'env) -> io::Result<()> {
        let idle = with_idle(|idle| std::iter::from_fn(|| idle.pop()).find(Worker::claim));
        let worker = idle.flatten().map_or_else(Worker::start, Ok)?;
        let mut busy = self.busy.borrow_mut();
        busy.push(worker);
        // SAFETY: only `scope` owns a scope, so it is dropped within `'env`, and that waits
        // until each of its workers has run and dropped its job.
        let job = unsafe { mem::transmute::<Job<'env>, Job<'static>>(Box::new(job)) };
        busy[busy.len() - 1].jobs.send(job).expect("a claimed worker waits for its job");
        Ok(())
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        let mut workers = self.busy.take();
        let outcomes: Vec<_> = workers.iter().flat_map(|worker| worker.outcomes.recv()).collect();
        workers.iter().for_each(|worker| worker.is_claimed.store(false, SeqCst));
        with_idle(|idle| {
            idle.retain(|worker| !worker.thread.is_finished());
            idle.append(&mut workers);
        });
        if let Some(panic) = outcomes.into_iter().find_map(Result::err)
            && !thread::panicking()
        {
            resume_unwind(panic);
        }
    }
}

/// Ends the threads that wait for more work.
pub fn dismiss_idle() {
    for Worker { jobs, thread, .. } in with_idle(mem::take).unwrap_or_default() {
        drop(jobs);
        let _ = thread.join();
    }
}

fn with_idle<T>(action: impl FnOnce(&mut Vec<Worker>) -> T) -> Option<T> {
    static IDLE: CacheLock<(u32, Vec<Worker>)> = CacheLock::new((0, Vec::new()));
    let process = process::id();
    let (owner, workers) = &mut *IDLE.lock()?;
    if mem::replace(owner, process) != process {
        // Their threads stayed in the parent, perhaps holding their channels' locks.
        mem::forget(mem::take(workers));
    }
    Some(action(workers))
}

/// Its thread ends when this is dropped.
struct Worker {
    jobs: Sender<Job<'static>>,
    outcomes: Receiver<thread::Result<()>>,
    /// By a scope, or by the thread itself in order to end.
    is_claimed: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Worker {
    fn start() -> io::Result<Self> {
        let ((jobs, to_do), (done, outcomes)) = (mpsc::channel::<Job>(), mpsc::channel());
        let is_claimed = Arc::new(AtomicBool::new(true));
        let own_claim = is_claimed.clone();
        let work = move || {
            loop {
                match to_do.recv_timeout(PATIENCE) {
                    Ok(job) => _ = done.send(catch_unwind(AssertUnwindSafe(job))),
                    Err(RecvTimeoutError::Timeout) if own_claim.swap(true, SeqCst) => {}
                    Err(_) => return,
                }
            }
        };
        let thread = thread::Builder::new().name("matgpu-worker".to_owned()).spawn(work)?;
        Ok(Self { jobs, outcomes, is_claimed, thread })
    }

    fn claim(&self) -> bool {
        !self.is_claimed.swap(true, SeqCst)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn jobs_run_at_once_and_end_with_the_crew_whether_threads_are_new_idle_or_gone() {
        for pause in [Duration::ZERO, PATIENCE, 2 * PATIENCE, Duration::ZERO] {
            let (mut marks, barrier) = ([false; 4], &Barrier::new(4));
            scope(|scope| {
                for mark in &mut marks {
                    let job = move || {
                        barrier.wait();
                        *mark = true;
                    };
                    scope.spawn(job).unwrap();
                }
            });
            assert_eq!(marks, [true; 4]);
            thread::sleep(pause);
        }
    }

    #[test]
    fn a_panic_on_either_side_comes_out_after_every_job_has_ended() {
        for in_lead in [false, true] {
            let mut has_ended = false;
            let slow = || {
                thread::sleep(Duration::from_millis(20));
                has_ended = true;
            };
            let lead = || {
                scope(|scope| {
                    scope.spawn(|| assert!(in_lead)).and(scope.spawn(slow)).unwrap();
                    assert!(!in_lead);
                })
            };
            assert!(catch_unwind(AssertUnwindSafe(lead)).is_err() && has_ended);
        }
    }
}
