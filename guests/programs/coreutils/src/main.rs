//! The coreutils of a cohab sandbox. The name that it was launched by picks the command.

use std::ffi::OsString;

use cohab_guest::program;
use write_errno as _;

type Uutil = fn(std::vec::IntoIter<OsString>) -> i32;

fn find_uutil(name: &str) -> Option<Uutil> {
    Some(match name {
        "base32" => uu_base32::uumain,
        "base64" => uu_base64::uumain,
        "basename" => uu_basename::uumain,
        "cat" => uu_cat::uumain,
        "cksum" => uu_cksum::uumain,
        "comm" => uu_comm::uumain,
        "cp" => uu_cp::uumain,
        "csplit" => uu_csplit::uumain,
        "cut" => uu_cut::uumain,
        "date" => uu_date::uumain,
        "dd" => uu_dd::uumain,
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
        "mkdir" => uu_mkdir::uumain,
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
        "sha256sum" => uu_sha256sum::uumain,
        "sha512sum" => uu_sha512sum::uumain,
        "shuf" => uu_shuf::uumain,
        "sort" => uu_sort::uumain,
        "split" => uu_split::uumain,
        "tac" => uu_tac::uumain,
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

fn main() {
    program::run(|| {
        let arguments: Vec<_> = std::env::args_os().collect();
        let name = uucore::util_name();
        let Some(uutil) = find_uutil(name) else {
            eprintln!("{name}: launch this program by the name of a command, such as ls");
            return 127;
        };
        if let Err(error) = uucore::locale::setup_localization(name) {
            eprintln!("{name}: {error}");
            return 1;
        }
        uutil(arguments.into_iter()) as u8
    })
}

/// Stands in for libc's `exit`, which would turn every nonzero code into 1.
#[unsafe(no_mangle)]
extern "C" fn __wrap_exit(code: i32) -> ! {
    program::exit(code as u8)
}
