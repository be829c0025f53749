//! The tools that read and change files.

use std::sync::Arc;

use cohab::{FileKind, View};
use cohab_toolbox::{
    EditFile, ReadFile, ToolResult, WriteFile, argument, as_text, check_readable, schema,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::faults::Faults;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListFiles {
    path: Option<String>,
}

impl ListFiles {
    pub const DESCRIPTION: &str = "Lists one directory of the sandbox, a name on each line. \
        A directory's name ends in /, and a symbolic link's in @.";

    pub fn schema() -> Value {
        let path = argument("string", "The directory; the workspace, /, by default");
        schema(json!({"path": path}), &[])
    }
}

#[derive(Clone)]
pub struct Files {
    view: View,
    faults: Faults,
    /// Models edit one file in parallel calls, and each edit must see the one before.
    changing: Arc<RwLock<()>>,
}

impl Files {
    pub fn new(view: View, faults: Faults) -> Self {
        Self {
            view,
            faults,
            changing: Arc::default(),
        }
    }

    pub async fn read(&self, call: ReadFile) -> ToolResult {
        let _no_change = self.changing.read().await;
        call.select(&self.load(&call.path).await?)
    }

    pub async fn write(&self, call: WriteFile) -> ToolResult {
        self.change(|files| async move {
            let receipt = call.receipt();
            files.save(&call.path, call.content).await?;
            Ok(receipt)
        })
        .await
    }

    pub async fn edit(&self, call: EditFile) -> ToolResult {
        self.change(|files| async move {
            let original = files.load(&call.path).await?;
            let (edited, receipt) = call.apply(&original)?;
            if let Err(error) = files.save(&call.path, edited).await {
                // A write that meets the disk limit may have emptied the file.
                let _ = files.save(&call.path, original).await;
                return Err(error);
            }
            Ok(receipt)
        })
        .await
    }

    /// Runs alone, and to its end even if the call is cancelled.
    async fn change<F>(&self, work: impl FnOnce(Self) -> F) -> ToolResult
    where
        F: Future<Output = ToolResult> + Send + 'static,
    {
        let alone = self.changing.clone().write_owned().await;
        let work = work(self.clone());
        let task = tokio::spawn(async move {
            let _alone = alone;
            work.await
        });
        task.await.map_err(|error| error.to_string())?
    }

    pub async fn list(&self, call: ListFiles) -> ToolResult {
        let path = call.path.as_deref().unwrap_or("/");
        let entries = self.described(self.view.list(path).await)?;
        let lines = entries.iter().map(|entry| {
            let suffix = match entry.kind {
                FileKind::Directory => "/",
                FileKind::Symlink => "@",
                _ => "",
            };
            format!("{}{suffix}\n", entry.name)
        });
        if entries.is_empty() {
            return Ok("[empty directory]".into());
        }
        Ok(lines.collect())
    }

    async fn load(&self, path: &str) -> Result<String, String> {
        let metadata = self.described(self.view.metadata(path).await)?;
        check_readable(path, metadata.kind == FileKind::File, metadata.size)?;
        as_text(path, self.described(self.view.read(path).await)?)
    }

    async fn save(&self, path: &str, content: String) -> Result<(), String> {
        self.described(self.view.write(path, content).await)
    }

    fn described<T>(&self, result: cohab::Result<T>) -> Result<T, String> {
        result.map_err(|error| self.faults.describe(error))
    }
}
