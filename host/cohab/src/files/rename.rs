//! Renaming. That takes more than one call for a directory that was there at the start: the journal
//! must be told what it held, and an overlay cannot move one that came from the image.

use std::cell::OnceCell;

use rustix::fs::AtFlags;
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::access::{ExclusivePermit, FileAccess, WritePermit};
use super::attributes::copy_attributes;
use super::copy::{Staging, Style, copy_contents_of};
use super::dir::Dir;
use super::entries::check_same_volume;
use super::error::FileResult;
use super::journal::inventory;
use super::metadata::FileKind;
use super::path::GuestPath;
use super::resolve::{Entry, Place};
use super::sys::{self, DeferredFree};
use super::walk;
use crate::events::Record;

/// A path, and the directory that it starts from.
type At<'a> = (&'a Dir, &'a str);

#[derive(PartialEq)]
enum Attempt {
    Done,
    /// Nothing was done, because the directory's contents must first be listed for the journal.
    NeedsContents,
    /// Nothing was done, because the directory came from the image and must be copied instead.
    NeedsCopy,
}

/// What has been prepared for renaming a directory.
#[derive(Clone, Copy, Default)]
struct Prepared<'a> {
    /// All that it holds, parents first.
    contents: Option<&'a [(GuestPath, FileKind)]>,
    /// A copy, in the new parent, to rename in its place.
    copy: Option<&'a Staging>,
}

impl FileAccess {
    pub async fn move_entry(&self, from: At<'_>, to: At<'_>) -> FileResult<()> {
        {
            let permit = self.permit().await;
            let (mut old, mut new) = self.movable(from, to)?;
            if permit.try_move(&mut old, &mut new, Prepared::default())? == Attempt::Done {
                return Ok(());
            }
        }
        let own = |(dir, path): At<'_>| (dir.clone(), path.to_owned());
        let (from, to) = (own(from), own(to));
        let moved = self.exclusively(move |permit, cancel| {
            permit.move_tree((&from.0, &from.1), (&to.0, &to.1), cancel)
        });
        moved.await?
    }

    fn movable(&self, from: At<'_>, to: At<'_>) -> FileResult<(Entry, Entry)> {
        let old = self.files().locate(from.0, from.1)?;
        match (old, self.files().locate(to.0, to.1)?) {
            (Place::Entry(old), Place::Entry(new)) => {
                check_same_volume(&old, &new)?;
                new.parent.check_writable()?;
                Ok((old, new))
            }
            (Place::Device(_), _) | (_, Place::Device(_)) => Err(Errno::PERM.into()),
            _ => Err(Errno::BUSY.into()),
        }
    }
}

impl ExclusivePermit<'_> {
    fn move_tree(&self, from: At<'_>, to: At<'_>, cancel: &CancellationToken) -> FileResult<()> {
        let (mut old, mut new) = self.movable(from, to)?;
        old.update_path()?;
        let (mut prepared, contents) = (Prepared::default(), OnceCell::new());
        let dir = loop {
            let attempt = self.try_move(&mut old, &mut new, prepared)?;
            if attempt == Attempt::Done {
                return Ok(());
            }
            let dir = sys::open_dir(old.dir()?, old.name())?;
            if attempt == Attempt::NeedsCopy {
                break dir;
            }
            let found = inventory(dir, &old.path, cancel)?;
            prepared.contents = Some(contents.get_or_init(|| found));
        };
        // The copy is made of hard links, and the original is deleted only once the copy is in
        // place.
        let copy = Staging::create(new.dir()?)?;
        copy_contents_of(dir.clone(), copy.dir.clone(), Style::Linked, cancel)?;
        copy_attributes(&dir, &copy.dir, ".".as_ref())?;
        prepared.copy = Some(&copy);
        self.try_move(&mut old, &mut new, prepared)?;
        copy.keep();
        walk::empty(dir)?;
        sys::remove(&old.dir()?, old.name(), AtFlags::REMOVEDIR)?;
        if let Some(recount) = self.files().recount() {
            recount.run(self.ledger());
        }
        Ok(())
    }
}

impl WritePermit<'_> {
    fn try_move(
        &self,
        old: &mut Entry,
        new: &mut Entry,
        prepared: Prepared<'_>,
    ) -> FileResult<Attempt> {
        let (ledger, old_dir) = (self.ledger(), old.dir()?);
        let records = &mut ledger.lock();
        old.update_path()?;
        new.update_path()?;
        let volume = &old.parent.volume;
        let moved = sys::lookup(&old_dir, old.name())?.ok_or(Errno::NOENT)?;
        if !moved.is_dir() && (old.wants_dir || new.wants_dir) {
            return Err(Errno::NOTDIR.into());
        }
        let is_original = volume.is_workspace() && records.journal.is_untouched(&old.path);
        if moved.is_dir() && is_original && prepared.contents.is_none() {
            return Ok(Attempt::NeedsContents);
        }
        let new_dir = self.put_on_disk(records, &new.parent)?;
        let replaced = sys::lookup(&new_dir, new.name())?;
        let _blocks = DeferredFree::entry(&new_dir, new.name(), replaced.as_ref());
        if replaced.is_none() {
            self.check_room_for_a_name()?;
        }
        let source = match prepared.copy {
            None => (&old_dir, old.name().as_ref()),
            Some(copy) => (&new_dir, copy.name.as_ref()),
        };
        let rename = || sys::rename(source, (&new_dir, new.name().as_ref()));
        let renamed = if sys::status(&old_dir)?.id == sys::status(&new_dir)?.id {
            ledger.changing(&new_dir, rename)
        } else {
            ledger.changing(&old_dir, || ledger.changing(&new_dir, rename))
        };
        match (renamed, prepared.copy) {
            (Err(Errno::XDEV), None) if volume.is_overlay() && moved.is_dir() => {
                return Ok(Attempt::NeedsCopy);
            }
            (renamed, _) => renamed?,
        }
        ledger.count_name_change(records);
        if moved.is_dir() {
            volume.count_dir_move();
        }
        match &replaced {
            // Both names were links to the same file, so the rename did nothing.
            Some(replaced) if replaced.id == moved.id => return Ok(Attempt::Done),
            Some(replaced) => ledger.removed(records, replaced),
            None => {}
        }
        if volume.is_workspace() {
            // In reverse, because the journal must be told of a directory after its contents.
            for (path, kind) in prepared.contents.unwrap_or_default().iter().rev() {
                records.journal.note_removal(path, *kind);
            }
            records.journal.note_removal(&old.path, moved.kind());
            let was = replaced.map(|status| status.kind());
            records.journal.note(&new.path, was);
        }
        self.recorder().emit(|| Record::FileRename {
            from: old.path.to_string(),
            to: new.path.to_string(),
        });
        Ok(Attempt::Done)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::events::EventLog;
    use crate::files::layout::{Layout, Workspace};
    use crate::files::shared::Files;
    use crate::limits::Limits;

    #[tokio::test]
    async fn files_that_came_and_went_leave_no_notes_when_their_directory_moves() {
        let work = tempfile::tempdir().unwrap();
        std::fs::create_dir(work.path().join("original")).unwrap();
        let layout = Layout {
            workspace: Workspace::InPlace(work.path().into()),
            mounts: Vec::new(),
        };
        let files = Files::create(&layout, &Limits::default()).await.unwrap();
        let log = EventLog::new("sandbox".into()).recorder(None);
        let (root, access) = (
            files.root(),
            FileAccess::new(files.clone(), Arc::new(()), log),
        );

        access.create_dir("original/new").await.unwrap();
        access.rename("original", "a").await.unwrap();
        let stale = files.find_dir(&root, "a").unwrap();
        access.rename("a", "b").await.unwrap();
        let permit = access.permit().await;
        permit.remove_dir(&stale, "new").unwrap();
        permit.make_dir(&stale, "x").unwrap();
        permit.remove_dir(&root, "b/x").unwrap();

        let mut paths = files.ledger.lock().journal.noted_paths();
        paths.sort();
        assert_eq!(paths, ["/b", "/original"]);
    }
}
