package chainfuse.bridge;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.io.network.partition.consumer.InputGate;
import org.apache.flink.streaming.runtime.tasks.StreamTask;

/** Tells a child which subtask it is. `prepare.rs` reads it. */
record Assignment(
        String folder,
        String jobId,
        int node,
        int index,
        int parallelism,
        int inputChannels,
        List<Outputs.Description> outputs,
        boolean checkpointed,
        String savepoint) {

    static byte[] of(StreamTask<?, ?> task, int node, Path folder, Outputs outputs, boolean checkpointed, String savepoint)
            throws IOException {
        Environment env = task.getEnvironment();
        return Layout.JSON.writeValueAsBytes(new Assignment(
                folder.toString(),
                env.getJobID().toString(),
                node,
                env.getTaskInfo().getIndexOfThisSubtask(),
                env.getTaskInfo().getNumberOfParallelSubtasks(),
                Arrays.stream(env.getAllInputGates()).mapToInt(InputGate::getNumberOfInputChannels).sum(),
                outputs.describe(),
                checkpointed,
                savepoint));
    }
}
