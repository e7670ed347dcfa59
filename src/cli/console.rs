//! Standard output, errors and the progress bar, which share one terminal.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressStyle};
use warpfence::report::{self, Paint};

use super::{Failure, Status};

/// Work that ends sooner shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(500);

/// Buffered standard output. Write to it, and it keeps the progress bar out of the way.
pub struct Console {
    out: BufWriter<AutoStream<Stdout>>,
    /// Whether standard output takes colour.
    pub paint: Paint,
    /// When the run began, if standard error is a terminal.
    watched_since: Option<Instant>,
    bar: Option<ProgressBar>,
}

fn paint_for(choice: ColorChoice) -> Paint {
    if choice == ColorChoice::Never { Paint::Plain } else { Paint::Colour }
}

impl Console {
    pub fn new() -> Self {
        Console {
            // Renderers leave colour out themselves: stripping it would dominate a long listing.
            out: BufWriter::with_capacity(1 << 16, AutoStream::always_ansi(io::stdout())),
            paint: paint_for(AutoStream::choice(&io::stdout())),
            watched_since: io::stderr().is_terminal().then(Instant::now),
            bar: None,
        }
    }

    /// Whether someone is watching, so that progress is worth showing.
    pub fn is_watched(&self) -> bool {
        self.watched_since.is_some()
    }

    /// Shows that `done` of `total` are finished, on long work at a terminal.
    pub fn progress(&mut self, done: u64, total: u64, doing: &str) -> io::Result<()> {
        let Some(since) = self.watched_since.filter(|since| since.elapsed() > PATIENCE) else {
            return Ok(());
        };
        self.out.flush()?;
        let bar = self.bar.get_or_insert_with(|| {
            let template = "{spinner} {elapsed:>3} {bar:24} {human_pos}/{human_len} {wide_msg}";
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            ProgressBar::new(total).with_style(style).with_elapsed(since.elapsed())
        });
        bar.set_position(done);
        bar.set_message(doing.to_owned());
        bar.tick();
        Ok(())
    }

    fn clear_progress(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    /// Prints a failure on standard error, after what has been written so far.
    pub fn error(&mut self, failure: &Failure) -> Status {
        if failure.status != Status::ClosedPipe {
            let paint = paint_for(AutoStream::choice(&io::stderr()));
            let text = report::error(&failure.error, &failure.sources, paint);
            // If either stream is gone there is nowhere left to say so.
            let _ = self.flush();
            let _ = writeln!(anstream::stderr(), "{text}");
        }
        failure.status
    }

    /// Reports a file that cannot be checked: as `{"file", "error"}` if the output is JSON.
    pub fn file_error(&mut self, name: &str, failure: &Failure, json: bool) -> io::Result<Status> {
        if json {
            report::json::error(self, name, &failure.error, &failure.sources)?;
        }
        Ok(self.error(failure))
    }

    /// Writes a finished document to a file, or to standard output if there is none or it is `-`.
    pub fn save(&mut self, path: Option<&Path>, contents: &str) -> Result<(), Failure> {
        match path.filter(|&path| path != Path::new("-")) {
            None => Ok(self.write_all(contents.as_bytes())?),
            Some(path) => std::fs::write(path, contents)
                .map_err(|error| Failure::new(format!("cannot write {}: {error}", path.display()))),
        }
    }
}

impl Write for Console {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.clear_progress();
        self.out.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.clear_progress();
        self.out.flush()
    }
}
