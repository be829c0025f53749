//! The tools that read and change files.

use std::sync::Arc;

use cohab::{FileKind, View};
use cohab_toolbox::{
    EditFile, ReadFile, ToolResult, WriteFile, argument, as_text, check_readable, schema,
};
use imagesize::ImageType;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::faults::Faults;

/// Model APIs refuse a larger image, and the client's conversation could then not go on.
const LARGEST_IMAGE_MIB: usize = 5;

/// What a tool gives back.
pub enum Contents {
    Text(String),
    Image {
        bytes: Vec<u8>,
        media_type: &'static str,
    },
}

/// The media type, if `bytes` is an image in a format that models accept.
fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(bytes).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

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

    pub async fn read(&self, call: ReadFile) -> Result<Contents, String> {
        let _no_change = self.changing.read().await;
        let (path, bytes) = (&call.path, self.load_bytes(&call.path).await?);
        match media_type(&bytes).filter(|_| str::from_utf8(&bytes).is_err()) {
            None => call.select(&as_text(path, bytes)?).map(Contents::Text),
            Some(_) if call.has_range() => Err(format!("{path} is an image, and has no lines")),
            Some(_) if bytes.len() > LARGEST_IMAGE_MIB << 20 => Err(format!(
                "{path} has {} bytes, over this tool's {LARGEST_IMAGE_MIB} MiB for an image; \
                 make a smaller copy",
                bytes.len()
            )),
            Some(media_type) => Ok(Contents::Image { bytes, media_type }),
        }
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
                // A write that hits the disk limit may have emptied the file, so restore it.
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
        as_text(path, self.load_bytes(path).await?)
    }

    async fn load_bytes(&self, path: &str) -> Result<Vec<u8>, String> {
        let metadata = self.described(self.view.metadata(path).await)?;
        check_readable(path, metadata.kind == FileKind::File, metadata.size)?;
        self.described(self.view.read(path).await)
    }

    async fn save(&self, path: &str, content: String) -> Result<(), String> {
        self.described(self.view.write(path, content).await)
    }

    fn described<T>(&self, result: cohab::Result<T>) -> Result<T, String> {
        result.map_err(|error| self.faults.describe(error))
    }
}
