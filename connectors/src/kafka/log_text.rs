//! Parses the facts that librdkafka reports only in the text of its log lines and errors.
//!
//! The tests against a broker fail if a release of librdkafka words one of these differently.

/// The id of every topic on a broker that has no topic ids.
const NO_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

/// The topic and its new id, if `line` is the `metadata` debug line that announces a change of id.
///
/// When a topic is recreated, the consumer goes on at its old offsets, and this line is the only
/// sign of it. The line is queued before any record of the new topic, which a metadata request
/// could not guarantee.
pub fn topic_id(line: &str) -> Option<(String, String)> {
    let (before, ids) = line.split_once(" changed id from ")?;
    let (topic, id) = (before.rsplit(' ').next()?, ids.rsplit(' ').next()?);
    (id != NO_ID).then(|| (topic.to_owned(), id.to_owned()))
}

/// A leader's report that its log has diverged from what the consumer has read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Truncation {
    /// The offset that the consumer was about to fetch.
    pub position: i64,
    /// The first offset that differs, if the leader knows.
    pub cut: Option<i64>,
}

impl Truncation {
    pub fn parse(reason: &str) -> Option<Self> {
        let cut = number_after("broker end offset is ", reason)?;
        Some(Self { position: offset(reason)?, cut: (cut >= 0).then_some(cut) })
    }
}

/// The offset that an error is about.
pub fn offset(reason: &str) -> Option<i64> {
    number_after("offset ", reason)
}

fn number_after(words: &str, text: &str) -> Option<i64> {
    text.split_once(words)?
        .1
        .split(|it: char| it != '-' && !it.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_without_topic_ids_gives_none() {
        let line = |old, new| format!("[thrd:main]: Topic orders changed id from {old} to {new}");
        let id = "q1Sh+9/ISia/zwGINzRvyQ";
        assert_eq!(topic_id(&line(NO_ID, id)), Some(("orders".into(), id.into())));
        assert_eq!(topic_id(&line(id, NO_ID)), None);
    }

    #[test]
    fn a_leader_may_not_know_where_it_was_cut() {
        let reason = "No epoch found less or equal to offset 12 (leader epoch 3): \
                      broker end offset is -1 (offset leader epoch -1). Reset using configured policy.";
        assert_eq!(Truncation::parse(reason), Some(Truncation { position: 12, cut: None }));
        assert_eq!(Truncation::parse("fetch failed due to requested offset not available"), None);
    }
}
