package chainfuse.bridge;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import java.util.List;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.StreamStateHandle;
import org.apache.flink.runtime.state.memory.ByteStreamStateHandle;
import org.junit.jupiter.api.Test;

final class SharedFilesTest {
    private final SharedFiles shared = new SharedFiles(List.of(HandleAndLocalPath.of(upload("restored"), "old")));

    @Test
    void onlyTheNewestUploadIsReusedAndOnlyOnceItsCheckpointIsComplete() {
        shared.note("run", upload("first"), 1);
        assertNull(shared.reuse("run"));
        shared.note("run", upload("second"), 2);
        shared.confirm(1);
        assertNull(shared.reuse("run"));
        shared.confirm(2);
        assertEquals(upload("second").getStreamStateHandleID(), shared.reuse("run").getStreamStateHandleID());
    }

    @Test
    void aRestoredFileIsReusedUntilAFullCheckpoint() {
        assertEquals(upload("restored").getStreamStateHandleID(), shared.reuse("old").getStreamStateHandleID());
        shared.forgetAll();
        assertNull(shared.reuse("old"));
    }

    private static StreamStateHandle upload(String name) {
        return new ByteStreamStateHandle(name, new byte[1]);
    }
}
