//! One key in several spellings. An entry keeps the one that it was filed with, and so its id.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::text;

/// `text` with each accent and its letter as one character. macOS often has them as two.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}

/// Whether `printed` names the entry that has the key `stored`.
pub fn is_same(stored: &str, printed: &str) -> bool {
    let is_garbled = stored.contains(char::REPLACEMENT_CHARACTER);
    composed(stored) == composed(printed) || (is_garbled && stored == text::garbled(printed))
}

/// Gives each key the spelling that its entry has.
pub struct Spellings {
    open: HashSet<String>,
    /// By their composed form: the keys of open entries, and those that were met since.
    usual: HashMap<String, String>,
    /// A garbled key may stand for several. It goes to the first.
    claimed: HashSet<String>,
}

impl Spellings {
    pub fn new(open_keys: Vec<String>) -> Self {
        let usual = open_keys.iter().map(|key| (composed(key).into_owned(), key.clone())).collect();
        Self { open: open_keys.into_iter().collect(), usual, claimed: HashSet::new() }
    }

    /// `is_closed` says whether the archive has an entry with exactly that key.
    pub fn settle(&mut self, key: String, is_closed: impl Fn(&str) -> bool) -> String {
        let is_stored = |key: &String| self.open.contains(key) || is_closed(key);
        let composed = composed(&key).into_owned();
        let settled = if is_stored(&key) {
            key
        } else if let Some(usual) = self.usual.get(&composed) {
            usual.clone()
        } else {
            let mut others =
                [composed.clone(), key.nfd().collect(), text::garbled(&key)].into_iter();
            let is_free = |other: &String| *other != key && !self.claimed.contains(other);
            others.find(|other| is_free(other) && is_stored(other)).unwrap_or(key)
        };
        self.claimed.insert(settled.clone());
        self.usual.entry(composed).or_insert_with(|| settled.clone());
        settled
    }
}
