//! The functions of `wasi:filesystem`.

use std::io;
use std::sync::Arc;

use rustix::fs::FileType;
use rustix::io::Errno;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry,
    DirectoryEntryStream, ErrorCode, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::context::FilesystemView;
use super::convert;
use super::descriptor::{Descriptor, DirStream, Target, get, push};
use super::streams::{Cursor, Discard, MAX_TRANSFER, Reader, Writer, read_device};
use crate::files::{Device, Dir, OpenOptions, Opened, Position, Status};

type Fd = Resource<types::Descriptor>;

fn follows(flags: PathFlags) -> bool {
    flags.contains(PathFlags::SYMLINK_FOLLOW)
}

impl FilesystemView<'_> {
    fn descriptor(&self, fd: &Fd) -> FsResult<&Descriptor> {
        Ok(get(self.table, fd)?)
    }

    fn dir(&self, fd: &Fd) -> FsResult<&Dir> {
        Ok(self.descriptor(fd)?.dir()?)
    }

    fn status(&self, fd: &Fd) -> FsResult<Status> {
        Ok(self.as_seen(self.descriptor(fd)?.status(self.ctx.access.files())?))
    }

    fn status_at(&self, fd: &Fd, flags: PathFlags, path: &str) -> FsResult<Status> {
        let files = self.ctx.access.files();
        Ok(self.as_seen(files.status_at(self.dir(fd)?, path, follows(flags))?))
    }

    /// Shows `/dev/stdin` as a FIFO if the guest was given input, since programs check its type.
    fn as_seen(&self, mut status: Status) -> Status {
        if status.file_type == FileType::CharacterDevice
            && status.id == Device::Stdin.status().id
            && !self.stdio.streams.stdin.is_device()
        {
            status.file_type = FileType::Fifo;
        }
        status
    }

    fn push_file_stream<S: Send + 'static>(
        &mut self,
        stream: S,
        cursor: &Arc<Cursor>,
    ) -> FsResult<Resource<S>> {
        let handle = self.table.push(stream)?;
        let file = Arc::downgrade(cursor);
        self.stdio.note_file(handle.rep(), file);
        Ok(handle)
    }

    fn writer(&mut self, fd: &Fd, position: Position) -> FsResult<Resource<DynOutputStream>> {
        let descriptor = self.descriptor(fd)?;
        let stream: DynOutputStream = match descriptor.for_access(DescriptorFlags::WRITE)? {
            Target::File(file) => {
                let cursor = Cursor::new(file.clone(), 0, descriptor.cost.clone());
                let memory = self.ctx.allowance.memory.clone();
                let writer = Box::new(Writer::new(cursor.clone(), position, memory));
                return self.push_file_stream::<DynOutputStream>(writer, &cursor);
            }
            Target::Device(Device::Stdout) => {
                return self.stdio.open_stdout(self.table).map_err(FsError::trap);
            }
            Target::Device(Device::Stderr) => {
                return self.stdio.open_stderr(self.table).map_err(FsError::trap);
            }
            &Target::Device(Device::Descriptor(number)) => {
                let stream = self.stdio.open_output(self.table, number);
                return (stream.ok_or(ErrorCode::BadDescriptor)?).map_err(FsError::trap);
            }
            Target::Dir(_) | Target::Device(Device::Stdin | Device::Removed) => {
                return Err(ErrorCode::BadDescriptor.into());
            }
            Target::Device(_) => Box::new(Discard),
        };
        Ok(self.table.push(stream)?)
    }
}

impl preopens::Host for FilesystemView<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        let mut preopens = Vec::new();
        for dir in self.ctx.access.files().preopens() {
            let path = dir.path().to_string();
            let descriptor = Descriptor {
                target: Target::Dir(dir),
                flags: DescriptorFlags::READ,
                cost: Arc::new(self.ctx.preopen_cost()?),
            };
            preopens.push((push(self.table, descriptor)?, path));
        }
        Ok(preopens)
    }
}

impl types::Host for FilesystemView<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        let cause = self.table.get(&error)?.downcast_ref::<io::Error>();
        Ok(cause
            .and_then(Errno::from_io_error)
            .map(convert::error_code))
    }
}

impl types::HostDescriptor for FilesystemView<'_> {
    async fn open_at(
        &mut self,
        fd: Fd,
        path_flags: PathFlags,
        path: String,
        open_flags: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let truncate = open_flags.contains(OpenFlags::TRUNCATE);
        let options = OpenOptions {
            read: flags.contains(DescriptorFlags::READ),
            write: flags.contains(DescriptorFlags::WRITE) || truncate,
            exclusive: open_flags.contains(OpenFlags::EXCLUSIVE),
            directory: open_flags.contains(OpenFlags::DIRECTORY),
            follow: follows(path_flags),
        };
        let flags = if options.write {
            flags
        } else {
            flags | DescriptorFlags::READ
        };
        let cost = self.ctx.descriptor_cost()?;
        let access = &self.ctx.access;
        let opened = if open_flags.contains(OpenFlags::CREATE) {
            let permit = access.permit().await;
            permit.open_or_create(self.dir(&fd)?, &path, options)?
        } else {
            access.open(self.dir(&fd)?, &path, options)?
        };
        let target = match opened {
            Opened::File(file) => Target::File(Arc::new(file)),
            Opened::Dir(dir) => Target::Dir(dir),
            Opened::Device(Device::Descriptor(number))
                if !self.stdio.streams.others.contains_key(&number) =>
            {
                return Err(ErrorCode::NoEntry.into());
            }
            Opened::Device(device) => Target::Device(device),
        };
        let descriptor = self.ctx.descriptor(target, flags, cost)?;
        if let Target::File(file) = &descriptor.target
            && truncate
            && !file.was_created()
        {
            file.truncate().await?;
        }
        Ok(push(self.table, descriptor)?)
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.table
            .delete(Resource::<Descriptor>::new_own(fd.rep()))?;
        Ok(())
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        let descriptor = self.descriptor(&fd)?;
        let reader = match descriptor.for_access(DescriptorFlags::READ)? {
            Target::File(file) => {
                let cursor = Cursor::new(file.clone(), offset, descriptor.cost.clone());
                let reader = Box::new(Reader::File(cursor.clone()));
                return self.push_file_stream::<DynInputStream>(reader, &cursor);
            }
            Target::Dir(_) => return Err(ErrorCode::IsDirectory.into()),
            Target::Device(Device::Stdin) => {
                return self.stdio.open_stdin(self.table).map_err(FsError::trap);
            }
            Target::Device(Device::Stdout | Device::Stderr) => {
                return Err(ErrorCode::BadDescriptor.into());
            }
            &Target::Device(Device::Descriptor(number)) => {
                let stream = self.stdio.open_input(self.table, number);
                return (stream.ok_or(ErrorCode::BadDescriptor)?).map_err(FsError::trap);
            }
            Target::Device(device) => Reader::Device(*device),
        };
        Ok(self.table.push::<DynInputStream>(Box::new(reader))?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Position::At(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, Position::End)
    }

    async fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let length = length.min(MAX_TRANSFER as u64) as usize;
        let bytes = match self.descriptor(&fd)?.for_access(DescriptorFlags::READ)? {
            Target::File(file) => file.read(length, offset)?,
            Target::Dir(_) => return Err(ErrorCode::IsDirectory.into()),
            Target::Device(device) => read_device(*device, length)?,
        };
        let at_end = length > 0 && bytes.is_empty();
        Ok((bytes, at_end))
    }

    async fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        let bytes = &bytes[..bytes.len().min(MAX_TRANSFER)];
        let permit = self.ctx.access.permit().await;
        match self.descriptor(&fd)?.for_access(DescriptorFlags::WRITE)? {
            Target::File(file) => file.write(&permit, bytes, Position::At(offset))?,
            Target::Device(Device::Null | Device::Zero | Device::Random) => {}
            Target::Device(_) | Target::Dir(_) => return Err(ErrorCode::InvalidSeek.into()),
        }
        Ok(bytes.len() as u64)
    }

    async fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        let file = match self.descriptor(&fd)?.for_access(DescriptorFlags::WRITE) {
            Ok(Target::File(file)) => file.clone(),
            _ => return Err(ErrorCode::Invalid.into()),
        };
        Ok(file.set_size(size).await?)
    }

    async fn advise(&mut self, fd: Fd, _: u64, _: u64, _: Advice) -> FsResult<()> {
        self.descriptor(&fd).map(|_| ())
    }

    async fn sync(&mut self, fd: Fd) -> FsResult<()> {
        match &get::<Descriptor, _>(self.table, &fd)?.target {
            Target::File(file) => Ok(file.sync().await?),
            Target::Dir(dir) => Ok(dir.sync().await?),
            Target::Device(_) => Ok(()),
        }
    }

    async fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.sync(fd).await
    }

    async fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        let descriptor = self.descriptor(&fd)?;
        Ok(match &descriptor.target {
            Target::Dir(dir) if !dir.is_read_only() => {
                descriptor.flags | DescriptorFlags::MUTATE_DIRECTORY
            }
            _ => descriptor.flags,
        })
    }

    async fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(match self.descriptor(&fd)?.target {
            Target::File(_) => DescriptorType::RegularFile,
            Target::Dir(_) => DescriptorType::Directory,
            Target::Device(_) => DescriptorType::CharacterDevice,
        })
    }

    async fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        self.status(&fd).map(convert::descriptor_stat)
    }

    async fn stat_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
    ) -> FsResult<DescriptorStat> {
        self.status_at(&fd, flags, &path)
            .map(convert::descriptor_stat)
    }

    async fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        let id = match &self.descriptor(&fd)?.target {
            Target::File(file) => file.id(),
            _ => self.status(&fd)?.id,
        };
        Ok(convert::metadata_hash(id))
    }

    async fn metadata_hash_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        Ok(convert::metadata_hash(
            self.status_at(&fd, flags, &path)?.id,
        ))
    }

    async fn is_same_object(&mut self, a: Fd, b: Fd) -> wasmtime::Result<bool> {
        // An ordinary error means "not the same". Only one that traps the guest is passed on.
        let id = |fd| match self.status(fd) {
            Ok(status) => Ok(Some(status.id)),
            Err(error) => error.downcast().map(|_| None),
        };
        Ok(matches!((id(&a)?, id(&b)?), (Some(a), Some(b)) if a == b))
    }

    async fn set_times(
        &mut self,
        fd: Fd,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let times = convert::timestamps(accessed, modified)?;
        let permit = self.ctx.access.permit().await;
        match &self.descriptor(&fd)?.target {
            Target::File(file) => Ok(file.set_times(&permit, &times)?),
            Target::Dir(dir) => Ok(permit.set_times(dir, ".", false, &times)?),
            Target::Device(_) => Ok(()),
        }
    }

    async fn set_times_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let times = convert::timestamps(accessed, modified)?;
        let permit = self.ctx.access.permit().await;
        Ok(permit.set_times(self.dir(&fd)?, &path, follows(flags), &times)?)
    }

    async fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let stream = DirStream {
            _cost: self.ctx.listing_cost()?,
            listing: self.ctx.access.files().listing(self.dir(&fd)?)?,
        };
        Ok(push(self.table, stream)?)
    }

    async fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        Ok(self.ctx.access.files().read_link(self.dir(&fd)?, &path)?)
    }

    async fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let permit = self.ctx.access.permit().await;
        Ok(permit.make_dir(self.dir(&fd)?, &path)?)
    }

    async fn symlink_at(&mut self, fd: Fd, target: String, path: String) -> FsResult<()> {
        let permit = self.ctx.access.permit().await;
        Ok(permit.make_symlink(&target, self.dir(&fd)?, &path)?)
    }

    async fn link_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        from: String,
        new_fd: Fd,
        to: String,
    ) -> FsResult<()> {
        let permit = self.ctx.access.permit().await;
        let (from, to) = ((self.dir(&fd)?, &*from), (self.dir(&new_fd)?, &*to));
        Ok(permit.make_link(from, follows(flags), to)?)
    }

    async fn rename_at(&mut self, fd: Fd, from: String, new_fd: Fd, to: String) -> FsResult<()> {
        let from = (get::<Descriptor, _>(self.table, &fd)?.dir()?, &*from);
        let to = (get::<Descriptor, _>(self.table, &new_fd)?.dir()?, &*to);
        Ok(self.ctx.access.move_entry(from, to).await?)
    }

    async fn unlink_file_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let permit = self.ctx.access.permit().await;
        Ok(permit.remove_file(self.dir(&fd)?, &path)?)
    }

    async fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let permit = self.ctx.access.permit().await;
        Ok(permit.remove_dir(self.dir(&fd)?, &path)?)
    }
}

impl types::HostDirectoryEntryStream for FilesystemView<'_> {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let stream: &mut DirStream = self.table.get_mut(&Resource::new_borrow(stream.rep()))?;
        let entry = stream.listing.next_entry()?;
        Ok(entry.map(|(name, file_type)| DirectoryEntry {
            type_: convert::descriptor_type(file_type),
            name,
        }))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.table
            .delete(Resource::<DirStream>::new_own(stream.rep()))?;
        Ok(())
    }
}
