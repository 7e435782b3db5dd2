package chainfuse.bridge;

import java.io.IOException;
import java.util.Optional;

/**
 * Says where a checkpoint or savepoint stands among those of all runs, which neither Flink's numbers nor the
 * times of files do. docs/checkpoint-format.md defines it.
 *
 * @param job Flink's id of the run
 * @param takenAt milliseconds since 1970, and more than in any stamp that this one descends from
 * @param origin the {@link Savepoint#place} that the run was started from, or null
 * @param identity the {@link Layout#identity}, which tells apart the jobs that share a folder, or null
 */
record Stamp(String job, long takenAt, String origin, String identity) {
    /** The file, among the checkpoints of a run, with the stamp of the last. It stays when Flink deletes them. */
    static final String LAST = "chainfuse-last-checkpoint";

    /** Nothing if `bytes` are anything else, such as the state of another coordinator. */
    static Optional<Stamp> decode(byte[] bytes) {
        try {
            return Optional.ofNullable(Layout.JSON.readValue(bytes, Stamp.class)).filter(stamp -> stamp.job != null);
        } catch (IOException foreign) {
            return Optional.empty();
        }
    }

    byte[] encode() throws IOException {
        return Layout.JSON.writeValueAsBytes(this);
    }
}
