//! Runs many files at once and hands back their results in input order.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::{Console, Failure, Input, Shared, Status};

/// How often finished output is flushed and the progress bar moves.
const TICK: Duration = Duration::from_millis(100);
/// As much as a main thread has, so that `--jobs` cannot decide whether a deep input fits.
pub const STACK_BYTES: usize = 8 << 20;

/// Calls `work` on each input, with the number of workers that it may use itself, and `emit` on
/// each result in input order. One job starts no thread. Ctrl-C leaves the rest unstarted.
pub fn each<T: Send>(
    inputs: &[Input],
    shared: &Shared,
    console: &mut Console,
    work: impl Fn(&Input, usize) -> T + Sync,
    mut emit: impl FnMut(&mut Console, &Input, T) -> Result<Status, Failure>,
) -> Result<Status, Failure> {
    let jobs = shared.jobs();
    let workers = jobs.min(inputs.len());
    let claimed = AtomicUsize::new(0);
    let run_next = || {
        let index = claimed.fetch_add(1, Ordering::Relaxed);
        let input = inputs.get(index).filter(|_| index == 0 || !shared.is_interrupted())?;
        Some((index, work(input, jobs / workers)))
    };
    let (mut status, mut emitted, mut flushed) = (Status::Passed, 0, Instant::now());
    let mut early = BTreeMap::new();
    let mut accept = |console: &mut Console, finished: Option<(usize, T)>| {
        early.extend(finished);
        while let Some(result) = early.remove(&emitted) {
            status = status.max(emit(console, &inputs[emitted], result)?);
            emitted += 1;
        }
        if console.is_watched() {
            let doing = inputs.get(emitted).map_or("", |input| &input.name);
            console.progress((emitted + early.len()) as u64, inputs.len() as u64, doing)?;
        } else if flushed.elapsed() > TICK {
            console.flush()?;
            flushed = Instant::now();
        }
        Ok::<(), Failure>(())
    };
    if jobs == 1 || (workers <= 1 && !console.is_watched()) {
        std::iter::from_fn(run_next).try_for_each(|finished| accept(console, Some(finished)))?;
    } else {
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(workers);
            for _ in 0..workers {
                let sender = sender.clone();
                let worker = move || std::iter::from_fn(run_next).try_for_each(|r| sender.send(r));
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, move || worker().is_ok())
                    .map_err(|error| Failure::new(format!("cannot start a worker: {error}")))?;
            }
            drop(sender);
            loop {
                match receiver.recv_timeout(TICK) {
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                    finished => {
                        accept(console, finished.ok()).inspect_err(|_| shared.interrupt())?
                    }
                }
            }
        })
        .map_err(|failure: Failure| failure)?;
    }
    Ok(if emitted < inputs.len() { status.max(Status::Incomplete) } else { status })
}
