package chainfuse.bridge;

import java.util.BitSet;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.runtime.execution.Environment;

/** Which subtasks of some vertices have reached a point. The JobManager keeps it, across restarts and rescales. */
final class RollCall {
    private record Vertex(int parallelism, BitSet arrived) {}

    private final int expected;
    private final Map<String, Vertex> vertices = new HashMap<>();

    RollCall(int vertices) {
        expected = vertices;
    }

    /** What a task sends for {@link #note}. Only the JDK's own classes reach the JobManager. */
    static Object[] answer(Environment env, boolean hasArrived) {
        var task = env.getTaskInfo();
        return new Object[] {
            env.getJobVertexId().toString(), task.getIndexOfThisSubtask(), task.getNumberOfParallelSubtasks(), hasArrived
        };
    }

    RollCall note(Object[] answer) {
        int parallelism = (int) answer[2];
        Vertex vertex = vertices.compute((String) answer[0], (id, known) ->
                known != null && known.parallelism() == parallelism ? known : new Vertex(parallelism, new BitSet()));
        vertex.arrived().set((int) answer[1], (boolean) answer[3]);
        return this;
    }

    boolean isComplete() {
        return vertices.size() == expected
                && vertices.values().stream().allMatch(vertex -> vertex.arrived().cardinality() == vertex.parallelism());
    }
}
