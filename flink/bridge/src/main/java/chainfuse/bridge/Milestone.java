package chainfuse.bridge;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.fs.FileSystem.WriteMode;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.highavailability.HighAvailabilityServicesUtils;
import org.apache.flink.runtime.jobmanager.HighAvailabilityMode;

/**
 * A point that a job must not pass twice, as a JobManager that takes over gets to know of it.
 *
 * <p>Attempt numbers and aggregates start anew there. So with high availability, a milestone is an empty file among the
 * job's blobs, which Flink deletes when the job has ended. The JobManager handles it, since it alone must reach them.
 */
final class Milestone {
    private static final int PAUSE_MILLIS = 10;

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
    boolean wasPassed() throws IOException, InterruptedException {
        return visit(false);
    }

    void pass() throws IOException, InterruptedException {
        visit(true);
    }

    private boolean visit(boolean passes) throws IOException, InterruptedException {
        if (file == null) {
            return false;
        }
        String name = (passes ? "write " : "find ") + file;
        while (true) {
            Object answer = env.getGlobalAggregateManager().updateGlobalAggregate(name, file, new Visit(passes));
            if (answer instanceof Boolean isThere) {
                return isThere;
            } else if (answer instanceof String problem) {
                throw Failure.forGood("the JobManager cannot %s: %s".formatted(name, problem));
            }
            Thread.sleep(PAUSE_MILLIS);
        }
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
                    .exceptionally(error -> String.valueOf(error.getCause()));
        }

        @Override
        public Object getResult(CompletableFuture<Object> begun) {
            return begun.getNow(null);
        }

        private Object outcome(Path file) {
            try {
                if (passes) {
                    file.getFileSystem().create(file, WriteMode.OVERWRITE).close();
                }
                return passes || file.getFileSystem().exists(file);
            } catch (IOException error) {
                throw new CompletionException(error);
            }
        }
    }
}
