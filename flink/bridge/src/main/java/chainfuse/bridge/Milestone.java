package chainfuse.bridge;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.fs.FileSystem.WriteMode;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.highavailability.HighAvailabilityServicesUtils;
import org.apache.flink.runtime.jobmanager.HighAvailabilityMode;
import org.apache.flink.util.function.ThrowingRunnable;

/**
 * A point that a job must not pass twice, as a JobManager that takes over gets to know of it.
 *
 * <p>Attempt numbers and aggregates start anew there. So with high availability, a milestone is an empty file among the
 * job's blobs, which Flink deletes when the job has ended. The JobManager handles it, since it alone must reach them.
 */
final class Milestone {
    /** A task that closes waits without being interrupted, and Flink ends its TaskManager after three minutes of that. */
    private static final int PATIENCE_SECONDS = 60;

    private static final int ATTEMPTS = 5;

    private final Environment env;
    /** Null without high availability, where a job ends with its JobManager. */
    private final String file;

    Milestone(Environment env, String name) {
        this.env = env;
        Configuration cluster = env.getTaskManagerInfo().getConfiguration();
        file = HighAvailabilityMode.isHighAvailabilityModeActivated(cluster)
                ? "%s/blob/job_%s/chainfuse-%s".formatted(
                        HighAvailabilityServicesUtils.getClusterHighAvailableStoragePath(cluster), env.getJobID(), name)
                : null;
    }

    /** Whether the job has passed it under an earlier JobManager. Each task has to ask this before it passes. */
    boolean wasPassed() throws InterruptedException {
        return visit(false);
    }

    void pass() throws InterruptedException {
        visit(true);
    }

    private boolean visit(boolean passes) throws InterruptedException {
        if (file == null) {
            return false;
        }
        String name = (passes ? "write " : "find ") + file;
        var answer = new AtomicReference<Object>();
        var ask = ThrowingRunnable.unchecked(
                () -> answer.set(env.getGlobalAggregateManager().updateGlobalAggregate(name, file, new Visit(passes))));
        // Without its JobManager the task has to fail, rather than ask for ever.
        Rendezvous.poll(() -> {
            ask.run();
            return answer.get() != null;
        });
        if (answer.get() instanceof Boolean isThere) {
            return isThere;
        }
        throw Failure.forGood("the JobManager cannot %s: %s".formatted(name, answer.get()));
    }

    /** Happens once on each JobManager, and off its main thread. Its result is null until then, and a text if it has failed. */
    private static final class Visit extends Rendezvous.Unmerged<String, CompletableFuture<Object>, Object> {
        private static final long serialVersionUID = 1;

        private final boolean passes;

        Visit(boolean passes) {
            this.passes = passes;
        }

        @Override
        public CompletableFuture<Object> createAccumulator() {
            return null;
        }

        @Override
        public CompletableFuture<Object> add(String file, CompletableFuture<Object> begun) {
            return begun != null ? begun : CompletableFuture
                    .supplyAsync(() -> outcome(new Path(file)), work -> Daemons.start("visit to " + file, work))
                    .completeOnTimeout("its file system does not answer", PATIENCE_SECONDS, TimeUnit.SECONDS);
        }

        @Override
        public Object getResult(CompletableFuture<Object> begun) {
            return begun.getNow(null);
        }

        private Object outcome(Path file) {
            for (int attempt = 1; ; attempt++) {
                try {
                    if (passes) {
                        file.getFileSystem().create(file, WriteMode.OVERWRITE).close();
                    }
                    return passes || file.getFileSystem().exists(file);
                } catch (IOException | RuntimeException error) {
                    if (attempt == ATTEMPTS) {
                        return error.toString();
                    }
                    LockSupport.parkNanos(TimeUnit.SECONDS.toNanos(attempt));
                }
            }
        }
    }
}
