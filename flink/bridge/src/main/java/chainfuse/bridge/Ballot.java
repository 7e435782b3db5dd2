package chainfuse.bridge;

import java.io.IOException;
import java.util.function.BooleanSupplier;
import org.apache.flink.runtime.execution.Environment;

/**
 * One task's part in the two-phase commit that ends a job without checkpoints, for which Flink has none.
 *
 * <p>Each task votes once it has prepared its output. The JobManager decides to commit when all have, and never
 * goes back on that. So either every task that is still there publishes, or none does.
 */
final class Ballot {
    enum Vote {
        /** The task is starting, or is giving up. */
        UNPREPARED,
        PREPARED,
        /** It has also ended in order. Only this brings the decision about, so a drain that fails does not. */
        WAITING
    }

    private final Environment env;
    private final Count count;
    private final Milestone decision;

    /** Takes back the vote of an earlier attempt. */
    Ballot(Environment env, Layout layout) throws IOException, InterruptedException {
        this.env = env;
        // In batch mode, a vertex has ended for good by the time that its readers vote.
        count = new Count((int) layout.vertices().stream().filter(it -> !(layout.batch() && it.hasReaders())).count());
        decision = new Milestone(env, "decision-to-commit");
        // A task that had ended before the savepoint that the job starts from has no child to wait for.
        if (decision.wasPassed() || cast(env.getTaskStateManager().isTaskDeployedAsFinished() ? Vote.PREPARED : Vote.UNPREPARED)) {
            throw Failure.forGood("""
                    the job has failed while it was publishing, and a restart would repeat what it has published
                    help: with `--checkpoint-dir`, a restart publishes just the rest""");
        }
    }

    /** Returns whether the job has decided to commit. */
    boolean cast(Vote vote) throws IOException {
        Object[] aggregand = {RollCall.answer(env, vote != Vote.UNPREPARED), vote == Vote.WAITING};
        return env.getGlobalAggregateManager().updateGlobalAggregate("ballot", aggregand, count);
    }

    /** Waits until the job has decided to commit, or until this task `isGivingUp` and it still has not. */
    boolean awaitCommit(BooleanSupplier isGivingUp) throws IOException, InterruptedException {
        Rendezvous.poll(() -> isGivingUp.getAsBoolean() || cast(Vote.WAITING));
        boolean isDecided = cast(Vote.UNPREPARED);
        if (isDecided) {
            decision.pass();
        }
        return isDecided;
    }

    static final class Count extends Rendezvous.Unmerged<Object[], Count.Votes, Boolean> {
        private static final long serialVersionUID = 1;

        record Votes(RollCall prepared, boolean isDecided) {}

        private final int vertices;

        Count(int vertices) {
            this.vertices = vertices;
        }

        @Override
        public Votes createAccumulator() {
            return new Votes(new RollCall(vertices), false);
        }

        @Override
        public Votes add(Object[] vote, Votes votes) {
            RollCall prepared = votes.prepared().note((Object[]) vote[0]);
            return new Votes(prepared, votes.isDecided() || (boolean) vote[1] && prepared.isComplete());
        }

        @Override
        public Boolean getResult(Votes votes) {
            return votes.isDecided();
        }
    }
}
