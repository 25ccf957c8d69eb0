//! Loopback stand-ins for the vendors' services, written from their API documentation.

pub mod intercom;
pub mod mail;
pub mod trackers;

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use crate::support::web_server::{Answer, Asked, WebServer};

pub const TOKEN: &str = "made-up-7Hq2Zr9Lk4Vb";
/// Fewer than the scripts ask for, so that a few records fill several pages.
const PAGE: usize = 2;

/// A service that serves `Data` to the bearer of [`TOKEN`].
pub struct Service<Data> {
    pub server: WebServer,
    data: Arc<Mutex<Data>>,
    mishaps: Arc<Mutex<VecDeque<(&'static str, Answer)>>>,
}

impl<Data: Default + Send + 'static> Service<Data> {
    fn serve(refusal: Answer, respond: fn(&mut Data, &Asked) -> Answer) -> Self {
        let data = Arc::<Mutex<Data>>::default();
        let mishaps = Arc::<Mutex<VecDeque<(&str, Answer)>>>::default();
        let (shared, pending) = (data.clone(), mishaps.clone());
        let server = WebServer::start(move |asked| {
            if asked.headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
                return refusal.clone();
            }
            let mishap = pending.lock().unwrap().pop_front_if(|(at, _)| asked.path().contains(*at));
            mishap.map_or_else(|| respond(&mut shared.lock().unwrap(), asked), |(_, answer)| answer)
        });
        Self { server, data, mishaps }
    }

    pub fn data(&self) -> MutexGuard<'_, Data> {
        self.data.lock().unwrap()
    }

    /// The next requests whose path holds `at` get `answer`.
    pub fn mishap(&self, at: &'static str, times: usize, answer: &Answer) {
        self.mishaps.lock().unwrap().extend(std::iter::repeat_n((at, answer.clone()), times));
    }

    pub fn had_its_mishaps(&self) -> bool {
        self.mishaps.lock().unwrap().is_empty()
    }
}

/// One page of `all`, and where the next starts if there is one.
fn page<T>(all: &[T], start: usize) -> (&[T], Option<usize>) {
    let end = all.len().min(start + PAGE);
    (&all[start..end], (end < all.len()).then_some(end))
}
