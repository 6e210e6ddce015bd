//! Threads that inflate stretches of one long stream ahead of the thread that walks it.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use matgpu_core::threads::{Scope, scope};
use matgpu_format::zlib::{Ahead, STRETCH_LEN, Seam, Stretch, StretchInflater};
use matgpu_format::{CompressedVariable, Source};

use super::pace::Pace;

/// Lends `walk` the stretches of `stream`, in order, from `threads` threads. Those that are left to
/// the walker come empty.
pub(super) fn with_stretches<T>(
    source: &dyn Source,
    stream: &CompressedVariable,
    threads: usize,
    walk: impl FnOnce(&mut Ahead) -> T,
) -> T {
    let end = stream.offset + stream.len;
    scope(|scope| {
        let helpers = (0..threads).map(|_| Helper::start(scope, source, end)).collect();
        let mut rota = Rota::new(helpers, stream.offset + STRETCH_LEN, end);
        walk(&mut move |used| rota.next(used))
    })
}

/// A stretch, and the seconds that helpers have spent on it.
type Timed = (Stretch, f64);

struct Order {
    /// Where to fill the stretch from. Without it, the stretch is to be resolved.
    cut: Option<u64>,
    stretch: Timed,
    reply: Sender<Timed>,
}

struct Helper(Sender<Order>);

impl Helper {
    fn start<'a>(scope: &Scope<'a>, source: &'a dyn Source, end: u64) -> Self {
        let (orders, to_do) = mpsc::channel();
        let work = move || {
            let mut inflater = StretchInflater::default();
            let _ = to_do.iter().try_for_each(
                |Order { cut, stretch: (mut stretch, seconds), reply }| {
                    let began = Instant::now();
                    match cut {
                        Some(cut) => inflater.inflate(source, cut, end, &mut stretch),
                        None => stretch.resolve(),
                    }
                    reply.send((stretch, seconds + began.elapsed().as_secs_f64())).ok()
                },
            );
        };
        // Without this thread its channel is closed, and the walker goes on alone.
        let _ = scope.spawn(work);
        Self(orders)
    }

    fn order(&self, cut: Option<u64>, stretch: Timed) -> Place {
        let (reply, coming) = mpsc::channel();
        let _ = self.0.send(Order { cut, stretch, reply });
        Place::Away(coming)
    }
}

/// Where a helper's stretch is.
enum Place {
    Away(Receiver<Timed>),
    Back(Timed),
}

/// Who inflates from each cut.
struct Rota {
    helpers: Vec<Helper>,
    /// For the cuts that are given out, in order: a helper, or `None` for the walker.
    turns: VecDeque<Option<(usize, Place)>>,
    /// How many of the first turns have been offered their history, and where the last of them ends.
    joined: usize,
    seam: Option<Seam>,
    next_cut: u64,
    end: u64,
    /// The helper whose stretch the walker is in, with the seconds that it took.
    current: Option<(usize, f64)>,
    current_since: Instant,
    pace: Pace,
}

impl Rota {
    /// A helper fills one stretch while its other is being used.
    const STRETCHES_PER_HELPER: usize = 2;

    fn new(helpers: Vec<Helper>, first_cut: u64, end: u64) -> Self {
        let count = helpers.len();
        let mut rota = Self {
            helpers,
            turns: VecDeque::new(),
            joined: 0,
            seam: None,
            next_cut: first_cut,
            end,
            current: None,
            current_since: Instant::now(),
            pace: Pace::new(count),
        };
        for turn in 0..count * Self::STRETCHES_PER_HELPER {
            let own = rota.pace.guess();
            rota.give_out(own, turn % count, Stretch::default());
        }
        rota
    }

    fn next(&mut self, used: Stretch) -> Option<Stretch> {
        let spent = self.current_since.elapsed().as_secs_f64();
        if self.joined == 0 {
            self.seam = used.seam();
        }
        match self.current.take() {
            None => self.pace.after_own_cut(spent),
            Some((helper, helped)) => {
                let own = self.pace.after_stretch(helped, spent);
                self.give_out(own, helper, used);
            }
        }
        let mut stretch = Stretch::default();
        if let Some((helper, place)) = self.turns.pop_front()? {
            let seconds;
            (stretch, seconds) = match place {
                Place::Away(coming) => coming.recv().ok()?,
                Place::Back(timed) => timed,
            };
            self.current = Some((helper, seconds));
        }
        match self.joined {
            0 => pass_seam(&mut self.seam, &mut stretch),
            _ => self.joined -= 1,
        }
        self.join_ahead();
        self.current_since = Instant::now();
        Some(stretch)
    }

    /// Gives the filled stretches that follow their histories, so that helpers can resolve them.
    /// In data that repeats itself, that takes longer than inflating.
    fn join_ahead(&mut self) {
        while self.seam.is_some()
            && let Some(Some((helper, place))) = self.turns.get_mut(self.joined)
            && let Place::Away(coming) = place
            && let Ok(mut timed) = coming.try_recv()
        {
            pass_seam(&mut self.seam, &mut timed.0);
            *place = match timed.0.is_slow_to_resolve() {
                true => self.helpers[*helper].order(None, timed),
                false => Place::Back(timed),
            };
            self.joined += 1;
        }
    }

    /// Gives the walker `own` cuts, and `helper` the one after.
    fn give_out(&mut self, own: usize, helper: usize, stretch: Stretch) {
        let cut = self.next_cut + own as u64 * STRETCH_LEN;
        // A stretch ends after the next cut, so there must be one.
        if cut + STRETCH_LEN < self.end {
            let place = self.helpers[helper].order(Some(cut), (stretch, 0.0));
            self.turns.extend((0..own).map(|_| None).chain([Some((helper, place))]));
            self.next_cut = cut + STRETCH_LEN;
        } else {
            self.next_cut = self.end;
        }
    }
}

/// Moves the seam from the start of `stretch` to its end, or loses it.
fn pass_seam(seam: &mut Option<Seam>, stretch: &mut Stretch) {
    *seam = seam.take().and_then(|seam| {
        stretch.join(&seam);
        stretch.seam()
    });
}
