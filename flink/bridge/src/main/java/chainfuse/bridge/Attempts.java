package chainfuse.bridge;

import java.io.IOException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import org.apache.flink.runtime.execution.Environment;

/** Knows whether a task is the newest attempt of its subtask, through an aggregate on the JobManager. */
final class Attempts {
    private final Environment env;
    private final BooleanSupplier isGivingUp;

    /** From here on, no earlier attempt counts as the newest. */
    Attempts(Environment env, BooleanSupplier isGivingUp) throws IOException {
        this.env = env;
        this.isGivingUp = isGivingUp;
        announce();
    }

    /** Waits while the JobManager does not answer, until Flink gives the task up. */
    boolean isNewest() throws InterruptedException {
        var isNewest = new AtomicBoolean();
        Rendezvous.poll(() -> {
            isNewest.set(!isGivingUp.getAsBoolean() && announce());
            return true;
        });
        return isNewest.get();
    }

    private boolean announce() throws IOException {
        String name = "attempts of %s %d".formatted(env.getJobVertexId(), env.getTaskInfo().getIndexOfThisSubtask());
        int own = env.getTaskInfo().getAttemptNumber();
        return env.getGlobalAggregateManager().updateGlobalAggregate(name, own, new Highest()) == own;
    }

    private static final class Highest extends Rendezvous.Unmerged<Integer, Integer, Integer> {
        private static final long serialVersionUID = 1;

        @Override
        public Integer createAccumulator() {
            return 0;
        }

        @Override
        public Integer add(Integer attempt, Integer highest) {
            return Math.max(attempt, highest);
        }

        @Override
        public Integer getResult(Integer highest) {
            return highest;
        }
    }
}
