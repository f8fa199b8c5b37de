//! One line on a terminal that says how far the reading is.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use cushim_inspect::text::printable;

const INTERVAL: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

pub(super) struct Progress {
    is_terminal: bool,
    last_shown: Option<Instant>,
}

impl Progress {
    pub(super) fn new() -> Progress {
        Progress { is_terminal: io::stderr().is_terminal(), last_shown: None }
    }

    pub(super) fn show(&mut self, done: usize, total: usize, next: &Path) {
        if self.is_terminal && self.last_shown.is_none_or(|last| last.elapsed() >= INTERVAL) {
            let name = printable(next.file_name().unwrap_or_default());
            _ = write!(io::stderr(), "{CLEAR_LINE}Reading {} of {total}: {name:.50}", done + 1);
            self.last_shown = Some(Instant::now());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.last_shown.is_some() {
            _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}
