//! Measures the files that a message lists, and writes the figures to `$RESULTS`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};

use cohab_guest::Answer;
use serde::{Deserialize, Serialize};

use crate::environment::variable;

#[derive(Deserialize, Serialize)]
pub struct Measurement {
    pub path: String,
    pub bytes: u64,
    /// None in a binary file, which is one with a NUL byte.
    pub lines: Option<u64>,
}

pub fn measure_all(paths: &str) -> Answer {
    let measurements = serde_json::from_str::<Vec<String>>(paths)?
        .iter()
        .map(|path| measure(path).map_err(|error| format!("cannot read {path}: {error}")))
        .collect::<Result<Vec<_>, _>>()?;
    let results = variable("RESULTS")?;
    fs::write(&results, serde_json::to_vec_pretty(&measurements)?)?;
    Ok(format!(
        "measured {} files into {results}",
        measurements.len()
    ))
}

fn measure(path: &str) -> io::Result<Measurement> {
    let mut file = BufReader::with_capacity(64 * 1024, File::open(path)?);
    let (mut bytes, mut line_ends, mut is_binary, mut is_mid_line) = (0, 0, false, false);
    while let chunk @ [.., last] = file.fill_buf()? {
        line_ends += chunk.iter().filter(|&&byte| byte == b'\n').count() as u64;
        is_binary |= chunk.contains(&0);
        is_mid_line = *last != b'\n';
        let length = chunk.len();
        bytes += length as u64;
        file.consume(length);
    }
    Ok(Measurement {
        path: path.into(),
        bytes,
        lines: (!is_binary).then_some(line_ends + u64::from(is_mid_line)),
    })
}
