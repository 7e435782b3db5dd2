//! A subtask's figures, for Flink's metrics. `Figures.java` reads them.

use std::collections::BTreeMap;

use chainfuse_core::Timestamp;
use chainfuse_core::metrics::Distribution;
use chainfuse_core::task::Meter;
use chainfuse_runtime::remote::TaskView;
use serde_json::{Value, json};

/// The body of a frame of metrics. So many records have been `sent` to other subtasks.
pub fn report(view: &TaskView, sent: u64) -> Vec<u8> {
    let operators = view.meters().map(|(node, meter)| (node.index(), figures(meter)));
    json!({ "sent": sent, "operators": operators.collect::<BTreeMap<_, _>>() }).to_string().into()
}

/// Flink's histograms are made of samples, so ours go as their buckets.
fn figures(meter: &Meter) -> Value {
    let user = meter.user.lock();
    let mut counters: BTreeMap<_, _> =
        user.counters.iter().map(|(name, counter)| (name.clone(), counter.get())).collect();
    let mut gauges: BTreeMap<_, _> =
        user.gauges.iter().map(|(name, gauge)| (name.clone(), gauge.get())).collect();
    for (name, histogram) in &user.histograms {
        let Distribution { buckets, count, sum, .. } = histogram.get();
        counters
            .extend(buckets.iter().map(|(bound, count)| (format!("{name}_le_{bound}"), *count)));
        counters.insert(format!("{name}_count"), count);
        gauges.insert(format!("{name}_sum"), sum);
    }
    if meter.late_records.get() > 0 {
        counters.insert("numLateRecordsDropped".to_owned(), meter.late_records.get());
    }
    if meter.future_records.get() > 0 {
        counters.insert("numFutureRecords".to_owned(), meter.future_records.get());
    }
    // Java's counters are signed.
    let counters = counters.into_iter().map(|(name, count)| (name, count.cast_signed()));
    json!({
        "recordsIn": meter.records_in.get(),
        "recordsOut": meter.records_out(),
        "watermark": meter.watermark().unwrap_or(Timestamp::MIN).as_millis(),
        "counters": counters.collect::<BTreeMap<_, _>>(),
        "gauges": gauges,
    })
}
