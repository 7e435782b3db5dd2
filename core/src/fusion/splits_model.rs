//! [`SplitMerger`] against what a listener to each channel by itself would know.

use std::collections::BTreeMap;

use super::{SplitEvent, SplitMerger, SplitNumbers};

/// What the events of one stream have said. Each open split has a name, and whether it has a backlog.
#[derive(Default)]
struct Listener {
    open: BTreeMap<usize, (u32, bool)>,
    selected: Option<usize>,
    has_all_splits: bool,
}

impl Listener {
    fn hear(&mut self, event: SplitEvent, name: u32) {
        match event {
            SplitEvent::Expecting(is_expecting) => self.has_all_splits = !is_expecting,
            SplitEvent::Opened(split) => assert_eq!(self.open.insert(split, (name, true)), None),
            SplitEvent::Selected(split) => self.selected = split,
            SplitEvent::Backlog(split, has_backlog) => {
                self.open.get_mut(&split).unwrap().1 = has_backlog;
            }
            SplitEvent::CaughtUp(split, _) => self.open.get_mut(&split).unwrap().1 = false,
            SplitEvent::Closed(split) => _ = self.open.remove(&split).unwrap(),
        }
    }

    fn source_of_records(&self) -> Option<u32> {
        Some(self.open.get(&self.selected?)?.0)
    }
}

#[test]
fn the_merged_stream_has_the_splits_of_all_its_channels() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut channels: Vec<(Listener, SplitNumbers)> =
            (0..random.usize(1..5)).map(|_| Default::default()).collect();
        let (mut merger, mut whole) = (SplitMerger::new(channels.len()), Listener::default());
        let mut unfinished: Vec<_> = (0..channels.len()).collect();
        for name in 0..200 {
            let channel = *random.choice(&unfinished).unwrap();
            let (own, numbers) = &mut channels[channel];
            let event = match (random.u8(..50), random.choice(own.open.keys().copied())) {
                (0, _) if unfinished.len() > 1 => {
                    unfinished.retain(|&other| other != channel);
                    *own = Listener { has_all_splits: true, ..Listener::default() };
                    merger.finish(channel).into_iter().for_each(|event| whole.hear(event, name));
                    continue;
                }
                (0..10, _) => SplitEvent::Expecting(random.bool()),
                (10..20, Some(split)) => SplitEvent::Selected(Some(split)),
                (20..27, Some(split)) => SplitEvent::Backlog(split, random.bool()),
                (27..30, Some(split)) => SplitEvent::CaughtUp(split, name.into()),
                (30..40, Some(split)) => {
                    numbers.release(split);
                    SplitEvent::Closed(split)
                }
                _ => SplitEvent::Opened(numbers.take()),
            };
            own.hear(event, name);
            let told = merger.translate(channel, event).into_iter().chain(merger.select(channel));
            told.for_each(|event| whole.hear(event, name));

            assert_eq!(whole.source_of_records(), own.source_of_records(), "seed {seed}");
            assert_eq!(whole.has_all_splits, channels.iter().all(|(own, _)| own.has_all_splits));
            let splits: BTreeMap<_, _> =
                channels.iter().flat_map(|(own, _)| own.open.values().copied()).collect();
            assert_eq!(splits, whole.open.values().copied().collect(), "seed {seed}");
        }
    }
}
