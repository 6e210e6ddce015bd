//! Threads that inflate stretches of one long stream ahead of the thread that walks it.

use std::sync::mpsc;
use std::thread;

use matgpu_format::zlib::{Ahead, STRETCH_LEN, Stretch, StretchInflater};
use matgpu_format::{Source, Stream};

/// Lends `walk` the stretches of `stream`, in order, from `threads` threads.
pub(super) fn with_stretches<T>(
    source: &dyn Source,
    stream: &Stream,
    threads: usize,
    walk: impl FnOnce(&mut Ahead) -> T,
) -> T {
    let end = stream.offset + stream.len;
    thread::scope(|scope| {
        // Each thread takes every so many cuts. It has two stretches, which come back to it when used.
        let start = |first: usize| {
            let ((to_walker, done), (give_back, used)) = (mpsc::channel(), mpsc::channel());
            let work = move || {
                let mut inflater = StretchInflater::default();
                let cuts = (stream.offset..end)
                    .step_by(STRETCH_LEN as usize)
                    .skip(1 + first)
                    .step_by(threads);
                let stretches = [Stretch::default(), Stretch::default()].into_iter().chain(used);
                cuts.zip(stretches).try_for_each(|(cut, mut stretch)| {
                    inflater.inflate(source, cut, end, &mut stretch);
                    to_walker.send(stretch).ok()
                })
            };
            // Without this thread its channel is closed, and the walker goes on alone.
            let _ = thread::Builder::new().spawn_scoped(scope, work);
            (done, give_back)
        };
        let channels: Vec<_> = (0..threads).map(start).collect();
        let mut turn = 0;
        walk(&mut move |used| {
            if turn > 0 {
                let _ = channels[(turn - 1) % threads].1.send(used);
            }
            turn += 1;
            channels[(turn - 1) % threads].0.recv().ok()
        })
    })
}
