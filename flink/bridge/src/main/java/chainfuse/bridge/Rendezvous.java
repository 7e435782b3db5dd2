package chainfuse.bridge;

import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.util.function.SupplierWithException;

/** What tasks settle among themselves, through aggregates on the JobManager. */
final class Rendezvous {
    /** Flink's messages end at 10 MiB by default. */
    private static final int MOST_SPLIT_BYTES = 8 << 20;
    private static final int LONGEST_PAUSE_MILLIS = 500;

    /**
     * Completes when every source of the job has ended, and only then may this task.
     *
     * <p>Flink takes no checkpoint while some subtasks of an operator with union state have ended and others not.
     */
    final CompletableFuture<Void> allEnded = new CompletableFuture<>();

    private final Environment env;
    private final Ends ends;
    private Thread waiter;

    Rendezvous(Environment env, Layout layout) throws IOException {
        this.env = env;
        var sources = layout.vertices().stream().filter(Layout.Vertex::hasSources).map(Layout.Vertex::id).toList();
        ends = new Ends(sources.size());
        // The aggregate outlives restarts. A task that had ended before one is never opened again.
        if (!layout.batch() && sources.contains(env.getJobVertexId().toString())) {
            report(env.getTaskStateManager().isTaskDeployedAsFinished());
        }
    }

    /** The splits that the first subtask of the source at `node` has found. */
    byte[] agreeOnSplits(int node, byte[] own) throws IOException {
        if (own.length > MOST_SPLIT_BYTES) {
            throw new Failure("the list of a source's splits has %d bytes, and on a cluster the most is 8 MiB"
                    .formatted(own.length));
        }
        String name = "splits of %d for %d".formatted(node, env.getTaskInfo().getNumberOfParallelSubtasks());
        return env.getGlobalAggregateManager().updateGlobalAggregate(name, own, new First());
    }

    /** Says that this task's sources have ended, until the answer is that all have. */
    void awaitOtherSources() {
        waiter = Daemons.start("end of " + env.getTaskInfo().getTaskNameWithSubtasks(), () -> {
            try {
                poll(() -> report(true));
                allEnded.complete(null);
            } catch (InterruptedException closing) {
                // The task has no more use for the answer.
            }
        });
    }

    void close() {
        if (waiter != null) {
            waiter.interrupt();
        }
    }

    /** Asks the JobManager a `question` until the answer is yes. */
    static void poll(SupplierWithException<Boolean, IOException> question) throws InterruptedException {
        for (int pause = 5; ; pause = Math.min(pause + pause / 4, LONGEST_PAUSE_MILLIS)) {
            try {
                if (question.get()) {
                    return;
                }
            } catch (IOException unanswered) {
                if (unanswered.getCause() instanceof InterruptedException interrupted) {
                    throw interrupted;
                }
            }
            Thread.sleep(pause);
        }
    }

    private boolean report(boolean hasEnded) throws IOException {
        return env.getGlobalAggregateManager().updateGlobalAggregate("ends", RollCall.answer(env, hasEnded), ends);
    }

    abstract static class Unmerged<I, A, O> implements AggregateFunction<I, A, O> {
        private static final long serialVersionUID = 1;

        @Override
        public A merge(A one, A other) {
            throw new UnsupportedOperationException("a JobManager has one accumulator");
        }
    }

    static final class First extends Unmerged<byte[], byte[], byte[]> {
        private static final long serialVersionUID = 1;

        @Override
        public byte[] createAccumulator() {
            return null;
        }

        @Override
        public byte[] add(byte[] offer, byte[] first) {
            return first == null ? offer : first;
        }

        @Override
        public byte[] getResult(byte[] first) {
            return first;
        }
    }

    /** Whether every subtask with sources has read them to their ends. */
    static final class Ends extends Unmerged<Object[], RollCall, Boolean> {
        private static final long serialVersionUID = 1;

        private final int vertices;

        Ends(int vertices) {
            this.vertices = vertices;
        }

        @Override
        public RollCall createAccumulator() {
            return new RollCall(vertices);
        }

        @Override
        public RollCall add(Object[] answer, RollCall ended) {
            return ended.note(answer);
        }

        @Override
        public Boolean getResult(RollCall ended) {
            return ended.isComplete();
        }
    }
}
