//! `cohab doctor`

use anyhow::Result;

use crate::terminal;

/// Prints what it found, and fails with the cause and the fix if no jail can start.
pub async fn run() -> Result<u8> {
    let report = cohab_jail::diagnose().await;
    let verdict = match report.error {
        None => "can run here, with --image",
        Some(_) => "cannot run here; WebAssembly guests can",
    };
    let findings = (report.findings.iter()).map(|finding| (finding.subject, &*finding.detail));
    for (subject, detail) in [("native programs", verdict)].into_iter().chain(findings) {
        terminal::print(terminal::printable(&format!("{subject:<16} {detail}")))?;
    }
    report.error.map_or(Ok(0), |error| Err(error.into()))
}
