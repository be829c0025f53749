//! Fast paths for `cat` and `head`.

use crate::io::{CHUNK, Input};
use crate::state::{Exec, Shell, Unwind};

/// Plain `cat` is built in because it is the commonest command. With options, coreutils runs it.
pub async fn cat(shell: &mut Shell, name: &str, arguments: &[String]) -> Exec {
    if arguments
        .iter()
        .any(|argument| argument.len() > 1 && argument.starts_with('-'))
    {
        return shell.launch(name, arguments).await;
    }
    let stdin = ["-".to_owned()];
    let mut status = 0;
    for path in if arguments.is_empty() {
        &stdin
    } else {
        arguments
    } {
        let result = async {
            let input = shell.open_input(if path == "-" { "/dev/stdin" } else { path })?;
            if let Some(output) = shell.fds.output(1)?.file()
                && input.has_more_of(&output)
            {
                return Err(Unwind::failed(format!("{path}: input file is output file")));
            }
            copy_lines(shell, &input, path, None).await
        };
        status |= complain_as(shell, name, result.await).await?;
    }
    Ok(status)
}

/// `head` of stdin. It seeks back, so that the rest of a file is left for the next command.
pub async fn head(shell: &mut Shell, name: &str, arguments: &[String]) -> Exec {
    let count = match arguments {
        [] => Some("10"),
        [option] => option.strip_prefix("-n").or(option.strip_prefix('-')),
        [option, count] if option == "-n" => Some(count.as_str()),
        _ => None,
    };
    match count.and_then(|count| count.parse().ok()) {
        Some(count) => {
            copy_lines(shell, &*shell.fds.input(0)?, "standard input", Some(count)).await
        }
        None => shell.launch(name, arguments).await,
    }
}

async fn copy_lines(shell: &Shell, input: &Input, name: &str, mut lines: Option<u64>) -> Exec {
    let output = shell.fds.output(1)?;
    while lines != Some(0) {
        let bytes = input
            .read(CHUNK)
            .await
            .map_err(|error| Unwind::file(name, &error))?;
        if bytes.is_empty() {
            break;
        }
        let last_newline = lines.as_mut().and_then(|lines| {
            bytes.iter().position(|&byte| {
                *lines -= u64::from(byte == b'\n');
                *lines == 0
            })
        });
        let length = last_newline.map_or(bytes.len(), |index| index + 1);
        input.rewind(bytes.len() - length);
        // On a broken pipe, give the status of a program killed by SIGPIPE. The shell goes on.
        match output.write(&bytes[..length]).await {
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => return Ok(141),
            written => written?,
        }
    }
    Ok(0)
}

/// Reports a failure the way the program would, and gives its status.
async fn complain_as(shell: &Shell, name: &str, result: Exec) -> Exec {
    let Err(Unwind::Failed(status, message)) = result else {
        return result;
    };
    shell.print_error(&format!("{name}: {message}\n")).await;
    Ok(status)
}
