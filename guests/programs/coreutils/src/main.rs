//! The coreutils of a cohab sandbox. The name that it was launched by picks the command.

mod bc;
mod bytes;
mod cli;
mod copy;
mod files;
mod filters;
mod getopt;
mod iconv;
mod inspect;
mod lines;
mod listing;
mod sandbox;
mod sort;
mod status;
mod wrapped_calls;

use std::ffi::OsString;

use cohab_guest::program;
use libc_fixes as _;
use uucore::error::{UResult, get_exit_code, set_exit_code};

type Uutil = fn(std::vec::IntoIter<OsString>) -> i32;

fn find_uutil(name: &str) -> Option<Uutil> {
    Some(match name {
        "b2sum" => uu_b2sum::uumain,
        "base32" => uu_base32::uumain,
        "base64" => uu_base64::uumain,
        "basename" => uu_basename::uumain,
        "cat" => uu_cat::uumain,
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
        "head" => uu_head::uumain,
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
        "wc" => uu_wc::uumain,
        "yes" => uu_yes::uumain,
        _ => return None,
    })
}

/// What uutils lacks or gets wrong on WASI.
fn find_own(name: &str) -> Option<fn() -> UResult<()>> {
    Some(match name {
        "ask" => sandbox::ask,
        "bc" => bc::run,
        "iconv" => iconv::run,
        "column" => lines::column,
        "cp" => copy::cp,
        "dd" => bytes::dd,
        "du" => inspect::du,
        "envsubst" => filters::envsubst,
        "getopt" => getopt::run,
        "hexdump" => bytes::hexdump,
        "hostname" | "id" | "nproc" | "whoami" => sandbox::describe,
        "install" => copy::install,
        "less" | "more" => filters::page,
        "mkdir" => files::mkdir,
        "rev" => lines::rev,
        "sort" => sort::run,
        "stat" => inspect::stat,
        "strings" => filters::strings,
        "sync" => files::sync,
        "tac" => lines::tac,
        "tree" => inspect::tree,
        "unlink" => copy::unlink,
        "xxd" => bytes::xxd,
        _ => return None,
    })
}

fn run(name: &str) -> UResult<()> {
    if let Some(command) = find_own(name) {
        return command();
    }
    let Some(uutil) = find_uutil(name) else {
        return cli::fail("launch this program by the name of a command, such as ls");
    };
    uucore::locale::setup_localization(name).or_else(cli::fail)?;
    let arguments = || std::env::args_os().collect::<Vec<_>>().into_iter();
    if name == "ls"
        && let Some(result) = listing::with_details()
    {
        return result;
    }
    if name == "tail"
        && let Ok(settings) = uu_tail::args::parse_args(arguments())
        && settings.follow.is_some()
        && !settings.has_only_stdin()
    {
        return lines::follow(&settings);
    }
    set_exit_code(uutil(arguments()));
    Ok(())
}

fn main() {
    program::run(|| {
        if let Err(error) = run(uucore::util_name()) {
            set_exit_code(error.code());
            if !error.to_string().is_empty() {
                uucore::show_error!("{error}");
            }
        }
        get_exit_code() as u8
    })
}
