//! The messages between the host, the init and the client. All three compile this file.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

/// The descriptor on which the init finds the host.
pub const CONTROL_FD: i32 = 3;
/// The most bytes in one packet on the control socket.
pub const MAX_PACKET: usize = 4096;
/// The most descriptors in one packet.
pub const MAX_HANDLES: usize = 64;

/// The first byte of a packet from the host: a request follows in this packet.
pub const INLINE: u8 = 0;
/// The request is in a file, which is the packet's last descriptor.
pub const IN_FILE: u8 = 1;
/// The packet holds only descriptors, which belong to the next request.
pub const HANDLES: u8 = 2;

pub type Bytes = Vec<u8>;

pub trait Wire: Sized {
    fn put(&self, output: &mut Bytes);
    fn take(input: &mut &[u8]) -> Option<Self>;

    fn put_all(items: &[Self], output: &mut Bytes) {
        items.iter().for_each(|item| item.put(output));
    }

    fn take_all(count: usize, input: &mut &[u8]) -> Option<Vec<Self>> {
        (0..count).map(|_| Self::take(input)).collect()
    }

    fn encode(&self) -> Bytes {
        let mut output = Vec::new();
        self.put(&mut output);
        output
    }

    fn decode(mut input: &[u8]) -> Option<Self> {
        Self::take(&mut input).filter(|_| input.is_empty())
    }
}

impl Wire for u8 {
    fn put(&self, output: &mut Bytes) {
        output.push(*self);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off_first().copied()
    }
    fn put_all(items: &[Self], output: &mut Bytes) {
        output.extend_from_slice(items);
    }
    fn take_all(count: usize, input: &mut &[u8]) -> Option<Bytes> {
        input.split_off(..count).map(Vec::from)
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn put(&self, output: &mut Bytes) {
                output.extend_from_slice(&self.to_ne_bytes());
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self::from_ne_bytes(input.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}
integers!(u16, u32, u64);

impl Wire for bool {
    fn put(&self, output: &mut Bytes) {
        output.push(u8::from(*self));
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u8::take(input)? != 0)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, output: &mut Bytes) {
        (self.len() as u64).put(output);
        T::put_all(self, output);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        T::take_all(u64::take(input)?.try_into().ok()?, input)
    }
}

impl Wire for String {
    fn put(&self, output: &mut Bytes) {
        self.as_bytes().to_vec().put(output);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Wire::take(input)?).ok()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, output: &mut Bytes) {
        self.is_some().put(output);
        T::put_all(self.as_slice(), output);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        match bool::take(input)? {
            true => T::take(input).map(Some),
            false => Some(None),
        }
    }
}

impl<T: Wire> Wire for Box<T> {
    fn put(&self, output: &mut Bytes) {
        T::put(self, output);
    }
    fn take(input: &mut &[u8]) -> Option<Self> {
        T::take(input).map(Self::new)
    }
}

macro_rules! structs {
    ($($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Wire for $name {
            fn put(&self, output: &mut Bytes) {
                $(self.$field.put(output);)*
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Wire::take(input)?,)* })
            }
        }
    )*};
}

macro_rules! enums {
    ($($(#[$meta:meta])* $name:ident {
        $($(#[$doc:meta])* $tag:literal $variant:ident $(($($field:ident: $type:ty),*))?,)*
    })*) => {$(
        $(#[$meta])*
        pub enum $name { $($(#[$doc])* $variant $(($($type),*))?,)* }

        impl Wire for $name {
            fn put(&self, output: &mut Bytes) {
                match self {$(
                    Self::$variant $(($($field),*))? => {
                        output.push($tag);
                        $($($field.put(output);)*)?
                    }
                )*}
            }
            fn take(input: &mut &[u8]) -> Option<Self> {
                match u8::take(input)? {
                    $($tag => Some(Self::$variant $(($(<$type as Wire>::take(input)?),*))?),)*
                    _ => None,
                }
            }
        }
    )*};
}

structs! {
    /// Comes with a pidfd of the host, then each `Source::Attached` in the order of these fields.
    Setup {
        /// The lowest first.
        layers: Vec<Source>,
        /// The parent of `upper` and `work`.
        storage: Source,
        upper: Bytes,
        work: Bytes,
        /// Parents first.
        mounts: Vec<Mount>,
        /// A layer under the image, for what the image may lack.
        below: Vec<Entry>,
        /// A layer over the image.
        above: Vec<Entry>,
        owners: Vec<Owner>,
        programs: Vec<Bytes>,
        hostname: Bytes,
        /// Whether the init starts with the host's root id, and must leave it.
        leave_root: bool,
        landlock_abi: u32,
        page_size: u64,
        /// The seccomp program.
        filter: Bytes,
        /// The argument with which the filter lets the init set a command's tag.
        key: u64,
        memory: Option<u64>,
        processes: Option<u32>,
        disk: Option<u64>,
    }

    /// The part of `Setup` that makes the overlay. It comes with each `Source::Attached`.
    Overlay {
        layers: Vec<Source>,
        storage: Source,
        upper: Bytes,
        work: Bytes,
        leave_root: bool,
    }

    Mount {
        source: Source,
        path: Bytes,
        read_only: bool,
    }

    Owner {
        path: Bytes,
        uid: u32,
        gid: u32,
        mode: u32,
    }

    /// Comes with the command's descriptors: from 0, or from 3 if it has a terminal.
    #[derive(Default)]
    Spawn {
        /// The paths to try, in order.
        candidates: Vec<Bytes>,
        arguments: Vec<Bytes>,
        environment: Vec<Bytes>,
        directory: Bytes,
        /// The command's umask, in place of the init's.
        umask: Option<u32>,
        /// The ids to change to, where the jail has more than one.
        credentials: Option<Credentials>,
        is_root: bool,
        terminal: Option<WindowSize>,
        timeout_micros: Option<u64>,
        memory: Option<u64>,
    }

    Credentials {
        uid: u32,
        gid: u32,
        groups: Vec<u32>,
    }

    WindowSize {
        rows: u16,
        columns: u16,
    }

    Failure {
        action: String,
        errno: u32,
    }

    /// From the client. Each message of a call follows its length as a `u32`.
    Call {
        arguments: Vec<Bytes>,
        environment: Vec<Bytes>,
        directory: Bytes,
        umask: u32,
    }
}

enums! {
    /// From the host to the client.
    CallStep {
        /// Read from stdin once, and send the bytes. An empty message means the end of the input.
        0 Read(most: u32),
        1 Write(descriptor: u8, bytes: Bytes),
        2 Exit(code: u8),
    }

    /// A directory of the host.
    Source {
        /// A mount that the host has made, sent as a descriptor.
        0 Attached,
        /// A handle from another mount namespace cannot be mounted, so the init opens this again.
        1 Path(path: Bytes, major: u32, minor: u32, inode: u64),
    }

    /// Paths are relative, and missing parents are made.
    Entry {
        0 Directory(path: Bytes, mode: u32),
        1 File(path: Bytes, contents: Bytes),
        2 Link(path: Bytes, target: Bytes),
    }

    /// An id names a command, or pairs a request with its `Answer`.
    Request {
        0 Setup(setup: Box<Setup>),
        1 Reclaim(directory: Bytes, owner: u32),
        2 Spawn(id: u64, spawn: Box<Spawn>),
        3 Kill(id: u64),
        4 Signal(id: u64, signal: u32),
        5 Socket(id: u64, ipv6: bool),
        6 Find(id: u64, candidates: Vec<Bytes>),
        7 Pause(id: u64),
        8 Resume,
        /// Each is a local and a remote address, as `/proc/net/tcp` or `tcp6` writes them.
        9 Holder(id: u64, ipv4: Option<Bytes>, ipv6: Bytes),
        /// In place of `Setup`: runs a program of the host's, unconfined, in the user namespace.
        10 Execute(spawn: Box<Spawn>),
        /// In place of `Setup`: mounts an overlay, hands it over and ends.
        20 Overlay(overlay: Box<Overlay>),
        /// Whether the command's tree has a file of the overlay open for writing.
        21 Writes(id: u64, command: u64),
    }

    Reply {
        /// Comes with the overlay, after `Setup`.
        0 Ready,
        1 SetupFailed(failure: Failure),
        /// Comes with the terminal, if one was asked for.
        2 Started(id: u64),
        3 NotStarted(id: u64, step: SpawnStep, errno: u32),
        4 Exited(id: u64, exit: Exit),
        /// The last process of the command's tree has been reaped.
        5 Gone(id: u64),
        /// An `errno` of 0 means success.
        6 Answer(id: u64, errno: u32, value: u64),
        /// Comes with a connection from a client in this command's tree.
        7 Called(id: u64),
    }

    #[derive(Clone, Copy)]
    SpawnStep {
        0 Fork,
        1 Prepare,
        2 Directory,
        3 Execute,
    }

    #[derive(Clone, Copy)]
    Exit {
        0 Code(code: u8),
        1 Signal(signal: u8),
        2 Killed,
        3 TimedOut,
        4 Memory,
        5 Processes,
        6 Disk,
    }
}
