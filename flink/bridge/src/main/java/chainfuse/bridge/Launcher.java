package chainfuse.bridge;

import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import org.apache.flink.api.common.RuntimeExecutionMode;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ExecutionOptions;
import org.apache.flink.configuration.HighAvailabilityOptions;
import org.apache.flink.configuration.JobManagerOptions;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.configuration.PipelineOptionsInternal;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.configuration.RestartStrategyOptions;
import org.apache.flink.configuration.StateRecoveryOptions;
import org.apache.flink.core.execution.CheckpointingMode;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.graph.StreamGraph;

/** Starts the job that is packed in the same jar. */
final class Launcher {
    /** Without an interval Flink aligns no barrier, and a savepoint would repeat records. */
    private static final Duration NEVER = Duration.ofMillis(Long.MAX_VALUE);

    private Launcher() {}

    static void launch() throws Exception {
        Layout layout = Layout.packed();
        var env = StreamExecutionEnvironment.getExecutionEnvironment(configuration(layout));
        // Flink's REST API stops a job only into the cluster's default folder, so `stop` looks the job's own up.
        note(env, "savepoint-dir", layout.savepointFolder());
        note(env, "identity", layout.identity());
        Savepoint savepoint = null;
        String unresolved = null;
        try {
            savepoint = resolveFrom(layout, env);
        } catch (Failure | IOException failure) {
            if (!mayBeRecovering(env.getConfiguration())) {
                throw failure;
            }
            unresolved = String.valueOf(failure.getMessage());
        }
        String origin = savepoint == null ? null : savepoint.place();
        String localSavepoint = savepoint == null || savepoint.isFlinks() ? null : origin;
        boolean restarts = env.getConfiguration().getOptional(RestartStrategyOptions.RESTART_STRATEGY).isPresent();
        boolean isCheckpointed = !layout.batch() && env.getCheckpointConfig().isCheckpointingEnabled();
        String folder = isCheckpointed ? env.getConfiguration().get(CheckpointingOptions.CHECKPOINTS_DIRECTORY) : null;
        long follows = savepoint == null ? 0 : savepoint.follows();
        var terms = new Session.Terms(layout.identity(), origin, localSavepoint, follows, unresolved, folder, restarts, isCheckpointed);
        var graphs = new Graphs(layout, terms);
        boolean onlySavepoints = !isCheckpointed && !layout.batch();
        if (onlySavepoints) {
            env.configure(alignedSavepoints());
        }
        // Planning uses a graph up, so Flink gets one of its own.
        JobGraph planned = graphs.build(env).getJobGraph();
        PlanCheck.require(layout, planned);
        String restored = env.getConfiguration().get(StateRecoveryOptions.SAVEPOINT_PATH);
        if (restored != null && Snapshot.isClaimedBy(planned, restored)) {
            // Flink would refuse it for the coordinator of a source whose generated id has changed.
            env.configure(new Configuration().set(StateRecoveryOptions.SAVEPOINT_IGNORE_UNCLAIMED_STATE, true));
        }
        StreamGraph graph = graphs.build(env);
        if (onlySavepoints) {
            graph.getCheckpointConfig().setCheckpointInterval(NEVER.toMillis());
        }
        env.execute(graph);
    }

    /** Shows a `value` that is not null to clients of the REST API. */
    private static void note(StreamExecutionEnvironment env, String name, String value) {
        if (value != null) {
            var parameters = new HashMap<>(env.getConfig().getGlobalJobParameters().toMap());
            parameters.put("chainfuse." + name, value);
            env.getConfig().setGlobalJobParameters(Configuration.fromMap(parameters));
        }
    }

    /** What `--from` leads to, or null. Flink is told of it if it is one of Flink's. */
    private static Savepoint resolveFrom(Layout layout, StreamExecutionEnvironment env) throws IOException {
        // `flink run -s` and the Kubernetes operator know better where the job has got to.
        if (env.getConfiguration().get(StateRecoveryOptions.SAVEPOINT_PATH) != null) {
            return null;
        }
        // Not the cluster's own folder for checkpoints, where all its jobs would have to be looked through.
        String ownFolder = layout.options().get(CheckpointingOptions.CHECKPOINTS_DIRECTORY.key());
        if (layout.from() == null) {
            if (ownFolder != null && !layout.batch()) {
                FreshStart.check(ownFolder, layout.savepointFolder(), layout.identity(), layout.operatorIds(), layout.endless());
            }
            return null;
        }
        Savepoint savepoint = Savepoint.find(layout.from(), ownFolder, layout.identity());
        if (savepoint.isFlinks()) {
            env.configure(new Configuration().set(StateRecoveryOptions.SAVEPOINT_PATH, savepoint.place()));
        }
        return savepoint;
    }

    /**
     * In application mode, a JobManager that takes over runs the jar again. It then ignores the new graph and goes on
     * with the job that it has stored, so only a task of the new graph knows that the start has to be refused.
     */
    private static boolean mayBeRecovering(ReadableConfig configuration) {
        return !configuration.get(HighAvailabilityOptions.HA_MODE).equalsIgnoreCase("NONE")
                && configuration.getOptional(PipelineOptionsInternal.PIPELINE_FIXED_JOB_ID).isPresent();
    }

    /** Flink 1.20 overflows on {@link #NEVER} in a configuration, and takes it from the graph. */
    private static Configuration alignedSavepoints() {
        var configuration = new Configuration().set(CheckpointingOptions.ENABLE_CHECKPOINTS_AFTER_TASKS_FINISH, false);
        return FlinkVersion.MINOR.equals("1.20") ? configuration : configuration.set(CheckpointingOptions.CHECKPOINTING_INTERVAL, NEVER);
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
                .set(CheckpointingOptions.FILE_MERGING_ENABLED, false)
                .set(CheckpointingOptions.ENABLE_CHECKPOINTS_AFTER_TASKS_FINISH, true)
                .set(PipelineOptions.OPERATOR_CHAINING, layout.chaining())
                .set(PipelineOptions.OPERATOR_CHAINING_CHAIN_OPERATORS_WITH_DIFFERENT_MAX_PARALLELISM, true);
    }
}
