package chainfuse.bridge;

import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.io.network.api.StopMode;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.operators.coordination.OperatorCoordinator;
import org.apache.flink.runtime.operators.coordination.OperatorEventGateway;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.streaming.api.operators.OperatorSnapshotFutures;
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
            var events = parameters.getOperatorEventDispatcher().getOperatorEventGateway(parameters.getStreamConfig().getOperatorID());
            SourceShell shell = switch (FlinkVersion.MINOR) {
                case "1.20" -> new SourceShell(events, parameters);
                case "2.0", "2.1" -> new SourceShell(events, parameters, Map.of());
                case "2.2" -> new SourceShell(events, parameters, Map.of(), false);
                default -> new SourceShell(events, parameters, Map.of(), false, false);
            };
            shell.join(node, terms, parameters);
            parameters.getOperatorEventDispatcher().registerEventHandler(shell.getOperatorID(), shell);
            return (T) shell;
        }

        @Override
        public OperatorCoordinator.Provider getCoordinatorProvider(String name, OperatorID id) {
            return isFirst ? new StampingCoordinator.Provider(id, terms) : new IdleCoordinator.Provider(id);
        }
    }

    /** Completes with the status that ends the task's data. */
    private final CompletableFuture<DataInputStatus> ending = new CompletableFuture<>();
    private final CompletableFuture<Void> finished = new CompletableFuture<>();
    private Member member;
    private Session session;
    private boolean hasEnded;

    // Each of these calls the constructor that some versions of Flink have.

    private SourceShell(OperatorEventGateway events, StreamOperatorParameters<Long> parameters) {
        super(STAND_IN::createReader, events, STAND_IN.getSplitSerializer(), WatermarkStrategy.noWatermarks(),
                parameters.getProcessingTimeService(), new Configuration(), "", false, () -> false);
        setup(parameters.getContainingTask(), parameters.getStreamConfig(), parameters.getOutput());
    }

    private SourceShell(OperatorEventGateway events, StreamOperatorParameters<Long> parameters,
            Map<String, Boolean> aligned) {
        super(parameters, STAND_IN::createReader, events, STAND_IN.getSplitSerializer(), WatermarkStrategy.noWatermarks(),
                parameters.getProcessingTimeService(), new Configuration(), "", false, () -> false, aligned);
    }

    private SourceShell(OperatorEventGateway events, StreamOperatorParameters<Long> parameters,
            Map<String, Boolean> aligned, boolean reassigns) {
        super(parameters, STAND_IN::createReader, events, STAND_IN.getSplitSerializer(), WatermarkStrategy.noWatermarks(),
                parameters.getProcessingTimeService(), new Configuration(), "", false, () -> false, aligned, reassigns);
    }

    private SourceShell(OperatorEventGateway events, StreamOperatorParameters<Long> parameters,
            Map<String, Boolean> aligned, boolean reassigns, boolean pauses) {
        super(parameters, STAND_IN::createReader, events, STAND_IN.getSplitSerializer(), WatermarkStrategy.noWatermarks(),
                parameters.getProcessingTimeService(), new Configuration(), "", false, () -> false, aligned, reassigns, pauses);
    }

    private void join(Layout.Node node, Session.Terms terms, StreamOperatorParameters<Long> parameters) {
        member = new Member(node, this, parameters);
        session = Session.join(parameters.getContainingTask(), terms, member);
        session.rendezvous.allEnded.thenRun(() -> ending.complete(DataInputStatus.END_OF_DATA));
    }

    @Override
    public void initReader() {}

    @Override
    public void initializeState(StateInitializationContext context) {
        member.downloads.initialize(context);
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
    public OperatorSnapshotFutures snapshotState(
            long checkpoint, long timestamp, CheckpointOptions options, CheckpointStreamFactory storage) {
        return member.uploads.snapshot(checkpoint, options, storage, session.staged());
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
