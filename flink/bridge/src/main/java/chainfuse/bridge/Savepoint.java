package chainfuse.bridge;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.apache.flink.core.fs.FileStatus;
import org.apache.flink.core.fs.FileSystem;
import org.apache.flink.core.fs.Path;

/** What `--from` leads to: a savepoint or checkpoint of Flink's, or the path of one from a local run. */
record Savepoint(String place, boolean isFlinks) {
    private static final String METADATA = "_metadata";

    /** As in CHECKPOINT_DIR/JOB_ID/chk-7/_metadata. */
    private static final int DEPTH = 3;

    /** The one at `uri`, or the newest in the folder there. */
    static Savepoint find(String uri) throws IOException {
        Path path = new Path(uri);
        FileSystem files = path.getFileSystem();
        if (!files.exists(path)) {
            throw new Failure("the cluster cannot find %s\nhelp: `--from` takes a path that it can read".formatted(uri));
        }
        FileStatus named = files.getFileStatus(path);
        Path newest = !named.isDir() ? path : candidates(files, path, DEPTH).stream()
                .max(Comparator.comparingLong(FileStatus::getModificationTime))
                .orElseThrow(() -> new Failure(uri + " holds no savepoint or checkpoint"))
                .getPath();
        if (newest.getName().equals(METADATA)) {
            return new Savepoint(newest.getParent().toString(), true);
        }
        if (files.isDistributedFS()) {
            throw new Failure(uri + " is from a local run, and so has to be in a folder that the TaskManagers mount");
        }
        return new Savepoint(path.getPath(), false);
    }

    private static List<FileStatus> candidates(FileSystem files, Path folder, int depth) throws IOException {
        var found = new ArrayList<FileStatus>();
        FileStatus[] entries = files.listStatus(folder);
        for (FileStatus entry : entries == null ? new FileStatus[0] : entries) {
            String name = entry.getPath().getName();
            if (entry.isDir() && depth > 1) {
                found.addAll(candidates(files, entry.getPath(), depth - 1));
            } else if (name.equals(METADATA) || depth == DEPTH && name.matches("checkpoint-\\d+")) {
                found.add(entry);
            }
        }
        return found;
    }
}
