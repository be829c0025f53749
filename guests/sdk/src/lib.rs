//! Write agents and programs that run in a cohab sandbox.

pub mod bindings;

pub use wasip2;
