//! What `cat`, `head` and `split` must know of their inputs, which uutils asks only on Unix.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead};
use std::os::fd::IntoRawFd;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use cohab_guest::stdio::{seek_stdin, stdin_file, stdout_file};
use libc::S_IFREG;
use uucore::error::{UResult, set_exit_code};
use uucore::parser::parse_size::parse_size_u64_max;

use super::options::spell_out;
use crate::cli::{BUFFER, stdin};
use crate::status::Status;
use crate::wrapped_calls::SHOWS_STREAMS_AS_FILES;

/// Leaves out an input that is also the output, which would be copied until the disk was full.
pub fn cat(mut words: Vec<OsString>) -> i32 {
    let run = |words: Vec<OsString>| {
        SHOWS_STREAMS_AS_FILES.store(true, Relaxed);
        uu_cat::uumain(words.into_iter())
    };
    let Some(output) = stdout_file() else {
        return run(words);
    };
    let end_of_options = words
        .iter()
        .position(|word| word == "--")
        .unwrap_or(words.len());
    let is_option = |word: &OsString| word.len() > 1 && word.as_encoded_bytes().starts_with(b"-");
    let is_operand = |&at: &usize| at > end_of_options || !is_option(&words[at]);
    let mut operands: Vec<_> = (1..words.len()).filter(is_operand).collect();
    if operands.is_empty() {
        operands.push(words.len());
        words.push("-".into());
    }
    let (mut may_have_grown, mut code) = (false, 0);
    for at in operands {
        let is_stdin = words[at] == "-" || words[at] == "/dev/stdin";
        let input = match Status::of(Path::new(&words[at]), true) {
            _ if is_stdin => stdin_file().map(|file| {
                (
                    file.inode,
                    file.size.saturating_sub(seek_stdin(0).unwrap_or(0)),
                )
            }),
            Ok(status) => status.is(S_IFREG).then(|| (status.0.st_ino, status.size())),
            Err(_) => continue,
        };
        match input {
            Some((inode, unread)) if inode == output.inode && (unread > 0 || may_have_grown) => {
                uucore::show_error!("{}: input file is output file", words[at].display());
                (words[at], code) = ("/dev/null".into(), 1);
            }
            _ => may_have_grown |= input.is_none_or(|(_, unread)| unread > 0),
        }
    }
    run(words).max(code)
}

/// How much of its input `head` prints.
struct Part {
    count: u64,
    /// None to count bytes.
    line_end: Option<u8>,
    is_all_but: bool,
}

/// Leaves the unprinted part of stdin for the next command. That always works for a file, and for a
/// pipe only when counting bytes.
pub fn head(mut words: Vec<OsString>) -> i32 {
    let (app, mut end) = (uu_head::uu_app(), None);
    let spelled = spell_out(words.clone(), &app, Some("-n"));
    if let Ok(matches) = app.try_get_matches_from(spelled)
        && let Some(part) = Part::chosen(&matches)
    {
        let inputs: Vec<&OsString> = matches.get_many("FILE").into_iter().flatten().collect();
        if stdin_file().is_some() && inputs.iter().any(|path| *path == "-") {
            end = part.end_in_stdin();
        } else if inputs == ["-"] && part.line_end.is_none() && !matches.get_flag("VERBOSE") {
            // uutils reads no further than it must in a file that has a name.
            words.retain(|word| word != "-");
            words.push("/dev/stdin".into());
        }
    }
    let code = uu_head::uumain(words.into_iter());
    if let Some(end) = end {
        move_stdin_to(end);
    }
    code
}

fn move_stdin_to(position: u64) -> Option<u64> {
    seek_stdin(position.checked_signed_diff(seek_stdin(0)?)?)
}

impl Part {
    fn chosen(matches: &clap::ArgMatches) -> Option<Self> {
        let value = |id| matches.get_one::<String>(id).map(String::as_str);
        let text = value("BYTES").or(value("LINES")).unwrap_or("10");
        let line_end = if matches.get_flag("ZERO") { 0 } else { b'\n' };
        let digits = text.trim_start_matches(['-', '+']);
        Some(Self {
            // A leading zero would make it octal.
            count: digits
                .parse()
                .or_else(|_| parse_size_u64_max(digits))
                .ok()?,
            line_end: value("BYTES").is_none().then_some(line_end),
            is_all_but: text.starts_with('-'),
        })
    }

    /// The position after this part of stdin, which is a file, and is left where it was.
    fn end_in_stdin(&self) -> Option<u64> {
        let start = seek_stdin(0)?;
        let size = stdin_file()?.size.saturating_sub(start);
        let length = match self.line_end {
            None if self.is_all_but => Ok(size.saturating_sub(self.count)),
            None => Ok(size.min(self.count)),
            Some(line_end) => self.length_of_lines(line_end),
        };
        move_stdin_to(start)?;
        Some(start + length.ok()?)
    }

    fn length_of_lines(&self, line_end: u8) -> io::Result<u64> {
        let (mut input, mut length) = (stdin(BUFFER), 0);
        let (mut lines, mut held_back) = (0, VecDeque::new());
        while self.is_all_but || lines < self.count {
            match input.skip_until(line_end)? {
                0 => break,
                line => held_back.push_back(line as u64),
            }
            lines += 1;
            if !self.is_all_but || lines > self.count {
                length += held_back.pop_front().unwrap_or(0);
            }
        }
        Ok(length)
    }
}

/// Makes no file of an empty input, unless it was asked for a number of them.
pub fn split(mut words: Vec<OsString>) -> UResult<()> {
    if let Ok(matches) = uu_split::uu_app().try_get_matches_from(&words)
        && !matches.contains_id("number")
        && let Some(input) = matches.get_one::<OsString>("input")
    {
        let status = Status::of(Path::new(input), true).ok();
        let is_stream = status.is_some_and(|it| !it.is(S_IFREG) && !it.is(libc::S_IFDIR));
        if let Some(word) = words.iter_mut().find(|word| is_stream && *word == input) {
            // Make the stream stdin, the only input where a byte can be peeked and left for uutils.
            replace_stdin(File::open(input)?)?;
            *word = "-".into();
        }
        let is_empty = match is_stream || input == "-" {
            true => io::stdin().lock().fill_buf()?.is_empty(),
            false => status.is_some_and(|it| it.is(S_IFREG) && it.size() == 0),
        };
        if is_empty {
            return check_sizes(&matches);
        }
    }
    set_exit_code(uu_split::uumain(words.into_iter()));
    Ok(())
}

fn check_sizes(matches: &clap::ArgMatches) -> UResult<()> {
    for id in ["bytes", "line-bytes", "lines"] {
        if let Some(size) = matches.get_one::<String>(id)
            && !parse_size_u64_max(size).is_ok_and(|size| size > 0)
        {
            return crate::cli::fail(format!("invalid number of {id}: '{size}'"));
        }
    }
    Ok(())
}

fn replace_stdin(file: File) -> io::Result<()> {
    unsafe extern "C" {
        fn __wasilibc_fd_renumber(from: i32, to: i32) -> i32;
    }
    // SAFETY: the first descriptor is given up, and the second stays open.
    match unsafe { __wasilibc_fd_renumber(file.into_raw_fd(), libc::STDIN_FILENO) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
