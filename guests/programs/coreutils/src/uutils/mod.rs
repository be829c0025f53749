//! Runs the commands of uutils, and makes up for what they leave out on WASI.

mod inputs;
mod options;

use std::ffi::OsString;
use std::io::{self, BufRead};

use cohab_guest::{modes, stdio};
use uucore::error::{UResult, set_exit_code};

use crate::cli::fail;
use crate::{lines, listing};

type Uutil = fn(std::vec::IntoIter<OsString>) -> i32;

fn find(name: &str) -> Option<Uutil> {
    Some(match name {
        "b2sum" => uu_b2sum::uumain,
        "base32" => uu_base32::uumain,
        "base64" => uu_base64::uumain,
        "basename" => uu_basename::uumain,
        "cat" => |words| inputs::cat(words.collect()),
        "cksum" => uu_cksum::uumain,
        "comm" => uu_comm::uumain,
        "csplit" => uu_csplit::uumain,
        "cut" => uu_cut::uumain,
        "date" => uu_date::uumain,
        "dirname" => uu_dirname::uumain,
        "expand" => uu_expand::uumain,
        "expr" => uu_expr::uumain,
        "factor" => uu_factor::uumain,
        "fmt" => uu_fmt::uumain,
        "fold" => uu_fold::uumain,
        "head" => |words| inputs::head(words.collect()),
        "join" => uu_join::uumain,
        "ln" => uu_ln::uumain,
        "ls" => uu_ls::uumain,
        "md5sum" => uu_md5sum::uumain,
        "mktemp" => uu_mktemp::uumain,
        "mv" => uu_mv::uumain,
        "nl" => uu_nl::uumain,
        "numfmt" => uu_numfmt::uumain,
        "od" => uu_od::uumain,
        "paste" => uu_paste::uumain,
        "printenv" => uu_printenv::uumain,
        "readlink" => uu_readlink::uumain,
        "realpath" => uu_realpath::uumain,
        "rm" => uu_rm::uumain,
        "rmdir" => uu_rmdir::uumain,
        "seq" => uu_seq::uumain,
        "sha1sum" => uu_sha1sum::uumain,
        "sha224sum" => uu_sha224sum::uumain,
        "sha256sum" => uu_sha256sum::uumain,
        "sha384sum" => uu_sha384sum::uumain,
        "sha512sum" => uu_sha512sum::uumain,
        "shuf" => uu_shuf::uumain,
        "split" => uu_split::uumain,
        "tail" => uu_tail::uumain,
        "tee" => uu_tee::uumain,
        "touch" => uu_touch::uumain,
        "tr" => uu_tr::uumain,
        "truncate" => uu_truncate::uumain,
        "tsort" => uu_tsort::uumain,
        "uname" => uu_uname::uumain,
        "unexpand" => uu_unexpand::uumain,
        "uniq" => uu_uniq::uumain,
        "unlink" => uu_unlink::uumain,
        "wc" => uu_wc::uumain,
        "yes" => uu_yes::uumain,
        _ => return None,
    })
}

pub fn run(name: &str) -> UResult<()> {
    let Some(uutil) = find(name) else {
        return fail("launch this program by the name of a command, such as ls");
    };
    uucore::locale::setup_localization(name).or_else(fail)?;
    let mut words: Vec<_> = std::env::args_os().collect();
    match name {
        "fold" => words = options::spell_out(words, &uu_fold::uu_app(), None),
        "split" => words = options::spell_out(words, &uu_split::uu_app(), Some("-l")),
        "uniq" => words = options::spell_out(words, &uu_uniq::uu_app(), None),
        _ => {}
    }
    options::refuse_unsupported(name, &words)?;
    match name {
        "ls" if let Some(result) = listing::with_details() => return result,
        "mktemp" => modes::set_umask(modes::umask() | 0o077),
        "split" => return inputs::split(words),
        "tail"
            if let Ok(settings) = uu_tail::args::parse_args(words.iter().cloned())
                && settings.follow.is_some()
                && (!settings.has_only_stdin() || stdio::stdin_file().is_some()) =>
        {
            return lines::follow(&settings);
        }
        _ => {}
    }
    let may_ask = matches!(name, "ln" | "mv" | "rm");
    let start = may_ask.then(|| stdio::seek_stdin(0)).flatten();
    set_exit_code(uutil(words.into_iter()));
    // If prompts were answered from a file, leave the unused answers for the next command.
    if start.is_some() && stdio::seek_stdin(0) != start {
        stdio::unread(io::stdin().lock().fill_buf()?.len());
    }
    Ok(())
}
