//! The files that a login shell or an interactive one reads first.

use crate::state::{Exec, Shell};

#[derive(Default)]
pub struct StartupFiles {
    pub is_login: bool,
    pub is_interactive: bool,
    pub skips_profile: bool,
    pub skips_rc: bool,
}

impl StartupFiles {
    pub async fn read(&self, shell: &mut Shell) -> Exec<()> {
        let home = shell.variables.text("HOME").unwrap_or_default().to_owned();
        let in_home = |name| format!("{home}/{name}");
        if self.is_login && !self.skips_profile {
            read_first(shell, &["/etc/profile".into()]).await?;
            let profiles = [".bash_profile", ".bash_login", ".profile"];
            read_first(shell, &profiles.map(in_home)).await?;
        } else if self.is_interactive && !self.is_login && !self.skips_rc {
            read_first(shell, &[in_home(".bashrc")]).await?;
        }
        Ok(())
    }
}

/// Reads the first of `paths` that exists.
async fn read_first(shell: &mut Shell, paths: &[String]) -> Exec<()> {
    if let Some(path) = paths.iter().find(|path| shell.metadata(path).is_ok()) {
        let result = match shell.read_script(path).await {
            Ok(script) => shell.source(script).await,
            Err(error) => Err(error),
        };
        shell.report(result).await?;
    }
    Ok(())
}
