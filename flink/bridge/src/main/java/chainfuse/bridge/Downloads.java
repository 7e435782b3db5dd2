package chainfuse.bridge;

import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.apache.flink.api.common.state.OperatorStateStore;
import org.apache.flink.runtime.checkpoint.PrioritizedOperatorSubtaskState;
import org.apache.flink.runtime.execution.Environment;
import org.apache.flink.runtime.jobgraph.OperatorID;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.IncrementalRemoteKeyedStateHandle;
import org.apache.flink.runtime.state.KeyedStateHandle;
import org.apache.flink.runtime.state.OperatorStateHandle;
import org.apache.flink.runtime.state.StateInitializationContext;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.util.function.ThrowingConsumer;

/** Hands a child what Flink restores for one of its operators. None of it stays on the heap. */
final class Downloads {
    /** `restore.rs` writes it. */
    record Request(String folder, List<Integer> places) {}

    private final Layout.Node node;
    private final Environment env;
    private final boolean isRestored;
    /** Those of all the earlier subtasks. */
    private final List<OperatorStateHandle> pieces;
    /** Those of the earlier subtasks that had some of this one's key groups. */
    private final List<IncrementalRemoteKeyedStateHandle> runs = new ArrayList<>();
    private final List<KeyedStateHandle> keyedInFirstFormat = new ArrayList<>();
    private OperatorStateStore unkeyedInFirstFormat;

    Downloads(Layout.Node node, OperatorID id, Environment env) {
        this.node = node;
        this.env = env;
        PrioritizedOperatorSubtaskState restored = env.getTaskStateManager().prioritizedOperatorState(id);
        isRestored = restored.isRestored();
        pieces = List.copyOf(restored.getJobManagerRawOperatorState());
        for (KeyedStateHandle handle : restored.getJobManagerManagedKeyedState()) {
            if (handle instanceof IncrementalRemoteKeyedStateHandle ours && ours.getBackendIdentifier().equals(Uploads.BACKEND)) {
                runs.add(ours);
            } else {
                keyedInFirstFormat.add(handle);
            }
        }
    }

    boolean isRestored() {
        return isRestored;
    }

    void initialize(StateInitializationContext context) {
        unkeyedInFirstFormat = context.getOperatorStateStore();
    }

    /** The files that later checkpoints may share with the restored one. */
    List<HandleAndLocalPath> sharedRuns() {
        return runs.stream().flatMap(handle -> handle.getSharedState().stream()).toList();
    }

    /** Also what an earlier build has stored, so that the child can refuse or drop it. */
    void offer(ThrowingConsumer<Frame, Exception> child) throws Exception {
        for (OperatorStateHandle piece : pieces) {
            try (var in = new DataInputStream(piece.openInputStream())) {
                child.accept(new Frame(Frame.Kind.SUMMARY, node.index(), 0, in.readNBytes(Math.max(0, in.readInt()))));
            }
        }
        FirstFormat.Reader reader = (home, piece) -> child.accept(new Frame(Frame.Kind.FIRST_FORMAT, node.index(), home, piece));
        FirstFormat.readUnkeyed(unkeyedInFirstFormat, reader);
        if (!keyedInFirstFormat.isEmpty()) {
            FirstFormat.readKeyed(env, keyedInFirstFormat, reader);
        }
    }

    void fetch(Request request) throws IOException, InterruptedException {
        Path folder = Path.of(request.folder());
        for (int place : request.places()) {
            copy(pieces.get(place), folder.resolve("piece-" + place));
        }
        for (IncrementalRemoteKeyedStateHandle handle : runs) {
            for (HandleAndLocalPath file : Stream.concat(handle.getSharedState().stream(), handle.getPrivateState().stream()).toList()) {
                copy(file.getHandle(), folder.resolve(Path.of(file.getLocalPath()).getFileName()));
            }
        }
    }

    private static void copy(StreamStateHandle from, Path to) throws IOException, InterruptedException {
        if (Thread.interrupted()) {
            throw new InterruptedException();
        }
        try (InputStream in = from.openInputStream()) {
            Files.copy(in, to);
        }
    }
}
