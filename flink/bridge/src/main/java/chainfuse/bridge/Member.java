package chainfuse.bridge;

import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.Output;
import org.apache.flink.streaming.api.operators.StreamOperatorParameters;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** What a session has of each shell. Flink makes those of sources and of operators extend different classes. */
final class Member {
    final Layout.Node node;
    /** Flink's number for it. */
    final int streamNode;
    final Output<StreamRecord<Long>> output;
    final Downloads downloads;
    final Uploads uploads;
    final Figures figures;

    Member(Layout.Node node, AbstractStreamOperator<Long> shell, StreamOperatorParameters<Long> parameters) {
        this.node = node;
        streamNode = parameters.getStreamConfig().getVertexID();
        output = parameters.getOutput();
        Environment env = parameters.getContainingTask().getEnvironment();
        downloads = new Downloads(node, shell.getOperatorID(), env);
        uploads = new Uploads(node, env, downloads.sharedRuns());
        figures = new Figures(shell.getMetricGroup(), output);
    }
}
