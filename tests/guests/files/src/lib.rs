//! Each message is file calls, separated by semicolons. The reply is the last one's result, `ok` if
//! it has none, or the name of the first error, such as `ENOENT`.

mod workloads;

use std::collections::HashMap;
use std::fs::{self, File, FileTimes};
use std::io::{self, Read, Write};
use std::time::{Duration, UNIX_EPOCH};

use cohab_guest::{Answer, Handler, Request, modes};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use wasip2::filesystem::types::{self, DescriptorFlags, OpenFlags, PathFlags};
use wasip2::io::streams::StreamError;

cohab_guest::agent!(Caller::default());

#[derive(Default)]
struct Caller {
    named: HashMap<String, File>,
    hoard: Vec<Box<dyn std::any::Any>>,
}

impl Handler for Caller {
    fn handle(&mut self, request: Request) -> Answer {
        let mut reply = String::new();
        for call in request.text.split(';') {
            match self.call(&call.split_whitespace().collect::<Vec<_>>()) {
                Ok(result) => reply = result,
                Err(error) => return Ok(name(&error)),
            }
        }
        Ok(reply)
    }
}

impl Caller {
    fn call(&mut self, words: &[&str]) -> io::Result<String> {
        match *words {
            ["read", path] => return fs::read_to_string(path),
            ["sample", path, count] => {
                let mut bytes = Vec::new();
                File::open(path)?
                    .take(number(count))
                    .read_to_end(&mut bytes)?;
                return Ok(format!("{bytes:?}"));
            }
            ["ls", path] => {
                let names =
                    fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().display().to_string()));
                let mut names = names.collect::<io::Result<Vec<_>>>()?;
                names.sort();
                return Ok(names.join(" "));
            }
            ["stat", path] => return fs::metadata(path).map(describe),
            ["lstat", path] => return fs::symlink_metadata(path).map(describe),
            ["inode", path] => return Ok(rustix::fs::stat(path)?.st_ino.to_string()),
            ["mode", path] => return Ok(format!("{:o}", modes::get(path)?)),
            ["link-mode", path] => return Ok(format!("{:o}", modes::get_link(path)?)),
            ["open-mode", handle] => {
                return Ok(format!("{:o}", modes::get_open(&self.named[handle])?));
            }
            ["modes-in", path] => {
                let mode = |entry: io::Result<fs::DirEntry>| modes::get(entry?.path());
                let modes = fs::read_dir(path)?.map(|entry| Ok(format!("{:o}", mode(entry)?)));
                return Ok(modes.collect::<io::Result<Vec<_>>>()?.join(" "));
            }
            ["sh", ref script @ ..] => {
                let shell = cohab_guest::Command::new("sh").args(["-c", &script.join(" ")]);
                return Ok(String::from_utf8_lossy(&shell.output()?.stdout).into());
            }
            ["writable", path] => return Ok(modes::is_writable(path)?.to_string()),
            ["readlink", path] => return Ok(fs::read_link(path)?.display().to_string()),
            ["realpath", path] => return Ok(fs::canonicalize(path)?.display().to_string()),
            ["preopens"] => {
                let preopens = wasip2::filesystem::preopens::get_directories();
                return Ok(preopens
                    .into_iter()
                    .map(|(_, path)| path)
                    .collect::<Vec<_>>()
                    .join(" "));
            }
            ["stream", path, count] => return Ok(write_stream(path, number(count))),
            ["hoard", what, path] => return Ok(self.hoard(what, path)),
            ["drain", handle] => return io::read_to_string(&self.named[handle]),

            ["write", path, text] => fs::write(path, text)?,
            ["append", path, text] => File::options()
                .append(true)
                .open(path)?
                .write_all(text.as_bytes())?,
            ["chmod", path, mode] => modes::set(path, octal(mode))?,
            ["fchmod", handle, mode] => modes::set_open(&self.named[handle], octal(mode))?,
            ["umask", mask] => modes::set_umask(octal(mask)),
            ["mkdir", path] => fs::create_dir(path)?,
            ["rmdir", path] => fs::remove_dir(path)?,
            ["unlink", path] => fs::remove_file(path)?,
            ["remove-all", path] => fs::remove_dir_all(path)?,
            ["rename", from, to] => fs::rename(from, to)?,
            ["link", from, to] => fs::hard_link(from, to)?,
            ["symlink", target, path] => rustix::fs::symlink(target, path)?,
            ["touch", path, seconds] => {
                let time = UNIX_EPOCH + Duration::from_secs(number(seconds));
                File::open(path)?.set_times(FileTimes::new().set_modified(time))?;
            }
            ["open", handle, path, flags] => {
                let file = rustix::fs::openat(CWD, path, open_flags(flags), Mode::empty())?;
                self.named.insert(handle.into(), file.into());
            }
            ["open-at", handle, dir, path, flags] => {
                let file =
                    rustix::fs::openat(&self.named[dir], path, open_flags(flags), Mode::empty())?;
                self.named.insert(handle.into(), file.into());
            }
            ["put", handle, text] => (&self.named[handle]).write_all(text.as_bytes())?,
            ["pwrite", handle, offset, count] => {
                let bytes = vec![b'x'; number(count) as usize];
                rustix::io::pwrite(&self.named[handle], &bytes, number(offset))?;
            }
            ["truncate", handle, size] => self.named[handle].set_len(number(size))?,
            ["sync", handle] => self.named[handle].sync_all()?,
            ["close", handle] => drop(self.named.remove(handle)),
            ["release"] => self.hoard.clear(),
            ["nest", path, depth] => nest(path, number(depth))?,
            ["race", rounds] => return race(number(rounds)),
            ["log", path, count, text] => {
                let mut log = File::options().append(true).create(true).open(path)?;
                (0..number(count)).try_for_each(|_| log.write_all(text.as_bytes()))?;
            }
            ["count-until", path] => count_until(path)?,
            ["small-files", dir, count] => workloads::small_files(dir.as_ref(), number(count))?,
            ["big-file", path, size] => workloads::big_file(path.as_ref(), number(size))?,
            _ => panic!("no such call: {words:?}"),
        }
        Ok("ok".into())
    }

    /// Keeps what it opens until that fails. A `stream` outlives its descriptor.
    fn hoard(&mut self, what: &str, path: &str) -> String {
        let open = || -> io::Result<Box<dyn std::any::Any>> {
            Ok(match what {
                "file" => Box::new(File::open(path)?),
                "listing" => Box::new(fs::read_dir(path)?),
                _ => {
                    let file = open_raw(path, OpenFlags::empty(), DescriptorFlags::READ);
                    Box::new(
                        file.and_then(|file| file.read_via_stream(0))
                            .map_err(io::Error::other)?,
                    )
                }
            })
        };
        loop {
            match open() {
                Ok(handle) => self.hoard.push(handle),
                Err(error) => return format!("{} {}", self.hoard.len(), name(&error)),
            }
        }
    }
}

fn octal(text: &str) -> u32 {
    u32::from_str_radix(text, 8).expect("an octal number")
}

fn number(text: &str) -> u64 {
    text.parse().expect("a number")
}

fn open_flags(letters: &str) -> OFlags {
    let flag = |letter| match letter {
        'r' => OFlags::RDONLY,
        'w' => OFlags::WRONLY,
        'c' => OFlags::CREATE,
        'x' => OFlags::EXCL,
        't' => OFlags::TRUNC,
        'd' => OFlags::DIRECTORY,
        'n' => OFlags::NOFOLLOW,
        _ => panic!("no such flag: {letter}"),
    };
    letters.chars().map(flag).collect()
}

fn describe(metadata: fs::Metadata) -> String {
    match metadata.file_type() {
        kind if kind.is_file() => format!("file {}", metadata.len()),
        kind if kind.is_dir() => "directory".into(),
        kind if kind.is_symlink() => "symlink".into(),
        _ => "other".into(),
    }
}

fn open_raw(
    path: &str,
    how: OpenFlags,
    access: DescriptorFlags,
) -> Result<types::Descriptor, types::ErrorCode> {
    let (root, _) = wasip2::filesystem::preopens::get_directories().remove(0);
    root.open_at(PathFlags::empty(), path, how, access)
}

/// Appends through WASI's own stream, whose error some C libraries report only as `EIO`.
fn write_stream(path: &str, count: u64) -> String {
    let file = open_raw(path, OpenFlags::CREATE, DescriptorFlags::WRITE).expect("it opens");
    let stream = file.append_via_stream().expect("it is writable");
    match stream.blocking_write_and_flush(&vec![b'x'; count as usize]) {
        Ok(()) => "ok".into(),
        Err(StreamError::Closed) => "closed".into(),
        Err(StreamError::LastOperationFailed(error)) => types::filesystem_error_code(&error)
            .map_or("unknown", |code| code.name())
            .into(),
    }
}

/// Makes `path/d/d/…/bottom`, which is deeper than any one call can name.
fn nest(path: &str, depth: u64) -> io::Result<()> {
    fs::create_dir(path)?;
    let flags = OFlags::RDONLY | OFlags::DIRECTORY;
    let mut dir = rustix::fs::openat(CWD, path, flags, Mode::empty())?;
    for _ in 0..depth {
        rustix::fs::mkdirat(&dir, "d", Mode::empty())?;
        dir = rustix::fs::openat(&dir, "d", flags, Mode::empty())?;
    }
    let bottom = rustix::fs::openat(&dir, "bottom", open_flags("wc"), Mode::empty())?;
    File::from(bottom).write_all(b"deep")
}

/// Creates, grows, renames and deletes a few names that other guests are doing the same to.
fn race(rounds: u64) -> io::Result<String> {
    for round in 0..rounds {
        let (name, other) = (format!("race{}", round % 3), format!("race{}", round % 2));
        let mut file = File::options().append(true).create(true).open(&name)?;
        let moved = match round % 5 {
            0 => fs::remove_file(&other),
            1 => fs::rename(&name, &other),
            2 => file.set_len(7),
            _ => Ok(()),
        };
        match moved {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => file.write_all(b"grow")?,
        }
    }
    Ok("ok".into())
}

/// Adds a byte to `first`, then to `last`, and moves a token between two directories, until `stop`
/// exists.
fn count_until(stop: &str) -> io::Result<()> {
    let (mut first, mut last) = (File::create("first")?, File::create("last")?);
    while !fs::exists(stop)? {
        first.write_all(b"x")?;
        last.write_all(b"x")?;
        fs::rename("a/token", "z/token").or_else(|_| fs::rename("z/token", "a/token"))?;
    }
    Ok(())
}

fn name(error: &io::Error) -> String {
    macro_rules! names {
        ($($known:ident)*) => {
            match Errno::from_io_error(error) {
                $(Some(Errno::$known) => concat!("E", stringify!($known)).into(),)*
                _ => error.to_string(),
            }
        };
    }
    names!(BADF BUSY DQUOT EXIST FBIG INVAL IO ISDIR LOOP NAMETOOLONG NOENT NOSPC NOTDIR NOTEMPTY NXIO PERM ROFS XDEV)
}
