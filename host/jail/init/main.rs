//! The first process of a jail, and the client through which commands call the host.
//!
//! It is static and uses no C library, so that it runs in any image, builds with nothing installed
//! beyond Rust, and forks in microseconds. It has one thread. `build.rs` compiles it.

#![no_std]
#![no_main]

extern crate alloc;

mod client;
mod confine;
mod control;
mod disk;
mod filesystem;
mod helper;
mod processes;
mod runtime;
mod server;
mod socket;
mod spawn;
mod sys;
mod walk;
mod watchdog;
mod wire;

use alloc::vec::Vec;

use control::Control;
use sys::{Context, Fd, call, nr};
use wire::{Failure, Reply, Request, Setup};

/// Called by `runtime` with the stack that the kernel made.
#[unsafe(no_mangle)]
unsafe extern "C" fn start(stack: *const usize) -> ! {
    if call!(nr::GETPID) != Ok(1) {
        // SAFETY: the entry point passes the initial stack pointer.
        let (arguments, environment) = unsafe { runtime::arguments(stack) };
        sys::exit(client::run(arguments, environment));
    }
    let control = Control::inherited();
    let result = match control.receive() {
        Some((Request::Setup(setup), handles)) => serve(&control, &setup, handles),
        Some((Request::Reclaim(directory, owner), _)) => {
            helper::reclaim(&directory, owner).map(|()| control.send(&Reply::Ready, &[]))
        }
        Some((Request::Execute(spawn), handles)) => {
            helper::execute(&spawn, &handles).map(|()| control.send(&Reply::Ready, &[]))
        }
        Some((Request::Overlay(overlay), handles)) => {
            filesystem::overlay_alone(&overlay, &mut handles.into_iter())
                .map(|root| control.send(&Reply::Ready, &[root.raw()]))
        }
        _ => Ok(()),
    };
    if let Err(failure) = result {
        control.send(&Reply::SetupFailed(failure), &[]);
    }
    // The kernel now kills every other process of the namespace.
    sys::exit(0)
}

fn serve(control: &Control, setup: &Setup, handles: Vec<Fd>) -> Result<(), Failure> {
    let mut handles = handles.into_iter();
    let host = handles
        .next()
        .ok_or(sys::EINVAL)
        .context("watch the host")?;
    confine::assume_identity(setup)?;
    let tree = filesystem::build(setup, &mut handles)?;
    socket::raise_loopback().context("bring up the loopback interface")?;
    let ruleset = confine::restrict_jail(setup)?;
    let server = server::Server::new(control, setup, host, ruleset, tree.writable)?;
    control.send(&Reply::Ready, &[tree.overlay.raw()]);
    drop(tree.overlay);
    server.run();
    Ok(())
}
