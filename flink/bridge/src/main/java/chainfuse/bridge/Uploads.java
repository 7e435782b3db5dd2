package chainfuse.bridge;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.checkpoint.SnapshotType.SharingFilesStrategy;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.runtime.state.CheckpointedStateScope;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.IncrementalRemoteKeyedStateHandle;
import org.apache.flink.runtime.state.KeyGroupRange;
import org.apache.flink.runtime.state.KeyGroupRangeAssignment;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.OperatorStateHandle;
import org.apache.flink.runtime.state.OperatorStreamStateHandle;
import org.apache.flink.runtime.state.SnapshotResult;
import org.apache.flink.runtime.state.StateObject;
import org.apache.flink.runtime.state.StateUtil;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.memory.ByteStreamStateHandle;
import org.apache.flink.streaming.api.operators.OperatorSnapshotFutures;
import org.apache.flink.util.FileUtils;
import org.apache.flink.util.IOUtils;
import org.apache.flink.util.function.FunctionWithException;

/**
 * Puts what a child has staged for one operator into Flink's checkpoints. docs/checkpoint-format.md defines how.
 *
 * <p>Runs are handed over as RocksDB's files are, so Flink shares them between checkpoints and deletes them.
 */
final class Uploads {
    /** Tells the handles of runs from RocksDB's: "chainfuse", and the version of the format. */
    static final UUID BACKEND = UUID.fromString("63686169-6e66-7573-6500-000000000002");

    private static final String PIECES_NAME = "chainfuse-pieces-2";

    private final Layout.Node node;
    private final Environment env;
    private final KeyGroupRange keyGroups;
    private final SharedFiles shared;

    Uploads(Layout.Node node, Environment env, List<HandleAndLocalPath> restored) {
        this.node = node;
        this.env = env;
        keyGroups = keyGroupsOf(env);
        shared = new SharedFiles(restored);
    }

    static KeyGroupRange keyGroupsOf(Environment env) {
        var task = env.getTaskInfo();
        return KeyGroupRangeAssignment.computeKeyGroupRangeForOperatorIndex(
                task.getMaxNumberOfParallelSubtasks(), task.getNumberOfParallelSubtasks(), task.getIndexOfThisSubtask());
    }

    /** Flink runs the result on a thread of its own. `staged` completes with the child's folder once that is ready. */
    OperatorSnapshotFutures snapshot(
            long checkpoint, CheckpointOptions options, CheckpointStreamFactory storage, CompletableFuture<Path> staged) {
        var futures = new OperatorSnapshotFutures();
        if (!node.hasPiece()) {
            return futures;
        }
        SharingFilesStrategy sharing = options.getCheckpointType().getSharingFilesStrategy();
        if (sharing == SharingFilesStrategy.FORWARD) {
            shared.forgetAll();
        }
        String name = checkpoint + "-" + node.index();
        futures.setOperatorStateRawFuture(
                new Upload<>(staged.thenApply(folder -> folder.resolve(name)), piece -> uploadPiece(piece, storage)));
        futures.setKeyedStateManagedFuture(new Upload<>(
                staged.thenApply(folder -> folder.resolve(name + "-rows")),
                runs -> uploadRuns(runs, checkpoint, sharing != SharingFilesStrategy.NO_SHARING, storage)));
        return futures;
    }

    void confirm(long checkpoint) {
        shared.confirm(checkpoint);
    }

    /** As union state, every subtask gets its handle at a restore, and reads as much of it as it needs. */
    private OperatorStateHandle uploadPiece(Path piece, CheckpointStreamFactory storage) throws IOException {
        var union = new OperatorStateHandle.StateMetaInfo(new long[] {0}, OperatorStateHandle.Mode.UNION);
        // The JobManager writes to this map when it deals the state out.
        var names = new HashMap<>(Map.of(PIECES_NAME, union));
        return new OperatorStreamStateHandle(names, upload(piece, CheckpointedStateScope.EXCLUSIVE, storage));
    }

    private KeyedStateHandle uploadRuns(Path folder, long checkpoint, boolean shares, CheckpointStreamFactory storage)
            throws IOException {
        List<String> names = namesIn(folder);
        if (shares) {
            shared.retain(names);
        }
        var files = new ArrayList<HandleAndLocalPath>();
        long uploaded = 0;
        try {
            for (String name : names) {
                StreamStateHandle handle = shares ? shared.reuse(name) : null;
                if (handle == null) {
                    handle = upload(folder.resolve(name), shares ? CheckpointedStateScope.SHARED : CheckpointedStateScope.EXCLUSIVE, storage);
                    uploaded += handle.getStateSize();
                    if (shares) {
                        shared.note(name, handle, checkpoint);
                    }
                }
                files.add(HandleAndLocalPath.of(handle, name));
            }
        } catch (IOException | RuntimeException failure) {
            files.forEach(file -> StateUtil.discardStateObjectQuietly(file.getHandle()));
            throw failure;
        }
        var none = new ArrayList<HandleAndLocalPath>();
        var noMetaState = new ByteStreamStateHandle(UUID.randomUUID().toString(), new byte[0]);
        return files.isEmpty() ? null : new IncrementalRemoteKeyedStateHandle(
                BACKEND, keyGroups, checkpoint, shares ? files : none, shares ? none : files, noMetaState, uploaded);
    }

    private static List<String> namesIn(Path folder) throws IOException {
        try (Stream<Path> files = Files.exists(folder) ? Files.list(folder) : Stream.empty()) {
            return files.map(file -> file.getFileName().toString()).toList();
        }
    }

    private StreamStateHandle upload(Path file, CheckpointedStateScope scope, CheckpointStreamFactory storage)
            throws IOException {
        try (var out = storage.createCheckpointStateOutputStream(scope); var in = Files.newInputStream(file)) {
            IOUtils.copyBytes(in, out, 64 << 10, false);
            return out.closeAndGetHandle();
        } catch (IOException error) {
            // Flink would restart the job for ever, and name the cause only in its log.
            if (String.valueOf(error.getMessage()).contains("memory-backed state")) {
                env.failExternally(Failure.forGood("""
                        the state of `%s` is too large for the JobManager's memory, where this cluster keeps checkpoints
                        help: pass `--checkpoint-dir`""".formatted(node.name())));
            }
            throw error;
        }
    }

    /** Uploads a staged file or folder, and deletes that whether or not Flink ever runs this. */
    private static final class Upload<T extends StateObject> extends FutureTask<SnapshotResult<T>> {
        private final CompletableFuture<Path> staged;

        Upload(CompletableFuture<Path> staged, FunctionWithException<Path, T, IOException> work) {
            super(() -> SnapshotResult.of(work.apply(staged.get())));
            this.staged = staged;
        }

        @Override
        protected void set(SnapshotResult<T> result) {
            super.set(result);
            if (isCancelled()) {
                StateUtil.discardStateObjectQuietly(result);
            }
        }

        @Override
        protected void done() {
            staged.thenAccept(path -> IOUtils.closeQuietly(() -> FileUtils.deleteFileOrDirectory(path.toFile())));
        }
    }
}
