package chainfuse.bridge;

import java.io.IOException;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.io.network.partition.consumer.InputGate;

/**
 * Tells the writers that combine for a window at which watermark that starts, through an aggregate on the JobManager.
 *
 * <p>The aggregate outlives restarts, so each entry is under the id of one output of one attempt of a writer.
 */
final class Watermarks {
    private static final String NAME = "restored watermarks";

    /** Far more than a job has outputs. Older entries are those of earlier attempts. */
    private static final int MOST_ENTRIES = 100_000;

    private Watermarks() {}

    /** For all the writers of this task. */
    static void publish(Environment env, long watermark) throws IOException {
        var entries = new HashMap<String, Long>();
        for (InputGate gate : env.getAllInputGates()) {
            for (int channel = 0; channel < gate.getNumberOfInputChannels(); channel++) {
                entries.put(gate.getChannel(channel).getPartitionId().toString(), watermark);
            }
        }
        env.getGlobalAggregateManager().updateGlobalAggregate(NAME, entries, new Board(null));
    }

    /** Waits until the reader of that output has published. */
    static long ofReader(Environment env, int output) throws InterruptedException {
        var question = new Board(env.getWriter(output).getPartitionId().toString());
        var answer = new AtomicReference<Long>();
        Rendezvous.poll(() -> {
            answer.set(env.getGlobalAggregateManager().updateGlobalAggregate(NAME, new HashMap<String, Long>(), question));
            return answer.get() != null;
        });
        return answer.get();
    }

    /** Adds entries, and answers with the one that is `wanted`. */
    private static final class Board extends Rendezvous.Unmerged<Map<String, Long>, Map<String, Long>, Long> {
        private static final long serialVersionUID = 1;

        private final String wanted;

        Board(String wanted) {
            this.wanted = wanted;
        }

        @Override
        public Map<String, Long> createAccumulator() {
            return new LinkedHashMap<>();
        }

        @Override
        public Map<String, Long> add(Map<String, Long> entries, Map<String, Long> all) {
            all.putAll(entries);
            while (all.size() > MOST_ENTRIES) {
                all.remove(all.keySet().iterator().next());
            }
            return all;
        }

        @Override
        public Long getResult(Map<String, Long> all) {
            return all.get(wanted);
        }
    }
}
