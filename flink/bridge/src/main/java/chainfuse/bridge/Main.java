package chainfuse.bridge;

import java.time.Duration;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ExecutionOptions;
import org.apache.flink.configuration.JobManagerOptions;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.configuration.RestartStrategyOptions;
import org.apache.flink.configuration.StateRecoveryOptions;
import org.apache.flink.core.execution.CheckpointingMode;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Starts the job that is packed in the same jar. */
public final class Main {
    private Main() {}

    public static void main(String[] arguments) throws Exception {
        Layout layout = Layout.packed();
        var env = StreamExecutionEnvironment.getExecutionEnvironment(configuration(layout));
        String origin = null;
        String localSavepoint = null;
        // `flink run -s` and the Kubernetes operator know better where the job has got to.
        if (layout.from() != null && env.getConfiguration().get(StateRecoveryOptions.SAVEPOINT_PATH) == null) {
            // Not the cluster's own folder for checkpoints, where all its jobs would have to be looked through.
            String ownFolder = layout.options().get(CheckpointingOptions.CHECKPOINTS_DIRECTORY.key());
            Savepoint savepoint = Savepoint.find(layout.from(), ownFolder);
            origin = savepoint.place();
            if (savepoint.isFlinks()) {
                env.configure(new Configuration().set(StateRecoveryOptions.SAVEPOINT_PATH, savepoint.place()));
            } else {
                localSavepoint = savepoint.place();
            }
        }
        boolean restarts = env.getConfiguration().getOptional(RestartStrategyOptions.RESTART_STRATEGY).isPresent();
        boolean isCheckpointed = !layout.batch() && env.getCheckpointConfig().isCheckpointingEnabled();
        if (!isCheckpointed && !layout.batch()) {
            env.configure(alignedSavepoints());
        }
        String folder = isCheckpointed ? env.getConfiguration().get(CheckpointingOptions.CHECKPOINTS_DIRECTORY) : null;
        var graphs = new Graphs(layout, new Session.Terms(origin, localSavepoint, folder, restarts, isCheckpointed));
        // Planning uses a graph up, so Flink gets one of its own.
        PlanCheck.require(layout, graphs.build(env).getJobGraph());
        env.execute(graphs.build(env));
    }

    /** Without an interval Flink aligns no barrier, and a savepoint would repeat records. This one means never. */
    private static Configuration alignedSavepoints() {
        return new Configuration()
                .set(CheckpointingOptions.CHECKPOINTING_INTERVAL, Duration.ofMillis(Long.MAX_VALUE))
                .set(CheckpointingOptions.ENABLE_CHECKPOINTS_AFTER_TASKS_FINISH, false);
    }

    private static Configuration configuration(Layout layout) {
        Configuration configuration = Configuration.fromMap(layout.options());
        if (configuration.get(CheckpointingOptions.ENABLE_UNALIGNED)) {
            throw new Failure("unaligned checkpoints are not supported\nhelp: leave `%s` unset"
                    .formatted(CheckpointingOptions.ENABLE_UNALIGNED.key()));
        }
        if (layout.dropUnclaimedState()) {
            configuration.set(StateRecoveryOptions.SAVEPOINT_IGNORE_UNCLAIMED_STATE, true);
        }
        if (layout.batch()) {
            // The adaptive batch scheduler may deal channels out anew, and the children have addressed their batches.
            configuration.set(JobManagerOptions.SCHEDULER, JobManagerOptions.SchedulerType.Default);
        }
        var mode = layout.batch() ? RuntimeExecutionMode.BATCH : RuntimeExecutionMode.STREAMING;
        // What the children count on, whatever the cluster's defaults are.
        return configuration
                .set(ExecutionOptions.RUNTIME_MODE, mode)
                .set(CheckpointingOptions.CHECKPOINTING_CONSISTENCY_MODE, CheckpointingMode.EXACTLY_ONCE)
                .set(CheckpointingOptions.ENABLE_UNALIGNED, false)
                .set(CheckpointingOptions.ENABLE_CHECKPOINTS_AFTER_TASKS_FINISH, true)
                .set(PipelineOptions.OPERATOR_CHAINING, layout.chaining())
                .set(PipelineOptions.OPERATOR_CHAINING_CHAIN_OPERATORS_WITH_DIFFERENT_MAX_PARALLELISM, true);
    }
}
