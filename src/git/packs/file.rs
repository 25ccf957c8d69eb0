//! A pack of whole objects and its index, as gitformat-pack(5) lays them out.
//!
//! `gix` writes an index only by unpacking every object of the pack again.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use gix::{
    ObjectId, hash,
    objs::Kind,
    odb::pack::{
        data::{self, entry::Header},
        index,
    },
};
use zlib_rs::{Deflate, DeflateConfig, DeflateFlush, Status, compress_bound, crc32::crc32};

const INDEX_START: &[u8] = b"\xfftOc\0\0\0\x02";

#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    checksum: u32,
}

pub struct PackFile {
    hash: hash::Kind,
    /// Room for the header, and then the objects.
    bytes: Vec<u8>,
    places: BTreeMap<ObjectId, Place>,
}

pub struct Encoded {
    pub name: ObjectId,
    pub pack: Vec<u8>,
    pub index: Vec<u8>,
}

impl PackFile {
    pub fn new(hash: hash::Kind) -> Self {
        Self { hash, bytes: vec![0; data::header::SIZE], places: BTreeMap::new() }
    }

    /// A copy of the pack that has this index, to add to.
    pub fn read(index: &Path, hash: hash::Kind) -> Result<Self> {
        let mut bytes = fs_err::read(index.with_extension("pack"))?;
        let index = index::File::at(index, hash)?;
        ensure!(bytes.ends_with(index.pack_checksum().as_bytes()), "the pack is cut short");
        bytes.truncate(bytes.len() - hash.len_in_bytes());
        let place = |entry: index::Entry| {
            Some((entry.oid, Place { offset: entry.pack_offset, checksum: entry.crc32? }))
        };
        let places = index.iter().map(place).collect::<Option<_>>();
        Ok(Self { hash, bytes, places: places.context("the index has no checksums")? })
    }

    /// An object that the pack has already is left out.
    pub fn add<'a>(
        &mut self,
        objects: impl Iterator<Item = Result<gix::Object<'a>>>,
    ) -> Result<()> {
        // Clearing a compressor's memory takes longer than compressing a small object.
        let small =
            DeflateConfig { level: 1, window_bits: 13, mem_level: 3, ..DeflateConfig::default() };
        let mut compressor = Deflate::new_with_config(small);
        for object in objects {
            let (object, start) = (object?, self.bytes.len());
            let Entry::Vacant(place) = self.places.entry(object.id) else { continue };
            let header = match object.kind {
                Kind::Blob => Header::Blob,
                Kind::Tree => Header::Tree,
                Kind::Commit => Header::Commit,
                Kind::Tag => Header::Tag,
            };
            let body = start + header.write_to(object.data.len() as u64, &mut self.bytes)?;
            self.bytes.resize(body + compress_bound(object.data.len()), 0);
            let room = &mut self.bytes[body..];
            let status = compressor.compress(&object.data, room, DeflateFlush::Finish);
            ensure!(status == Ok(Status::StreamEnd), "cannot compress the object {}", object.id);
            self.bytes.truncate(body + usize::try_from(compressor.total_out())?);
            compressor.reset();
            let checksum = crc32(0, &self.bytes[start..]);
            place.insert(Place { offset: start as u64, checksum });
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn encode(mut self) -> Result<Encoded> {
        let header = data::header::encode(data::Version::V2, self.places.len().try_into()?);
        self.bytes[..header.len()].copy_from_slice(&header);
        let name = seal(&mut self.bytes, self.hash)?;

        let mut index = INDEX_START.to_vec();
        let mut starting_with = [0_u32; 256];
        for id in self.places.keys() {
            starting_with[usize::from(id.first_byte())] += 1;
        }
        let mut so_far = 0;
        for count in starting_with {
            so_far += count;
            index.extend_from_slice(&so_far.to_be_bytes());
        }
        for id in self.places.keys() {
            index.extend_from_slice(id.as_bytes());
        }
        for place in self.places.values() {
            index.extend_from_slice(&place.checksum.to_be_bytes());
        }
        for place in self.places.values() {
            let offset = i32::try_from(place.offset).context("the new objects exceed 2 GiB")?;
            index.extend_from_slice(&offset.to_be_bytes());
        }
        index.extend_from_slice(name.as_bytes());
        seal(&mut index, self.hash)?;
        Ok(Encoded { name, pack: self.bytes, index })
    }
}

/// Appends the hash of `bytes` to them.
fn seal(bytes: &mut Vec<u8>, hash: hash::Kind) -> Result<ObjectId> {
    let mut hasher = hash::hasher(hash);
    hasher.update(bytes);
    let sum = hasher.try_finalize()?;
    bytes.extend_from_slice(sum.as_bytes());
    Ok(sum)
}
