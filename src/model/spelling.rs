//! One key in several spellings. An entry keeps the one that it was filed with, and so its id.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use unicode_normalization::{UnicodeNormalization, is_nfc};

/// `text` with each accent and its letter as one character. macOS often has them as two.
pub fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { text.into() } else { text.nfc().collect() }
}

/// Whether `printed` names the entry that has the key `stored`.
pub fn is_same(stored: &str, printed: &str) -> bool {
    composed(stored) == composed(printed)
}

/// Gives each key the spelling that its entry has.
pub struct Spellings {
    open: HashSet<String>,
    /// By their composed form: the keys of open entries, and those that were met since.
    usual: HashMap<String, String>,
}

impl Spellings {
    pub fn new(open_keys: Vec<String>) -> Self {
        let usual = open_keys.iter().map(|key| (composed(key).into_owned(), key.clone())).collect();
        Self { open: open_keys.into_iter().collect(), usual }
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
            [composed.clone(), key.nfd().collect()].into_iter().find(is_stored).unwrap_or(key)
        };
        self.usual.entry(composed).or_insert_with(|| settled.clone());
        settled
    }
}
