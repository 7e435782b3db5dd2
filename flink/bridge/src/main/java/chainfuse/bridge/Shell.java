package chainfuse.bridge;

import java.util.Collections;
import java.util.List;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.AbstractStreamOperatorFactory;
import org.apache.flink.streaming.api.operators.Input;
import org.apache.flink.streaming.api.operators.MultipleInputStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.operators.OperatorSnapshotFutures;
import org.apache.flink.streaming.api.operators.StreamOperator;
import org.apache.flink.streaming.api.operators.StreamOperatorParameters;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Stands in Flink for an operator or a sink. A batch says which input it is for, so all inputs are alike. */
@SuppressWarnings("serial") // Only its factory is serialized.
final class Shell extends AbstractStreamOperator<Long>
        implements OneInputStreamOperator<byte[], Long>, MultipleInputStreamOperator<Long> {

    static final class Factory extends AbstractStreamOperatorFactory<Long> {
        private static final long serialVersionUID = 1;

        private final Layout.Node node;
        private final Session.Terms terms;

        Factory(Layout.Node node, Session.Terms terms) {
            this.node = node;
            this.terms = terms;
        }

        @Override
        @SuppressWarnings("unchecked")
        public <T extends StreamOperator<Long>> T createStreamOperator(StreamOperatorParameters<Long> parameters) {
            return (T) new Shell(node, terms, parameters);
        }

        @Override
        public Class<Shell> getStreamOperatorClass(ClassLoader loader) {
            return Shell.class;
        }
    }

    private final Member member;
    private final Session session;

    private Shell(Layout.Node node, Session.Terms terms, StreamOperatorParameters<Long> parameters) {
        // Flink 1.20 has no constructor that does this.
        setup(parameters.getContainingTask(), parameters.getStreamConfig(), parameters.getOutput());
        processingTimeService = parameters.getProcessingTimeService();
        member = new Member(node, this, parameters);
        session = Session.join(parameters.getContainingTask(), terms, member);
    }

    @Override
    @SuppressWarnings("rawtypes")
    public List<Input> getInputs() {
        return Collections.nCopies(member.node.inputs().size(), this);
    }

    @Override
    public void initializeState(StateInitializationContext context) {
        member.downloads.initialize(context);
    }

    @Override
    public void open() throws Exception {
        session.open();
    }

    @Override
    public void processElement(StreamRecord<byte[]> batch) throws Exception {
        member.figures.recordsIn.correct();
        session.deliver(batch.getValue());
    }

    /** Time travels inside the batches. */
    @Override
    public void processWatermark(Watermark watermark) {}

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) throws Exception {
        session.barrier(checkpoint);
    }

    @Override
    public OperatorSnapshotFutures snapshotState(
            long checkpoint, long timestamp, CheckpointOptions options, CheckpointStreamFactory storage) {
        return member.uploads.snapshot(checkpoint, options, storage, session.staged());
    }

    @Override
    public void notifyCheckpointComplete(long checkpoint) throws Exception {
        session.commit(checkpoint);
    }

    @Override
    public void finish() throws Exception {
        session.finish();
    }

    @Override
    public void close() throws Exception {
        try {
            session.close();
        } finally {
            super.close();
        }
    }
}
