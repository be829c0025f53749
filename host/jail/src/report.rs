//! What a machine allows.

use crate::error::StartError;

/// What `diagnose` found.
///
/// ```
/// # #[tokio::main] async fn main() {
/// let report = cohab_jail::diagnose().await;
/// for finding in &report.findings {
///     println!("{}: {}", finding.subject, finding.detail);
/// }
/// assert!(report.error.is_some() || !report.findings.is_empty());
/// # }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Report {
    /// Why no jail can start here.
    pub error: Option<StartError>,
    /// How jails are isolated, and how each limit is enforced.
    pub findings: Vec<Finding>,
}

/// One line of a [`Report`].
///
/// ```
/// let finding = cohab_jail::Finding { subject: "time", detail: "a deadline".into() };
/// assert_eq!(finding.subject, "time");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// A word or two, such as `memory`.
    pub subject: &'static str,
    /// What was found on this machine.
    pub detail: String,
}
