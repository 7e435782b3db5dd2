package chainfuse.bridge;

import java.io.IOException;
import java.io.OutputStream;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.apache.flink.core.fs.FileSystem.WriteMode;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.metrics.scope.ScopeFormat;
import org.apache.flink.runtime.operators.coordination.OperatorCoordinator;
import org.apache.flink.util.ExecutorUtils;

/** The coordinator of a job's first source. Its state is the {@link Stamp} of each checkpoint and savepoint. */
final class StampingCoordinator extends IdleCoordinator {
    record Provider(OperatorID getOperatorId, Session.Terms terms) implements OperatorCoordinator.Provider {
        @Override
        public OperatorCoordinator create(Context context) {
            return new StampingCoordinator(context, terms);
        }
    }

    private static final int PATIENCE_SECONDS = 10;

    private final Context context;
    private final String job;
    private final Session.Terms terms;
    /** Flink calls a coordinator on the JobManager's main thread, which must not wait for a file system. */
    private final ExecutorService writer = Executors.newSingleThreadExecutor();
    /** By checkpoint, until that is complete or aborted. */
    private final Map<Long, Stamp> pending = new HashMap<>();
    private long lastTakenAt;

    private StampingCoordinator(Context context, Session.Terms terms) {
        this.context = context;
        // Flink 1.20 tells a coordinator in no other way.
        job = context.metricGroup().getAllVariables().get(ScopeFormat.SCOPE_JOB_ID);
        this.terms = terms;
        lastTakenAt = terms.follows();
    }

    @Override
    public void resetToCheckpoint(long checkpoint, byte[] state) {
        if (state != null) {
            Stamp.decode(state).ifPresent(restored -> lastTakenAt = Math.max(lastTakenAt, restored.takenAt()));
        }
    }

    @Override
    public void checkpointCoordinator(long checkpoint, CompletableFuture<byte[]> state) throws IOException {
        lastTakenAt = Math.max(System.currentTimeMillis(), lastTakenAt + 1);
        var stamp = new Stamp(job, lastTakenAt, terms.origin(), terms.identity());
        pending.put(checkpoint, stamp);
        state.complete(stamp.encode());
    }

    /** Flink says this when it tells the sinks to publish, and so not of a savepoint after which the job goes on. */
    @Override
    public void notifyCheckpointComplete(long checkpoint) {
        Stamp stamp = pending.get(checkpoint);
        pending.keySet().removeIf(older -> older <= checkpoint);
        if (stamp != null && terms.checkpointFolder() != null && !writer.isShutdown()) {
            writer.execute(() -> recordAsLast(stamp));
        }
    }

    @Override
    public void notifyCheckpointAborted(long checkpoint) {
        pending.remove(checkpoint);
    }

    @Override
    public void close() {
        ExecutorUtils.gracefulShutdown(PATIENCE_SECONDS, TimeUnit.SECONDS, writer);
    }

    private void recordAsLast(Stamp stamp) {
        var file = new Path(new Path(terms.checkpointFolder(), stamp.job()), Stamp.LAST);
        try (OutputStream out = file.getFileSystem().create(file, WriteMode.OVERWRITE)) {
            out.write(stamp.encode());
        } catch (IOException error) {
            context.failJob(new Failure("cannot write %s: %s".formatted(file, error.getMessage())));
        }
    }
}
