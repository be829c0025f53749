//! What the page shows of a batch's tasks, and the fields that it filters them by.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::html::Page;
use super::records::{self, Record};

const ROOM_FOR_FIELDS: u64 = 32 << 20;
/// A task keeps this many bytes however large the others are.
const LEAST_ROOM: usize = 256;
/// How far objects are opened into names such as `metadata.difficulty`.
const DEEPEST_NAME: usize = 3;

type Object = IndexMap<String, Box<RawValue>>;
type Fields = Vec<(String, String)>;

/// Embeds a line for each task as the block `id`, and returns where each is in the file.
///
/// `id-cut` says that long fields were shortened to fit.
pub fn embed(path: &Path, id: &str, page: &mut Page) -> Result<Vec<Range<u64>>> {
    let Ok(metadata) = path.metadata() else {
        return Ok(Vec::new());
    };
    let share = ROOM_FOR_FIELDS as f64 / metadata.len() as f64;
    let (mut spans, mut is_cut) = (Vec::new(), false);
    page.block(id, |block| {
        records::for_each(path, "a task", |task: Record<Object>| {
            let mut fields = Vec::new();
            flatten("", task.fields, DEEPEST_NAME, &mut fields);
            let digest = digest(&fields);
            if share < 1.0 {
                let room = (task.json.len() as f64 * share) as usize;
                is_cut |= shorten(&mut fields, room.max(LEAST_ROOM));
            }
            spans.push(task.span);
            block.value(&(digest, IndexMap::<_, _>::from_iter(fields)))
        })
    })?;
    page.value(&format!("{id}-cut"), &is_cut)?;
    Ok(spans)
}

fn flatten(prefix: &str, object: Object, depth: usize, fields: &mut Fields) {
    for (name, value) in object {
        let name = format!("{prefix}{name}");
        // A long name would be repeated for every field below it.
        let opens = depth > 1 && name.len() <= 64 && value.get().starts_with('{');
        match opens.then(|| serde_json::from_str(value.get())) {
            Some(Ok(inner)) => flatten(&format!("{name}."), inner, depth - 1, fields),
            _ => fields.push((name, text_of(&value))),
        }
    }
}

/// Tells whether two batches on one page mean the same task by an id.
fn digest(fields: &Fields) -> u32 {
    let mut in_order = Vec::from_iter(fields);
    in_order.sort_unstable();
    let mut hasher = DefaultHasher::new();
    in_order.hash(&mut hasher);
    hasher.finish() as u32
}

/// Fits the fields into `room` bytes at the cost of the longest, and says whether any lost text.
fn shorten(fields: &mut Fields, mut room: usize) -> bool {
    fields.sort_by_key(|(_, text)| text.len());
    let mut is_cut = false;
    fields.retain_mut(|(name, text)| {
        let Some(rest) = room.checked_sub(name.len() + r#""":"","#.len()) else {
            is_cut = true;
            return false;
        };
        is_cut |= text.len() > rest;
        let length = (0..=rest.min(text.len())).rfind(|&at| text.is_char_boundary(at));
        text.truncate(length.unwrap_or(0));
        room = rest - text.len();
        true
    });
    is_cut
}

/// Each field of a task, with the text that a team gets for it.
pub fn fields(json: &str) -> serde_json::Result<Fields> {
    let mut fields = Vec::new();
    flatten("", serde_json::from_str(json)?, 1, &mut fields);
    Ok(fields)
}

/// A string's text, or any other value as it was written. A browser would round a long number.
pub fn text_of(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.to_string())
}
