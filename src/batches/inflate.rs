//! Where a loader inflates under [`Inflate::Auto`].
//!
//! The GPU is the quicker, but its time is taken from training. So the CPU inflates for as long as
//! it keeps ahead of the consumer.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::Inflate;

/// The seconds that the other choice must have been ahead before it is taken.
const THRESHOLD: f64 = 0.01;
/// The most that the present choice can be ahead. A window's wait comes all at once, so this must
/// cover the time of a window.
const MOST_CREDIT: f64 = 0.25;
/// What inflating on the GPU would cost a consumer that the CPU just keeps up with.
const GPU_COST: f64 = 0.2;

#[derive(Debug, Default)]
pub(super) struct InflatePolicy {
    allows_gpu: AtomicBool,
    history: Mutex<History>,
}

#[derive(Debug, Default)]
struct History {
    /// The seconds by which the present choice is ahead of the other.
    credit: f64,
    /// The seconds and the batches of the latest period on the CPU.
    on_cpu: (f64, f64),
}

impl InflatePolicy {
    pub(super) fn choose(&self, stated: Inflate) -> Inflate {
        if stated == Inflate::Auto && !self.allows_gpu.load(Relaxed) {
            Inflate::Cpu
        } else {
            stated
        }
    }

    /// Notes how long the consumer spent on one batch, and then waited for the next.
    pub(super) fn record(&self, working: Duration, waiting: Duration) {
        // A fork may have left it locked.
        let Ok(mut history) = self.history.try_lock() else { return };
        let History { credit, on_cpu } = &mut *history;
        let (working, waiting) = (working.as_secs_f64(), waiting.as_secs_f64());
        let allows_gpu = self.allows_gpu.load(Relaxed);
        if allows_gpu {
            *credit += on_cpu.0 / on_cpu.1 - working;
        } else {
            *on_cpu = (on_cpu.0 + working + waiting, on_cpu.1 + 1.0);
            *credit += working * GPU_COST - waiting;
        }
        *credit = credit.min(if allows_gpu { THRESHOLD } else { MOST_CREDIT });
        if *credit < -THRESHOLD {
            *history =
                History { credit: 0.0, on_cpu: if allows_gpu { (0.0, 0.0) } else { *on_cpu } };
            self.allows_gpu.store(!allows_gpu, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The choice after 100 batches that each take these milliseconds of work and of waiting.
    fn after(policy: &InflatePolicy, working: u64, waiting: u64) -> Inflate {
        let [working, waiting] = [working, waiting].map(Duration::from_millis);
        (0..100).for_each(|_| policy.record(working, waiting));
        policy.choose(Inflate::Auto)
    }

    #[test]
    fn the_gpu_inflates_only_while_the_cpu_cannot_keep_up() {
        let policy = InflatePolicy::default();
        assert_eq!(after(&policy, 1, 4), Inflate::Auto);
        assert_eq!(after(&policy, 2, 0), Inflate::Auto);
        assert_eq!(after(&policy, 12, 0), Inflate::Cpu);
        assert_eq!(after(&policy, 12, 1), Inflate::Cpu);
        assert_eq!(policy.choose(Inflate::Gpu), Inflate::Gpu);
    }
}
