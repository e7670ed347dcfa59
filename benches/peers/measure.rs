//! Whole-process CPU time and peak memory.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use wait4::Wait4;

/// Runs are repeated until they have taken this long, and the quickest counts.
const REPEAT_FOR: Duration = Duration::from_secs(3);
const MOST_RUNS: usize = 15;

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub seconds: f64,
    pub wall_seconds: f64,
    pub megabytes: f64,
}

/// The cheapest of a few runs. Each must end with one of the statuses that are `fine`.
pub fn measure(command: &mut Command, fine: &[i32]) -> Cost {
    let start = Instant::now();
    let mut runs = Vec::new();
    while runs.is_empty() || runs.len() < MOST_RUNS && start.elapsed() < REPEAT_FOR {
        let began = Instant::now();
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("the program starts");
        let ended = child.wait4().expect("the program ends");
        assert!(
            ended.status.code().is_some_and(|code| fine.contains(&code)),
            "{command:?}: {}",
            ended.status
        );
        runs.push(Cost {
            seconds: (ended.rusage.utime + ended.rusage.stime).as_secs_f64(),
            wall_seconds: began.elapsed().as_secs_f64(),
            megabytes: ended.rusage.maxrss as f64 / 1e6,
        });
    }
    let least = |part: fn(&Cost) -> f64| runs.iter().map(part).fold(f64::MAX, f64::min);
    Cost {
        seconds: least(|run| run.seconds),
        wall_seconds: least(|run| run.wall_seconds),
        megabytes: least(|run| run.megabytes),
    }
}

pub fn show_time(seconds: f64) -> String {
    match seconds {
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.1} s"),
    }
}
