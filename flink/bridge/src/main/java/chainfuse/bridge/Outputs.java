package chainfuse.bridge;

import java.util.ArrayList;
import java.util.List;
import org.apache.flink.streaming.api.graph.NonChainedOutput;
import org.apache.flink.streaming.runtime.partitioner.ForwardPartitioner;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.tasks.StreamTask;
import org.apache.flink.util.OutputTag;

/** The cut edges out of a task, in the order of Flink's writers. */
final class Outputs {
    record Description(String edge, int channels) {}

    final Figures.Tally sent;

    private final StreamTask<?, ?> task;
    private final List<NonChainedOutput> edges;
    /** The shell that each edge leaves. */
    private final Member[] owners;

    Outputs(StreamTask<?, ?> task) {
        this.task = task;
        edges = task.getConfiguration().getVertexNonChainedOutputs(task.getUserCodeClassLoader());
        owners = new Member[edges.size()];
        sent = new Figures.Tally(task.getEnvironment().getMetricGroup().getIOMetricGroup().getNumRecordsOutCounter());
    }

    boolean isEmpty() {
        return edges.isEmpty();
    }

    void claim(Member member) {
        for (int index = 0; index < owners.length; index++) {
            if (edges.get(index).getSourceNodeId() == member.streamNode) {
                owners[index] = member;
            }
        }
    }

    List<Description> describe() {
        var descriptions = new ArrayList<Description>();
        for (NonChainedOutput edge : edges) {
            int index = descriptions.size();
            int channels = task.getEnvironment().getWriter(index).getNumberOfSubpartitions();
            if (edge.getPartitioner() instanceof ForwardPartitioner && channels != 1) {
                throw new Failure("Flink has given `%s` and its reader different parallelisms\nhelp: put `rebalance()` between them"
                        .formatted(owners[index].node.name()));
            }
            descriptions.add(new Description(edge.getOutputTag().getId(), channels));
        }
        return descriptions;
    }

    /** Waits while Flink's buffers are full. */
    @SuppressWarnings("unchecked")
    void emit(int index, byte[] batch) {
        owners[index].output.collect((OutputTag<byte[]>) edges.get(index).getOutputTag(), new StreamRecord<>(batch));
        owners[index].figures.recordsOut.correct();
        sent.correct();
    }
}
