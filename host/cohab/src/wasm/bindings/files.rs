//! What guests need of files beyond WASI: modes, and the files behind streams.

use rustix::io::Errno;
use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream};

use super::generated::cohab::sandbox::{file_streams, modes};
use crate::files::{FileId, FileResult};
use crate::streams::FileFacts;
use crate::wasi::filesystem::{FilesystemView, inode};
use crate::wasm::state::GuestState;

impl GuestState {
    fn filesystem(&mut self) -> FilesystemView<'_> {
        FilesystemView {
            ctx: &mut self.files,
            table: &mut self.table,
            stdio: &mut self.stdio,
        }
    }
}

impl modes::Host for GuestState {
    fn get(&mut self, base: Option<u64>, path: String, follow: bool) -> Result<Result<u32, u16>> {
        for_guest(self.filesystem().mode(base, &path, follow))
    }

    async fn set(&mut self, base: Option<u64>, path: String, mode: u32) -> Result<Result<(), u16>> {
        for_guest(self.filesystem().set_mode(base, &path, mode).await)
    }

    fn is_writable(&mut self, base: Option<u64>, path: String) -> Result<Result<bool, u16>> {
        for_guest(self.filesystem().is_writable(base, &path))
    }

    fn umask(&mut self) -> Result<u32> {
        Ok(self.files.access.umask())
    }

    fn set_umask(&mut self, mask: u32) -> Result<()> {
        self.files.access.set_umask(mask);
        Ok(())
    }
}

fn for_guest<T>(result: FileResult<T>) -> Result<Result<T, u16>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => Ok(Err(preview1_number(error.for_guest()?))),
    }
}

fn preview1_number(errno: Errno) -> u16 {
    match errno {
        Errno::ACCESS => 2,
        Errno::BADF => 8,
        Errno::DQUOT => 19,
        Errno::ILSEQ => 25,
        Errno::INVAL => 28,
        Errno::LOOP => 32,
        Errno::NAMETOOLONG => 37,
        Errno::NOENT => 44,
        Errno::NOMEM => 48,
        Errno::NOSPC => 51,
        Errno::NOTDIR => 54,
        Errno::NOSYS | Errno::NOTSUP => 58,
        Errno::PERM => 63,
        Errno::ROFS => 69,
        // `EIO`
        _ => 29,
    }
}

impl file_streams::Host for GuestState {
    fn input_file(&mut self, at: Resource<DynInputStream>) -> Result<Option<file_streams::File>> {
        let source = self.stdio.share_source(&mut self.table, &at)?;
        Ok(source.file().map(describe))
    }

    fn output_file(&mut self, at: Resource<DynOutputStream>) -> Result<Option<file_streams::File>> {
        let memory = &self.guest.allowance.memory;
        let sink = self.stdio.share_sink(&mut self.table, &at, memory)?;
        Ok(sink.file().map(describe))
    }

    fn seek(&mut self, at: Resource<DynInputStream>, offset: i64) -> Result<Option<u64>> {
        Ok(self.stdio.share_source(&mut self.table, &at)?.seek(offset))
    }
}

fn describe(file: FileFacts) -> file_streams::File {
    let id = FileId {
        device: file.device,
        inode: file.inode,
    };
    file_streams::File {
        inode: inode(id),
        size: file.size,
    }
}
