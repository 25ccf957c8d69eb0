//! A few entries of an index, changed where they lie.
//!
//! Most journal commits change a log and a state. Decoding and encoding every other entry as well
//! would make each run slower as the repository grows.

use std::{io::Write, ops::Range, path::Path, time::UNIX_EPOCH};

use anyhow::{Result, ensure};
use gix::{
    hash,
    index::{State, decode, extension, write},
};
use memmap2::{MmapMut, MmapOptions};

/// Version 3 is for sparse checkouts, and version 4 makes each name depend on the one before.
const VERSION_2: &[u8] = b"DIRC\0\0\0\x02";
/// The signature, the version and the number of entries.
const HEADER_BYTES: usize = 12;
const MTIME: usize = 8;
const STAT_BYTES: usize = 40;
const STAGE: u16 = 0x3000;
const NAME_LENGTH: u16 = 0x0fff;

/// The file that an excerpt was taken from.
pub struct Original {
    bytes: MmapMut,
    /// Of the excerpt's entries.
    places: Vec<Range<usize>>,
}

fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// The entries of `paths`, and any that is in conflict or as new as the index. `None` unless all of
/// `paths` are there, and a change to them needs no other change to the file.
pub fn take(file: &Path, hash: hash::Kind, paths: &[&str]) -> Option<(State, Original)> {
    let file = std::fs::File::open(file).ok()?;
    let written = file.metadata().ok()?.modified().ok()?;
    let second = written.duration_since(UNIX_EPOCH).ok()?.as_secs();
    #[expect(unsafe_code, reason = "copying the file would cost as much as decoding it")]
    // SAFETY: git replaces an index and never writes to one, and the caller holds its lock.
    let bytes = unsafe { MmapOptions::new().map_copy(&file) }.ok()?;
    let start = bytes.get(..8).filter(|start| *start == VERSION_2)?;

    let (mut at, mut places, mut found) = (HEADER_BYTES, Vec::new(), 0);
    let flags_offset = STAT_BYTES + hash.len_in_bytes();
    for _ in 0..u32::from_be_bytes(number(&bytes, 8)?) {
        let flags = u16::from_be_bytes(number(&bytes, at + flags_offset)?);
        let (length, name_start) = (flags & NAME_LENGTH, at + flags_offset + 2);
        let name = bytes.get(name_start..name_start + usize::from(length))?;
        let end = at + (name_start + name.len() + 1 - at).next_multiple_of(8);
        let is_wanted = paths.iter().any(|path| path.as_bytes() == name);
        let is_racy = u64::from(u32::from_be_bytes(number(&bytes, at + MTIME)?)) >= second;
        if length == NAME_LENGTH {
            return None;
        }
        if is_wanted || is_racy || flags & STAGE != 0 {
            places.push(at..end);
            found += usize::from(is_wanted);
        }
        at = end;
    }
    let mut extensions = extension::Iter::new_without_checksum(bytes.get(at..)?, hash)?;
    let stays_true = |(name, data): (extension::Signature, &[u8])| match &name {
        b"TREE" => extension::tree::decode(data, hash, None)
            .is_some_and(|tree| paths.iter().all(|path| !is_cached(&tree, path))),
        other => [b"EOIE", b"IEOT", b"REUC"].contains(&other),
    };
    if found != paths.len() || !extensions.all(stays_true) {
        return None;
    }

    let mut excerpt = [start, &u32::try_from(places.len()).ok()?.to_be_bytes()].concat();
    for place in &places {
        excerpt.extend_from_slice(&bytes[place.clone()]);
    }
    excerpt.extend_from_slice(hash.null().as_bytes());
    let decoded = State::from_bytes(&excerpt, written.into(), hash, decode::Options::default());
    Some((decoded.ok()?.0, Original { bytes, places }))
}

/// Whether the index holds the id of a tree that has `path` in it.
fn is_cached(tree: &extension::Tree, path: &str) -> bool {
    let inner = path.split_once('/').and_then(|(name, rest)| {
        Some((tree.children.iter().find(|child| *child.name == *name.as_bytes())?, rest))
    });
    tree.num_entries.is_some() || inner.is_some_and(|(child, rest)| is_cached(child, rest))
}

impl Original {
    /// Writes the whole index, with the entries as `excerpt` has them now, and no checksum.
    pub fn write_with(mut self, excerpt: &State, mut out: impl Write) -> Result<()> {
        let mut encoded = Vec::new();
        excerpt.write_to(&mut encoded, write::Options::default())?;
        let mut entries = &encoded[HEADER_BYTES..];
        let room: usize = self.places.iter().map(Range::len).sum();
        ensure!(entries.len() == room, "entries of the index changed their size");
        for place in self.places {
            std::io::Read::read_exact(&mut entries, &mut self.bytes[place])?;
        }
        Ok(out.write_all(&self.bytes[..self.bytes.len() - excerpt.object_hash().len_in_bytes()])?)
    }
}
