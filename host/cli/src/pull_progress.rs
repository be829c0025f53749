//! Shows how far the pulls of images are.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use cohab_images::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::terminal;

/// Draws a bar for each pull under way, if stderr is a terminal.
pub fn progress_bar() -> impl Fn(Progress) + Send + Sync + 'static {
    let template = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let (screen, bars) = (MultiProgress::new(), Mutex::new(HashMap::new()));
    move |progress| {
        let mut bars = bars.lock().unwrap_or_else(PoisonError::into_inner);
        let bar = bars.entry(progress.name.clone()).or_insert_with(|| {
            let bar = screen.add(ProgressBar::new(progress.total).with_style(style.clone()));
            bar.set_message(terminal::excerpt(&progress.name, 40));
            bar
        });
        bar.set_length(progress.total);
        bar.set_position(progress.done);
        if progress.ended {
            bar.finish_and_clear();
            screen.remove(bar);
            bars.remove(&progress.name);
        }
    }
}
