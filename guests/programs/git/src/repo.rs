//! An open repository, as seen from the current directory.

use std::cell::OnceCell;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::{env, fs};

use git2::{Commit, ErrorCode, Oid, Repository, Signature};

use crate::failure::Result;
use crate::output::{Quoting, text};
use crate::{sandbox, settings};

pub struct Repo {
    git: Repository,
    /// The current directory relative to the top of the work tree: empty, or as in `src/`.
    pub prefix: String,
    abbreviation: OnceCell<usize>,
    quotes_path: OnceCell<Option<bool>>,
    aside: OnceCell<Vec<String>>,
}

impl Deref for Repo {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.git
    }
}

impl Repo {
    pub fn new(git: Repository) -> Result<Self> {
        settings::apply_overrides(&mut git.config()?)?;
        let here = env::current_dir()?.canonicalize()?;
        let below = git.workdir().and_then(|top| here.strip_prefix(top).ok());
        let names = below.into_iter().flatten();
        Ok(Self {
            prefix: names.map(|name| format!("{}/", name.display())).collect(),
            git,
            abbreviation: OnceCell::new(),
            quotes_path: OnceCell::new(),
            aside: OnceCell::new(),
        })
    }

    pub fn find() -> Result<Option<Self>> {
        match Repository::open_from_env() {
            Ok(git) => Self::new(git).map(Some),
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn open() -> Result<Self> {
        match Self::find()? {
            Some(repo) => Ok(repo),
            None => fatal!("not a git repository (or any of the parent directories): .git"),
        }
    }

    pub fn top(&self) -> Result<&Path> {
        match self.workdir() {
            Some(top) => Ok(top),
            None => fatal!("this operation must be run in a work tree"),
        }
    }

    pub fn on_disk(&self, path: &str) -> Result<PathBuf> {
        Ok(self.top()?.join(path))
    }

    /// The sandbox's directories in the work tree, which from now on are ignored.
    pub fn set_aside(&self) -> Result<&[String]> {
        if let Some(directories) = self.aside.get() {
            return Ok(directories);
        }
        let directories = sandbox::set_aside(self)?;
        Ok(self.aside.get_or_init(|| directories))
    }

    /// A path in the repository as the user would write it from the current directory.
    pub fn relative(&self, path: &str) -> String {
        let (mut rest, mut ups) = (path, String::new());
        for name in self.prefix.split_inclusive('/') {
            match rest.strip_prefix(name) {
                Some(below) if ups.is_empty() => rest = below,
                _ => ups += "../",
            }
        }
        Some(ups + rest)
            .filter(|way| !way.is_empty())
            .unwrap_or("./".into())
    }

    pub fn setting(&self, key: &str) -> Option<String> {
        self.config().and_then(|config| config.get_string(key)).ok()
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.config().and_then(|config| config.get_bool(key)).ok()
    }

    pub fn quoting(&self, nul: bool) -> Quoting {
        match self.quotes_path.get_or_init(|| self.flag("core.quotePath")) {
            _ if nul => Quoting::Nul,
            Some(false) => Quoting::Unicode,
            _ => Quoting::Ascii,
        }
    }

    /// None on a branch that has no commit yet.
    pub fn head_commit(&self) -> Result<Option<Commit<'_>>> {
        match self.head() {
            Ok(head) => Ok(Some(head.peel_to_commit()?)),
            Err(error) if error.code() == ErrorCode::UnbornBranch => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn head_tree(&self) -> Result<Option<Oid>> {
        Ok(self.head_commit()?.map(|commit| commit.tree_id()))
    }

    /// The full name of the current branch. None if HEAD is detached.
    pub fn head_ref(&self) -> Result<Option<String>> {
        Ok(self
            .find_reference("HEAD")?
            .symbolic_target_bytes()
            .map(text))
    }

    pub fn branch_name(&self) -> Result<Option<String>> {
        Ok(self.head_ref()?.map(|name| short_name(&name).to_owned()))
    }

    /// Moves the current branch, or a detached HEAD.
    pub fn move_head(&self, id: Oid, reflog: &str) -> Result {
        let name = self.head_ref()?.unwrap_or("HEAD".into());
        if self.refname_to_id(&name) == Ok(id) {
            return self.log_stay(reflog);
        }
        self.reference(&name, id, true, reflog)?;
        Ok(())
    }

    /// Adds a reflog entry for a move to the same commit. On a branch, git counts one in `HEAD@{n}`
    /// and libgit2 does not.
    pub fn log_stay(&self, message: &str) -> Result {
        if let (Some(head), Some(_)) = (self.head_commit()?, self.head_ref()?)
            && self.reference_has_log("HEAD")?
        {
            let anyone = |_| Signature::now("unknown", "unknown");
            let mut log = self.reflog("HEAD")?;
            log.append(head.id(), &self.committer().or_else(anyone)?, Some(message))?;
            log.write()?;
        }
        Ok(())
    }

    /// The other side of a merge that is under way.
    pub fn merge_head(&self) -> Option<Oid> {
        self.refname_to_id("MERGE_HEAD").ok()
    }

    pub fn save_original_head(&self) -> Result {
        if let Some(head) = self.head_commit()? {
            fs::write(self.path().join("ORIG_HEAD"), format!("{}\n", head.id()))?;
        }
        Ok(())
    }

    pub fn forget_merge(&self) -> Result {
        for name in ["MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG"] {
            let file = self.path().join(name);
            if file.exists() {
                fs::remove_file(file)?;
            }
        }
        Ok(())
    }

    pub fn author(&self) -> Result<Signature<'static>> {
        identity("Author", self.author_from_env())
    }

    pub fn committer(&self) -> Result<Signature<'static>> {
        identity("Committer", self.committer_from_env())
    }

    pub fn short(&self, id: Oid) -> String {
        self.abbreviate(id, *self.abbreviation.get_or_init(|| self.usual_length()))
    }

    /// At least `length` digits, and as many more as make it unique.
    pub fn abbreviate(&self, id: Oid, length: usize) -> String {
        let mut digits = id.to_string();
        let is_ambiguous = |length| {
            let found = self.odb().and_then(|odb| odb.exists_prefix(id, length));
            found.is_err_and(|error| error.code() == ErrorCode::Ambiguous)
        };
        let unique = (length.max(4)..digits.len()).find(|&length| !is_ambiguous(length));
        digits.truncate(unique.unwrap_or(digits.len()));
        digits
    }

    /// git's default grows with the number of packed objects.
    fn usual_length(&self) -> usize {
        if let Some(length) = self.setting("core.abbrev").and_then(|n| n.parse().ok()) {
            return length;
        }
        let count = |index: PathBuf| {
            // The last entry of the table that follows the header.
            let (mut file, mut count) = (fs::File::open(index).ok()?, [0; 4]);
            file.seek(SeekFrom::Start(8 + 255 * 4)).ok()?;
            file.read_exact(&mut count).ok()?;
            Some(u64::from(u32::from_be_bytes(count)))
        };
        let packs = fs::read_dir(self.commondir().join("objects/pack"));
        let files = packs
            .into_iter()
            .flatten()
            .flatten()
            .map(|file| file.path());
        let indexes = files.filter(|file| file.extension().is_some_and(|end| end == "idx"));
        let objects: u64 = indexes.filter_map(count).sum();
        (objects.max(1).ilog2() as usize + 1).div_ceil(2).max(7)
    }

    /// As in `1a2b3c4 Mend the parser`.
    pub fn one_line(&self, commit: &Commit) -> String {
        format!("{} {}", self.short(commit.id()), subject(commit))
    }
}

fn identity(
    role: &str,
    found: std::result::Result<Signature<'static>, git2::Error>,
) -> Result<Signature<'static>> {
    match found {
        Err(error) if error.code() == ErrorCode::NotFound => exit!(
            128,
            "{role} identity unknown\n\nSet one with\n\n  \
             git config --global user.email \"you@example.com\"\n  \
             git config --global user.name \"Your Name\"\n\nfatal: {}",
            error.message()
        ),
        other => Ok(other?),
    }
}

/// As in `Name <name@example.com>`.
pub fn person(who: &Signature) -> String {
    format!("{} <{}>", text(who.name_bytes()), text(who.email_bytes()))
}

pub fn subject(commit: &Commit) -> String {
    text(commit.summary_bytes().unwrap_or_default())
}

pub fn short_name(reference: &str) -> &str {
    let mut prefixes = ["refs/heads/", "refs/tags/", "refs/remotes/", "refs/"].iter();
    let short = prefixes.find_map(|prefix| reference.strip_prefix(prefix));
    short.unwrap_or(reference)
}
