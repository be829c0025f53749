//! The checksum commands that differ from `sha512sum` only in their algorithm.

use uu_checksum_common::{
    standalone_checksum_app, standalone_checksum_app_with_length, standalone_main,
    standalone_with_length_main,
};
use uucore::checksum::{self, AlgoKind};
use uucore::error::UResult;

use crate::cli::fail;

pub fn run() -> UResult<()> {
    // Their messages are the same.
    uucore::locale::setup_localization("sha512sum").or_else(fail)?;
    let name = uucore::util_name();
    let about = "Print or check checksums".to_owned();
    let usage = format!("{name} [OPTIONS] [FILE]...");
    let arguments = std::env::args_os();
    let algorithm = match name {
        "sha224sum" => AlgoKind::Sha224,
        "sha384sum" => AlgoKind::Sha384,
        _ => {
            let command = standalone_checksum_app_with_length(about, usage).name(name);
            return standalone_with_length_main(AlgoKind::Blake2b, command, arguments, |bits| {
                checksum::parse_blake_length(AlgoKind::Blake2b, checksum::BlakeLength::String(bits))
            });
        }
    };
    standalone_main(
        algorithm,
        standalone_checksum_app(about, usage).name(name),
        arguments,
    )
}
