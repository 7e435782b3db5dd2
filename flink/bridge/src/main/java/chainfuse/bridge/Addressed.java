package chainfuse.bridge;

import java.nio.ByteBuffer;
import org.apache.flink.runtime.io.network.api.writer.SubtaskStateMapper;
import org.apache.flink.runtime.plugable.SerializationDelegate;
import org.apache.flink.streaming.runtime.partitioner.ForwardPartitioner;
import org.apache.flink.streaming.runtime.partitioner.StreamPartitioner;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Sends each batch to the channel at its start. The child has dealt out the records, as the name says. */
final class Addressed extends StreamPartitioner<byte[]> {
    private static final long serialVersionUID = 1;

    private final String name;

    private Addressed(String name) {
        this.name = name;
    }

    /** Flink chains only across its own forward partitioner. */
    static StreamPartitioner<byte[]> as(String name) {
        return name.equals("FORWARD") ? new ForwardPartitioner<>() : new Addressed(name);
    }

    @Override
    public int selectChannel(SerializationDelegate<StreamRecord<byte[]>> record) {
        return ByteBuffer.wrap(record.getInstance().getValue()).getInt();
    }

    @Override
    public boolean isPointwise() {
        return name.equals("RESCALE");
    }

    /** This concerns only unaligned checkpoints. */
    @Override
    public SubtaskStateMapper getDownstreamSubtaskStateMapper() {
        return SubtaskStateMapper.UNSUPPORTED;
    }

    @Override
    public StreamPartitioner<byte[]> copy() {
        return this;
    }

    @Override
    public String toString() {
        return name;
    }
}
