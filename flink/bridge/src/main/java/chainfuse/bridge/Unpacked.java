package chainfuse.bridge;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.util.FileUtils;

/** The job's files on one TaskManager, for as long as any task uses them. Each job loads this class anew. */
final class Unpacked {
    private static Path folder;
    private static int users;

    private Unpacked() {}

    /** Returns their folder, which is inside `parent`. */
    static synchronized Path acquire(Layout layout, Path parent) throws IOException {
        if (users++ == 0) {
            try {
                folder = Files.createTempDirectory(parent, "chainfuse-").toAbsolutePath();
                unpack(layout);
            } catch (IOException | RuntimeException error) {
                release();
                throw error;
            }
        }
        return folder;
    }

    static synchronized void release() {
        if (--users == 0 && folder != null) {
            FileUtils.deleteDirectoryQuietly(folder.toFile());
        }
    }

    private static void unpack(Layout layout) throws IOException {
        for (String name : layout.files()) {
            Path path = folder.resolve(name);
            if (name.endsWith("/")) {
                Files.createDirectories(path);
                continue;
            }
            Files.createDirectories(path.getParent());
            try (InputStream packed = Layout.open(name)) {
                Files.copy(packed, path);
            }
        }
        Path executable = folder.resolve(layout.executable());
        Platform.require(executable);
        executable.toFile().setExecutable(true);
    }
}
