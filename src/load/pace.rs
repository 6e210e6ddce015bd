//! How many cuts of a shared stream the walker inflates itself, between those of its helpers.
//!
//! It takes as many as fit in the time that it would otherwise wait, and nearly all while helpers
//! slow it down. The times are measured, as they depend on the data and on how much there is to walk.

/// Times are counted in cuts of the walker's own.
pub(super) struct Pace {
    helpers: f64,
    /// The seconds of the last such cut.
    own_seconds: f64,
    /// What the walker has time for and has not been given.
    spare: f64,
    /// What the latest stretches saved it.
    saved: f64,
}

impl Pace {
    /// What filling and using a stretch take, if it must be inflated twice.
    const FIRST_GUESS: (f64, f64) = (2.2, 0.3);
    /// These bound what one slow stretch can do to the rota.
    const MOST_SPARE: f64 = 3.0;
    const MOST_SAVED: f64 = 3.0;
    /// A stretch saves nothing if using it takes this long, as a busy helper slows the walker too.
    const BREAK_EVEN: f64 = 0.75;
    /// The cuts that the walker takes for each that it lost. Then it tries again, as the data may change.
    const BACK_OFF: f64 = 30.0;

    pub(super) fn new(helpers: usize) -> Self {
        let helpers = helpers as f64;
        Self { helpers, own_seconds: f64::INFINITY, spare: 0.0, saved: (helpers - 1.0) / 2.0 }
    }

    /// The walker's cuts before a helper's, while nothing is measured.
    pub(super) fn guess(&mut self) -> usize {
        let (filling, using) = Self::FIRST_GUESS;
        self.take_spare(filling, using)
    }

    pub(super) fn after_own_cut(&mut self, seconds: f64) {
        self.own_seconds = seconds;
    }

    /// The walker's cuts before a helper's next, from the seconds that its last took to fill and to use.
    pub(super) fn after_stretch(&mut self, filling: f64, using: f64) -> usize {
        let (filling, using) = (filling / self.own_seconds, using / self.own_seconds);
        let saved = self.saved + (Self::BREAK_EVEN - using).max(-1.0);
        self.saved = saved.clamp(0.0, Self::MOST_SAVED);
        self.take_spare(filling, using) + (-saved.min(0.0) * Self::BACK_OFF) as usize
    }

    fn take_spare(&mut self, filling: f64, using: f64) -> usize {
        let idle = (filling / self.helpers - using).max(0.0);
        let spare = (self.spare + idle).min(Self::MOST_SPARE);
        self.spare = spare.fract();
        spare as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The walker's cuts for each of a helper's, over 100 stretches.
    fn own_cuts(helpers: usize, filling: f64, using: f64) -> f64 {
        let mut pace = Pace::new(helpers);
        pace.after_own_cut(1.0);
        (0..100).map(|_| pace.after_stretch(filling, using)).sum::<usize>() as f64 / 100.0
    }

    #[test]
    fn the_walker_fills_only_the_time_that_it_would_wait() {
        assert_eq!(own_cuts(1, 2.0, 0.5), 1.5);
        assert_eq!(own_cuts(15, 2.0, 0.5), 0.0);
    }

    #[test]
    fn the_walker_takes_nearly_all_while_stretches_slow_it_down() {
        assert!(own_cuts(1, 2.0, 1.5) >= 15.0);
    }

    #[test]
    fn one_slow_stretch_changes_nothing() {
        let mut pace = Pace::new(15);
        pace.after_own_cut(1.0);
        assert_eq!([0.3, 50.0, 0.3].map(|using| pace.after_stretch(2.0, using)), [0; 3]);
    }
}
