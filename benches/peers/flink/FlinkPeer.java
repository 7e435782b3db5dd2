import java.time.Duration;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.eventtime.*;
import org.apache.flink.api.common.functions.*;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.*;
import org.apache.flink.api.connector.sink2.*;
import org.apache.flink.api.connector.source.*;
import org.apache.flink.api.java.tuple.*;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.io.*;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.operators.*;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.types.LongValue;
import org.apache.flink.util.Collector;

/**
 * The workloads of benches/workloads.md on the DataStream API, in a local MiniCluster. The time runs from
 * the first record generated to the last sink's end, after warm-up jobs in the same JVM.
 */
@SuppressWarnings("serial") // No instance outlives its JVM.
public class FlinkPeer {
    static final int VOCABULARY = 50_000, POOL = 1_000_000;
    static final long SIZE = 10_000, SLIDE = 1_000, WATERMARK_EVERY = 200, EVENTS_PER_MS = 100;
    static final TypeInformation<LongValue> LONG = Types.VALUE(LongValue.class);
    static final TypeInformation<Tuple2<Long, Long>> PAIR = Types.TUPLE(Types.LONG, Types.LONG);
    static final TypeInformation<Tuple2<String, Long>> COUNT = Types.TUPLE(Types.STRING, Types.LONG);

    // The cluster shares this JVM, so its tasks reach these directly.
    static final AtomicLong START = new AtomicLong(), END = new AtomicLong(), CHECKSUM = new AtomicLong();
    static String[] lines;

    public static void main(String[] args) throws Exception {
        String peer = args[0], workload = args[1];
        int parallelism = Integer.parseInt(args[2]);
        long n = Long.parseLong(args[3]);
        if (workload.equals("words")) lines = buildLines((int) Math.min(n, POOL));
        boolean hand = peer.endsWith("-hand");
        // Warm up for ten seconds or more, on whole jobs so that the compiler sees them start and end.
        run(workload, hand, parallelism, n / 100);
        for (long until = System.nanoTime() + 10_000_000_000L; System.nanoTime() < until; ) {
            run(workload, hand, parallelism, n / 4);
        }
        run(workload, hand, parallelism, n);
        System.out.printf(Locale.ROOT,
                "{\"peer\":\"%s\",\"workload\":\"%s\",\"parallelism\":%d,\"records\":%d,\"seconds\":%.4f,\"checksum\":\"%016x\"}%n",
                peer, workload, parallelism, n, (END.get() - START.get()) / 1e9, CHECKSUM.get());
        System.exit(0);
    }

    static Configuration onLoopback() {
        Configuration config = new Configuration();
        for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address",
                "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")) {
            config.setString(key, "127.0.0.1");
        }
        config.setString("rest.bind-port", "0");
        config.setString("pipeline.object-reuse", "true");
        config.setString("pipeline.generic-types", "false"); // fail rather than use Kryo
        return config;
    }

    static void run(String workload, boolean hand, int parallelism, long n) throws Exception {
        Configuration config = onLoopback();
        config.setString("state.backend.type", "hashmap");
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(parallelism, config);
        switch (workload) {
            case "chain" -> chain(env, n, hand);
            case "keyed" -> keyed(env, n);
            case "words" -> words(env, n, hand);
            case "sliding" -> sliding(env, n, hand);
            default -> throw new IllegalArgumentException("unknown workload " + workload);
        }
        START.set(Long.MAX_VALUE);
        END.set(Long.MIN_VALUE);
        CHECKSUM.set(0);
        System.gc();
        env.execute(workload);
    }

    static long splitmix(long i) {
        long z = (i + 1) * 0x9E3779B97F4A7C15L;
        z = (z ^ (z >>> 30)) * 0xBF58476D1CE4E5B9L;
        z = (z ^ (z >>> 27)) * 0x94D049BB133111EBL;
        return z ^ (z >>> 31);
    }

    static Tuple2<Long, Long> pair(long i, long keys) {
        long r = splitmix(i);
        return Tuple2.of(((r >>> 32) * keys) >>> 32, (r & 0xFFFF) + 1);
    }

    // chain: one mutable LongValue passes down the whole chain, so nothing is allocated.

    static long map(int k, long x) {
        long y = x * (0xD1342543DE82EF95L + 2 * k);
        return y ^ (y >>> (26 + k));
    }

    static LongValue set(LongValue v, long x) {
        v.setValue(x);
        return v;
    }

    static void chain(StreamExecutionEnvironment env, long n, boolean hand) {
        LongValue reused = new LongValue(); // each source instance deserializes its own copy
        DataStream<LongValue> records = source(env, n, LONG, (i, out) -> out.collect(set(reused, splitmix(i))));
        if (hand) {
            records = records.flatMap((LongValue v, Collector<LongValue> out) -> {
                long x = map(3, map(2, map(1, v.getValue())));
                if ((x & 3) == 0) return;
                x = map(4, x);
                out.collect(set(v, map(6, map(5, x))));
                if ((x & 1) != 0) out.collect(set(v, map(6, map(5, ~x))));
            }, LONG);
        } else {
            records = records
                    .map(v -> set(v, map(1, v.getValue())), LONG)
                    .map(v -> set(v, map(2, v.getValue())), LONG)
                    .map(v -> set(v, map(3, v.getValue())), LONG)
                    .filter(v -> (v.getValue() & 3) != 0)
                    .map(v -> set(v, map(4, v.getValue())), LONG)
                    .flatMap((LongValue v, Collector<LongValue> out) -> {
                        long x = v.getValue();
                        out.collect(v);
                        if ((x & 1) != 0) out.collect(set(v, ~x));
                    }, LONG)
                    .map(v -> set(v, map(5, v.getValue())), LONG)
                    .map(v -> set(v, map(6, v.getValue())), LONG);
        }
        sum(records, LongValue::getValue);
    }

    // keyed

    public static class Rolling {
        public long key, value, sum;
    }

    /** On the heap backend a mutable state value costs one lookup a record instead of two. */
    static class RollingSum extends RichMapFunction<Tuple2<Long, Long>, Rolling> {
        transient ValueState<LongValue> state;
        transient Rolling out;

        @Override public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("sum", LONG));
            out = new Rolling();
        }

        @Override public Rolling map(Tuple2<Long, Long> record) throws Exception {
            LongValue sum = state.value();
            if (sum == null) state.update(sum = new LongValue());
            out.key = record.f0;
            out.value = record.f1;
            sum.setValue(out.sum = sum.getValue() + out.value);
            return out;
        }
    }

    static void keyed(StreamExecutionEnvironment env, long n) {
        sum(source(env, n, PAIR, (i, out) -> out.collect(pair(i, 100_000)))
                        .keyBy(record -> record.f0, Types.LONG)
                        .map(new RollingSum()),
                r -> r.value * (2 * (r.key + r.sum) - r.value));
    }

    // words

    static String[] buildLines(int count) {
        String[] vocabulary = new String[VOCABULARY], built = new String[count];
        for (int j = 0; j < VOCABULARY; j++) {
            StringBuilder word = new StringBuilder();
            long r = splitmix(j);
            for (int d = 0, rest = j; d < 4; d++, rest /= 26) word.append((char) ('a' + rest % 26));
            for (int d = 0; d < (r >>> 48) % 7; d++) word.append((char) ('a' + ((r >>> (8 * d)) & 0xFF) % 26));
            vocabulary[j] = word.toString();
        }
        for (int l = 0; l < count; l++) {
            StringJoiner line = new StringJoiner(" ");
            for (int w = 0; w < 10; w++) {
                long r = splitmix(10L * l + w), mask = (1L << (r >>> 60)) - 1;
                line.add(vocabulary[(int) ((mask + (r & mask)) % VOCABULARY)]);
            }
            built[l] = line.toString();
        }
        return built;
    }

    static void split(String line, Collector<String> out) {
        int from = 0;
        for (int to; (to = line.indexOf(' ', from)) >= 0; from = to + 1) out.collect(line.substring(from, to));
        out.collect(line.substring(from));
    }

    /** Counts per word and emits at the last watermark, which ends the input. */
    abstract static class FinalCount<T> extends KeyedProcessFunction<String, T, Tuple2<String, Long>> {
        transient ValueState<LongValue> state;

        abstract long weight(T record);

        @Override public void open(OpenContext context) {
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("count", LONG));
        }

        @Override public void processElement(T record, Context context, Collector<Tuple2<String, Long>> out) throws Exception {
            LongValue count = state.value();
            if (count == null) {
                state.update(count = new LongValue());
                context.timerService().registerEventTimeTimer(Long.MAX_VALUE);
            }
            count.setValue(count.getValue() + weight(record));
        }

        @Override public void onTimer(long time, OnTimerContext context, Collector<Tuple2<String, Long>> out) throws Exception {
            out.collect(Tuple2.of(context.getCurrentKey(), state.value().getValue()));
        }
    }

    /** Sums per key before the exchange, which the DataStream API has no operator for. */
    abstract static class Combiner<T, K> extends AbstractStreamOperator<Tuple2<K, Long>>
            implements OneInputStreamOperator<T, Tuple2<K, Long>> {
        final HashMap<K, long[]> sums = new HashMap<>();
        long time;

        void add(K key, long value) {
            long[] sum = sums.get(key);
            if (sum == null) sums.put(key, sum = new long[1]);
            sum[0] += value;
        }

        void flush() {
            sums.forEach((key, sum) -> output.collect(new StreamRecord<>(Tuple2.of(key, sum[0]), time)));
            sums.clear();
        }

        // Not endInput(): it comes after the last watermark, when the sums would be late.
        @Override public void processWatermark(org.apache.flink.streaming.api.watermark.Watermark mark) throws Exception {
            if (mark.getTimestamp() == Long.MAX_VALUE) flush();
            super.processWatermark(mark);
        }
    }

    static void words(StreamExecutionEnvironment env, long n, boolean hand) {
        DataStream<String> words = source(env, n, Types.STRING, (i, out) -> out.collect(lines[(int) (i % POOL)]))
                .flatMap(FlinkPeer::split, Types.STRING);
        DataStream<Tuple2<String, Long>> counts;
        if (hand) {
            counts = words.transform("combine", COUNT, new Combiner<String, String>() {
                @Override public void processElement(StreamRecord<String> word) { add(word.getValue(), 1); }
            }).keyBy(count -> count.f0, Types.STRING).process(new FinalCount<Tuple2<String, Long>>() {
                @Override long weight(Tuple2<String, Long> count) { return count.f1; }
            }, COUNT);
        } else {
            counts = words.keyBy(word -> word, Types.STRING).process(new FinalCount<String>() {
                @Override long weight(String word) { return 1; }
            }, COUNT);
        }
        sum(counts, count -> splitmix(splitmix(count.f0.chars().asLongStream().reduce(0, (h, c) -> h * 31 + c)) + count.f1));
    }

    // sliding

    static class Add implements AggregateFunction<Tuple2<Long, Long>, LongValue, LongValue> {
        @Override public LongValue createAccumulator() { return new LongValue(); }
        @Override public LongValue add(Tuple2<Long, Long> event, LongValue sum) { return set(sum, sum.getValue() + event.f1); }
        @Override public LongValue getResult(LongValue sum) { return sum; }
        @Override public LongValue merge(LongValue a, LongValue b) { return set(a, a.getValue() + b.getValue()); }
    }

    static class Label implements WindowFunction<LongValue, Tuple3<Long, Long, Long>, Long, TimeWindow> {
        @Override public void apply(Long key, TimeWindow window, Iterable<LongValue> sum, Collector<Tuple3<Long, Long, Long>> out) {
            out.collect(Tuple3.of(key, window.getEnd(), sum.iterator().next().getValue()));
        }
    }

    static class Watermarks<T> implements WatermarkGenerator<T> {
        long due = WATERMARK_EVERY;

        @Override public void onEvent(T event, long time, WatermarkOutput out) {
            if (time < due) return;
            due = time - time % WATERMARK_EVERY + WATERMARK_EVERY;
            out.emitWatermark(new Watermark(time - 1));
        }

        @Override public void onPeriodicEmit(WatermarkOutput out) {}
    }

    /** Sliding windows from one sum per key and slide, outside managed state and without timers. */
    static class Panes extends AbstractStreamOperator<Tuple3<Long, Long, Long>>
            implements OneInputStreamOperator<Tuple2<Long, Long>, Tuple3<Long, Long, Long>> {
        final HashMap<Long, Map<Long, Long>> panes = new HashMap<>(); // by their end
        final HashMap<Long, Long> totals = new HashMap<>();
        long end = SLIDE;

        @Override public void processElement(StreamRecord<Tuple2<Long, Long>> sum) {
            panes.computeIfAbsent(sum.getTimestamp() / SLIDE * SLIDE + SLIDE, e -> new HashMap<>())
                    .merge(sum.getValue().f0, sum.getValue().f1, Long::sum);
        }

        @Override public void processWatermark(org.apache.flink.streaming.api.watermark.Watermark mark) throws Exception {
            for (; end - 1 <= mark.getTimestamp() && !panes.isEmpty(); end += SLIDE) {
                panes.getOrDefault(end, Map.of()).forEach((key, sum) -> totals.merge(key, sum, Long::sum));
                panes.getOrDefault(end - SIZE, Map.of())
                        .forEach((key, sum) -> totals.compute(key, (k, total) -> total.equals(sum) ? null : total - sum));
                panes.remove(end - SIZE);
                totals.forEach((key, sum) -> output.collect(new StreamRecord<>(Tuple3.of(key, end, sum), end - 1)));
            }
            super.processWatermark(mark);
        }
    }

    static void sliding(StreamExecutionEnvironment env, long n, boolean hand) {
        DataStream<Tuple2<Long, Long>> events = env.fromSource(
                new Indexed<Tuple2<Long, Long>>(n, (i, out) -> out.collect(pair(i, 1_000), i / EVENTS_PER_MS)),
                context -> new Watermarks<>(), "source", PAIR);
        DataStream<Tuple3<Long, Long, Long>> windows;
        if (hand) {
            // A slide's sums leave with the first event of the next, so before the watermark.
            windows = events.transform("combine", PAIR, new Combiner<Tuple2<Long, Long>, Long>() {
                @Override public void processElement(StreamRecord<Tuple2<Long, Long>> event) {
                    if (event.getTimestamp() >= time + SLIDE) {
                        flush();
                        time = event.getTimestamp() / SLIDE * SLIDE;
                    }
                    add(event.getValue().f0, event.getValue().f1);
                }
            }).keyBy(event -> event.f0, Types.LONG)
                    .transform("panes", Types.TUPLE(Types.LONG, Types.LONG, Types.LONG), new Panes());
        } else {
            windows = events.keyBy(event -> event.f0, Types.LONG)
                    .window(SlidingEventTimeWindows.of(Duration.ofMillis(SIZE), Duration.ofMillis(SLIDE)))
                    .aggregate(new Add(), new Label());
        }
        sum(windows, w -> splitmix(splitmix((w.f0 << 32) + w.f1) + w.f2));
    }

    // The source and the sink.

    interface Generator<T> extends java.io.Serializable {
        void emit(long index, ReaderOutput<T> out);
    }

    interface Term<T> extends java.io.Serializable {
        long of(T record);
    }

    static <T> DataStream<T> source(StreamExecutionEnvironment env, long n, TypeInformation<T> type, Generator<T> generator) {
        return env.fromSource(new Indexed<>(n, generator), WatermarkStrategy.noWatermarks(), "source", type);
    }

    static <T> void sum(DataStream<T> stream, Term<T> term) {
        stream.sinkTo((Sink<T>) context -> new SinkWriter<T>() {
            long sum;

            @Override public void write(T record, Context context) { sum += term.of(record); }

            @Override public void flush(boolean endOfInput) {
                if (!endOfInput) return;
                CHECKSUM.addAndGet(sum);
                END.accumulateAndGet(System.nanoTime(), Math::max);
            }

            @Override public void close() {}
        });
    }

    /** Needs no splits, boxes no index and emits many records a poll, unlike DataGeneratorSource. */
    static class Indexed<T> implements Source<T, SourceSplit, Void> {
        final long n;
        final Generator<T> generator;

        Indexed(long n, Generator<T> generator) {
            this.n = n;
            this.generator = generator;
        }

        @Override public SourceReader<T, SourceSplit> createReader(SourceReaderContext context) {
            return new SourceReader<>() {
                final int peers = context.currentParallelism();
                long next = context.getIndexOfSubtask();

                @Override public InputStatus pollNext(ReaderOutput<T> out) {
                    if (next < peers) START.accumulateAndGet(System.nanoTime(), Math::min);
                    long i = next;
                    for (int left = 256; left > 0 && i < n; left--, i += peers) generator.emit(i, out);
                    next = i;
                    return i < n ? InputStatus.MORE_AVAILABLE : InputStatus.END_OF_INPUT;
                }

                @Override public CompletableFuture<Void> isAvailable() { return CompletableFuture.completedFuture(null); }
                @Override public List<SourceSplit> snapshotState(long id) { return List.of(); }
                @Override public void start() {}
                @Override public void addSplits(List<SourceSplit> splits) {}
                @Override public void notifyNoMoreSplits() {}
                @Override public void close() {}
            };
        }

        @Override public SplitEnumerator<SourceSplit, Void> createEnumerator(SplitEnumeratorContext<SourceSplit> context) {
            return new SplitEnumerator<>() {
                @Override public void start() {}
                @Override public void handleSplitRequest(int subtask, String host) {}
                @Override public void addSplitsBack(List<SourceSplit> splits, int subtask) {}
                @Override public void addReader(int subtask) {}
                @Override public Void snapshotState(long id) { return null; }
                @Override public void close() {}
            };
        }

        @Override public SplitEnumerator<SourceSplit, Void> restoreEnumerator(SplitEnumeratorContext<SourceSplit> context, Void state) {
            return createEnumerator(context);
        }

        @Override public Boundedness getBoundedness() { return Boundedness.BOUNDED; }
        @Override public SimpleVersionedSerializer<SourceSplit> getSplitSerializer() { return new Nothing<>(); }
        @Override public SimpleVersionedSerializer<Void> getEnumeratorCheckpointSerializer() { return new Nothing<>(); }
    }

    static class Nothing<T> implements SimpleVersionedSerializer<T> {
        @Override public int getVersion() { return 1; }
        @Override public byte[] serialize(T value) { return new byte[0]; }
        @Override public T deserialize(int version, byte[] bytes) { return null; }
    }
}
