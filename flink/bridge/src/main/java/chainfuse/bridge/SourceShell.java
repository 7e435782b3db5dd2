package chainfuse.bridge;

import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.io.network.api.StopMode;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.operators.coordination.OperatorCoordinator;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.streaming.api.operators.SourceOperator;
import org.apache.flink.streaming.api.operators.SourceOperatorFactory;
import org.apache.flink.streaming.api.operators.StreamOperator;
import org.apache.flink.streaming.api.operators.StreamOperatorParameters;
import org.apache.flink.streaming.runtime.io.DataInputStatus;
import org.apache.flink.util.function.ThrowingRunnable;

/**
 * Stands in Flink for a source. The child reads by itself, so this only says when the task's data end.
 *
 * <p>Flink chains and stops nothing but a {@link SourceOperator}, whose reader and splits all go unused.
 */
@SuppressWarnings("serial") // Only its factory is serialized.
final class SourceShell extends SourceOperator<Long, NumberSequenceSplit> {
    /** Flink wants a source to plan with. It is never read. */
    static final NumberSequenceSource STAND_IN = new NumberSequenceSource(0, 0);

    static final class Factory extends SourceOperatorFactory<Long> {
        private static final long serialVersionUID = 1;

        private final Layout.Node node;
        private final Session.Terms terms;
        private final boolean isFirst;

        Factory(Layout.Node node, Session.Terms terms, boolean isFirst) {
            super(STAND_IN, WatermarkStrategy.noWatermarks());
            this.node = node;
            this.terms = terms;
            this.isFirst = isFirst;
            setChainingStrategy(node.chain());
        }

        @Override
        @SuppressWarnings("unchecked")
        public <T extends StreamOperator<Long>> T createStreamOperator(StreamOperatorParameters<Long> parameters) {
            var shell = new SourceShell(node, terms, parameters);
            parameters.getOperatorEventDispatcher().registerEventHandler(shell.getOperatorID(), shell);
            return (T) shell;
        }

        @Override
        public OperatorCoordinator.Provider getCoordinatorProvider(String name, OperatorID id) {
            return isFirst ? new StampingCoordinator.Provider(id, terms) : new IdleCoordinator.Provider(id);
        }
    }

    private final Member member;
    private final Session session;
    /** Completes with the status that ends the task's data. */
    private final CompletableFuture<DataInputStatus> ending = new CompletableFuture<>();
    private final CompletableFuture<Void> finished = new CompletableFuture<>();
    private boolean hasEnded;

    private SourceShell(Layout.Node node, Session.Terms terms, StreamOperatorParameters<Long> parameters) {
        super(
                parameters,
                STAND_IN::createReader,
                parameters.getOperatorEventDispatcher().getOperatorEventGateway(parameters.getStreamConfig().getOperatorID()),
                STAND_IN.getSplitSerializer(),
                WatermarkStrategy.noWatermarks(),
                parameters.getProcessingTimeService(),
                new Configuration(),
                "",
                false,
                () -> false,
                Map.of(),
                false,
                false);
        member = new Member(node, this, parameters);
        session = Session.join(parameters.getContainingTask(), terms, member);
        session.rendezvous.allEnded.thenRun(() -> ending.complete(DataInputStatus.END_OF_DATA));
    }

    @Override
    public void initReader() {}

    @Override
    public void initializeState(StateInitializationContext context) throws Exception {
        member.state.register(context);
    }

    @Override
    public void open() throws Exception {
        session.open();
    }

    @Override
    public CompletableFuture<?> getAvailableFuture() {
        return ending;
    }

    @Override
    public DataInputStatus emitNext(DataOutput<Long> unused) {
        if (!ending.isDone()) {
            return DataInputStatus.NOTHING_AVAILABLE;
        }
        DataInputStatus status = hasEnded ? DataInputStatus.END_OF_INPUT : ending.join();
        hasEnded = true;
        return status;
    }

    /** The savepoint's barrier follows the result. */
    @Override
    public CompletableFuture<Void> stop(StopMode mode) {
        boolean drain = mode == StopMode.DRAIN;
        ThrowingRunnable.unchecked(() -> session.stop(drain)).run();
        if (ending.complete(drain ? DataInputStatus.END_OF_DATA : DataInputStatus.STOPPED) && !drain) {
            finished.complete(null);
        }
        return finished;
    }

    @Override
    public void prepareSnapshotPreBarrier(long checkpoint) throws Exception {
        session.barrier(checkpoint);
    }

    @Override
    public void snapshotState(StateSnapshotContext context) throws Exception {
        member.state.snapshot();
    }

    @Override
    public void notifyCheckpointComplete(long checkpoint) throws Exception {
        session.commit(checkpoint);
    }

    @Override
    public void notifyCheckpointAborted(long checkpoint) {}

    @Override
    public void finish() throws Exception {
        session.finish();
        finished.complete(null);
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
