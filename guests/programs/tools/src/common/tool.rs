/// One of the commands that this program can be.
pub struct Tool {
    pub name: &'static str,
    pub main: fn(Vec<String>) -> anyhow::Result<u8>,
    /// The exit code when `main` fails.
    pub failure: u8,
    pub usage: &'static str,
}
