//! The calls of WASI preview 1, and the wrappers that shift their pointers for the adapter.

use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1;
use wasm_encoder::{BlockType, Function, InstructionSink, ValType};

use super::layout::{SCRATCH, SHIFT, word};

/// The adapter turns every nonzero exit code into 1, so `proc_exit` goes here instead.
pub(crate) const EXIT_INTERFACE: &str = "cohab:preview1/exit";
pub(crate) const EXIT_FUNCTION: &str = "proc-exit";

const NOTSOCK: i32 = 57;
const NOTSUP: i32 = 58;

/// An import's module and name.
pub(super) type ImportName<'a> = (&'a str, &'a str);

/// Where a call has pointers. Parameters are counted from 0.
#[derive(Clone, Copy)]
pub(super) enum Call {
    /// These parameters are pointers.
    Plain(&'static [u32]),
    /// Parameters 1 and 2 are a list of buffers, and this one is a pointer.
    Vectored(u32),
    /// The call fills a list of pointers, whose length the call named here returns.
    Strings(&'static str),
    /// The adapter would trap on this call, so the wrapper returns this error number instead.
    Unsupported(i32),
}

impl Call {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "args_get" => Self::Strings("args_sizes_get"),
            "environ_get" => Self::Strings("environ_sizes_get"),
            "fd_read" | "fd_write" => Self::Vectored(3),
            "fd_pread" | "fd_pwrite" => Self::Vectored(4),
            "sock_accept" | "sock_recv" | "sock_send" | "sock_shutdown" => {
                Self::Unsupported(NOTSOCK)
            }
            "proc_raise" => Self::Unsupported(NOTSUP),
            _ => Self::Plain(pointers(name)?),
        })
    }

    /// The import that the wrapper of the call `name` forwards to.
    pub fn target(self, name: &str) -> Option<ImportName<'_>> {
        match (self, name) {
            (Self::Unsupported(_), _) => None,
            (_, "proc_exit") => Some((EXIT_INTERFACE, EXIT_FUNCTION)),
            _ => Some((PREVIEW1, name)),
        }
    }

    /// The import that the wrapper calls first, with two pointers.
    pub fn helper(self) -> Option<ImportName<'static>> {
        match self {
            Self::Strings(sizes) => Some((PREVIEW1, sizes)),
            _ => None,
        }
    }

    /// The function that stands in for the import `name`, which has `parameters`.
    /// `index` gives the function index of a `target` or a `helper`.
    pub fn wrapper(
        self,
        name: &str,
        parameters: u32,
        memory: u32,
        index: impl Fn(Option<ImportName<'_>>) -> u32,
    ) -> Function {
        let mut function = Function::new([(2, ValType::I32)]);
        let code = &mut function.instructions();
        let call = |code: &mut InstructionSink<'_>, pointers: &[u32]| {
            for parameter in 0..parameters {
                code.local_get(parameter);
                if pointers.contains(&parameter) {
                    code.i32_const(SHIFT).i32_add();
                }
            }
            code.call(index(self.target(name)));
        };
        match self {
            Self::Plain(pointers) => call(code, pointers),
            Self::Vectored(result) => {
                pass_first_buffer(code, memory);
                call(code, &[result]);
            }
            Self::Strings(_) => {
                let (count, errno) = (parameters, parameters + 1);
                code.i32_const(SCRATCH).i32_const(SCRATCH + 4);
                code.call(index(self.helper())).drop();
                code.i32_const(SCRATCH).i32_load(word(memory, 0));
                code.local_set(count);
                call(code, &[0, 1]);
                code.local_tee(errno).i32_eqz().if_(BlockType::Empty);
                unshift_list(code, memory, count);
                code.end().local_get(errno);
            }
            Self::Unsupported(errno) => _ = code.i32_const(errno),
        }
        code.end();
        function
    }
}

fn pointers(name: &str) -> Option<&'static [u32]> {
    Some(match name {
        "fd_advise"
        | "fd_allocate"
        | "fd_close"
        | "fd_datasync"
        | "fd_fdstat_set_flags"
        | "fd_fdstat_set_rights"
        | "fd_filestat_set_size"
        | "fd_filestat_set_times"
        | "fd_renumber"
        | "fd_sync"
        | "proc_exit"
        | "sched_yield" => &[],
        "random_get" => &[0],
        "args_sizes_get" | "environ_sizes_get" => &[0, 1],
        "poll_oneoff" => &[0, 1, 3],
        "path_symlink" => &[0, 3],
        "clock_res_get"
        | "fd_fdstat_get"
        | "fd_filestat_get"
        | "fd_prestat_dir_name"
        | "fd_prestat_get"
        | "fd_tell"
        | "path_create_directory"
        | "path_remove_directory"
        | "path_unlink_file" => &[1],
        "path_readlink" => &[1, 3, 5],
        "fd_readdir" | "path_rename" => &[1, 4],
        "clock_time_get" | "path_filestat_set_times" => &[2],
        "path_filestat_get" => &[2, 4],
        "path_link" => &[2, 5],
        "path_open" => &[2, 8],
        "fd_seek" => &[3],
        _ => return None,
    })
}

/// Replaces the list of buffers with a shifted copy of the first that is not empty, which is the
/// only one that the adapter would use.
fn pass_first_buffer(code: &mut InstructionSink<'_>, memory: u32) {
    let (list, count) = (1, 2);
    let (address, length) = (word(memory, SHIFT), word(memory, SHIFT + 4));
    code.block(BlockType::Empty).loop_(BlockType::Empty);
    code.local_get(count).i32_eqz().br_if(1);
    code.local_get(list).i32_load(length).if_(BlockType::Empty);
    code.i32_const(SCRATCH).local_get(list).i32_load(address);
    code.i32_const(SHIFT).i32_add().i32_store(word(memory, 0));
    code.i32_const(SCRATCH).local_get(list).i32_load(length);
    code.i32_store(word(memory, 4));
    code.i32_const(1).local_set(count).br(2).end();
    code.local_get(list).i32_const(8).i32_add().local_set(list);
    code.local_get(count)
        .i32_const(1)
        .i32_sub()
        .local_set(count);
    code.br(0).end().end();
    code.i32_const(SCRATCH).local_set(list);
}

/// Turns the pointers that the adapter wrote at parameter 0 into the module's own addresses.
fn unshift_list(code: &mut InstructionSink<'_>, memory: u32, count: u32) {
    let (list, entry) = (0, word(memory, SHIFT));
    code.block(BlockType::Empty).loop_(BlockType::Empty);
    code.local_get(count).i32_eqz().br_if(1);
    code.local_get(list).local_get(list).i32_load(entry);
    code.i32_const(SHIFT).i32_sub().i32_store(entry);
    code.local_get(list).i32_const(4).i32_add().local_set(list);
    code.local_get(count)
        .i32_const(1)
        .i32_sub()
        .local_set(count);
    code.br(0).end().end();
}
