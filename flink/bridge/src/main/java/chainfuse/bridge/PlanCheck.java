package chainfuse.bridge;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.JobVertex;
import org.apache.flink.streaming.api.graph.StreamConfig;

/** Holds Flink's plan to ours. A child runs one whole chain, and state is found by operator id. */
final class PlanCheck {
    private PlanCheck() {}

    static void require(Layout layout, JobGraph flinks) {
        var ours = new TreeSet<String>();
        for (Layout.Vertex vertex : layout.vertices()) {
            ours.add(describe(layout, vertex.name(), vertex.id(), vertex.parallelism(), vertex.operators()));
        }
        var theirs = new TreeSet<String>();
        for (JobVertex vertex : flinks.getVertices()) {
            String id = vertex.getID().toString();
            theirs.add(describe(layout, vertex.getName(), id, vertex.getParallelism(), operators(vertex)));
        }
        if (!ours.equals(theirs)) {
            var lines = new ArrayList<>(List.of("Flink plans the job otherwise than `plan` shows it"));
            lines.addAll(only(ours, theirs, "  ours:    "));
            lines.addAll(only(theirs, ours, "  Flink's: "));
            lines.add("help: look for options under `pipeline.`, in `-D` and in the cluster's configuration");
            throw new Failure(String.join("\n", lines));
        }
    }

    /** With its chained sources, which its own list of ids lacks. */
    private static List<String> operators(JobVertex vertex) {
        var chain = new StreamConfig(vertex.getConfiguration())
                .getTransitiveChainedTaskConfigsWithSelf(PlanCheck.class.getClassLoader());
        return chain.values().stream().map(operator -> operator.getOperatorID().toString()).toList();
    }

    /** In batch mode our ids are those of the streaming plan, and Flink stores nothing under its own. */
    private static String describe(Layout layout, String name, String id, int parallelism, Collection<String> operators) {
        if (layout.batch()) {
            return "`%s` (parallelism %d)".formatted(name, parallelism);
        }
        return "`%s` (id %s, parallelism %d, operators %s)".formatted(name, id, parallelism, new TreeSet<>(operators));
    }

    private static List<String> only(Set<String> these, Set<String> others, String label) {
        return these.stream().filter(vertex -> !others.contains(vertex)).map(vertex -> label + vertex).toList();
    }
}
