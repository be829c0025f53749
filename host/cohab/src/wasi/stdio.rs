//! A guest's stdio, and the passing of streams between guests.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use wasmtime::Result;
use wasmtime::component::{HasData, Linker, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::cli::terminal_input::TerminalInput;
use wasmtime_wasi::p2::bindings::cli::terminal_output::TerminalOutput;
use wasmtime_wasi::p2::bindings::cli::{
    stderr, stdin, stdout, terminal_input, terminal_output, terminal_stderr, terminal_stdin,
    terminal_stdout,
};
use wasmtime_wasi::p2::pipe::{ClosedInputStream, ClosedOutputStream};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream};

use super::handles::{OnBroken, Reader, Writer};
use super::stream_adapters::{WasiInput, WasiOutput};
use crate::limits::Budget;
use crate::streams::{FileBehind, SharedSink, SharedSource, Sink, Source, StreamEnd, Streams};

pub(crate) struct StdioCtx {
    pub streams: Streams,
    on_broken: OnBroken,
    /// The shared streams behind this guest's handles, by table index. Passing a handle on passes
    /// that stream itself, so a chain of launches builds no chain of wrappers.
    sources: HashMap<u32, Weak<Arc<dyn Source>>>,
    sinks: HashMap<u32, Weak<Arc<dyn Sink>>>,
    /// The files behind the streams that are not shared yet, by table index.
    files: HashMap<u32, Weak<dyn FileBehind>>,
}

type Input = Resource<DynInputStream>;
type Output = Resource<DynOutputStream>;

impl StdioCtx {
    pub fn new(streams: Streams, on_broken: OnBroken) -> Self {
        Self {
            streams,
            on_broken,
            sources: HashMap::new(),
            sinks: HashMap::new(),
            files: HashMap::new(),
        }
    }

    /// Records the file behind the stream at `index`. Nothing but that stream may keep `file`
    /// alive.
    pub fn note_file(&mut self, index: u32, file: Weak<dyn FileBehind>) {
        self.files.insert(index, file);
    }

    pub fn open_stdin(&mut self, table: &mut ResourceTable) -> Result<Input> {
        self.open_source(table, self.streams.stdin.clone())
    }

    pub fn open_stdout(&mut self, table: &mut ResourceTable) -> Result<Output> {
        self.open_sink(table, self.streams.stdout.clone(), self.on_broken)
    }

    pub fn open_stderr(&mut self, table: &mut ResourceTable) -> Result<Output> {
        self.open_sink(table, self.streams.stderr.clone(), self.on_broken)
    }

    /// None unless the descriptor `number`, which is above 2, is an input.
    pub fn open_input(&mut self, table: &mut ResourceTable, number: u32) -> Option<Result<Input>> {
        match self.streams.others.get(&number)?.clone() {
            StreamEnd::Input(source) => Some(self.open_source(table, source)),
            StreamEnd::Output(_) => None,
        }
    }

    /// Like [`Self::open_input`], for an output.
    pub fn open_output(
        &mut self,
        table: &mut ResourceTable,
        number: u32,
    ) -> Option<Result<Output>> {
        match self.streams.others.get(&number)?.clone() {
            StreamEnd::Input(_) => None,
            StreamEnd::Output(sink) => Some(self.open_sink(table, sink, self.on_broken)),
        }
    }

    pub fn open_source(
        &mut self,
        table: &mut ResourceTable,
        source: Arc<dyn Source>,
    ) -> Result<Input> {
        let handle = table.push::<DynInputStream>(Box::new(ClosedInputStream))?;
        *table.get_mut(&handle)? = self.reader(&handle, source);
        Ok(handle)
    }

    pub fn open_sink(
        &mut self,
        table: &mut ResourceTable,
        sink: Arc<dyn Sink>,
        on_broken: OnBroken,
    ) -> Result<Output> {
        let handle = table.push::<DynOutputStream>(Box::new(ClosedOutputStream))?;
        *table.get_mut(&handle)? = self.writer(&handle, sink, on_broken);
        Ok(handle)
    }

    /// The stream behind `handle`, in a form that others can hold too.
    pub fn share_source(
        &mut self,
        table: &mut ResourceTable,
        handle: &Input,
    ) -> Result<Arc<dyn Source>> {
        if let Some(anchor) = self.sources.get(&handle.rep()).and_then(Weak::upgrade) {
            return Ok((*anchor).clone());
        }
        let slot = table.get_mut(handle)?;
        let stream = std::mem::replace(slot, Box::new(ClosedInputStream));
        let file = self.files.remove(&handle.rep()).and_then(|it| it.upgrade());
        let source = Arc::new(SharedSource::new(WasiInput(stream), false).with_file(file));
        *slot = self.reader(handle, source.clone());
        Ok(source)
    }

    /// Like [`Self::share_source`]. What waits to be written is charged to `memory`.
    pub fn share_sink(
        &mut self,
        table: &mut ResourceTable,
        handle: &Output,
        memory: &Budget,
    ) -> Result<Arc<dyn Sink>> {
        if let Some(anchor) = self.sinks.get(&handle.rep()).and_then(Weak::upgrade) {
            return Ok((*anchor).clone());
        }
        let slot = table.get_mut(handle)?;
        let stream = std::mem::replace(slot, Box::new(ClosedOutputStream));
        let file = self.files.remove(&handle.rep()).and_then(|it| it.upgrade());
        let sink = Arc::new(SharedSink::new(WasiOutput(stream), false, memory).with_file(file));
        *slot = self.writer(handle, sink.clone(), OnBroken::Fail);
        Ok(sink)
    }

    fn reader(&mut self, handle: &Input, source: Arc<dyn Source>) -> DynInputStream {
        let anchor = Arc::new(source);
        self.sources.insert(handle.rep(), Arc::downgrade(&anchor));
        Box::new(Reader(anchor))
    }

    fn writer(&mut self, handle: &Output, sink: Arc<dyn Sink>, on: OnBroken) -> DynOutputStream {
        let anchor = Arc::new(sink);
        self.sinks.insert(handle.rep(), Arc::downgrade(&anchor));
        Box::new(Writer {
            sink: anchor,
            on_broken: on,
            permit: 0,
        })
    }
}

pub(crate) struct StdioView<'a> {
    pub ctx: &'a mut StdioCtx,
    pub table: &'a mut ResourceTable,
}

impl HasData for StdioCtx {
    type Data<'a> = StdioView<'a>;
}

pub(crate) fn add_to_linker<T: Send + 'static>(
    linker: &mut Linker<T>,
    view: fn(&mut T) -> StdioView<'_>,
) -> Result<()> {
    stdin::add_to_linker::<T, StdioCtx>(linker, view)?;
    stdout::add_to_linker::<T, StdioCtx>(linker, view)?;
    stderr::add_to_linker::<T, StdioCtx>(linker, view)?;
    terminal_input::add_to_linker::<T, StdioCtx>(linker, view)?;
    terminal_output::add_to_linker::<T, StdioCtx>(linker, view)?;
    terminal_stdin::add_to_linker::<T, StdioCtx>(linker, view)?;
    terminal_stdout::add_to_linker::<T, StdioCtx>(linker, view)?;
    terminal_stderr::add_to_linker::<T, StdioCtx>(linker, view)
}

impl stdin::Host for StdioView<'_> {
    fn get_stdin(&mut self) -> Result<Input> {
        self.ctx.open_stdin(self.table)
    }
}

impl stdout::Host for StdioView<'_> {
    fn get_stdout(&mut self) -> Result<Output> {
        self.ctx.open_stdout(self.table)
    }
}

impl stderr::Host for StdioView<'_> {
    fn get_stderr(&mut self) -> Result<Output> {
        self.ctx.open_stderr(self.table)
    }
}

/// A terminal has no methods, so its handle needs no state.
fn terminal<T: 'static>(is_terminal: bool) -> Result<Option<Resource<T>>> {
    Ok(is_terminal.then(|| Resource::new_own(0)))
}

impl terminal_stdin::Host for StdioView<'_> {
    fn get_terminal_stdin(&mut self) -> Result<Option<Resource<TerminalInput>>> {
        terminal(self.ctx.streams.stdin.is_terminal())
    }
}

impl terminal_stdout::Host for StdioView<'_> {
    fn get_terminal_stdout(&mut self) -> Result<Option<Resource<TerminalOutput>>> {
        terminal(self.ctx.streams.stdout.is_terminal())
    }
}

impl terminal_stderr::Host for StdioView<'_> {
    fn get_terminal_stderr(&mut self) -> Result<Option<Resource<TerminalOutput>>> {
        terminal(self.ctx.streams.stderr.is_terminal())
    }
}

impl terminal_input::Host for StdioView<'_> {}

impl terminal_input::HostTerminalInput for StdioView<'_> {
    fn drop(&mut self, _: Resource<TerminalInput>) -> Result<()> {
        Ok(())
    }
}

impl terminal_output::Host for StdioView<'_> {}

impl terminal_output::HostTerminalOutput for StdioView<'_> {
    fn drop(&mut self, _: Resource<TerminalOutput>) -> Result<()> {
        Ok(())
    }
}
