//! `signals/<slug>.md`: a gap in the product, which any loop may run into.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    document::{self, Document, Flaw},
    entry::{clean_body, clean_title},
    ids::digest,
    markdown, paths, text,
};

const MOST_SOURCES: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    #[serde(skip)]
    pub slug: String,
    pub title: String,
    pub count: u32,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// The latest loops and findings that ran into it.
    #[serde(default)]
    pub sources: Vec<String>,
    #[serde(skip)]
    pub body: String,
}

/// Keys that differ only in case or punctuation are one signal.
pub fn slug(key: &str) -> String {
    let lower = key.to_lowercase();
    let slug = lower
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    if (1..=80).contains(&slug.len()) {
        slug
    } else {
        format!("{}{}", &slug[..slug.floor_char_boundary(70)], digest(key, 6))
    }
}

pub fn path(slug: &str) -> String {
    format!("{}/{slug}.md", paths::SIGNALS)
}

impl Signal {
    /// One that has not been counted yet.
    pub fn new(slug: String, title: &str, body: &str, now: Timestamp) -> Self {
        Self {
            slug,
            title: clean_title(title),
            count: 0,
            first_seen: now,
            last_seen: now,
            sources: Vec::new(),
            body: clean_body(body),
        }
    }

    pub fn repeat(&mut self, source: &str, now: Timestamp) {
        let source = text::one_line(source, 200);
        (self.count, self.last_seen) = (self.count.saturating_add(1), now);
        self.sources.retain(|known| *known != source);
        self.sources.push(source);
        self.sources.drain(..self.sources.len().saturating_sub(MOST_SOURCES));
    }

    pub fn parse(slug: &str, text: &str) -> Result<Self, Box<Flaw>> {
        let path = path(slug);
        let (signal, body) = Document { path: &path, text }.parse::<Self>()?;
        Ok(Self { slug: slug.to_owned(), body: markdown::from_code_block(body.lines()), ..signal })
    }

    pub fn render(&self) -> String {
        document::render(self, &format!("\n{}", markdown::code_block(&self.body)))
    }
}
