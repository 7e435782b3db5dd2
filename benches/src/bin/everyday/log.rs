//! The log of a shop's four web servers, over the same four hours.

use chainfuse::prelude::*;

pub const SERVERS: usize = 4;

const SPAN_MILLIS: u64 = 4 * 3_600_000;
const START_MILLIS: u64 = 1_760_000_400_000;

/// So many users are about at a time, and each makes some twenty clicks.
const USERS: u64 = 5000;

#[derive(Serialize, Deserialize)]
pub struct Click {
    pub time: Timestamp,
    pub user: String,
    pub url: String,
    pub referrer: Option<String>,
    pub agent: String,
    pub status: u16,
    pub bytes: u64,
}

impl Click {
    pub fn is_served(&self) -> bool {
        self.status < 400
    }
}

/// Some of so many `clicks`, by their `indexes`, which are in the order of time. A few pages get most of them.
pub fn part(indexes: impl Iterator<Item = u64>, clicks: u64) -> impl Iterator<Item = Click> {
    indexes.map(move |index| {
        let mut random = fastrand::Rng::with_seed(index);
        let user = fastrand::Rng::with_seed(index / 20 + random.u64(..USERS)).u64(..);
        let popularity = 1 << random.u8(..16);
        let page = random.u64(popularity..2 * popularity) % 20_000;
        let system = ["X11; Linux x86_64", "Windows NT 10.0; Win64; x64", "Macintosh"];
        Click {
            time: Timestamp::from_millis(
                (START_MILLIS + index * SPAN_MILLIS / clicks).cast_signed(),
            ),
            user: format!("user-{user:016x}"),
            url: format!("/catalogue/shelf-{}/item-{page}", page % 40),
            referrer: random
                .bool()
                .then(|| format!("https://example.org/find?q={}", random.u32(..))),
            agent: format!(
                "Mozilla/5.0 ({}) Gecko/20100101 Firefox/141.0",
                system[random.usize(..3)]
            ),
            status: if random.u8(..16) == 0 { 404 } else { 200 },
            bytes: random.u16(..).into(),
        }
    })
}
