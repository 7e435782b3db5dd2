package chainfuse.bridge;

import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import org.apache.flink.runtime.state.IncrementalKeyedStateHandle.HandleAndLocalPath;
import org.apache.flink.runtime.state.PlaceholderStreamStateHandle;
import org.apache.flink.runtime.state.StreamStateHandle;

/**
 * The files of one subtask that a checkpoint need not upload again.
 *
 * <p>Only the newest upload of a file counts, and only once its checkpoint is complete. Flink deletes an older
 * upload as soon as a checkpoint with the newer one completes, which the subtask may not have heard yet.
 */
final class SharedFiles {
    private record Upload(StreamStateHandle handle, long checkpoint, boolean isConfirmed) {}

    private final Map<String, Upload> newest = new HashMap<>();

    SharedFiles(List<HandleAndLocalPath> restored) {
        restored.forEach(file -> newest.put(file.getLocalPath(), new Upload(file.getHandle(), -1, true)));
    }

    /** What stands for the file in another checkpoint, or null. Discarding it does not delete the file. */
    synchronized StreamStateHandle reuse(String name) {
        Upload upload = newest.get(name);
        return upload == null || !upload.isConfirmed()
                ? null
                : new PlaceholderStreamStateHandle(upload.handle().getStreamStateHandleID(), upload.handle().getStateSize(), false);
    }

    synchronized void note(String name, StreamStateHandle handle, long checkpoint) {
        newest.merge(name, new Upload(handle, checkpoint, false), (old, fresh) -> old.checkpoint() > checkpoint ? old : fresh);
    }

    synchronized void confirm(long checkpoint) {
        newest.replaceAll((name, upload) -> upload.checkpoint() == checkpoint ? new Upload(upload.handle(), checkpoint, true) : upload);
    }

    /** Forgets the files that a checkpoint with these `names` no longer has. */
    synchronized void retain(Collection<String> names) {
        newest.keySet().retainAll(new HashSet<>(names));
    }

    /** For a full checkpoint, such as the first after a restore from files that the job does not own. */
    synchronized void forgetAll() {
        newest.clear();
    }
}
