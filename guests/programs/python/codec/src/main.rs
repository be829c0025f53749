//! Runs the compressor or decompressor that its arguments describe, one step for each request.
//!
//! A request is a header and the input, and a reply is a header and the output. A header is three
//! little-endian `u32`, of which the last counts the bytes that follow.
//!
//! | | First | Second |
//! |---|---|---|
//! | Request | 1 if the input ends here | The room for output |
//! | Reply | An `Outcome` | How much input was used |

mod coder;
mod filters;

use std::io::{self, Read, Write};

use coder::Coder;

fn read_number(input: &mut impl Read) -> io::Result<usize> {
    let mut bytes = [0; 4];
    input.read_exact(&mut bytes)?;
    Ok(u32::from_le_bytes(bytes) as usize)
}

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let mut coder = Coder::new(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
    let (mut requests, mut replies) = (io::stdin().lock(), io::stdout().lock());
    let (mut input, mut output) = (Vec::new(), Vec::new());
    while let Ok(finish) = read_number(&mut requests) {
        output.resize(read_number(&mut requests)?, 0);
        input.resize(read_number(&mut requests)?, 0);
        requests.read_exact(&mut input)?;
        let (outcome, used, made) = match &mut coder {
            Ok(coder) => coder.step(&input, &mut output, finish == 1),
            Err(refusal) => (*refusal, 0, 0),
        };
        let header = [outcome as u32, used as u32, made as u32].map(u32::to_le_bytes);
        replies.write_all(header.as_flattened())?;
        replies.write_all(&output[..made])?;
        replies.flush()?;
    }
    Ok(())
}
