//! Recursion through nested values on threads whose stacks are small.

use std::cell::Cell;
use std::mem::DropGuard;

/// Runs one level of a recursion, on a new segment of stack if the thread's own is nearly used up.
#[inline]
pub fn recurse<T>(level: impl FnOnce() -> T) -> T {
    /// Finding the end of the stack takes longer than a small load, so shallow values do not ask.
    const UNCHECKED_LEVELS: usize = 8;
    /// Enough for the innermost level's reads and inflating, and to drop a whole tree.
    const RED_ZONE: usize = 256 << 10;
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

    let depth = DropGuard::new(DEPTH.replace(DEPTH.get() + 1), |depth| DEPTH.set(depth));
    if *depth < UNCHECKED_LEVELS {
        level()
    } else {
        stacker::maybe_grow(RED_ZONE, 8 * RED_ZONE, level)
    }
}

/// The bytes that are left on this thread's stack.
pub fn stack_left() -> usize {
    stacker::remaining_stack().unwrap_or(usize::MAX)
}
