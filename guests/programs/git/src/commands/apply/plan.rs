//! Works out every file's new content before any is written, so that a patch that fails changes
//! nothing.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use cohab_guest::modes;
use git2::{MergeFileInput, MergeFileOptions};

use super::hunks;
use super::parse::FilePatch;
use crate::args::Args;
use crate::changes;
use crate::failure::{Result, reason};
use crate::file::{EXECUTABLE, File, LINK, REGULAR, SUBMODULE};
use crate::output::text;
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::system::raw::{self, Form};
use crate::work_tree::{self, Edits, Target, parents};

#[derive(Clone)]
struct Content {
    mode: u32,
    bytes: Vec<u8>,
}

pub struct Plan<'a> {
    repo: Option<&'a Repo>,
    args: &'a Args,
    top: PathBuf,
    target: Target,
    /// The files that differ from the index, when both are to be patched.
    dirty: HashSet<String>,
    /// The files that the patches have yet to rename, whose names are free for others.
    renamed: HashSet<String>,
    /// The files in `renamed` whose name another file has already taken.
    taken: HashSet<String>,
    /// None deletes the file.
    results: BTreeMap<String, Option<Content>>,
    /// The results of the input files before this one.
    earlier: BTreeMap<String, Option<Content>>,
    rejects: Vec<(String, Vec<u8>)>,
    /// The base, ours and theirs of each merge that `--3way` could not finish.
    conflicts: BTreeMap<String, [Vec<u8>; 3]>,
    pub is_clean: bool,
}

impl<'a> Plan<'a> {
    pub fn new(repo: Option<&'a Repo>, args: &'a Args) -> Result<Self> {
        let target = match args.has("index") || args.has("3way") {
            _ if args.has("cached") => Target::Index,
            true => Target::Both,
            false => Target::Files,
        };
        let unstaged = repo
            .filter(|_| target == Target::Both)
            .map(|r| changes::unstaged(r, &Pathspec::default()));
        let unstaged = unstaged.transpose()?.unwrap_or_default();
        Ok(Self {
            repo,
            args,
            top: repo
                .and_then(|repo| repo.workdir())
                .unwrap_or(Path::new("."))
                .to_owned(),
            target,
            dirty: unstaged
                .iter()
                .map(|change| change.path().to_owned())
                .collect(),
            renamed: HashSet::new(),
            results: BTreeMap::new(),
            taken: HashSet::new(),
            earlier: BTreeMap::new(),
            rejects: Vec::new(),
            conflicts: BTreeMap::new(),
            is_clean: true,
        })
    }

    fn check_path(&self, path: &str) -> Result {
        if !work_tree::is_valid(path) {
            exit!(128, "error: invalid path '{path}'");
        }
        let is_link = |parent| match self.results.get(parent) {
            Some(planned) => planned.as_ref().is_some_and(|content| content.mode == LINK),
            None => self.target != Target::Index && self.top.join(parent).is_symlink(),
        };
        if parents(path).any(is_link) {
            error!("affected file '{path}' is beyond a symbolic link");
        }
        Ok(())
    }

    /// What `path` holds after the patches so far.
    fn read(&self, path: &str, keeps_crlf: bool) -> Result<Option<Content>> {
        self.check_path(path)?;
        match self.results.get(path) {
            Some(planned) => Ok(planned.clone()),
            None => self.read_original(path, keeps_crlf),
        }
    }

    /// Reads the file that a patch applies to. For a copy or a swap, that is the file as it was
    /// before this input file's patches.
    fn read_old(&self, patch: &FilePatch, from: &str) -> Result<Option<Content>> {
        let is_swap = patch.source().is_some() && self.taken.contains(from);
        match self.earlier.get(from) {
            _ if !patch.is_copy && !is_swap => self.read(from, patch.expects_crlf()),
            Some(content) => Ok(content.clone()),
            None => self.read_original(from, patch.expects_crlf()),
        }
    }

    fn read_original(&self, path: &str, keeps_crlf: bool) -> Result<Option<Content>> {
        self.check_path(path)?;
        let place = self.top.join(path);
        let on_disk = File::from_disk(path, &place)
            .ok()
            .filter(|file| file.mode == LINK || !place.is_dir());
        let file = match self.repo.filter(|_| self.target != Target::Files) {
            None => on_disk,
            Some(repo) => {
                let entry = repo.index()?.get_path(Path::new(path), 0);
                if self.target == Target::Both
                    && (self.dirty.contains(path) || entry.is_none() && on_disk.is_some())
                {
                    error!("{path}: does not match index");
                }
                entry.as_ref().map(File::from_entry)
            }
        };
        let read = |file: File| match file.is_on_disk && file.mode != LINK && keeps_crlf {
            true => Ok(Content {
                mode: file.mode,
                bytes: fs::read(&place)?,
            }),
            false => Ok(Content {
                mode: file.mode,
                bytes: file.read(self.repo)?,
            }),
        };
        file.map(read).transpose()
    }

    /// Comes before the patches of each input file are added.
    pub fn begin(&mut self, patches: &[FilePatch]) {
        let renames = patches.iter().filter(|patch| !patch.is_copy);
        self.renamed = renames
            .filter_map(FilePatch::source)
            .map(str::to_owned)
            .collect();
        self.taken.clear();
        self.earlier = self.results.clone();
    }

    pub fn add(&mut self, patch: &FilePatch) -> Result {
        let path = patch.path();
        if self.args.has("verbose") || self.args.has("reject") {
            note!("Checking patch {path}...");
        }
        let empty = Content {
            mode: REGULAR,
            bytes: Vec::new(),
        };
        // Without git's headers, a new file may show only in having no old lines.
        let may_be_new = matches!(&patch.hunks()[..], [only] if only.old_range().end() == 0);
        let old = match &patch.from {
            None => empty,
            Some(from) => match self.read_old(patch, from)? {
                Some(content) => content,
                None if may_be_new => empty,
                None => error!("{from}: No such file or directory"),
            },
        };
        let is_freed = self.renamed.contains(path) && !self.taken.contains(path);
        if patch.to.is_some()
            && patch.to != patch.from
            && self.read(path, true)?.is_some()
            && !is_freed
        {
            error!("{path}: already exists in working directory");
        }
        let mode = patch.mode.unwrap_or(old.mode);
        if mode == SUBMODULE {
            unsupported!("a patch to the submodule {path}");
        }
        let bytes = self.patched(patch, &old.bytes)?;
        if patch.to.is_none() && !bytes.is_empty() {
            error!("removal patch leaves file contents in {path}");
        }
        if let Some(from) = patch.from.clone().filter(|_| !patch.is_copy) {
            // In a swap, another file has already taken the name.
            if patch.source().is_none() || !self.taken.contains(&from) {
                self.renamed.remove(&from);
                self.results.insert(from, None);
            }
        }
        if patch.to != patch.from && is_freed {
            self.taken.insert(path.to_owned());
        }
        self.results.extend(
            patch
                .to
                .clone()
                .map(|to| (to, Some(Content { mode, bytes }))),
        );
        Ok(())
    }

    fn patched(&mut self, patch: &FilePatch, old: &[u8]) -> Result<Vec<u8>> {
        let path = patch.path();
        if let Some(binary) = patch.body.as_binary() {
            let id = git2::Oid::hash_object(git2::ObjectType::Blob, old)?.to_string();
            if patch.from.is_some() && patch.base.as_ref().is_none_or(|base| !id.starts_with(base))
            {
                error!("the binary patch was not made for this version of '{path}'");
            }
            return match if self.args.has("reverse") {
                binary.apply_reverse(old)
            } else {
                binary.apply(old)
            } {
                Ok(new) => Ok(new),
                Err(_) if patch.to.is_none() => Ok(Vec::new()),
                Err(cause) => error!("cannot apply binary patch to '{path}': {cause}"),
            };
        }
        let all = &patch.hunks();
        let (new, failed) = hunks::apply(self.args, old, all);
        let Some(first) = failed.first() else {
            return Ok(new);
        };
        let repo = self
            .repo
            .filter(|_| self.args.has("3way") && patch.to.is_some());
        let base = repo
            .zip(patch.base.as_ref())
            .and_then(|(repo, id)| repo.revparse_single(id).ok()?.into_blob().ok());
        if let Some(base) = base
            && let (theirs, failed) = hunks::apply(self.args, base.content(), all)
            && failed.is_empty()
        {
            return self.merge(path, [base.content().to_vec(), old.to_vec(), theirs]);
        }
        if !self.args.has("reject") {
            let line = all[*first].old_range().start();
            error!("patch failed: {path}:{line}\nerror: {path}: patch does not apply");
        }
        let mut rejected = format!("diff a/{path} b/{path}\t(rejected hunks)\n").into_bytes();
        for index in failed {
            note!("Rejected hunk #{}.", index + 1);
            rejected.extend(hunks::format(&all[index]));
        }
        self.rejects.push((format!("{path}.rej"), rejected));
        self.is_clean = false;
        Ok(new)
    }

    fn merge(&mut self, path: &str, sides: [Vec<u8>; 3]) -> Result<Vec<u8>> {
        let mut inputs = [(); 3].map(|()| MergeFileInput::new());
        for (input, side) in inputs.iter_mut().zip(&sides) {
            input.content(side);
        }
        let mut options = MergeFileOptions::new();
        options.our_label("ours")?.their_label("theirs")?;
        let merged = git2::merge_file(&inputs[0], &inputs[1], &inputs[2], Some(&mut options))?;
        if !merged.is_automergeable() {
            self.conflicts.insert(path.to_owned(), sides.clone());
            self.is_clean = false;
        }
        Ok(merged.content().to_vec())
    }

    pub fn write(&self) -> Result {
        if let Some(repo) = self.repo.filter(|_| self.target != Target::Files) {
            self.write_through_index(repo)?;
        } else {
            let prefix = self.repo.map_or("", |repo| &repo.prefix);
            for (path, _) in self.results.iter().filter(|(_, content)| content.is_none()) {
                work_tree::delete(&self.top, prefix, path)?;
            }
            for (path, content) in &self.results {
                let Some(mut content) = content.clone() else {
                    continue;
                };
                if let Some(repo) = self.repo.filter(|_| content.mode != LINK) {
                    content.bytes = raw::convert(repo, path, content.bytes, Form::OnDisk)?;
                }
                self.write_file(path, &content)?;
            }
        }
        for (path, bytes) in &self.rejects {
            self.write_file(
                path,
                &Content {
                    mode: REGULAR,
                    bytes: bytes.clone(),
                },
            )?;
        }
        if self.args.has("verbose") || self.args.has("3way") {
            for path in self.results.keys() {
                let how = if self.conflicts.contains_key(path) {
                    "with conflicts"
                } else {
                    "cleanly"
                };
                note!("Applied patch to '{path}' {how}.");
            }
        }
        Ok(())
    }

    fn write_through_index(&self, repo: &Repo) -> Result {
        let mut edits = Edits::new();
        for (path, content) in &self.results {
            let store = |new: &Content| {
                repo.blob(&new.bytes)
                    .map(|id| File::stored(path.clone(), new.mode, id))
            };
            edits.insert(path.clone(), content.as_ref().map(store).transpose()?);
        }
        work_tree::apply(repo, &edits, self.target)?;
        let mut index = repo.index()?;
        for (path, sides) in &self.conflicts {
            let Some(Some(file)) = edits.get(path) else {
                continue;
            };
            index.remove(Path::new(path), 0)?;
            for (stage, side) in (1..).zip(sides) {
                let mut entry = File {
                    id: repo.blob(side)?,
                    ..file.clone()
                }
                .to_entry();
                entry.flags = stage << 12;
                index.add(&entry)?;
            }
        }
        Ok(index.write()?)
    }

    /// Through a new file, so that a full disk loses nothing.
    fn write_file(&self, path: &str, content: &Content) -> Result {
        let (place, draft) = (
            self.top.join(path),
            self.top.join(format!("{path}.git-apply~")),
        );
        let write = || {
            fs::create_dir_all(place.parent().unwrap_or(&self.top))?;
            if content.mode == LINK {
                #[expect(deprecated, reason = "its replacement is not stable on WASI")]
                fs::soft_link(text(&content.bytes), &draft)?;
            } else {
                std::io::Write::write_all(&mut fs::File::create_new(&draft)?, &content.bytes)?;
            }
            if content.mode == EXECUTABLE {
                modes::set(&draft, 0o777 & !modes::umask())?;
            }
            fs::rename(&draft, &place)
        };
        let Err(error) = write() else { return Ok(()) };
        if error.kind() != std::io::ErrorKind::AlreadyExists {
            let _ = fs::remove_file(&draft);
        }
        exit!(
            128,
            "error: unable to write file '{path}': {}",
            reason(&error)
        );
    }
}
