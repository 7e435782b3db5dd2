//! The three jobs, as a new user writes them.

use std::path::Path;

use chainfuse::prelude::*;

use crate::log::Click;

/// The pause that ends a visit.
pub const GAP: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Everyday {
    /// The views and the bytes of each URL in each minute.
    Pages,
    /// The clicks in each session of each user.
    Visits,
    /// Every click, with how many its user has made.
    Numbered,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub url: String,
    pub minute: Timestamp,
    pub views: u64,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Visit {
    pub user: String,
    pub start: Timestamp,
    pub clicks: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Numbered {
    pub time: Timestamp,
    pub user: String,
    pub url: String,
    pub agent: String,
    pub nth: u64,
}

impl Numbered {
    pub fn new(Click { time, user, url, agent, .. }: Click, count: &mut u64) -> Self {
        *count += 1;
        Self { time, user, url, agent, nth: *count }
    }
}

#[operator]
fn number(click: Click, #[state] count: &mut Value<u64>) -> Numbered {
    Numbered::new(click, count.or_default())
}

impl Everyday {
    pub fn describe(self, clicks: BoxStream<Click>, output: &Path) {
        let served = clicks.filter(Click::is_served);
        match self {
            Self::Pages => {
                let add = |sum: &mut (u64, u64), more: (u64, u64)| {
                    *sum = (sum.0 + more.0, sum.1 + more.1);
                };
                let minutes = served.key_by(|it| &it.url).window(Tumbling::event_time(MINUTE));
                (minutes.aggregate((0, 0), move |sum, click| add(sum, (1, click.bytes)), add))
                    .map(|Windowed { key: url, window, value: (views, bytes) }| Page {
                        url,
                        minute: window.start(),
                        views,
                        bytes,
                    })
                    .sink(file_sink(output).json_lines());
            }
            Self::Visits => {
                (served.key_by(|it| &it.user).window(Session::event_time(GAP)).count())
                    .map(|it| Visit { user: it.key, start: it.window.start(), clicks: it.value })
                    .sink(file_sink(output).json_lines());
            }
            Self::Numbered => {
                served.key_by(|it| &it.user).apply(number()).sink(file_sink(output).json_lines());
            }
        }
    }
}
