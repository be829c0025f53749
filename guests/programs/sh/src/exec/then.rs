/// Whether the shell does anything after a command. If not, it closes the descriptors that the
/// command does not use, as `exec` would, so that their readers see end of file.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    GoOn,
    End,
}

impl Then {
    pub fn when(self, is_last: bool) -> Self {
        if is_last { self } else { Self::GoOn }
    }
}
