use std::collections::VecDeque;
use std::io;

/// Keeps the start and the end of an output of any length, in bounded memory.
pub struct Excerpt {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    cut: u64,
}

impl Excerpt {
    /// Keeps at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            head: Vec::new(),
            tail: VecDeque::new(),
            cut: 0,
        }
    }

    /// `text`, with its middle cut if it is longer than `limit`.
    pub fn of(text: &str, limit: usize) -> String {
        let mut excerpt = Self::new(limit);
        excerpt.push(text.as_bytes());
        excerpt.finish()
    }

    /// Takes the output's next bytes.
    pub fn push(&mut self, bytes: &[u8]) {
        let room = self.limit / 2 - self.head.len();
        let (head, rest) = bytes.split_at(room.min(bytes.len()));
        self.head.extend(head);
        let tail_limit = self.limit.div_ceil(2);
        let excess = (self.tail.len() + rest.len()).saturating_sub(tail_limit);
        let from_tail = excess.min(self.tail.len());
        self.tail.drain(..from_tail);
        self.tail.extend(&rest[excess - from_tail..]);
        self.cut += excess as u64;
    }

    /// What was kept, with a marker in place of the rest.
    pub fn finish(mut self) -> String {
        if self.cut > 0 {
            self.drop_split_characters();
            let marker = format!("\n[... {} bytes cut ...]\n", self.cut);
            self.head.extend(marker.as_bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }

    fn drop_split_characters(&mut self) {
        let last = self.head.utf8_chunks().last();
        let from_head = last.map_or(0, |chunk| chunk.invalid().len());
        self.head.truncate(self.head.len() - from_head);
        let continues = |byte: &&u8| **byte & 0xc0 == 0x80;
        let from_tail = self.tail.iter().take(3).take_while(continues).count();
        self.tail.drain(..from_tail);
        self.cut += (from_head + from_tail) as u64;
    }
}

impl io::Write for Excerpt {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
