//! The tools that read and change files.

use std::sync::Arc;

use cohab::{FileKind, View};
use cohab_toolbox::{
    EditFile, Outcome, ReadFile, WriteFile, argument, as_text, check_readable, schema,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::RwLock;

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

pub struct Files {
    view: View,
    /// Models edit one file in parallel calls, and each edit must see the one before.
    changing: Arc<RwLock<()>>,
}

impl Files {
    pub fn new(view: View) -> Self {
        Self {
            view,
            changing: Arc::default(),
        }
    }

    pub async fn read(&self, call: ReadFile) -> Outcome {
        let _no_change = self.changing.read().await;
        call.select(&load(&self.view, &call.path).await?)
    }

    pub async fn write(&self, call: WriteFile) -> Outcome {
        self.change(|view| async move {
            let receipt = call.receipt();
            view.write(&call.path, call.content).await.map_err(text)?;
            Ok(receipt)
        })
        .await
    }

    pub async fn edit(&self, call: EditFile) -> Outcome {
        self.change(|view| async move {
            let original = load(&view, &call.path).await?;
            let (edited, receipt) = call.apply(&original)?;
            if let Err(error) = view.write(&call.path, edited).await {
                // A write that meets the disk limit may have emptied the file.
                let _ = view.write(&call.path, original).await;
                return Err(text(error));
            }
            Ok(receipt)
        })
        .await
    }

    /// Runs alone, and to its end even if the call is cancelled.
    async fn change<F>(&self, work: impl FnOnce(View) -> F) -> Outcome
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let alone = self.changing.clone().write_owned().await;
        let work = work(self.view.clone());
        let task = tokio::spawn(async move {
            let _alone = alone;
            work.await
        });
        task.await.map_err(text)?
    }

    pub async fn list(&self, call: ListFiles) -> Outcome {
        let path = call.path.as_deref().unwrap_or("/");
        let entries = self.view.list(path).await.map_err(text)?;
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
}

async fn load(view: &View, path: &str) -> Result<String, String> {
    let metadata = view.metadata(path).await.map_err(text)?;
    check_readable(path, metadata.kind == FileKind::File, metadata.size)?;
    as_text(path, view.read(path).await.map_err(text)?)
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
