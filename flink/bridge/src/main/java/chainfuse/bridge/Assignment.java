package chainfuse.bridge;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.TaskManagerOptions;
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
        String savepoint,
        SlotMemory memory) {

    /** In bytes. `memory.rs` reads it. */
    record SlotMemory(long managed, long offHeap) {
        static SlotMemory of(Environment env) {
            Configuration options = env.getTaskManagerInfo().getConfiguration();
            long offHeap = options.get(TaskManagerOptions.TASK_OFF_HEAP_MEMORY).getBytes();
            int slots = Math.max(1, options.get(TaskManagerOptions.NUM_TASK_SLOTS));
            return new SlotMemory(env.getMemoryManager().getMemorySize(), offHeap / slots);
        }
    }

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
                savepoint,
                SlotMemory.of(env)));
    }
}
