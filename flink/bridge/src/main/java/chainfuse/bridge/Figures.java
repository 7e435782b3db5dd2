package chainfuse.bridge;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.groups.OperatorMetricGroup;
import org.apache.flink.streaming.api.operators.Output;
import org.apache.flink.streaming.api.watermark.Watermark;

/** Shows in one shell's metrics what the child says of its operator. */
final class Figures {
    /** `report.rs` writes it. */
    record Report(long sent, Map<Integer, OfOperator> operators) {}

    record OfOperator(
            long recordsIn, long recordsOut, long watermark, Map<String, Long> counters, Map<String, Double> gauges) {}

    /** A counter that shows the child's count, although Flink adds each batch to it. */
    static final class Tally {
        private final Counter counter;
        private long count;

        Tally(Counter counter) {
            this.counter = counter;
        }

        void set(long count) {
            this.count = count;
            correct();
        }

        void correct() {
            counter.inc(count - counter.getCount());
        }
    }

    final Tally recordsIn;
    final Tally recordsOut;

    private final OperatorMetricGroup group;
    private final Output<?> output;
    private final Map<String, Tally> counters = new HashMap<>();
    private final Map<String, Double> gauges = new ConcurrentHashMap<>();
    private long watermark = Long.MIN_VALUE;

    Figures(OperatorMetricGroup group, Output<?> output) {
        this.group = group;
        this.output = output;
        recordsIn = new Tally(group.getIOMetricGroup().getNumRecordsInCounter());
        recordsOut = new Tally(group.getIOMetricGroup().getNumRecordsOutCounter());
    }

    void show(OfOperator figures) {
        recordsIn.set(figures.recordsIn());
        recordsOut.set(figures.recordsOut());
        figures.counters().forEach((name, count) ->
                counters.computeIfAbsent(name, unknown -> new Tally(group.counter(name))).set(count));
        figures.gauges().forEach((name, value) -> {
            // JSON has null for whatever is not finite.
            if (gauges.put(name, value == null ? Double.NaN : value) == null) {
                group.gauge(name, () -> gauges.get(name));
            }
        });
        // Only Flink's gauges heed this one. Those that count travel inside the batches.
        if (figures.watermark() > watermark) {
            watermark = figures.watermark();
            output.emitWatermark(new Watermark(watermark));
        }
    }
}
