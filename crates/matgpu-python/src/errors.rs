//! matgpu's errors as Python's exceptions, and Python's signals as cancellation.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use matgpu::{Error, ErrorKind, LoadOptions};
use pyo3::exceptions::{PyKeyError, PyMemoryError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(matgpu._errors, MatError);
import_exception!(matgpu._errors, CudaError);
import_exception!(matgpu._errors, LimitError);

/// How long Ctrl-C may have to wait. Each look takes the GIL, which can take 5 ms.
pub(crate) const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) trait Translated<T> {
    fn translated(self) -> PyResult<T>;
}

impl<T> Translated<T> for Result<T, Error> {
    fn translated(self) -> PyResult<T> {
        self.map_err(|error| {
            let message = error.to_string();
            match error.kind() {
                ErrorKind::Io(kind) => io::Error::new(kind, message).into(),
                ErrorKind::NotFound => PyKeyError::new_err(message),
                ErrorKind::InvalidArgument => PyValueError::new_err(message),
                ErrorKind::OutOfMemory | ErrorKind::LockRefused => PyMemoryError::new_err(message),
                ErrorKind::NoDevice | ErrorKind::Cuda => CudaError::new_err(message),
                ErrorKind::Limit => LimitError::new_err(message),
                _ => MatError::new_err(message),
            }
        })
    }
}

/// An exception that was raised under the library, which can only pass its own errors up.
#[derive(Clone, Default)]
pub(crate) struct Raised(Arc<Mutex<Option<PyErr>>>);

impl Raised {
    pub(crate) fn keep(&self, error: PyErr) {
        // Dropping an exception can run Python, so the lock is released first.
        let _earlier = locked(&self.0).replace(error);
    }

    /// The exception, if there is one, in place of the result that it spoiled.
    pub(crate) fn or<T>(&self, result: PyResult<T>) -> PyResult<T> {
        let raised = locked(&self.0).take();
        raised.map_or(result, Err)
    }
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` without the GIL. Its argument looks for signals now and then, and breaks if a
/// handler raises.
pub(crate) fn with_signal_check<T: Send>(
    py: Python,
    work: impl FnOnce(SignalCheck) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let raised = Raised::default();
    let (caller, last_look) = (thread::current().id(), Mutex::new(Instant::now()));
    let check = SignalCheck { caller, last_look, raised: raised.clone() };
    raised.or(py.detach(|| work(check)).translated())
}

pub(crate) struct SignalCheck {
    caller: thread::ThreadId,
    last_look: Mutex<Instant>,
    raised: Raised,
}

impl SignalCheck {
    pub(crate) fn poll(&self) -> ControlFlow<()> {
        if thread::current().id() != self.caller
            || locked(&self.last_look).elapsed() < SIGNAL_INTERVAL
        {
            return ControlFlow::Continue(());
        }
        let handled = Python::try_attach(|py| py.check_signals());
        *locked(&self.last_look) = Instant::now();
        match handled {
            Some(Err(error)) => {
                self.raised.keep(error);
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    }
}

/// Runs `load` without the GIL, with options under which Ctrl-C cancels it.
pub(crate) fn interruptibly<T: Send>(
    py: Python,
    options: LoadOptions,
    load: impl FnOnce(&LoadOptions) -> Result<T, Error> + Send,
) -> PyResult<T> {
    with_signal_check(py, |check| load(&options.on_progress(move |_| check.poll())))
}
