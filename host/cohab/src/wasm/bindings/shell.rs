//! A guest's handle on a shell session.

use std::sync::Arc;

use wasmtime::Result;
use wasmtime::component::Resource;

use super::generated::cohab::sandbox::guests;
use super::resources::{GuestResult, HeldShell};
use crate::error::Error;
use crate::launch::{LaunchRequest, Launcher};
use crate::shell::{Dialect, ShellSession, ShellSettings};
use crate::supervisor::Guest;
use crate::wasm::state::GuestState;

pub(super) async fn start_shell(
    guest: &Guest,
    launcher: Arc<dyn Launcher>,
    program: String,
    mut request: LaunchRequest,
    max_output: u64,
) -> Result<HeldShell, Error> {
    let _output = guest.allowance.memory.charge(max_output)?;
    request.is_background = true;
    let settings = ShellSettings {
        dialect: Dialect::of(launcher.clone(), Some(&program), &request).await?,
        shared: &guest.shared,
        payer: &guest.allowance,
        merges_stderr: true,
        max_output,
    };
    let launch = |request| launcher.process(program, request);
    let (session, process) = ShellSession::start(request, settings, launch).await?;
    Ok(HeldShell {
        session,
        process,
        _output,
    })
}

impl guests::HostShell for GuestState {
    async fn run(
        &mut self,
        shell: Resource<HeldShell>,
        command: String,
    ) -> Result<(Vec<u8>, GuestResult<u8>)> {
        let HeldShell {
            session, process, ..
        } = self.table.get(&shell)?;
        let running = session.run(command, session.timeout);
        let ran = self.guest.wait_while(&process.0, running).await;
        let marker = |cut| format!("\n[... {cut} bytes cut ...]\n");
        let (output, exit_code) = match ran.flatten() {
            Ok(ran) => (ran.stdout.contents_marked(marker), ran.exit_code),
            Err(error) => (Vec::new(), Err(error)),
        };
        Ok((output, self.lower(exit_code)?))
    }

    fn has_ended(&mut self, shell: Resource<HeldShell>) -> Result<bool> {
        Ok(self.table.get(&shell)?.process.0.exit_status().is_some())
    }

    fn drop(&mut self, shell: Resource<HeldShell>) -> Result<()> {
        self.discard(shell)
    }
}
