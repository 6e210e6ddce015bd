//! Threads that inflate stretches of one long stream ahead of the thread that walks it.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::Instant;

use matgpu_format::zlib::{Ahead, STRETCH_LEN, Stretch, StretchInflater};
use matgpu_format::{Source, Stream};

/// Lends `walk` the stretches of `stream`, in order, from `threads` threads. Those that are left to
/// the walker come empty.
pub(super) fn with_stretches<T>(
    source: &dyn Source,
    stream: &Stream,
    threads: usize,
    walk: impl FnOnce(&mut Ahead) -> T,
) -> T {
    let end = stream.offset + stream.len;
    thread::scope(|scope| {
        let helpers = (0..threads).map(|_| Helper::start(scope, source, end)).collect();
        let mut rota = Rota::new(helpers, stream.offset + STRETCH_LEN, end);
        walk(&mut move |used| rota.next(used))
    })
}

struct Helper {
    /// A cut, and a stretch to fill from it.
    orders: Sender<(u64, Stretch)>,
    /// The stretch, and the seconds that it took.
    done: Receiver<(Stretch, f64)>,
}

impl Helper {
    fn start<'a>(scope: &'a Scope<'a, '_>, source: &'a dyn Source, end: u64) -> Self {
        let ((orders, to_do), (to_walker, done)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            let mut inflater = StretchInflater::default();
            to_do.iter().try_for_each(|(cut, mut stretch)| {
                let began = Instant::now();
                inflater.inflate(source, cut, end, &mut stretch);
                to_walker.send((stretch, began.elapsed().as_secs_f64())).ok()
            })
        };
        // Without this thread its channel is closed, and the walker goes on alone.
        let _ = thread::Builder::new().spawn_scoped(scope, work);
        Self { orders, done }
    }
}

/// Who inflates from each cut. The walker takes as many as fit in the time that it would otherwise
/// wait. That time is measured, as it depends on the data and on how much there is to walk.
struct Rota {
    helpers: Vec<Helper>,
    /// For the cuts that are given out, in order: a helper, or `None` for the walker.
    turns: VecDeque<Option<usize>>,
    next_cut: u64,
    end: u64,
    /// The helper whose stretch the walker is in, with the seconds that it took.
    current: Option<(usize, f64)>,
    current_since: Instant,
    /// What the walker last took for a cut of its own.
    own_seconds: f64,
    /// How many cuts the walker has time for and has not been given.
    spare_cuts: f64,
}

impl Rota {
    /// A helper fills one stretch while its other is being used.
    const STRETCHES_PER_HELPER: usize = 2;
    /// What filling and using a stretch take, in cuts of the walker's own, if it must be inflated twice.
    const FIRST_GUESS: (f64, f64) = (2.2, 0.3);
    /// Bounds what one slow stretch can do to the rota.
    const MOST_OWN_CUTS: f64 = 3.0;

    fn new(helpers: Vec<Helper>, first_cut: u64, end: u64) -> Self {
        let count = helpers.len();
        let mut rota = Self {
            helpers,
            turns: VecDeque::new(),
            next_cut: first_cut,
            end,
            current: None,
            current_since: Instant::now(),
            own_seconds: f64::INFINITY,
            spare_cuts: 0.0,
        };
        let (filling, using) = Self::FIRST_GUESS;
        for turn in 0..count * Self::STRETCHES_PER_HELPER {
            rota.spare_cuts += (filling / count as f64 - using).max(0.0);
            rota.give_out(turn % count, Stretch::default());
        }
        rota
    }

    fn next(&mut self, used: Stretch) -> Option<Stretch> {
        let spent = self.current_since.elapsed().as_secs_f64();
        match self.current.take() {
            None => self.own_seconds = spent,
            Some((helper, seconds)) => {
                let idle = seconds / self.helpers.len() as f64 - spent;
                self.spare_cuts =
                    (self.spare_cuts + idle.max(0.0) / self.own_seconds).min(Self::MOST_OWN_CUTS);
                self.give_out(helper, used);
            }
        }
        let mut stretch = Stretch::default();
        if let Some(helper) = self.turns.pop_front()? {
            let seconds;
            (stretch, seconds) = self.helpers[helper].done.recv().ok()?;
            self.current = Some((helper, seconds));
        }
        self.current_since = Instant::now();
        Some(stretch)
    }

    /// Gives the walker its spare cuts, and `helper` the one after.
    fn give_out(&mut self, helper: usize, stretch: Stretch) {
        let own = self.spare_cuts as usize;
        let cut = self.next_cut + own as u64 * STRETCH_LEN;
        // A stretch ends after the next cut, so there must be one.
        if cut + STRETCH_LEN < self.end {
            self.turns.extend((0..own).map(|_| None).chain([Some(helper)]));
            (self.next_cut, self.spare_cuts) = (cut + STRETCH_LEN, self.spare_cuts.fract());
            let _ = self.helpers[helper].orders.send((cut, stretch));
        }
    }
}
