//! The working directory, which each subshell keeps for itself.

use super::flags::Flags;
use crate::io::Directory;
use crate::state::variables::Variable;
use crate::state::{Exec, Shell, Unwind};

fn physical(path: &str) -> std::io::Result<String> {
    Ok(std::fs::canonicalize(path)?.to_string_lossy().into_owned())
}

pub fn enter(shell: &mut Shell, directory: &str) -> Exec<()> {
    let path = if directory.is_empty() {
        shell.cwd.clone()
    } else {
        shell.clean_path(directory)
    };
    if !shell
        .metadata(&path)
        .map_err(|error| Unwind::file(directory, &error))?
        .is_dir()
    {
        return Err(Unwind::failed(format!("{directory}: Not a directory")));
    }
    shell.directory = Directory::open(&path);
    shell.variables.set("PWD", &*path);
    *shell.variables.entry("OLDPWD") = Variable::exported(std::mem::replace(&mut shell.cwd, path));
    Ok(())
}

/// Where `CDPATH` finds `name`. A match on an empty entry gives None, as if `CDPATH` were unset.
fn search_cdpath(shell: &Shell, name: &str) -> Option<String> {
    if matches!(name.split('/').next(), Some("" | "." | "..")) {
        return None;
    }
    let paths = shell.variables.text("CDPATH")?.split(':');
    let mut paths = paths.map(|parent| match parent {
        "" => name.to_owned(),
        parent => format!("{parent}/{name}"),
    });
    let found = paths.find(|path| shell.metadata(path).is_ok_and(|it| it.is_dir()));
    found.filter(|path| path != name)
}

pub async fn cd(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "LP")?;
    let variable = |name| {
        shell
            .variables
            .text(name)
            .map(String::from)
            .ok_or_else(|| Unwind::failed(format!("{name} not set")))
    };
    let mut directory = match flags.operands {
        [] => variable("HOME")?,
        [only] if only == "-" => variable("OLDPWD")?,
        [only] => only.clone(),
        _ => return Err(Unwind::failed("too many arguments")),
    };
    let found = search_cdpath(shell, &directory);
    let prints = found.is_some() || flags.operands == ["-"];
    directory = found.unwrap_or(directory);
    if flags.last_of("LP") == Some('P') {
        directory =
            physical(&shell.path(&directory)).map_err(|error| Unwind::file(&directory, &error))?;
    }
    enter(shell, &directory)?;
    if prints {
        pwd(shell, "", &[]).await
    } else {
        Ok(0)
    }
}

pub async fn pwd(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let path = if Flags::parse(arguments, "LP")?.last_of("LP") == Some('P') {
        physical(&shell.cwd)?
    } else {
        shell.cwd.clone()
    };
    shell.print(&(path + "\n")).await
}

/// `pushd`, `popd` and `dirs`
pub async fn stack(shell: &mut Shell, name: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, if name == "dirs" { "clp" } else { "" })?;
    let old = shell.cwd.clone();
    match (name, flags.operands) {
        ("dirs", []) if flags.has('c') => {
            shell.directory_stack.clear();
            return Ok(0);
        }
        ("dirs", []) => {}
        (_, []) => {
            let top = shell
                .directory_stack
                .last()
                .cloned()
                .ok_or_else(|| Unwind::failed("directory stack empty"))?;
            enter(shell, &top)?;
            shell.directory_stack.pop();
        }
        ("pushd", [directory]) if !directory.starts_with('+') => enter(shell, directory)?,
        (_, [.., last]) => return Err(Unwind::usage(format!("{last}: unsupported argument"))),
    }
    if name == "pushd" {
        shell.directory_stack.push(old);
    }
    let directories = [&shell.cwd]
        .into_iter()
        .chain(shell.directory_stack.iter().rev());
    let home = shell.variables.text("HOME");
    let home = home.filter(|home| home.len() > 1 && !flags.has('l'));
    let shorten = |path: &String| match home.and_then(|home| path.strip_prefix(home)) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("~{rest}"),
        _ => path.clone(),
    };
    let directories: Vec<_> = directories.map(shorten).collect();
    shell
        .print(&(directories.join(if flags.has('p') { "\n" } else { " " }) + "\n"))
        .await
}
