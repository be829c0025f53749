//! `git remote`.

use crate::args::Args;
use crate::failure::Result;
use crate::output::text;
use crate::repo::Repo;

pub fn run(words: Vec<String>) -> Result {
    let (args, repo) = (Args::parse("remote", words, &["verbose|v"])?, Repo::open()?);
    match args.words()[..] {
        [] => {
            for name in repo.remotes()?.iter_bytes().map(text) {
                let remote = repo.find_remote(&name)?;
                let (fetch, push) = (text(remote.url_bytes()), remote.pushurl_bytes().map(text));
                match args.has("verbose") {
                    true => say!(
                        "{name}\t{fetch} (fetch)\n{name}\t{} (push)",
                        push.as_ref().unwrap_or(&fetch)
                    ),
                    false => say!("{name}"),
                }
            }
        }
        ["add", name, _] if repo.find_remote(name).is_ok() => {
            exit!(3, "error: remote {name} already exists.")
        }
        ["add", name, url] => drop(repo.remote(name, url)?),
        ["remove" | "rm" | "rename" | "get-url" | "set-url", name, ..]
            if repo.find_remote(name).is_err() =>
        {
            exit!(2, "error: No such remote: '{name}'")
        }
        ["remove" | "rm", name] => repo.remote_delete(name)?,
        ["rename", old, new] => drop(repo.remote_rename(old, new)?),
        ["get-url", name] => say!("{}", text(repo.find_remote(name)?.url_bytes())),
        ["set-url", name, url] => repo.remote_set_url(name, url)?,
        _ => unsupported!("git remote {}", args.words().join(" ")),
    }
    Ok(())
}
