//! The work of the file benchmarks. The benchmark compiles this same file for its native peer.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

const SMALL: [u8; 1024] = [b'x'; 1024];
const BLOCK: usize = 128 << 10;

/// Writes, reads and deletes `count` files of 1 KiB in the new directory `dir`.
pub fn small_files(dir: &Path, count: u64) -> io::Result<()> {
    let paths = || (0..count).map(|number| dir.join(number.to_string()));
    fs::create_dir(dir)?;
    paths().try_for_each(|path| fs::write(path, SMALL))?;
    for path in paths() {
        assert_eq!(fs::read(path)?.len(), SMALL.len());
    }
    paths().try_for_each(fs::remove_file)?;
    fs::remove_dir(dir)
}

/// Writes a new file of `size` bytes and reads it back, in blocks as large as those of `cat`.
pub fn big_file(path: &Path, size: u64) -> io::Result<()> {
    let mut block = vec![b'x'; BLOCK];
    let blocks = size / BLOCK as u64;
    let mut file = File::create_new(path)?;
    (0..blocks).try_for_each(|_| file.write_all(&block))?;
    let mut file = File::open(path)?;
    (0..blocks).try_for_each(|_| file.read_exact(&mut block))
}
