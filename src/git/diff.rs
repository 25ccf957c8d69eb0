//! What changed inside a file.

use anyhow::Result;
use gix::objs::tree::EntryKind;

use super::{
    Repo,
    trees::{Delta, Item},
};

/// A file's two versions, and the lines that differ.
#[derive(Default)]
pub struct FileDiff {
    pub old: String,
    pub new: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub is_binary: bool,
}

/// Aligning two files takes quadratic time, and no deadline covers it.
const MOST_ALIGNED_LINES: usize = 10_000;

/// The lines that `text` has more often than `other`, in order.
fn surplus(text: &str, other: &str) -> Vec<String> {
    let mut unmatched = std::collections::HashMap::<_, isize>::new();
    for line in other.split_inclusive('\n') {
        *unmatched.entry(line).or_default() += 1;
    }
    let lines = text.split_inclusive('\n').filter(|line| {
        let left = unmatched.entry(*line).or_default();
        *left -= 1;
        *left < 0
    });
    lines.map(String::from).collect()
}

impl Repo {
    /// The content of a file or the target of a link, with line ends as they are.
    pub(super) fn content(&self, item: Option<Item>) -> Result<String> {
        match item {
            Some(item) if item.kind == EntryKind::Commit => Ok(format!("{}\n", item.id)),
            Some(item) => {
                Ok(String::from_utf8_lossy(&self.behind_pointer(self.blob(item.id)?)?).into_owned())
            }
            None => Ok(String::new()),
        }
    }

    /// The changes from one commit to another, as a unified diff.
    pub fn patch(&self, from: gix::ObjectId, to: gix::ObjectId) -> Result<String> {
        let mut patch = String::new();
        for delta in self.code_deltas(self.tree_of(from)?, self.tree_of(to)?)? {
            let (old, new) = (self.content(delta.old)?, self.content(delta.new)?);
            let [old, new] =
                [&old, &new].map(|text| if text.contains('\0') { "(binary)\n" } else { text });
            let mut options = diffy::DiffOptions::new();
            patch += &options
                .set_original_filename(delta.path.clone())
                .set_modified_filename(delta.path)
                .create_patch(old, new)
                .to_string();
        }
        Ok(patch)
    }

    pub fn file_diff(&self, delta: &Delta) -> Result<FileDiff> {
        let (old, new) = (self.content(delta.old)?, self.content(delta.new)?);
        let is_binary = old.contains('\0') || new.contains('\0');
        let (mut added, mut removed) = (Vec::new(), Vec::new());
        if !is_binary && old.lines().count() + new.lines().count() > MOST_ALIGNED_LINES {
            (added, removed) = (surplus(&new, &old), surplus(&old, &new));
        } else if !is_binary {
            let patch = diffy::create_patch(&old, &new);
            for line in patch.hunks().iter().flat_map(diffy::Hunk::lines) {
                match line {
                    diffy::Line::Insert(line) => added.push((*line).to_owned()),
                    diffy::Line::Delete(line) => removed.push((*line).to_owned()),
                    diffy::Line::Context(_) => {}
                }
            }
        }
        Ok(FileDiff { old, new, added, removed, is_binary })
    }
}
