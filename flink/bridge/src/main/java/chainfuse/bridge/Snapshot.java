package chainfuse.bridge;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.OperatorIDPair;
import org.apache.flink.runtime.checkpoint.Checkpoints;
import org.apache.flink.runtime.checkpoint.OperatorState;
import org.apache.flink.runtime.checkpoint.OperatorSubtaskState;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.JobVertex;
import org.apache.flink.runtime.state.filesystem.AbstractFsCheckpointStorageAccess;

/**
 * A checkpoint or savepoint that has been found in a folder.
 *
 * @param stamp null for that of a local run or of an earlier release
 * @param time from the stamp, or else from the file, which a copy makes later than it was
 */
record Snapshot(Kind kind, Path path, Stamp stamp, long time) {
    /** In rising order of preference, since a checkpoint that still exists has the same time as its record. */
    enum Kind {
        /** Known from {@link Stamp#LAST} alone. */
        DELETED,
        LOCAL,
        FLINK
    }

    static final Comparator<Snapshot> BY_TIME = Comparator.comparingLong(Snapshot::time).thenComparing(Snapshot::kind);

    static final String METADATA = "_metadata";

    /** As in CHECKPOINT_DIR/JOB_ID/chk-7/_metadata. */
    private static final int DEPTH = 3;

    /** The size of the token that a local run puts under the name of its next checkpoint in object storage. */
    private static final int CLAIM_BYTES = 35;

    private static final Pattern LOCAL_NAME = Pattern.compile("checkpoint-(\\d{1,18})");
    private static final Pattern FLINK_NAME = Pattern.compile("chk-(\\d{1,18})");

    boolean isLocal() {
        return kind == Kind.LOCAL;
    }

    /** What a message says to pass to `--from`: its folder, so that the command finds anything newer when it is used again. */
    String resumeAdvice() {
        return kind == Kind.DELETED ? "the savepoint that it was stopped with" : path.getParent().toString();
    }

    boolean hasIdentity(String identity) {
        return stamp != null && identity.equals(stamp.identity());
    }

    /** Whether its job has the name and the files of `identity`, wherever its state is. */
    boolean isOfJob(String identity) {
        return stamp != null && stamp.identity() != null && stamp.identity().startsWith(identity.split("-")[0]);
    }

    /** Whether its subtasks have stored something, and only for the `operators` with these ids. */
    boolean hasStateOnlyOf(Set<String> operators) {
        return idsWithState(path.toString()).filter(ids -> !ids.isEmpty() && operators.containsAll(ids)).isPresent();
    }

    /** The savepoints in `folder`, and the last checkpoint of each run there. */
    static List<Snapshot> allIn(Path folder) throws IOException {
        return allIn(folder.getFileSystem(), folder, DEPTH);
    }

    /** What the file `entry` belongs to. */
    static Snapshot at(FileStatus entry) {
        Path file = entry.getPath();
        if (!file.getName().equals(METADATA)) {
            return new Snapshot(Kind.LOCAL, file, null, entry.getModificationTime());
        }
        Stamp stamp = stampIn(file).orElse(null);
        return new Snapshot(Kind.FLINK, file.getParent(), stamp, stamp == null ? entry.getModificationTime() : stamp.takenAt());
    }

    private static List<Snapshot> allIn(FileSystem files, Path folder, int depth) throws IOException {
        var found = new ArrayList<Snapshot>();
        FileStatus[] listed = files.exists(folder) ? files.listStatus(folder) : null;
        List<FileStatus> entries = listed == null ? List.of() : List.of(listed);
        for (FileStatus entry : entries) {
            String name = entry.getPath().getName();
            if (entry.isDir() && depth > 1 && !FLINK_NAME.matcher(name).matches()) {
                found.addAll(allIn(files, entry.getPath(), depth - 1));
            } else if (name.equals(METADATA)) {
                found.add(at(entry));
            } else if (name.equals(Stamp.LAST)) {
                // A crash can leave it empty, but then Flink has deleted no checkpoint.
                try (var in = files.open(entry.getPath())) {
                    Stamp.decode(in.readAllBytes())
                            .ifPresent(stamp -> found.add(new Snapshot(Kind.DELETED, folder, stamp, stamp.takenAt())));
                }
            }
        }
        for (FileStatus checkpoint : highestFirst(entries, FLINK_NAME)) {
            var metadata = new Path(checkpoint.getPath(), METADATA);
            if (files.exists(metadata)) {
                found.add(at(files.getFileStatus(metadata)));
                break;
            }
        }
        List<FileStatus> local = highestFirst(entries, LOCAL_NAME).stream().filter(it -> it.getLen() != CLAIM_BYTES).toList();
        if (depth == DEPTH && !local.isEmpty()) {
            found.add(at(local.get(0)));
        }
        return found;
    }

    /** Those of `entries` whose names are `numbered`. */
    private static List<FileStatus> highestFirst(List<FileStatus> entries, Pattern numbered) {
        return entries.stream()
                .filter(entry -> number(entry, numbered) >= 0)
                .sorted(Comparator.comparingLong(entry -> -number(entry, numbered)))
                .toList();
    }

    private static long number(FileStatus entry, Pattern numbered) {
        Matcher name = numbered.matcher(entry.getPath().getName());
        return name.matches() ? Long.parseLong(name.group(1)) : -1;
    }

    /** Whether all that the subtasks have stored at `pointer` has an operator in `graph`. False if it cannot be read. */
    static boolean isClaimedBy(JobGraph graph, String pointer) {
        var claimed = new HashSet<String>();
        for (JobVertex vertex : graph.getVertices()) {
            for (OperatorIDPair ids : vertex.getOperatorIDs()) {
                claimed.add(ids.getGeneratedOperatorID().toString());
                ids.getUserDefinedOperatorID().ifPresent(id -> claimed.add(id.toString()));
            }
        }
        return idsWithState(pointer).filter(claimed::containsAll).isPresent();
    }

    private static Optional<List<String>> idsWithState(String pointer) {
        return operatorsAt(pointer).map(all -> all.stream()
                .filter(operator -> operator.getStates().stream().anyMatch(OperatorSubtaskState::hasState))
                .map(operator -> operator.getOperatorID().toString())
                .toList());
    }

    private static Optional<Stamp> stampIn(Path metadata) {
        return operatorsAt(metadata.toString()).stream()
                .flatMap(Collection::stream)
                .map(OperatorState::getCoordinatorState)
                .filter(Objects::nonNull)
                .flatMap(state -> Stamp.decode(state.getData()).stream())
                .findAny();
    }

    private static Optional<Collection<OperatorState>> operatorsAt(String pointer) {
        try {
            var location = AbstractFsCheckpointStorageAccess.resolveCheckpointPointer(pointer);
            try (var in = new DataInputStream(new BufferedInputStream(location.getMetadataHandle().openInputStream()))) {
                return Optional.of(Checkpoints.loadCheckpointMetadata(in, Snapshot.class.getClassLoader(), pointer).getOperatorStates());
            }
        } catch (IOException | RuntimeException damaged) {
            // It is not passed over for that: if it is the one to restore, Flink says what is wrong.
            return Optional.empty();
        }
    }
}
