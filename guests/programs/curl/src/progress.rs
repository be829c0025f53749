//! The bar that `-#` draws on stderr.

use std::io::{self, Write};

const WIDTH: usize = 72;

pub struct Bar {
    total: Option<u64>,
    /// The number of marks last drawn.
    drawn: Option<usize>,
}

impl Bar {
    pub fn new(total: Option<u64>) -> Self {
        Self { total, drawn: None }
    }

    /// A body of unknown length shows 0% until it is complete.
    pub fn show(&mut self, received: u64, is_whole: bool) {
        let share = match self.total {
            _ if is_whole => 1.0,
            Some(total @ 1..) => (received as f64 / total as f64).min(1.0),
            _ => 0.0,
        };
        let marks = (share * WIDTH as f64) as usize;
        if self.drawn.replace(marks) != Some(marks) {
            draw(&format!(
                "\r{:<WIDTH$} {:5.1}%",
                "#".repeat(marks),
                share * 100.0
            ));
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        draw("\n");
    }
}

fn draw(text: &str) {
    // A failure to draw the bar must not stop the transfer.
    let _ = io::stderr().write_all(text.as_bytes());
}
