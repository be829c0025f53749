//! Shifts a module's addresses, and routes its imports through wrappers.
//!
//! The functions of the result are, in order: the new imports, a wrapper for each old import, the
//! module's own, the adapter's allocator and the entry point. So each old index grows by the number
//! of new imports.

use std::convert::Infallible;

use indexmap::IndexMap;
use wasi_preview1_component_adapter_provider::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1;
use wasm_encoder::reencode::{self, Reencode, utils};
use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ElementSection, EntityType, ExportKind, ExportSection,
    Function, FunctionSection, GlobalSection, ImportSection, Instruction, InstructionSink, MemArg,
    MemorySection, MemoryType, Module, RawSection, TableSection, TypeSection, ValType,
};
use wasmparser::types::TypesRef;
use wasmparser::{
    DataKind, ExternalKind, FunctionBody, KnownCustom, Operator, Parser, Payload, TypeRef,
    Validator, WasmFeatures,
};

use super::calls::{Call, ImportName};
use super::layout::{HIDDEN_PAGES, SHIFT, page_allocator};
use crate::error::excerpt;

/// Why a module cannot run, worded to follow its file's name.
pub(super) type Complaint = String;

type Reencoded<T = ()> = Result<T, reencode::Error>;

/// The exports that the adapter looks for, which the rewritten module defines afresh.
const REPLACED_EXPORTS: [&str; 4] = ["_start", "memory", "cabi_realloc", "canonical_abi_realloc"];
const MAX_PAGES: u64 = 1 << 16;

pub(super) fn damaged(cause: impl std::fmt::Display) -> Complaint {
    format!("is damaged or unsupported WebAssembly: {cause}")
}

pub(super) fn rewrite(wasm: &[u8]) -> Result<Vec<u8>, Complaint> {
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    let types = validator.validate_all(wasm).map_err(damaged)?;
    let mut rewriter = Rewriter::survey(wasm, types.as_ref())?;
    rewriter.module(wasm).map_err(damaged)
}

struct Rewriter<'a> {
    types: TypesRef<'a>,
    /// The module's imports, each with its type.
    calls: Vec<(&'a str, Call, u32)>,
    /// The new imports, each with its type.
    imports: IndexMap<ImportName<'a>, u32>,
    /// The memory that WASI calls point into.
    memory: u32,
    /// The start function, if there is one, and then `_start`.
    entry_points: Vec<u32>,
    /// The old index of the function whose body comes next.
    next_body: u32,
}

/// The types that are added after the module's own.
#[derive(Clone, Copy)]
enum AddedType {
    Helper,
    Allocator,
    EntryPoint,
}

impl<'a> Rewriter<'a> {
    fn survey(wasm: &'a [u8], types: TypesRef<'a>) -> Result<Self, Complaint> {
        let mut this = Self {
            types,
            calls: Vec::new(),
            imports: IndexMap::new(),
            memory: 0,
            entry_points: Vec::new(),
            next_body: 0,
        };
        let mut main = None;
        for payload in Parser::new(0).parse_all(wasm) {
            match payload.map_err(damaged)? {
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        this.add_import(import.map_err(damaged)?)?;
                    }
                }
                Payload::ExportSection(exports) => {
                    for export in exports.into_iter().flatten() {
                        match (export.name, export.kind) {
                            ("_start", ExternalKind::Func) => main = Some(export.index),
                            ("memory", ExternalKind::Memory) => this.memory = export.index,
                            _ => {}
                        }
                    }
                }
                // A start function would run before the adapter is linked, so call it from
                // `_start`.
                Payload::StartSection { func, .. } => this.entry_points.push(func),
                _ => {}
            }
        }
        this.next_body = this.calls.len() as u32;
        let main = main.filter(|main| *main >= this.next_body);
        this.entry_points
            .push(main.ok_or("is a core module that does not export `_start`")?);
        if types.memory_count() > 0 && types.memory_at(this.memory).memory64 {
            return Err("has a 64-bit memory, which WASI preview 1 cannot address".into());
        }
        Ok(this)
    }

    fn add_import(&mut self, import: wasmparser::Import<'a>) -> Result<(), Complaint> {
        let (PREVIEW1, Some(call), TypeRef::Func(ty)) =
            (import.module, Call::named(import.name), import.ty)
        else {
            let (module, name) = (excerpt(import.module), excerpt(import.name));
            return Err(format!("imports {module}::{name}, which this host lacks"));
        };
        self.calls.push((import.name, call, ty));
        self.imports
            .extend(call.target(import.name).map(|target| (target, ty)));
        if let Some(helper) = call.helper() {
            let ty = self.added(AddedType::Helper);
            self.imports.entry(helper).or_insert(ty);
        }
        Ok(())
    }

    fn added(&self, ty: AddedType) -> u32 {
        self.types.core_type_count_in_module() + ty as u32
    }

    fn parameters_of(&self, function: u32) -> u32 {
        let ty = &self.types[self.types.core_function_at(function)];
        ty.unwrap_func().params().len() as u32
    }

    /// Writes the new module. It relies on the type, function, export and code sections, which any
    /// module that defines `_start` has.
    fn module(&mut self, wasm: &[u8]) -> Reencoded<Vec<u8>> {
        let mut module = Module::new();
        let mut lacks_memory = self.types.memory_count() == 0;
        for payload in Parser::new(0).parse_all(wasm) {
            let payload = payload?;
            let follows_memories = matches!(
                payload,
                Payload::TagSection(_) | Payload::GlobalSection(_) | Payload::ExportSection(_)
            );
            if follows_memories && std::mem::take(&mut lacks_memory) {
                module.section(MemorySection::new().memory(with_hidden_pages(EMPTY_MEMORY)));
            }
            self.section(&mut module, payload, wasm)?;
        }
        Ok(module.finish())
    }

    fn section(&mut self, module: &mut Module, payload: Payload<'_>, wasm: &[u8]) -> Reencoded {
        match payload {
            Payload::TypeSection(reader) => {
                let mut types = TypeSection::new();
                self.parse_type_section(&mut types, reader)?;
                types.ty().function([ValType::I32; 2], [ValType::I32]);
                types.ty().function([ValType::I32; 4], [ValType::I32]);
                types.ty().function([], []);
                module.section(&types)
            }
            Payload::ImportSection(_) => {
                let mut imports = ImportSection::new();
                for ((module, name), ty) in &self.imports {
                    imports.import(module, name, EntityType::Function(*ty));
                }
                module.section(&imports)
            }
            Payload::FunctionSection(reader) => {
                let mut functions = FunctionSection::new();
                for (_, _, ty) in &self.calls {
                    functions.function(*ty);
                }
                self.parse_function_section(&mut functions, reader)?;
                functions.function(self.added(AddedType::Allocator));
                module.section(functions.function(self.added(AddedType::EntryPoint)))
            }
            Payload::TableSection(reader) => {
                let mut tables = TableSection::new();
                self.parse_table_section(&mut tables, reader)?;
                module.section(&tables)
            }
            Payload::MemorySection(reader) if reader.count() > 0 => {
                let mut memories = MemorySection::new();
                for (memory, index) in reader.into_iter().zip(0..) {
                    let memory = self.memory_type(memory?)?;
                    memories.memory(match index == self.memory {
                        true => with_hidden_pages(memory),
                        false => memory,
                    });
                }
                module.section(&memories)
            }
            Payload::GlobalSection(reader) => {
                let mut globals = GlobalSection::new();
                self.parse_global_section(&mut globals, reader)?;
                module.section(&globals)
            }
            Payload::ExportSection(reader) => module.section(&self.exports(reader)?),
            Payload::ElementSection(reader) => {
                let mut elements = ElementSection::new();
                self.parse_element_section(&mut elements, reader)?;
                module.section(&elements)
            }
            Payload::CodeSectionStart { range, .. } => {
                let reader = wasmparser::BinaryReader::new(&wasm[range.clone()], range.start);
                module.section(&self.code(wasmparser::CodeSectionReader::new(reader)?)?)
            }
            Payload::DataSection(reader) => {
                let mut data = DataSection::new();
                self.parse_data_section(&mut data, reader)?;
                module.section(&data)
            }
            // Keep the name section for backtraces, unless it is malformed. Drop other custom
            // sections, which describe the old code.
            Payload::CustomSection(custom) => match custom.as_known() {
                KnownCustom::Name(names) => match self.custom_name_section(names) {
                    Ok(names) => module.section(&names),
                    Err(_) => module,
                },
                _ => module,
            },
            Payload::StartSection { .. } | Payload::MemorySection(_) => module,
            other => match other.as_section() {
                Some((id, range)) => module.section(&RawSection {
                    id,
                    data: &wasm[range],
                }),
                None => module,
            },
        };
        Ok(())
    }

    fn exports(&mut self, reader: wasmparser::ExportSectionReader<'_>) -> Reencoded<ExportSection> {
        let mut exports = ExportSection::new();
        for export in reader {
            let export = export?;
            if !REPLACED_EXPORTS.contains(&export.name) {
                self.parse_export(&mut exports, export)?;
            }
        }
        let allocator = self.function_index(self.types.function_count())?;
        exports.export("cabi_realloc", ExportKind::Func, allocator);
        exports.export("_start", ExportKind::Func, allocator + 1);
        exports.export("memory", ExportKind::Memory, self.memory);
        Ok(exports)
    }

    fn code(&mut self, reader: wasmparser::CodeSectionReader<'_>) -> Reencoded<CodeSection> {
        let mut code = CodeSection::new();
        let index = |import: Option<ImportName<'_>>| {
            let index = self.imports.keys().position(|key| Some(*key) == import);
            index.expect("each target and helper is imported") as u32
        };
        for ((name, call, _), function) in self.calls.iter().zip(0..) {
            code.function(&call.wrapper(name, self.parameters_of(function), self.memory, index));
        }
        self.parse_code_section(&mut code, reader)?;
        code.function(&page_allocator(self.memory));

        let mut entry_point = Function::new([]);
        for function in self.entry_points.clone() {
            let function = self.function_index(function)?;
            entry_point.instructions().call(function);
        }
        entry_point.instructions().end();
        code.function(&entry_point);
        Ok(code)
    }

    /// Before a bulk operation, shifts its destination and source where they are in the memory.
    fn shift_operands(
        &self,
        code: &mut InstructionSink<'_>,
        spare: u32,
        to: u32,
        from: Option<u32>,
    ) {
        let (source, length) = (spare, spare + 1);
        code.local_set(length).local_set(source);
        if to == self.memory {
            code.i32_const(SHIFT).i32_add();
        }
        code.local_get(source);
        if from == Some(self.memory) {
            code.i32_const(SHIFT).i32_add();
        }
        code.local_get(length);
    }
}

impl Reencode for Rewriter<'_> {
    type Error = Infallible;

    fn function_index(&mut self, function: u32) -> Reencoded<u32> {
        Ok(function + self.imports.len() as u32)
    }

    fn mem_arg(&mut self, old: wasmparser::MemArg) -> Reencoded<MemArg> {
        let mut new = utils::mem_arg(self, old)?;
        if old.memory == self.memory {
            new.offset = (new.offset + SHIFT as u64).min(u32::MAX.into());
        }
        Ok(new)
    }

    fn parse_function_body(&mut self, code: &mut CodeSection, body: FunctionBody<'_>) -> Reencoded {
        let mut spare = self.parameters_of(self.next_body);
        self.next_body += 1;
        let mut locals = Vec::new();
        for group in body.get_locals_reader()? {
            let (count, ty) = group?;
            locals.push((count, self.val_type(ty)?));
            spare += count;
        }
        locals.push((2, ValType::I32));

        let (mut function, memory) = (Function::new(locals), self.memory);
        for operator in body.get_operators_reader()? {
            let operator = operator?;
            let before = &mut function.instructions();
            match operator {
                Operator::MemoryFill { mem } | Operator::MemoryInit { mem, .. }
                    if mem == memory =>
                {
                    self.shift_operands(before, spare, mem, None);
                }
                Operator::MemoryCopy { dst_mem, src_mem }
                    if [dst_mem, src_mem].contains(&memory) =>
                {
                    self.shift_operands(before, spare, dst_mem, Some(src_mem));
                }
                _ => {}
            }
            function.instruction(&self.instruction(operator.clone())?);
            let mut after = function.instructions();
            match operator {
                Operator::MemorySize { mem } if mem == memory => {
                    after.i32_const(HIDDEN_PAGES).i32_sub();
                }
                // `memory.grow` returns the old size, which needs adjusting, or -1, which must
                // stay.
                Operator::MemoryGrow { mem } if mem == memory => {
                    after.local_tee(spare).i32_const(HIDDEN_PAGES).i32_sub();
                    after.i32_const(-1).local_get(spare).i32_const(-1).i32_ne();
                    after.select();
                }
                _ => {}
            }
        }
        code.function(&function);
        Ok(())
    }

    fn parse_data(&mut self, data: &mut DataSection, segment: wasmparser::Data<'_>) -> Reencoded {
        let offset = match &segment.kind {
            DataKind::Active {
                memory_index,
                offset_expr,
            } if *memory_index == self.memory => offset_expr.get_operators_reader(),
            _ => return utils::parse_data(self, data, segment),
        };
        let mut operators = offset.into_iter().collect::<Result<Vec<_>, _>>()?;
        operators.pop_if(|last| matches!(last, Operator::End));
        let offset = match operators[..] {
            // wasmtime maps a segment in, instead of copying it, only if its offset is a constant.
            [Operator::I32Const { value }] => {
                ConstExpr::i32_const((value as u32).saturating_add(SHIFT as u32) as i32)
            }
            _ => {
                let old = operators.into_iter().map(|old| self.instruction(old));
                let old = old.collect::<Reencoded<Vec<_>>>()?;
                let shift = [Instruction::I32Const(SHIFT), Instruction::I32Add];
                ConstExpr::extended(old.into_iter().chain(shift))
            }
        };
        data.active(self.memory, &offset, segment.data.iter().copied());
        Ok(())
    }
}

const EMPTY_MEMORY: MemoryType = MemoryType {
    minimum: 0,
    maximum: Some(0),
    memory64: false,
    shared: false,
    page_size_log2: None,
};

fn with_hidden_pages(memory: MemoryType) -> MemoryType {
    let more = |pages: u64| (pages + HIDDEN_PAGES as u64).min(MAX_PAGES);
    MemoryType {
        minimum: more(memory.minimum),
        maximum: memory.maximum.map(more),
        ..memory
    }
}
