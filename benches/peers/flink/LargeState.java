import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The job of the benchmark `large-state` with RocksDB. A profile is a byte array, which Flink stores fastest. */
@SuppressWarnings("serial") // No instance outlives its JVM.
public class LargeState {
    static final AtomicLong BEGAN = new AtomicLong();

    public static void main(String[] args) throws Exception {
        long keys = Long.parseLong(args[0]), updates = Long.parseLong(args[1]);
        boolean skewed = args.length > 2;
        Configuration config = FlinkPeer.onLoopback();
        config.setString("state.backend.type", "rocksdb");
        config.setString("taskmanager.memory.managed.size", "128m");
        // With Flink's default, whole filters push each other out of so small a cache, and the job crawls.
        config.setString("state.backend.rocksdb.memory.partitioned-index-filters", "true");
        StreamExecutionEnvironment env = StreamExecutionEnvironment.createLocalEnvironment(2, config);
        FlinkPeer.Generator<Long> visits = (index, out) -> {
            long rank = index;
            if (index >= keys) {
                if (BEGAN.get() == 0) BEGAN.compareAndSet(0, System.nanoTime());
                double uniform = (FlinkPeer.splitmix(index) >>> 11) / (double) (1L << 53);
                rank = (long) (skewed ? Math.pow(keys, uniform) - 1 : keys * uniform);
            }
            out.collect(FlinkPeer.splitmix(rank));
        };
        FlinkPeer.sum(
                FlinkPeer.source(env, keys + updates, Types.LONG, visits).keyBy(key -> key, Types.LONG).map(new Visit()),
                count -> count);
        FlinkPeer.END.set(Long.MIN_VALUE);
        env.execute("profiles");
        System.out.println((FlinkPeer.END.get() - BEGAN.get()) / 1e9 + " " + FlinkPeer.CHECKSUM.get());
        System.exit(0);
    }

    static class Visit extends RichMapFunction<Long, Long> {
        transient ValueState<byte[]> profile;

        @Override public void open(OpenContext context) {
            profile = getRuntimeContext().getState(
                    new ValueStateDescriptor<>("profile", PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO));
        }

        @Override public Long map(Long key) throws Exception {
            byte[] bytes = profile.value();
            if (bytes == null) {
                String digits = Long.toUnsignedString(key);
                String text = ("0".repeat(20 - digits.length()) + digits).repeat(10);
                bytes = ByteBuffer.allocate(208).putLong(0).put(text.getBytes(StandardCharsets.US_ASCII)).array();
            }
            ByteBuffer fields = ByteBuffer.wrap(bytes);
            long visits = fields.getLong(0) + 1;
            profile.update(fields.putLong(0, visits).array());
            return visits;
        }
    }
}
